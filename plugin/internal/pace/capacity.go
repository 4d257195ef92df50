package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

const (
	// idleAfter ends pacing once this much refill has gone unused.
	idleAfter = 10 * time.Second
	// asideTime is how long pacing stays off after overdemand, or after refusals that show it to go on.
	asideTime = time.Minute
	// rankedTime is how long a pool remembers that its calls differ in priority.
	rankedTime = time.Minute
)

// capacity is the capacity on which one or more accounts draw: an organisation's, for one model.
type capacity struct {
	history history
	spacing spacing

	// These start afresh each time that pacing does.
	estimate estimate
	probes   probes
	backlog  backlog

	asideUntil time.Duration
	// clearAt is when the latest call to go on its last retry will have reached the provider.
	clearAt time.Duration
	// priority is the latest call's.
	priority    int64
	rankedUntil time.Duration
}

// pacing reports whether calls may have to wait.
func (p *capacity) pacing(now time.Duration) bool {
	e := &p.estimate
	return e.startedAt != 0 && now-max(e.paid, p.history.refusedAt) < idleAfter && !p.disproved(now)
}

// disproved reports whether the provider has taken, as probes, all that the estimate held back.
func (p *capacity) disproved(now time.Duration) bool {
	return p.probes.run >= longRun && now-p.estimate.paid > p.estimate.margin()+time.Second
}

// ranked reports whether the operator has put some of the pool's calls before others.
// Pacing then goes on under overdemand, since it decides whose calls fail.
func (p *capacity) ranked(now time.Duration) bool { return now < p.rankedUntil }

func (p *capacity) aside(now time.Duration) bool { return now < p.asideUntil && !p.ranked(now) }

func (p *capacity) notePriority(priority int, now time.Duration) {
	if p.history.sent > 0 && p.priority != int64(priority) {
		p.rankedUntil = now + rankedTime
	}
	p.priority = int64(priority)
}

// worthPacing weighs the risk. Under steady demand, pacing can gain little, and
// against a limit that is not understood it can leave capacity unused.
func (p *capacity) worthPacing(now time.Duration) bool {
	e := &p.estimate
	if p.ranked(now) || e.outage(now) || e.lossless() && e.quick() {
		return true
	}
	// First tries are not held here, so the calls that wait can take their room.
	return (p.backlog.burst || e.lossless()) && p.backlog.crowdedOut < 2
}

// stop ends pacing.
func (p *capacity) stop() { p.estimate, p.probes, p.backlog = estimate{}, probes{}, backlog{} }

// stepAside ends pacing, and keeps it off for a while.
func (p *capacity) stepAside(now time.Duration) {
	p.stop()
	p.asideUntil = now + asideTime
}

// refused takes in a refusal. It starts pacing if the refusal is corroborated.
func (p *capacity) refused(r *refusal, now time.Duration) {
	if !p.pacing(now) && p.estimate.startedAt != 0 {
		if p.disproved(now) {
			p.asideUntil = p.probes.next + asideTime
		}
		p.stop()
	}
	newWave := r.sentAt >= p.history.refusedAt
	p.history.add(r, now)
	p.spacing.calm = false
	switch {
	case p.estimate.startedAt != 0:
		p.estimate.refused(r, newWave, p.history.settleTime(), now)
		p.probes.refused(&p.estimate, newWave, now)
		// A pool that was named during a burst learns of its size only as the refusals come back.
		if r.sentAt < p.estimate.startedAt && p.history.traffic.bursting(largeBurst) {
			p.backlog.burst = true
		}
		if !r.retry && now-p.estimate.startedAt > briefly && !p.history.traffic.bursting(smallBurst) {
			p.backlog.crowdedOut++
		}
		// By a new wave the earlier refusals are all back. A limit on tokens scatters them too,
		// by size, and so in time does pacing at a rate that is a little too high.
		if newWave && now-p.estimate.startedAt < briefly && p.history.scattered() && p.estimate.meter == wire.MeterRequests {
			p.backlog.burst = false
		}
		if !p.worthPacing(now) || newWave && p.estimate.barren(now) {
			p.stepAside(now)
		}
	case p.aside(now):
		if p.history.frequent() {
			p.asideUntil = now + asideTime
		}
	case p.history.corroborates(r), p.ranked(now) && p.history.recent() >= 2*leastRun:
		p.estimate.start(r, p.history.traffic.acceptedRate(now), now)
		p.probes.start(&p.estimate, p.history.settleTime(), now)
		p.backlog = backlog{since: now, at: now, burst: p.history.traffic.bursting(smallBurst)}
		if !p.worthPacing(now) {
			p.stop()
		}
	}
}
