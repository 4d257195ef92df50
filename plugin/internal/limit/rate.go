package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

// longWait is the longest wait that most SDKs sit out.
const longWait = time.Minute

// rateCounter is a bucket in this proxy's shared data.
type rateCounter struct {
	record *record
	meter  *policy.Meter
	rate   bucket.Rate
	// takenAt is by the bucket's clock, which another worker may have moved past ours.
	takenAt time.Duration
	// owesNothing means that the call may empty the bucket, but adds no debt: a higher override had allowed it.
	owesNothing bool
}

func (c *rateCounter) bucketRate() bucket.Rate { return c.rate }

// rateOf returns a meter's bucket, with the provider's short enforcement window if it has one.
func rateOf(m *policy.Meter, count policy.Count, a *policy.Accounting) bucket.Rate {
	r := bucket.Rate{Amount: m.Amount, Window: m.Window, Burst: m.Burst}
	r.DoubleDebt = m.Unit == policy.UnitTokens && count != policy.CountProvider
	if r.Burst > 0 {
		return r
	}
	r.Burst = m.Amount
	var enforcedOver time.Duration
	switch m.Unit {
	case policy.UnitRequests:
		enforcedOver = a.RequestBurst
	case policy.UnitTokens, policy.UnitInputTokens, policy.UnitOutputTokens:
		enforcedOver = a.TokenBurst
	}
	if enforcedOver > 0 && m.Window == time.Minute {
		r.Burst = max(1, m.Amount*enforcedOver.Milliseconds()/m.Window.Milliseconds())
	}
	return r
}

func (c *rateCounter) check(a amount, now time.Duration) finding {
	return c.findingOf(c.record.bucket(c.meter).Wait(c.rate, now, a.needed), a, now)
}

// findingOf shortens a long wait for refill if it is only the reservations of calls in flight
// that stand in the way. Those calls will probably refund most of it when they end.
func (c *rateCounter) findingOf(wait time.Duration, a amount, now time.Duration) finding {
	f := finding{meter: c.meter, wait: wait, refillTime: c.rate.RefillTime(capped(c.meter, a.needed))}
	if wait > longWait && isRefundable(c.meter.Unit) {
		without := wait - c.rate.RefillTime(c.record.inFlight(reservedKey(c.meter.Unit), now))
		if settled := max(without, c.record.untilSettled(now)); without <= longWait && settled < wait {
			f.wait, f.cause = settled, causeInFlight
		}
	}
	return f
}

func (c *rateCounter) take(a amount, _ bool, now time.Duration) bool {
	c.takenAt = c.record.open(keyOf(c.meter)).Take(c.rate, now, a.reserved)
	return true
}

func (c *rateCounter) settle(a amount, cost int64, now time.Duration) {
	extra := cost - a.reserved
	if extra == 0 {
		return
	}
	b := c.record.open(keyOf(c.meter))
	if extra < 0 {
		b.Refund(c.rate, now, c.takenAt, -extra)
		return
	}
	// The cap on debt is there for absurd figures. It must not forgive what the limit chose not to reserve.
	if c.rate.DoubleDebt {
		underCap := c.rate.Burst + c.rate.MaxDebt() - int64(b.Used(c.rate, now))
		extra = min(extra, max(underCap, a.risked))
	}
	if c.owesNothing {
		extra = min(extra, b.Remaining(c.rate, now))
	}
	b.Take(c.rate, now, extra)
}

func (c *rateCounter) level(now time.Duration) (remaining int64, untilFull time.Duration, known bool) {
	return c.levelAfterRefund(0, now)
}

func (c *rateCounter) levelAfterRefund(refund int64, now time.Duration) (remaining int64, untilFull time.Duration, known bool) {
	if c.meter.Amount == 0 {
		return 0, -1, true
	}
	b := c.record.bucket(c.meter)
	if refund > 0 {
		b.Refund(c.rate, now, c.takenAt, refund)
	}
	return b.Remaining(c.rate, now), b.UntilFull(c.rate, now), true
}
