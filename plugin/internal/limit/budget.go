package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/policy"
)

// budgetCounter is money for a day or a month, in this proxy's shared data.
type budgetCounter struct {
	owner    *Reservation
	meter    *policy.Meter
	reporter fleet.Reporter
	// takenIn is the end of the period in which the call reserved.
	takenIn int64
	// wall is the wall time at readAt.
	wall   time.Time
	readAt time.Duration
}

// budgetUse is a budget's cell.
type budgetUse struct {
	// periodEnd is in seconds since 1970. micros includes what calls in flight have reserved.
	periodEnd, micros int64
	_                 int64
}

// useOfBudget returns a record's use of a budget at a wall time. A small step back of the clock does not reopen a period.
func useOfBudget(r *record, m *policy.Meter, wall time.Time) budgetUse {
	use := note[budgetUse](r, keyOf(m))
	if left := use.left(wall); left <= 0 || left > m.Window+25*time.Hour {
		return budgetUse{periodEnd: policy.PeriodEnd(m.Window, wall).Unix()}
	}
	return use
}

func (u *budgetUse) left(wall time.Time) time.Duration { return time.Unix(u.periodEnd, 0).Sub(wall) }

// use asks the host for the time once in each instant.
func (c *budgetCounter) use(now time.Duration) budgetUse {
	if c.readAt != now || c.wall.IsZero() {
		c.wall, c.readAt = c.owner.call.Now(), now
	}
	return useOfBudget(&c.owner.record, c.meter, c.wall)
}

// spent leaves out the reservations.
func (c *budgetCounter) spent(now time.Duration) int64 {
	return max(c.use(now).micros-c.owner.record.inFlight(reservedKey(policy.UnitMoney), now), 0)
}

// check lets the last of a budget admit a call of any cost.
func (c *budgetCounter) check(_ amount, now time.Duration) finding {
	switch use := c.use(now); {
	case use.micros < c.meter.Amount:
		return ampleRoom
	case c.spent(now) < c.meter.Amount:
		return finding{meter: c.meter, cause: causeInFlight, wait: c.owner.record.untilSettled(now)}
	default:
		return finding{meter: c.meter, cause: causeBudgetSpent, wait: use.left(c.wall)}
	}
}

func (c *budgetCounter) add(micros int64, now time.Duration) (periodEnd int64) {
	use := c.use(now)
	use.micros = max(use.micros+micros, 0)
	*openNote[budgetUse](&c.owner.record, keyOf(c.meter)) = use
	return use.periodEnd
}

func (c *budgetCounter) take(a amount, _ bool, now time.Duration) bool {
	c.takenIn = c.add(a.reserved, now)
	return true
}

// settle charges a call to the period in which it ends.
func (c *budgetCounter) settle(a amount, cost int64, now time.Duration) {
	if c.use(now).periodEnd == c.takenIn {
		cost -= a.reserved
	}
	c.add(cost, now)
}

// level adds an hour, since a record expires by the monotonic clock, and the wall clock can fall behind that.
func (c *budgetCounter) level(now time.Duration) (remaining int64, untilFull time.Duration, known bool) {
	use := c.use(now)
	if use.micros > 0 {
		untilFull = use.left(c.wall) + time.Hour
	}
	return max(c.meter.Amount-use.micros, 0), untilFull, true
}

// amendBudgets adds micros that were never reserved. A refund counts only in the period of chargedOn.
func (r *Reservation) amendBudgets(micros int64, chargedOn time.Time, now time.Duration) {
	if len(r.budgets) == 0 || micros == 0 {
		return
	}
	r.ledger.change(&r.record, now, func() time.Duration {
		for i := range r.budgets {
			if c := &r.budgets[i]; micros > 0 || r.inPresentPeriod(c.meter, chargedOn) {
				c.add(micros, now)
			}
		}
		return r.local.fullAt(now)
	})
	r.showBudgets(now)
}

// showBudgets goes by the record as it was last read.
func (r *Reservation) showBudgets(now time.Duration) {
	for i := range r.budgets {
		if c := &r.budgets[i]; c.reporter != nil {
			use := c.use(now)
			r.ledger.gauges.Show(c.reporter, c.spent(now), c.meter.Amount, int64(now+use.left(c.wall)))
		}
	}
}
