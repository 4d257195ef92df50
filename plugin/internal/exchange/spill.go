package exchange

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// maxSpilled bounds the spills of one worker together. A million tokens fit.
const maxSpilled = 4 << 20

// spill is part of a request's body that is kept in the VM.
//
// A call can wait only while its whole body is held, and Envoy may hold only 32 KiB.
// So a body that may have to wait, but has yet to name its model, spills into the VM.
// It goes back to Envoy in one piece with its last chunk, whatever the buffer limit.
//
// Only a body callback can give bytes back. Trailers bring none, so a spill needs a
// content-length; and a tick cannot end it, so its deadline acts at the next chunk.
type spill struct {
	bytes []byte
	until time.Duration
}

func (s *spill) active() bool { return s.bytes != nil }

// start makes room for the rest of a body, from the current chunk on, if the worker has that much.
func (s *spill) start(w *Worker, rest int64, now time.Duration) bool {
	if rest > int64(maxSpilled-w.spilled) {
		return false
	}
	*s = spill{make([]byte, 0, rest), now + maxGatheringTime}
	w.spilled += cap(s.bytes)
	return true
}

// take moves the current chunk out of Envoy, and reports whether it did. Past the deadline it gives all back instead.
func (s *spill) take(w *Worker, size int, now time.Duration) bool {
	if !s.active() || now >= s.until {
		s.giveBack(w)
		return false
	}
	grown := s.bytes // a panic below must not leave the chunk in both places
	w.readChunk(abi.Request, size, func(piece []byte) { grown = append(grown, piece...) })
	w.host.ReplaceBody(abi.Request, size, nil)
	s.bytes = grown
	return true
}

// giveBack puts any spill in front of the current chunk.
func (s *spill) giveBack(w *Worker) {
	if s.active() {
		w.host.ReplaceBody(abi.Request, 0, s.bytes)
		s.drop(w)
	}
}

func (s *spill) drop(w *Worker) {
	w.spilled -= cap(s.bytes)
	s.bytes = nil
}
