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
	// Ordinary means an answer like any other that was never delivered, so the forecast is the better guess.
	Ordinary bool
	// Deferred means that the result may pass later.
	Deferred bool
}

// Cost returns what a call that the provider worked on costs under this limit. For what was not seen it
// charges a guess, but never more than the limit, since a guess alone must not put a bucket in debt.
func (r *Reservation) Cost(seen *wire.Usage, spend *Spend, unseen Unseen, f *Forecast) Cost {
	d, cost := &r.tariff.demand, r.tariff.finalCost(seen, spend)
	if d.allSeen(seen, unseen) {
		return cost
	}
	if !r.costs.learned {
		f = &Forecast{}
	}
	possible, _ := f.fillIn(d, seen, unseen)
	most := r.tariff.guessedCost(&possible, spend)
	for i := range r.meters {
		m := &r.meters[i]
		cost[m.Unit] = max(cost[m.Unit], capped(m, most[m.Unit]))
	}
	return cost
}

// Witness follows a call that a limit in shadow would have refused. Its buckets stay as
// they would be if it had, so that later verdicts are true. Its budgets count the money,
// which is really spent.
func (r *Reservation) Witness() { r.state = witnessed }

// Unsettled reports whether Settle has anything to do.
func (r *Reservation) Unsettled() bool { return r.state != idle }

// Undo implements gate.Gate.
func (r *Reservation) Undo(now time.Duration) { r.Settle(&Cost{}, now) }

// Settle replaces what was taken by the final cost, and frees the call's slot.
func (r *Reservation) Settle(spent *Cost, now time.Duration) {
	was := r.state
	r.state = idle
	switch was {
	case witnessed:
		r.amendBudgets(spent[policy.UnitMoney], time.Time{}, now)
		r.leases.counters.settle(&r.chosen, &Cost{policy.UnitMoney: spent[policy.UnitMoney]}, now)
	case taken:
		if r.holdsSlot() {
			r.ledger.openSlots--
		}
		if r.inFlight || !r.local.unchangedBy(&r.chosen, spent) || r.canNameModel() {
			r.ledger.change(&r.record, now, func() time.Duration {
				if r.canNameModel() {
					r.writeLabel(&r.record)
				}
				r.leaveFlight(now)
				r.followLabel()
				r.local.settle(&r.chosen, spent, now)
				return r.local.fullAt(now)
			})
		}
		r.inFlight = false
		r.showBudgets(now)
		if r.share != nil {
			r.share.settle(&r.chosen, spent, now)
		}
		r.leases.counters.settle(&r.chosen, spent, now)
	}
}

// Charge records a settlement that may yet be corrected. It holds no pointers, so it can be stored.
type Charge struct {
	QueueID   state.ID
	Cost      Cost
	takenAt   time.Duration
	witnessed bool
}

// Charge returns the record of a settlement at the given cost. It must come before Settle.
func (r *Reservation) Charge(cost *Cost) Charge {
	charge := Charge{QueueID: r.record.id, Cost: *cost, witnessed: r.state == witnessed}
	for i := range r.rates {
		charge.takenAt = max(charge.takenAt, r.rates[i].takenAt)
	}
	return charge
}

// Recharge replaces an earlier charge by the cost of the real usage, which it returns. r must be open on the
// same record, and not taken. chargedOn is a wall time, since a budget's period may have ended.
func (r *Reservation) Recharge(earlier *Charge, u *wire.Usage, spend *Spend, chargedOn time.Time, now time.Duration) Cost {
	spent := r.tariff.finalCost(u, spend)
	r.amendBudgets(spent[policy.UnitMoney]-earlier.Cost[policy.UnitMoney], chargedOn, now)
	if !earlier.witnessed { // which took nothing from the rates
		r.ledger.change(&r.record, now, func() time.Duration {
			for i := range r.rates {
				if c := &r.rates[i]; c.meter.Amount > 0 {
					c.takenAt = earlier.takenAt
					c.settle(amount{reserved: earlier.Cost[c.meter.Unit]}, spent[c.meter.Unit], now)
				}
			}
			return r.local.fullAt(now)
		})
	}
	for i := range r.leases.byMeter {
		l := &r.leases.byMeter[i]
		extra, isBudget := spent[l.meter.Unit]-earlier.Cost[l.meter.Unit], l.meter.Unit == policy.UnitMoney
		// A rate's lease gets no refund, as it cannot tell whether refill has already returned what was charged.
		refunds := isBudget && r.inPresentPeriod(l.meter, chargedOn)
		if l.meter.Amount > 0 && (isBudget || !earlier.witnessed) && (extra > 0 || extra < 0 && refunds) {
			l.open(now).Amend(extra, now)
		}
	}
	return spent
}

func (r *Reservation) inPresentPeriod(budget *policy.Meter, t time.Time) bool {
	return policy.PeriodEnd(budget.Window, t).Equal(policy.PeriodEnd(budget.Window, r.call.Now()))
}
