package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// maxDoubtfulLimits bounds the time and memory of a call that could name any model, and so meets every model's limit.
const maxDoubtfulLimits = 64

// applyingLimits returns the call's limits, in a list that is valid until the next call, and why the call is denied, if it is.
func (r *Reservation) applyingLimits() (limits []*policy.Limit, denial string) {
	limits = r.applying[:0]
	for _, l := range r.rules.Limits {
		if l.Applies(r.request.Call) {
			limits = append(limits, l)
		}
	}
	r.applying = limits
	return r.boundDoubt(limits)
}

func (r *Reservation) boundDoubt(limits []*policy.Limit) (bounded []*policy.Limit, denial string) {
	if !r.request.Call.Doubtful || len(limits) <= maxDoubtfulLimits || r.holdsLimits() && r.limitsBasis == Headers {
		return limits, r.rules.Deny
	}
	limits = slices.DeleteFunc(limits, func(l *policy.Limit) bool { return l.Shadow }) // these must not cause a denial
	if len(limits) <= maxDoubtfulLimits {
		return limits, r.rules.Deny
	}
	return nil, cmp.Or(r.rules.Deny, policy.UnreadableModel)
}

// holdsLimits relies on the limits being taken all together.
func (r *Reservation) holdsLimits() bool { return len(r.limits) > 0 && r.limits[0].Unsettled() }

func (r *Reservation) holds(record state.ID) bool {
	for i := range r.limits {
		if r.limits[i].QueueID() == record {
			return true
		}
	}
	return false
}

// openLimits readies a part for each limit. The first that learns reads the forecast for all.
func (r *Reservation) openLimits(limits []*policy.Limit, now time.Duration) {
	r.limits = slices.Grow(r.limits[:0], len(limits))[:len(limits)] // an open part must not move
	r.limitsBasis = r.request.Basis
	r.forecast.Kind = state.ID{}
	for i, l := range limits {
		part := &r.limits[i]
		r.admitter.ledger.Open(part, l, r.request.Call, &r.request.Demand, &r.rules.Counts[l.Count])
		if h := r.request.Handshake; h != nil && h.holds(part.QueueID()) {
			part.Cover(r.request.Covered)
		}
		r.admitter.followBudgets(r.request.Call, part)
		if !part.Learns() {
			continue
		}
		if r.forecast.Kind == (state.ID{}) {
			r.forecast = part.Forecast(now)
		}
		part.Expect(&r.forecast)
	}
}

func (a *Admitter) followBudgets(call *policy.Call, part *limit.Reservation) {
	part.FollowBudgets(func(budget *policy.Meter) fleet.Reporter { return a.observer.BudgetReporter(call, part, budget) })
}

func (r *Reservation) stopWaitingForLeases() (waited bool) {
	for i := range r.limits {
		waited = r.limits[i].StopAwaitingService() || waited
	}
	return waited
}

// Tighten adds the limits' figures to a provider's, so that a response's headers can show the tightest.
func (r *Reservation) Tighten(limits *wire.Limits, refund limit.Refund) {
	for i := range r.limits {
		if l := &r.limits[i]; !l.Limit.Shadow {
			l.Tighten(limits, refund)
		}
	}
}
