package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// callState is what a call is and how it has gone, whether it is a request or a turn on a WebSocket.
type callState struct {
	plugin      *plugin
	reservation admission.Reservation

	// These say what was asked.
	facts   policy.Call
	demand  limit.Demand
	retries proxyRetries

	// These say what came back, and what the filter made of it.
	answer    answer
	judgement judgement
}

func (c *callState) caller() advice.Caller {
	return advice.Caller{
		Client: c.facts.Client(), Endpoint: c.demand.Endpoint, GRPC: c.facts.Target.GRPC != nil,
		Hints: c.plugin.config.Hints, RetriedByProxy: c.retries == made,
	}
}

const statusTooManyRequests = 429

// judgeRefusal gives the verdict and the advice on a refusal of the filter's own, and counts it.
func (c *callState) judgeRefusal(r *admission.Refusal, now time.Duration) {
	j, caller := &c.judgement, c.caller()
	c.answer = answer{phase: finished, Response: policy.Response{Status: r.Status, Limits: wire.NoLimits()}}
	*j = judgement{outcome: telemetry.RefusedLocally, verdict: policy.Verdict{Class: r.Class}}
	if r.Class != advice.ClassDenied {
		c.answer.Status, c.answer.Local = statusTooManyRequests, &r.Local
		j.verdict = c.facts.Judge(&c.answer.Response)
		if j.verdict.Class == policy.ClassNone {
			j.verdict.Class = r.Class
		}
		j.advice = c.reservation.Book(caller.PlanAfterFilter(&j.verdict, r.Booking.Outlook.MaxHold), r.Booking, now)
	}
	j.verdict.Reason = r.Reason
	c.settle(admission.Ending{}, now)
	c.plugin.metrics.Refusal(&c.facts, j.verdict.Class, advice.SourceLocal, r.Reason)
}

// judgeFailure gives the final verdict on a provider's error, and tells the pacer of a refusal.
func (c *callState) judgeFailure(now time.Duration) {
	j := &c.judgement
	j.verdict, j.outcome = c.facts.Judge(&c.answer.Response), telemetry.Error
	if j.verdict.Class != policy.ClassNone {
		j.outcome = telemetry.RefusedUpstream
		c.plugin.metrics.Refusal(&c.facts, j.verdict.Class, advice.SourceUpstream, j.verdict.Reason)
		c.reservation.ObserveRefusal(&j.verdict, &c.answer.Limits, now)
	}
}

// adviseRetry works out when the caller is to come back after a provider's error, if at all.
func (c *callState) adviseRetry(now time.Duration) {
	j, caller := &c.judgement, c.caller()
	sent := caller.ReadSent(&j.verdict, c.answer.Headers, c.plugin.host.Now)
	var g pace.Guidance
	if !caller.RetriedByProxy {
		g = c.reservation.Guide(&j.verdict, sent, now)
	}
	j.advice = c.reservation.Book(caller.PlanAfterProvider(&j.verdict, sent, g.AsSent, g.Booking.Outlook.MaxHold), g.Booking, now)
}

// expectRetry tells the pacer what a refused caller has been advised.
func (c *callState) expectRetry() {
	if j := &c.judgement; j.outcome.Refused() {
		c.reservation.ExpectRetry(&j.verdict, &j.advice, j.outcome == telemetry.RefusedLocally, c.plugin.host.Uptime())
	}
}

func (c *callState) settle(ending admission.Ending, now time.Duration) {
	if a := &c.answer; a.served && ending.Charge == admission.ChargeUsage {
		ending.Use = c.plugin.admitter.Ledger().Pricer.UseOf(&c.facts, &c.demand, &ending.Usage, &a.bill)
	}
	c.reservation.Settle(&ending, now)
	if ending.Use.Call != nil {
		c.answer.use = ending.Use
	}
	c.plugin.tend(now)
}

func (c *callState) result() telemetry.Result {
	j := &c.judgement
	result := telemetry.Result{
		Call: &c.facts, Demand: &c.demand, Outcome: j.outcome, Served: c.answer.served, Use: &c.answer.use, HasPrices: !c.plugin.config.Prices.Empty(),
		Waited: c.reservation.Snapshot().Waited, Verdict: &j.verdict, Wait: max(j.advice.Whole, j.advice.Tell), FailedOver: j.advice.Elsewhere,
		Fault: j.fault,
	}
	if c.answer.beganAt != 0 {
		result.Limits, result.AnsweredAt = &c.answer.Limits, c.answer.beganAt
	}
	return result
}
