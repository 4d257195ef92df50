package pace

import "time"

const (
	// The gap between probes grows to this, or to the time of so many calls if that is longer.
	longestGap, callsPerProbe = 4 * time.Second, 12
	// While nothing is accepted, it grows only to this.
	longestOutageGap = 2 * time.Second
	// These apply where the refusal of a probe is the failure of its call.
	callsPerCostlyProbe, longestCostlyGap = 56, 20 * time.Second
	// So many accepted probes in a row show that the estimate was too low.
	safeRun = 4
	// After so many it is disproved, once no call waits any more.
	longRun = 8
)

// probes are the calls that go ahead of their time, to test the estimate.
//
// A refused probe confirms it, and the gap to the next one doubles. While none is refused they
// follow ever faster, so that any backlog leaves within a few refusal round trips if there is room.
type probes struct {
	gap time.Duration
	// The next probe may go at next, or at nextCostly if it is a call's last try.
	next, nextCostly time.Duration
	// run counts the probes since the last refusal.
	run int32
}

func (p *probes) start(e *estimate, settleTime, now time.Duration) {
	*p = probes{gap: settleTime}
	p.schedule(e, now)
}

// confirmed reports whether a recent refusal has shown that the estimate is not too low.
func (p *probes) confirmed() bool { return p.run < safeRun }

// due returns when a call may go as a probe. A call that a refusal would fail goes more seldom,
// except where the provider gives no figures and such calls may be all that there is to test with.
func (p *probes) due(left retriesLeft, e *estimate) time.Duration {
	if left == lastRetry || left == onlyTry && e.evidence >= showsLimit {
		return max(p.next, p.nextCostly)
	}
	return p.next
}

func (p *probes) send(left retriesLeft, settleTime, now time.Duration) {
	p.run++
	speed := p.run
	if left != someRetries { // no more than one is then on its way when a refusal comes back
		speed = min(speed, 3)
	}
	const tick = 2 * time.Millisecond // held calls leave on ticks, so several may be due at once
	p.next = max(p.next, now-tick) + settleTime/time.Duration(speed)
}

// refused ends the run. The gap stays short while probes are still finding the rate.
func (p *probes) refused(e *estimate, newWave bool, now time.Duration) {
	if newWave && (p.confirmed() || e.measured) {
		longest := longestOutageGap
		if e.accepting {
			longest = max(longestGap, callsPerProbe*e.callTime())
		}
		p.gap = min(2*p.gap, longest)
	}
	p.run = 0
	p.schedule(e, now)
}

func (p *probes) schedule(e *estimate, now time.Duration) {
	costlyGap := 2 * p.gap
	if e.accepting {
		costlyGap = max(costlyGap, min(callsPerCostlyProbe*e.callTime(), longestCostlyGap))
	}
	p.next, p.nextCostly = now+p.gap, e.usedUntil+costlyGap
}
