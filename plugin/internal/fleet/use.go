package fleet

import (
	"encoding/binary"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Owner is the limit and key whose meter a call draws on.
type Owner interface {
	// Digest names them in the same way on every replica. It is all that the service learns.
	Digest(suffix []byte) [16]byte
	// Family is the same for all keys of one limit.
	Family() uint64
}

// LeaseUse is one call's use of one meter's lease.
type LeaseUse struct {
	// Reporter, if set, follows a budget.
	Reporter Reporter
	// Impatient marks a call that cannot wait for the service, and so goes by the replica's share.
	Impatient bool
	// Unleased says that Take did so.
	Unleased bool

	fleet *Fleet
	owner Owner
	id    state.ID
	unit  policy.Unit
	rate  bucket.Rate
	spec  meterSpec

	// These keep a call that looks again from being counted twice in the lease's demand.
	counted, refused bool
	// wanted is this call's part of the lease's wanted, and taken is what it has been charged.
	wanted, taken int64
	// left and used are the fleet's, as the call last saw them.
	left, used int64
}

// Verdict is how things stand for a draw.
type Verdict uint8

// The verdicts.
const (
	// Fits has in Wait, which is not positive, how much is to spare.
	Fits Verdict = iota
	// Pending waits for the service's answer, in the draw's Line.
	Pending
	// Exhausted fits after Wait, as far as anyone knows.
	Exhausted
	// Unavailable has no lease while the service is down, and the configuration says to refuse.
	Unavailable
	// Spent is a budget that is gone until its period ends, after Wait.
	Spent
)

// Outlook is a verdict with its wait.
type Outlook struct {
	Verdict Verdict
	Wait    time.Duration
	// unleased means that it fits only by the replica's share.
	unleased bool
	// ask has the lease order more stock for the call, and look has it refresh its view.
	ask, look bool
}

// Open readies d for a meter of the owner that id names. r is ignored for a budget.
func (f *Fleet) Open(d *LeaseUse, owner Owner, id state.ID, meter *policy.Meter, r bucket.Rate, now time.Duration) {
	*d = LeaseUse{fleet: f, owner: owner, unit: meter.Unit, rate: r}
	if meter.Unit == policy.UnitMoney {
		d.spec = meterSpec{depth: meter.Amount, window: meter.Window, ends: f.periodEnd(meter.Window, f.moment(now))}
	} else {
		d.spec = rateSpec(r)
	}
	// A window is whole seconds, so its low bits are free for the unit.
	d.id = f.space.Hash(id).Number(int64(meter.Window) | int64(meter.Unit)).Number(d.spec.ends).ID()
}

// Patience is the longest that a call should be held for a lease.
func (f *Fleet) Patience() time.Duration { return 2 * f.config.Timeout }

// QueueID names the line in which calls wait for this draw's lease.
func (d *LeaseUse) QueueID() state.ID { return d.id }

// amount turns units into what the lease counts in.
func (d *LeaseUse) amount(units int64) int64 {
	if d.spec.isBudget() {
		return units
	}
	return min(int64(d.rate.RefillTime(units)), maxAmount)
}

// adopt gives a lease the figures of the configuration in force, and a new one its name.
func (d *LeaseUse) adopt(l *lease, m moment) {
	if l.window == 0 {
		suffix := binary.BigEndian.AppendUint64([]byte(d.unit.String()), uint64(d.spec.window))
		l.digest = d.owner.Digest(binary.BigEndian.AppendUint64(suffix, uint64(d.spec.ends)))
		l.family = d.owner.Family()
		l.usual = d.fleet.habits[l.family]
	}
	l.noteChange(m, d.spec.amount)
	l.meterSpec = d.spec
}

// Look says whether so many units fit. If they do not, it sees to it that more is leased.
func (d *LeaseUse) Look(units int64, now time.Duration) Outlook {
	f, m, cost := d.fleet, d.fleet.moment(now), d.amount(units)
	l := &f.lease
	state.Load(f.leases, d.id, now, l)
	l.noteChange(m, d.spec.amount)
	l.meterSpec = d.spec
	o := d.assess(l, m, cost)
	if o.Verdict == Fits {
		return o
	}
	var wanted int64
	f.update(d.id, m, func(l *lease) bool {
		d.adopt(l, m)
		o = d.assess(l, m, cost)
		l.lookedAt = max(l.lookedAt, now)
		if !d.counted {
			l.count(m, cost)
		}
		if o.Verdict == Exhausted && !d.refused {
			l.refusals++
		}
		if o.Verdict == Exhausted && l.starved() { // keep what is leased until the caller is due back
			l.lookedAt = max(l.lookedAt, now+min(o.Wait, time.Minute))
		}
		wanted = d.wanted
		if o.ask {
			l.wanted, l.wantedAt, wanted = max(l.waiting(m)+cost-d.wanted, cost), now, cost
		}
		l.curious = l.curious || o.look && !l.inFlight(m)
		return true
	})
	d.counted, d.wanted, d.refused = true, wanted, d.refused || o.Verdict == Exhausted
	f.tell(d.Reporter, m)
	f.attend(d.id, m, d.Reporter)
	return o
}

// Take charges the units if they fit, or if forced.
func (d *LeaseUse) Take(units int64, force bool, now time.Duration) bool {
	f, m, cost := d.fleet, d.fleet.moment(now), d.amount(units)
	var o Outlook
	var fits bool
	f.update(d.id, m, func(l *lease) bool {
		d.adopt(l, m)
		o = d.assess(l, m, cost)
		fits = force || o.Verdict == Fits
		if !fits {
			return false
		}
		l.lookedAt = now
		if !d.counted {
			l.count(m, cost)
		}
		l.wanted, l.refusals = max(0, l.wanted-d.wanted), 0
		l.spend(m, cost)
		d.observe(l, m)
		return true
	})
	if !fits {
		return false
	}
	d.counted, d.wanted, d.taken, d.Unleased = true, 0, cost, o.unleased
	f.attend(d.id, m, d.Reporter)
	return true
}

// Correct replaces what was taken by so many units. final says that the call has ended.
func (d *LeaseUse) Correct(units int64, final bool, now time.Duration) {
	cost, reports := d.amount(units), final && d.spec.isBudget()
	if cost == d.taken && (!reports || cost == 0) {
		return
	}
	f, m := d.fleet, d.fleet.moment(now)
	f.update(d.id, m, func(l *lease) bool {
		if l.window == 0 { // otherwise the figures stay: this call's may be from before a reload
			d.adopt(l, m)
		}
		if final && cost > 0 {
			l.learn(d.taken, cost)
		}
		l.spend(m, cost-d.taken)
		if reports {
			l.unreported += cost
		}
		return true
	})
	d.taken = cost
	f.tell(d.Reporter, m)
	f.attend(d.id, m, d.Reporter)
}

// observe keeps the figures that headers and messages show.
func (d *LeaseUse) observe(l *lease, m moment) {
	d.left = min(max(max(l.free(m), 0)+l.usable(m), 0), l.depth)
	d.used = max(l.depth-l.free(m)-l.stock, l.depth-d.left)
	if l.isBudget() {
		d.used = l.spent + l.unreported
	}
}

// Remaining returns the whole units that the fleet has left.
func (d *LeaseUse) Remaining() int64 {
	if d.spec.isBudget() {
		return d.left
	}
	// Amounts are rounded up to a nanosecond, which must not show as a unit less.
	return min(d.rate.Burst, int64(float64(d.left)*float64(d.rate.Amount)/float64(d.rate.Window)+0.001))
}

// UntilFull returns how long a rate's bucket needs to fill.
func (d *LeaseUse) UntilFull() time.Duration { return time.Duration(d.used) }

// Spent returns the micros that a budget has spent.
func (d *LeaseUse) Spent() int64 { return d.used }
