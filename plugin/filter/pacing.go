package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/limit"
	"github.com/llmlimit/llmlimit/plugin/pace"
	"github.com/llmlimit/llmlimit/plugin/state"
	"github.com/llmlimit/llmlimit/plugin/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// This file is what the pacer is told of a call.

func (c *call) openVisit(now time.Duration) {
	p, d := c.plugin, &c.demand
	// Calls that spend no tokens have limits of their own.
	var kind string
	if !d.Spends {
		kind = "/" + string(d.Endpoint)
	}
	reserved := limit.Reserve(&c.admission.Counts[policy.CountProvider], d)
	visit := pace.Call{
		Scope:    p.space.Hash(state.ID{}).Text(c.facts.Host()).Text(c.facts.Model).Text(kind).ID(),
		Account:  limit.Identify(p.space, kind, &c.facts, p.config.Pacing.Account),
		Reserved: pace.Amounts(reserved[:len(pace.Amounts{})]),
		Size:     d.Bytes ^ d.InputTokens<<24 ^ d.MaxTokens<<44,
		Priority: c.admission.Priority,
		Agent:    c.requestHeaders.Get("user-agent"),
		Arrived:  c.ticket.Arrived,
		Caller:   &c.facts,
	}
	p.pacer.Open(&c.visit, &visit, now)
	c.paced = true
	c.ticket.Gates = append(c.ticket.Gates, &c.visit)
}

// informPacer passes on what a response's headers say. A refusal follows once it has been judged.
func (c *call) informPacer(success bool, now time.Duration) {
	if name := c.provider.OrganizationHeader; name != "" {
		c.visit.Named(c.responseHeaders.Get(name), &c.answer.Limits, now)
	}
	if success {
		c.visit.Accepted(&c.answer.Limits, now)
	}
}

// expectRetry tells the pacer of a refused caller that will be back.
func (c *call) expectRetry(now time.Duration) {
	retry := pace.Retry{In: c.advice.tell}
	// No header stops the AWS SDKs.
	unstoppable := c.facts.Client().Envelope == wire.EnvelopeAWS || !c.plugin.config.Hints
	switch {
	case !c.verdict.Retry && (c.advice.retry || unstoppable):
		retry.Futile = c.verdict.Class
	case !c.advice.retry:
		return
	case !c.advice.asSent && c.plugin.config.Hints:
		retry.Whole = c.advice.whole
	}
	c.visit.Expect(retry, now)
}
