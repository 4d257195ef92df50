package simulate

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/provider"
)

// fate is what became of one group's calls, in one run or several.
type fate struct {
	calls, served, thrownAway int
	// latencies are of the calls that were served, and failures the times to the others' first failure.
	latencies, failures []time.Duration
}

// add counts the calls that ended while arrivals went on, so a backlog that drains afterwards earns nothing.
func (f *fate) add(run *Run, g *Group, excused func(index int) bool) {
	index, arrivalsEnd := -1, run.Calls[len(run.Calls)-1].Arrived
	for _, c := range run.Calls {
		if c.Group != g.Name {
			continue
		}
		index++
		if excused(index) {
			continue
		}
		f.calls++
		if c.Ended > arrivalsEnd {
			continue
		}
		f.thrownAway += c.ThrownAway()
		if c.Succeeded {
			f.served, f.latencies = f.served+1, append(f.latencies, c.Ended-c.Arrived)
		}
		if !c.Succeeded || c.FellBack > 0 {
			f.failures = append(f.failures, cmp.Or(c.FellBack, c.Ended)-c.Arrived)
		}
	}
}

func median(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// harm says how a group is worse off with the filter, or returns "".
func harm(g *Group, without, with *fate) string {
	retriesOff := g.Retries != nil && *g.Retries == 0
	switch before, after := median(without.latencies), median(with.latencies); {
	case float64(with.served) < 0.97*float64(without.served):
		return fmt.Sprintf("%d served, against %d", with.served, without.served)
	case after > before+3*time.Second && float64(with.served) < 1.02*float64(without.served):
		return fmt.Sprintf("median latency %v, against %v, for %d served against %d", after, before, with.served, without.served)
	case float64(with.thrownAway-without.thrownAway) > 0.02*float64(with.calls):
		return fmt.Sprintf("%d answers of %d calls thrown away, against %d", with.thrownAway, with.calls, without.thrownAway)
	// The filter cannot make a provider refuse sooner.
	case retriesOff && median(with.failures) > max(1500*time.Millisecond, median(without.failures)+time.Second):
		return fmt.Sprintf("a failure takes %v, against %v", median(with.failures), median(without.failures))
	}
	return ""
}

// metSpentQuota finds a group's calls that the provider refused for a quota. The
// filter stops their retries by design, although another backend might serve them.
func metSpentQuota(run *Run, g *Group) func(index int) bool {
	var met []bool
	for _, c := range run.Calls {
		if c.Group == g.Name {
			met = append(met, !g.Fallback && slices.ContainsFunc(c.Tries, func(t *Try) bool {
				return slices.ContainsFunc(t.Trips, func(trip *Trip) bool { return trip.Refusal == provider.Quota && trip.to == 0 })
			}))
		}
	}
	return func(index int) bool { return met[index] }
}

// harms runs a workload on some seeds, with and without the filter, and judges each group's totals.
func harms(t *testing.T, w *Workload, config string, firstSeed, runs uint64) (found []string) {
	t.Helper()
	return harmsAgainst(t, w, nil, config, firstSeed, runs)
}

// harmsAgainst compares with the filter's run of a baseline, if that is not nil.
func harmsAgainst(t *testing.T, w, baseline *Workload, config string, firstSeed, runs uint64) (found []string) {
	t.Helper()
	groups := slices.CompactFunc(slices.Clone(w.Callers), func(a, b Group) bool { return a.Name == b.Name })
	without, with := make([]fate, len(groups)), make([]fate, len(groups))
	for seed := firstSeed; seed < firstSeed+runs; seed++ {
		o := runSeed(t, w, Options{Seed: seed, Plugin: config})
		if baseline != nil {
			other := runSeed(t, baseline, Options{Seed: seed, Plugin: config})
			o.without = func() *Run { return other.Run }
		}
		for i := range groups {
			g := &groups[i]
			excused := metSpentQuota(o.Run, g)
			without[i].add(o.without(), g, excused)
			with[i].add(o.Run, g, excused)
		}
	}
	for i := range groups {
		// What the filter's callers gain of a shared limit, a consumer that bypasses it must lose.
		if text := harm(&groups[i], &without[i], &with[i]); text != "" && !groups[i].Bypass {
			found = append(found, groups[i].Name+": "+text)
		}
	}
	return found
}

// retrials is how many fresh seeds decide a workload that looks worse on its own. Once the filter
// has moved one call, chance gives later room to other calls, and a small group's count moves by over 3%.
const retrials = 24

// TestNeverWorse draws one workload for each kind of upstream. LLMLIMIT_WORKLOADS draws more:
//
//	LLMLIMIT_WORKLOADS=2400 go test ./internal/simulate -run NeverWorse -timeout 3h -v | tail -4
func TestNeverWorse(t *testing.T) { checkWorkloads(t, false) }

func TestRecurringBursts(t *testing.T) { checkWorkloads(t, true) }

func checkWorkloads(t *testing.T, bursts bool) {
	checkDrawn(t, len(upstreamKinds), func(seed uint64) (w, baseline *Workload) { return randomWorkload(seed, bursts), nil })
}

// checkDrawn judges so many workloads, from the seed LLMLIMIT_FIRST_WORKLOAD on.
func checkDrawn(t *testing.T, usual int, draw func(seed uint64) (w, baseline *Workload)) {
	t.Parallel()
	count, err := strconv.ParseUint(cmp.Or(os.Getenv("LLMLIMIT_WORKLOADS"), strconv.Itoa(usual)), 10, 32)
	start, startErr := strconv.ParseUint(cmp.Or(os.Getenv("LLMLIMIT_FIRST_WORKLOAD"), "0"), 10, 32)
	if err != nil || startErr != nil {
		t.Fatal("LLMLIMIT_WORKLOADS and LLMLIMIT_FIRST_WORKLOAD must be whole numbers")
	}
	var retried, worse atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d workloads, %d run again on %d seeds, %d worse with the filter", count, retried.Load(), retrials, worse.Load())
	})
	for seed := start; seed < start+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, baseline := draw(seed)
			first := harmsAgainst(t, w, baseline, "", seed, 1)
			if first == nil {
				return
			}
			retried.Add(1)
			t.Logf("%s: on one seed, %v", w.Title, first)
			if found := harmsAgainst(t, w, baseline, "", 1<<32+seed*retrials, retrials); found != nil {
				worse.Add(1)
				t.Errorf("WORSE (%d) %s: %v", seed, w.Title, found)
			}
		})
	}
}
