package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/policy"
)

// promptWait is the longest hold of a first try that its SDK may repeat. With a refusal's
// round trip, an application that has turned retries off learns of a failure within a second.
const promptWait = 900 * time.Millisecond

// steerable reports whether the client is known to retry when a header tells it to.
func (v *Permit) steerable() bool {
	client := v.client()
	return client.Known() && client.Retries > 0 && client.MaxWait > 0
}

// retriesLeft is what the refusal of a try would cost.
type retriesLeft uint8

const (
	someRetries retriesLeft = iota
	// onlyTry is that of a client that never retries, or is not known to.
	onlyTry
	lastRetry
)

func (v *Permit) retriesLeft() retriesLeft {
	switch client, attempt := v.client(), v.attempt(); {
	case attempt == 0 && (client.Retries == 0 || !client.Known()):
		return onlyTry
	case attempt >= client.Retries:
		return lastRetry
	}
	return someRetries
}

func (v *Permit) spaced(now time.Duration) bool {
	return !v.capacity.spacing.calm && !v.capacity.aside(now) && v.client().Retries == 0
}

// outlook decides by the pool as last read. The zero wait and hold let a call pass any line.
func (v *Permit) outlook(now time.Duration) gate.Outlook {
	o := gate.Outlook{QueueID: v.capacityID, Class: futileClasses[v.retry.futile]}
	pacing := v.capacity.pacing(now)
	if o.Hopeless() || !pacing && !v.delayed && now >= v.retry.notBefore && !v.spaced(now) {
		return o
	}
	learned := v.learnedPatience(now)
	hold := v.longestHold(learned)
	switch {
	case v.delayed && learned.proven() && now-v.call.Arrived > hold+promptWait:
		// The caller would hang up before its answer, which would still be paid for.
		o.Wait, o.Guess = time.Second, true
	case now < v.retry.notBefore:
		o.QueueID, o.Wait, o.MaxHold = v.requestID(), v.retry.notBefore-now, hold // nobody else queues behind it
	case pacing:
		v.pace(&o, hold, now)
		// The filter refuses only a call that will come back, unless the operator's priorities require it.
		o.Advisory = !v.capacity.probes.confirmed() || !v.capacity.ranked(now) && (learned.proven() || v.retriesLeft() != someRetries || !v.steerable())
	case v.spaced(now):
		s := &v.capacity.spacing
		o.Wait, o.RefillTime, o.MaxHold, o.Guess, o.Advisory = s.next-now, s.gap, hold, true, true
	}
	return o
}

// pace fills in the outlook of a call that meets the estimate.
func (v *Permit) pace(o *gate.Outlook, hold, now time.Duration) {
	p, e := &v.capacity, &v.capacity.estimate
	firstTry, cost := v.attempt() == 0, e.costOf(&v.call.Reserved)
	fitsIn, probeIn := v.times(cost, now)
	goesAsProbe := fitsIn > 0 && probeIn <= 0
	if goesAsProbe || e.shut(now) || firstTry && v.futileToHold(now) {
		return
	}
	o.Wait, o.RefillTime, o.MaxHold = fitsIn+v.margin(now), e.refillTime(cost), hold
	if v.delayed { // it must be looked at again when a probe falls due
		o.Wait = min(o.Wait, max(probeIn, min(fitsIn, 0)))
	}
	if firstTry {
		o.Overtake = promptWait
	}
	if firstTry && v.steerable() {
		o.MaxHold = min(hold, promptWait)
	}
	if e.overloaded {
		o.Class = policy.ClassOverload
	}
	if e.measured && p.probes.confirmed() {
		return
	}
	// The rate may be far too low. A call that has chosen to wait is not turned away by it, and nor is any while probes get through.
	o.Guess = !firstTry || v.delayed || v.steerable() && p.probes.run > 0
	if !o.Guess && v.retriesLeft() == onlyTry {
		o.RefillTime = e.refillTime(cost / e.hope())
	}
}

// times returns how long until the call fits the estimate, and until it may go as a probe.
func (v *Permit) times(cost float64, now time.Duration) (fitsIn, probeIn time.Duration) {
	p, stake := &v.capacity, v.retriesLeft()
	fitsIn, probeIn = p.estimate.wait(cost, now), p.probes.due(stake, &p.estimate)-now
	if stake == someRetries && now < p.clearAt { // on the way, it could pass a last retry and take its room
		return max(fitsIn, p.clearAt-now), max(probeIn, p.clearAt-now)
	}
	return fitsIn, probeIn
}

// margin is the further wait of a call that has waited already, and has no try left after this one.
func (v *Permit) margin(now time.Duration) time.Duration {
	stake, e := v.retriesLeft(), &v.capacity.estimate
	if stake == someRetries || stake == onlyTry && now-v.call.Arrived <= promptWait {
		return 0
	}
	// Accepted probes were not charged, and may have used the usual margin.
	return e.margin() + time.Duration(min(v.capacity.probes.run, safeRun))*e.callTime()
}

// futileToHold reports whether a first try gains too little by a hold, or the evidence for one is too weak.
// It then goes upstream as it would with no filter, and gets the provider's own answer.
func (v *Permit) futileToHold(now time.Duration) bool {
	e := &v.capacity.estimate
	switch {
	case !e.accepting:
		return true
	case !v.steerable(), v.delayed, v.capacity.ranked(now):
		return false
	}
	return e.evidence < showsLimit || e.closed(now) || !e.quick()
}

// Explain implements gate.Gate.
func (v *Permit) Explain() (reason, message string) {
	switch e := &v.capacity.estimate; {
	case v.retry.futile == spentQuota:
		return "remembered", "The provider has just said that this account's quota is spent. Check its plan and billing details."
	case v.retry.futile == oversize:
		return "remembered", "The provider has just refused this request as too large for the account's rate limit."
	case v.retry.notBefore > v.readAt:
		return "early_retry", "The wait that the provider asked of this call is not over."
	case e.overloaded:
		return "pacing", "The provider is overloaded."
	}
	return "pacing", "The provider is refusing this account's calls, and others are waiting for it."
}
