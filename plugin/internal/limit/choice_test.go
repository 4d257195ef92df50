package limit

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

func TestWhatACallReserves(t *testing.T) {
	miss := with(agent, func(w *work) { w.uncached, w.cached = 90_500, 0 })
	full := work{prompt: 100, maxTokens: 400, uncached: 100, output: 400}
	for name, c := range map[string]struct {
		limit   string
		history []work
		idle    time.Duration
		next    work
		want    int64
	}{
		"with no history, what it shows":           {"", nil, 0, agent, 122_000},
		"its recent cost and a quarter":            {"", []work{agent}, 0, agent, 1250},
		"one write to the cache is passed over":    {"", []work{miss, agent}, 0, agent, 1250},
		"misses that go on are not":                {"", []work{agent, miss, miss, miss}, 0, agent, 91_250},
		"a cache that has gone cold saves nothing": {"", []work{agent}, 5 * time.Minute, agent, 91_250},
		"an old history is forgotten":              {"", []work{agent}, time.Hour, agent, 122_000},
		"a longer prompt saves in proportion":      {"", []work{agent}, 0, with(agent, func(w *work) { w.prompt = 135_000 }), 1563},
		"a far longer one is mostly new":           {"", []work{with(agent, func(w *work) { w.prompt, w.cached = 2500, 2000 })}, 0, agent, 90_625},
		"a stored conversation, above the request": {"", []work{conversation}, 0, conversation, 125_623},
		"which outlasts its debt":                  {"", []work{conversation}, 24 * time.Hour, conversation, 125_623},
		"and counts from its first call":           {"", []work{with(conversation, func(w *work) { w.uncached = 10 }), conversation}, 0, conversation, 125_623},
		"the margin stops at what is shown":        {"", []work{full}, 0, full, 500},
		"long answers with no max_tokens":          {"", []work{{prompt: 10, uncached: 10, output: 8512}}, 0, work{prompt: 10}, 10_522},
		"another tenant has no history":            {"", []work{agent}, 0, with(agent, func(w *work) { w.team = "b" }), 122_000},
		"nor has another output limit":             {"", []work{agent}, 0, with(agent, func(w *work) { w.maxTokens = 1000 }), 91_000},
		"total counts the cache":                   {`, "count": "total"`, []work{agent}, 0, agent, 91_250},
		"reserve: max":                             {`, "reserve": "max"`, []work{agent}, 0, agent, 122_000},
		"count: provider":                          {`, "count": "provider"`, []work{agent}, 0, agent, 90_000},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProxy(t, `"tpm": 200000`+c.limit)
			p.warm(c.history...)
			p.advance(c.idle)
			s := p.prepare(c.next)
			p.admit(s)
			if s.r.chosen.reserved[policy.UnitTokens] != c.want {
				t.Errorf("reserved %d, want %d", s.r.chosen.reserved[policy.UnitTokens], c.want)
			}
		})
	}
}

func TestWarmAgentsAreNotRefusedWithinTheLimit(t *testing.T) {
	for seed := range uint64(20) {
		p, random := newProxy(t, `"tpm": 200000`), rand.New(rand.NewPCG(seed, 0))
		p.warm(agent, agent)
		for second := range 600 { // about 80% of the limit
			w := with(agent, func(w *work) {
				w.prompt, w.uncached, w.output = 50_000+random.Int64N(40_000), 100+random.Int64N(600), 100+random.Int64N(600)
				w.cached = w.prompt - w.uncached
			})
			if n := 20 - len(p.open); p.burst(n, w) != n {
				t.Fatalf("seed %d: refused after %d s, with %d tokens used", seed, second, p.used)
			}
			p.advance(time.Second)
		}
	}
}

func TestAGreedyCallerGetsTheBucketAndItsRefill(t *testing.T) {
	const allowed = 11 * 200_000
	for name, w := range map[string]work{
		"cached":        with(agent, func(w *work) { w.uncached = 5000 }),
		"uncached":      with(agent, func(w *work) { w.uncached, w.cached = 90_000, 0 }),
		"conversation":  conversation,
		"no max_tokens": {prompt: 10, uncached: 10, output: 8000, takes: 20 * time.Second},
		"to its limit":  {prompt: 10, maxTokens: 8000, uncached: 10, output: 8000, takes: 20 * time.Second},
	} {
		for _, warmed := range []bool{false, true} {
			p := newProxy(t, `"tpm": 200000`)
			if warmed {
				p.warm(w)
			}
			p.used = 0
			for range 600 {
				p.burst(20-len(p.open), w)
				p.advance(time.Second)
			}
			if p.used > allowed*105/100 || p.used < allowed*85/100 {
				t.Errorf("%s, warmed %v: got %d%% of what is allowed", name, warmed, p.used*100/allowed)
			}
		}
	}
}

// A caller teaches the limit that its calls are cheap, and then has them use all that they showed.
func TestTheWorstCaseInFlightStaysWithinTheCapOnDebt(t *testing.T) {
	const size, debtCap = 200_000, 10 * 200_000
	for seed := range uint64(60) {
		p, random := newProxy(t, `"tpm": 200000`), rand.New(rand.NewPCG(seed, 1))
		cheap := work{prompt: 1 + random.Int64N(100_000), maxTokens: 100 + random.Int64N(64_000), output: 10, takes: time.Second}
		cheap.uncached = cheap.prompt
		bound := int64(size + debtCap)
		dear := with(cheap, func(w *work) { w.output, w.takes = w.maxTokens, time.Duration(random.Int64N(int64(time.Minute))) })
		if seed%2 == 0 {
			cheap.uncached, cheap.cached = 1, cheap.prompt-1
			switch seed % 6 {
			case 0: // only the cache fails
				dear.output = cheap.output
			case 2: // only the answer is long
				dear.uncached, dear.cached = cheap.uncached, cheap.cached
			default: // twenty such calls may run, and one more in full
				bound = max(bound, 21*(cheap.prompt+cheap.maxTokens))
			}
		}
		// Time and again, so that any debt that was forgiven would add up.
		for start := p.now; p.now < start+3*time.Hour; {
			for taught := 0; taught < historySize; p.advance(5 * time.Second) {
				taught += p.burst(1, cheap)
			}
			p.advance(time.Minute)
			p.burst(300, dear)
			if over := p.used - int64((p.now-start).Minutes()*size); over > bound {
				t.Fatalf("seed %d: after %v, %d tokens more than the refill, want at most %d", seed, p.now-start, over, bound)
			}
			p.advance(time.Minute)
		}
	}
}

func TestACallThatIsAloneNeedsOnlyWhatItShows(t *testing.T) {
	p := newProxy(t, `"tpd": 250000`)
	for i, want := range []int{1, 1, 1, 0} {
		if passed := p.burst(min(1+20*i, 20), conversation); passed != want {
			t.Errorf("round %d: %d passed, want %d", i, passed, want)
		}
		p.advance(time.Minute)
	}
}

func TestAnAbsurdFigureIsStillCapped(t *testing.T) {
	p := newProxy(t, `"tpm": 200000`)
	p.warm(agent)
	p.burst(1, with(agent, func(w *work) { w.uncached, w.output = 100_000_000, 100_000_000 }))
	p.advance(11*time.Minute + agent.takes)
	if p.burst(1, agent) != 1 {
		t.Error("refused after the capped debt was paid")
	}
}

func TestTheRiskOfADeadWorkersCallsLapses(t *testing.T) {
	p := newProxy(t, `"tpm": 200000`)
	p.warm(agent)
	p.burst(20, agent)
	p.open = nil
	for range 20 {
		p.warm(agent)
	}
	if passed := p.burst(100, agent); passed != 21 {
		t.Errorf("%d passed, want 20 within the cap on debt and one in full", passed)
	}
}

func TestAWaitBehindReservationsIsUntilTheySettle(t *testing.T) {
	slow := with(agent, func(w *work) { w.takes = 40 * time.Second })
	spending := with(slow, func(w *work) { w.uncached = 122_000 })
	for name, c := range map[string]struct {
		history     []work
		inFlight    work
		after       time.Duration
		least, most time.Duration
	}{
		"with no history":       {nil, slow, 10 * time.Second, 10 * time.Second, 10 * time.Second},
		"with one":              {[]work{with(slow, func(w *work) { w.uncached = 70_000 })}, slow, 10 * time.Second, 30 * time.Second, 30 * time.Second},
		"once they have, spent": {nil, spending, time.Minute, 5 * time.Hour, 24 * time.Hour},
	} {
		p := newProxy(t, `"tpd": 200000`)
		p.warm(c.history...)
		p.burst(1, c.inFlight)
		p.advance(c.after)
		s := p.prepare(slow)
		if p.admit(s) || s.wait < c.least || s.wait > c.most {
			t.Errorf("%s: the wait is %v, want %v to %v", name, s.wait, c.least, c.most)
		}
	}
}

func TestAnAccountLastsOnlyAsLongAsItsUse(t *testing.T) {
	for limit, lasts := range map[string]time.Duration{
		`"concurrency": 5`:               0,
		`"tpm": 200000`:                  40 * time.Second, // the refill of its reservation
		`"concurrency": 5, "rpd": 24`:    time.Hour,
		`"concurrency": 5, "tpm": 1e+12`: 0,
	} {
		p := newProxy(t, limit)
		p.burst(1, with(agent, func(w *work) { w.takes = time.Minute }))
		id, accounts := p.open[0].r.record.id, p.ledgers[0].records
		p.advance(59 * time.Second)
		if accounts.Read(id, p.now) == nil {
			t.Errorf("%s: gone while its call is in flight", limit)
		}
		p.advance(time.Second)
		if lasts > time.Minute && accounts.Read(id, time.Hour+lasts-time.Second) == nil {
			t.Errorf("%s: gone before its bucket is full", limit)
		}
		if accounts.Read(id, max(p.now, time.Hour+lasts)+time.Second) != nil {
			t.Errorf("%s: kept with nothing to remember", limit)
		}
	}
}

func TestFreedSlotsEvictNothing(t *testing.T) {
	p := newProxy(t, `"concurrency": 5`)
	for i := range p.ledgers {
		p.ledgers[i].records = p.ledgers[i].space.Table("small", 16, 64)
	}
	for i := range 2000 {
		p.burst(1, work{team: fmt.Sprint(i)})
		p.advance(time.Millisecond)
	}
	if p.evictions != 0 {
		t.Errorf("%d evictions, with one call at a time", p.evictions)
	}
}

func TestABusyCallersHistoryCostsOneReadAndNoAllocation(t *testing.T) {
	cost := func(limit string) (sharedCalls int, allocations float64) {
		p := newProxy(t, `"tpm": 1e12`+limit)
		s := p.prepare(agent)
		call := func() {
			p.admit(s)
			p.now += time.Microsecond
			p.settle(s)
		}
		for range 2 * historySize {
			call()
		}
		before := p.store.calls
		call()
		sharedCalls = p.store.calls - before
		return sharedCalls, testing.AllocsPerRun(100, call)
	}
	// Taking and settling are a read and a write each, and the test's store allocates twice for a write.
	for limit, want := range map[string]int{`, "reserve": "max"`: 4, "": 5} {
		if calls, allocations := cost(limit); calls != want || allocations > 4 {
			t.Errorf("%q: %d calls to shared data and %v allocations, want %d and 4", limit, calls, allocations, want)
		}
	}
}
