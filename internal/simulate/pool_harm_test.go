package simulate

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// randomPool takes a random workload's upstream as the first of a pool of one. Half as long, it costs half as much to run.
func randomPool(seed uint64) (*Workload, *rand.Rand) {
	w, random := randomWorkload(seed, false), rand.New(rand.NewPCG(seed, 1))
	if w.Install == host.Single && w.Provider.Dialect != provider.Gemini { // it cannot route by a model in the body
		w.Install = host.Flag
	}
	malformed := pick(random, 0, 0, 0, 0.1)
	for i := range w.Callers {
		w.Callers[i].For, w.Callers[i].Malformed = w.Callers[i].For/2, malformed
	}
	for i := range w.Provider.Events {
		w.Provider.Events[i].At /= 2
	}
	w.ProxyRetries = pick(random, 0, 2)
	w.Upstreams = []Upstream{{Name: "first", Provider: w.Provider}}
	return w, random
}

// addSpares adds one or two upstreams in a dearer tier, which may be as odd as the first, or of no use at all.
func addSpares(w *Workload, random *rand.Rand) {
	w.Title += fmt.Sprintf(", %d retries in the proxy, then", w.ProxyRetries)
	for i := range pick(random, 1, 1, 2) {
		p, kind := w.Provider, pick(random, "sound", "alike", "odd", "small", "spent", "unreachable")
		if kind != "alike" {
			p.Config, p.Events = provider.Config{Dialect: p.Dialect, Limits: provider.Limits{RPM: 1000}}, nil
		}
		switch kind {
		case "odd":
			d := &draft{Workload: &Workload{Provider: p}, random: random, perMinute: 120, lasts: time.Minute}
			d.Provider.Limits.RPM = d.perMinute
			odd := pick(random, upstreamKinds...)
			odd.apply(d)
			p, kind = d.Provider, odd.name
		case "small":
			p.Limits.RPM = 10
		case "spent":
			p.Events = []Event{{SpendQuota: true}}
		case "unreachable":
			p.Events = []Event{{Unreachable: time.Hour}}
		}
		w.Title += " " + kind
		w.Upstreams = append(w.Upstreams, Upstream{Name: fmt.Sprint("spare", i), Provider: p, Tier: 2})
	}
}

// These two take LLMLIMIT_WORKLOADS as TestNeverWorse does.
func TestNeverWorseWithAPool(t *testing.T) {
	checkDrawn(t, len(upstreamKinds), func(seed uint64) (w, baseline *Workload) {
		w, random := randomPool(seed)
		addSpares(w, random)
		return w, nil
	})
}

func TestNeverWorseWithAPoolOfOne(t *testing.T) {
	checkDrawn(t, len(upstreamKinds)/4, func(seed uint64) (w, baseline *Workload) {
		w, _ = randomPool(5 * seed) // so that a few seeds meet unlike kinds
		plain := *w
		plain.Upstreams, plain.ProxyRetries = nil, 0
		return w, &plain
	})
}

// A spill is needless if the first tier would have served the call, as it does without the filter. A soft limit is obeyed.
func TestGoalPoolSpillsNoMoreThanItMust(t *testing.T) {
	t.Parallel()
	const callers = "callers: [{per_minute: 270, for: 1m}, {name: marked, per_minute: 30, for: 1m, body: {flavour: marked}}]"
	// Failures that come close together by chance look like a limit, and each such group costs a short rest.
	kept := atLeast(0.75, "first tier's calls/unfiltered", func(o outcome) float64 {
		firstTries := 0
		for _, c := range o.without().Calls {
			if trips := c.Tries[0].Trips; trips[0].Accepted {
				firstTries++
			}
		}
		return share(o.upstreamSummary(0, 0).Accepted, firstTries)
	})
	for name, settings := range map[string]string{
		"room":          "limits: {rpm: 400}",
		"slow-answers":  "latency: [0.2s, 60s]",
		"random-429":    "limits: {rpm: 3000}, faults: [{share: 10%, wait: 5s}]",
		"random-529":    "faults: [{class: overload, share: 10%}]",
		"bad-backend":   "limits: {rpm: 3000}, faults: [{share: 25%, wait: 20s, shows_spent: true}]",
		"spent-backend": "faults: [{class: quota, share: 25%}]",
		"one-user":      "limits: {rpm: 3000}, faults: [{when: marked, wait: 45s}]",
		"stale":         "limits: {rpm: 400}, spent: 98%, stale: 1h",
		"per-second":    "limits: {rpm: 600, burst: 1s}, limit_headers: burst",
		"concurrency":   "limits: {concurrency: 6}",
	} {
		w := parse(t, "upstreams: [{name: first, "+settings+"}, {name: dear, tier: 2}]\n"+callers)
		check(t, name, w, "", noneFail(), kept)
	}
}
