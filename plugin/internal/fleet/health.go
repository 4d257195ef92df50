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

// health is how the service last behaved.
type health uint8

const (
	healthUnknown health = iota
	healthUp
	// healthSlow answers, but too late for a caller to wait.
	healthSlow
	// healthDown gets only probes, which add to no limit's counter however often they are repeated.
	healthDown
)

const probeInterval = 500 * time.Millisecond

// outlived reports whether the service has recovered since a call became overdue.
func (s *service) outlived(c *call) bool { return c.overdue && s.health == healthUp }

// setHealth tells the link when the service comes up, and of each different problem in an outage.
func (f *Fleet) setHealth(h health, problem string, now time.Duration) {
	const maxProblems = 4
	s := &f.service
	switch {
	case h == healthUp && s.health != healthUp:
		s.problems = s.problems[:0]
		f.link.Health("")
	case h != healthUp && len(s.problems) < maxProblems && !slices.Contains(s.problems, problem):
		s.problems = append(s.problems, problem)
		f.link.Health(problem)
	}
	s.health, s.probeAt = h, never
	if h != healthUp {
		s.probeAt = now + probeInterval
	}
}

// checkService gives up on a lost call, marks those that are overdue, and probes when that is due.
func (f *Fleet) checkService(now time.Duration) {
	s := &f.service
	if len(s.calls) > 0 && now-s.calls[0].sentAt >= maxFlight {
		f.Answered(s.calls[0].token, nil, "", now)
	}
	for _, c := range s.calls {
		if !c.overdue && now-c.sentAt >= f.config.Timeout {
			c.overdue = true
			f.setHealth(healthDown, problemSlow, now)
		}
	}
	if now >= s.probeAt {
		s.probeAt = now + probeInterval
		if len(s.calls) < maxCalls {
			f.probe(now)
		}
	}
}

func (f *Fleet) nextCheck() time.Duration {
	next := f.service.probeAt
	for _, c := range f.service.calls {
		next = min(next, c.sentAt+maxFlight)
		if !c.overdue {
			next = min(next, c.sentAt+f.config.Timeout)
		}
	}
	return next
}

// probe reads a counter of each span. If the service's file lacked one, every order
// would be charged and its answer refused, so no order may follow until all are there.
func (f *Fleet) probe(now time.Duration) {
	c := f.begin(now)
	for _, s := range [...]window{second, minute, day, month} {
		f.service.request.add(s, []byte("clock"), 0)
	}
	f.dispatch(c, now)
}
