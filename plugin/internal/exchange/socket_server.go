package exchange

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// serverSide is the frames on their way to the client.
type serverSide struct {
	frames wire.SocketReader
	// unsent waits for a gap between the server's messages, and closing also for the responses under way, until endBy.
	unsent, closing []byte
	endBy           time.Duration
	// closed means that the client has had our close frame, and so gets nothing more. serverClosed is for the server's own.
	closed, serverClosed bool
	deadline             deadline
}

// OnServerChunk reads a chunk from the server, and puts into it what is waiting to be sent. It never holds one.
func (s *Socket) OnServerChunk(size int) {
	w, d := s.worker, &s.down
	chunk, out := w.chunks(abi.Response, size)
	// out is filled only if the chunk changes. It then stands for the chunk up to copied.
	copied, changed := 0, false
	replace := func(from, to int, frames []byte) {
		out, copied, changed = append(append(out, chunk[copied:from]...), frames...), to, true
	}
	for at := 0; ; {
		if frames := s.takeUnsent(); frames != nil {
			replace(at, at, frames)
		}
		if at == len(chunk) {
			break
		}
		piece, from := d.frames.Next(chunk[at:]), at
		at += piece.Size
		var replacement []byte
		switch {
		case !piece.Opcode.IsControl():
			replacement = s.owner.ReadServer(&piece, piece.Payload(w.unmasked.take(0)))
		case piece.Opcode == wire.OpClose && piece.Ends:
			d.serverClosed = true
			if !s.up.closed { // or it may only repeat what the client said
				s.owner.ServerClosed(d.frames.Closing())
			}
		}
		switch {
		case d.closed:
			replace(from, at, nil)
		case replacement != nil && piece.Starts && piece.Ends:
			replace(from, at, wire.AppendFrame(nil, wire.OpText, replacement, false))
		}
	}
	if changed {
		w.host.ReplaceBody(abi.Response, size, append(out, chunk[copied:]...))
	}
}

// takeUnsent returns the frames that can go to the client at this point of the server's stream, or nil.
func (s *Socket) takeUnsent() (frames []byte) {
	w, d := s.worker, &s.down
	if d.unsent == nil && d.closing == nil || d.closed || d.serverClosed || !d.frames.BetweenMessages() {
		return nil
	}
	frames, d.unsent = d.unsent, nil
	switch {
	case d.closing != nil && !s.owner.Busy():
		d.closed = true
		w.setDeadline(&d.deadline, w.host.Uptime(), closePatience)
		return append(frames, d.closing...)
	case d.closing == nil:
		w.deadlines.Remove(&d.deadline)
	}
	return frames
}
