package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// charge is what a finished call pays.
type charge uint8

const (
	// chargeNothing: it was refused, or the provider failed or never had it.
	chargeNothing charge = iota
	// chargeRequest: the provider rejected it as wrong. It counts as a request, with no tokens.
	chargeRequest
	// chargeUsage: the provider worked on it.
	chargeUsage
)

// settle replaces the call's reservations by what it really cost. Only the first settlement counts.
func (c *call) settle(now time.Duration, kind charge) {
	c.dropEarlier(now)
	possible := c.possibleUsage()
	hasReceipt := kind == chargeUsage && c.answered && c.demand.Generates() && c.deferred() && c.reader.ID() != ""
	var charges []limit.Charge
	for i := range c.claims {
		claim := &c.claims[i]
		var spent limit.Cost
		switch {
		case kind == chargeRequest:
			spent[policy.UnitRequests] = 1
		case kind == chargeUsage && possible.Output > c.usage.Output:
			spent = claim.Presumed(&c.usage, &possible)
		case kind == chargeUsage:
			spent = claim.Spent(&c.usage)
		}
		if !claim.Settle(now, &spent) {
			continue
		}
		c.noteCharge(now, claim, &spent)
		if hasReceipt {
			charges = append(charges, claim.Charged(&spent))
		}
	}
	if hasReceipt && c.admission != nil {
		c.keepReceipt(now, charges)
	}
}

// noteCharge counts what a claim has cost, and wakes the calls that wait behind it.
func (c *call) noteCharge(now time.Duration, claim *limit.Claim, spent *limit.Cost) {
	p := c.plugin
	p.metrics.charged(claim.Limit, &c.facts, spent)
	if p.queue.Nudge(claim.Line(), now) {
		p.wakeAt(now, now)
	}
}

// cutOff settles a stream that ended before its response did.
func (c *call) cutOff(now time.Duration) {
	switch {
	case c.response == successPassing || c.response == successHeld:
		if c.finishSuccess(now); c.outcome == outcomeOK {
			c.outcome = outcomeCutOff
		}
	case c.response == errorPassing || c.response == errorHeld:
		c.body = nil // a truncated body falls back to the status and headers
		c.finishError(now)
	case c.response == responseAwaited && c.request == requestSent:
		c.settle(now, chargeUsage)
	default:
		c.settle(now, chargeNothing)
	}
}
