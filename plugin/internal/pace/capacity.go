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
	// prioritiesTime is how long a capacity remembers that its calls differ in priority.
	prioritiesTime = time.Minute
)

// capacity is what is known of one limit at the provider, such as an organisation's for one model.
// Several accounts can share it. It is stored as it is.
type capacity struct {
	history history
	spacing spacing

	// These start afresh each time that pacing does.
	estimate estimate
	probes   probes
	backlog  backlog

	// asideUntil is when pacing may start again, after it has stepped aside.
	asideUntil time.Duration
	// clearAt is when the latest call to go on its last retry will have reached the provider.
	clearAt time.Duration
	// priority is the latest call's. Calls count as differing in priority until prioritiesUntil.
	priority        int64
	prioritiesUntil time.Duration
}

// pacing reports whether calls may have to wait.
func (c *capacity) pacing(now time.Duration) bool {
	e := &c.estimate
	return e.startedAt != 0 && now-max(e.usedUntil, c.history.refusedAt) < idleAfter && !c.disproved(now)
}

// disproved reports whether the provider has taken, as probes, all that the estimate held back.
func (c *capacity) disproved(now time.Duration) bool {
	return c.probes.run >= longRun && now-c.estimate.usedUntil > c.estimate.margin()+time.Second
}

// hasPriorities reports whether the operator has put some of the capacity's calls before others.
// Pacing then goes on under overdemand, since it decides whose calls fail.
func (c *capacity) hasPriorities(now time.Duration) bool { return now < c.prioritiesUntil }

func (c *capacity) steppedAside(now time.Duration) bool {
	return now < c.asideUntil && !c.hasPriorities(now)
}

func (c *capacity) notePriority(priority int, now time.Duration) {
	if c.history.sent > 0 && c.priority != int64(priority) {
		c.prioritiesUntil = now + prioritiesTime
	}
	c.priority = int64(priority)
}

// worthPacing weighs the risk. Under steady demand, pacing can gain little, and
// against a limit that is not understood it can leave capacity unused.
func (c *capacity) worthPacing(now time.Duration) bool {
	e := &c.estimate
	if c.hasPriorities(now) || e.outage(now) || e.lossless() && e.hasRoomSoon() {
		return true
	}
	// First tries are not held in this case, so retries that have waited can take their room. Stop if they do.
	return (c.backlog.burst || e.lossless()) && c.backlog.crowdedOut < 2
}

// stop ends pacing.
func (c *capacity) stop() { c.estimate, c.probes, c.backlog = estimate{}, probes{}, backlog{} }

// stepAside ends pacing, and keeps it off for a while.
func (c *capacity) stepAside(now time.Duration) {
	c.stop()
	c.asideUntil = now + asideTime
}

// refused takes in a refusal. It starts pacing if the refusal is corroborated.
func (c *capacity) refused(r *refusal, now time.Duration) {
	if !c.pacing(now) && c.estimate.startedAt != 0 {
		if c.disproved(now) {
			c.asideUntil = c.probes.next + asideTime
		}
		c.stop()
	}
	// A wave is the calls that were on their way together. This one left after the last refusal came back.
	newWave := r.sentAt >= c.history.refusedAt
	c.history.add(r, now)
	c.spacing.unneeded = false
	switch {
	case c.estimate.startedAt != 0:
		c.estimate.refused(r, newWave, c.history.settleTime(), now)
		c.probes.refused(&c.estimate, newWave, now)
		// A capacity that was named during a burst learns of its size only as the refusals come back.
		if r.sentAt < c.estimate.startedAt && c.history.traffic.bursting(largeBurst) {
			c.backlog.burst = true
		}
		if !r.retry && now-c.estimate.startedAt > burstShowsWithin && !c.history.traffic.bursting(smallBurst) {
			c.backlog.crowdedOut++
		}
		// Refusals that are scattered among acceptances are chance, not a burst that has met a limit. That
		// can be judged only once the first wave is back, and only early on: later, pacing itself scatters
		// them. A limit on tokens does so too, as it lets the small calls through.
		if newWave && now-c.estimate.startedAt < burstShowsWithin && c.history.scattered() && c.estimate.meter == wire.MeterRequests {
			c.backlog.burst = false
		}
		if !c.worthPacing(now) || newWave && c.estimate.acceptsNothing(now) {
			c.stepAside(now)
		}
	case c.steppedAside(now):
		if c.history.frequent() {
			c.asideUntil = now + asideTime
		}
	case c.history.corroborates(r), c.hasPriorities(now) && c.history.recent() >= 2*leastRun:
		c.estimate.start(r, c.history.traffic.acceptedRate(now), now)
		c.probes.start(&c.estimate, c.history.settleTime(), now)
		c.backlog = backlog{since: now, at: now, burst: c.history.traffic.bursting(smallBurst)}
		if !c.worthPacing(now) {
			c.stop()
		}
	}
}
