package host

import (
	"slices"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// Socket is a WebSocket through the filter. Its Call is the record of the handshake, and is done when the connection is.
type Socket struct {
	*Call
	// Client and Server are its two ends.
	Client, Server *SocketEnd
}

// SocketEnd is one end of a Socket. As a WebSocket library does, it answers pings and close frames.
type SocketEnd struct {
	// OnMessage, if set, is called with each message that arrives.
	OnMessage func(text string)
	// IgnoresPings makes it break the protocol in that way.
	IgnoresPings bool

	// Messages and Bytes are what has arrived, unless Forgets is set, as a long test may want.
	Messages []string
	Bytes    []byte
	Forgets  bool
	// CloseCode and CloseReason are those of the other side's close frame. CloseCode is 0 until one has come.
	CloseCode   int
	CloseReason string

	send     func(Frame)
	isClient bool
	// early is what was sent before the handshake had been answered.
	early         [][]byte
	open, closing bool
	frames        wire.SocketReader
	message       []byte
}

// Dial opens a WebSocket without letting time pass. The upstream answers the handshake; nil accepts it.
// What the client sends before that waits for the answer.
func (h *Host) Dial(r Request, upstream Upstream) *Socket {
	c := &Call{host: h, start: h.Elapsed()}
	s := &Socket{Call: c, Client: &SocketEnd{send: c.send, isClient: true}, Server: &SocketEnd{}}
	c.upstream = func(received *Received) Response {
		if upstream == nil {
			return Response{Status: statusSwitchingProtocols}
		}
		return upstream(received)
	}
	r.Headers = slices.Concat(r.Headers, Headers{{"connection", "upgrade"}, {"upgrade", "websocket"}})
	c.stream = h.Open(StreamConfig{Client: s.clientSees, Upstream: s.upstreamSees, Worker: r.Worker, Properties: r.Properties})
	script, err := r.script()
	if err != nil {
		c.end(err)
		return s
	}
	if r.Timeout > 0 {
		c.timeout = h.After(r.Timeout, c.Abort)
	}
	c.send(Frame{Headers: script.headers})
	return s
}

const statusSwitchingProtocols = 101

func (s *Socket) clientSees(f Frame) {
	if s.Client.open && !s.Done {
		s.Client.receive(f.Data)
		f.Data = nil
	}
	s.Call.clientSees(f)
	if f.Headers != nil && s.Status == statusSwitchingProtocols {
		s.Client.begin()
	}
}

func (s *Socket) upstreamSees(a *Attempt, f Frame) {
	if f.Headers == nil {
		s.Upstream[a.Number-1].Reset = f.Reset
		s.Server.receive(f.Data)
		return
	}
	received := s.noteAttempt(f.Headers)
	received.Complete, received.CompleteAt = true, received.At
	answer := s.upstream(received)
	script := answer.script()
	s.host.After(answer.Delay, func() {
		if answer.Status != statusSwitchingProtocols {
			s.host.play(&script, a.Send)
			return
		}
		a.Send(Frame{Headers: append(script.headers, [2]string{"upgrade", "websocket"})})
		s.Server.send = a.Send
		s.Server.begin()
	})
}

func (e *SocketEnd) begin() {
	e.open = true
	for _, data := range e.early {
		e.SendBytes(data)
	}
	e.early = nil
}

// Send sends a text message in one frame.
func (e *SocketEnd) Send(text string) { e.sendFrame(wire.OpText, []byte(text)) }

// SendBytes sends bytes as they are, as one chunk. They need not be whole frames, or valid ones.
func (e *SocketEnd) SendBytes(data []byte) {
	if e.open {
		e.send(Frame{Data: data})
	} else {
		e.early = append(e.early, data)
	}
}

// Drop breaks the connection.
func (e *SocketEnd) Drop() { e.send(Frame{Reset: true}) }

// Close sends a close frame. The server ends the connection once both sides have sent theirs.
func (e *SocketEnd) Close(code int, reason string) {
	if !e.closing {
		e.sendFrame(wire.OpClose, wire.ClosePayload(code, reason))
	}
	e.closing = true
}

func (e *SocketEnd) sendFrame(op wire.Opcode, payload []byte) {
	if !e.closing {
		e.SendBytes(wire.AppendFrame(nil, op, payload, e.isClient))
	}
}

func (e *SocketEnd) receive(data []byte) {
	if !e.Forgets {
		e.Bytes = append(e.Bytes, data...)
	}
	for len(data) > 0 {
		piece := e.frames.Next(data)
		data = data[piece.Size:]
		if !piece.Opcode.IsControl() {
			e.message = piece.AppendPayload(e.message)
		}
		if piece.Ends {
			e.received(piece.Opcode)
		}
	}
}

func (e *SocketEnd) received(op wire.Opcode) {
	switch op {
	case wire.OpPong:
	case wire.OpPing:
		if !e.IgnoresPings {
			e.sendFrame(wire.OpPong, e.frames.Control())
		}
	case wire.OpClose:
		e.CloseCode, e.CloseReason = e.frames.Closing()
		e.Close(e.CloseCode, e.CloseReason)
		if !e.isClient {
			e.send(Frame{End: true})
		}
	default:
		text := string(e.message)
		e.message = e.message[:0]
		if !e.Forgets {
			e.Messages = append(e.Messages, text)
		}
		if e.OnMessage != nil {
			e.OnMessage(text)
		}
	}
}
