package simulate

import (
	"math"
	"slices"
	"time"
)

// Summary counts some calls of a run.
type Summary struct {
	Calls     int `json:"calls"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	// ThrownAway counts answers that the provider worked on and nobody waited for.
	ThrownAway int `json:"thrown_away"`
	// The next five count attempts. AfterFirstWave is part of RefusedUpstream.
	SentUpstream    int `json:"sent_upstream"`
	RefusedUpstream int `json:"refused_upstream"`
	AfterFirstWave  int `json:"refused_upstream_after_first_wave"`
	RefusedLocally  int `json:"refused_locally"`
	Held            int `json:"held"`
	// Finish runs from the first arrival to the last end.
	Finish Seconds `json:"finish_s"`
	// Latency runs from a call's arrival to its end, and Wait to when it leaves on the
	// trip that is accepted. Both are of the calls that succeeded.
	Latency Percentiles `json:"latency_s"`
	Wait    Percentiles `json:"wait_s"`
}

// Seconds is a time span, to the millisecond.
type Seconds float64

func seconds(d time.Duration) Seconds {
	return Seconds(d.Round(time.Millisecond).Milliseconds()) / 1000
}

// Percentiles are by nearest rank, and 0 if there are no values.
type Percentiles struct {
	P50 Seconds `json:"p50"`
	P95 Seconds `json:"p95"`
	P99 Seconds `json:"p99"`
}

func percentiles(values []time.Duration) Percentiles {
	if len(values) == 0 {
		return Percentiles{}
	}
	slices.Sort(values)
	at := func(percent float64) Seconds {
		return seconds(values[int(math.Ceil(percent*float64(len(values))/100))-1])
	}
	return Percentiles{at(50), at(95), at(99)}
}

// Summary counts the calls of the named groups, or all calls if none is named.
func (r *Run) Summary(groups ...string) Summary {
	calls := r.Calls
	if len(groups) > 0 {
		calls = slices.DeleteFunc(slices.Clone(calls), func(c *Call) bool { return !slices.Contains(groups, c.Group) })
	}
	return summarize(calls, r.firstWaveEnd())
}

// callsByGroup keeps each group's calls in order of arrival.
func (r *Run) callsByGroup() map[string][]*Call {
	groups := map[string][]*Call{}
	for _, c := range r.Calls {
		groups[c.Group] = append(groups[c.Group], c)
	}
	return groups
}

func summarize(calls []*Call, firstWaveEnd time.Duration) Summary {
	var s Summary
	var latencies, waits []time.Duration
	var first, last time.Duration
	for _, c := range calls {
		s.Calls++
		if s.Calls == 1 {
			first = c.Arrived
		}
		last, s.ThrownAway = max(last, c.Ended), s.ThrownAway+c.ThrownAway()
		if at, ok := c.Admitted(); ok {
			latencies, waits = append(latencies, c.Ended-c.Arrived), append(waits, at-c.Arrived)
		}
		for _, try := range c.Tries {
			s.count(try, firstWaveEnd)
		}
	}
	s.Succeeded, s.Failed = len(latencies), s.Calls-len(latencies)
	s.Finish, s.Latency, s.Wait = seconds(last-first), percentiles(latencies), percentiles(waits)
	return s
}

func (s *Summary) count(try *Try, firstWaveEnd time.Duration) {
	if try.Held > 0 {
		s.Held++
	}
	if try.RefusedLocally() {
		s.RefusedLocally++
	}
	s.SentUpstream += len(try.Trips)
	for _, trip := range try.Trips {
		if trip.Refusal == "" {
			continue
		}
		s.RefusedUpstream++
		if trip.Left >= firstWaveEnd {
			s.AfterFirstWave++
		}
	}
}

// firstWaveEnd is when the provider's first refusal came back. Attempts that left
// before then are the first wave: nothing had yet said that they would be refused.
func (r *Run) firstWaveEnd() time.Duration {
	end := unbounded
	for _, c := range r.Calls {
		for _, try := range c.Tries {
			for _, trip := range try.Trips {
				if trip.Refusal != "" && !c.spec.group.Bypass {
					end = min(end, trip.Returned)
				}
			}
		}
	}
	return end
}
