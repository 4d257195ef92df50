package admission

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// This file is what the pacer is told of a call, and what it says of the call's retry.

// Apart names what a provider limits the call apart by, such as its service tier.
func (a *Admitter) Apart(call *policy.Call, d *limit.Demand) state.ID {
	hash := a.space.Hash(state.ID{})
	call.PacedApart(&d.Request, func(fact string) { hash.Text(fact) })
	if !d.Spends { // calls that spend no tokens have limits of their own
		hash.Text(string(d.Endpoint))
	}
	return hash.ID()
}

func (r *Reservation) describeToPacer() pace.Call {
	a, call, d := r.admitter, r.request.Call, &r.request.Demand
	apart, host, model := a.Apart(call, d), call.Host(), call.Model
	hash, u := a.space.Hash(apart), call.Upstream
	if u != nil {
		host, model = u.Authority, cmp.Or(u.Model, model)
		hash.Text(u.Name).Text(model)
	}
	// An upstream is one account, unless it takes each caller's own key.
	if u == nil || u.TakesCallersKey(call) {
		for _, selector := range a.config.Pacing.Account {
			hash.Text(call.SelectBucket(selector))
		}
	}
	account := hash.ID()
	reserved := limit.Reserve(&r.rules.Counts[policy.CountProvider], d)
	return pace.Call{
		Account:   account,
		Scope:     a.space.Hash(apart).Text(host).Text(model).ID(),
		Reserved:  pace.Amounts(reserved[:len(pace.Amounts{})]),
		Size:      d.Bytes ^ d.InputTokens<<24 ^ d.MaxTokens<<44,
		Priority:  r.rules.Priority,
		Agent:     call.Headers.Get("user-agent"),
		Arrived:   r.ticket.Arrived,
		Caller:    call,
		NeverHeld: r.request.NeverPaced,
	}
}

// Observe takes in a provider's response headers. organization is the one that they name, or "".
func (r *Reservation) Observe(success bool, organization string, limits *wire.Limits, now time.Duration) {
	if !r.paced {
		return
	}
	r.permit.Named(organization, limits, now)
	if success {
		r.permit.Accepted(limits, now)
	}
}

// ObserveRefusal takes in the verdict on a provider's refusal.
func (r *Reservation) ObserveRefusal(v *policy.Verdict, limits *wire.Limits, now time.Duration) {
	if r.paced {
		r.noteTrouble(pace.CanStartPacing(v), v.Wait, now)
		r.permit.Refused(v, limits, now)
	}
}

// ObserveHangUp takes in that the caller left before its answer began.
func (r *Reservation) ObserveHangUp(now time.Duration) {
	if r.paced {
		r.permit.HungUp(now)
	}
}

// Guide asks the pacer how to advise a caller whom the provider has refused.
func (r *Reservation) Guide(v *policy.Verdict, sent advice.Sent, now time.Duration) pace.Guidance {
	if !r.paced || !v.Retry || v.WaitIsOverride {
		return pace.Guidance{}
	}
	return r.permit.Guide(pace.Wait{Length: v.Wait, Heeded: sent.Heeded, AboveCap: sent.AboveCap}, now)
}

// Book completes a plan with an appointment, so that refused callers do not all return together.
func (r *Reservation) Book(plan advice.Plan, b gate.Booking, now time.Duration) advice.Advice {
	if r.admitter.pacer == nil || b.Outlook.QueueID == (state.ID{}) {
		return plan.At(plan.Earliest)
	}
	b.Outlook.Wait, b.Horizon, b.Retry = plan.Earliest, plan.Horizon, r.request.Call != nil && r.request.Call.Client().Attempt > 0
	return plan.At(r.admitter.queue.Book(&b, now))
}

// ExpectRetry tells the pacer what a refused caller was advised, so that it knows the retry when that comes.
func (r *Reservation) ExpectRetry(v *policy.Verdict, told *advice.Advice, local bool, now time.Duration) {
	if !r.paced || told.Elsewhere {
		return
	}
	// A limit of the operator's answers a retry itself, so the pacer need only count it.
	retry, byLimit := pace.Retry{In: told.Tell}, local && !r.refusedByPacing
	switch {
	// Where retries look like first tries, one is expected only of a caller that was told to make it.
	case !byLimit && !v.Retry && (told.Retry || !r.request.Call.Client().HidesRetries):
		retry.Futile = v.Class
	case !told.Retry:
		return
	case !byLimit && !told.AsSent && r.admitter.config.Hints:
		retry.Whole = told.Whole
	}
	r.permit.Expect(retry, now)
}

// Account names the upstream account that the call is for. It is zero for a call that was never decided.
func (r *Reservation) Account() state.ID {
	switch {
	case r.paced:
		return r.permit.Account()
	case r.rules == nil || r.request.Call == nil:
		return state.ID{}
	}
	return r.describeToPacer().Account
}

// DescribeAccount adds to a status what the pacer believes of an account.
func (a *Admitter) DescribeAccount(account state.ID, to *status.Account, now time.Duration) {
	if a.pacer != nil {
		to.Waiting = a.queue.Waiting(a.pacer.Describe(account, to, now), now)
	}
}
