package fleet

import "time"

const (
	// A budget that is all leased counts as spent once finished calls have used 95% of it.
	// What a dead replica held will never be reported, so it also does once no call has
	// ended for abandonedAfter, which is longer than providers let a call run.
	abandonedAfter = time.Hour
	// Until then calls are held, and the service is asked at this interval how things stand.
	contestedPoll = 200 * time.Millisecond
	// retrySoon is the wait where nobody knows a better one.
	retrySoon = 2 * time.Second
	// longestGuess bounds the wait for other replicas' calls to end.
	longestGuess = 30 * time.Second
)

// assess decides a call of the given cost.
func (d *LeaseUse) assess(l *lease, m moment, cost int64) Outlook {
	d.observe(l, m)
	// An estimate never makes a call impossible: it needs at most a full bucket, or the last of a budget.
	usable, free, need := l.usable(m), l.free(m), min(cost, l.depth)
	if l.isBudget() && free <= 0 {
		need = 1
	}
	rounding := time.Duration(2 * l.tick()) // a lease, and a correction of the level
	switch {
	case usable >= need || usable+l.credit(m) >= cost:
		return Outlook{Wait: -time.Duration(max(usable-need+max(free, 0), 0))}
	case l.stock >= need && !l.isBudget():
		return Outlook{Verdict: Exhausted, Wait: time.Duration(l.end-l.limitLevel(m)-(l.stock-need)) + rounding}
	}
	f := d.fleet
	down := f.service.health >= healthSlow || l.inFlight(m) && m.up-l.askedAt >= f.config.Timeout
	if l.isBudget() && free <= 0 {
		return l.assessEmpty(m, down || d.Impatient)
	}
	short := time.Duration(need - l.stock - free)
	switch age := m.up - l.seenAt; {
	case down && f.config.Refuse:
		return Outlook{Verdict: Unavailable, Wait: retrySoon}
	case down || d.Impatient:
		return l.assessAlone(m, need)
	case short <= 0 || l.isBudget() || !l.seen:
		return Outlook{Verdict: Pending, ask: true}
	case age > l.horizon() || l.former != 0 || l.quiet() && age > brief: // others may have given some back, or taken more
		return Outlook{Verdict: Pending, look: true}
	default:
		return Outlook{Verdict: Exhausted, Wait: short + rounding, look: age > l.horizon()/2}
	}
}

// assessEmpty decides for a budget that is all leased. Part of it may be held by
// calls in flight or by other replicas, and a caller must not give up over that.
func (l *lease) assessEmpty(m moment, impatient bool) Outlook {
	age := m.up - l.seenAt
	gone := l.spent+l.unreported >= l.depth-l.depth/20
	if gone || l.seenAt-l.emptyAt >= abandonedAfter {
		// Only a call's refund or a replica's return can bring any back.
		return Outlook{Verdict: Spent, Wait: time.Duration(l.ends - m.wall), look: age > l.horizon()/2}
	}
	if impatient { // those calls are taken to need as long again as they have had
		return Outlook{Verdict: Exhausted, Wait: min(max(m.up-l.emptyAt, retrySoon), longestGuess), look: age > contestedPoll}
	}
	return Outlook{Verdict: Pending, look: age > contestedPoll}
}

// assessAlone decides by the replica's share.
func (l *lease) assessAlone(m moment, need int64) Outlook {
	over := l.aloneLevel(m) - l.limitLevel(m)
	switch {
	case l.isBudget() && over >= 0:
		return Outlook{Verdict: Exhausted, Wait: retrySoon, ask: true}
	case l.isBudget():
		return Outlook{unleased: true}
	}
	wait := time.Duration(over + min(l.scaled(need-max(l.stock, 0)), l.depth))
	if wait > 0 {
		return Outlook{Verdict: Exhausted, Wait: wait}
	}
	return Outlook{Wait: wait, unleased: true}
}
