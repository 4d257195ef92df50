package admission

import (
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

// start is the clock's first reading, which on a real host is never 0.
const start = 1000 * time.Hour

// proxy is two workers on a virtual clock. It is their Observer, and their link to a fleet's service that never answers.
type proxy struct {
	t       *testing.T
	config  *policy.Config
	engine  *policy.Engine
	workers [2]*Admitter
	now     time.Duration

	// These are what the workers have told it.
	tokensCharged, waiting int64
	wouldRefuse            []string
	resultsFetched         int
}

// newProxy takes the members of a configuration.
func newProxy(t *testing.T, members string) *proxy {
	t.Helper()
	p := &proxy{t: t}
	var err error
	p.config, err = policy.ParseConfig([]byte(`{"tenant": "header:x-team", ` + members + `}`))
	if err == nil {
		p.engine, err = policy.NewEngine(p.config, p)
	}
	if err != nil {
		t.Fatal(err)
	}
	return p.fresh()
}

// limited is a configuration with one limit.
func limited(members string) string { return `"limits": [{"name": "l", ` + members + `}]` }

// fresh returns a proxy of the same configuration that has seen no call.
func (p *proxy) fresh() *proxy {
	q, store := &proxy{t: p.t, config: p.config, engine: p.engine, now: start}, &statetest.Store{}
	for i := range q.workers {
		var f *fleet.Fleet
		space := state.Open(store, "test", func(state.Event) {})
		if q.config.Fleet.Enabled() {
			f = fleet.New(space, &q.config.Fleet, q.config.Capacity, q, q.now, q.Now())
		}
		q.workers[i] = New(q.config, false, space, f, q)
	}
	return q
}

func (*proxy) Property(...string) string { return "" }
func (p *proxy) Now() time.Time          { return time.Unix(0, int64(p.now)) }
func (p *proxy) PolicyError(err error)   { p.t.Error(err) }

func (p *proxy) Charged(_ *policy.Call, _ *policy.Limit, spent limit.Cost) {
	p.tokensCharged += spent[policy.UnitTokens]
}

func (p *proxy) WouldRefuse(_ *policy.Call, _ policy.Class, reason string) {
	p.wouldRefuse = append(p.wouldRefuse, reason)
}

func (*proxy) BudgetReporter(*policy.Call, *limit.Reservation, *policy.Meter) fleet.Reporter {
	return nil
}

func (p *proxy) Waiting(change int64) { p.waiting += change }
func (*proxy) Waited(time.Duration)   {}

func (*proxy) Call([]byte, time.Duration) (uint32, bool) { return 0, false }
func (*proxy) Wake(_, _ time.Duration)                   {}
func (*proxy) Leased(state.ID, time.Duration)            {}
func (*proxy) Note(fleet.Event)                          {}
func (*proxy) Health(string)                             {}

// advance ticks the workers when they ask, and no sooner than a host's timer could.
func (p *proxy) advance(d time.Duration) {
	for end := p.now + d; p.now < end; {
		next := end
		for _, a := range p.workers {
			next = min(next, max(a.Tend(p.now), p.now+time.Millisecond))
		}
		p.now = next
		for _, a := range p.workers {
			a.Tick(p.now, 32)
		}
	}
}

// call is the Owner of a Reservation.
type call struct {
	Reservation
	proxy      *proxy
	facts      policy.Call
	cannotWait bool

	// decision is the latest, which answered a request on basis.
	decision Decision
	basis    Basis
	// ends counts the refusals, and the passes of the whole body.
	ends, interrupts int
}

// small shows 500 tokens.
var small = wire.Request{Model: "gpt-4o", InputTokens: 100, MaxTokens: 400, Choices: 1, Bytes: 400}

func with(body wire.Request, change func(*wire.Request)) wire.Request {
	change(&body)
	return body
}

const retryCount = "x-stainless-retry-count"

// open starts a chat call of team a, from OpenAI's SDK. headers are names and values that replace or add to that.
func (p *proxy) open(worker int, headers ...string) *call {
	c, h := &call{proxy: p}, wire.Headers{
		{":method", "POST"}, {":authority", "api.openai.com"}, {":path", "/v1/chat/completions"}, {"x-team", "a"},
		{"authorization", "Bearer dummy"}, {"user-agent", "OpenAI/Python 1.99.0"}, {retryCount, "0"},
	}
	for pair := range slices.Chunk(headers, 2) {
		h = append(slices.DeleteFunc(h, func(old [2]string) bool { return old[0] == pair[0] }), [2]string(pair))
	}
	p.engine.Begin(&c.facts, h)
	p.workers[worker].Open(&c.Reservation, c)
	return c
}

// send reserves for a whole body.
func (p *proxy) send(body wire.Request, headers ...string) *call {
	return p.open(0, headers...).ask(WholeBody, body)
}

// ask calls Reserve as the filter does, for a request that is as long as small.
func (c *call) ask(basis Basis, body wire.Request) *call {
	request := Request{Basis: basis, Call: &c.facts, Length: small.Bytes, CanWait: !c.cannotWait, HeadersSent: basis != Headers}
	switch basis {
	case Estimate:
		request.Demand = limit.Demand{Request: body}
	case WholeBody:
		request.Demand = Describe(&c.facts, body)
	}
	c.basis = basis
	c.decided(c.Reserve(request, c.proxy.now))
	return c
}

func (c *call) decided(d Decision) {
	c.decision = d
	equal(c.proxy.t, "the decision has a refusal", d.Refusal != nil, d.Outcome == gate.Refuse)
	if d.Outcome == gate.Refuse || d.Outcome == gate.Pass && c.basis == WholeBody {
		c.ends++
	}
	if d.Outcome == gate.Refuse {
		c.end(Ending{})
	}
}

func (c *call) WaitEnded(end WaitEnd, now time.Duration) {
	equal(c.proxy.t, "before its wait ended, the call", c.outcome(), "waits")
	c.decided(c.Resume(end, now))
}

func (c *call) Interrupt(time.Duration) { c.interrupts++ }

// outcome is "passes", "waits", or the reason of a refusal.
func (c *call) outcome() string {
	switch c.decision.Outcome {
	case gate.Pass:
		return "passes"
	case gate.Hold:
		return "waits"
	}
	return c.decision.Refusal.Reason
}

// passedAfter checks that the call was held for so long, to within a tick.
func (c *call) passedAfter(what string, wait time.Duration) {
	c.proxy.t.Helper()
	got := c.Snapshot()
	got.Waited = got.Waited.Truncate(time.Millisecond)
	equal(c.proxy.t, what, got, Snapshot{State: Reserved, Waited: wait})
}

func (c *call) end(e Ending) {
	c.Settle(&e, c.proxy.now)
	if e.Use.Fetched {
		c.proxy.resultsFetched++
	}
}

func (c *call) leave() {
	c.StopWaiting(c.proxy.now)
	c.end(Ending{})
}

func used(input, output int64) Ending {
	return Ending{Charge: ChargeUsage, Usage: wire.Usage{Input: input, Output: output, HasInput: true, HasOutput: true}}
}

func answered(json string) Ending {
	var reader wire.AnswerReader
	reader.Reset(wire.Headers{{":status", "200"}, {"content-type", "application/json"}})
	reader.Write([]byte(json))
	return Ending{Charge: ChargeUsage, Usage: reader.Finish(), Answer: &reader}
}

// left is what remains of a limit, or -1 for a meter that it lacks.
type left struct{ requests, tokens int64 }

func leftIn(tighten func(*wire.Limits, limit.Refund)) left {
	limits := wire.NoLimits()
	tighten(&limits, limit.RefundNothing)
	return left{limits[wire.MeterRequests].Remaining, limits[wire.MeterTokens].Remaining}
}

// leftOf looks at one of the configuration's limits, as team a's call for a model would.
func (p *proxy) leftOf(index int, model string) left {
	var r limit.Reservation
	c := p.open(1)
	demand := Describe(&c.facts, wire.Request{Model: model})
	p.workers[1].ledger.Open(&r, p.config.Limits[index], &c.facts, &demand, &policy.Accounting{})
	r.Look(p.now)
	return leftIn(r.Tighten)
}

func (p *proxy) left() left { return p.leftOf(0, small.Model) }

// spentMinute is the headers of a limit of ten calls a second that is spent.
func spentMinute() *wire.Limits {
	limits := wire.NoLimits()
	limits[wire.MeterRequests] = wire.Reading{Limit: 600, Reset: -1}
	return &limits
}

var throttle = policy.Verdict{Class: policy.ClassThrottle, Retry: true, Backoff: time.Second}

// throttled has the provider refuse a call that has passed.
func (c *call) throttled() *call {
	c.Observe(false, "", spentMinute(), c.proxy.now)
	c.ObserveRefusal(&throttle, spentMinute(), c.proxy.now)
	c.end(Ending{})
	return c
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %+v, want %+v", what, got, want)
	}
}
