package fleet

import (
	"math"
	"time"
)

// demand is what calls have lately asked of a lease, whether or not they got it.
type demand struct {
	// calls decays over the horizon, and so is about the number of calls in one.
	calls, meanCost      float64
	busySince, countedAt time.Duration
	activeAt             time.Duration // when a call last asked, or is expected back
	refunded             float64       // the mean fraction of a reservation that is given back; may be negative
	refusals             int64         // since a call last passed
	held                 int64         // the cost of the calls that are held for stock
	heldAt               time.Duration
}

// fewCalls is how many calls can come close together by chance.
const fewCalls = 3

func (d *demand) count(m moment, cost int64, horizon time.Duration) {
	if m.mono-d.countedAt > time.Minute {
		d.refusals = 0
	}
	d.calls = d.calls*math.Exp(-float64(m.mono-d.countedAt)/float64(horizon)) + 1
	if d.calls < 1.5 {
		d.busySince = m.mono
	}
	d.meanCost += (float64(cost) - d.meanCost) / min(d.calls, 16)
	d.countedAt = max(d.countedAt, m.mono)
}

func (d *demand) noteRefund(reserved, cost int64) {
	const maxOverrun = 8
	d.refunded += (max(float64(reserved-cost)/max(d.meanCost, float64(reserved), 1), -maxOverrun) - d.refunded) / 16
}

// sparse reports that recent calls are too few to show a steady demand.
func (d *demand) sparse() bool { return d.calls < fewCalls }

// expected is the cost of the calls that one order should cover: 48 of them, or a second's if
// that is more, but no more than a horizon's. Those that are arriving now are no evidence of more.
func (d *demand) expected(arriving float64, horizon time.Duration) float64 {
	calls := d.calls - arriving
	// Traffic that began lately is undercounted, so it is extrapolated. One short burst is not.
	if age := d.countedAt - d.busySince; age >= time.Second/2 && age <= 2*horizon {
		growth := min(3, 1/(1-math.Exp(-float64(age)/float64(horizon))))
		calls += max(calls-fewCalls, 0) * (growth - 1)
	}
	calls = min(calls, max(48, d.calls*float64(time.Second)/float64(horizon)))
	return d.meanCost * (calls - max(calls-2, 0)*d.refunded)
}

// heldCost is the cost of the calls that are held for stock. It expires, since nothing tells of a call that gives up.
func (l *lease) heldCost(m moment) int64 {
	if m.mono-l.demand.heldAt > 2*time.Second {
		return 0
	}
	return min(l.demand.held, l.spec.size)
}

func (l *lease) idle(m moment) bool { return m.mono-l.demand.activeAt >= l.kind().idleAfter() }

// available counts the replica's own stock as free, so that leasing does not change it.
func (l *lease) available(m moment) float64 {
	return float64(min(max(l.free(m)+l.stock, 0), l.spec.size))
}

// spareStock is the stock to keep for calls that have yet to come, up to most. It is 0 or at least one call's cost.
func (l *lease) spareStock(m moment, most float64) int64 {
	meanCost := l.demand.meanCost
	if l.idle(m) || meanCost == 0 {
		return 0
	}
	arriving := max(1, float64(l.heldCost(m))/meanCost)
	initial := meanCost * (l.initialCalls(m) + 1 - arriving)
	spare := min(max(l.demand.expected(arriving, l.kind().horizon()), initial), most)
	if spare < meanCost {
		return 0
	}
	return int64(math.Ceil(spare))
}

// initialCalls is how many calls to lease for with no history to go by. It is a small part of what
// is available, since all replicas may start at once, and a larger part if no other is at work.
func (l *lease) initialCalls(m moment) float64 {
	const most, partIfShared, partIfAlone = 32, 256, 32
	s, part := &l.snapshot, float64(partIfShared)
	if s.taken && !s.othersActive && l.demand.calls > 1.5 && s.age(m) < l.kind().horizon() {
		part = partIfAlone
	}
	room := l.available(m) / l.demand.meanCost
	return math.Floor(min(most, max(room/part, min(1, room/partIfAlone))))
}
