package limit

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/state"
	"github.com/llmlimit/llmlimit/policy"
)

// This file keeps what an account's calls in flight hold. The records are notes: cells
// with a negative key, whose bytes are not a bucket. So they cost no write of their own,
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

func (a *account) note(key int64) []byte {
	for i := range a.cells {
		if a.cells[i].key == key {
			return state.Bytes(&a.cells[i].bucket)
		}
	}
	return nil
}

func (a *account) setNote(key int64, record []byte) { copy(state.Bytes(a.cell(key)), record) }

func (a *account) dropNotes(unwanted func(key int64) bool) {
	a.cells = slices.DeleteFunc(a.cells, func(c cell) bool { return c.key < 0 && unwanted(c.key) })
}

func (a *account) timing() (t timing) {
	state.Decode(&t, a.note(timingKey))
	return t
}

func (a *account) tally(key int64, now time.Duration) (sum epochSum) {
	state.Decode(&sum, a.note(key))
	sum.turnTo(int64(now/flightEpoch) + 1)
	return sum
}

// inFlight returns a tally of the calls in flight.
func (a *account) inFlight(key int64, now time.Duration) int64 {
	sum := a.tally(key, now)
	return int64(sum.current + sum.previous)
}

func (a *account) addInFlight(key, amount int64, admittedAt, now time.Duration) {
	if amount == 0 {
		return
	}
	sum := a.tally(key, now)
	if sum.add(int64(admittedAt/flightEpoch)+1, float64(amount)); sum.current+sum.previous > 0 {
		a.setNote(key, state.Bytes(&sum))
	} else {
		a.dropNotes(func(other int64) bool { return other == key })
	}
}

// keepUntil returns how long the account must last, given how long its buckets must.
func (a *account) keepUntil(bucketsUntil, now time.Duration) time.Duration {
	t, busyUntil := a.timing(), now
	switch {
	case len(a.holders) > 0:
		busyUntil = now + slotLife
	case slices.ContainsFunc(a.cells, func(c cell) bool { return c.key < timingKey }):
		busyUntil = t.admittedAt + 2*flightEpoch
	}
	if busyUntil <= now {
		a.dropNotes(func(int64) bool { return true })
		return bucketsUntil
	}
	t.bucketsUntil = bucketsUntil
	a.setNote(timingKey, state.Bytes(&t))
	return max(bucketsUntil, busyUntil)
}

// untilSettled guesses when the calls in flight will have ended. Those with no
// history are taken to need as long again as they have had.
func (a *account) untilSettled(now time.Duration) time.Duration {
	const shortest, longestGuess, longest = time.Second, 30 * time.Second, 5 * time.Minute
	t := a.timing()
	if t.dueAt > now {
		return min(max(t.dueAt-now, shortest), longest)
	}
	return min(max(now-t.admittedAt, 2*shortest), longestGuess)
}

// enterFlight adds the claim to the account's tallies.
func (c *Claim) enterFlight(a *account, now time.Duration) {
	if c.flying = c.addToTallies(a, 1, now); c.flying {
		t := a.timing()
		t.admittedAt, t.dueAt = max(t.admittedAt, c.admittedAt), max(t.dueAt, c.admittedAt+c.forecast.duration)
		a.setNote(timingKey, state.Bytes(&t))
	}
}

// addToTallies counts each unit once, by its first meter, and reports whether there is any.
func (c *Claim) addToTallies(a *account, sign int64, now time.Duration) (added bool) {
	for i := range c.meters {
		m := &c.meters[i]
		isFinal := m.Unit == policy.UnitTokens && c.accounting.Final
		if !isTallied(m.Unit) || isFinal || c.reserved[m.Unit] == 0 || i > 0 && c.meters[i-1].Unit == m.Unit {
			continue
		}
		a.addInFlight(reservedKey(m.Unit), sign*c.reserved[m.Unit], c.admittedAt, now)
		if added = true; c.risky {
			a.addInFlight(riskKey(m.Unit), sign*c.risk[m.Unit], c.admittedAt, now)
		}
	}
	return added
}

// considerRate is consider for a bucket. A long wait for refill is only one for the calls in
// flight to settle, if it is their reservations that stand in the way.
func (c *Claim) considerRate(a *account, m *policy.Meter, wait, span, now time.Duration) (binds bool) {
	behindCalls := false
	if wait > longWait && isTallied(m.Unit) {
		without := wait - c.rate(m).Span(a.inFlight(reservedKey(m.Unit), now))
		if settled := max(without, a.untilSettled(now)); without <= longWait && settled < wait {
			wait, behindCalls = settled, true
		}
	}
	if binds = c.consider(m, wait, span); binds {
		c.behindCalls = behindCalls
	}
	return binds
}
