package filter

import (
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// This file admits a call before its whole body is known: exactly, where the
// limits need no body, or on an estimate, where the body is too large to hold.

// admitAtHeaders applies the operator's limits if they need no body, so that the
// upstream sees nothing of a call that they refuse or hold.
func (c *call) admitAtHeaders() gate.Outcome {
	admission := c.facts.Admit()
	if admission.ReadsBody || admission.Deny == "" &&
		(len(admission.Limits) == 0 || slices.ContainsFunc(admission.Limits, c.needsBody)) {
		return gate.Pass
	}
	now := c.host.Uptime()
	c.admission = admission
	if admission.Deny != "" {
		c.deny(now)
		return gate.Refuse
	}
	c.openGates(now, false)
	d := c.plugin.queue.Admit(&c.ticket, now)
	if d.Outcome == gate.Hold && (c.length < 0 || c.length > maxHeld) {
		// Envoy might stall a large body, and then not notice if its client left.
		c.plugin.queue.Leave(&c.ticket, now)
		return gate.Pass
	}
	return c.apply(&d, requestWaitingEarly, now)
}

func (c *call) needsBody(l *policy.Limit) bool {
	perModel := slices.ContainsFunc(l.Per, func(s policy.Selector) bool { return s.Kind == policy.SelectModel })
	return perModel && c.facts.Target.Model == "" || slices.ContainsFunc(l.Meters, func(m policy.Meter) bool {
		return m.Unit != policy.UnitRequests && m.Unit != policy.UnitConcurrency
	})
}

// admitOnEstimate gives a body that cannot be held whole its last chance to wait.
// It never refuses: that is left until the request is known.
func (c *call) admitOnEstimate(now time.Duration) gate.Outcome {
	r := c.skimmer.SoFar()
	if !c.confirmed() && r.Model == "" || !c.mayHaveToWait(now) && c.plugin.fleet == nil {
		c.request = requestStreaming
		return gate.Pass
	}
	recent := c.plugin.troubled[c.facts.Key()]
	if r.Model == "" {
		r.Model, r.Doubtful = recent.model, true
	}
	if r.MaxTokens == 0 {
		r.MaxTokens = recent.maxTokens
	}
	if c.length > c.read {
		r.InputTokens = int64(float64(r.InputTokens) * float64(c.length) / float64(c.read))
	}
	c.describe(r)
	c.demand.Doubtful = false // the guess may choose a bucket, as the whole body will correct it
	c.admission, c.estimated, c.estimatedModel = c.facts.Admit(), true, c.facts.Model
	if c.facts.Doubtful {
		// A fleet's limits stay, as the call may have to wait for a lease.
		c.setAside(func(l *policy.Limit) bool { return l.MaxWait == 0 && (c.plugin.fleet == nil || l.ProxyScope) })
		c.boundDoubt()
	}
	for {
		c.openGates(now, true)
		d := c.plugin.queue.Admit(&c.ticket, now)
		claim, isClaim := d.Gate.(*limit.Reservation)
		if d.Outcome != gate.Refuse || !isClaim || !c.facts.Doubtful {
			return c.apply(&d, requestWaitingEarly, now)
		}
		// That may be another model's limit, and this call's own could still be waited for.
		c.setAside(func(l *policy.Limit) bool { return l == claim.Limit })
		c.paced = false
	}
}

// setAside leaves some limits out of an estimate.
func (c *call) setAside(unwanted func(*policy.Limit) bool) {
	c.admission = new(*c.admission)
	c.admission.Limits = slices.DeleteFunc(slices.Clone(c.admission.Limits), unwanted)
}

// reviseEstimate corrects what was taken on an estimate, and returns the claim
// that has no room for the difference, if any. A call that has waited its turn keeps it.
func (c *call) reviseEstimate(admission *policy.Admission, now time.Duration) gate.Gate {
	c.estimated = false
	if c.facts.Model != c.estimatedModel && c.paced {
		c.permit.Undo(now)
		c.paced = false
	}
	if c.facts.Model != c.estimatedModel || c.facts.Doubtful || admission != c.admission {
		c.earlier, c.reservations, c.claimed = c.reservations, nil, false
		return nil
	}
	for i := range c.reservations {
		if claim := &c.reservations[i]; !claim.Revise(now, c.waited > 0 || c.shadows(claim.Limit)) {
			return claim
		}
	}
	return nil
}

// inherits reports whether a claim has taken the place of an earlier one on the same buckets.
func (c *call) inherits(claim *limit.Reservation, now time.Duration) bool {
	for i := range c.earlier {
		if e := &c.earlier[i]; e.QueueID() == claim.QueueID() && e.Revise(now, c.waited > 0) {
			return claim.Overdraw(now)
		}
	}
	return false
}

// dropEarlier refunds what was taken on a wrong estimate.
func (c *call) dropEarlier(now time.Duration) {
	for i := range c.earlier {
		c.earlier[i].Undo(now)
	}
	c.earlier = nil
}

// trouble is a key's latest call that was held or refused. Python SDKs put the
// model last, so it is the best guess at the rest of that key's next large body.
type trouble struct {
	model     string
	maxTokens int64
	until     time.Duration
}

const maxTroubled, troubleLife = 1024, time.Minute

func (c *call) noteTrouble(now time.Duration) {
	p := c.plugin
	if len(p.troubled) >= maxTroubled {
		clear(p.troubled)
	}
	p.troubled[c.facts.Key()] = trouble{strings.Clone(c.facts.Model), c.demand.MaxTokens, now + troubleLife}
}

// mayHaveToWait reports whether it is worth some delay to keep a call able to wait.
func (c *call) mayHaveToWait(now time.Duration) bool {
	if c.plugin.troubled[c.facts.Key()].until > now {
		return true
	}
	// Until the body names its model, it could name any.
	known := c.facts.Model
	c.facts.Model = strings.ToLower(c.modelSoFar())
	c.facts.Doubtful = c.facts.Model == ""
	limits := c.facts.Admit().Limits
	c.facts.Model, c.facts.Doubtful = known, false
	return slices.ContainsFunc(limits, func(l *policy.Limit) bool { return l.MaxWait > 0 && !l.Shadow && l.Applies(&c.facts) })
}

func (c *call) modelSoFar() string {
	if model := c.facts.Target.Model; model != "" {
		return model
	}
	return c.skimmer.Model()
}
