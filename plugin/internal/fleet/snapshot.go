package fleet

import "time"

// snapshot is what a replica knows of the fleet's use of a meter.
//
// The service can only add, so its level is made of three counters: taken, less
// returned, plus raised. It has to be raised whenever it lies below the truth: when
// a bucket has stood full, when the service starts a new window, and when Redis
// has lost data. Only one replica may do that at a time, or each would add the
// whole difference. The turn goes to the first that bids on a counter named after
// the present value of raised, and raising it opens the next round.
type snapshot struct {
	seen   bool
	seenAt time.Duration
	// level is the best estimate, and stored is the service's.
	level, stored int64
	// seenFree is what was free at seenAt.
	seenFree int64
	// crowded means that other replicas were at work then.
	crowded bool
	// spent is what finished calls have cost a budget, and emptyAt is since when all of it has been seen leased with no call ending.
	spent   int64
	emptyAt time.Duration

	address
	totals
	// lost is what taken was before it went back.
	lost int64

	turn   turn
	turnAt time.Duration
	// correction is what the turn is for. excess is what was raised twice.
	correction, excess int64
	// seed is what this replica must add to the bridge.
	seed int64
}

// address tells one set of a meter's counters from another.
type address struct {
	windowIndex int64
	// generation moves on when a counter is full.
	generation int64
}

// totals are a meter's counters, in its own amounts.
type totals struct{ taken, returned, raised, reported int64 }

// turn is where a replica stands in correcting the service's level.
type turn uint8

const (
	turnNone turn = iota
	turnWanted
	turnHeld
	// turnOvershot follows a turn that another replica had too, as can happen when bids start afresh each minute.
	turnOvershot
)

// A turn that is not used within turnLife is lost. A replica that loses a bid waits rebid before the next.
const turnLife, rebid = 2 * time.Second, time.Second

// result is the service's answer to an order.
type result struct {
	totals
	// recent is what others have leased in this second, if the order had a bid.
	recent int64
	// won and converts say which of its bids were the first.
	won, converts bool
	// bridged is the copy in the bridge, if one is in use.
	bridge  bridge
	bridged totals
	// unlisted means that the budget belongs on the roster, and is not.
	unlisted bool
}

func (l *lease) windowAt(m moment) int64 { return m.wall / int64(l.serviceWindow().length) }

// addressAt is where the meter is counted now.
func (l *lease) addressAt(m moment) address {
	if index := l.windowAt(m); index > l.windowIndex || index < l.windowIndex-1 {
		return address{windowIndex: index}
	}
	return l.address // one window behind is another worker's lead
}

// outlasts reports whether the meter has use that still counts.
func (l *lease) outlasts(m moment) bool {
	return l.level > l.unusedLevel(m) && (!l.isBudget() || l.ends > m.wall)
}

// tolerance is how far the service's level may lag. It adds that much to a burst.
func (l *lease) tolerance() int64 {
	if l.isBudget() {
		return l.tick()
	}
	return max(l.depth/64, l.tick())
}

// correctionDelay lets a correction share a call while little is hidden from other replicas.
func (l *lease) correctionDelay(m moment) time.Duration {
	if l.level-l.unusedLevel(m) > l.depth/16 {
		return 0
	}
	return min(brief, time.Duration(l.depth/64))
}

// receive applies the answer to an order that was placed at an address.
func (l *lease) receive(m moment, o *order, at address, r result) {
	bidOn := l.raised
	if at != l.address {
		bidOn = 0
	} else if doubled := min(r.raised-o.raise-l.raised, o.raise); doubled > 0 {
		l.turn, l.excess = turnOvershot, doubled
		r.returned += doubled // as it is about to be
	}
	own := o.take - o.give
	others := l.othersSince(m, at, &r.totals, own)
	l.stored = r.taken - r.returned + r.raised
	if !l.isBudget() {
		l.stored += at.windowIndex * int64(l.serviceWindow().length)
	}
	before := max(l.stored-own, l.level+others, l.unusedLevel(m), l.cross(o, &r))
	// Until the level is raised, only recent shows the replicas that started together with this one.
	l.grant(m, o.take, max(before, l.unusedLevel(m)+min(r.recent, 2*l.depth)))
	l.crowded = others != 0 || r.recent > 0

	if l.free(m) > 0 || !l.seen || r.reported > l.reported {
		l.emptyAt = m.up
	}
	l.seen, l.seenAt, l.level, l.address, l.totals = true, m.up, before+own, at, r.totals
	l.seenFree, l.alone = l.free(m), l.level+l.scaled(max(-l.stock, 0))
	l.unreported -= o.report
	// A refund is out of the level already, and must not also be taken off as unreported.
	l.spent = min(max(l.spent+o.report, r.reported+r.raised), l.level-min(l.unreported, 0))
	if o.convert {
		l.applyChange(m, r.converts)
	}
	if l.turn != turnOvershot {
		l.takeTurn(m, o, r.won && r.raised == bidOn, r.raised != bidOn)
	}
}

// othersSince returns what other replicas have leased since the last view, or less if that cannot be told.
func (l *lease) othersSince(m moment, at address, now *totals, own int64) int64 {
	switch {
	case !l.seen:
		return 0
	case at != l.address:
		l.lost = 0
		return now.taken - now.returned - own
	case now.taken < l.taken || now.raised < l.raised: // Redis has lost data
		l.lost = max(l.lost, l.taken)
		return 0
	case l.lost > 0 && now.taken >= l.lost: // and may have it back
		l.lost = 0
		return 0
	}
	others := now.taken - l.taken - (now.returned - l.returned) - own
	l.observe(own, others, m.up-l.seenAt)
	return others
}

// grant adds a lease that starts at the given level.
func (l *lease) grant(m moment, amount, from int64) {
	if amount > 0 {
		l.stock, l.ahead, l.end = l.stock+amount, l.unripe(m)+amount, from+amount
	}
	if from+amount >= l.limitLevel(m) { // there is no more to wait for
		l.wanted = min(l.wanted, max(l.usable(m), 0))
	}
}

// takeTurn decides what to do about a difference between the service's level and the truth.
func (l *lease) takeTurn(m moment, o *order, won, outdated bool) {
	target := l.level
	if !l.isBudget() {
		target = min(target, l.limitLevel(m)+l.maxDebt())
	}
	l.correction = target - l.stored
	// A level that is only behind the clock hides nothing until there is use on top of it.
	hidden := target - max(l.stored, l.unusedLevel(m))
	switch tolerance := l.tolerance(); {
	case won:
		l.turn, l.turnAt = turnHeld, m.up
	case hidden <= tolerance && (o.take == 0 || l.correction <= tolerance) && l.correction >= -tolerance:
		if l.turn != turnWanted || l.correction <= tolerance {
			l.turn = turnNone
		}
	case l.correction > 0 && (outdated || !o.bid):
		l.turn, l.turnAt = turnWanted, m.up
	case hidden > tolerance || l.correction < 0:
		// The winner, or those who leased too much, will probably see to it.
		l.turn, l.turnAt = turnWanted, m.up+rebid
	}
}
