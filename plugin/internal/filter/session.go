package filter

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
)

// session is a WebSocket on which each response is a call, which is called a turn.
// session_client.go has the turns that are asked for, and session_server.go what becomes of them.
type session struct {
	plugin    *plugin
	handshake *call
	protocol  wire.Protocol
	socket    exchange.Socket
	client    wire.ClientReader
	server    wire.ServerReader

	// turns are those that have not been settled, oldest first. ended has the ids of the latest others.
	turns []*turn
	ended [32]wire.Name
	// guessed means that an error which named no response has ended a turn, perhaps the wrong one. failed is that turn's id.
	guessed bool
	failed  wire.Name
	// model is for a turn that names none, and transcriber for the transcripts.
	model, transcriber string
	// addedTokens is what the client has added to the conversation since its last turn.
	addedTokens int64
	unread      unread
	// hasAudio means that the client has sent some.
	hasAudio bool
	// paidTurns is how many more turns the handshake's request covers, until paidUntil.
	paidTurns int
	paidUntil time.Duration
	// ending, if not nil, is why the socket is to be closed.
	ending *admission.Refusal
	totals telemetry.Totals
}

// unread is the bytes of the messages that could not be read, until they are charged.
type unread struct {
	fromClient, fromServer int64
	// These mean that a side's frames can no longer be found.
	lostClient, lostServer bool
}

// maxTurns bounds a socket's open turns. OpenAI runs 16 at once, and queues others.
const maxTurns = 256

// handshakeCredit is short, so that idle sockets cannot save requests up for a burst.
const handshakeCredit = 5 * time.Second

func newSession(c *call) *session {
	s := &session{plugin: c.plugin, handshake: c, protocol: c.facts.Target.Protocol, model: c.facts.Target.Model, paidTurns: 2}
	s.paidUntil = c.plugin.host.Uptime() + handshakeCredit
	s.socket.Open(c.plugin.worker, c.stream.id, s)
	return s
}

// isVoice reports a protocol in which speech can start a response, and the provider keeps the conversation.
func (s *session) isVoice() bool { return s.protocol != wire.ProtocolResponses }

// newTurn returns a turn that is yet to be admitted.
func (s *session) newTurn(endpoint wire.Endpoint, body wire.Request) *turn {
	t := &turn{session: s}
	t.plugin, t.facts, t.answer.Limits = s.plugin, s.handshake.facts.Turn(endpoint), wire.NoLimits()
	if body.Model == "" {
		body.Model, body.ForAgent = s.model, true // whatever the model is, it spends tokens
		body.Doubtful = body.Doubtful || s.model == "" && s.handshake.facts.Doubtful
	}
	body.Choices, body.Continues = max(body.Choices, 1), body.Continues || s.isVoice()
	t.demand = admission.Describe(&t.facts, body)
	s.plugin.admitter.Open(&t.reservation, t)
	return t
}

// track adds a turn to the open ones, and returns what it asks of the limits. The handshake holds a slot, and has
// counted as a request. So one turn at a time needs no slot, and the first needs no request, nor does a warm-up before it.
func (s *session) track(t *turn, now time.Duration) admission.Request {
	if len(s.turns) == maxTurns {
		s.find(func(old *turn) bool { return old.state >= sent }).cutOff(now)
	}
	t.hasSocketsSlot = s.find(func(other *turn) bool { return other.hasSocketsSlot }) == nil
	s.turns = append(s.turns, t)
	request := t.request()
	isPaid := s.paidTurns > 0 && now < s.paidUntil+s.handshake.reservation.Snapshot().Waited
	request.Handshake, request.Covered = &s.handshake.reservation, limit.Covered{Slot: t.hasSocketsSlot, Request: isPaid}
	return request
}

// notePassed follows track for a turn that is not refused.
func (s *session) notePassed(t *turn) {
	s.paidTurns = max(s.paidTurns-1, 0)
	if t.demand.Generates {
		s.paidTurns = 0
	}
}

// find returns the oldest turn that fits, or nil.
func (s *session) find(fits func(*turn) bool) *turn {
	if i := slices.IndexFunc(s.turns, fits); i >= 0 {
		return s.turns[i]
	}
	return nil
}

// each lets visit finish turns.
func (s *session) each(visit func(*turn)) {
	for _, t := range slices.Clone(s.turns) {
		visit(t)
	}
}

// forget is for a turn that has been settled.
func (s *session) forget(t *turn) {
	s.turns = slices.DeleteFunc(s.turns, func(other *turn) bool { return other == t })
	if t.id != 0 {
		copy(s.ended[1:], s.ended[:])
		s.ended[0] = t.id
	}
	for _, queued := range s.turns { // it may have been waiting for this one
		if t.state == answering && queued.state == sent {
			queued.sentAt = s.plugin.host.Uptime()
		}
	}
}

// startPatience is how long a response is expected of a turn that has been sent.
const startPatience = 30 * time.Second

// Busy implements exchange.SocketOwner.
func (s *session) Busy() bool {
	return s.find(func(t *turn) bool {
		return t.state == answering || t.state == sent && s.plugin.host.Uptime()-t.sentAt < startPatience
	}) != nil
}

// end closes the socket once no response is under way. t has been refused for r.
func (s *session) end(t *turn, r *admission.Refusal, now time.Duration) {
	if s.ending == nil {
		s.ending = r
	}
	s.socket.End(t.wording(r).Closing(s.protocol, t.judgement.advice.Retry), now)
}

// endFor is end for a reason that no message of the client's has met. It counts as a refusal, and as no call.
func (s *session) endFor(r *admission.Refusal, now time.Duration) {
	if r != nil && s.ending == nil {
		t := s.newTurn(s.protocol.Endpoint(), wire.Request{})
		t.judgeRefusal(r, now)
		s.totals.Add(new(t.result()))
		s.end(t, r, now)
	}
}

// unreadBatch is how many unread bytes are charged together.
const unreadBatch = 16 << 10

// chargeUnread charges an estimate for the unread bytes, if there are least of them.
func (s *session) chargeUnread(least int64, now time.Duration) {
	u := &s.unread
	if u.fromClient+u.fromServer < least {
		return
	}
	// These are bytes for each token. Most of an event is framing, and audio is larger still.
	perInput, perOutput := int64(2), int64(16)
	if s.isVoice() {
		perInput, perOutput = 500, 500
	}
	usage := wire.Usage{Input: (u.fromClient + perInput - 1) / perInput, Output: (u.fromServer + perOutput - 1) / perOutput, HasInput: true, HasOutput: true}
	u.fromClient, u.fromServer = 0, 0
	s.chargeExtra(s.newTurn(s.protocol.Endpoint(), wire.Request{}), usage, now)
}

// chargeExtra charges usage that belongs to no response, and so is no request.
func (s *session) chargeExtra(t *turn, usage wire.Usage, now time.Duration) {
	t.demand.Covered = limit.Covered{Slot: true, Request: true}
	t.demand.InputTokens, t.demand.Generates, t.demand.Continues = usage.Input, false, false
	refusal := t.reservation.Overdraw(t.request(), now)
	t.answer.served, t.answer.usage, t.judgement.outcome = true, usage, telemetry.OK
	t.settle(admission.Ending{Charge: admission.ChargeUsage, Usage: usage}, now)
	t.report()
	s.endFor(refusal, now)
}

// Expire implements exchange.Owner.
func (s *session) Expire(side abi.Side, now time.Duration) {
	if side == abi.Response {
		defer s.handshake.stream.rescue(exchange.InResponseTick)
		s.socket.Expire(now)
		return
	}
	defer s.handshake.stream.rescue(exchange.InRequestTick)
	switch t := s.find((*turn).waits); {
	case t == nil:
	case s.plugin.admitter.Draining():
		s.refuseHeld(t, t.reservation.Shutdown(now).Refusal, now)
	default: // the queue has failed
		s.handshake.stream.abandon(exchange.InRequestTick)
	}
}

// close settles every turn, however the socket has ended.
func (s *session) close(now time.Duration) {
	s.each(func(t *turn) { t.cutOff(now) })
	s.chargeUnread(1, now)
	s.socket.Close()
}
