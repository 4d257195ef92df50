package fleet

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Owner is the limit and bucket to which a meter belongs.
type Owner interface {
	// Digest names them in the same way on every replica. It is all that the service learns.
	Digest(suffix []byte) [16]byte
	// Family is the same for all buckets of one limit.
	Family() uint64
}

// LeaseUse is one call's use of one meter's lease. Its methods take units: requests, tokens or micros.
type LeaseUse struct {
	// Reporter, if set, is told how a budget stands.
	Reporter Reporter
	// Impatient marks a call that cannot wait for the service, and so is decided by the replica's share.
	Impatient bool
	// AfterExpiry means that a higher figure has expired, so that the part of the bucket that is used carries over, and not the units.
	AfterExpiry bool
	// Unleased says that Take admitted the call by that share.
	Unleased bool

	fleet *Fleet
	owner Owner
	id    state.ID
	unit  policy.Unit
	rate  bucket.Rate
	spec  meterSpec

	counted, refused bool  // keep a call that looks again from counting twice in the demand
	held             int64 // this call's part of demand.held
	taken            int64 // what it has been charged
	left, used       int64 // the fleet's, as of the last Look or Take
}

// Verdict says whether a call may pass.
type Verdict uint8

// The verdicts.
const (
	// Fits means that it may. Wait is then not positive, and tells how much is to spare.
	Fits Verdict = iota
	// Pending means that it must wait for the service's answer, in the queue that QueueID names.
	Pending
	// Exhausted means that it will fit after Wait, as far as the replica knows.
	Exhausted
	// Unavailable means that the service is down, the stock is used, and the configuration says to refuse.
	Unavailable
	// Spent means that a budget is gone until its period ends, after Wait.
	Spent
)

// Outlook is a verdict with its wait.
type Outlook struct {
	Verdict Verdict
	Wait    time.Duration

	unleased                  bool // the call fits only by the replica's share
	wantsStock, wantsSnapshot bool // what the next order should get for it
}

// retrySoon is the wait where no better one is known.
const retrySoon = 2 * time.Second

// fallback is what to do for a call that the stock does not cover.
type fallback uint8

const (
	askService fallback = iota
	useShare
	refuse
)

// Open readies u for a meter of the owner that id names. r is ignored for a budget.
func (f *Fleet) Open(u *LeaseUse, owner Owner, id state.ID, meter *policy.Meter, r bucket.Rate, now time.Duration) {
	*u = LeaseUse{fleet: f, owner: owner, unit: meter.Unit, rate: r}
	if u.inMoney() {
		u.spec = meterSpec{size: meter.Amount, period: meter.Window, budgetEnd: f.clock.periodEnd(meter.Window, f.clock.at(now))}
	} else {
		u.spec = meterSpec{size: u.amount(r.Burst), period: r.Window, rateUnits: r.Amount}
	}
	// A period is whole seconds, so its low bits are free for the unit.
	u.id = f.space.Hash(id).Number(int64(meter.Window) | int64(meter.Unit)).Number(u.spec.budgetEnd).ID()
}

// QueueID names the queue in which calls wait for this lease.
func (u *LeaseUse) QueueID() state.ID { return u.id }

// Look says whether so many units fit, and charges nothing. If they do not fit, it
// adds the call to the lease's demand, which has more stock or a new snapshot ordered.
func (u *LeaseUse) Look(units int64, now time.Duration) Outlook {
	f, m, cost := u.fleet, u.fleet.clock.at(now), u.amount(units)
	l := f.leases.load(u.id, m)
	l.configure(m, u.spec, u.AfterExpiry)
	o := u.decide(l, m, cost)
	if o.Verdict != Fits {
		l = f.leases.update(u.id, m, func(l *lease) bool {
			u.prepare(l, m)
			o = u.decide(l, m, cost)
			u.addDemand(l, m, cost, o)
			return true
		})
		u.counted, u.refused = true, u.refused || o.Verdict == Exhausted
		if o.wantsStock {
			u.held = cost
		}
		f.showBudget(u.Reporter, l, m)
		f.watch(u.id, l, m, u.Reporter)
	}
	u.left, u.used = l.figures(m)
	return o
}

// addDemand records in the lease a call that did not fit.
func (u *LeaseUse) addDemand(l *lease, m moment, cost int64, o Outlook) {
	d := &l.demand
	d.activeAt = max(d.activeAt, m.mono)
	if !u.counted {
		d.count(m, cost, l.kind().horizon())
	}
	if o.Verdict == Exhausted && !u.refused {
		d.refusals++
	}
	if o.Verdict == Exhausted && l.kind().starved() { // keep the stock until the caller is due back
		d.activeAt = max(d.activeAt, m.mono+min(o.Wait, time.Minute))
	}
	if o.wantsStock {
		d.held, d.heldAt = max(l.heldCost(m)+cost-u.held, cost), m.mono
	}
	l.wantsSnapshot = l.wantsSnapshot || o.wantsSnapshot && !l.inFlight(m)
}

// Take charges the units if they fit or force is set, and reports whether it did.
func (u *LeaseUse) Take(units int64, force bool, now time.Duration) bool {
	f, m, cost := u.fleet, u.fleet.clock.at(now), u.amount(units)
	var o Outlook
	l := f.leases.update(u.id, m, func(l *lease) bool {
		u.prepare(l, m)
		o = u.decide(l, m, cost)
		if o.Verdict != Fits && !force {
			return false
		}
		d := &l.demand
		if !u.counted {
			d.count(m, cost, l.kind().horizon())
		}
		d.activeAt, d.held, d.refusals = now, max(0, d.held-u.held), 0
		l.consume(m, cost)
		return true
	})
	u.left, u.used = l.figures(m)
	if o.Verdict != Fits && !force {
		return false
	}
	u.counted, u.held, u.taken, u.Unleased = true, 0, cost, o.unleased
	f.watch(u.id, l, m, u.Reporter)
	return true
}

// Correct replaces what was taken by so many units. final says that the call has ended.
func (u *LeaseUse) Correct(units int64, final bool, now time.Duration) {
	cost := u.amount(units)
	var report int64
	if final && u.inMoney() {
		report = cost
	}
	if cost == u.taken && report == 0 {
		return
	}
	u.adjust(now, func(l *lease, m moment) {
		if final && cost > 0 {
			l.demand.noteRefund(u.taken, cost)
		}
		l.consume(m, cost-u.taken)
		l.unreported += report
	})
	u.taken = cost
}

// Amend charges more units for a call that has already ended. A budget takes a negative number as a refund.
func (u *LeaseUse) Amend(units int64, now time.Duration) {
	u.adjust(now, func(l *lease, m moment) {
		l.consume(m, u.amount(units))
		if u.inMoney() {
			l.unreported += units
		}
	})
}

// adjust edits the lease of an admitted call. The lease keeps its spec, as the call's may be from before a reload.
func (u *LeaseUse) adjust(now time.Duration, edit func(*lease, moment)) {
	f, m := u.fleet, u.fleet.clock.at(now)
	l := f.leases.update(u.id, m, func(l *lease) bool {
		if !l.exists() {
			u.prepare(l, m)
		}
		edit(l, m)
		return true
	})
	f.showBudget(u.Reporter, l, m)
	f.watch(u.id, l, m, u.Reporter)
}

// prepare names a new lease, and gives any lease this call's spec.
func (u *LeaseUse) prepare(l *lease, m moment) {
	if !l.exists() {
		suffix := binary.BigEndian.AppendUint64([]byte(u.unit.String()), uint64(u.spec.period))
		l.digest = u.owner.Digest(binary.BigEndian.AppendUint64(suffix, uint64(u.spec.budgetEnd)))
		l.share.family = u.owner.Family()
		l.share.usual = u.fleet.usualShares[l.share.family]
	}
	l.configure(m, u.spec, u.AfterExpiry)
}

func (u *LeaseUse) decide(l *lease, m moment, cost int64) Outlook {
	f, otherwise := u.fleet, askService
	down := f.health.state >= healthSlow || l.inFlight(m) && m.mono-l.orderedAt >= f.config.Timeout
	if down && f.config.Refuse {
		otherwise = refuse
	} else if down || u.Impatient {
		otherwise = useShare
	}
	return l.kind().decide(m, cost, otherwise)
}

func (u *LeaseUse) inMoney() bool { return u.unit == policy.UnitMoney }

// amount turns units into what the lease counts.
func (u *LeaseUse) amount(units int64) int64 {
	if u.inMoney() {
		return units
	}
	return min(int64(u.rate.RefillTime(units)), maxAmount)
}

// Remaining returns the whole units that the fleet has left.
func (u *LeaseUse) Remaining() int64 {
	if u.inMoney() {
		return u.left
	}
	// Amounts are rounded up to a nanosecond, which must not show as a unit less.
	return min(u.rate.Burst, int64(float64(u.left)*float64(u.rate.Amount)/float64(u.rate.Window)+0.001))
}

// Peek returns the units that the whole fleet has used, and how long ago the service said so. It changes nothing.
func (u *LeaseUse) Peek(now time.Duration) (used int64, age time.Duration, known bool) {
	m := u.fleet.clock.at(now)
	l := u.fleet.leases.load(u.id, m)
	if !l.snapshot.taken || l.spec.rateUnits != u.spec.rateUnits { // the next call will rescale it
		return 0, 0, false
	}
	_, used = l.figures(m)
	if !u.inMoney() {
		used = int64(math.Round(float64(used) * float64(l.spec.rateUnits) / float64(l.spec.period)))
	}
	return used, l.snapshot.age(m), true
}

// UntilFull returns how long a rate's bucket needs to fill.
func (u *LeaseUse) UntilFull() time.Duration { return time.Duration(u.used) }

// Spent returns the micros that a budget has spent.
func (u *LeaseUse) Spent() int64 { return u.used }
