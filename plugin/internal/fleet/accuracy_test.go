package fleet_test

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"testing"
	"time"
)

func percent[T int | int64 | float64](part T, whole float64) float64 {
	return 100 * float64(part) / whole
}

// Three replicas get 80, 15 and 5 parts of twice the limit.
func TestSkewedLoad(t *testing.T) {
	for _, c := range []struct {
		meters    string
		perSecond float64 // calls that fit
		tokens    bool
	}{
		{`"rpm": 600`, 10, false},
		{`"rpm": 6000`, 100, false},
		{`"rps": 100`, 100, false},
		{`"rpm": 3000, "burst": {"rpm": 300}`, 50, false},
		{`"tpm": 600000`, 20, true},
		{`"tpm": 3000000`, 100, true},
		{`"rpm": 1200, "tpm": 900000`, 20, false},
		{`"rpm": 1800, "tpm": 600000`, 20, true},
	} {
		for _, latency := range []time.Duration{time.Millisecond, 50 * time.Millisecond} {
			t.Run(fmt.Sprint(c.meters, latency), func(t *testing.T) {
				const warmUp, measured = 2 * time.Minute, 3 * time.Minute
				w := newWorld(t, 3, afternoon, limited(c.meters))
				w.latency = latency
				w.load(2*c.perSecond, warmUp+measured, func() { w.send(w.skewed(), w.varied(0)) })
				w.advance(warmUp + measured + time.Second)

				share := func(from, span time.Duration) float64 {
					got := w.tally(from, from+span)
					if c.tokens {
						return percent(got.tokens, 500*c.perSecond*span.Seconds())
					}
					return percent(got.admitted, c.perSecond*span.Seconds())
				}
				all := w.tally(0, w.now)
				perCall := float64(all.offered) / float64(w.service.Stats().Calls)
				t.Logf("%.1f%% of the limit (by minute %.1f, %.1f, %.1f); %.0f requests for each call; %.2f%% held", share(warmUp, measured),
					share(warmUp, time.Minute), share(warmUp+time.Minute, time.Minute), share(warmUp+2*time.Minute, time.Minute),
					perCall, percent(all.held, float64(all.offered)))
				within(t, "percent of the limit", share(warmUp, measured), 97, 102)
				within(t, "requests for each call to the service", perCall, 20, math.Inf(1))
				within(t, "percent held", percent(all.held, float64(all.offered)), 0, 2)
			})
		}
	}
}

// The first minute has the most calls to the service, while leases grow with the demand.
func TestCallsToTheServiceFromAColdStart(t *testing.T) {
	for _, c := range []struct {
		meters    string
		perSecond float64
	}{
		{`"rpm": 600`, 20},
		{`"rpm": 600, "tpm": 300000`, 20},
		{`"rpm": 1200, "tpm": 600000, "budget": {"day": 1000}`, 40},
		{`"rpm": 1200, "burst": {"rpm": 20}`, 40},
		{`"rps": 20`, 40},
		{`"rps": 50`, 100},
		{`"tps": 25000`, 100},
		{`"rpm": 60000`, 100},
	} {
		w := newWorld(t, 3, afternoon, prices+limited(c.meters))
		w.advance(time.Second)
		greetings := w.service.Stats().Calls
		w.load(c.perSecond, time.Minute, func() { w.send(w.skewed(), w.varied(0)) })
		w.advance(time.Minute)
		perCall := float64(len(w.calls)) / float64(w.service.Stats().Calls-greetings)
		t.Logf("%s: %.0f requests for each call; %+v", c.meters, perCall, w.tally(0, w.now))
		within(t, c.meters+": requests for each call to the service", perCall, 20, math.Inf(1))
	}
}

// exact plays calls against one bucket for each key, and marks those that it admits.
func exact(calls []*call, rpm float64) []bool {
	fullAt := map[int]time.Duration{}
	cost := time.Duration(float64(time.Minute) / rpm)
	admitted := make([]bool, len(calls))
	for i, c := range calls {
		if level := max(fullAt[c.key], c.arrived) + cost; level <= c.arrived+time.Minute {
			fullAt[c.key], admitted[i] = level, true
		}
	}
	return admitted
}

// 10,000 keys call 200 replicas by Zipf's law. A few are far over their limit, and most call now and then.
func TestLargeFleet(t *testing.T) {
	const replicas, keys, rpm = 200, 10_000, 600
	lasts, perSecond := 90*time.Second, 1000.0
	if long {
		lasts = 10 * time.Minute
	}
	cumulative, total := make([]float64, keys), 0.0
	for key := range keys {
		total += 1 / float64(key+1)
		cumulative[key] = total
	}
	for _, c := range []struct {
		name string
		// spread is how many replicas a key calls.
		spread, mostCalls float64
	}{{"each key calls 3 replicas", 3, 1}, {"each key calls any replica", replicas, 1.5}} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, replicas, afternoon, limited(`"rpm": 600`))
			w.load(perSecond, lasts, func() {
				key := sort.SearchFloat64s(cumulative, w.random.Float64()*total)
				w.send((key*7+w.random.IntN(int(c.spread)))%replicas, call{key: key, takes: time.Second})
			})
			w.advance(lasts + 15*time.Second)

			// The groups are by how much of its limit a key asks for.
			bounds := []float64{0.01, 0.1, 0.5, 1, 2, math.Inf(1)}
			groups, ideal := make([]tally, len(bounds)), make([]int, len(bounds))
			for i, admitted := range exact(w.calls, rpm) {
				load := perSecond * 60 / total / float64(w.calls[i].key+1) / rpm
				g := slices.IndexFunc(bounds, func(bound float64) bool { return load < bound })
				groups[g].add(w.calls[i])
				if admitted {
					ideal[g]++
				}
			}
			for g, got := range groups {
				accuracy := percent(got.admitted, float64(ideal[g]))
				t.Logf("under %4.0f%% of the limit: %6d requests; admitted %.2f%% of what one proxy would; %.1f%% held",
					100*bounds[g], got.offered, accuracy, percent(got.held, float64(got.offered)))
				if bounds[g] <= 0.5 {
					within(t, "percent admitted of keys well within their limit", accuracy, 100, 100)
				} else { // each replica can be left with about one call's worth
					within(t, "percent of what one proxy would admit", accuracy, 99-percent(c.spread, rpm*(1+lasts.Minutes())), 101)
				}
			}
			stats, requests := w.service.Stats(), float64(len(w.calls))
			t.Logf("for each request %.2f calls and %.1f counters; %d Redis keys", float64(stats.Calls)/requests,
				float64(stats.Descriptors)/requests, len(w.service.Counters(w.Now())))
			within(t, "calls to the service for each request", float64(stats.Calls)/requests, 0, c.mostCalls)
		})
	}
}
