package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Unseen is the output that a provider may have generated out of the filter's sight.
type Unseen struct {
	// Output is what the request allowed, or 0 if all was seen.
	Output int64
	// Ordinary means an answer like any other that was never delivered, so the history is the better guess.
	Ordinary bool
	// Deferred means that the result may pass later.
	Deferred bool
}

// Presumed returns what a call costs that the provider worked on. For what was not seen it keeps the
// reservation, but never more than the limit, since a guess alone must not put a key in debt.
func (c *Reservation) Presumed(seen *wire.Usage, unseen Unseen) Cost {
	cost := c.Spent(seen)
	if unseen.Output == 0 && (seen.HasInput || !c.demand.hidesPrompt()) {
		return cost
	}
	possible, forecast := c.possibleUsage(seen, unseen)
	// A forecast that was learned from would grow by its margin each time.
	c.hasUsed = false
	if !forecast && !unseen.Deferred {
		c.observe(&possible)
	}
	most := c.cost(&possible)
	for i := range c.meters {
		m := &c.meters[i]
		cost[m.Unit] = max(cost[m.Unit], capped(m, most[m.Unit]))
	}
	return cost
}

// possibleUsage fills in what was not seen, and reports whether any of that came from the forecast.
func (c *Reservation) possibleUsage(seen *wire.Usage, unseen Unseen) (u wire.Usage, forecast bool) {
	u, output := *seen, unseen.Output
	if likely := &c.forecast.likely; c.forecast.known {
		if unseen.Ordinary || output > 0 && c.demand.MaxTokens == 0 && likely.Output > output {
			output, forecast = likely.Output, true
		}
		if !u.HasInput && c.demand.hidesPrompt() {
			u.Input, u.CacheRead, u.HasInput, forecast = likely.Input, likely.CacheRead, true, true
		}
	}
	u.Output = max(u.Output, output-u.Reasoning)
	return u, forecast
}

// Charge records a settlement that may yet be corrected. It holds no pointers, so it can be shared.
type Charge struct {
	QueueID state.ID
	Cost    Cost
	takenAt time.Duration
	// kind names the history that the result is to join, if teaches.
	kind               state.ID
	teaches, witnessed bool
}

// Charged returns the record of the claim's settlement at the given cost. It must come before Settle.
func (c *Reservation) Charged(cost *Cost) Charge {
	return Charge{QueueID: c.id, Cost: *cost, takenAt: c.takenAt, kind: c.kind, teaches: c.teaches, witnessed: c.witnessed}
}

// Recharge replaces an earlier claim's charge by the cost of its usage, which it returns. c must be open on
// the same line, and not taken. chargedOn and today are wall times, since a budget's period may have ended.
func (c *Reservation) Recharge(now time.Duration, earlier *Charge, u *wire.Usage, chargedOn, today time.Time) Cost {
	spent := c.cost(u)
	if !earlier.witnessed { // which took nothing from the buckets
		c.takenAt = earlier.takenAt
		c.correct(now, func(m *policy.Meter) int64 { return c.reservedOn(m) + spent[m.Unit] - earlier.Cost[m.Unit] }, false)
	}
	if c.shared {
		c.amendLeases(now, earlier, &spent, chargedOn, today)
	}
	if earlier.teaches {
		c.kind, c.admittedAt, c.used, c.hasUsed = earlier.kind, now, sampleOf(c.demand, u), true
		// The next receipt will be charged all the output that it allows, however little this one used.
		c.used.output = max(c.used.output, float32(c.demand.MaxOutput(c.accounting)/max(c.demand.Choices, 1)))
		c.teach(now)
	}
	return spent
}

func (c *Reservation) amendLeases(now time.Duration, earlier *Charge, spent *Cost, chargedOn, today time.Time) {
	for i := range c.meters {
		m := &c.meters[i]
		if earlier.witnessed && m.Unit != policy.UnitMoney {
			continue
		}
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
