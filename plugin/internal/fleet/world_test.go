package fleet_test

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
	"github.com/llmlimit/llmlimit/internal/ratelimit"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

var long = os.Getenv("LLMLIMIT_LONG") != ""

// world is replicas and a rate limit service on a virtual clock. A replica is the
// filter's own ledger, queue and fleet, without the streams and the VM around them.
type world struct {
	t        testing.TB
	random   *rand.Rand
	start    time.Time
	now      time.Duration
	events   heap.Heap[func()]
	engine   *policy.Engine
	config   *policy.Config
	replicas []*replica

	service ratelimit.Service
	// latency is a round trip's. While down, calls fail; while deaf, they are counted and their answers lost.
	latency    time.Duration
	down, deaf bool
	// stall, if set, is the round trip of the next call alone. Past the call's timeout, it is never carried out.
	stall time.Duration
	// tamper, if set, changes each answer.
	tamper func([]byte) []byte

	// gauge follows every budget.
	gauge fleet.Reporter
	// aroundTick runs a fleet's tick.
	aroundTick func(tick func())

	calls []*call
}

// afternoon is far from every boundary but a minute's.
var afternoon = time.Date(2026, time.March, 10, 14, 20, 0, 0, time.UTC)

func newWorld(t testing.TB, replicas int, start time.Time, config string) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(1, 2)), start: start, latency: 2 * time.Millisecond}
	w.aroundTick = func(tick func()) { tick() }
	w.configure(config)
	for range replicas {
		w.replicas = append(w.replicas, w.boot(&statetest.Store{}, 0))
	}
	return w
}

// configure takes the members of a configuration, and adds the usual ones.
func (w *world) configure(members string) {
	w.t.Helper()
	var err error
	if w.config, err = policy.ParseConfig([]byte(`{"tenant": "header:x-team", ` + members + `}`)); err != nil {
		w.t.Fatal(err)
	}
	if w.engine, err = policy.NewEngine(w.config, w); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) Property(...string) string { return "" }
func (w *world) Now() time.Time            { return w.start.Add(w.now) }
func (w *world) PolicyError(err error)     { w.t.Error(err) }

func (w *world) after(d time.Duration, run func()) {
	w.events.Set(&heap.Item[func()]{Value: run}, w.now+d)
}

func (w *world) advance(d time.Duration) {
	end := w.now + d
	for e := w.events.First(end); e != nil; e = w.events.First(end) {
		w.events.Remove(e)
		w.now = e.Due()
		e.Value()
	}
	w.now = end
}

// replica is one worker of one proxy, and a fleet.Link.
type replica struct {
	world  *world
	store  state.Store
	ledger *limit.Ledger
	queue  *gate.Queue
	fleet  *fleet.Fleet
	tickAt time.Duration
	token  uint32
	dead   bool

	events  [fleet.NumEvents]int
	problem string
}

// boot starts a worker over a proxy's shared data, with a wall clock that is off by skew.
func (w *world) boot(store state.Store, skew time.Duration) *replica {
	r := &replica{world: w, store: store, tickAt: bucket.Forever}
	space := state.Open(store, w.config.Name, func(state.Event) {})
	r.fleet = fleet.New(space, &w.config.Fleet, w.config.Capacity, r, w.now, w.Now().Add(skew))
	r.ledger, r.queue = limit.NewLedger(space, w.config, r.fleet), gate.NewQueue(space, gate.Bounds(w.config.Queue))
	return r
}

// restart replaces a replica by one that remembers nothing.
func (w *world) restart(i int) {
	w.replicas[i].dead = true
	w.replicas[i] = w.boot(&statetest.Store{}, 0)
}

// reload replaces each replica's worker by one over the same shared data.
func (w *world) reload() {
	for i, r := range w.replicas {
		r.fleet.Leave(w.now)
		r.dead, w.replicas[i] = true, w.boot(r.store, 0)
	}
}

func (r *replica) Call(frame []byte, timeout time.Duration) (uint32, bool) {
	w := r.world
	r.token++
	token, request, latency := r.token, append([]byte(nil), frame...), w.latency
	answer := func(after time.Duration, body []byte) {
		w.after(after, func() {
			if !r.dead {
				r.fleet.Answered(token, body, "", w.now)
			}
		})
	}
	if w.stall > 0 {
		latency, w.stall = w.stall, 0
		if latency > timeout {
			answer(timeout, nil)
			return token, true
		}
	}
	w.after(latency/2, func() {
		if w.down {
			answer(latency/2, nil)
			return
		}
		body, err := w.service.Answer(w.Now(), request)
		switch {
		case err != nil:
			w.t.Error(err)
		case w.deaf:
			answer(timeout, nil)
		case w.tamper != nil:
			answer(latency/2, w.tamper(body))
		default:
			answer(latency/2, body)
		}
	})
	return token, true
}

func (r *replica) Wake(at, now time.Duration) {
	at = max(at, now+time.Millisecond)
	if at < r.tickAt {
		r.tickAt = at
		r.world.after(at-now, func() { r.tick(at) })
	}
}

func (r *replica) tick(now time.Duration) {
	if r.tickAt != now || r.dead {
		return
	}
	r.tickAt = 0
	r.queue.Tick(now, 32, func(t *gate.Ticket, d gate.Decision) { t.Caller.(*call).decided(d) })
	var next time.Duration
	r.world.aroundTick(func() { next = min(r.fleet.Tick(now), r.queue.Next()) })
	r.tickAt = bucket.Forever
	if next < bucket.Forever {
		r.Wake(next, now)
	}
}

func (r *replica) Leased(queue state.ID, now time.Duration) {
	r.queue.Nudge(queue, now)
	r.Wake(r.queue.Next(), now)
}

func (r *replica) Note(e fleet.Event)    { r.events[e]++ }
func (r *replica) Health(problem string) { r.problem = problem }

// call is one request. It has 100 tokens of input and at most 400 of output, unless it says otherwise.
type call struct {
	key                      int
	input, maxOutput, output int64
	takes                    time.Duration
	// inputOnly is for a provider whose own limits hold nothing for the answer.
	inputOnly bool

	arrived, decidedAt time.Duration
	done, admitted     bool
	outlook            gate.Outlook
	reason             string

	*progress
}

// progress is dropped when a call ends, as a large world has millions.
type progress struct {
	replica *replica
	facts   policy.Call
	demand  limit.Demand
	claim   limit.Reservation
	ticket  gate.Ticket
}

func (c *call) Standing() gate.Standing { return gate.Standing{Patience: bucket.Forever} }
func (c *call) tokens() int64           { return c.input + c.output }
func (c *call) held() bool              { return c.decidedAt > c.arrived }

// send starts a call against the configuration's first limit.
func (w *world) send(replica int, c call) *call {
	if c.input == 0 {
		c.input, c.maxOutput, c.output = 100, 400, 400
	}
	c.arrived, c.progress = w.now, &progress{replica: w.replicas[replica]}
	w.engine.Begin(&c.facts, wire.Headers{
		{":method", "POST"}, {":authority", "api.openai.com"}, {":path", "/v1/chat/completions"}, {"x-team", strconv.Itoa(c.key)},
	})
	c.facts.Model = "gpt-4o"
	c.demand = limit.Demand{Request: wire.Request{InputTokens: c.input, MaxTokens: c.maxOutput}, Endpoint: c.facts.Target.Endpoint, Spends: true, Generates: true}
	admission := c.facts.Admit()
	accounting := admission.Counts[policy.CountUsage]
	if c.inputOnly {
		accounting.Arrival = policy.ArrivalInput
	}
	c.replica.ledger.Open(&c.claim, admission.Limits[0], &c.facts, &c.demand, &accounting)
	c.claim.FollowBudgets(func(*policy.Meter) fleet.Reporter { return w.gauge })
	c.ticket = gate.Ticket{Caller: &c, Gates: []gate.Gate{&c.claim}, Arrived: w.now}
	w.calls = append(w.calls, &c)
	c.decided(c.replica.queue.Admit(&c.ticket, w.now))
	return &c
}

func (c *call) decided(d gate.Decision) {
	r, w := c.replica, c.replica.world
	switch {
	case d.Outcome == gate.Hold:
		r.Wake(r.queue.Next(), w.now)
		return
	case d.Outcome == gate.Refuse && c.claim.StopAwaitingService():
		c.decided(r.queue.Admit(&c.ticket, w.now))
		return
	}
	c.done, c.admitted, c.decidedAt, c.outlook = true, d.Outcome == gate.Pass, w.now, d.Outlook
	if !c.admitted {
		c.reason, _ = c.claim.Explain(d.Outlook)
		c.progress = nil
		return
	}
	w.after(c.takes, func() {
		if !r.dead {
			spent := c.claim.Cost(&wire.Usage{Input: c.input, Output: c.output, HasInput: true, HasOutput: true}, &limit.Spend{}, limit.Unseen{}, nil)
			c.claim.Settle(&spent, w.now)
		}
		c.progress = nil
	})
}

// do makes a call, and lets it end.
func (w *world) do(replica int, c call) *call {
	sent := w.send(replica, c)
	for sent.progress != nil {
		w.advance(time.Millisecond)
	}
	return sent
}

// burst sends calls at one instant, in turn to each replica, and returns how many are admitted.
func (w *world) burst(n int) int {
	from := w.now
	for i := range n {
		w.send(i%len(w.replicas), call{})
	}
	w.advance(time.Second)
	return w.tally(from, w.now).admitted
}

// load starts Poisson arrivals, which go on for a time.
func (w *world) load(perSecond float64, lasts time.Duration, send func()) {
	end := w.now + lasts
	var next func()
	next = func() {
		if gap := time.Duration(w.random.ExpFloat64() / perSecond * float64(time.Second)); w.now+gap < end {
			w.after(gap, func() { send(); next() })
		}
	}
	next()
}

// skewed picks one of three replicas, 80 to 15 to 5.
func (w *world) skewed() int {
	switch n := w.random.IntN(100); {
	case n < 80:
		return 0
	case n < 95:
		return 1
	}
	return 2
}

// varied is a call of 500 tokens on average, which reserves 1,300.
func (w *world) varied(key int) call {
	return call{
		key: key, input: 100 + w.random.Int64N(401), maxOutput: 1000, output: w.random.Int64N(401),
		takes: time.Duration(w.random.Int64N(int64(2 * time.Second))),
	}
}

type tally struct {
	offered, admitted, held int
	tokens                  int64
}

// tally sums up the calls that arrived in a span of time.
func (w *world) tally(from, to time.Duration) (t tally) {
	for _, c := range w.calls {
		if c.arrived >= from && c.arrived < to {
			t.add(c)
		}
	}
	return t
}

func (t *tally) add(c *call) {
	t.offered++
	if c.held() {
		t.held++
	}
	if c.admitted {
		t.admitted, t.tokens = t.admitted+1, t.tokens+c.tokens()
	}
}

func within[T int | int64 | float64 | time.Duration](t testing.TB, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %v, want %v to %v", what, got, least, most)
	}
}

const inFleet = `"fleet": {"cluster": "ratelimit"}, `

// limited is a configuration with one limit.
func limited(meters string) string { return inFleet + `"limits": [{"name": "l", ` + meters + `}]` }
