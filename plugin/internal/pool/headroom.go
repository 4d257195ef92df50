package pool

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
)

const (
	// Figures older than this say nothing, as any bucket has refilled.
	figuresLife = time.Minute
	// The margin starts at leastMargin, doubles with each refusal up to mostMargin, and halves in each marginHalfLife.
	leastMargin, mostMargin, marginHalfLife = 200 * time.Millisecond, 15 * time.Second, time.Minute
)

// headroom follows an upstream's own buckets from its limit headers.
//
// Say that a call left at 0 s, and its answer says that 1,000 of 60,000 tokens a minute were left. By 2 s
// another 2,000 have come back, and this proxy has sent calls for 2,500. So 500 are left now.
type headroom struct {
	meters [wire.NumMeters]meter
	// number is that of the call whose answer gave the figures, which left at sentAt.
	number uint64
	sentAt time.Duration
	// margin is the refill to leave unused, for what other replicas and consumers take unseen. It was set at marginAt.
	margin, marginAt time.Duration
}

type meter struct {
	// limit is 0 unless the headers give this meter. rate is in units a second.
	limit, remaining, rate float64
	// total is the cost of all calls sent, and counted the part of it that remaining allows for.
	total, counted float64
}

func (h *headroom) known(now time.Duration) bool { return h.number != 0 && now-h.sentAt < figuresLife }

func (h *headroom) send(cost pace.Amounts) (totals [wire.NumMeters]float64) {
	for i := range h.meters {
		h.meters[i].total += float64(cost[i])
		totals[i] = h.meters[i].total
	}
	return totals
}

// read takes in an answer's figures, unless a later call's have come already.
func (h *headroom) read(s *sending, limits *wire.Limits) {
	if s.number < h.number {
		return
	}
	for i := range wire.NumMeters {
		if r, m := &limits[i], &h.meters[i]; pace.Stated(limits, i) {
			m.limit, m.remaining, m.counted = float64(r.Limit), float64(r.Remaining), s.totals[i]
			m.rate = m.limit / cmp.Or(r.Window, time.Minute).Seconds()
			h.number, h.sentAt = s.number, s.at
		}
	}
}

func (h *headroom) marginNow(now time.Duration) time.Duration {
	return max(h.margin>>min((now-h.marginAt)/marginHalfLife, 32), leastMargin)
}

// wait returns how long until a cost fits with the margin to spare, and the share that is left of the fullest meter.
func (h *headroom) wait(cost pace.Amounts, now time.Duration) (wait time.Duration, left float64) {
	left = 1
	for i := range h.meters {
		m := &h.meters[i]
		if m.limit == 0 || cost[i] == 0 {
			continue
		}
		level := min(m.limit, m.remaining+m.rate*(now-h.sentAt).Seconds()) - (m.total - m.counted)
		needed := float64(cost[i])
		if wire.Meter(i) != wire.MeterRequests {
			needed *= 1.15 // tokens are only an estimate
		}
		needed = min(needed+m.rate*h.marginNow(now).Seconds(), m.limit)
		wait, left = max(wait, time.Duration(min((needed-level)/m.rate, longestRest.Seconds())*float64(time.Second))), min(left, level/m.limit)
	}
	return wait, max(left, 0)
}

// refused widens the margin if the figures explain a refusal, and reports whether they do.
func (h *headroom) refused(cost pace.Amounts, now time.Duration) (explained bool) {
	if !h.known(now) {
		return false
	}
	for i := range h.meters {
		explained = explained || h.meters[i].limit > 0 && h.meters[i].remaining < 1.25*float64(cost[i])
	}
	if explained && now-h.marginAt > leastMargin { // the calls of one wave count once
		h.margin, h.marginAt = min(2*h.marginNow(now), mostMargin), now
	}
	return explained
}
