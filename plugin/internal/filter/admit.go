package filter

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// maxUnfinished bounds, over all workers, the waiting calls that keep an upstream
// connection open. Envoy's circuit breaker allows 1,024 connections by default.
const maxUnfinished = 768

var unfinishedTally = state.ID{0, 1}

func (p *plugin) crowded(now time.Duration) bool {
	return p.install != installFlag && p.ledger.Reached(unfinishedTally, maxUnfinished, now)
}

// admit takes a request that is known in full through the gates that remain.
func (c *call) admit() gate.Outcome {
	p, now := c.plugin, c.host.Uptime()
	if c.request == requestWaitingEarly { // the rest has come while it waited
		p.queue.Leave(&c.ticket, now)
		c.stopWaiting(now)
		c.request, c.estimated, c.paced = requestGathering, false, false
	}
	admission := c.facts.Admit()
	if c.estimated {
		if full := c.reviseEstimate(admission, now); full != nil {
			return c.apply(&gate.Decision{Outcome: gate.Refuse, Gate: full, Outlook: full.Look(now)}, requestWaiting, now)
		}
	}
	c.admission = admission
	c.boundDoubt()
	if c.admission.Deny != "" {
		if !p.config.Shadow {
			c.deny(now)
			return gate.Refuse
		}
		c.countRefusal(classDenied, sourceShadow, reasonDenied)
	}
	c.openGates(now, true)
	d := p.queue.Admit(&c.ticket, now)
	return c.apply(&d, requestWaiting, now)
}

// openGates lists the gates that the call has yet to pass.
func (c *call) openGates(now time.Duration, paced bool) {
	c.ticket.Reset()
	c.ticket.Arrived = now - c.waited
	if !c.claimed {
		c.openClaims(now)
	}
	if paced && !c.paced && c.plugin.pacer != nil {
		c.openVisit(now)
	}
}

func (c *call) shadows(l *policy.Limit) bool { return l.Shadow || c.plugin.config.Shadow }

// applyingLimits returns a list that is valid until the next call.
func (c *call) applyingLimits() []*policy.Limit {
	p := c.plugin
	p.applying = p.applying[:0]
	for _, l := range c.admission.Limits {
		if l.Applies(&c.facts) {
			p.applying = append(p.applying, l)
		}
	}
	return p.applying
}

// maxDoubtfulClaims bounds the time and memory of a call that fits every model's limit.
const maxDoubtfulClaims = 64

// boundDoubt denies a call whose model is in doubt, if it would be charged to too many limits.
func (c *call) boundDoubt() {
	if !c.facts.Doubtful || c.claimed || len(c.applyingLimits()) <= maxDoubtfulClaims {
		return
	}
	c.setAside(func(l *policy.Limit) bool { return l.Shadow }) // these must not cause a denial
	if len(c.applyingLimits()) > maxDoubtfulClaims {
		c.admission.Limits = nil
		c.admission.Deny = cmp.Or(c.admission.Deny, policy.UnreadableModel)
	}
}

func (c *call) openClaims(now time.Duration) {
	limits := c.applyingLimits()
	c.reservations = slices.Grow(c.reservations[:0], len(limits))[:len(limits)] // an open claim must not move
	for i, l := range limits {
		c.plugin.ledger.Open(&c.reservations[i], l, &c.facts, &c.demand, &c.admission.Counts[l.Count])
	}
	limit.Forecast(c.reservations, now)
	for i := range c.reservations {
		claim := &c.reservations[i]
		if claim.Price() != nil {
			c.followBudgets(claim)
		}
		if !c.shadows(claim.Limit) && !c.inherits(claim, now) {
			c.ticket.Gates = append(c.ticket.Gates, claim)
		}
	}
	c.dropEarlier(now)
}

// Standing implements gate.Caller.
func (c *call) Standing() gate.Standing {
	client := c.facts.Client()
	s := gate.Standing{
		Tenant: c.facts.FoldedTenant(), Priority: c.admission.Priority, Attempt: client.Attempt,
		Patience: bucket.Forever, Bytes: c.read,
	}
	if c.request == requestStreaming {
		s.Patience = 0
	} else if client.Timeout > 0 {
		s.Patience = client.Timeout / 2 // the answer needs time too
	}
	return s
}

// apply acts on a decision. waiting is the state in which a held call waits.
func (c *call) apply(d *gate.Decision, waiting requestState, now time.Duration) gate.Outcome {
	p := c.plugin
	p.wakeAt(p.auditDepth(now), now)
	switch {
	case d.Outcome == gate.Refuse && c.estimated:
		c.request, c.estimated, c.paced = requestStreaming, false, false
		return gate.Pass
	case d.Outcome == gate.Refuse && c.stopWaitingForLeases():
		again := p.queue.Admit(&c.ticket, now)
		return c.apply(&again, waiting, now)
	case d.Outcome == gate.Refuse:
		c.noteTrouble(now)
		c.refuse(d, now)
	case d.Outcome == gate.Hold && p.draining:
		c.refuseForShutdown(now)
		return gate.Refuse
	case d.Outcome == gate.Hold:
		if !awaitsLease(d) {
			c.noteTrouble(now)
		}
		c.unfinished = !c.headersHeld && c.read > 0
		if c.unfinished {
			p.ledger.Count(unfinishedTally, 1, now)
		}
		if d.Gate == &c.permit {
			c.permit.Held()
		}
		c.request, c.waitingSince, p.waiters[c.stream.id] = waiting, now, c
		p.enqueued(now)
		p.wakeAt(p.queue.Next(), now)
	default:
		c.pass(waiting == requestWaiting, now)
	}
	return d.Outcome
}

// pass moves on a call that has taken what it needs. whole says that its body has been read.
func (c *call) pass(whole bool, now time.Duration) {
	if !c.claimed {
		c.claimed = true
		c.rehearseClaims(now)
	}
	switch {
	case whole:
		c.request = requestSent
	case c.read > 0:
		c.request = requestStreaming
	default:
		c.request = requestGathering
	}
	c.plugin.wakeAt(c.plugin.ledger.Beat(now), now)
}

// dequeued acts on the decision for a call that has waited.
func (c *call) dequeued(d *gate.Decision, now time.Duration) {
	defer c.stream.rescue(requestTick)
	entered := c.host.Enter(c.stream.id)
	c.plugin.endHold(&c.requestHold)
	c.stopWaiting(now)
	if !entered {
		c.request = requestRefused
	} else if c.apply(d, c.request, now) == gate.Pass {
		c.resumeRequest()
	}
}

func (c *call) stopWaiting(now time.Duration) {
	if c.plugin.waiters[c.stream.id] == nil {
		return
	}
	delete(c.plugin.waiters, c.stream.id)
	if c.unfinished {
		c.unfinished = false
		c.plugin.ledger.Count(unfinishedTally, -1, now)
	}
	c.waited += now - c.waitingSince
	c.plugin.dequeued(now-c.waitingSince, now)
}

// rehearseClaims does for limits in shadow what the queue would: it charges all of
// them or, if one would refuse, none. The call goes on, so its use is counted either way.
func (c *call) rehearseClaims(now time.Duration) {
	refused := false
	for i := range c.reservations {
		claim := &c.reservations[i]
		refused = refused || c.shadows(claim.Limit) && c.wouldRefuse(claim, now)
	}
	for i := range c.reservations {
		if claim := &c.reservations[i]; c.shadows(claim.Limit) && (refused || !claim.Overdraw(now)) {
			claim.Witness(now)
		}
	}
}

func (c *call) wouldRefuse(g gate.Gate, now time.Duration) bool {
	o := g.Look(now)
	if !o.Hopeless() && (o.Wait <= o.MaxHold || o.Guess && o.MaxHold > 0) {
		return false
	}
	reason, _ := g.Explain()
	c.countRefusal(o.Class, sourceShadow, reason)
	return true
}
