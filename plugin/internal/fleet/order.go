package fleet

import "time"

// order is what one call to the service does for one lease. Amounts are whole ticks.
type order struct {
	// take leases, give returns, and report tells what a budget's finished calls have cost.
	take, give, report int64
	// raise and lower correct the service's level; see view.
	raise, lower int64
	// seed starts the bridge with what was spent before it.
	seed int64
	// bid asks for the turn to correct it.
	bid bool
	// convert bids to carry use over to a new figure; see change.
	convert bool
	// look asks only for a fresh view.
	look bool
}

const (
	// How long each kind of order waits for a call that it can share.
	brief, debtDelay, reportDelay = 200 * time.Millisecond, time.Second, 5 * time.Second
	// maxTicks bounds one addition, so that no order can fill a counter alone.
	maxTicks = 1 << 28
)

// plan returns what the lease needs of the service now, and how long that can wait.
// If it needs nothing, patience is never.
func (l *lease) plan(m moment) (o order, patience time.Duration) {
	patience = never
	tick := l.tick()
	down := func(amount int64) int64 { return min(amount/tick, maxTicks) * tick }

	take, give, soon := l.trade(m)
	o.take, o.give = down(take+tick-1), down(give)
	if o.take+o.give > 0 {
		patience = soon
	}
	o.report = down(max(l.unreported, 0))
	if o.report > 0 {
		patience = min(patience, reportDelay)
		// A crash would lose it, and other replicas may be waiting to learn whether the budget is spent.
		if o.report > min(l.depth/100, l.free(m)/8) {
			patience = 0
		}
	}
	o.look, o.convert, o.seed = l.curious, l.former != 0, down(l.seed)
	if o.look || o.convert || o.seed > 0 {
		patience = 0
	}
	if l.seen && l.windowAt(m) != l.windowIndex && l.outlasts(m) {
		o.look, patience = true, min(patience, brief)
	}
	switch l.turn {
	case turnHeld:
		o.raise, o.lower = max(down(l.correction), tick), down(max(-l.correction, 0)+l.excess)
		if m.up-l.turnAt > turnLife || l.windowAt(m) != l.windowIndex {
			o.raise, o.lower, o.look = 0, 0, true
		}
		patience = min(patience, l.correctionDelay(m))
	case turnWanted:
		o.bid = m.up >= l.turnAt
		if o.bid {
			patience = min(patience, l.correctionDelay(m))
		}
	case turnOvershot:
		o.lower, o.look, patience = down(l.excess), true, 0
	}
	// Bidding along with a lease saves a call where the level is likely to have fallen behind.
	behind := !l.isBudget() && (m.wall-l.stored > l.tolerance() || m.up-l.seenAt > 2*l.horizon())
	o.bid = o.bid || behind && l.turn != turnHeld && o.take > 0
	return o, patience
}

// trade says how much to lease or to give back, and how long that can wait.
func (l *lease) trade(m moment) (take, give int64, patience time.Duration) {
	spare, wanted, horizon := l.spare(m), l.waiting(m), int64(l.horizon())
	goal, debt := spare+wanted, max(-l.stock, 0)
	// A replica that expects more calls may lease refill that has yet to happen.
	forward := spare > 0 && !l.isBudget()
	reach := l.free(m)
	if forward {
		reach += horizon
	}
	if forward && l.starved() && l.stock < int64(l.meanCost) && l.quiet() {
		reach += horizon
	}
	switch unripe := min(l.unripe(m), l.stock); {
	case unripe > 0 && (!forward || l.end-l.ahead-l.limitLevel(m) > 2*horizon):
		// Refill that is not needed, or is too far off, goes back at once.
		return 0, max(unripe, l.stock-goal), 0
	case l.stock > 2*goal:
		patience = debtDelay
		if l.stock-goal > l.free(m)/8 { // others may be short of it
			patience = 0
		}
		return 0, l.stock - goal, patience
	case reach <= 0 || goal == 0 || unripe > int64(brief) && l.stock >= max(wanted, int64(l.meanCost)):
		// What is not ripe would have to wait for the new lease.
		return debt, 0, debtDelay
	case l.stock >= wanted+spare*2/3:
		return 0, 0, never
	}
	take = goal - l.stock
	if l.isBudget() {
		take = max(min(take, reach), debt)
	}
	if l.stock >= wanted+max(spare/6, min(spare*2/3, int64(l.meanCost))) {
		return take, 0, time.Duration(horizon) // early, if it can share a call
	}
	return take, 0, 0
}

// due returns from when the lease can use a call to the service, and by when it needs one.
func (l *lease) due(m moment) (at, by time.Duration) {
	if l.inFlight(m) {
		return l.askedAt + maxFlight, l.askedAt + maxFlight
	}
	if _, patience := l.plan(m); patience != never {
		return m.up, m.up + patience
	}
	at = never
	if l.stock >= l.tick() {
		at = l.lookedAt + l.idleAfter()
	}
	if l.turn == turnWanted {
		at = min(at, l.turnAt)
	}
	if reset := (l.windowIndex + 1) * int64(l.serviceWindow().length); l.seen && max(l.level, l.ends) > reset && reset > m.wall {
		at = min(at, m.up+time.Duration(reset-m.wall))
	}
	if at == never {
		return never, never
	}
	at = max(at, m.up+time.Millisecond)
	return at, at + brief
}

func (l *lease) inFlight(m moment) bool { return l.asking && m.up-l.askedAt < maxFlight }

// place records that an order is on its way. If no answer comes, it may or may not have
// been carried out, so each part is assumed to have gone the way that counts more use.
func (l *lease) place(m moment, o *order) {
	l.asking, l.askedAt, l.curious, l.seed = true, m.up, false, 0
	withdrawn := min(l.ahead, o.give)
	l.stock, l.ahead, l.end = l.stock-o.give, l.ahead-withdrawn, l.end-withdrawn
	if l.turn != turnWanted || o.bid {
		l.turn, l.excess = turnNone, 0
	}
}
