package fleet

import "time"

// snapshot is how the fleet's use of a meter stood at the last answer.
type snapshot struct {
	taken bool
	at    time.Duration
	// level is the replica's best estimate, and serviceLevel is what the counters add up to. See correction.
	level, serviceLevel int64
	free                int64
	othersActive        bool
}

// snapshotLife is how long a snapshot is of any use.
const snapshotLife = 5 * time.Minute

func (s *snapshot) age(m moment) time.Duration { return m.mono - s.at }

// applyResult applies the service's answer to an order.
func (l *lease) applyResult(m moment, o *sentOrder, r result) {
	switch {
	case o.abandoned:
		// The readings may be older than the snapshot, so only the order's own amounts count. If they
		// were ordered again meanwhile, the surplus stock is released, and later reports are smaller.
		l.wantsSnapshot = true
		if !r.full && (o.address == l.counters.address || !l.snapshot.taken) {
			l.addStock(m, o.acquire, max(l.snapshot.level, l.baseLevel(m)))
			l.unreported -= o.report
		}
	case r.full:
		// Move to fresh counters. The next snapshot finds them too low, and has them corrected.
		l.counters.address, l.counters.totals = address{o.address.windowIndex, o.address.generation + 1}, totals{}
		l.wantsSnapshot = true
	default:
		twice := min(r.totals.raised-o.raise-l.counters.totals.raised, o.raise)
		if twice > 0 && o.address == l.counters.address {
			l.correction.state, l.correction.excess = raisedTwice, twice
			r.totals.released += twice // as the next order will make it
		}
		l.kind().receive(m, o, r)
	}
}

// takeSnapshot adds the acquired stock and replaces the snapshot. The level before the order was at least leastLevel.
func (l *lease) takeSnapshot(m moment, o *sentOrder, r result, leastLevel int64) {
	kind, old := l.kind(), l.snapshot
	own, others := o.acquire-o.release, int64(0)
	lockIsCurrent := r.totals.raised == l.counters.lockName(o.address)
	switch c := &l.counters; {
	case !old.taken:
	case o.address != c.address:
		others, c.beforeLoss = r.totals.acquired-r.totals.released-own, 0
	case r.totals.acquired < c.totals.acquired || r.totals.raised < c.totals.raised: // Redis has lost data
		c.beforeLoss = max(c.beforeLoss, c.totals.acquired)
	case c.beforeLoss > 0 && r.totals.acquired >= c.beforeLoss: // it may have the data back, which is no new use
		c.beforeLoss = 0
	default:
		others = r.totals.acquired - c.totals.acquired - (r.totals.released - c.totals.released) - own
		l.share.observe(own, others, old.age(m))
	}
	l.counters.address, l.counters.totals = o.address, r.totals

	// The counters can be too low, so the level before this order is the highest that any evidence gives.
	serviceLevel := kind.baseLevel(kind.window().start(o.address.windowIndex)) + r.totals.level()
	before := max(serviceLevel-own, leastLevel, old.level+others, l.baseLevel(m))
	// Until the counters are corrected, only r.recent shows the replicas that started together with this one.
	l.addStock(m, o.acquire, max(before, l.baseLevel(m)+min(r.recent, 2*l.spec.size)))

	l.snapshot = snapshot{taken: true, at: m.mono, level: before + own, serviceLevel: serviceLevel, othersActive: others != 0 || r.recent > 0}
	l.snapshot.free = l.free(m)
	l.share.assumedLevel = l.snapshot.level + l.fleetWide(l.debt())
	if l.correction.state != raisedTwice {
		l.reviewCorrection(m, o, r.wonLock, lockIsCurrent)
	}
}
