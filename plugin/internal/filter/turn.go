package filter

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// turn is one response on a WebSocket.
type turn struct {
	callState
	session *session
	state   turnState
	// asked is the client's message. It is zero for a response that started unasked.
	asked    wire.ClientMessage
	id, lane wire.Name
	sentAt   time.Duration
	output   wire.Output
	// hasSocketsSlot means that the handshake's slot of concurrency covers the turn.
	hasSocketsSlot bool
}

type turnState uint8

const (
	// waiting for room, or admitted but still in the proxy.
	waiting turnState = iota
	admitted
	sent
	answering
	// awaitingUsage: the response has ended, and Gemini may yet report what it used.
	awaitingUsage
)

// maxTurnHold is under the 20 s after which clients take a ping that is held behind the turn for a dead connection.
const maxTurnHold = 15 * time.Second

func (t *turn) request() admission.Request {
	return admission.Request{Basis: admission.WholeBody, Call: &t.facts, Demand: t.demand, CanWait: true, MaxHold: maxTurnHold}
}

func (t *turn) waits() bool { return t.state == waiting }

// WaitEnded implements admission.Owner.
func (t *turn) WaitEnded(end admission.WaitEnd, now time.Duration) {
	s, stream := t.session, t.session.handshake.stream
	defer stream.rescue(exchange.InRequestTick)
	if !t.plugin.host.Enter(stream.id) {
		t.reservation.StopWaiting(now)
		return
	}
	d := t.reservation.Resume(end, now)
	t.plugin.tend(now)
	if d.Outcome == gate.Refuse {
		s.refuseHeld(t, d.Refusal, now)
		return
	}
	t.state = admitted
	s.socket.Release(now)
}

// Interrupt implements admission.Owner.
func (t *turn) Interrupt(now time.Duration) { t.session.socket.Interrupt(now) }

// wording follows judgeRefusal.
func (t *turn) wording(r *admission.Refusal) wire.Refusal {
	j, caller := &t.judgement, t.caller()
	return wire.Refusal{Status: cmp.Or(j.verdict.Status, t.answer.Status), Class: string(j.verdict.Class), Message: caller.AddWait(r.Message, &j.advice)}
}

// accept tells the pacer, once, that the provider has taken the turn.
func (t *turn) accept(now time.Duration) {
	if t.answer.beganAt == 0 {
		t.answer.beganAt = now
		t.reservation.Observe(true, "", &t.answer.Limits, now)
	}
}

// finish settles a response that has ended. e has its failure, if any.
func (t *turn) finish(e *wire.Event, now time.Duration) {
	a := &t.answer
	a.usage, a.bill = t.output.Usage(), t.output.Bill()
	if t.asked.Kind == wire.ClientWarmUp && t.output.HasFigures() { // its zeros are true
		a.usage.HasInput, a.usage.HasOutput = true, true
	}
	a.served = e.Failure == nil || t.output.HasContent() || a.usage.HasInput
	ending := admission.Ending{Usage: a.usage}
	if e.Failure == nil {
		t.judgement.outcome = telemetry.OK
		t.accept(now)
	} else {
		a.Status, a.Headers, a.Failure = cmp.Or(e.Status, 200), e.Headers, e.Failure
		if e.Headers != nil {
			a.Limits = wire.ParseLimits(e.Headers, t.facts.Provider().LimitHeaders, t.plugin.host.Now)
		}
		t.judgeFailure(now)
	}
	switch {
	case a.served:
		ending.Charge = admission.ChargeUsage
	case t.judgement.verdict.Class == policy.ClassNone && a.Status < 500:
		ending.Charge = admission.ChargeRequest // the caller's own mistake
	}
	t.settle(ending, now)
}

// cutOff settles a turn whose end will not be seen. t may be nil.
func (t *turn) cutOff(now time.Duration) {
	if t == nil {
		return
	}
	switch t.state {
	case waiting, admitted:
		t.reservation.ObserveHangUp(now)
		t.reservation.StopWaiting(now)
		t.settle(admission.Ending{}, now)
	case awaitingUsage:
		t.finish(&wire.Event{}, now)
	default:
		t.answer.usage, t.answer.served = t.output.Usage(), t.state == answering
		t.settle(admission.Ending{Charge: admission.ChargeUsage, Usage: t.answer.usage}, now)
	}
	t.report()
}

// report counts a turn that has been settled.
func (t *turn) report() {
	result := t.result()
	t.session.forget(t)
	t.expectRetry()
	t.plugin.metrics.Count(&result)
	t.noteForStatus(&result, state.ID{})
	t.session.totals.Add(&result)
}
