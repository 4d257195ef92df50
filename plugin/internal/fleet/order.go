package fleet

import "time"

// order is what one RPC does for one lease. Every order also reads the counters. Amounts are whole steps.
type order struct {
	acquire, release int64 // stock to lease, and to give back
	raise, lower     int64 // see correction
	tryLock          bool  // see correction
	tryChange        bool  // see rateChange
	report           int64 // what a budget's finished calls have cost
	seed             int64 // what a budget had spent before its backup began
	// maxDelay is how long the order may wait to share an RPC, or never if the lease needs no order.
	maxDelay time.Duration
}

func (o order) needed() bool { return o.maxDelay != never }

const shortDelay, longDelay = 200 * time.Millisecond, time.Second

// wholeSteps rounds an amount down, and bounds it so that no order can fill a counter alone.
func wholeSteps(amount, step int64) int64 { return min(amount/step, 1<<28) * step }

// planStock says how much to acquire or release so that the stock covers the held calls and spare.
// ahead is how far over the limit the replica may lease.
func (l *lease) planStock(m moment, spare, ahead int64) order {
	held, horizon, meanCost := l.heldCost(m), l.kind().horizon(), int64(l.demand.meanCost)
	// An idle lease has no spare, so its goal is 0 and all of its stock goes back.
	goal, free, overLimit := spare+held, l.free(m), min(l.overLimit(m), l.stock)
	switch {
	case overLimit > 0 && (ahead == 0 || l.newest.end-l.newest.size-l.limitLevel(m) > 2*int64(horizon)):
		// Stock over the limit goes back at once if it is not wanted, or is too far off.
		return order{release: max(overLimit, l.stock-goal)}
	case l.stock > 2*goal && l.stock-goal > free/8: // others may be short of the surplus
		return order{release: l.stock - goal}
	case l.stock > 2*goal:
		return order{release: l.stock - goal, maxDelay: longDelay}
	case free+ahead <= 0 || goal == 0 || overLimit > int64(shortDelay) && l.stock >= max(held, meanCost):
		// No more is to be had or wanted, or more would delay the stock that still waits for refill.
		return order{acquire: l.debt(), maxDelay: longDelay}
	case l.stock >= held+spare*2/3:
		return order{maxDelay: never}
	case l.stock >= held+max(spare/6, min(spare*2/3, meanCost)): // renew early, if an RPC is going anyway
		return order{acquire: goal - l.stock, maxDelay: horizon}
	}
	return order{acquire: goal - l.stock}
}

// completeOrder rounds what planStock returned, and adds what the snapshot and the correction need.
func (l *lease) completeOrder(m moment, o order) order {
	kind, c := l.kind(), &l.correction
	step, newWindow := kind.step(), kind.window().index(m.wall) != l.counters.address.windowIndex
	o.acquire, o.release = wholeSteps(o.acquire+step-1, step), wholeSteps(o.release, step)
	if o.acquire+o.release <= 0 {
		o.maxDelay = never
	}
	if level := l.snapshot.level; newWindow && l.snapshot.taken && level > l.baseLevel(m) && kind.countsUntil(level) > m.wall {
		o.maxDelay = min(o.maxDelay, shortDelay) // the new window's counters lack use that still counts
	}
	switch c.state {
	case lockWanted:
		o.tryLock = m.mono >= c.at
	case lockHeld:
		// Any raise frees the lock. One that was not used in time is given up.
		if m.mono-c.at <= lockLife && !newWindow {
			o.raise, o.lower = max(wholeSteps(c.gap, step), step), wholeSteps(max(-c.gap, 0)+c.excess, step)
		}
	case raisedTwice:
		o.lower = wholeSteps(c.excess, step)
	}
	if o.tryLock || c.state == lockHeld {
		o.maxDelay = min(o.maxDelay, l.correctionDelay(m))
	}
	if l.wantsSnapshot || c.state == raisedTwice {
		o.maxDelay = 0
	}
	return o
}

// due returns when the lease next needs attention. From earliest on it may join any RPC. At deadline it gets its own.
func (l *lease) due(m moment) (earliest, deadline time.Duration) {
	if l.inFlight(m) {
		return l.orderedAt + maxFlight, l.orderedAt + maxFlight
	}
	kind := l.kind()
	if o := kind.plan(m); o.needed() {
		return m.mono, m.mono + o.maxDelay
	}
	earliest = never
	if l.stock >= kind.step() {
		earliest = l.demand.activeAt + kind.idleAfter()
	}
	if l.correction.state == lockWanted {
		earliest = min(earliest, l.correction.at)
	}
	windowEnd := kind.window().start(l.counters.address.windowIndex + 1)
	if l.snapshot.taken && kind.countsUntil(l.snapshot.level) > windowEnd && windowEnd > m.wall {
		earliest = min(earliest, m.mono+time.Duration(windowEnd-m.wall))
	}
	if earliest == never {
		return never, never
	}
	earliest = max(earliest, m.mono+time.Millisecond)
	return earliest, earliest + shortDelay
}

func (l *lease) inFlight(m moment) bool { return l.ordering && m.mono-l.orderedAt < maxFlight }

// markSent records that an order is on its way, if it is needed. The answer may be lost, so the
// replica assumes the worse outcome: released stock goes now, and acquired stock comes only with the answer.
func (l *lease) markSent(m moment, o order) sentOrder {
	if !o.needed() {
		return sentOrder{order: o}
	}
	l.ordering, l.orderedAt, l.wantsSnapshot = true, m.mono, false
	l.stock -= o.release
	fromNewest := min(l.newest.size, o.release)
	l.newest = levelRange{size: l.newest.size - fromNewest, end: l.newest.end - fromNewest}
	if l.correction.state != lockWanted || o.tryLock {
		l.correction.state, l.correction.excess = noCorrection, 0
	}
	return sentOrder{order: o, address: l.counters.addressIn(l.kind().window().index(m.wall)), step: l.kind().step()}
}
