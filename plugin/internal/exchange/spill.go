package exchange

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

const (
	// maxSpilled bounds the spills of one worker together. A million tokens fit.
	maxSpilled = 4 << 20
	// MaxCollected is the largest body that can be edited, which is as much as providers take.
	// One worker keeps twice that for all such bodies, and waits maxCollectingTime for one.
	MaxCollected      = 32 << 20
	maxCollectingTime = time.Minute
)

// spill is part of a request's body that is kept in the VM.
//
// A call can wait only while its whole body is held, and Envoy may hold only 32 KiB.
// So a body that may have to wait, but has yet to name its model, spills into the VM. So does one
// that may have to be edited. It goes back to Envoy with its last chunk, whatever the buffer limit.
//
// Only a body callback can give bytes back. Trailers bring none, so the last chunk must be known
// for what it is; and a tick cannot end a spill, so its deadline acts at the next chunk.
type spill struct {
	pieces [][]byte
	size   int
	// until is 0 unless the spill is active. collects says that it is for an edit.
	until    time.Duration
	collects bool
}

func (s *spill) active() bool { return s.until != 0 }

// start begins to spill a body of which rest is to come, from the current chunk on, if the worker has room for that.
func (s *spill) start(w *Worker, rest int64, now time.Duration) bool {
	if rest <= int64(maxSpilled-w.spilled) {
		s.until = now + maxGatheringTime
	}
	return s.active()
}

func (s *spill) startCollecting(now time.Duration) { s.until, s.collects = now+maxCollectingTime, true }

// take moves the current chunk out of Envoy, and reports whether it did. Past a bound it gives all back instead.
func (s *spill) take(w *Worker, size int, now time.Duration) bool {
	full := w.spilled+size > maxSpilled
	if s.collects {
		full = s.size+size > MaxCollected || w.spilled+size > 2*MaxCollected
	}
	if now >= s.until || full {
		s.giveBack(w)
		return false
	}
	chunk := w.appendChunk(make([]byte, 0, size), abi.Request, size)
	w.host.ReplaceBody(abi.Request, size, nil)
	s.pieces, s.size, w.spilled = append(s.pieces, chunk), s.size+size, w.spilled+size
	return true
}

// with returns a copy of the spill and the current chunk, which is valid until the callback returns.
func (s *spill) with(w *Worker, size int) []byte {
	whole := w.wholeBody.take(s.size + size)
	for _, piece := range s.pieces {
		whole = append(whole, piece...)
	}
	return w.appendChunk(whole, abi.Request, size)
}

// reusable is memory that saves the collector a body's size for each call.
type reusable []byte

// take returns an empty slice with room for size bytes. It keeps no more than a usual body needs.
func (m *reusable) take(size int) []byte {
	if size > maxGathered {
		return make([]byte, 0, size)
	}
	*m = slices.Grow(*m, size)
	return *m
}

// giveBack puts any spill in front of the current chunk.
func (s *spill) giveBack(w *Worker) {
	if s.size > 0 {
		w.host.ReplaceBody(abi.Request, 0, slices.Concat(s.pieces...))
	}
	s.drop(w)
}

func (s *spill) drop(w *Worker) {
	w.spilled -= s.size
	*s = spill{}
}
