package fleet

import (
	"slices"
	"time"
)

// The reasons for which the service counts as down.
const (
	problemNoCluster = "the proxy cannot call it: check that the cluster exists and has endpoints"
	problemSlow      = "it is slower than fleet.timeout"
	problemFailed    = "a call failed"
	problemGarbled   = "its answer is not a rate limit service's"
	problemNoFile    = "it lacks the file that `llmlimit manifest ratelimit` prints"
	problemTooOld    = "it ignores a descriptor's hits_addend: use a build from 2025 or later"

	problemLosesCounts = "its store loses counts: it needs Redis, and cannot work on Memcached"
)

// health is how the service last behaved towards this worker.
type health struct {
	link     Link
	state    healthState
	probeAt  time.Duration
	problems []string // those that the link has been told of in this outage
}

type healthState uint8

const (
	healthUnknown healthState = iota
	healthUp
	healthSlow // it answers, but too late for a call to wait
	healthDown // it gets only probes, which charge no limit however often they are repeated
)

const probeInterval = 500 * time.Millisecond

// set tells the link when the service comes up, and of each different problem in an outage.
func (h *health) set(state healthState, problem string, now time.Duration) {
	const maxProblems = 4
	switch {
	case state == healthUp && h.state != healthUp:
		h.problems = h.problems[:0]
		h.link.Health("")
	case state != healthUp && len(h.problems) < maxProblems && !slices.Contains(h.problems, problem):
		h.problems = append(h.problems, problem)
		h.link.Health(problem)
	}
	h.state, h.probeAt = state, never
	if state != healthUp {
		h.probeAt = now + probeInterval
	}
}

// blame is set for an RPC that ended badly, unless the service has recovered since that RPC became overdue.
func (h *health) blame(c *rpc, state healthState, problem string, now time.Duration) {
	if !c.overdue || h.state != healthUp {
		h.set(state, problem, now)
	}
}

// monitorService gives up on a lost RPC, marks those that are overdue, and probes when that is due.
func (f *Fleet) monitorService(now time.Duration) {
	if len(f.rpcs) > 0 && now-f.rpcs[0].sentAt >= maxFlight {
		f.Answered(f.rpcs[0].token, nil, "", now)
	}
	for _, c := range f.rpcs {
		if !c.overdue && now-c.sentAt >= f.config.Timeout {
			c.overdue = true
			f.health.set(healthDown, problemSlow, now)
		}
	}
	if now >= f.health.probeAt {
		f.health.probeAt = now + probeInterval
		if len(f.rpcs) < maxRPCs {
			f.probe(now)
		}
	}
}

func (f *Fleet) nextMonitoring() time.Duration {
	next := f.health.probeAt
	for _, c := range f.rpcs {
		next = min(next, c.sentAt+maxFlight)
		if !c.overdue {
			next = min(next, c.sentAt+f.config.Timeout)
		}
	}
	return next
}

// probe reads a counter in each window. If the service's file lacked one, orders would be
// charged and their answers rejected, so no order may follow until all windows are there.
func (f *Fleet) probe(now time.Duration) {
	r := f.buffers.newRequest()
	for _, w := range [...]window{second, minute, day, month} {
		r.add(w, []byte("clock"), 0)
	}
	f.send(&rpc{}, r, now)
}
