package simulate

import (
	"cmp"
	"math"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// These are the gains of pools; pool_harm_test.go shows that they cost nobody. For the figures on more seeds:
//
//	LLMLIMIT_SEEDS=20 go test ./internal/simulate -run GoalPool -v | grep -o 'TestGoal[^ ]*: .*' | sort

// poolSetting is a setting, and how its provider's capacity comes back.
type poolSetting struct {
	setting
	window provider.Window
	// slow gives answers of 0.2 to 60 s. Otherwise they take 0.5 to 3 s.
	slow bool
}

var poolSpread = []poolSetting{
	{setting: setting{name: "openai-tokens", dialect: provider.OpenAI, mixed: true, workers: 2}},
	{setting: setting{name: "openai-requests-no-retries", dialect: provider.OpenAI, byRequests: true, retries: new(0)}},
	{setting: setting{name: "openai-slow", dialect: provider.OpenAI, mixed: true}, slow: true},
	{setting: setting{name: "anthropic-cached-pair", dialect: provider.Anthropic, mixed: true, stream: 0.5, install: host.Pair}},
	{setting: setting{name: "azure-unseen", dialect: provider.Azure, mixed: true, stream: 0.5, unseen: 0.3}},
	{setting: setting{name: "openai-slow-unseen-curl", dialect: provider.OpenAI, mixed: true, unseen: 0.5, sdk: "curl"}, slow: true},
	{setting: setting{name: "openai-fixed-requests", dialect: provider.OpenAI, byRequests: true}, window: provider.FixedWindow},
	{setting: setting{name: "mistral-fixed-tokens", dialect: provider.Mistral, mixed: true, install: host.PairInOneVM}, window: provider.FixedWindow},
	{setting: setting{name: "openai-sliding-requests", dialect: provider.OpenAI, byRequests: true, sdk: "vercel-ai"}, window: provider.SlidingWindow},
	{setting: setting{name: "azure-sliding-tokens", dialect: provider.Azure, mixed: true}, window: provider.SlidingWindow},
	{setting: setting{name: "gemini-headerless-single", dialect: provider.Gemini, mixed: true, install: host.Single}},
	{setting: setting{name: "bedrock-headerless", dialect: provider.Bedrock, mixed: true, stream: 1}},
}

// pool has one upstream for each tier given, all with the setting's capacity. The proxy retries for clients that do not.
func (s poolSetting) pool(spent float64, g Group, tiers ...int) *Workload {
	w := s.workload(spent, g)
	w.Provider.Window = s.window
	if !s.slow {
		w.Provider.Latency = Range[time.Duration]{500 * time.Millisecond, 3 * time.Second}
	}
	if s.retries != nil || s.sdk == "curl" || s.dialect == provider.Gemini || s.dialect == provider.Mistral {
		w.ProxyRetries = 2
	}
	for i, tier := range tiers {
		w.Upstreams = append(w.Upstreams, Upstream{Name: string(rune('a' + i)), Provider: w.Provider, Tier: tier})
	}
	return w
}

// taken returns what an upstream's accepted trips took of its tightest limit between two times, in minutes' worth.
func (r *Run) taken(upstream int, from, to time.Duration) (most float64) {
	var used meters
	for _, trip := range r.accepted {
		if cost := trip.cost; trip.to == upstream && from <= trip.Left && trip.Left < to {
			used.add(meters{float64(cost.Requests), float64(cost.Tokens), float64(cost.InputTokens), float64(cost.OutputTokens)})
		}
	}
	p := &r.workload.Upstreams[upstream]
	for m, limit := range perMinute(p.Dialect, p.Limits) {
		if limit > 0 {
			most = max(most, used[m]/limit)
		}
	}
	return most
}

var metRefusal = atMost(0.02, "met a refusal/calls", func(o outcome) float64 {
	met := map[*Call]bool{}
	for trip := range o.trips {
		if trip.Refusal != "" {
			met[trip.call] = true
		}
	}
	return share(len(met), len(o.Calls))
})

func TestGoalPoolSpillsOver(t *testing.T) {
	t.Parallel()
	const lasts = 2 * time.Minute
	// With no filter, the same calls and their retries take all that the first tier will give.
	used := atLeast(0.95, "first tier used", func(o outcome) float64 { return o.taken(0, 0, lasts) / o.without().taken(0, 0, lasts) })
	for _, s := range poolSpread {
		w := s.pool(0.9, steady(1.5, lasts), 1, 2)
		w.Upstreams[1].Limits = provider.Limits{}
		goals := []goal{noneFail(), used, metRefusal}
		if s.dialect == provider.Gemini || s.dialect == provider.Bedrock {
			goals[2].most = 0.1 // with no headers, only refusals show that it is full
		}
		if s.dialect == provider.Mistral {
			goals[2].most = 0.03 // nothing says when its window ends, so that takes probes
		}
		check(t, s.name, w, "", goals...)
	}
}

// addedWait is the 99th percentile of the time before a call leaves on the trip that answers it.
var addedWait = atMost(1, "added s at p99", func(o outcome) float64 { return float64(o.Summary().Wait.P99) })

// backAfter is the time from a recovery until the first upstream has had 5 of the latest 20 answers, of which its share is a third.
func backAfter(recovery time.Duration) goal {
	return atMost(15, "s until back", func(o outcome) float64 {
		var latest []int
		for i, trip := range o.accepted {
			if trip.to != 0 || trip.Left < recovery {
				continue
			}
			latest = append(latest, i)
			if n := len(latest); n >= 5 && i-latest[n-5] < 20 {
				return (trip.Left - recovery).Seconds()
			}
		}
		return math.Inf(1)
	})
}

func TestGoalPoolSurvivesAFailure(t *testing.T) {
	t.Parallel()
	const start, lasts = 10 * time.Second, 20 * time.Second
	failures := []struct {
		name   string
		events []Event
	}{
		{"quota", []Event{{At: start, SpendQuota: true}, {At: start + lasts, TopUp: true}}},
		{"overload", []Event{{At: start, Overload: lasts}}},
		{"unreachable", []Event{{At: start, Unreachable: lasts}}},
	}
	for i, s := range poolSpread {
		for j, f := range failures {
			if i%len(failures) == j || manySeeds() {
				w := s.pool(0, steady(1.2, start+lasts+20*time.Second), 1, 1, 1)
				w.Upstreams[0].Events = f.events
				check(t, f.name+"-"+s.name, w, "", noneFail(), addedWait, backAfter(start+lasts))
			}
		}
	}
}

// A call that a silent upstream has taken waits for its own timeout, so the goal is that few do.
func TestGoalPoolAvoidsSilence(t *testing.T) {
	t.Parallel()
	const start, lasts = 20 * time.Second, 30 * time.Second
	// Four calls show the silence, some nine go in twice the usual 1.5 s, and five are probes. Unnoticed, it would take 90.
	lost := atMost(25, "lost", func(o outcome) float64 { return float64(o.upstreamSummary(0, 0).Lost) })
	for _, s := range []poolSetting{poolSpread[0], poolSpread[3]} {
		g := steady(1.5, start+lasts+20*time.Second)
		g.Timeout = 70 * time.Second
		w := s.pool(0, g, 1, 1, 1)
		w.Upstreams[0].Events = []Event{{At: start, Silent: lasts}}
		check(t, s.name, w, "", noneFail(), lost, backAfter(start+lasts))
	}
}

func TestGoalPoolKeepsWeights(t *testing.T) {
	t.Parallel()
	for _, s := range []poolSetting{poolSpread[2], poolSpread[6]} {
		w := s.pool(0, steady(1, 100*time.Second), 1, 1, 1, 2)
		weights := []float64{0.6, 0.3, 0.1, 0}
		for i := range w.Upstreams {
			w.Upstreams[i].Weight = cmp.Or(weights[i], 1)
		}
		// Chance alone gives a standard deviation of 0.02.
		check(t, s.name, w, "", noneFail(), atMost(0.06, "largest error in a share", func(o outcome) (most float64) {
			for i, want := range weights {
				most = max(most, math.Abs(share(o.upstreamSummary(i, 0).Accepted, len(o.Calls))-want))
			}
			return most
		}), atMost(0, "spilled", func(o outcome) float64 { return float64(o.upstreamSummary(3, 0).Sent) }))
	}
}

// Three full upstreams are set against one account with the sum of their limits, which the filter paces. They do a
// little worse: each has its own margin and its own queue, and a call that waits for one cannot move to another.
func TestGoalPoolThatIsFull(t *testing.T) {
	t.Parallel()
	for name, g := range map[string]Group{"burst": burst(20), "steady": steady(1.3, 30*time.Second)} {
		for _, s := range []poolSetting{poolSpread[0], poolSpread[3], {setting: setting{name: "requests", dialect: provider.OpenAI, byRequests: true}}} {
			w := s.pool(nearlyEmpty, g, 1, 1, 2)
			whole := *w
			whole.Upstreams = nil
			for i := range w.Upstreams {
				l := &w.Upstreams[i].Limits
				l.RPM, l.TPM, l.ITPM, l.OTPM = l.RPM/3, l.TPM/3, l.ITPM/3, l.OTPM/3
			}
			t.Run(name+"-"+s.name, func(t *testing.T) {
				t.Parallel()
				// One run ends with its unluckiest large call, which moves the ratio of times by a fifth either way.
				const runs = 8
				var served, took float64
				first, _ := seeds(t)
				for seed := first; seed < first+runs; seed++ {
					pooled, paced := runSeed(t, w, Options{Seed: seed}).Summary(), runSeed(t, &whole, Options{Seed: seed}).Summary()
					served, took = served+share(pooled.Succeeded, paced.Succeeded)/runs, took+share(pooled.Finish, paced.Finish)/runs
				}
				t.Logf("on average it serves %.3g times the calls of one paced account, in %.3g times the time", served, took)
				if served < 0.92 || took > 1.4 {
					t.Error("want at least 0.92 of the calls, in at most 1.4 times the time")
				}
			})
		}
	}
}
