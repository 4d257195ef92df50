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
func (p *Permit) steerable() bool {
	client := p.client()
	return client.Known() && client.Retries > 0 && client.MaxWait > 0
}

// retriesLeft says what a refusal would cost the caller: a retry, or the whole call.
type retriesLeft uint8

const (
	// someRetries: the client will try again.
	someRetries retriesLeft = iota
	// onlyTry: the client never retries, or is not known to.
	onlyTry
	// lastRetry: the client has used up its retries.
	lastRetry
)

func (p *Permit) retriesLeft() retriesLeft {
	switch client, attempt := p.client(), p.attempt(); {
	case attempt == 0 && (client.Retries == 0 || !client.Known()):
		return onlyTry
	case attempt >= client.Retries:
		return lastRetry
	}
	return someRetries
}

func (p *Permit) spaced(now time.Duration) bool {
	return !p.capacity.spacing.unneeded && !p.capacity.steppedAside(now) && p.client().Retries == 0
}

// outlook decides by the capacity as last read. With no Wait and no MaxHold, a call passes even those that wait.
func (p *Permit) outlook(now time.Duration) gate.Outlook {
	o := gate.Outlook{QueueID: p.capacityID, Class: futileClasses[p.retry.futile]}
	pacing := p.capacity.pacing(now)
	if o.Hopeless() || !pacing && !p.wasHeld && now >= p.retry.notBefore && !p.spaced(now) {
		return o
	}
	learned := p.learnedPatience(now)
	hold := p.longestHold(learned)
	switch {
	case p.wasHeld && learned.proven() && now-p.call.Arrived > hold+promptWait:
		// The caller would hang up before its answer, which would still be paid for.
		o.Wait, o.Guess = time.Second, true
	case now < p.retry.notBefore:
		o.QueueID, o.Wait, o.MaxHold = p.requestID(), p.retry.notBefore-now, hold // nobody else queues behind it
	case pacing:
		p.pace(&o, hold, now)
		// The filter refuses only a call that will come back, unless the operator's priorities require it.
		o.Advisory = !p.capacity.probes.confirmed() || !p.capacity.hasPriorities(now) && (learned.proven() || p.retriesLeft() != someRetries || !p.steerable())
	case p.spaced(now):
		s := &p.capacity.spacing
		o.Wait, o.RefillTime, o.MaxHold, o.Guess, o.Advisory = s.next-now, s.gap, hold, true, true
	}
	return o
}

// pace fills in the outlook of a call that meets the estimate.
func (p *Permit) pace(o *gate.Outlook, hold, now time.Duration) {
	c, e := &p.capacity, &p.capacity.estimate
	firstTry, cost := p.attempt() == 0, e.costOf(&p.call.Reserved)
	fitsIn, probeIn := p.times(cost, now)
	goesAsProbe := fitsIn > 0 && probeIn <= 0
	if goesAsProbe || e.toldToWaitLong(now) || firstTry && p.futileToHold(now) {
		return
	}
	o.Wait, o.RefillTime, o.MaxHold = fitsIn+p.margin(now), e.refillTime(cost), hold
	if p.wasHeld { // it must be looked at again when a probe falls due
		o.Wait = min(o.Wait, max(probeIn, min(fitsIn, 0)))
	}
	if firstTry {
		o.Overtake = promptWait
	}
	if firstTry && p.steerable() {
		o.MaxHold = min(hold, promptWait)
	}
	if e.overloaded {
		o.Class = policy.ClassOverload
	}
	if e.measured && c.probes.confirmed() {
		return
	}
	// The rate may be far too low, so it is only a guess. It refuses no call that has
	// chosen to wait, and no other call while probes are getting through.
	o.Guess = !firstTry || p.wasHeld || p.steerable() && c.probes.run > 0
	if !o.Guess && p.retriesLeft() == onlyTry {
		o.RefillTime = e.refillTime(cost / e.possibleSpeedup())
	}
}

// times returns how long until the call fits the estimate, and until it may go as a probe.
func (p *Permit) times(cost float64, now time.Duration) (fitsIn, probeIn time.Duration) {
	c, left := &p.capacity, p.retriesLeft()
	fitsIn, probeIn = c.estimate.wait(cost, now), c.probes.due(left, &c.estimate)-now
	if left == someRetries && now < c.clearAt { // on the way, it could pass a last retry and take its room
		return max(fitsIn, c.clearAt-now), max(probeIn, c.clearAt-now)
	}
	return fitsIn, probeIn
}

// margin is the further wait of a call that has waited already, and has no try left after this one.
func (p *Permit) margin(now time.Duration) time.Duration {
	left, e := p.retriesLeft(), &p.capacity.estimate
	if left == someRetries || left == onlyTry && now-p.call.Arrived <= promptWait {
		return 0
	}
	// Accepted probes were not charged, and may have used the usual margin.
	return e.margin() + time.Duration(min(p.capacity.probes.run, safeRun))*e.callTime()
}

// futileToHold reports whether a first try gains too little by a hold, or the evidence for one is too weak.
// It then goes upstream as it would with no filter, and gets the provider's own answer.
func (p *Permit) futileToHold(now time.Duration) bool {
	e := &p.capacity.estimate
	switch {
	case !e.accepting:
		return true
	case !p.steerable(), p.wasHeld, p.capacity.hasPriorities(now):
		return false
	}
	return e.evidence < showsLimit || e.closed(now) || !e.hasRoomSoon()
}

// Explain implements gate.Gate.
func (p *Permit) Explain(o gate.Outlook) (reason, message string) {
	switch {
	case o.Class == policy.ClassQuota:
		return "remembered", "The provider has just said that this account's quota is spent. Check its plan and billing details."
	case o.Class == policy.ClassOversize:
		return "remembered", "The provider has just refused this request as too large for the account's rate limit."
	case p.retry.notBefore > p.readAt:
		return "early_retry", "The wait that the provider asked of this call is not over."
	case p.capacity.estimate.overloaded:
		return "pacing", "The provider is overloaded."
	}
	return "pacing", "The provider is refusing this account's calls, and others are waiting for it."
}
