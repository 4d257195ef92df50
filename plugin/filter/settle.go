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
	p := c.plugin
	c.dropEarlier(now)
	for i := range c.claims {
		claim := &c.claims[i]
		var spent limit.Cost
		switch kind {
		case chargeRequest:
			spent[policy.UnitRequests] = 1
		case chargeUsage:
			spent = claim.Spent(&c.usage)
		}
		if !claim.Settle(now, &spent) {
			continue
		}
		p.metrics.charged(claim.Limit, &c.facts, &spent)
		if p.queue.Nudge(claim.Line(), now) {
			p.wakeAt(now, now)
		}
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
