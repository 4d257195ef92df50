// Package bucket is the arithmetic of a continuously refilled bucket.
//
// It is pure: time is an argument, given as a duration on a monotonic clock.
// It imports nothing of this module.
package bucket

import (
	"math"
	"math/bits"
	"time"
)

const (
	// scale is the parts into which a unit is divided, so that refill stays exact in integers.
	scale = 1_000_000
	// MaxUnits bounds every amount and cost, which keeps sums of a few of them inside an int64.
	MaxUnits = 1_000_000_000_000
	// Forever is a wait that never ends. Two of them can be added safely.
	Forever = time.Duration(math.MaxInt64 / 4)
	// skew is how far one worker's reading of the clock may lag another's.
	skew = time.Second
)

// Rate is a bucket's size and speed.
type Rate struct {
	// Amount units come back in every Window. Both are positive.
	Amount int64
	Window time.Duration
	// Burst is the most that the bucket holds.
	Burst int64
	// DoubleDebt lets debt reach twice MaxDebt, for an owner that applies the cap itself.
	DoubleDebt bool
	// Keeps is how much use is remembered in any case, for a rate that a higher one will follow.
	Keeps int64
}

// RefillTime returns how long the given units take to come back.
func (r Rate) RefillTime(units int64) time.Duration { return r.refillTimeOfParts(parts(units)) }

// refillTimeOfParts rounds up, so that whoever waits it out finds room.
func (r Rate) refillTimeOfParts(level int64) time.Duration {
	if level < 0 {
		return -time.Duration(mulDiv(-level, int64(r.Window), r.Amount*scale, false))
	}
	return time.Duration(mulDiv(level, int64(r.Window), r.Amount*scale, true))
}

// MaxDebt bounds debt, so that one absurd usage figure cannot lock a key for
// good: ten windows, but no more than an hour unless one window is longer.
func (r Rate) MaxDebt() int64 { return r.Amount * int64(min(10, max(1, time.Hour/r.Window))) }

func (r Rate) ceiling() int64 {
	debt := parts(r.MaxDebt())
	if r.DoubleDebt {
		debt *= 2
	}
	return max(parts(r.Burst)+debt, parts(r.Keeps))
}

// Bucket records use, not balance, so that it stays right when its Rate
// changes. The zero Bucket is full. It is stored in shared data as it is.
type Bucket struct {
	used   int64         // in parts of a unit; above Burst it is debt
	at     time.Duration // when used was last brought up to date
	fullAt time.Duration // when the bucket was last found full
}

// advance returns the bucket as it is at now.
func (b Bucket) advance(r Rate, now time.Duration) Bucket {
	if now < b.at-skew { // the clock stepped back: carry on from the new time
		b.at, b.fullAt = now, min(b.fullAt, now)
	}
	b.used = min(b.used, r.ceiling())
	if now > b.at {
		if b.used > 0 {
			b.used -= mulDiv(int64(now-b.at), r.Amount*scale, int64(r.Window), false)
		}
		b.at = now
	}
	if b.used <= 0 {
		b.used, b.fullAt = 0, b.at
	}
	return b
}

// Wait returns how long until cost fits. If it fits now the result is not
// positive, and tells how much refill time is to spare. A cost above Burst
// fits when the bucket is full.
func (b Bucket) Wait(r Rate, now time.Duration, cost int64) time.Duration {
	return r.refillTimeOfParts(b.advance(r, now).used + parts(min(cost, r.Burst)) - parts(r.Burst))
}

// Remaining returns the whole units that are left.
func (b Bucket) Remaining(r Rate, now time.Duration) int64 {
	return max(0, parts(r.Burst)-b.advance(r, now).used) / scale
}

// UntilFull returns how long the bucket needs to fill.
func (b Bucket) UntilFull(r Rate, now time.Duration) time.Duration {
	return r.refillTimeOfParts(b.advance(r, now).used)
}

// Used returns the units in use, with their fraction.
func (b Bucket) Used(r Rate, now time.Duration) float64 {
	return float64(b.advance(r, now).used) / scale
}

// UpdatedAt returns the time of the last change.
func (b Bucket) UpdatedAt() time.Duration { return b.at }

// FullSince reports whether the bucket has been full at some time after then.
func (b Bucket) FullSince(r Rate, now, then time.Duration) bool {
	return b.advance(r, now).fullAt > then
}

// Take charges cost whether or not it fits, and returns the time to give to Refund.
func (b *Bucket) Take(r Rate, now time.Duration, cost int64) time.Duration {
	*b = b.advance(r, now)
	b.used = min(b.used+parts(cost), r.ceiling())
	return b.at
}

// Refund gives back units that were taken at takenAt. If the bucket has been
// full since then, refill has returned them already.
func (b *Bucket) Refund(r Rate, now, takenAt time.Duration, units int64) {
	*b = b.advance(r, now)
	if b.fullAt <= takenAt {
		b.used = max(0, b.used-parts(units))
	}
}

// Set replaces the units in use, for a bucket that follows someone else's.
func (b *Bucket) Set(r Rate, now time.Duration, used float64) {
	*b = b.advance(r, now)
	b.used = int64(min(max(used, 0)*scale, float64(r.ceiling())))
}

// ForgivenPart returns the part of a debt that a change of a rate's Amount forgives: a raise by half forgives half.
func ForgivenPart(before, after int64) float64 {
	return min(max(float64(after-before)/float64(max(before, 1)), 0), 1)
}

func parts(units int64) int64 { return min(max(units, 0), MaxUnits) * scale }

// mulDiv returns a*b/c, at most Forever, for a and b >= 0 and c > 0.
func mulDiv(a, b, c int64, roundUp bool) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(c) {
		return int64(Forever)
	}
	quotient, remainder := bits.Div64(high, low, uint64(c))
	if quotient >= uint64(Forever) {
		return int64(Forever)
	}
	if roundUp && remainder > 0 {
		quotient++
	}
	return int64(quotient)
}
