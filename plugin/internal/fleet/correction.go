package fleet

import "time"

// correction is a replica's progress in bringing the service's level to the true one.
//
// The service's level is too low when a rate's bucket has stood full, when a new window starts,
// and when Redis has lost data. Only one replica may raise it at a time, or each would add the
// whole gap. So they take a lock: a counter named after the present value of totals.raised,
// which the first replica to add to it holds. Its raise then gives the next lock a new name.
type correction struct {
	state correctionState
	at    time.Duration // when the lock was won, or when to try for it
	// gap is the true level less the service's. excess is what was raised twice.
	gap, excess int64
}

type correctionState uint8

const (
	noCorrection correctionState = iota
	lockWanted
	lockHeld
	// raisedTwice means that two replicas held the lock, as can happen because its counter resets each minute.
	raisedTwice
)

// A lock that is not used within lockLife is lost. A replica that fails to get it tries again after lockRetry.
const lockLife, lockRetry = 2 * time.Second, time.Second

// correctionDelay lets a correction wait to share an RPC while there is little use for other replicas to miss.
func (l *lease) correctionDelay(m moment) time.Duration {
	if l.snapshot.level-l.baseLevel(m) > l.spec.size/16 {
		return 0
	}
	return min(shortDelay, time.Duration(l.spec.size/64))
}

// reviewCorrection decides what a new snapshot calls for. lockIsCurrent means that nobody has raised the level meanwhile.
func (l *lease) reviewCorrection(m moment, o *sentOrder, wonLock, lockIsCurrent bool) {
	c, tolerance := &l.correction, l.kind().tolerance()
	target := min(l.snapshot.level, l.limitLevel(m)+l.kind().maxDebt())
	c.gap = target - l.snapshot.serviceLevel
	// hidden is the use that other replicas cannot see. A level that only lags the clock hides none.
	hidden := target - max(l.snapshot.serviceLevel, l.baseLevel(m))
	switch {
	case wonLock && lockIsCurrent:
		c.state, c.at = lockHeld, m.mono
	case hidden <= tolerance && (o.acquire == 0 || c.gap <= tolerance) && c.gap >= -tolerance:
		if c.state != lockWanted || c.gap <= tolerance {
			c.state = noCorrection
		}
	case c.gap > 0 && (!lockIsCurrent || !o.tryLock):
		c.state, c.at = lockWanted, m.mono
	case hidden > tolerance || c.gap < 0:
		// The lock's holder, or the replicas that leased too much, will probably close the gap first.
		c.state, c.at = lockWanted, m.mono+lockRetry
	}
}
