package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/state"
	"github.com/llmlimit/llmlimit/plugin/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// Presumed returns what a call costs whose output was not all seen: what it may have
// used, but never more than the limit, since a guess alone must not put a key in debt.
func (c *Claim) Presumed(seen, possible *wire.Usage) Cost {
	cost, most := c.Spent(seen), c.Spent(possible)
	for i := range c.meters {
		m := &c.meters[i]
		cost[m.Unit] = max(cost[m.Unit], capped(m, most[m.Unit]))
	}
	return cost
}

// Charge records a settlement that may yet be corrected. It holds no pointers, so it can be shared.
type Charge struct {
	Line    state.ID
	Cost    Cost
	takenAt time.Duration
}

// Charged returns the record of the claim's settlement at the given cost.
func (c *Claim) Charged(cost *Cost) Charge { return Charge{c.id, *cost, c.takenAt} }

// Recharge replaces an earlier claim's charge by its real cost. c must be open on the same
// line, and not taken. chargedOn and today are wall times, since a budget's period may have ended.
func (c *Claim) Recharge(now time.Duration, earlier *Charge, spent *Cost, chargedOn, today time.Time) {
	c.takenAt = earlier.takenAt
	c.correct(now, func(m *policy.Meter) int64 { return c.reservation(m) + spent[m.Unit] - earlier.Cost[m.Unit] }, false)
	if !c.shared {
		return
	}
	for i := range c.meters {
		m := &c.meters[i]
		extra := spent[m.Unit] - earlier.Cost[m.Unit]
		// A rate's lease cannot tell whether refill has already returned what was charged.
		refunds := m.Unit == policy.UnitMoney && samePeriod(m, chargedOn.UTC(), today.UTC())
		if m.Amount > 0 && (extra > 0 || extra < 0 && refunds) {
			c.draw(i, now).Amend(extra, now)
		}
	}
}

func samePeriod(budget *policy.Meter, a, b time.Time) bool {
	return a.Year() == b.Year() && a.Month() == b.Month() && (budget.Window == policy.CalendarMonth || a.Day() == b.Day())
}
