package fleet

import "time"

// lease is what one replica holds and knows of one meter. Its own methods are the protocol
// that rates and budgets share, and kind leads to the rest.
//
// All workers share it. It is stored as it lies in memory, and outlives an upgrade, so no field may move.
type lease struct {
	spec   meterSpec
	digest [16]byte // names the meter's counters in the service
	// stock is leased and not used. Below zero it is debt: use that has yet to be leased.
	stock      int64
	newest     levelRange // the newest stock, which is all that can lie over the limit
	unreported int64      // see budgetLease
	demand     demand
	snapshot   snapshot
	spending   spending // see budgetLease
	counters   counters
	correction correction
	backupSeed int64 // see budgetLease
	share      share
	change     rateChange // see rateLease
	// ordering is set while an order awaits its answer. A lease has one order at a time.
	ordering  bool
	orderedAt time.Duration
	// wantsSnapshot asks for an order even if it would only read the counters.
	wantsSnapshot bool
}

// meterSpec is a meter's configuration.
type meterSpec struct {
	size      int64         // a budget in micros, or the nanoseconds that a rate's bucket takes to fill
	period    time.Duration // never 0
	rateUnits int64         // the units that a rate allows in a period; 0 for a budget
	budgetEnd int64         // the wall time at which a budget's period ends; 0 for a rate
}

// levelRange is the levels from end-size to end.
type levelRange struct{ size, end int64 }

// maxAmount keeps sums of amounts and times far inside an int64.
const maxAmount = int64(5 * 365 * 24 * time.Hour)

// leaseKind is all that differs between a rateLease and a budgetLease.
type leaseKind interface {
	// decide says whether a call of this cost may pass. It changes nothing.
	decide(m moment, cost int64, otherwise fallback) Outlook
	// plan returns the order that the lease needs now, if any. It changes nothing.
	plan(m moment) order
	// startOrder plans an order and, if it is needed, records that it is on its way.
	startOrder(m moment) sentOrder
	// receive applies the answer to that order.
	receive(m moment, o *sentOrder, r result)

	// baseLevel is the level, at a wall time, of a meter that nobody has used.
	baseLevel(wall int64) int64
	// countsUntil is the wall time at which use up to a level stops counting.
	countsUntil(level int64) int64
	// used is the fleet's use as callers are shown it, given what they are shown as left.
	used(m moment, left int64) int64
	// widenShare returns the fraction that a replica may use in an outage, given its fraction of recent use.
	widenShare(fraction float64) float64
	// starved reports whether the replica must lease ahead for a caller that it keeps refusing.
	starved() bool

	horizon() time.Duration   // how far ahead the replica leases
	idleAfter() time.Duration // how long it keeps stock that no call asks for
	window() window           // where the counters are, and so how long Redis keeps them
	step() int64              // large enough that a counter's 32 bits hold some hundred times the real use
	tolerance() int64         // how far the service's level may be off before it is corrected
	maxDebt() int64           // how far the level may pass the limit
}

// kind does not allocate, since each kind is just a pointer.
func (l *lease) kind() leaseKind {
	if l.spec.budgetEnd != 0 {
		return budgetLease{l}
	}
	return rateLease{l}
}

// exists is false for the zero lease, which stands for one that is not in the table.
func (l *lease) exists() bool { return l.spec.period != 0 }

// configure gives the lease the figures of the configuration in force. afterExpiry is as in LeaseUse.
func (l *lease) configure(m moment, spec meterSpec, afterExpiry bool) {
	if l.spec.rateUnits < spec.rateUnits || l.spec.rateUnits > spec.rateUnits && !afterExpiry {
		rateLease{l}.noteChange(m)
	}
	l.spec = spec
}

func (l *lease) baseLevel(m moment) int64 { return l.kind().baseLevel(m.wall) }

// limitLevel is the level at which nothing is left.
func (l *lease) limitLevel(m moment) int64 { return l.baseLevel(m) + l.spec.size }

// free is what nobody had leased at the snapshot, plus any refill since. Over the limit it is negative.
func (l *lease) free(m moment) int64 { return l.spec.size - max(l.snapshot.level-l.baseLevel(m), 0) }

// overLimit is the part of the stock that lies above limitLevel, and so cannot be used now.
func (l *lease) overLimit(m moment) int64 {
	return min(max(l.newest.end-l.limitLevel(m), 0), l.newest.size)
}

func (l *lease) usable(m moment) int64 { return l.stock - l.overLimit(m) }

func (l *lease) debt() int64 { return max(-l.stock, 0) }

// overdraft is the debt that calls may run up without waiting: a thousandth of what was recently free.
func (l *lease) overdraft(m moment) int64 {
	if !l.snapshot.taken || l.snapshot.age(m) > snapshotLife {
		return 0
	}
	return max(0, min(l.snapshot.free, l.free(m))) / 1000
}

// fits reports whether the usable stock covers need, or would cover the whole cost with the overdraft.
// need can be less than cost, so that a high estimate never makes a call impossible.
func (l *lease) fits(m moment, need, cost int64) (Outlook, bool) {
	usable := l.usable(m)
	toSpare := max(usable-need+max(l.free(m), 0), 0)
	return Outlook{Verdict: Fits, Wait: -time.Duration(toSpare)}, usable >= need || usable+l.overdraft(m) >= cost
}

// consume takes an amount from the stock, or puts a negative one back. New debt counts against the share.
func (l *lease) consume(m moment, amount int64) {
	oldDebt := l.debt()
	l.stock = max(l.stock-amount, -l.spec.size-l.kind().maxDebt())
	if more := l.debt() - oldDebt; more != 0 {
		l.share.assumedLevel = l.assumedLevel(m) + l.fleetWide(more)
	}
}

// addStock adds an amount that was leased from the given level upwards.
func (l *lease) addStock(m moment, amount, from int64) {
	if amount > 0 {
		l.stock += amount
		l.newest = levelRange{size: l.overLimit(m) + amount, end: from + amount}
	}
	if from+amount >= l.limitLevel(m) { // held calls have no more to wait for
		l.demand.held = min(l.demand.held, max(l.usable(m), 0))
	}
}

// figures returns the amounts that headers and messages show.
func (l *lease) figures(m moment) (left, used int64) {
	left = min(max(max(l.free(m), 0)+l.usable(m), 0), l.spec.size)
	return left, l.kind().used(m, left)
}

// keepUntil is when the lease has nothing left to remember.
func (l *lease) keepUntil(m moment) time.Duration {
	until := l.kind().countsUntil(max(l.snapshot.level, l.share.assumedLevel))
	return m.mono + time.Duration(max(until-m.wall, 0)) + snapshotLife
}
