package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

// This file decides how much a call reserves. An agent's call may show 120,000 tokens and, with its
// prompt cached, use 1,000. So a call reserves what calls of its kind have lately cost, and the
// difference to its worst case is a risk to the bucket. Once the risks of the calls in flight add up
// to the cap on debt, the next call reserves its worst case.

// costs are what a call may cost under one limit.
type costs struct {
	// shown is what the request itself implies.
	shown Cost
	// The rest is set only if learned, which means that the call's kind has a history.
	learned             bool
	likely, worst, risk Cost
	duration            time.Duration
}

// choice is what a call asks for, by unit. The fields are as in amount.
type choice struct{ needed, reserved, risked Cost }

// on never reserves more than a meter's whole limit, since an estimate alone must not put a bucket in debt.
func (c *choice) on(m *policy.Meter) amount {
	return amount{c.needed[m.Unit], capped(m, c.reserved[m.Unit]), c.risked[m.Unit]}
}

func capped(m *policy.Meter, estimate int64) int64 { return min(estimate, max(m.Amount, m.Burst)) }

// Learns reports whether the reservation has use for a forecast.
func (r *Reservation) Learns() bool {
	if r.Limit.ReservesMax || r.Limit.Count == policy.CountProvider || !r.tariff.demand.Spends {
		return false
	}
	for i := range r.meters {
		if unit := r.meters[i].Unit; unit != policy.UnitRequests && unit != policy.UnitConcurrency {
			return true
		}
	}
	return false
}

// Expect works out what a forecast costs under this limit. It must come before Look and Take.
func (r *Reservation) Expect(f *Forecast) {
	if !f.known {
		return
	}
	c := &r.costs
	c.learned, c.duration, c.likely, c.worst = true, f.duration, r.tariff.cost(&f.likely), r.tariff.cost(&f.most)
	for unit, shown := range c.shown {
		if shown == 0 { // the call does not use this unit
			c.likely[unit], c.worst[unit] = 0, 0
		} else {
			c.likely[unit] = max(c.likely[unit], 1)
			c.worst[unit] = max(c.worst[unit], c.likely[unit], shown)
		}
		c.risk[unit] = c.worst[unit] - c.likely[unit]
	}
	r.makeRoomForAgents(f)
}

// parallelAgents is how many calls with large cached prompts must be able to run at once.
const parallelAgents = 20

// makeRoomForAgents lowers the risk of a call so large that fewer would fit within the cap on debt.
// A prompt that misses the cache and an answer that runs to its limit have no common cause, so up to
// the smaller of the two risks is left out. If both happen the debt can pass its cap; see rateCounter.settle.
func (r *Reservation) makeRoomForAgents(f *Forecast) {
	risk, excess := &r.costs.risk, int64(0)
	for i := range r.meters {
		if m := &r.meters[i]; m.Unit == policy.UnitTokens {
			excess = max(excess, risk[policy.UnitTokens]-maxDebt(m)/parallelAgents)
		}
	}
	risk[policy.UnitTokens] -= min(excess, risk[policy.UnitInputTokens], f.likely.CacheRead, risk[policy.UnitOutputTokens])
}

func maxDebt(m *policy.Meter) int64 { return bucket.Rate{Amount: m.Amount, Window: m.Window}.MaxDebt() }

// choose picks between the likely cost and the worst for each unit, by the record as it was last read.
func (r *Reservation) choose(now time.Duration) (c choice) {
	costs := &r.costs
	if r.tariff.demand.OpensSocket {
		c.needed = costs.shown
		c.reserved = Cost{policy.UnitRequests: c.needed[policy.UnitRequests], policy.UnitConcurrency: c.needed[policy.UnitConcurrency]}
		return c
	}
	if !costs.learned {
		c.needed, c.reserved = costs.shown, costs.shown
		return c
	}
	c.reserved = costs.likely
	for i := range r.meters {
		m := &r.meters[i]
		risk := costs.risk[m.Unit]
		if risk > 0 && isRefundable(m.Unit) && m.Amount > 0 && r.record.inFlight(riskKey(m.Unit), now)+risk > maxDebt(m) {
			c.reserved[m.Unit] = costs.worst[m.Unit]
		}
	}
	// Reserving more than a call shows keeps parallel calls from all passing one check.
	// That is no reason to stop a call that is alone.
	alone := r.record.timing().admittedAt == 0
	for unit, reserved := range c.reserved {
		c.needed[unit], c.risked[unit] = reserved, costs.worst[unit]-reserved
		if alone {
			c.needed[unit] = min(reserved, costs.shown[unit])
		}
	}
	return c
}
