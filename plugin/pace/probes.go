package pace

import "time"

const (
	// The gap between probes grows to this, or to the time of so many calls if that is longer.
	longestGap, callsPerProbe = 4 * time.Second, 12
	// While nothing is accepted, it grows only to this.
	longestOutageGap = 2 * time.Second
	// callsPerCostlyProbe applies where the refusal of a probe is the failure of its call.
	callsPerCostlyProbe, longestCostlyGap = 56, 20 * time.Second
	// So many accepted probes in a row show that the estimate was too low.
	safeRun = 4
	// After so many it is disproved, once no call waits any more.
	longRun = 8

	// The filter refuses a call itself only while its trust is at least trusted.
	trusted, mostTrust = 4, 12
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
	// trust rises when a call is refused as predicted, and falls when one that went early is not.
	trust int32
}

func (p *probes) start(r *refusal, e *estimate, run int, settleTime, now time.Duration) {
	*p = probes{gap: settleTime, trust: int32(min(run, mostTrust))}
	p.heedFigures(r)
	p.schedule(e, now)
}

// heedFigures trusts a refusal that the provider's own figures explain, for as long as a few probes take.
func (p *probes) heedFigures(r *refusal) {
	if r.figures.evidence >= showsLimit {
		p.trust = max(p.trust, trusted+safeRun)
	}
}

func (p *probes) confirmed() bool { return p.trust >= trusted }

// due returns when a call may go as a probe.
func (p *probes) due(s stake) time.Duration {
	if s == lastRetry || s == onlyTry && p.confirmed() {
		return max(p.next, p.nextCostly)
	}
	return p.next
}

// sendEarly counts a call that goes ahead of its time, as a probe or because it could not wait.
func (p *probes) sendEarly(s stake, settleTime, now time.Duration) {
	if now >= p.due(s) {
		p.run++
		speed := p.run
		if s != aRetry { // no more than one is then on its way when a refusal comes back
			speed = min(speed, 3)
		}
		const tick = 2 * time.Millisecond // held calls leave on ticks, so several may be due at once
		p.next = max(p.next, now-tick) + settleTime/time.Duration(speed)
	}
	p.trust = max(p.trust-1, 0)
}

func (p *probes) refused(r *refusal, e *estimate, newWave bool, now time.Duration) {
	switch {
	case r.pacedSince != e.startedAt:
		p.trust = min(p.trust+1, mostTrust)
	case r.early:
		p.trust = min(p.trust+2, mostTrust) // sendEarly took one
	}
	p.heedFigures(r)
	if newWave && (p.run < safeRun || e.measured) {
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
	p.next, p.nextCostly = now+p.gap, e.paid+costlyGap
}
