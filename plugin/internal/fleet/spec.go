package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

// moment is one instant on both clocks.
type moment struct {
	// up is the monotonic clock that this proxy's workers share.
	up time.Duration
	// wall is the service's clock, in nanoseconds from 1970.
	wall int64
}

// meterSpec is a meter as the fleet counts it. Its use is a level, which leases push
// up, and a lease is good for the part of it that lies below the meter's line.
//
// A budget's level is in micros, and its line is the budget. A rate's level is the
// time at which its bucket will be full again, so its amounts are nanoseconds of
// refill, and its line runs a bucket's depth ahead of the clock.
type meterSpec struct {
	// depth is the budget, or the time that the bucket takes to fill.
	depth  int64
	window time.Duration
	// amount is the units that a rate allows in a window, and 0 for a budget.
	amount int64
	// ends is when a budget's period does, and 0 for a rate.
	ends int64
}

// maxAmount keeps sums of amounts and times far inside an int64.
const maxAmount = int64(5 * 365 * 24 * time.Hour)

func rateSpec(r bucket.Rate) meterSpec {
	return meterSpec{depth: min(int64(r.RefillTime(r.Burst)), maxAmount), window: r.Window, amount: r.Amount}
}

// periodEnd returns the end of the day, or of the calendar month, in UTC.
func periodEnd(window time.Duration, wall int64) int64 {
	if window != policy.CalendarMonth {
		return (wall/int64(day.length) + 1) * int64(day.length)
	}
	y, m, _ := time.Unix(0, wall).UTC().Date()
	return time.Date(y, m+1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
}

func (t *meterSpec) isBudget() bool { return t.ends != 0 }

// unusedLevel is the level of a meter that nobody has used. A rate cannot save what lies below it.
func (t *meterSpec) unusedLevel(m moment) int64 {
	if t.isBudget() {
		return 0
	}
	return m.wall
}

func (t *meterSpec) limitLevel(m moment) int64 { return t.unusedLevel(m) + t.depth }

// maxDebt bounds a rate's level past its line, as a local bucket's debt is bounded.
func (t *meterSpec) maxDebt() int64 { return int64(t.window * min(10, max(1, time.Hour/t.window))) }

// horizon is how far ahead a replica leases.
func (t *meterSpec) horizon() time.Duration {
	const shortest, longest = 2 * time.Second, 10 * time.Second
	if t.isBudget() {
		return longest
	}
	return min(max(time.Duration(t.depth)/6, shortest), longest)
}

// idleAfter is how long a replica keeps a lease that it does not use. No refill makes
// up for a budget's, so that goes back within the 5 seconds for which Istio drains a pod.
func (t *meterSpec) idleAfter() time.Duration {
	if t.isBudget() {
		return 4 * time.Second
	}
	return t.horizon()
}

// serviceWindow is the service's window in which the meter is counted. It is also how long Redis keeps the counters.
func (t *meterSpec) serviceWindow() window {
	if t.window <= time.Hour || t.isBudget() && t.window == day.length {
		return day
	}
	return year
}

// Counters hold 32 bits, so each hit stands for a tick of so many micros or nanoseconds.
// A budget is written in the tick that suits its size, and read in all, so that it can be changed.
var budgetTicks = [...]int64{1, 1e3, 1e6}

// ticksInABudget is the most that a budget has, unless it is in the largest tick.
const ticksInABudget = 1 << 24

// tick leaves a counter room for some hundred times the real use, since what is leased and returned counts too.
func (t *meterSpec) tick() int64 {
	if t.isBudget() {
		for _, tick := range budgetTicks {
			if t.depth <= tick*ticksInABudget {
				return tick
			}
		}
		return budgetTicks[len(budgetTicks)-1]
	}
	scale := int64(t.window)
	for scale*16 < t.depth {
		scale *= 16
	}
	return max(scale/30_000, int64(time.Millisecond))
}
