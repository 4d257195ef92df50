// Package simulate runs a workload of modelled SDKs against the simulated provider
// on a virtual clock, with and without the real module between them.
//
// It judges the filter from outside, so it must not import plugin, policy or rego.
package simulate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/sdk"
)

// Workload is a provider, the callers that share it, and the proxy between them.
// Zero values take the defaults that docs/simulate.md lists.
type Workload struct {
	Title string
	// Provider is the only upstream if there are no pools. Otherwise it describes those that Upstreams leaves out.
	Provider  Provider
	Upstreams []Upstream
	// ProxyRetries is how often the proxy sends a request again when the filter asks for a failover.
	ProxyRetries int
	Callers      []Group
	Workers      int
	Install      host.Install
}

// Provider is the upstream, and what happens to it.
type Provider struct {
	provider.Config
	// Cached is the share of each prompt that is read from the cache.
	Cached float64
	// Latency is how long a whole answer takes, and Network a round trip from the proxy.
	Latency, Network Range[time.Duration]
	Events           []Event
}

// Event is a change in the provider.
type Event struct {
	At time.Duration
	// Limits, if set, change those of the provider's that they give.
	Limits            *provider.Limits
	SpendQuota, TopUp bool
	// Overload is how long every call is refused.
	Overload time.Duration
	// Unreachable is how long connections are refused, and Silent how long requests are taken and never answered.
	Unreachable, Silent time.Duration
}

// Group is callers that behave alike. One of Burst, PerMinute and Loops says how they arrive.
type Group struct {
	Name         string
	SDK, Version string
	// Retries and Timeout replace the SDK's own. Timeout bounds each try's wait for headers.
	Retries *int
	Timeout time.Duration
	// GiveUp, if not 0, is when the application abandons a call, retries included. No header states it.
	GiveUp time.Duration
	// Body holds further members of the request. With Fallback, a call that fails is made again without them.
	Body     map[string]string
	Fallback bool
	// Team names the team whose key the calls have. Otherwise they take turns among Keys.
	Team    string
	Keys    []string
	Model   string
	Headers host.Headers
	// Bypass sends the calls straight to the provider in both runs.
	Bypass bool

	Start, For time.Duration
	// Burst is a number of calls, at random times within For.
	Burst int
	// PerMinute is the mean rate of Poisson arrivals.
	PerMinute float64
	// Loops is a number of callers that each start a call Think after their last has ended.
	Loops int
	Think Range[time.Duration]

	// Input, Output and MaxTokens are in tokens. MaxTokens is the top of Output by default.
	Input, Output Range[int64]
	MaxTokens     int64
	// Stream and Malformed are shares of the calls.
	Stream, Malformed float64
}

// Range is drawn from evenly on a log scale, as sizes and times tend to be.
type Range[T ~int64] struct{ Least, Most T }

// Exactly returns the range of one value.
func Exactly[T ~int64](v T) Range[T] { return Range[T]{v, v} }

// draw always takes one number, so that a change in one range leaves the other draws alone.
func (r Range[T]) draw(random *rand.Rand) T { return r.at(random.Float64()) }

// at returns the value at a position from 0 to 1.
func (r Range[T]) at(position float64) T {
	ratio := float64(r.Most) / float64(r.Least)
	return T(math.Round(float64(r.Least) * math.Pow(ratio, position)))
}

// setDefaults also puts the events in order.
func (p *Provider) setDefaults() {
	p.Dialect = cmp.Or(p.Dialect, provider.OpenAI)
	p.Latency = cmp.Or(p.Latency, Exactly(time.Second))
	p.Network = cmp.Or(p.Network, Range[time.Duration]{20 * time.Millisecond, 60 * time.Millisecond})
	p.Events = slices.Clone(p.Events)
	slices.SortStableFunc(p.Events, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	l := p.Limits
	for i, e := range p.Events {
		if next := e.Limits; next != nil {
			l = provider.Limits{
				RPM: cmp.Or(next.RPM, l.RPM), RPD: cmp.Or(next.RPD, l.RPD), Burst: cmp.Or(next.Burst, l.Burst),
				Concurrency: cmp.Or(next.Concurrency, l.Concurrency),
				TPM:         cmp.Or(next.TPM, l.TPM), ITPM: cmp.Or(next.ITPM, l.ITPM), OTPM: cmp.Or(next.OTPM, l.OTPM),
			}
			p.Events[i].Limits = new(l)
		}
	}
}

// withDefaults returns a copy in which nothing is left out. Its Provider is the first upstream's, whose API the callers speak.
func (w Workload) withDefaults() *Workload {
	p := &w.Provider
	p.setDefaults()
	w.Upstreams = slices.Clone(w.Upstreams)
	for i := range w.Upstreams {
		w.Upstreams[i].setDefaults()
		w.Upstreams[i].Accounts = map[string]string{"*": w.Upstreams[i].Name} // whatever the caller's key
	}
	if len(w.Upstreams) > 0 {
		*p = w.Upstreams[0].Provider
	}
	w.Callers = slices.Clone(w.Callers)
	for i := range w.Callers {
		g := &w.Callers[i]
		g.SDK = cmp.Or(g.SDK, sdk.For(p.Dialect))
		g.Name = cmp.Or(g.Name, g.SDK)
		g.Model = cmp.Or(g.Model, apis[p.Dialect].model)
		g.Think = cmp.Or(g.Think, Exactly(10*time.Millisecond))
		g.Input = cmp.Or(g.Input, Exactly[int64](500))
		g.Output = cmp.Or(g.Output, Exactly[int64](100))
		g.MaxTokens = cmp.Or(g.MaxTokens, g.Output.Most)
		if len(g.Keys) == 0 {
			g.Keys = []string{"default"}
		}
	}
	return &w
}

// epoch is the wall clock at the start of every run.
var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// upstream is the simulated provider with the events that are still to come.
type upstream struct {
	settings *Provider
	provider *provider.Provider
	events   []Event
}

func (p *Provider) start() *upstream {
	config := p.Config
	config.NoRecords = true // each Trip has what is needed
	return &upstream{p, provider.New(config), p.Events}
}

// darkness says whether a request that arrives now is lost, and how.
func (p *Provider) darkness(now time.Duration) (unreachable, silent bool) {
	for _, e := range p.Events {
		unreachable = unreachable || e.At <= now && now < e.At+e.Unreachable
		silent = silent || e.At <= now && now < e.At+e.Silent
	}
	return unreachable, silent
}

func (u *upstream) respond(now time.Duration, r provider.Request) provider.Response {
	for ; len(u.events) > 0 && u.events[0].At <= now; u.events = u.events[1:] {
		switch e := u.events[0]; {
		case e.Limits != nil:
			u.provider.SetLimits(epoch.Add(e.At), *e.Limits)
		case e.SpendQuota:
			u.provider.SpendQuota(0)
		case e.TopUp:
			u.provider.TopUp()
		case e.Overload > 0:
			u.provider.OverloadUntil(epoch.Add(e.At + e.Overload))
		}
	}
	return u.provider.Respond(epoch.Add(now), r)
}
