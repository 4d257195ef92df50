package fleet

import (
	"math"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
)

// rateLease is a lease on a continuously refilled bucket. Its amounts are nanoseconds of
// refill, and its level is the wall time at which the bucket will be full again.
//
// When the shared bucket is empty, a replica leases some of the coming refill.
// It refuses calls until that refill has arrived.
type rateLease struct{ *lease }

func (rateLease) baseLevel(wall int64) int64    { return wall }
func (rateLease) countsUntil(level int64) int64 { return level }
func (l rateLease) idleAfter() time.Duration    { return l.horizon() }
func (l rateLease) tolerance() int64            { return max(l.spec.size/64, l.step()) }

func (l rateLease) horizon() time.Duration {
	return min(max(time.Duration(l.spec.size)/6, 2*time.Second), 10*time.Second)
}

// maxDebt is the same bound as a local bucket's.
func (l rateLease) maxDebt() int64 {
	return int64(l.spec.period * min(10, max(1, time.Hour/l.spec.period)))
}

func (l rateLease) window() window {
	if l.spec.period <= time.Hour {
		return day
	}
	return year
}

func (l rateLease) step() int64 {
	scale := int64(l.spec.period)
	for scale*16 < l.spec.size {
		scale *= 16
	}
	return max(scale/30_000, int64(time.Millisecond))
}

// used is the time until the bucket is full.
func (l rateLease) used(m moment, left int64) int64 {
	return l.spec.size - min(l.free(m)+l.stock, left)
}

// widenShare adds part of the refill that nobody was using.
func (l rateLease) widenShare(fraction float64) float64 {
	s, own := &l.share, max(l.share.own, 0)
	if s.elapsed <= 0 {
		return fraction
	}
	unused := max(1-(own+s.others)/s.elapsed, 0)
	return max(fraction, own/s.elapsed+unused*unused)
}

// starved replicas would never find anything free, because busy ones lease the refill before it arrives.
func (l rateLease) starved() bool { return l.demand.refusals >= 2 }

func (l rateLease) decide(m moment, cost int64, otherwise fallback) Outlook {
	need := min(cost, l.spec.size)
	if o, ok := l.fits(m, need, cost); ok {
		return o
	}
	rounding := time.Duration(2 * l.step()) // one step for the order, and one for a correction
	shortfall := time.Duration(need - l.stock - l.free(m))
	switch age := l.snapshot.age(m); {
	case l.stock >= need: // leased already, but the refill has yet to arrive
		return Outlook{Verdict: Exhausted, Wait: time.Duration(l.newest.end-l.limitLevel(m)-(l.stock-need)) + rounding}
	case otherwise == refuse:
		return Outlook{Verdict: Unavailable, Wait: retrySoon}
	case otherwise == useShare:
		return l.decideByShare(m, need)
	case shortfall <= 0 || !l.snapshot.taken:
		return Outlook{Verdict: Pending, wantsStock: true}
	case age > l.horizon() || l.change.oldUnits != 0 || l.demand.sparse() && age > shortDelay:
		// The snapshot is too old to refuse by: others may have released stock since.
		return Outlook{Verdict: Pending, wantsSnapshot: true}
	default:
		return Outlook{Verdict: Exhausted, Wait: shortfall + rounding, wantsSnapshot: age > l.horizon()/2}
	}
}

func (l rateLease) decideByShare(m moment, need int64) Outlook {
	level := l.assumedLevel(m) + min(l.fleetWide(need-max(l.stock, 0)), l.spec.size)
	wait := time.Duration(level - l.limitLevel(m))
	if wait > 0 {
		return Outlook{Verdict: Exhausted, Wait: wait}
	}
	return Outlook{Verdict: Fits, Wait: wait, unleased: true}
}

func (l rateLease) plan(m moment) order {
	// Stock can add to a burst, so a replica keeps little unless the bucket is empty anyway.
	available, horizon, size := l.available(m), float64(l.horizon()), float64(l.spec.size)
	empty := 1 - available/size
	spare := l.spareStock(m, max(available/8, min(horizon, size/6), horizon*empty*empty))
	if spare == 0 && l.starved() && !l.idle(m) {
		spare = int64(math.Ceil(l.demand.meanCost))
	}
	// A replica that expects more calls may lease coming refill. A starved one may reach past the busy ones.
	var ahead int64
	if spare > 0 {
		ahead = int64(l.horizon())
	}
	if l.starved() && l.stock < int64(l.demand.meanCost) && l.demand.sparse() {
		ahead *= 2
	}
	o := l.completeOrder(m, l.planStock(m, spare, ahead))
	if l.change.oldUnits != 0 {
		o.tryChange, o.maxDelay = true, 0
	}
	// While a bucket stands full, the service's level falls behind the clock. Trying for the lock now saves an RPC.
	behind := m.wall-l.snapshot.serviceLevel > l.tolerance() || l.snapshot.age(m) > 2*l.horizon()
	o.tryLock = o.tryLock || behind && l.correction.state != lockHeld && o.acquire > 0
	return o
}

func (l rateLease) startOrder(m moment) sentOrder {
	// Debt that refill has paid is dropped. Sent in full after an outage, it would stop the bucket for as long again.
	if l.stock < 0 {
		l.stock = max(l.stock, -int64(float64(l.assumedLevel(m)-m.wall)*l.shareFraction()))
	}
	o := l.markSent(m, l.plan(m))
	o.steps = []int64{o.step}
	o.changeID = (l.change.oldUnits*1_000_003 ^ l.spec.rateUnits) & (1<<48 - 1)
	return o
}

func (l rateLease) receive(m moment, o *sentOrder, r result) {
	l.takeSnapshot(m, o, r, 0)
	if !o.tryChange {
		return
	}
	if used := float64(l.snapshot.level - m.wall); r.wonChange && used > 0 && l.change.oldUnits > 0 {
		forgiven := max(used-float64(l.spec.size), 0) * bucket.ForgivenPart(l.change.oldUnits, l.spec.rateUnits)
		rescaled := min((used-forgiven)*float64(l.change.oldUnits)/float64(l.spec.rateUnits), float64(maxAmount))
		l.consume(m, int64(rescaled-used))
	}
	l.change.oldUnits = 0
}

// rateChange is a change of a rate's figure that the level does not reflect yet.
//
// A level is a time, so it would keep the fraction of the bucket that is used, and raising a spent
// limit would free nothing. The first replica to add to a counter named after both figures
// rescales the level through its own stock, so that the units used stay the same, but for debt that is forgiven.
type rateChange struct {
	oldUnits int64 // 0 if no change is pending
	at       time.Duration
}

// noteChange runs before the spec is replaced. It acts once a minute at most, since
// Rego may give a bucket different figures from call to call, and each change costs an RPC.
func (l rateLease) noteChange(m moment) {
	c := &l.change
	if c.oldUnits == 0 && l.snapshot.level-m.wall > l.tolerance() && (c.at == 0 || m.mono-c.at > time.Minute) {
		*c = rateChange{l.spec.rateUnits, m.mono}
	}
}
