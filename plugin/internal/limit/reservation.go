package limit

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Reservation is what one call holds of one limit. It is a gate.Gate, and must not be moved while it is open.
type Reservation struct {
	Limit *policy.Limit

	ledger *Ledger
	call   *policy.Call
	// meters are those of figures.
	meters  []policy.Meter
	figures policy.Figures
	tariff  tariff
	costs   costs

	// local works on record, which is as it was last read or written. It points into rates, budgets and slots.
	record  record
	local   counterSet
	rates   []rateCounter
	budgets []budgetCounter
	slots   slotCounter
	share   *tenantShare // nil unless the limit has shares
	leases  leases

	state reservationState
	// These are set by Take. inFlight means that the record's notes include the call.
	chosen     choice
	admittedAt time.Duration
	inFlight   bool
	served     bool
}

type reservationState uint8

const (
	// idle: nothing has been taken, or it has been settled.
	idle reservationState = iota
	taken
	// witnessed: see Witness.
	witnessed
)

// Open readies r as a call's reservation on a limit, reusing its memory.
func (l *Ledger) Open(r *Reservation, limit *policy.Limit, call *policy.Call, d *Demand, a *policy.Accounting) {
	r.figures = limit.FiguresFor(call)
	r.Limit, r.ledger, r.call, r.meters = limit, l, call, r.figures.Meters
	r.tariff.demand, r.tariff.accounting, r.tariff.priced = *d, a, false
	r.costs.learned, r.costs.duration, r.costs.shown = false, 0, Reserve(a, d)
	r.state, r.inFlight, r.served, r.record.wasRead, r.share = idle, false, false, false, nil

	hash := l.space.Hash(state.ID{}).Text(limit.Name)
	for _, selector := range limit.Per {
		hash.Text(r.Selected(selector))
	}
	r.record.id = hash.ID()

	if limit.HasBudget() {
		r.tariff.price, r.tariff.priced = l.Pricer.forBudget(call, d)
		r.costs.shown[policy.UnitMoney] = r.tariff.reservedMoney(&r.costs.shown)
	}
	r.openCounters(l.fleet != nil && !limit.ProxyScope)
	if weight := limit.Share(call); weight > 0 {
		r.share = newTenantShare(r, weight)
	}
}

func (r *Reservation) openCounters(isLeased bool) {
	// The lists are grown first, since the counters point into them.
	r.local, r.rates = r.local[:0], slices.Grow(r.rates[:0], len(r.meters))
	r.budgets = r.budgets[:0]
	r.leases = leases{counters: r.leases.counters[:0], byMeter: r.leases.byMeter[:0]}
	if isLeased {
		r.leases.byMeter = slices.Grow(r.leases.byMeter, len(r.meters))
	}
	for i := range r.meters {
		var rate *rateCounter
		m := &r.meters[i]
		switch m.Unit {
		case policy.UnitConcurrency:
			r.slots = slotCounter{r.ledger, &r.record, m, m.Amount}
			r.local = append(r.local, meteredCounter{m, &r.slots})
			continue
		case policy.UnitMoney:
			if !isLeased {
				r.budgets = append(slices.Grow(r.budgets, len(r.meters)-i), budgetCounter{owner: r, meter: m})
				r.local = append(r.local, meteredCounter{m, &r.budgets[len(r.budgets)-1]})
			}
		default:
			r.rates = append(r.rates, rateCounter{record: &r.record, meter: m, rate: rateOf(m, r.Limit.Count, r.tariff.accounting)})
			rate = &r.rates[len(r.rates)-1]
			if r.figures.Until != 0 {
				rate.rate.Keeps = lastingAmount(&r.figures, m)
			}
			r.local = append(r.local, meteredCounter{m, rate})
		}
		if isLeased {
			r.leases.byMeter = append(r.leases.byMeter, leasedMeter{owner: r, meter: m, local: rate})
			l := &r.leases.byMeter[len(r.leases.byMeter)-1]
			var counter Counter = leasedRate{l}
			if rate == nil {
				counter = leasedBudget{l}
			}
			r.leases.counters = append(r.leases.counters, meteredCounter{m, counter})
		}
	}
}

// Cover follows Open, for a call of which another has taken a part of this record already.
func (r *Reservation) Cover(c Covered) {
	r.tariff.demand.Covered = c
	covered := Reserve(r.tariff.accounting, &r.tariff.demand)
	for _, unit := range [...]policy.Unit{policy.UnitRequests, policy.UnitConcurrency} {
		r.costs.shown[unit] = covered[unit]
	}
}

// CostOfRequest returns what a call costs that the provider has rejected as wrong.
func (r *Reservation) CostOfRequest() Cost {
	return Cost{policy.UnitRequests: r.costs.shown[policy.UnitRequests]}
}

// Selected returns the value by which a selector chooses the reservation's record. A missing value is a
// value like any other, so it is no way round a limit. A body that could name any model counts as naming none.
func (r *Reservation) Selected(s policy.Selector) string {
	if s.Kind == policy.SelectModel && r.call.Doubtful && r.tariff.demand.Doubtful {
		return ""
	}
	return r.call.SelectBucket(s)
}

// QueueID names the reservation's record, and the wait queue of the calls that lack room in it.
func (r *Reservation) QueueID() state.ID { return r.record.id }

// Look implements gate.Gate. It charges nothing, but it shows demand: the record becomes
// harder to evict, the tenant counts as active, and the fleet may lease more.
func (r *Reservation) Look(now time.Duration) gate.Outlook {
	r.ledger.read(&r.record, now)
	if (len(r.record.cells) > 0 || r.needsRecordForName()) && r.labelIsStale(&r.record) {
		r.ledger.change(&r.record, now, func() time.Duration {
			r.relabel(&r.record, r.local, now)
			return r.keepUntil(now)
		})
	}
	c := r.choose(now)
	f := r.checkLocal(&c, now)
	if f.hopeless() {
		r.showBudgets(now)
		return r.outlook(&f, now)
	}
	if f.wait > 0 {
		r.ledger.records.Touch(r.record.id, now)
	}
	if r.share != nil {
		f.merge(r.share.look(&c, now))
	}
	if len(r.leases.counters) > 0 {
		f.merge(r.leases.look(&c, r.ledger.fleet.Patience(), now))
	}
	return r.outlook(&f, now)
}

// checkLocal goes by the record as it was last read.
func (r *Reservation) checkLocal(c *choice, now time.Duration) finding {
	for i := range r.meters {
		switch m := &r.meters[i]; {
		case c.needed[m.Unit] == 0:
		case m.Amount == 0:
			return finding{meter: m, cause: causeNothingAllowed}
		case m.Unit == policy.UnitMoney && !r.tariff.priced:
			return finding{meter: m, cause: causeNoPrice}
		case r.tariff.oversize(m):
			return finding{meter: m, cause: causeOversize}
		}
	}
	return r.local.check(c, now)
}

func (r *Reservation) outlook(f *finding, now time.Duration) gate.Outlook {
	f.wait = waitAtMostUntilEnd(f.wait, &r.figures, f.meter, r.call)
	o := gate.Outlook{
		QueueID: cmp.Or(f.queueID, r.record.id), Wait: f.wait, RefillTime: f.refillTime, MaxHold: r.Limit.MaxWait,
		Class: policy.ClassThrottle, Guess: f.meter != nil && f.meter.Unit == policy.UnitConcurrency,
		Cause: uint8(f.cause), Meter: f.meter,
	}
	switch {
	case f.cause == causeOversize:
		o.Class = policy.ClassOversize
	case f.hopeless():
		o.Class = policy.ClassQuota
	case f.cause == causeLeasePending:
		// The call stops waiting for the service before the queue would refuse it.
		o.Guess, o.MaxHold = true, now-r.leases.firstLookAt+2*r.ledger.fleet.Patience()
	}
	return o
}

// Take implements gate.Gate.
func (r *Reservation) Take(now time.Duration) bool { return r.take(false, now) }

// Overdraw charges the call whether or not it fits. It fails only for a call that can never pass.
func (r *Reservation) Overdraw(now time.Duration) bool { return r.take(true, now) }

func (r *Reservation) take(force bool, now time.Duration) bool {
	if r.holdsSlot() { // first, or another worker could take this one for dead and its new slot for void
		r.ledger.showAlive(now)
	}
	var fits bool
	r.ledger.change(&r.record, now, func() time.Duration {
		if r.labelIsStale(&r.record) {
			r.relabel(&r.record, r.local, now)
		}
		r.chosen = r.choose(now)
		f := r.checkLocal(&r.chosen, now)
		fits = !f.hopeless() && (force || f.wait <= 0)
		if !fits {
			return 0
		}
		r.admittedAt = now
		r.local.take(&r.chosen, force, now)
		r.enterFlight(now)
		return r.keepUntil(now)
	})
	if !fits {
		return false
	}
	r.state = taken
	if r.holdsSlot() {
		r.ledger.openSlots++
	}
	if r.share != nil && !r.share.take(&r.chosen, force, now) || !r.leases.take(r.ledger.fleet, &r.chosen, force, now) {
		r.Undo(now)
	}
	return r.state == taken
}

// Inherit takes the place of an earlier reservation on the same record, which was made on an estimate of
// the call. Unless forced, it takes nothing if what the call needs beyond that does not fit. The caller undoes the earlier one.
func (r *Reservation) Inherit(earlier *Reservation, force bool, now time.Duration) {
	r.ledger.change(&earlier.record, now, func() time.Duration {
		earlier.leaveFlight(now) // or the call would not count as alone
		return now
	})
	earlier.inFlight = false
	r.ledger.read(&r.record, now)
	extra := r.choose(now)
	for unit := range extra.needed {
		extra.needed[unit] = max(0, min(extra.needed[unit], extra.reserved[unit]-earlier.chosen.reserved[unit]))
	}
	if force || r.checkLocal(&extra, now).wait <= 0 {
		r.Overdraw(now)
	}
}

// holdsSlot relies on concurrency being the last unit, by which meters are sorted.
func (r *Reservation) holdsSlot() bool {
	return len(r.meters) > 0 && r.meters[len(r.meters)-1].Unit == policy.UnitConcurrency
}

func (r *Reservation) enterFlight(now time.Duration) {
	r.inFlight = r.addInFlight(1, now)
	if r.inFlight {
		t := openNote[timing](&r.record, timingKey)
		t.admittedAt, t.dueAt = max(t.admittedAt, now), max(t.dueAt, now+r.costs.duration)
	}
}

func (r *Reservation) leaveFlight(now time.Duration) {
	if r.inFlight {
		r.addInFlight(-1, now)
	}
}

// addInFlight counts each unit once, by its first meter, and reports whether there is any.
func (r *Reservation) addInFlight(sign int64, now time.Duration) (added bool) {
	for i := range r.meters {
		unit := r.meters[i].Unit
		isFinal := unit == policy.UnitTokens && r.tariff.accounting.Final
		if !isRefundable(unit) || isFinal || r.chosen.reserved[unit] == 0 || i > 0 && r.meters[i-1].Unit == unit {
			continue
		}
		added = true
		r.record.addInFlight(reservedKey(unit), sign*r.chosen.reserved[unit], r.admittedAt, now)
		if r.chosen.risked[unit] > 0 {
			r.record.addInFlight(riskKey(unit), sign*r.costs.risk[unit], r.admittedAt, now)
		}
	}
	return added
}
