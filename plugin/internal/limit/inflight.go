package limit

import (
	"math"
	"time"
	"unsafe"

	"github.com/llmlimit/llmlimit/policy"
)

// This file keeps what an account's calls in flight hold. The records are notes: cells
// with a negative key, whose bytes are another record of a bucket's size. So they cost no write of their own,
// and an earlier release that shares the table passes over them.

const (
	// A call counts as in flight in the epoch of its admission and in the next, so that those of a dead worker lapse.
	flightEpoch = 10 * time.Minute
	// longWait is the longest wait that most SDKs sit out.
	longWait = time.Minute
)

const timingKey = -1

func reservedKey(unit policy.Unit) int64 { return timingKey - 1 - 2*int64(unit) }
func riskKey(unit policy.Unit) int64     { return reservedKey(unit) - 1 }

// isTallied is true of the units for which a call can end up using less than it reserved.
func isTallied(unit policy.Unit) bool {
	return unit >= policy.UnitTokens && unit <= policy.UnitOutputTokens || unit == policy.UnitMoney
}

// timing is the note of an account that has calls in flight.
type timing struct {
	// bucketsUntil is how long the account must be kept once they have ended.
	bucketsUntil time.Duration
	// admittedAt is that of the latest, and dueAt is when the last will probably end.
	admittedAt, dueAt time.Duration
}

// noteIn returns a note's record, which is valid until the cells next change, or nil if there is none.
func noteIn[T timing | epochSum](a *record, key int64) *T {
	for i := range a.cells {
		if a.cells[i].key == key {
			return (*T)(unsafe.Pointer(&a.cells[i].bucket))
		}
	}
	return nil
}

// openNote is noteIn, and adds an empty note if need be.
func openNote[T timing | epochSum](a *record, key int64) *T {
	return (*T)(unsafe.Pointer(a.cell(key)))
}

// dropNotes removes those with keys from low to high.
func (a *record) dropNotes(low, high int64) {
	kept := 0
	for i := range a.cells {
		if key := a.cells[i].key; key < low || key > high {
			a.cells[kept] = a.cells[i]
			kept++
		}
	}
	a.cells = a.cells[:kept]
}

func (a *record) timing() timing {
	if t := noteIn[timing](a, timingKey); t != nil {
		return *t
	}
	return timing{}
}

func (a *record) hasTally() bool {
	for i := range a.cells {
		if a.cells[i].key < timingKey {
			return true
		}
	}
	return false
}

func epochOf(t time.Duration) int64 { return int64(t/flightEpoch) + 1 }

// inFlight returns a tally of the calls in flight.
func (a *record) inFlight(key int64, now time.Duration) int64 {
	sum := noteIn[epochSum](a, key)
	if sum == nil {
		return 0
	}
	sum.turnTo(epochOf(now))
	return int64(sum.current + sum.previous)
}

func (a *record) addInFlight(key, amount int64, admittedAt, now time.Duration) {
	if amount == 0 {
		return
	}
	sum := openNote[epochSum](a, key)
	sum.turnTo(epochOf(now))
	sum.add(epochOf(admittedAt), float64(amount))
	if sum.current+sum.previous == 0 {
		a.dropNotes(key, key)
	}
}

// keepUntil returns how long the account must last, given how long its buckets must.
func (a *record) keepUntil(bucketsUntil, now time.Duration) time.Duration {
	busyUntil := now
	switch {
	case len(a.holders) > 0:
		busyUntil = now + slotLife
	case a.hasTally():
		busyUntil = a.timing().admittedAt + 2*flightEpoch
	}
	if busyUntil <= now {
		a.dropNotes(math.MinInt64, timingKey)
		return bucketsUntil
	}
	openNote[timing](a, timingKey).bucketsUntil = bucketsUntil
	return max(bucketsUntil, busyUntil)
}

// untilSettled guesses when the calls in flight will have ended. Those with no
// history are taken to need as long again as they have had.
func (a *record) untilSettled(now time.Duration) time.Duration {
	const shortest, longestGuess, longest = time.Second, 30 * time.Second, 5 * time.Minute
	t := a.timing()
	if t.dueAt > now {
		return min(max(t.dueAt-now, shortest), longest)
	}
	return min(max(now-t.admittedAt, 2*shortest), longestGuess)
}

// enterFlight adds the claim to the account's tallies.
func (c *Reservation) enterFlight(a *record, now time.Duration) {
	c.flying = c.addToTallies(a, 1, now)
	if c.flying {
		t := openNote[timing](a, timingKey)
		t.admittedAt, t.dueAt = max(t.admittedAt, c.admittedAt), max(t.dueAt, c.admittedAt+c.forecast.duration)
	}
}

// addToTallies counts each unit once, by its first meter, and reports whether there is any.
func (c *Reservation) addToTallies(a *record, sign int64, now time.Duration) (added bool) {
	for i := range c.meters {
		m := &c.meters[i]
		isFinal := m.Unit == policy.UnitTokens && c.accounting.Final
		if !isTallied(m.Unit) || isFinal || c.reserved[m.Unit] == 0 || i > 0 && c.meters[i-1].Unit == m.Unit {
			continue
		}
		a.addInFlight(reservedKey(m.Unit), sign*c.reserved[m.Unit], c.admittedAt, now)
		added = true
		if c.risky[m.Unit] {
			a.addInFlight(riskKey(m.Unit), sign*c.risk[m.Unit], c.admittedAt, now)
		}
	}
	return added
}

// considerRate is consider for a bucket. A long wait for refill is only one for the calls in
// flight to settle, if it is their reservations that stand in the way.
func (c *Reservation) considerRate(a *record, m *policy.Meter, wait, span, now time.Duration) (binds bool) {
	behindCalls := false
	if wait > longWait && isTallied(m.Unit) {
		without := wait - c.rate(m).RefillTime(a.inFlight(reservedKey(m.Unit), now))
		if settled := max(without, a.untilSettled(now)); without <= longWait && settled < wait {
			wait, behindCalls = settled, true
		}
	}
	binds = c.consider(m, wait, span)
	if binds {
		c.behindCalls = behindCalls
	}
	return binds
}
