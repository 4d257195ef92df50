package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Counter is one count that a call must fit within:
//
//	rateCounter, slotCounter    a rate or concurrency, in this proxy
//	shareOfRate, shareOfSlots   a tenant's share of one of those
//	budgetCounter               a budget, in this proxy
//	leasedRate, leasedBudget    a rate or a budget, across a fleet
//
// The first five work on a copy of a record, which their counterSet reads and stores.
// The last two store their own leases.
type Counter interface {
	// check says how long until an amount fits. It charges nothing.
	check(a amount, now time.Duration) finding
	// take charges an amount. Only a leased counter can fail, since the others are checked in the same atomic step.
	take(a amount, force bool, now time.Duration) bool
	// settle replaces what was taken by the final cost.
	settle(a amount, cost int64, now time.Duration)
	// level returns the units that are left and how long the rest needs to come back, if the counter knows.
	level(now time.Duration) (remaining int64, untilFull time.Duration, known bool)
}

// amount is what a call asks of one counter.
type amount struct {
	// needed is the room that the call must find, and reserved is what it is then charged.
	needed, reserved int64
	// risked is how much less than its worst case it reserves.
	risked int64
}

// cause is why a call must wait, or is refused.
type cause uint8

const (
	causeUsedUp cause = iota
	// causeInFlight: there would be room, but for what calls in flight have reserved.
	causeInFlight
	causeShareUsedUp
	// causeLeasePending: the fleet's service has been asked for a lease, and causeUnavailable: it is down.
	causeLeasePending
	causeUnavailable

	// Waiting cannot help with these.
	causeNothingAllowed
	causeNoPrice
	causeOversize
	causeBudgetSpent
)

// finding is a counter's answer to check.
type finding struct {
	meter *policy.Meter
	cause cause
	// wait and refillTime are as in gate.Outlook.
	wait, refillTime time.Duration
	// queueID is zero unless the call is to wait apart from the limit's other calls.
	queueID state.ID
	// anyPending means that a lease has been asked for, whether or not that is the longest wait.
	anyPending bool
}

// ampleRoom is the finding of a counter that has nothing to say.
var ampleRoom = finding{wait: -bucket.Forever}

func (f *finding) hopeless() bool { return f.cause >= causeNothingAllowed }

// merge keeps the worse of two findings.
func (f *finding) merge(other finding) {
	other.anyPending = other.anyPending || f.anyPending
	if !f.hopeless() && (other.hopeless() || other.wait > f.wait) {
		*f = other
	}
	f.anyPending = other.anyPending
}

// counterSet is the counters of one reservation that are stored in one way.
type counterSet []meteredCounter

type meteredCounter struct {
	meter *policy.Meter
	Counter
}

func (s counterSet) check(c *choice, now time.Duration) finding {
	worst := ampleRoom
	for _, counter := range s {
		if a := c.on(counter.meter); a.needed > 0 && !worst.hopeless() {
			worst.merge(counter.check(a, now))
		}
	}
	return worst
}

func (s counterSet) take(c *choice, force bool, now time.Duration) bool {
	for _, counter := range s {
		if a := c.on(counter.meter); a.reserved > 0 && !counter.take(a, force, now) {
			return false
		}
	}
	return true
}

func (s counterSet) settle(c *choice, spent *Cost, now time.Duration) {
	for _, counter := range s {
		m, a := counter.meter, c.on(counter.meter)
		if m.Amount > 0 && (m.Unit != policy.UnitConcurrency || a.reserved > 0) {
			counter.settle(a, spent[m.Unit], now)
		}
	}
}

// unchangedBy reports whether settling would leave every counter as it is.
func (s counterSet) unchangedBy(c *choice, spent *Cost) bool {
	for _, counter := range s {
		if m := counter.meter; m.Unit == policy.UnitConcurrency || m.Amount > 0 && spent[m.Unit] != c.on(m).reserved {
			return false
		}
	}
	return true
}

// fullAt returns when all the counters will have refilled.
func (s counterSet) fullAt(now time.Duration) time.Duration {
	var longest time.Duration
	for _, counter := range s {
		_, untilFull, _ := counter.level(now)
		longest = max(longest, untilFull)
	}
	return now + longest
}
