package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Revise brings a reservation into line with a demand that has changed since Take.
// Unless forced, it fails if the difference does not fit.
func (c *Reservation) Revise(now time.Duration, force bool) (fits bool) {
	if !c.held {
		return true
	}
	if c.flying {
		c.flying = false
		c.editTallies(now, func(a *record) { c.addToTallies(a, -1, now) })
	}
	before := c.reserved
	revised := c.reserveAfresh(now)
	for unit := range revised {
		c.reserved[unit] = max(0, revised[unit]-before[unit])
	}
	c.assess(c.ledger.read(c.id, now), now)
	c.reserved = before
	fits = revised == before || !c.outlook.Hopeless() && (force || c.outlook.Wait <= 0)
	if fits {
		c.correct(now, func(m *policy.Meter) int64 { return capped(m, revised[m.Unit]) }, false)
		c.correctLeases(now, func(m *policy.Meter) int64 { return capped(m, revised[m.Unit]) }, false)
		c.reserved = revised
		c.editTallies(now, func(a *record) { c.enterFlight(a, now) })
		return true
	}
	c.Undo(now)
	c.StopWaiting()
	c.reserved = revised
	return false
}

// reserveAfresh sets and returns what the claim would reserve if it were opened now.
func (c *Reservation) reserveAfresh(now time.Duration) Cost {
	c.reserved, c.price = Reserve(c.accounting, c.demand), nil
	if c.shared && c.Limit.HasBudget() {
		c.openBudget()
	}
	if c.learns() {
		c.recall(now)
		c.chooseReservation(c.ledger.read(c.id, now), now)
	}
	return c.reserved
}

func (c *Reservation) editTallies(now time.Duration, edit func(*record)) {
	c.ledger.change(c.id, now, func(a *record) time.Duration {
		edit(a)
		return now
	})
}

// Undo implements gate.Gate.
func (c *Reservation) Undo(now time.Duration) { c.Settle(now, &Cost{}) }

// Spent returns what the call costs under this limit's accounting, given its usage.
// The Settle that follows also learns from that usage.
func (c *Reservation) Spent(u *wire.Usage) Cost {
	c.observe(u)
	return c.cost(u)
}

func (c *Reservation) cost(u *wire.Usage) Cost {
	spent := Spent(c.accounting, c.demand, u)
	if c.price != nil && c.demand.Spends {
		spent[policy.UnitMoney] = c.spentMoney(&spent, u)
	}
	return spent
}

// Witness follows a call that a limit in shadow would have refused. Its buckets stay as
// they would be if it had, so that later verdicts are true. Its budgets count the money,
// which is really spent.
func (c *Reservation) Witness(now time.Duration) { c.witnessed, c.admittedAt = true, now }

// Unsettled reports whether Settle has anything to do.
func (c *Reservation) Unsettled() bool { return c.held || c.witnessed }

// Settle replaces the reservation by the final cost, frees the call's slot, and
// reports whether there was anything to settle.
func (c *Reservation) Settle(now time.Duration, spent *Cost) bool {
	switch {
	case c.held:
		c.release(now, spent)
	case c.witnessed:
		c.witnessed = false
		money := Cost{policy.UnitMoney: spent[policy.UnitMoney]}
		c.correctLeases(now, func(m *policy.Meter) int64 { return money[m.Unit] }, true)
	default:
		return false
	}
	c.teach(now)
	return true
}

func (c *Reservation) release(now time.Duration, spent *Cost) {
	c.held = false
	if c.holdsSlot() {
		c.ledger.openSlots--
	}
	c.correct(now, func(m *policy.Meter) int64 { return spent[m.Unit] }, true)
	c.correctLeases(now, func(m *policy.Meter) int64 { return spent[m.Unit] }, true)
	c.flying = false
	if c.share != nil {
		c.share.held = false
	}
}

// correct charges or refunds the difference between the reservation and a cost. final says that the call has ended.
func (c *Reservation) correct(now time.Duration, cost func(*policy.Meter) int64, final bool) {
	c.correctAccount(c.id, c.rate, c.takenAt, now, cost, final)
	if f := c.share; f != nil && f.held {
		if f.borrowed {
			cost = c.reservedOn // nothing was taken from the floor, so nothing differs
		}
		c.correctAccount(f.id, f.rate, f.takenAt, now, cost, final)
	}
}

// correctAccount is correct for one account.
func (c *Reservation) correctAccount(id state.ID, rate func(*policy.Meter) bucket.Rate, takenAt time.Duration,
	now time.Duration, cost func(*policy.Meter) int64, final bool,
) {
	differs := func(m *policy.Meter) bool {
		return hasBucket(m) && m.Amount > 0 && cost(m) != c.reservedOn(m)
	}
	freeSlot, leaveFlight := final && c.holdsSlot(), final && c.flying && id == c.id
	needed := freeSlot || leaveFlight
	for i := range c.meters {
		needed = needed || differs(&c.meters[i])
	}
	if !needed {
		return
	}
	c.ledger.change(id, now, func(a *record) time.Duration {
		if freeSlot {
			a.addSlots(c.ledger.space.Worker, -1)
		}
		if leaveFlight {
			c.addToTallies(a, -1, now)
		}
		until := now
		for i := range c.meters {
			m := &c.meters[i]
			if !differs(m) {
				continue
			}
			b, r := a.bucket(m), rate(m)
			if extra := cost(m) - c.reservedOn(m); extra > 0 {
				c.charge(b, r, m, extra, now)
			} else {
				b.Refund(r, now, takenAt, -extra)
			}
			until = max(until, now+b.UntilFull(r, now))
		}
		return until
	})
}

// charge takes what a call used beyond its reservation. The cap on debt is there for
// absurd figures, so it does not forgive what the limit chose not to reserve.
func (c *Reservation) charge(b *bucket.Bucket, r bucket.Rate, m *policy.Meter, extra int64, now time.Duration) {
	if r.DoubleDebt {
		allowed := r.Burst + r.MaxDebt() - int64(b.Used(r, now))
		if c.risky[m.Unit] {
			allowed = max(allowed, c.worst[m.Unit]-c.likely[m.Unit])
		}
		extra = min(extra, allowed)
	}
	b.Take(r, now, extra)
}
