package cases

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// conversation is a call on a WebSocket. Its client asks for one turn after another, and closes the socket after the last or a refused one.
type conversation struct {
	*playing
	exchange *Exchange
	socket   *host.Socket
	protocol wire.Protocol
	// answered counts the turns that have succeeded. The latest was asked for at askedAt, and has been held since if isHeld.
	answered      int
	askedAt, held time.Duration
	isHeld        bool
}

const normalClosure, internalError = 1000, 1011

func (p *playing) converse(x *Exchange) {
	handshake := x.Request
	handshake.Body = ""
	c := &conversation{playing: p, exchange: x, socket: p.timeline.host.Dial(handshake, nil), protocol: p.request.known.Protocol}
	x.Call, x.conversation = c.socket.Call, c
	c.socket.Client.OnMessage, c.socket.Server.OnMessage = c.clientSees, c.serverSees
	if c.protocol == wire.ProtocolGeminiLive {
		x.SetupModel = "models/" + cmp.Or(p.request.model, defaultModel)
		c.socket.Client.Send(`{"setup":{"model":` + jsonText(x.SetupModel) + `}}`)
	}
	c.ask()
}

func (c *conversation) ask() {
	c.exchange.Answer, c.askedAt, c.isHeld = nil, c.timeline.host.Elapsed(), true
	c.socket.Client.Send(c.body)
}

func (c *conversation) stopHolding() {
	if c.isHeld {
		c.held, c.isHeld = c.held+c.timeline.host.Elapsed()-c.askedAt, false
	}
}

func (c *conversation) serverSees(text string) {
	if text != c.body {
		return
	}
	c.stopHolding()
	x, h, server := c.exchange, c.timeline.host, c.socket.Server
	answer := c.scripts[""].next()
	x.Sent, x.Answer, x.Time = new(*x.Call.Upstream[0]), answer, h.Now().Add(answer.Delay)
	x.Sent.Body = text
	x.UpstreamCalls++
	at := answer.Delay
	for _, event := range answer.Chunks {
		at += answer.Gap
		event = strings.ReplaceAll(event, responseID, "resp_"+strconv.Itoa(x.UpstreamCalls))
		h.After(at, func() { server.Send(event) })
	}
	switch {
	case answer.Abort:
		h.After(at, server.Drop)
	case answer.Body != "":
		h.After(at, func() { server.Close(internalError, answer.Body) })
	}
}

func (c *conversation) clientSees(text string) {
	call, e := c.exchange.Call, ReadEvent(c.protocol, text)
	call.Body, call.Headers = text, slices.Concat(call.Headers, host.Headers(e.Headers))
	if e.Kind < wire.EventEnd {
		return
	}
	c.stopHolding()
	if e.Failure == nil {
		c.answered++
	}
	if e.Failure == nil && c.answered < max(c.request.turns, 1) {
		c.ask()
	} else { // a moment later, so that a close frame of the filter's is seen
		c.timeline.host.After(0, func() { c.socket.Client.Close(normalClosure, "") })
	}
}

// ReadEvent returns what a server's message says.
func ReadEvent(p wire.Protocol, text string) *wire.Event {
	var reader wire.ServerReader
	reader.Reset(p)
	reader.Write([]byte(text))
	return reader.Finish()
}

func observeTurns(x *Exchange) observed {
	if x.conversation == nil {
		return observed{}
	}
	return present(strconv.Itoa(x.conversation.answered))
}

// observeClosing gives the code and the reason of a close frame that the client has not asked for.
func observeClosing(x *Exchange) observed {
	if c := x.conversation; c != nil && c.socket.Client.CloseCode != 0 && c.socket.Client.CloseCode != normalClosure {
		return present(strconv.Itoa(c.socket.Client.CloseCode) + " " + c.socket.Client.CloseReason)
	}
	return observed{}
}
