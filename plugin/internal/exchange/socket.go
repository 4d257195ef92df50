package exchange

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// Socket is both directions of a WebSocket. Envoy lets a filter change only the chunk in hand, so:
//
//	to refuse a message    it is kept in the VM until it has ended, and is then replaced by a ping
//	to answer the client   the frames wait for the server's next chunk, which its pong is sure to bring
//	to hold a message      Envoy holds its last chunk, and all that follows
//
// A message that Envoy holds, or that was too large to keep, cannot be taken back. If it is refused, nothing more
// of the client's goes on, and the socket ends once no response is under way.
type Socket struct {
	worker *Worker
	owner  SocketOwner
	up     clientSide
	down   serverSide
}

// SocketOwner reads a socket's messages, and decides them.
type SocketOwner interface {
	Owner
	// ReadClient is given the next piece of a message. It reports whether that may have to be refused, and so should be kept.
	ReadClient(piece *wire.Piece, payload []byte) (keep bool)
	// DecideClient is asked at the end of each message, and at each chunk once the frames are lost.
	// After Wait it must call Release or RefuseHeld. With a refusal that cannot be taken back, it must call End.
	DecideClient(last *wire.Piece) Verdict
	// ClientSent tells that every message which has passed is on its way to the server.
	ClientSent()
	// ReadServer is given the next piece of a message. If that is the whole of it, it may return another to take its place.
	ReadServer(piece *wire.Piece, payload []byte) (replacement []byte)
	// ServerClosed tells of the server's close frame, unless that answers the client's.
	ServerClosed(code int, reason string)
	// Busy reports whether a response is under way.
	Busy() bool
}

const (
	// pongPatience is how long frames for the client wait for a server that has no response under way. Then the connection is dropped.
	pongPatience = 3 * time.Second
	// closePatience is how long the two sides have to close the connection after our close frame.
	closePatience = time.Second
	// maxEnding is how long responses under way can put off the end of a socket.
	maxEnding = time.Hour
)

// Open readies s for a stream whose handshake has been sent.
func (s *Socket) Open(w *Worker, stream uint32, owner SocketOwner) {
	*s = Socket{worker: w, owner: owner}
	s.up.interruption.Value, s.down.deadline.Value = pause{stream, abi.Request, owner}, pause{stream, abi.Response, owner}
}

// Send has frames go to the client, between two of the server's messages.
func (s *Socket) Send(frames []byte, now time.Duration) {
	const maxUnsent = 1 << 20 // a client that is refused this fast is reading none of it
	if len(s.down.unsent) < maxUnsent && !s.down.closed {
		s.down.unsent = append(s.down.unsent, frames...)
	}
	if !s.down.deadline.Queued() {
		s.worker.setDeadline(&s.down.deadline, now, pongPatience)
	}
}

// End has a close frame go to the client, once no response is under way.
func (s *Socket) End(closing []byte, now time.Duration) {
	if s.down.closing == nil {
		s.down.closing, s.down.endBy = closing, now+maxEnding
	}
	s.Send(nil, now)
}

// Expire drops a connection on which what the client must be told cannot be written.
func (s *Socket) Expire(now time.Duration) {
	d := &s.down
	serverWillSpeak := s.up.held && !s.up.blocked || s.owner.Busy() && (d.closing == nil || now < d.endBy)
	if !d.closed && serverWillSpeak {
		s.worker.setDeadline(&d.deadline, now, pongPatience)
		return
	}
	s.worker.host.Drop()
}

// Close frees the socket's deadlines and what it has kept.
func (s *Socket) Close() {
	s.worker.deadlines.Remove(&s.up.interruption)
	s.worker.deadlines.Remove(&s.down.deadline)
	s.up.setKept(s.worker, nil)
}

// Abandon lets the socket go on without the filter, after a panic at the given site.
func (s *Socket) Abandon(at Site) {
	switch {
	case at == AtEnd:
	case s.up.blocked || s.down.closed || len(s.up.kept) > 0 && at != InRequest: // the streams have gaps, or would have
		s.worker.host.Drop()
	case at == InRequest:
		s.worker.host.ReplaceBody(abi.Request, 0, s.up.kept)
	case s.up.held || at == InRequestTick:
		s.worker.host.Resume(abi.Request)
	}
}

// chunks returns a copy of the current chunk, and room for what is to take its place. Both last until the callback returns.
func (w *Worker) chunks(side abi.Side, size int) (chunk, room []byte) {
	return w.appendChunk(w.wholeBody.take(size), side, size), w.editedBody.take(size)
}
