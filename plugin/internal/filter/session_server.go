package filter

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/policy"
)

// ReadServer implements exchange.SocketOwner.
func (s *session) ReadServer(piece *wire.Piece, payload []byte) (replacement []byte) {
	if piece.Starts || piece.Lost {
		s.server.Reset(s.protocol)
	}
	if piece.Compressed || piece.Lost {
		s.server.Skip(piece.Size)
	} else {
		s.server.Write(payload)
	}
	if !piece.Ends && !piece.Lost {
		return nil
	}
	e := s.server.Finish()
	if e.Unread > 0 {
		s.takeUnreadable(e, piece.Lost)
	}
	switch e.Kind {
	case wire.EventSession:
		s.model, s.transcriber = cmp.Or(s.model, e.Model), cmp.Or(e.Transcriber, s.transcriber)
	case wire.EventLimits:
		s.takeLimits(e.Limits)
	case wire.EventTranscript:
		s.takeTranscript(e)
	case wire.EventError:
		t := s.takeError(e)
		if t != nil && piece.Starts && s.protocol == wire.ProtocolResponses {
			return t.steer(payload)
		}
	case wire.EventUsage, wire.EventStart, wire.EventOutput, wire.EventEnd:
		s.takeProgress(e)
	}
	return nil
}

// turnOf returns the turn that an event is about, or nil if that has been settled.
func (s *session) turnOf(e *wire.Event) *turn {
	var inLane, next *turn
	for _, t := range s.turns {
		switch {
		case e.Response != 0 && t.id == e.Response:
			return t
		case t.lane != e.Lane:
		case inLane == nil && (t.state == answering || t.state == awaitingUsage) && (e.Response == 0 || t.id == 0):
			inLane = t
		case next == nil && t.state == sent && (!s.guessed || s.isVoice() || e.Model == "" || wire.SameModel(e.Model, t.facts.Model)):
			next = t
		}
	}
	switch {
	case e.Response != 0 && slices.Contains(s.ended[:], e.Response), e.Response != 0 && e.Response == s.failed && !e.Output.HasFigures():
		return nil
	case inLane == nil && e.Kind == wire.EventStart && !s.isVoice(): // a lane runs one response at a time
		s.find(func(t *turn) bool { return t.lane == e.Lane && t.state == answering }).cutOff(s.plugin.host.Uptime())
	case inLane != nil && inLane.state == awaitingUsage && e.Kind != wire.EventUsage:
		inLane.cutOff(s.plugin.host.Uptime())
	case inLane != nil && e.Kind != wire.EventStart:
		return inLane
	}
	if next != nil {
		return next
	}
	// Gemini also ends a turn that has had no response, as after an interruption.
	if e.Kind == wire.EventEnd && e.Response == 0 && e.Failure == nil && !e.Output.HasFigures() && !e.Output.HasContent() {
		return nil
	}
	return s.startUnasked(e)
}

// startUnasked charges a response that is under way already. If a limit would have refused it, it is the socket's last.
func (s *session) startUnasked(e *wire.Event) *turn {
	now := s.plugin.host.Uptime()
	model := cmp.Or(s.model, e.Model)
	if !s.isVoice() && e.Model != "" && !wire.SameModel(model, e.Model) {
		model = wire.WithoutDate(e.Model)
	}
	t := s.newTurn(s.protocol.Endpoint(), wire.Request{Model: model, InputTokens: s.addedTokens, Continues: true})
	t.lane, t.state, s.addedTokens = e.Lane, answering, 0
	refusal := t.reservation.Overdraw(s.track(t, now), now)
	t.reservation.ShowToPacer(now)
	s.notePassed(t)
	s.endFor(refusal, now)
	return t
}

func (s *session) takeProgress(e *wire.Event) {
	t := s.turnOf(e)
	if t == nil {
		return
	}
	wasOver := t.state == awaitingUsage
	t.state, t.id = answering, cmp.Or(t.id, e.Response)
	t.output.Add(&e.Output)
	switch {
	case e.Kind == wire.EventEnd && s.protocol == wire.ProtocolGeminiLive && !t.output.HasFigures():
		t.state = awaitingUsage
	case e.Kind == wire.EventEnd, wasOver:
		s.finish(t, e, s.plugin.host.Uptime())
	case e.Kind == wire.EventOutput && t.answer.beganAt == 0:
		t.accept(s.plugin.host.Uptime())
	}
}

// finish ends a voice session whose budget the turn has spent, before speech can start another.
func (s *session) finish(t *turn, e *wire.Event, now time.Duration) {
	t.finish(e, now)
	if e.Kind == wire.EventError && t.judgement.steers() {
		t.adviseRetry(now)
	}
	t.report()
	if s.isVoice() && t.answer.served && s.ending == nil {
		next := s.newTurn(s.protocol.Endpoint(), wire.Request{})
		next.demand.Covered.Slot, next.demand.Covered.Request = true, true
		if refusal := next.reservation.Check(next.request(), now); refusal != nil && refusal.Class == policy.ClassQuota {
			s.endFor(refusal, now)
		}
	}
}

// takeLimits gives the figures to the response that has just started.
func (s *session) takeLimits(limits *wire.Limits) {
	for _, t := range slices.Backward(s.turns) {
		if t.state >= sent {
			t.answer.Limits = *limits
			return
		}
	}
}

func (s *session) takeTranscript(e *wire.Event) {
	if !e.Output.HasFigures() {
		return
	}
	usage, endpoint := e.Output.Usage(), s.protocol.Endpoint()
	if usage.AudioSeconds > 0 {
		endpoint, usage.HasInput = wire.EndpointTranscriptions, true
	}
	t := s.newTurn(endpoint, wire.Request{Model: s.transcriber})
	t.answer.bill = e.Output.Bill()
	s.chargeExtra(t, usage, s.plugin.host.Uptime())
}

// takeError returns the turn that an error has ended, or nil. An error can also be about some other message of
// the client's. If it ends a turn by mistake, that turn's response is still charged, as one that starts unasked.
func (s *session) takeError(e *wire.Event) *turn {
	if e.Failure == nil {
		return nil
	}
	now := s.plugin.host.Uptime()
	t := s.find(func(t *turn) bool { return t.state == answering && t.id == e.Response && t.id != 0 })
	if t == nil {
		t = s.guessTurn(e)
	}
	if t == nil {
		s.judgeAlone(e, now)
		return nil
	}
	s.finish(t, e, now)
	return t
}

// guessTurn returns the turn that an error with no response's id is likely to have ended, or nil.
func (s *session) guessTurn(e *wire.Event) *turn {
	underWay := s.find(func(t *turn) bool { return t.state == answering && t.lane == e.Lane })
	t := s.find(func(t *turn) bool {
		return t.state == sent && t.lane == e.Lane && (e.Cause == 0 || e.Cause == wire.NameOf(t.asked.EventID))
	})
	// On a Responses socket an error ends a response. Realtime's responses fail with an event of their own.
	if underWay != nil && (e.Status >= statusTooManyRequests || t == nil && !s.isVoice()) {
		t = underWay
	}
	if t != nil {
		s.guessed, s.failed, t.id = true, t.id, 0
	}
	return t
}

// judgeAlone counts a refusal that is about no turn.
func (s *session) judgeAlone(e *wire.Event, now time.Duration) {
	t := s.newTurn(s.protocol.Endpoint(), wire.Request{})
	t.answer.Status, t.answer.Headers, t.answer.Failure = cmp.Or(e.Status, 200), e.Headers, e.Failure
	t.judgeFailure(now)
	s.totals.Add(new(t.result()))
}

// steer returns a provider's error event with the advice among its headers, or nil if that is best left alone. Codex gives up on one with no wait.
func (t *turn) steer(event []byte) []byte {
	j, caller := &t.judgement, t.caller()
	if !j.steers() || t.plugin.config.Shadow {
		return nil
	}
	headers := advice.Draft(t.answer.Headers)
	caller.Annotate(&headers, &j.verdict, &j.advice, advice.SourceUpstream)
	return wire.WithHeaders(string(event), wire.Headers(headers))
}

// ServerClosed implements exchange.SocketOwner. Gemini gives its refusals as the reason.
func (s *session) ServerClosed(code int, reason string) {
	const normalClosure = 1000
	failure := wire.FailureInClosing(reason)
	if code == normalClosure || failure == nil || s.protocol != wire.ProtocolGeminiLive {
		return
	}
	now, e := s.plugin.host.Uptime(), &wire.Event{Failure: failure}
	if t := s.find(func(t *turn) bool { return t.state == sent || t.state == answering }); t != nil {
		t.finish(e, now)
		t.report()
	} else {
		s.judgeAlone(e, now)
	}
}

// takeUnreadable charges an estimate. The message may have started or ended a turn, which must not hold its room for ever.
func (s *session) takeUnreadable(e *wire.Event, lost bool) {
	now := s.plugin.host.Uptime()
	if !s.unread.lostServer {
		s.plugin.metrics.Unreadable(s.handshake.facts.ProviderName(), "websocket")
	}
	s.unread.lostServer = lost
	s.unread.fromServer += e.Unread
	s.each(func(t *turn) {
		if t.state == sent && e.Kind == wire.EventOther || lost && t.state >= sent {
			t.cutOff(now)
		}
	})
	s.chargeUnread(unreadBatch, now)
}
