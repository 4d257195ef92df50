package fleet

import (
	"math"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
)

// lease is what one proxy holds and knows of one meter for one key. All its
// workers share it, and it is stored as it is.
type lease struct {
	meterSpec
	digest [16]byte

	// stock is leased and not used. Below zero it is use that the service has yet to hear of.
	stock int64
	// The last ahead of the stock lies just under the level end, and is not ripe until the line has passed it.
	ahead, end int64
	// unreported is what finished calls have cost a budget since the service was last told.
	// Below zero it is what the service was told twice, or has since been refunded.
	unreported int64

	demand
	snapshot
	share
	change

	// asking marks a call to the service, made at askedAt.
	asking  bool
	askedAt time.Duration
	// curious means that a caller needs a fresher view.
	curious bool
}

// demand is what callers have asked of late, whether or not they got it.
type demand struct {
	// calls decays over the horizon, and so is about the number in one.
	calls, meanCost                float64
	busySince, countedAt, lookedAt time.Duration
	// refunded is the part of a reservation that calls give back. It is negative if they take more.
	refunded float64
	// refusals counts the calls refused since one last passed.
	refusals int64
	// wanted is the cost of the calls that wait for a lease.
	wanted   int64
	wantedAt time.Duration
}

const (
	// A lease covers this many calls, or a second's if that is more, unless the horizon comes first.
	leaseCalls = 48
	// A caller with little history gets up to so many calls' worth out of what is free:
	// a small part, since all replicas may start at once, or more if it is known to be alone.
	courtesyCalls, crowdedPart, lonePart = 32, 256, 32
	// chance is how many calls can come close together by chance.
	chance = 3
	// A replica may use a thousandth of what it last saw free without a lease, while the view is this young.
	creditPart, creditLife = 1000, 5 * time.Minute
	// wantLife is how long a waiting call is remembered, as nothing tells of one that gives up.
	wantLife = 2 * time.Second
)

// count adds a call to the demand.
func (l *lease) count(m moment, cost int64) {
	if m.up-l.countedAt > time.Minute {
		l.refusals = 0
	}
	l.calls = l.calls*math.Exp(-float64(m.up-l.countedAt)/float64(l.horizon())) + 1
	if l.calls < 1.5 {
		l.busySince = m.up
	}
	l.meanCost += (float64(cost) - l.meanCost) / min(l.calls, 16)
	l.countedAt = max(l.countedAt, m.up)
}

// learn averages how much of their reservations calls give back.
func (l *lease) learn(reserved, cost int64) {
	const mostOver = 8
	l.refunded += (max(float64(reserved-cost)/max(l.meanCost, float64(reserved), 1), -mostOver) - l.refunded) / 16
}

// quiet reports that the recent calls are too few to show a steady demand.
func (l *lease) quiet() bool { return l.calls < chance }

// starved reports a quiet replica whose caller has come back in vain. Busy ones lease
// ahead, so it would never find anything free: it must lease ahead too.
func (l *lease) starved() bool { return l.refusals >= 2 && !l.isBudget() }

func (l *lease) idle(m moment) bool { return m.up-l.lookedAt >= l.idleAfter() }

// waiting is the cost of the calls that are held for a lease.
func (l *lease) waiting(m moment) int64 {
	if m.up-l.wantedAt > wantLife {
		return 0
	}
	return min(l.wanted, l.depth)
}

func (l *lease) unripe(m moment) int64 { return min(max(l.end-l.limitLevel(m), 0), l.ahead) }

func (l *lease) usable(m moment) int64 { return l.stock - l.unripe(m) }

// free is what nobody had leased at the last view, and has come back since. It is negative past the line.
func (l *lease) free(m moment) int64 { return l.limitLevel(m) - max(l.level, l.unusedLevel(m)) }

// credit is what may be used now and reported afterwards.
func (l *lease) credit(m moment) int64 {
	if !l.seen || m.up-l.seenAt > creditLife {
		return 0
	}
	return max(0, min(l.seenFree, l.free(m))) / creditPart
}

// spare is the stock to keep for calls that have yet to come.
func (l *lease) spare(m moment) int64 {
	if l.idle(m) || l.meanCost == 0 {
		return 0
	}
	// With our own stock counted as free, leasing does not change the answer.
	free := float64(min(max(l.free(m)+l.stock, 0), l.depth))
	horizon, depth := float64(l.horizon()), float64(l.depth)
	// The calls that have only just come are no evidence of more.
	arriving := max(1, float64(l.waiting(m))/l.meanCost)
	calls := l.calls - arriving
	calls = min(calls+max(calls-chance, 0)*(l.youth()-1), max(leaseCalls, l.calls*float64(time.Second)/horizon))
	expected := l.meanCost * (calls - max(calls-2, 0)*l.refunded)
	courtesy := l.meanCost * (l.courtesy(m, free/l.meanCost) + 1 - arriving)
	// What a replica holds can add to a burst, unless the bucket is empty anyway.
	empty := 1 - free/depth
	most := max(free/8, min(horizon, depth/6), horizon*empty*empty)
	if l.isBudget() {
		most = min(free/8, depth/100)
	}
	if spare := min(max(expected, courtesy), most); spare >= l.meanCost {
		return int64(math.Ceil(spare))
	}
	if l.starved() {
		return int64(math.Ceil(l.meanCost))
	}
	return 0
}

// youth makes up for a count that has not had a horizon in which to grow. One short burst is no trend.
func (l *lease) youth() float64 {
	age := l.countedAt - l.busySince
	if age < time.Second/2 || age > 2*l.horizon() {
		return 1
	}
	return min(3, 1/(1-math.Exp(-float64(age)/float64(l.horizon()))))
}

// courtesy returns how many calls to lease for with no history to go by, given how many would fit in what is free.
func (l *lease) courtesy(m moment, fit float64) float64 {
	part := float64(crowdedPart)
	if l.seen && !l.crowded && l.calls > 1.5 && m.up-l.seenAt < l.horizon() {
		part = lonePart
	}
	return math.Floor(min(courtesyCalls, max(fit/part, min(1, fit/lonePart))))
}

// spend takes an amount from the stock, or gives it back. What the stock does not cover comes out of the share.
func (l *lease) spend(m moment, amount int64) {
	debt := max(-l.stock, 0)
	l.stock -= amount
	if !l.isBudget() {
		l.stock = max(l.stock, -l.depth-l.maxDebt())
	}
	if more := max(-l.stock, 0) - debt; more != 0 {
		l.alone = l.aloneLevel(m) + l.scaled(more)
	}
}

// keepUntil is when the lease has nothing left to remember.
func (l *lease) keepUntil(m moment) time.Duration {
	return m.up + time.Duration(max(l.ends, l.level, l.alone, m.wall)-m.wall) + creditLife
}

// never is the time of what is not due.
const never = bucket.Forever
