package limit

import (
	"math"
	"time"
	"unsafe"

	"github.com/llmlimit/llmlimit/policy"
)

// This file keeps what a record's calls in flight have reserved. The figures are notes: cells with a
// negative key, whose bytes are another struct of a bucket's size. So they cost no write of their own,
// and an earlier release that shares the table ignores them.

const (
	// A call counts as in flight in the epoch of its admission and in the next, so that those of a dead worker lapse.
	flightEpoch = 10 * time.Minute
	// slotLife is how long an untouched record with open slots is kept.
	slotLife = 24 * time.Hour
)

// The keys of the notes: one timing, and for each unit an epochSum of what is reserved and one of what is at risk.
const timingKey = -1

func reservedKey(unit policy.Unit) int64 { return timingKey - 1 - 2*int64(unit) }
func riskKey(unit policy.Unit) int64     { return reservedKey(unit) - 1 }

// isRefundable is true of the units of which a call can end up using less than it reserved.
func isRefundable(unit policy.Unit) bool {
	return unit >= policy.UnitTokens && unit <= policy.UnitOutputTokens || unit == policy.UnitMoney
}

// timing is the note of a record that has calls in flight.
type timing struct {
	// bucketsUntil is how long the record must be kept once they have ended.
	bucketsUntil time.Duration
	// admittedAt is that of the latest, and dueAt is when the last will probably end.
	admittedAt, dueAt time.Duration
}

// overlay is a struct of a bucket's size.
type overlay interface {
	timing | epochSum | budgetUse | labelPart
}

// note returns a copy of a note, which is zero if there is none.
func note[T overlay](r *record, key int64) (n T) {
	if b := r.find(key); b != nil {
		return *(*T)(unsafe.Pointer(b))
	}
	return n
}

// openNote returns a note to change, which is valid until the cells next change.
func openNote[T overlay](r *record, key int64) *T { return (*T)(unsafe.Pointer(r.open(key))) }

// dropNotes removes those with keys from low to high.
func (r *record) dropNotes(low, high int64) {
	kept := r.cells[:0]
	for i := range r.cells {
		if key := r.cells[i].key; key < low || key > high {
			kept = append(kept, r.cells[i])
		}
	}
	r.cells = kept
}

func (r *record) timing() timing { return note[timing](r, timingKey) }

func (r *record) hasCallsInFlight() bool {
	for i := range r.cells {
		if r.cells[i].key < timingKey {
			return true
		}
	}
	return false
}

func flightEpochOf(t time.Duration) int64 { return int64(t/flightEpoch) + 1 }

// inFlight returns a sum over the calls in flight.
func (r *record) inFlight(key int64, now time.Duration) int64 {
	sum := note[epochSum](r, key)
	sum.advanceTo(flightEpochOf(now))
	return int64(sum.current + sum.previous)
}

func (r *record) addInFlight(key, amount int64, admittedAt, now time.Duration) {
	if amount == 0 {
		return
	}
	sum := openNote[epochSum](r, key)
	sum.advanceTo(flightEpochOf(now))
	sum.add(flightEpochOf(admittedAt), float64(amount))
	if sum.current+sum.previous == 0 {
		r.dropNotes(key, key)
	}
}

// keepUntil returns how long the record must last, given how long its buckets must, and notes the latter.
func (r *record) keepUntil(bucketsUntil, now time.Duration) time.Duration {
	busyUntil := now
	switch {
	case len(r.holders) > 0:
		busyUntil = now + slotLife
	case r.hasCallsInFlight():
		busyUntil = r.timing().admittedAt + 2*flightEpoch
	}
	if busyUntil <= now {
		r.dropNotes(math.MinInt64, timingKey)
		return bucketsUntil
	}
	openNote[timing](r, timingKey).bucketsUntil = bucketsUntil
	return max(bucketsUntil, busyUntil)
}

// untilSettled guesses when the calls in flight will have ended. Those with no
// history are taken to need as long again as they have had.
func (r *record) untilSettled(now time.Duration) time.Duration {
	const shortest, longestGuess, longest = time.Second, 30 * time.Second, 5 * time.Minute
	t := r.timing()
	if t.dueAt > now {
		return min(max(t.dueAt-now, shortest), longest)
	}
	return min(max(now-t.admittedAt, 2*shortest), longestGuess)
}

// epochSum is a sum over the present epoch and the one before. Older parts lapse.
type epochSum struct {
	epoch             int64
	current, previous float64
}

func (s *epochSum) advanceTo(epoch int64) {
	switch {
	case epoch == s.epoch+1:
		*s = epochSum{epoch: epoch, previous: s.current}
	case epoch != s.epoch && epoch != s.epoch-1: // if it is one behind, another worker has read the clock later
		*s = epochSum{epoch: epoch}
	}
}

// add changes an epoch's part, unless that has lapsed.
func (s *epochSum) add(epoch int64, amount float64) {
	switch epoch {
	case s.epoch:
		s.current = larger(s.current+amount, 0)
	case s.epoch - 1:
		s.previous = larger(s.previous+amount, 0)
	}
}
