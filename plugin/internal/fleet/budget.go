package fleet

import (
	"math"
	"time"
)

// budgetLease is a lease on money for one day or month. Its amounts are micros, and nothing refills.
//
// Leased money may yet come back, so the level cannot tell that a budget is spent. Replicas
// therefore also report what finished calls have cost. lease.unreported is the part that the
// service has yet to be told. It is negative after a refund or a double report, which later calls make up.
type budgetLease struct{ *lease }

// spending is what the fleet's finished calls have cost.
type spending struct {
	spent int64 // as of the snapshot
	// stalledSince is since when snapshots have shown all of the budget leased, and no call finishing.
	stalledSince time.Duration
}

// A budget is written in the step that suits its size. It is read in all of them, so that its size can change.
var budgetSteps = [...]int64{1, 1e3, 1e6}

// maxBudgetSteps is the most steps in a budget, unless it has the largest step already.
const maxBudgetSteps = 1 << 24

func (budgetLease) baseLevel(int64) int64               { return 0 }
func (budgetLease) horizon() time.Duration              { return 10 * time.Second }
func (budgetLease) maxDebt() int64                      { return math.MaxInt64 / 2 } // money owed is never dropped
func (budgetLease) starved() bool                       { return false }
func (budgetLease) widenShare(fraction float64) float64 { return fraction }
func (l budgetLease) countsUntil(int64) int64           { return l.spec.budgetEnd }
func (l budgetLease) tolerance() int64                  { return l.step() }
func (l budgetLease) used(moment, int64) int64          { return l.spent() }
func (l budgetLease) spent() int64                      { return l.spending.spent + l.unreported }

// idleAfter is within the 5 seconds for which Istio drains a pod, since no refill makes up for lost stock.
func (budgetLease) idleAfter() time.Duration { return 4 * time.Second }

func (l budgetLease) window() window {
	if l.spec.period <= day.length {
		return day
	}
	return year
}

func (l budgetLease) step() int64 {
	for _, step := range budgetSteps {
		if l.spec.size <= step*maxBudgetSteps {
			return step
		}
	}
	return budgetSteps[len(budgetSteps)-1]
}

func (l budgetLease) decide(m moment, cost int64, otherwise fallback) Outlook {
	need, allLeased := min(cost, l.spec.size), l.free(m) <= 0
	if allLeased { // the last of a budget admits a call of any cost
		need = 1
	}
	switch o, ok := l.fits(m, need, cost); {
	case ok:
		return o
	case allLeased:
		return l.decideAllLeased(m, otherwise)
	case otherwise == refuse:
		return Outlook{Verdict: Unavailable, Wait: retrySoon}
	case otherwise == askService:
		return Outlook{Verdict: Pending, wantsStock: true}
	case l.assumedLevel(m) >= l.spec.size: // the replica's share is used up
		return Outlook{Verdict: Exhausted, Wait: retrySoon, wantsStock: true}
	default:
		return Outlook{Verdict: Fits, unleased: true}
	}
}

// decideAllLeased tells a budget that is spent from one that calls in flight or other replicas only hold.
func (l budgetLease) decideAllLeased(m moment, otherwise fallback) Outlook {
	const (
		// What a dead replica held is never reported. An hour is longer than providers let a call run.
		maxStall     = time.Hour
		pollInterval = 200 * time.Millisecond
		maxWait      = 30 * time.Second
	)
	age, stalledSince := l.snapshot.age(m), l.spending.stalledSince
	switch {
	case l.spent() >= l.spec.size-l.spec.size/20 || l.snapshot.at-stalledSince >= maxStall:
		return Outlook{Verdict: Spent, Wait: time.Duration(l.spec.budgetEnd - m.wall), wantsSnapshot: age > l.horizon()/2}
	case otherwise == askService:
		return Outlook{Verdict: Pending, wantsSnapshot: age > pollInterval}
	default: // guess that the calls in flight need as long again as they have had
		wait := min(max(m.mono-stalledSince, retrySoon), maxWait)
		return Outlook{Verdict: Exhausted, Wait: wait, wantsSnapshot: age > pollInterval}
	}
}

func (l budgetLease) plan(m moment) order {
	// A replica that dies takes its stock with it, so it keeps 1% of the budget at most.
	o := l.planStock(m, l.spareStock(m, min(l.available(m)/8, float64(l.spec.size)/100)), 0)
	o.acquire = min(o.acquire, max(l.free(m), l.debt()))
	o = l.completeOrder(m, o)
	o.report, o.seed = wholeSteps(max(l.unreported, 0), l.step()), wholeSteps(l.backupSeed, l.step())
	if o.report > 0 {
		o.maxDelay = min(o.maxDelay, 5*time.Second)
	}
	// A crash would lose a large report, and other replicas may be waiting to learn whether the budget is spent.
	if o.report > max(min(l.spec.size/100, l.free(m)/8), 0) || o.seed > 0 {
		o.maxDelay = 0
	}
	return o
}

func (l budgetLease) startOrder(m moment) sentOrder {
	o := l.markSent(m, l.plan(m))
	if o.needed() {
		o.steps, o.hasReports, o.backup, o.listing = budgetSteps[:], true, l.backupUse(o.address), l.listing()
		l.backupSeed = 0
	}
	return o
}

func (l budgetLease) receive(m moment, o *sentOrder, r result) {
	if l.free(m) > 0 || !l.snapshot.taken || r.totals.reported > l.counters.totals.reported {
		l.spending.stalledSince = m.mono
	}
	// What a correction restored cannot be told from spend, so it counts as that.
	spent := max(l.spending.spent+o.report, r.totals.reported+r.totals.raised)
	var leastLevel int64
	if r.backupValid && o.backup == backupRead {
		spent = max(spent, r.backup.reported+r.backup.raised+r.totals.reported)
		leastLevel = r.backup.level() + r.totals.acquired - r.totals.released - (o.acquire - o.release)
	}
	l.takeSnapshot(m, o, r, leastLevel)
	l.unreported -= o.report
	// A refund is out of the level already, and must not be taken off again as unreported.
	l.spending.spent = min(spent, l.snapshot.level-min(l.unreported, 0))
	if r.backupValid && o.backup == backupWrite && o.acquire > 0 && r.backup.acquired == o.acquire {
		// This was the backup's first order, so this replica alone adds what was spent before.
		l.backupSeed = max(l.snapshot.serviceLevel-r.backup.level(), 0)
	}
}
