package admission

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// Charge is what a finished call pays.
type Charge uint8

// The charges.
const (
	// ChargeNothing: it was refused, or the provider failed or never had it.
	ChargeNothing Charge = iota
	// ChargeRequest: the provider rejected it as wrong. It counts as a request, with no tokens.
	ChargeRequest
	// ChargeUsage: the provider worked on it.
	ChargeUsage
)

// Ending is how a call ended. The rest matters only with ChargeUsage.
type Ending struct {
	Charge Charge
	Usage  wire.Usage
	// Use is from the Pricer. Settle fills it in for a call that has fetched a result.
	Use limit.Use
	// Answer has read the call's success, or is nil if there was none.
	Answer *wire.AnswerReader
	// Abandoned means that the caller or the proxy gave up waiting for the answer.
	Abandoned bool
}

// Settle replaces what the call reserved by what it really cost. Only the first settlement counts.
func (r *Reservation) Settle(e *Ending, now time.Duration) {
	if r.state != Waiting { // an upstream can answer a request that it has only part of
		r.state = Settled
	}
	if e.Answer != nil && r.Snapshot().FetchesResult {
		r.settleReceipt(e, now)
	}
	var unseen limit.Unseen
	if e.Charge == ChargeUsage {
		unseen = r.unseenOutput(e)
	}
	hasReceipt := unseen.Deferred && e.Answer != nil && e.Answer.ID() != ""
	var charges []limit.Charge
	var settled bool
	for i := range r.limits {
		l := &r.limits[i]
		if !l.Unsettled() {
			continue
		}
		var spent limit.Cost
		switch e.Charge {
		case ChargeRequest:
			spent = l.CostOfRequest()
		case ChargeUsage:
			spent = l.Cost(&e.Usage, &e.Use.Spend, unseen, &r.forecast)
		}
		if hasReceipt {
			charges = append(charges, l.Charge(&spent))
		}
		if e.Use.Call != nil {
			l.NoteServed()
		}
		l.Settle(&spent, now)
		r.admitter.noteCharge(r.request.Call, l, spent, now)
		settled = true
	}
	if settled && e.Charge == ChargeUsage {
		r.admitter.ledger.Learn(&r.forecast, &r.request.Demand, &e.Usage, unseen, now-r.passedAt, now)
	}
	if hasReceipt {
		r.keepReceipt(e, charges, now)
	}
}

// noteCharge counts what a limit has charged, and wakes the calls that wait for it.
func (a *Admitter) noteCharge(call *policy.Call, l *limit.Reservation, spent limit.Cost, now time.Duration) {
	a.observer.Charged(call, l.Limit, spent)
	a.queue.Nudge(l.QueueID(), now)
}

// unseenOutput says what the provider may have generated out of sight.
func (r *Reservation) unseenOutput(e *Ending) limit.Unseen {
	d := &r.request.Demand
	// Deferred work goes on at the provider after the call has ended.
	deferred := e.Answer != nil && e.Answer.IsReceipt() || d.Background && !e.Usage.HasOutput
	if !d.Generates || e.Usage.HasOutput && !deferred {
		return limit.Unseen{}
	}
	allowed := d.MaxOutput(&r.rules.Counts[policy.CountUsage])
	switch {
	case deferred, r.reasonsUnseen(e), d.Endpoint == wire.EndpointAgent:
		return limit.Unseen{Output: allowed, Deferred: deferred}
	case e.Answer != nil && e.Answer.HitOutputLimit():
		return limit.Unseen{Output: d.MaxTokens}
	case e.Abandoned && !r.request.Call.Stream: // only a stream stops when its caller leaves
		return limit.Unseen{Output: allowed, Ordinary: true}
	}
	return limit.Unseen{}
}

func (r *Reservation) reasonsUnseen(e *Ending) bool {
	if e.Usage.Reasoning > 0 || e.Answer != nil && e.Answer.ShowsReasoning() {
		return false
	}
	asked := r.request.Demand.Reasoning
	return asked == wire.ReasoningOn || asked == wire.ReasoningUnstated && r.request.Call.ReasonsByDefault()
}
