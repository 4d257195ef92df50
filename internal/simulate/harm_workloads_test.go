package simulate

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// draft is a random workload in the making. Its provider has room for perMinute calls.
type draft struct {
	*Workload
	random    *rand.Rand
	perMinute int64
	lasts     time.Duration
	// marked, if set, is what the first group adds to its requests, and the provider refuses.
	marked map[string]string
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// roomy takes the limits out of reach, so that only faults refuse.
func (d *draft) roomy() { d.Provider.Limits.RPM *= 10 }

// fault adds a fault, mostly in place of the limit.
func (d *draft) fault(f provider.Fault) {
	d.Provider.Faults = append(d.Provider.Faults, f)
	if d.random.IntN(4) > 0 {
		d.roomy()
	}
}

// window also decides whether the provider states its waits and limits.
func (d *draft) window(kind provider.Window, length time.Duration) {
	p := &d.Provider
	p.Window, p.HideWait = kind, d.random.IntN(2) == 0
	p.Headers = pick(d.random, provider.TrueHeaders, provider.NoHeaders)
	if length < time.Minute {
		p.Limits.Burst, p.Spent = length, 0
		p.Headers = pick(d.random, p.Headers, provider.BurstHeaders)
	}
}

func (d *draft) byTokens() {
	d.roomy()
	tokens := d.perMinute * int64(mean(mixedInput))
	d.Provider.Limits.TPM, d.Provider.Limits.ITPM = tokens, tokens
}

var mixedInput = Range[int64]{100, 2000}

var upstreamKinds = []struct {
	name  string
	apply func(d *draft)
}{
	{"refilling", func(*draft) {}},
	{"refilling-silent", func(d *draft) { d.window(provider.Refilling, time.Minute) }},
	{"refilling-tokens", (*draft).byTokens},
	{"refilling-second", func(d *draft) { d.window(provider.Refilling, time.Second) }},
	{"fixed-second", func(d *draft) { d.window(provider.FixedWindow, time.Second) }},
	{"sliding-second", func(d *draft) { d.window(provider.SlidingWindow, time.Second) }},
	{"fixed-ten-seconds", func(d *draft) { d.window(provider.FixedWindow, 10*time.Second) }},
	{"fixed-minute", func(d *draft) { d.window(provider.FixedWindow, time.Minute) }},
	{"sliding-minute", func(d *draft) { d.window(provider.SlidingWindow, time.Minute) }},
	{"fixed-minute-tokens", func(d *draft) {
		d.window(provider.FixedWindow, time.Minute)
		d.byTokens()
	}},
	{"concurrency", func(d *draft) {
		p := &d.Provider
		p.Limits.Concurrency = max(2, int64(float64(d.perMinute)*mean(Range[int64]{int64(p.Latency.Least), int64(p.Latency.Most)})/float64(time.Minute)))
		p.HideWait = d.random.IntN(2) == 0
		d.roomy()
	}},
	{"random-429", func(d *draft) {
		d.fault(provider.Fault{Class: provider.Throttle, Share: pick(d.random, 0.02, 0.1, 0.3, 0.5), Wait: pick(d.random, 0, time.Second, 5*time.Second)})
	}},
	{"random-529", func(d *draft) {
		d.fault(provider.Fault{Class: provider.Overload, Share: pick(d.random, 0.02, 0.1, 0.3, 0.5)})
	}},
	{"bad-backend", func(d *draft) {
		wait := pick(d.random, 2*time.Second, 20*time.Second, 90*time.Second)
		d.fault(provider.Fault{Class: provider.Throttle, Share: pick(d.random, 0.25, 0.33), Wait: wait, Spent: d.random.IntN(2) == 0})
	}},
	{"backend-on-spent-quota", func(d *draft) { d.fault(provider.Fault{Class: provider.Quota, Share: 0.25}) }},
	{"one-kind-refused", func(d *draft) {
		d.marked = pick(d.random, map[string]string{"speed": "marked"}, map[string]string{"user": "marked"}, map[string]string{"flavour": "marked"})
		class := pick(d.random, provider.Throttle, provider.Throttle, provider.Overload, provider.Quota)
		d.fault(provider.Fault{Class: class, Share: 1, When: "marked", Wait: pick(d.random, 0, time.Second, 45*time.Second), Spent: d.random.IntN(2) == 0})
	}},
	{"stale-headers", func(d *draft) { d.Provider.Stale = pick(d.random, 5*time.Second, 30*time.Second, time.Hour) }},
	{"soft-limit", func(d *draft) {
		d.window(pick(d.random, provider.Refilling, provider.FixedWindow), pick(d.random, time.Second, time.Minute))
		d.Provider.Soft = true
	}},
	{"refusals-count", func(d *draft) { d.Provider.ChargeRefusals = true }},
	{"slow-refusals", func(d *draft) { d.Provider.RefusalDelay = pick(d.random, 300*time.Millisecond, 2*time.Second) }},
	{"unseen-consumer", func(d *draft) {
		d.Callers = append(d.Callers, Group{Name: "unseen", Bypass: true, Retries: new(0), PerMinute: float64(d.perMinute) / 2, For: d.lasts})
		d.Provider.Limits.RPM += d.perMinute / 2
	}},
	{"outages", func(d *draft) {
		for _, at := range []time.Duration{d.lasts / 6, d.lasts / 2} {
			d.Provider.Events = append(d.Provider.Events, Event{At: at, Overload: pick(d.random, 2*time.Second, 6*time.Second, 25*time.Second)})
		}
	}},
	{"limit-changes", func(d *draft) {
		d.Provider.Events = []Event{
			{At: d.lasts / 5, Limits: &provider.Limits{RPM: d.perMinute / 3}},
			{At: d.lasts / 2, Limits: &provider.Limits{RPM: d.perMinute * 3}},
		}
	}},
	{"acceleration", func(d *draft) { d.Provider.Ramp = provider.Ramp{RPM: d.perMinute / 3, Doubling: 30 * time.Second} }},
}

var clientKinds = []Group{
	{Name: "sdk", SDK: "openai-python"},
	{Name: "sdk-node", SDK: "openai-node"},
	{Name: "retries-off", SDK: "openai-python", Retries: new(0)},
	{Name: "no-retries", SDK: "google-genai"},
	{Name: "unknown", SDK: "curl"},
	{Name: "unknown-retrying", SDK: "curl", Retries: new(3)},
	{Name: "uncounted-retries", SDK: "vercel-ai"},
	{Name: "many-retries", SDK: "claude-code"},
	{Name: "stated-timeout", SDK: "anthropic-python", Timeout: 10 * time.Second},
	{Name: "unstated-timeout", SDK: "curl", Timeout: 8 * time.Second},
	{Name: "gives-up", SDK: "openai-go", GiveUp: 8 * time.Second},
}

// addInBursts has a group's calls come together at intervals, as a scheduled job's do.
func (d *draft) addInBursts(g Group) {
	interval := pick(d.random, 5*time.Second, 15*time.Second, 40*time.Second)
	d.Title += fmt.Sprint(" in bursts each ", interval)
	g.Burst, g.PerMinute, g.For = max(1, int(g.PerMinute*interval.Minutes())), 0, 500*time.Millisecond
	for ; g.Start <= d.lasts; g.Start += interval {
		d.Callers = append(d.Callers, g)
	}
}

// randomWorkload returns lasting demand of 50% to 200% from one to three kinds
// of client. Seeds take the kinds of upstream in turn. With bursts, one kind does not come steadily.
func randomWorkload(seed uint64, bursts bool) *Workload {
	random := rand.New(rand.NewPCG(seed, 0))
	d := &draft{Workload: &Workload{}, random: random, perMinute: pick[int64](random, 60, 120, 240, 360), lasts: pick(random, 2*time.Minute, 3*time.Minute)}
	d.Workers, d.Install = pick(random, 1, 2), pick(random, host.Flag, host.Flag, host.Pair, host.Single)
	p := &d.Provider
	p.Dialect = pick(random, provider.OpenAI, provider.OpenAI, provider.Anthropic, provider.Gemini, provider.Azure, provider.Mistral)
	p.Limits.RPM, p.Spent = d.perMinute, pick(random, 0, 0.5, 0.98, 0.98)
	p.Latency = pick(random, Exactly(time.Second), Range[time.Duration]{300 * time.Millisecond, 3 * time.Second}, Range[time.Duration]{2 * time.Second, 6 * time.Second})
	p.Network = pick(random, Range[time.Duration]{20 * time.Millisecond, 60 * time.Millisecond}, Range[time.Duration]{100 * time.Millisecond, 300 * time.Millisecond})
	kind := upstreamKinds[seed%uint64(len(upstreamKinds))]
	kind.apply(d)

	load, groups := float64(Range[int64]{50, 200}.draw(random))/100, pick(random, 1, 1, 2, 3)
	if d.marked != nil {
		groups = max(groups, 2)
	}
	d.Title = fmt.Sprintf("%s at %.0f%% of %d a minute from", kind.name, 100*load, d.perMinute)
	for i, at := range random.Perm(len(clientKinds))[:groups] {
		g := clientKinds[at]
		g.PerMinute, g.For, g.Input, g.Stream = load*float64(d.perMinute)/float64(groups), d.lasts, mixedInput, pick(random, 0, 0.5)
		if i == 0 && d.marked != nil {
			g.Body, g.Fallback = d.marked, g.Name == "retries-off" || random.IntN(2) == 0
		}
		d.Title += " " + g.Name
		if i == groups-1 && bursts {
			d.addInBursts(g)
		} else {
			d.Callers = append(d.Callers, g)
		}
	}
	return d.Workload
}
