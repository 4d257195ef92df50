package limit

import (
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

// proxy is two workers' ledgers on a virtual clock.
type proxy struct {
	t       *testing.T
	engine  *policy.Engine
	store   countingStore
	ledgers [2]*Ledger
	now     time.Duration
	open    []*sent
	calls   int
	// used is the tokens of the calls admitted so far.
	used      int64
	evictions int
}

type countingStore struct {
	statetest.Store
	calls int
}

func (s *countingStore) Get(key []byte) ([]byte, uint32, bool) {
	s.calls++
	return s.Store.Get(key)
}

func (s *countingStore) Swap(key, value []byte, version uint32) bool {
	s.calls++
	return s.Store.Swap(key, value, version)
}

func (p *proxy) Property(...string) string { return "" }
func (p *proxy) Now() time.Time            { return time.Unix(0, int64(p.now)) }
func (p *proxy) PolicyError(err error)     { p.t.Error(err) }

func newProxy(t *testing.T, limit string) *proxy {
	return newProxyWith(t, "", limit)
}

// newProxyWith also takes other members of the configuration, each with a comma after it.
func newProxyWith(t *testing.T, members, limit string) *proxy {
	p := &proxy{t: t, now: time.Hour}
	config, err := policy.ParseConfig([]byte(`{"tenant": "header:x-team", ` + members + `"limits": [{"name": "l", ` + limit + `}]}`))
	if err == nil {
		p.engine, err = policy.NewEngine(config, p)
	}
	if err != nil {
		t.Fatal(err)
	}
	p.restart(config)
	return p
}

// restart empties the shared data.
func (p *proxy) restart(config *policy.Config) {
	p.store = countingStore{}
	for i := range p.ledgers {
		p.ledgers[i] = NewLedger(state.Open(&p.store, "test", func(state.Event) { p.evictions++ }), config, nil)
	}
}

// work is what a call shows, and what it turns out to use.
type work struct {
	team                     string
	prompt, maxTokens        int64
	uncached, cached, output int64
	takes                    time.Duration
}

func (w *work) usage() wire.Usage {
	return wire.Usage{Input: w.uncached, CacheRead: w.cached, Output: w.output, HasInput: true, HasOutput: true}
}

var (
	// small shows 500 tokens, and uses 200.
	small        = work{team: "a", prompt: 100, maxTokens: 400, uncached: 100, output: 100, takes: time.Second}
	agent        = work{prompt: 90_000, maxTokens: 32_000, uncached: 500, cached: 90_000, output: 500, takes: 6 * time.Second}
	conversation = work{prompt: 10, maxTokens: 1000, uncached: 100_000, output: 500, takes: 6 * time.Second}
)

type sent struct {
	work
	facts    policy.Call
	demand   Demand
	r        Reservation
	forecast Forecast
	ledger   *Ledger
	wait     time.Duration
	endsAt   time.Duration
}

func (p *proxy) prepare(w work) *sent {
	s := &sent{work: w, endsAt: p.now + w.takes}
	p.engine.Begin(&s.facts, wire.Headers{{":method", "POST"}, {":authority", "api.anthropic.com"}, {":path", "/v1/messages"}, {"x-team", w.team}})
	s.demand = Demand{Request: wire.Request{InputTokens: w.prompt, MaxTokens: w.maxTokens}, Endpoint: s.facts.Target.Endpoint, Spends: true, Generates: true}
	return s
}

// openOn opens a call's reservation on one worker.
func (p *proxy) openOn(worker int, s *sent) *sent {
	admission := s.facts.Admit()
	s.ledger = p.ledgers[worker]
	s.ledger.Open(&s.r, admission.Limits[0], &s.facts, &s.demand, &admission.Counts[admission.Limits[0].Count])
	if s.r.Learns() {
		s.forecast = s.r.Forecast(p.now)
		s.r.Expect(&s.forecast)
	}
	return s
}

func (p *proxy) admit(s *sent) bool {
	p.calls++
	p.openOn(p.calls%2, s)
	s.wait = s.r.Look(p.now).Wait
	return s.wait <= 0 && s.r.Take(p.now)
}

func (p *proxy) settle(s *sent) {
	usage := s.usage()
	spent := s.r.Cost(&usage, &Spend{}, Unseen{}, &s.forecast)
	s.r.Settle(&spent, p.now)
	s.ledger.Learn(&s.forecast, &s.demand, &usage, Unseen{}, p.now-s.r.admittedAt, p.now)
}

// burst sends calls at one instant, and returns how many pass.
func (p *proxy) burst(n int, w work) (passed int) {
	for range n {
		if s := p.prepare(w); p.admit(s) {
			p.open, p.used, passed = append(p.open, s), p.used+w.uncached+w.output, passed+1
		}
	}
	return passed
}

func (p *proxy) advance(d time.Duration) {
	end := p.now + d
	slices.SortStableFunc(p.open, func(a, b *sent) int { return int(a.endsAt - b.endsAt) })
	for ; len(p.open) > 0 && p.open[0].endsAt <= end; p.open = p.open[1:] {
		p.now = p.open[0].endsAt
		p.settle(p.open[0])
	}
	p.now = end
}

// warm makes calls one after another, with time for the bucket to fill.
func (p *proxy) warm(calls ...work) {
	for _, w := range calls {
		if p.burst(1, w) != 1 {
			p.t.Fatalf("a call of %+v was refused while warming", w)
		}
		p.advance(time.Minute)
	}
}

func with(w work, change func(*work)) work {
	change(&w)
	return w
}

// reserve opens a call on one worker, and takes what it needs.
func (p *proxy) reserve(worker int, w work) *sent {
	p.t.Helper()
	s := p.openOn(worker, p.prepare(w))
	if !s.r.Take(p.now) {
		p.t.Fatalf("a call of %+v found no room", w)
	}
	return s
}

// probe returns a call that has looked at the limit, and taken nothing.
func (p *proxy) probe(w work) *sent {
	s := p.openOn(0, p.prepare(w))
	s.wait = s.r.Look(p.now).Wait
	return s
}

// left is what a response's headers would show as remaining.
type left struct{ requests, tokens int64 }

func (s *sent) left(refund Refund) left {
	limits := wire.NoLimits()
	s.r.Tighten(&limits, refund)
	return left{limits[wire.MeterRequests].Remaining, limits[wire.MeterTokens].Remaining}
}

func (p *proxy) left() left { return p.probe(small).left(RefundNothing) }

// refusal is what a call that looks at a limit would be told.
type refusal struct {
	class           policy.Class
	reason, message string
}

func (p *proxy) refusalOf(s *sent) refusal {
	o := s.r.Look(p.now)
	if o.Wait <= 0 && !o.Hopeless() {
		return refusal{}
	}
	reason, message := s.r.Explain(o)
	return refusal{o.Class, reason, message}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %+v, want %+v", what, got, want)
	}
}
