package provider

import (
	"math"
	"time"
)

// slack absorbs rounding, so that a call made exactly on time fits.
const slack = 1e-6

// bucket allows size in each window. Size 0 is no limit.
type bucket struct {
	size   float64
	window time.Duration
	kind   Window
	now    time.Time
	used   float64 // above size while in debt
	// charges are those still inside a sliding window, oldest first.
	charges []charge
	// reduced means that a refund or a lower limit has cut used since the window was last empty.
	reduced bool
}

type charge struct {
	at     time.Time
	amount float64
}

func (b *bucket) limited() bool { return b.size > 0 }

func (b *bucket) remaining() int64 { return int64(max(0, b.size-b.used) + slack) }

// advance gives back what has become free, less the share that an unseen consumer takes.
func (b *bucket) advance(now time.Time, unseen float64) {
	since := b.now
	b.now = now
	switch b.kind {
	case FixedWindow:
		if start := now.Truncate(b.window); start.After(since) {
			b.used, since = 0, start
		}
	case SlidingWindow:
		for len(b.charges) > 0 && now.Sub(b.charges[0].at) >= b.window {
			b.used, b.charges = b.used-b.charges[0].amount, b.charges[1:]
		}
		if len(b.charges) == 0 {
			b.used, b.reduced = 0, false
		}
	default:
		refill := b.size * (1 - unseen) * float64(now.Sub(since)) / float64(b.window)
		b.used = min(max(0, b.used-refill), max(b.used, b.size))
		return
	}
	if taken := b.size * unseen * float64(min(now.Sub(since), b.window)) / float64(b.window); taken > 0 {
		b.charge(min(taken, max(0, b.size-b.used)))
	}
}

func (b *bucket) charge(amount float64) {
	amount = max(amount, -b.used)
	b.used += amount
	b.reduced = b.reduced || amount < 0
	if b.kind == SlidingWindow && amount != 0 {
		b.charges = append(b.charges, charge{b.now, amount})
	}
}

// spend uses up a share of a new bucket, as if evenly over the past window.
func (b *bucket) spend(share float64) {
	const steps = 60
	b.used = b.size * share
	if b.kind != SlidingWindow || b.used == 0 {
		return
	}
	for i := range time.Duration(steps) {
		b.charges = append(b.charges, charge{b.now.Add(b.window*(i+1)/steps - b.window), b.used / steps})
	}
}

// timeFor returns how long the bucket takes to give back an amount.
func (b *bucket) timeFor(amount float64) time.Duration {
	switch {
	case amount <= 0:
		return 0
	case b.kind == FixedWindow:
		return b.now.Truncate(b.window).Add(b.window).Sub(b.now)
	case b.kind == SlidingWindow:
		for _, c := range b.charges {
			amount -= c.amount
			if amount <= slack {
				return c.at.Add(b.window).Sub(b.now)
			}
		}
		return b.window
	}
	return time.Duration(math.Ceil(amount / b.size * float64(b.window)))
}

// untilFull is in every response's headers, so where it can it avoids timeFor's walk through all the charges.
func (b *bucket) untilFull() time.Duration {
	last := len(b.charges) - 1
	if last < 0 || b.reduced || b.charges[last].amount <= slack {
		return b.timeFor(b.used)
	}
	return b.charges[last].at.Add(b.window).Sub(b.now)
}
