package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// ReadClient implements exchange.SocketOwner.
func (s *session) ReadClient(piece *wire.Piece, payload []byte) (keep bool) {
	if piece.Starts || piece.Lost {
		s.client.Reset(s.protocol)
	}
	if piece.Compressed || piece.Lost {
		s.client.Skip(piece.Size)
	} else {
		s.client.Write(payload)
	}
	return s.client.MayStartWork() && !s.plugin.config.Shadow
}

// DecideClient implements exchange.SocketOwner.
func (s *session) DecideClient(last *wire.Piece) exchange.Verdict {
	m := s.client.Finish()
	switch m.Kind {
	case wire.ClientOther:
		s.addedTokens += m.Request.InputTokens
		return exchange.Pass
	case wire.ClientAudio:
		s.noteAudio()
		return exchange.Pass
	case wire.ClientUnreadable:
		return s.decideUnreadable(&m, last.Lost)
	}
	now := s.plugin.host.Uptime()
	m.Request.InputTokens += s.addedTokens
	if !s.isVoice() {
		s.model = "" // each turn has its own, or a stored prompt's
	}
	t := s.newTurn(s.protocol.Endpoint(), m.Request)
	t.asked, t.lane = m, wire.NameOf(m.Lane)
	if m.Kind == wire.ClientSetup {
		return s.decideSetup(t, now)
	}
	t.demand.Generates = t.demand.Generates && m.Kind != wire.ClientWarmUp
	s.makeWayForTurn(now)
	return s.admit(t, now)
}

var tooManyTurns = &admission.Refusal{
	Local:   policy.Local{Class: policy.ClassThrottle, Reason: "too_many_turns"},
	Message: "Too many responses are waiting on this socket.",
}

func (s *session) admit(t *turn, now time.Duration) exchange.Verdict {
	refusal := s.ending
	if refusal == nil && len(s.turns) == maxTurns {
		refusal = tooManyTurns
	}
	if refusal != nil && !s.plugin.config.Shadow {
		return s.refuse(t, refusal, now)
	}
	// Envoy would hold all that follows the turn, and all that is in its chunk. A response under way needs its client's pings to pass.
	canWait := !s.hasAudio && !s.Busy() && s.handshake.answer.phase == upgraded && s.find(func(other *turn) bool { return other.state < sent }) == nil
	request := s.track(t, now)
	request.CanWait = canWait
	d := t.reservation.Reserve(request, now)
	s.plugin.tend(now)
	if d.Outcome == gate.Refuse {
		return s.refuse(t, d.Refusal, now)
	}
	s.notePassed(t)
	s.addedTokens = 0
	if !s.isVoice() && !t.facts.Doubtful {
		s.model = t.asked.Request.Model
	}
	if d.Outcome == gate.Hold {
		return exchange.Wait
	}
	t.state = admitted
	return exchange.Pass
}

// decideSetup checks the model that a whole socket is to use, as a handshake that named it would have been.
func (s *session) decideSetup(t *turn, now time.Duration) exchange.Verdict {
	t.demand.Spends, t.demand.Generates, t.demand.OpensSocket = false, false, true
	request := t.request()
	request.Handshake, request.Covered = &s.handshake.reservation, limit.Covered{Slot: true, Request: true}
	request.CanWait, request.NeverPaced = false, true
	if d := t.reservation.Reserve(request, now); d.Outcome == gate.Refuse {
		return s.refuse(t, d.Refusal, now)
	}
	t.settle(admission.Ending{}, now)
	s.model, s.addedTokens = t.asked.Request.Model, t.demand.InputTokens
	return exchange.Pass
}

// makeWayForTurn settles the turns of which the provider will say no more. Gemini answers those that come
// together as one, and an error can fail to name its turn.
func (s *session) makeWayForTurn(now time.Duration) {
	mayBeQueued := s.protocol != wire.ProtocolGeminiLive && s.Busy()
	s.each(func(t *turn) {
		if t.state == awaitingUsage || t.state == sent && now-t.sentAt > startPatience && !mayBeQueued {
			t.cutOff(now)
		}
	})
}

// noteAudio ends a wait, since that would delay the audio. The turn then counts as one that started unasked.
func (s *session) noteAudio() {
	s.hasAudio = true
	if !s.socket.Holding() {
		return
	}
	if t := s.find((*turn).waits); t != nil {
		now := s.plugin.host.Uptime()
		t.state = admitted
		s.socket.StopHolding()
		s.endFor(t.reservation.PassAnyway(now), now)
	}
}

// decideUnreadable charges an estimate. On a Responses socket the message could ask for any model,
// so it must pass every model's limits. So must one that could set up a socket's model.
func (s *session) decideUnreadable(m *wire.ClientMessage, lost bool) exchange.Verdict {
	now, isNews := s.plugin.host.Uptime(), !s.unread.lostClient
	s.unread.lostClient = lost
	if isNews {
		s.plugin.metrics.Unreadable(s.handshake.facts.ProviderName(), "websocket")
	}
	if !isNews || s.isVoice() && s.model != "" {
		s.unread.fromClient += m.Request.Bytes
		s.chargeUnread(unreadBatch, now)
		return exchange.Pass
	}
	s.model = ""
	t := s.newTurn(s.protocol.Endpoint(), m.Request)
	t.demand.Generates, t.demand.Continues, t.demand.Covered.Slot = false, false, true // its response is charged as one that starts unasked
	request := t.request()
	request.CanWait = false
	if d := t.reservation.Reserve(request, now); d.Outcome == gate.Refuse {
		return s.refuse(t, d.Refusal, now)
	}
	t.state = answering
	t.cutOff(now)
	return exchange.Pass
}

// ClientSent implements exchange.SocketOwner.
func (s *session) ClientSent() {
	for _, t := range s.turns {
		if t.state == admitted {
			t.state, t.sentAt = sent, s.plugin.host.Uptime()
		}
	}
}

// refuse answers a turn that the filter stops.
func (s *session) refuse(t *turn, r *admission.Refusal, now time.Duration) exchange.Verdict {
	t.judgeRefusal(r, now)
	j, caller := &t.judgement, t.caller()
	var headers advice.Draft
	caller.Annotate(&headers, &j.verdict, &j.advice, advice.SourceLocal)
	s.socket.Send(t.wording(r).Events(s.protocol, &t.asked, wire.Headers(headers)), now)
	t.report()
	if j.verdict.Class == policy.ClassQuota || s.protocol == wire.ProtocolGeminiLive || s.socket.CannotTakeBack() {
		s.end(t, r, now)
	}
	return exchange.Refuse
}

// refuseHeld is refuse after a wait. The turns behind this one go nowhere either.
func (s *session) refuseHeld(t *turn, r *admission.Refusal, now time.Duration) {
	s.socket.RefuseHeld()
	s.refuse(t, r, now)
	s.each(func(behind *turn) {
		if behind.state < sent {
			behind.cutOff(now)
		}
	})
}
