package limit

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/policy"
)

// leasePoll is how soon a call that waits for a lease looks again. Another worker may get the service's answer.
const leasePoll = 3 * time.Millisecond

// leases is the part of a reservation that holds across a fleet. The local counters apply
// as well, so no replica passes the limit alone, whatever becomes of the service.
type leases struct {
	counters counterSet
	byMeter  []leasedMeter
	// firstLookAt is when the call first came, and pendingSince when it last began to wait for the service.
	firstLookAt, pendingSince time.Duration
	looked, pending           bool
	// impatient means that the call waits for the service no longer, and is decided by what this replica knows.
	impatient bool
}

// look also has the fleet lease more where the stock is short.
func (l *leases) look(c *choice, patience, now time.Duration) finding {
	if !l.looked {
		l.looked, l.firstLookAt = true, now
	}
	if !l.pending {
		l.pendingSince = now
	}
	l.impatient = l.impatient || now-l.pendingSince >= patience
	f := l.counters.check(c, now)
	l.pending = f.anyPending
	return f
}

func (l *leases) take(f *fleet.Fleet, c *choice, force bool, now time.Duration) bool {
	if !l.counters.take(c, force, now) {
		return false
	}
	for i := range l.byMeter {
		if l.byMeter[i].taken && l.byMeter[i].use.Unleased {
			f.NoteUnleased()
			break
		}
	}
	return true
}

// AwaitsLease reports whether an outlook of a reservation's finds the call held up only by the fleet's service.
func AwaitsLease(o *gate.Outlook) bool { return cause(o.Cause) == causeLeasePending }

// StopAwaitingService has the call decided by what the replica knows already, and reports whether it was waiting for the service.
func (r *Reservation) StopAwaitingService() (was bool) {
	was, r.leases.impatient, r.leases.pending = r.leases.pending, true, false
	return was
}

// FollowBudgets gives each budget the reporter that is to be told how it stands. That may be nil.
func (r *Reservation) FollowBudgets(reporter func(*policy.Meter) fleet.Reporter) {
	if !r.tariff.priced {
		return
	}
	for i := range r.budgets {
		r.budgets[i].reporter = reporter(r.budgets[i].meter)
	}
	for i := range r.leases.byMeter {
		if l := &r.leases.byMeter[i]; l.meter.Unit == policy.UnitMoney {
			l.reporter = reporter(l.meter)
		}
	}
}

// Digest implements fleet.Owner.
func (r *Reservation) Digest(suffix []byte) [16]byte {
	var text []byte
	add := func(part string) { text = append(binary.BigEndian.AppendUint32(text, uint32(len(part))), part...) }
	add(r.ledger.config.Name)
	add(r.Limit.Name)
	for _, selector := range r.Limit.Per {
		add(r.Selected(selector))
	}
	sum := sha256.Sum256(append(text, suffix...))
	return [16]byte(sum[:])
}

// Family implements fleet.Owner.
func (r *Reservation) Family() uint64 {
	sum := sha256.Sum256([]byte(r.Limit.Name))
	return binary.BigEndian.Uint64(sum[:])
}

// leasedMeter is what leasedRate and leasedBudget have in common.
type leasedMeter struct {
	owner *Reservation
	meter *policy.Meter
	// local is the same rate in this proxy, or nil for a budget.
	local    *rateCounter
	reporter fleet.Reporter
	// use is opened when it is first needed.
	use           fleet.LeaseUse
	opened, taken bool
}

func (l *leasedMeter) open(now time.Duration) *fleet.LeaseUse {
	if !l.opened {
		var rate bucket.Rate
		if l.local != nil {
			rate = l.local.rate
		}
		l.owner.ledger.fleet.Open(&l.use, l.owner, l.owner.record.id, l.meter, rate, now)
		l.opened, l.use.Reporter, l.use.AfterExpiry = true, l.reporter, l.owner.figures.AfterExpiry
	}
	l.use.Impatient = l.owner.leases.impatient
	return &l.use
}

// awaitingService gives the finding if the service has yet to answer, or is down.
func (l *leasedMeter) awaitingService(o fleet.Outlook) (f finding, ok bool) {
	switch o.Verdict {
	case fleet.Pending:
		return finding{meter: l.meter, cause: causeLeasePending, wait: leasePoll, queueID: l.use.QueueID(), anyPending: true}, true
	case fleet.Unavailable:
		return finding{meter: l.meter, cause: causeUnavailable, wait: o.Wait}, true
	}
	return f, false
}

func (l *leasedMeter) take(a amount, force bool, now time.Duration) bool {
	l.taken = l.open(now).Take(capped(l.meter, a.needed), force, now)
	if l.taken {
		l.use.Correct(a.reserved, false, now)
	}
	return l.taken
}

// settle also charges a meter on which the call reserved nothing.
func (l *leasedMeter) settle(_ amount, cost int64, now time.Duration) {
	if l.taken || cost > 0 {
		l.open(now).Correct(cost, true, now)
	}
	l.taken = false
}

func (l *leasedMeter) level(time.Duration) (remaining int64, untilFull time.Duration, known bool) {
	if !l.opened {
		return 0, 0, false
	}
	return l.use.Remaining(), l.use.UntilFull(), true
}

type leasedRate struct{ *leasedMeter }

func (c leasedRate) check(a amount, now time.Duration) finding {
	o := c.open(now).Look(capped(c.meter, a.needed), now)
	if f, ok := c.awaitingService(o); ok {
		return f
	}
	return c.local.findingOf(o.Wait, a, now)
}

type leasedBudget struct{ *leasedMeter }

func (c leasedBudget) check(a amount, now time.Duration) finding {
	o := c.open(now).Look(capped(c.meter, a.needed), now)
	if f, ok := c.awaitingService(o); ok {
		return f
	}
	f, record := finding{meter: c.meter, cause: causeInFlight, wait: o.Wait}, &c.owner.record
	// The service cannot tell a reservation from what a dead replica held, but this replica knows its own.
	ownCallsHoldSome := record.inFlight(reservedKey(policy.UnitMoney), now) > 0
	switch {
	case o.Verdict == fleet.Fits:
		return ampleRoom
	case ownCallsHoldSome && (o.Verdict == fleet.Exhausted || c.use.Spent() < c.meter.Amount):
		f.wait = record.untilSettled(now)
	case o.Verdict == fleet.Spent:
		f.cause = causeBudgetSpent
	}
	return f
}
