package fleet

import "time"

// change is a rate's new figure, on its way to the service.
//
// A level is a time, so left alone it would keep the part of the bucket that is used,
// and raising a spent limit would free nothing. To keep the units that are used instead,
// the first replica to bid on a counter named after the two figures moves the level.
type change struct {
	// former is the amount before, or 0 if nothing is pending.
	former    int64
	changedAt time.Duration
}

// noteChange is called before the lease gets new terms. A policy may give one key
// different figures from call to call, and that must not cost a call to the service each time.
func (l *lease) noteChange(m moment, amount int64) {
	if l.amount != amount && l.former == 0 && l.level-m.wall > l.tolerance() && (l.changedAt == 0 || m.up-l.changedAt > time.Minute) {
		l.former, l.changedAt = l.amount, m.up
	}
}

// changeName tells one pair of figures from another.
func (l *lease) changeName() int64 { return (l.former*1_000_003 ^ l.amount) & (1<<48 - 1) }

// applyChange puts the difference in the winner's stock, from where it reaches the service like any other.
func (l *lease) applyChange(m moment, won bool) {
	if used := float64(l.level - m.wall); won && used > 0 && l.former > 0 {
		l.spend(m, int64(min(used*float64(l.former)/float64(l.amount), float64(maxAmount))-used))
	}
	l.former = 0
}
