package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// guessedRate, in calls a second, is the least at which pacing starts where no rate is stated.
	guessedRate = 4
	// measuredCalls must have been accepted before the rate is good enough to turn a retry away by it.
	measuredCalls = 8
	// A measurement starts afresh once it has run this long, so that it follows a change.
	measureFor = 10 * time.Second
	// longestOutage is how long retries wait for an overloaded provider that accepts nothing.
	longestOutage = 8 * time.Second
	// longestDebt bounds how long one absurd retry-after can hold other calls.
	longestDebt = 10 * time.Minute
)

// estimate is a bucket that refills as fast as the provider accepts calls.
//
// The provider's own bucket is empty whenever it refuses. So if it accepts 20 calls between two
// refusals that are 2 s apart, it refills at 10 calls a second, give or take one call.
type estimate struct {
	// startedAt is 0 unless calls are being paced.
	startedAt time.Duration
	// usedUntil is the time up to which the refill has been used.
	usedUntil time.Duration
	// rate is in units a second. It equals prior, the stated or guessed rate, unless the measurement rules that out.
	rate, prior float64
	// typicalCost is the mean cost of a call.
	typicalCost float64
	// These are the cost of all calls sent since the start, and of those that were refused.
	sent, refusedCost float64
	// The measurement runs from first to last.
	first, last emptyMark
	audit       audit
	meter       wire.Meter
	// accepting means that there is a rate to keep to: one was stated, or calls get through.
	accepting bool
	// measured means that enough calls have been accepted for the rate to be relied on.
	measured bool
	// overloaded means that the latest refusal was for the provider's own load, and not for a limit.
	overloaded bool
	// evidence and stated, which is a rate or 0, are from the refusal that started pacing.
	evidence evidence
	stated   float64
}

// emptyMark is a time at which the provider had no room.
type emptyMark struct {
	at time.Duration
	// sent is the total up to and including the refused call, and accepted the part that was not refused.
	sent, accepted float64
}

// audit counts the calls that were really accepted. At any instant a call whose refusal is still on its way
// looks accepted too. So the audit takes the calls sent up to some point, and waits until their refusals are back.
type audit struct {
	// sent is the total up to that point, and refused the part of it that has been refused. Both are final at dueAt.
	sent, refused float64
	dueAt         time.Duration
	// earlier is what the audit before this one found accepted.
	earlier float64
}

func (a *audit) accepted(now time.Duration) float64 {
	if now < a.dueAt {
		return a.earlier
	}
	return a.sent - a.refused
}

// start begins with the rate that the provider states, or else that of recent calls.
func (e *estimate) start(r *refusal, callRate float64, now time.Duration) {
	*e = estimate{startedAt: now, meter: r.figures.meter, prior: r.figures.rate, accepting: r.figures.rate > 0, evidence: r.figures.evidence, stated: r.figures.rate}
	e.typicalCost = e.costOf(&r.cost)
	// Calls have been accepted far faster than the limit allows, so it may be one for each second.
	if callRate*e.typicalCost > 4*e.stated*e.possibleSpeedup() {
		e.evidence = min(e.evidence, showsLimit)
	}
	if e.prior == 0 {
		e.prior = min(max(callRate, guessedRate), 100) * e.typicalCost
	}
	e.rate = e.prior
	e.first.at = r.emptyAt()
	e.last = e.first
	e.markEmpty(r, now)
}

func (e *estimate) costOf(cost *Amounts) float64 { return float64(max(cost[e.meter], 1)) }

// refillTime is at most a minute, which is all that a provider's bucket holds.
func (e *estimate) refillTime(cost float64) time.Duration {
	return time.Duration(min(cost/e.rate, time.Minute.Seconds()) * float64(time.Second))
}

// callTime is the refill time of a typical call.
func (e *estimate) callTime() time.Duration { return e.refillTime(e.typicalCost) }

// margin is how much longer a call waits if it has no further try, in case the estimate is too high.
func (e *estimate) margin() time.Duration { return 300*time.Millisecond + e.callTime() }

// closed reports whether the provider takes nothing for now, as in an outage or at the end of a fixed window.
func (e *estimate) closed(now time.Duration) bool {
	return !e.accepting || e.usedUntil-now > promptWait
}

// toldToWaitLong reports a long wait that the provider has stated. Each caller then does best to be told it by the provider.
func (e *estimate) toldToWaitLong(now time.Duration) bool { return e.usedUntil-now > 3*roundedWait }

// acceptsNothing reports that the provider has refused everything for so long that slowing down cannot be the cure.
func (e *estimate) acceptsNothing(now time.Duration) bool {
	patience := burstShowsWithin
	switch {
	case e.overloaded:
		patience = longestOutage
	case e.stated > 0:
		patience = max(patience, time.Duration(2*e.typicalCost/e.stated*float64(time.Second)))
	}
	return e.sent-e.refusedCost < e.typicalCost/2 && now-e.startedAt > patience
}

// outage reports an overload in which next to nothing has been accepted.
func (e *estimate) outage(now time.Duration) bool {
	return e.overloaded && e.audit.accepted(now) < 3*e.typicalCost
}

// lossless reports whether sending too slowly loses nothing, since the provider
// keeps its unused refill and no other consumer is taking much of it.
func (e *estimate) lossless() bool {
	return e.evidence == showsSpentMinute && (!e.measured || e.rate > 0.75*e.stated)
}

// hasRoomSoon reports whether room for a call comes within the time that a first try can be held.
func (e *estimate) hasRoomSoon() bool {
	return e.refillTime(e.typicalCost/e.possibleSpeedup()) <= promptWait
}

// possibleSpeedup is how many times faster than rate the provider may really be.
// A stated limit on input tokens may leave out cached ones, which the filter cannot see in a request.
func (e *estimate) possibleSpeedup() float64 {
	if e.meter == wire.MeterInputTokens && !e.measured {
		return 5
	}
	return 1
}

// wait returns how long until a cost fits. If it fits now, the result is not positive.
func (e *estimate) wait(cost float64, now time.Duration) time.Duration {
	return e.usedUntil + e.refillTime(cost) - now
}

// send counts a call, and returns the total. One that goes ahead of its time
// is not charged: if it is accepted, it has used room that the estimate lacks.
func (e *estimate) send(cost float64, early bool) (sent float64) {
	if !early {
		e.usedUntil += e.refillTime(cost)
	}
	e.sent += cost
	e.typicalCost += (cost - e.typicalCost) / 8
	return e.sent
}

// refused measures the rate again. newWave marks the first refusal of the calls sent since the last.
func (e *estimate) refused(r *refusal, newWave bool, settleTime, now time.Duration) {
	if r.pacedSince == e.startedAt {
		if newWave && e.measured && e.last.at-e.first.at > measureFor {
			e.first, e.prior = e.last, e.rate
		}
		e.refusedCost += e.costOf(&r.cost)
		if r.sent > e.last.sent { // refusals come back in any order
			e.last.at, e.last.sent = r.emptyAt(), r.sent
		}
		e.last.accepted = e.last.sent - e.refusedCost
		if r.sent <= e.audit.sent {
			e.audit.refused += e.costOf(&r.cost)
		} else if now >= e.audit.dueAt { // only a later call's refusal ends an audit, in case the proxy itself has paused
			e.audit = audit{sent: e.last.sent, refused: e.refusedCost, dueAt: now + settleTime, earlier: e.audit.accepted(now)}
		}
		e.measure(r)
	}
	e.markEmpty(r, now)
}

func (e *estimate) measure(r *refusal) {
	accepted, elapsed := max(e.last.accepted-e.first.accepted, 0), e.last.at-e.first.at
	oneCall := max(e.typicalCost, e.costOf(&r.cost))
	// The time counts as a second at least, since a limit for each second lets a second's worth through at once.
	least := (accepted - oneCall) / max(elapsed, time.Second).Seconds()
	e.rate = max(e.prior, least)
	if r.wait > roundedWait || e.measured && e.evidence < showsSpentMinute {
		elapsed -= roundedWait
	}
	if elapsed > 0 {
		e.rate = min(e.rate, (accepted+oneCall)/elapsed.Seconds())
	}
	e.accepting = e.stated > 0 || e.last.accepted >= e.typicalCost/2
	if !e.measured && accepted >= measuredCalls*e.typicalCost && elapsed >= time.Second {
		e.measured = true
		if e.stated == 0 { // a guess that the measurement has ruled out must not return
			e.prior = e.rate
		}
	}
}

// markEmpty leaves the bucket with nothing, or in debt if the provider states a wait longer than the call needs.
func (e *estimate) markEmpty(r *refusal, now time.Duration) {
	debt := r.wait - e.refillTime(e.costOf(&r.cost))
	if r.wait <= 2*roundedWait { // much of that may be rounding
		debt -= roundedWait
	}
	e.usedUntil = now + min(max(debt, 0), longestDebt)
	e.overloaded = r.class == policy.ClassOverload
}
