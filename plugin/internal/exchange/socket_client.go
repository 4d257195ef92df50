package exchange

import (
	"slices"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// One message is kept up to maxKeptMessage, and a worker keeps maxKeptMessages bytes in all.
const maxKeptMessage, maxKeptMessages = 8 << 20, 32 << 20

// clientSide is the frames on their way to the server.
type clientSide struct {
	frames wire.SocketReader
	// kept is the earlier chunks' part of the message in progress. leaking means that the server has had some of that instead.
	kept    []byte
	leaking bool
	// held means that Envoy holds a message that waits, and blocked that nothing more may go on.
	held, blocked bool
	// discarding means that the message in progress began after our close frame, so nobody would see its response.
	discarding bool
	// closed means that the client has sent a close frame.
	closed       bool
	interruption deadline
}

func (c *clientSide) setKept(w *Worker, kept []byte) {
	w.keptMessages += len(kept) - len(c.kept)
	c.kept = kept
}

// clientEdit is what takes the place of one chunk. The clientSide's own kept does not change
// until the chunk does, so that after a panic the two are still the whole stream.
type clientEdit struct {
	out, kept []byte
	// messageAt is where the message in progress starts in out.
	messageAt int
	changed   bool
}

// keep takes the message in progress out of the chunk.
func (e *clientEdit) keep() {
	if e.messageAt < len(e.out) {
		e.out, e.kept, e.changed = e.out[:e.messageAt], append(e.kept, e.out[e.messageAt:]...), true
	}
}

// pass lets the message in progress go on, as far as it has come.
func (e *clientEdit) pass() {
	if len(e.kept) > 0 {
		e.out, e.kept, e.changed = slices.Insert(e.out, e.messageAt, e.kept...), nil, true
	}
	e.messageAt = len(e.out)
}

func (e *clientEdit) drop() { e.out, e.kept, e.changed = e.out[:e.messageAt], nil, true }

// OnClientChunk returns the action for a chunk from the client.
func (s *Socket) OnClientChunk(size int) types.Action {
	w, c := s.worker, &s.up
	chunk, room := w.chunks(abi.Request, size)
	edit := clientEdit{out: room, kept: c.kept, changed: c.blocked}
	for len(chunk) > 0 && !c.blocked {
		piece := c.frames.Next(chunk)
		s.takeClientPiece(&edit, &piece, chunk[:piece.Size])
		chunk = chunk[piece.Size:]
	}
	if !c.leaking {
		edit.keep()
	}
	if !c.held {
		s.owner.ClientSent()
	}
	if edit.changed {
		w.host.ReplaceBody(abi.Request, size, edit.out)
	}
	c.setKept(w, edit.kept)
	if c.held {
		return abi.ActionHoldChunk
	}
	return types.ActionContinue
}

func (s *Socket) takeClientPiece(edit *clientEdit, piece *wire.Piece, raw []byte) {
	w, c := s.worker, &s.up
	if piece.Opcode.IsControl() { // it overtakes a message that is being kept
		if !c.leaking {
			edit.keep()
		}
		c.closed = c.closed || piece.Opcode == wire.OpClose
		edit.out = append(edit.out, raw...)
		edit.messageAt = len(edit.out)
		return
	}
	if piece.Starts {
		c.discarding = s.down.closed
	}
	if c.discarding {
		edit.changed = true
		return
	}
	edit.out = append(edit.out, raw...)
	keep := s.owner.ReadClient(piece, piece.Payload(w.unmasked.take(len(raw))))
	if piece.Ends || piece.Lost {
		s.decideClient(edit, piece)
		return
	}
	size := len(edit.kept) + len(edit.out) - edit.messageAt
	if c.leaking || !keep || size > maxKeptMessage || w.keptMessages-len(c.kept)+size > maxKeptMessages {
		c.leaking = true
		edit.pass()
	}
}

func (s *Socket) decideClient(edit *clientEdit, last *wire.Piece) {
	c := &s.up
	c.leaking = c.leaking || last.Lost
	switch verdict := s.owner.DecideClient(last); {
	case verdict != Refuse:
		c.held = c.held || verdict == Wait
		edit.pass()
	case c.leaking:
		edit.drop()
		s.block()
	default:
		edit.drop()
		edit.out = wire.AppendFrame(edit.out, wire.OpPing, []byte("llmlimit"), true)
		edit.pass()
	}
	c.leaking = last.Lost
}

// block is for a refusal that cannot be taken back. With no ping, a silent server will not speak.
func (s *Socket) block() {
	s.up.blocked = true
	s.worker.setDeadline(&s.down.deadline, s.worker.host.Uptime(), 0)
}

// Holding reports whether Envoy holds a message that waits.
func (s *Socket) Holding() bool { return s.up.held }

// CannotTakeBack reports whether a refusal now would end the socket.
func (s *Socket) CannotTakeBack() bool { return s.up.leaking || s.up.blocked }

// StopHolding lets the held messages go with the current chunk. It is for DecideClient.
func (s *Socket) StopHolding() {
	s.up.held = false
	s.worker.deadlines.Remove(&s.up.interruption)
}

// Release lets the held messages go. It is for a tick, in the stream's context.
func (s *Socket) Release(now time.Duration) {
	s.StopHolding()
	s.owner.ClientSent()
	if s.down.deadline.Queued() && !s.up.blocked { // a ping may have been held too
		s.worker.setDeadline(&s.down.deadline, now, pongPatience)
	}
	s.worker.host.Resume(abi.Request)
}

// RefuseHeld keeps the held messages from the server for good.
func (s *Socket) RefuseHeld() { s.block() }

// Interrupt has the next tick call the owner's Expire for the request's side.
func (s *Socket) Interrupt(now time.Duration) { s.worker.setDeadline(&s.up.interruption, now, 0) }
