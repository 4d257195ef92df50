package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/limit"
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
	unseen := c.unseenOutput()
	hasReceipt := kind == chargeUsage && c.answered && unseen.Deferred && c.reader.ID() != ""
	var charges []limit.Charge
	for i := range c.reservations {
		claim := &c.reservations[i]
		var spent limit.Cost
		switch kind {
		case chargeRequest:
			spent[policy.UnitRequests] = 1
		case chargeUsage:
			spent = claim.Presumed(&c.usage, unseen)
		}
		if hasReceipt && claim.Unsettled() {
			charges = append(charges, claim.Charged(&spent))
		}
		if claim.Settle(now, &spent) {
			c.noteCharge(now, claim, &spent)
		}
	}
	if hasReceipt {
		c.keepReceipt(now, charges)
	}
}

// noteCharge counts what a claim has cost, and wakes the calls that wait behind it.
func (c *call) noteCharge(now time.Duration, claim *limit.Reservation, spent *limit.Cost) {
	p := c.plugin
	p.metrics.charged(claim.Limit, &c.facts, spent)
	if p.queue.Nudge(claim.QueueID(), now) {
		p.wakeAt(now, now)
	}
}

// cutOff settles a stream that ended before its response did.
func (c *call) cutOff(now time.Duration) {
	switch {
	case c.response == successPassing || c.response == successHeld:
		c.finishSuccess(now)
		if c.outcome == outcomeOK {
			c.outcome = outcomeCutOff
		}
	case c.response == errorPassing || c.response == errorHeld:
		c.body = nil // a truncated body falls back to the status and headers
		c.finishError(now)
	case c.response == responseAwaited && c.request == requestSent:
		c.abandoned = true
		c.settle(now, chargeUsage)
	default:
		c.settle(now, chargeNothing)
	}
}
