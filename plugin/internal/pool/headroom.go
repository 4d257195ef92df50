package pool

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
)

const (
	// The margin starts at leastMargin, doubles with each refusal up to mostMargin, and halves in each marginHalfLife.
	leastMargin, mostMargin, marginHalfLife = 200 * time.Millisecond, 15 * time.Second, time.Minute
	// tokenError is how far above its estimate a call's true count of tokens may be.
	tokenError = 1.15
	// mostDoublings takes a minute down to a second.
	mostDoublings = 6
	// largestFigure keeps sums of corrections exact to a unit.
	largestFigure = 1e12
)

// headroom keeps a copy of each of an upstream's buckets, and corrects it by the limit headers.
//
// Say that the copy had 1,000 tokens left once a call had gone, and the call's answer says that 800 were.
// Then the copy loses 200, however long the answer took, and whatever has been sent since.
type headroom struct {
	meters [wire.NumMeters]meter
	// at is the time of the meters' levels.
	at time.Duration
	// number is that of the latest call whose answer gave figures.
	number uint64
	// margin is the refill to leave unused, for what other replicas and consumers take unseen. It was set at marginAt.
	margin, marginAt time.Duration
}

type meter struct {
	// limit is 0 unless the headers give this meter. rate is in units a second.
	limit, level, rate float64
	// corrected is the sum of all corrections, so that none is made twice.
	corrected float64
	// doublings raise the rate of a bucket that refills far sooner than its headers say, as one for each second does.
	doublings uint64
}

// figures is what a refusal's limit headers say of the room for its call.
type figures uint8

const (
	showNothing figures = iota
	showRoom
	showSpent
)

func (h *headroom) advance(now time.Duration) {
	for i := range h.meters {
		m := &h.meters[i]
		m.level = min(m.level+m.rate*max(now-h.at, 0).Seconds(), m.limit)
	}
	h.at = max(h.at, now)
}

// send takes a call's cost, and returns the levels as they would be with no corrections.
func (h *headroom) send(cost pace.Amounts, now time.Duration) (levels [wire.NumMeters]float64) {
	h.advance(now)
	for i := range h.meters {
		m := &h.meters[i]
		m.level -= float64(cost[i])
		if m.limit > 0 { // refused calls take nothing, so they must not run up a long debt
			m.level = max(m.level, -m.limit)
		}
		levels[i] = m.level - m.corrected
	}
	return levels
}

// read takes in an answer's figures, unless a later call's have come already.
func (h *headroom) read(s *sending, limits *wire.Limits, served bool, now time.Duration) {
	if s.number < h.number {
		return
	}
	h.advance(now)
	for i := range wire.NumMeters {
		if !pace.Stated(limits, i) {
			continue
		}
		r, m := &limits[i], &h.meters[i]
		isNew := m.limit == 0
		correction := min(float64(r.Remaining), largestFigure) - s.levels[i] - m.corrected
		if served && !isNew && correction >= m.limit/3 {
			m.doublings = min(m.doublings+1, mostDoublings)
		}
		m.limit, m.rate, h.number = min(float64(r.Limit), largestFigure), refillRate(r, m.doublings), s.number
		m.level, m.corrected = m.level+correction, m.corrected+correction
		if isNew { // the copy has had no refill so far
			m.level += m.rate * (now - s.at).Seconds()
		}
		m.level = min(max(m.level, -m.limit), m.limit)
	}
}

// refillRate goes by the time until the bucket is full, where that shows a limit for less than its stated window.
func refillRate(r *wire.Reading, doublings uint64) float64 {
	rate := float64(r.Limit) * float64(uint64(1)<<doublings) / cmp.Or(r.Window, time.Minute).Seconds()
	if r.Refills && r.Reset > 0 {
		rate = max(rate, float64(max(r.Limit-r.Remaining-r.Rounding-1, 1))/(r.Reset+r.ResetPrecision).Seconds())
	}
	return rate
}

// readRefusal is read for a call that failed. Where the copy is more than half full, figures that
// show a spent limit are taken for one backend's, until the upstream has had to rest.
func (h *headroom) readRefusal(s *sending, limits *wire.Limits, rested bool, now time.Duration) figures {
	shown := showNothing
	for i := range wire.NumMeters {
		switch r := &limits[i]; {
		case !pace.Stated(limits, i):
		case float64(r.Remaining-r.Rounding/2) < max(tokenError*float64(s.cost[i]), 1):
			shown = showSpent
		case shown == showNothing:
			shown = showRoom
		}
	}
	if _, left := h.wait(s.cost, now); shown == showSpent && h.number != 0 && left > 0.5 && !rested {
		return showRoom
	}
	h.read(s, limits, false, now)
	if shown == showSpent && !rested { // the refusals until a call is served again count once
		h.margin, h.marginAt = min(2*h.marginNow(now), mostMargin), now
		for i := range h.meters {
			h.meters[i].doublings -= min(h.meters[i].doublings, 1)
		}
	}
	return shown
}

func (h *headroom) marginNow(now time.Duration) time.Duration {
	return max(h.margin>>min(max(now-h.marginAt, 0)/marginHalfLife, 32), leastMargin)
}

// wait returns how long until a cost fits with the margin to spare, and the share that is left of the fullest meter.
func (h *headroom) wait(cost pace.Amounts, now time.Duration) (wait time.Duration, left float64) {
	h.advance(now)
	left = 1
	for i := range h.meters {
		m := &h.meters[i]
		if m.limit == 0 {
			continue
		}
		needed := float64(cost[i])
		if wire.Meter(i) != wire.MeterRequests {
			needed *= tokenError
		}
		needed = min(needed+m.rate*h.marginNow(now).Seconds(), m.limit)
		seconds := min(max(needed-m.level, 0)/m.rate, longestWait.Seconds())
		wait, left = max(wait, time.Duration(seconds*float64(time.Second))), min(left, m.level/m.limit)
	}
	return wait, max(left, 0)
}
