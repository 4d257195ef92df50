package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// This file is what the pacer is told of a call.

func (c *call) openVisit(now time.Duration) {
	p, d := c.plugin, &c.demand
	account := limit.Identify(p.space, "", &c.facts, p.config.Pacing.Account)
	scope := p.space.Hash(state.ID{})
	c.facts.PacedApart(&d.Request, func(fact string) { scope.Text(fact) })
	if !d.Spends { // calls that spend no tokens have limits of their own
		scope.Text(string(d.Endpoint))
	}
	apart := scope.ID()
	reserved := limit.Reserve(&c.admission.Counts[policy.CountProvider], d)
	visit := pace.Call{
		Scope:    p.space.Hash(apart).Text(c.facts.Host()).Text(c.facts.Model).ID(),
		Account:  state.ID{account[0] ^ apart[0], account[1] ^ apart[1]},
		Reserved: pace.Amounts(reserved[:len(pace.Amounts{})]),
		Size:     d.Bytes ^ d.InputTokens<<24 ^ d.MaxTokens<<44,
		Priority: c.admission.Priority,
		Agent:    c.requestHeaders.Get("user-agent"),
		Arrived:  c.ticket.Arrived,
		Caller:   &c.facts,
	}
	p.pacer.Open(&c.permit, &visit, now)
	c.paced = true
	c.ticket.Gates = append(c.ticket.Gates, &c.permit)
}

// informPacer passes on what a response's headers say. A refusal follows once it has been judged.
func (c *call) informPacer(success bool, now time.Duration) {
	if name := c.provider.OrganizationHeader; name != "" {
		c.permit.Named(c.responseHeaders.Get(name), &c.answer.Limits, now)
	}
	if success {
		c.permit.Accepted(&c.answer.Limits, now)
	}
}

// expectRetry tells the pacer of a refused caller that will be back.
func (c *call) expectRetry(now time.Duration) {
	retry := pace.Retry{In: c.advice.tell}
	switch {
	case c.stoppedByLimit && c.advice.retry: // the limit will answer the retry itself
	case c.stoppedByLimit:
		return
	// Where retries look like first tries, one is expected only of a caller that was told to make it.
	case !c.verdict.Retry && (c.advice.retry || !c.facts.Client().HidesRetries):
		retry.Futile = c.verdict.Class
	case !c.advice.retry:
		return
	case !c.advice.asSent && c.plugin.config.Hints:
		retry.Whole = c.advice.whole
	}
	c.permit.Expect(retry, now)
}
