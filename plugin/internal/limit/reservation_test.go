package limit

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

func TestACallReservesAndThenSettles(t *testing.T) {
	p := newProxy(t, `"rpm": 60, "tpm": 600, "reserve": "max"`)
	equal(t, "at first", p.left(), left{60, 600})
	s := p.reserve(0, small)
	equal(t, "reserved", p.left(), left{59, 100})
	equal(t, "in the headers of a 4xx", s.left(RefundTokens), left{59, 600})
	equal(t, "in the headers of a 5xx", s.left(RefundAll), left{60, 600})
	equal(t, "the next call's wait", p.probe(small).wait, 40*time.Second)
	equal(t, "the next call is taken", p.openOn(1, p.prepare(small)).r.Take(p.now), false)
	equal(t, "after that refusal", p.left(), left{59, 100})
	p.settle(s)
	equal(t, "settled", p.left(), left{59, 400})
	s.r.Undo(p.now)
	equal(t, "settled twice", p.left(), left{59, 400})
	p.advance(10 * time.Second)
	equal(t, "refilled", p.left(), left{60, 500})
	p.settle(p.reserve(1, with(small, func(w *work) { w.output = 1400 })))
	equal(t, "the wait behind a debt of 1,000", p.probe(small).wait, 150*time.Second)
}

func TestWhatARefusalSays(t *testing.T) {
	const throttle = policy.ClassThrottle
	for limit, want := range map[string]refusal{
		`"rpm": 1`:                   {throttle, "l:rpm", `Reached the limit "l" for tenant "a" on rpm: Limit 1, Remaining 0, Requested 1.`},
		`"rpm": 9, "tpm": 600`:       {throttle, "l:tpm", `Reached the limit "l" for tenant "a" on tpm: Limit 600, Remaining 100, Requested 500.`},
		`"rpm": 1, "per": []`:        {throttle, "l:rpm", `Reached the shared limit "l" on rpm: Limit 1, Remaining 0, Requested 1.`},
		`"rpm": 1, "per": ["key"]`:   {throttle, "l:rpm", `Reached the limit "l" for this key on rpm: Limit 1, Remaining 0, Requested 1.`},
		`"concurrency": 1`:           {throttle, "l:concurrency", `Reached the limit "l" for tenant "a" on concurrency: Limit 1, Remaining 0, Requested 1.`},
		`"tpd": 600`:                 {throttle, "l:tpd", `Calls in progress hold what is left of the limit "l" for tenant "a" on tpd: Limit 600, Remaining 100, Requested 500.`},
		`"rpm": 0`:                   {policy.ClassQuota, "l:rpm", `Nothing is allowed by the limit "l" for tenant "a" on rpm: Limit 0, Requested 1.`},
		`"rpm": 2, "concurrency": 2`: {},
	} {
		p := newProxy(t, limit)
		p.burst(1, small)
		equal(t, limit, p.refusalOf(p.probe(small)), want)
	}
}

func TestOnlyAProviderThatChargesMaxTokensMakesACallOversize(t *testing.T) {
	p := newProxy(t, `"tpm": 399`)
	s := p.probe(small)
	equal(t, "an estimate above the limit", p.refusalOf(s), refusal{})
	s.ledger.Open(&s.r, s.r.Limit, &s.facts, &s.demand, &policy.Accounting{ChargesMaxTokens: true})
	equal(t, "max_tokens above the limit", p.refusalOf(s),
		refusal{policy.ClassOversize, "l:tpm", `Request too large for the limit "l" for tenant "a" on tpm: Limit 399, Requested 400.`})
	equal(t, "it can be overdrawn", s.r.Overdraw(p.now), false)
}

func TestAProvidersShortWindowSetsTheBurst(t *testing.T) {
	p := newProxy(t, `"rpm": 120, "tpm": 60000`)
	s := p.probe(small)
	s.ledger.Open(&s.r, s.r.Limit, &s.facts, &s.demand, &policy.Accounting{RequestBurst: time.Second, TokenBurst: 10 * time.Second})
	s.r.Look(p.now)
	equal(t, "room", s.left(RefundNothing), left{2, 10_000})
}

func TestTheWholeCallInheritsTheRoomOfItsEstimate(t *testing.T) {
	for name, c := range map[string]struct {
		prompt int64
		force  bool
		want   left
	}{
		"smaller":                  {50, false, left{0, 50}},
		"larger, with room":        {100, false, left{0, 0}},
		"larger, without":          {101, false, left{1, 500}},
		"larger, and it is forced": {101, true, left{0, 0}},
	} {
		p := newProxy(t, `"rpm": 2, "tpm": 1000, "concurrency": 2`)
		p.reserve(1, small)
		estimate := p.reserve(0, with(small, func(w *work) { w.prompt = 80 }))
		whole := p.openOn(0, p.prepare(with(small, func(w *work) { w.prompt = c.prompt })))
		whole.r.Inherit(&estimate.r, c.force, p.now)
		estimate.r.Undo(p.now)
		equal(t, name, p.left(), c.want)
	}
}

func TestAChargeIsCorrectedUpOrDownUnlessItWasOnlyWitnessed(t *testing.T) {
	for name, c := range map[string]struct {
		witnessed bool
		output    int64
		want      left
	}{"down": {false, 50, left{9, 850}}, "up": {false, 700, left{9, 200}}, "witnessed": {true, 700, left{10, 1000}}} {
		p := newProxy(t, `"rpm": 10, "tpm": 1000`)
		s := p.probe(small)
		if c.witnessed {
			s.r.Witness()
		} else {
			s.r.Take(p.now)
		}
		charge := s.r.Charge(&Cost{policy.UnitRequests: 1, policy.UnitTokens: 500})
		s.r.Settle(&charge.Cost, p.now)
		s.output = c.output
		spent := p.openOn(1, p.prepare(small)).r.Recharge(&charge, new(s.usage()), &Spend{}, p.Now(), p.now)
		equal(t, name+": the cost", spent[policy.UnitTokens], 100+c.output)
		equal(t, name, p.left(), c.want)
	}
}

func TestADeadWorkersSlotsLapseInFifteenSeconds(t *testing.T) {
	p := newProxy(t, `"concurrency": 2`)
	alive := p.reserve(0, small)
	p.reserve(1, small)
	for elapsed := 1; elapsed <= 60; elapsed++ {
		p.now += time.Second
		p.ledgers[0].Heartbeat(p.now)
		equal(t, "a slot is free", p.probe(small).wait <= 0, elapsed >= 15)
	}
	next := p.reserve(0, small)
	equal(t, "the live worker's slots are free", p.openOn(1, p.prepare(small)).r.Take(p.now), false)
	p.settle(alive)
	p.settle(next)
	equal(t, "the next heartbeat of an idle worker", p.ledgers[0].Heartbeat(p.now), bucket.Forever)
}

func TestACensusForgetsADeadWorker(t *testing.T) {
	p := newProxy(t, `"rpm": 1`)
	alive, dying := p.ledgers[0].Census(state.ID{0, 1}), p.ledgers[1].Census(state.ID{0, 1})
	equal(t, "changes", [...]int64{alive.Add(1, p.now), dying.Add(3, p.now), dying.Add(-1, p.now)}, [...]int64{1, 3, -1})
	for _, step := range []struct {
		after, count, dead int64
		others             bool
	}{{14, 3, 0, true}, {1, 1, 2, false}, {1, 1, 0, false}} {
		p.now += time.Duration(step.after) * time.Second
		equal(t, "the count", alive.Reached(step.count, p.now) && !alive.Reached(step.count+1, p.now), true)
		dead, others := alive.DropDead(p.now)
		equal(t, "dropped", dead, step.dead)
		equal(t, "others", others, step.others)
	}
	equal(t, "the change by a worker that was taken for dead", dying.Add(-1, p.now), 0)
}

func TestGreedyTenantsGetTheirShares(t *testing.T) {
	for name, want := range map[string]map[string]int{"alone": {"b": 600}, "together": {"a": 480, "b": 120}} {
		p, got := newProxy(t, `"per": [], "rpm": 600, "shares": {"a": 4, "*": 1}`), map[string]int{}
		for team := range want {
			p.probe(work{team: team})
		}
		for step := range 2400 { // the second minute counts
			for _, team := range []string{"b", "a"} {
				if want[team] == 0 {
					continue
				}
				if passed := p.burst(1+600*max(1-step, 0), work{team: team}); step >= 1200 {
					got[team] += passed
				}
			}
			p.advance(50 * time.Millisecond)
		}
		for team, share := range want {
			if got[team] < share-6 || got[team] > share+6 {
				t.Errorf("%s: %s got %d calls in a minute, want %d", name, team, got[team], share)
			}
		}
	}
}

func TestATenantBorrowsAllButATenthOfTheSlots(t *testing.T) {
	p := newProxy(t, `"per": [], "concurrency": 10, "shares": {"*": 1}`)
	other := with(small, func(w *work) { w.team = "b" })
	p.probe(other)
	equal(t, "the borrower's calls", p.burst(20, small), 9)
	equal(t, "its refusal", p.refusalOf(p.probe(small)),
		refusal{policy.ClassThrottle, "l:concurrency", `Share used up of the limit "l" for tenant "a" on concurrency: Limit 10, Requested 1.`})
	equal(t, "the other's calls", p.burst(20, other), 1)
}

// shuffle does the steps of calls in a random order, on two workers.
type shuffle struct {
	*proxy
	random   *rand.Rand
	byWorker [2][]*sent
	spent    left
	// worker is the one that is in a step.
	worker, inherited int
}

var shuffledTeams = []string{"a", "b", "c"}

func (s *shuffle) newCall(worker int, team string) *sent {
	n := s.random.Int64N
	return s.openOn(worker, s.prepare(work{team: team, prompt: 1 + n(500), maxTokens: n(500), uncached: n(300), output: n(300)}))
}

func (s *shuffle) step(worker int) {
	calls := &s.byWorker[worker]
	if len(*calls) < 6 {
		*calls = append(*calls, s.newCall(worker, shuffledTeams[s.random.IntN(len(shuffledTeams))]))
	}
	i := s.random.IntN(len(*calls))
	c := (*calls)[i]
	switch choice := s.random.IntN(8); {
	case choice == 0:
		c.r.Look(s.now)
	case choice == 1:
		c.r.Undo(s.now)
	case choice == 2:
		if c.r.Unsettled() {
			s.spent = left{s.spent.requests + 1, s.spent.tokens + c.uncached + c.output}
		}
		s.settle(c)
		*calls = slices.Delete(*calls, i, i+1)
	case !c.r.Unsettled():
		c.r.Take(s.now)
	case choice < 5:
		whole := s.newCall(worker, c.team)
		whole.r.Inherit(&c.r, choice == 3, s.now)
		c.r.Undo(s.now)
		(*calls)[i] = whole
		s.inherited++
	}
}

func TestNothingStaysReservedWhateverTheOrder(t *testing.T) {
	const rpm, tpm = 40, 12_000
	const meters = `"per": [], "rpm": 40, "tpm": 12000, "concurrency": 4`
	for _, limit := range []string{meters, meters + `, "shares": {"a": 3, "*": 1}`} {
		p, inherited := newProxy(t, limit), 0
		for seed := uint64(0); seed < 48 && !t.Failed(); seed++ {
			p.restart(p.ledgers[0].config)
			s := &shuffle{proxy: p, random: rand.New(rand.NewPCG(seed, 0))}
			clockRuns, racing := seed&1 != 0, seed&2 != 0
			p.store.BeforeSwap = func() {
				if racing && s.random.IntN(4) == 0 {
					s.step(1 - s.worker)
				}
			}
			for range 150 {
				if clockRuns {
					p.now += time.Duration(s.random.IntN(400)) * time.Millisecond
				}
				s.worker = s.random.IntN(2)
				s.step(s.worker)
			}
			racing, inherited = false, inherited+s.inherited
			for _, c := range slices.Concat(s.byWorker[:]...) {
				c.r.Undo(p.now)
			}
			for _, team := range shuffledTeams {
				r := &p.probe(work{team: team}).r
				equal(t, "slots", r.record.slots(), 0)
				equal(t, "calls are in flight", r.record.hasCallsInFlight(), false)
				if r.share != nil {
					equal(t, "a share's slots", r.share.record.slots(), 0)
				}
			}
			equal(t, "the workers' own slots", [...]int{p.ledgers[0].openSlots, p.ledgers[1].openSlots}, [2]int{})
			got, want := p.left(), left{max(rpm-s.spent.requests, 0), max(tpm-s.spent.tokens, 0)}
			if clockRuns { // refill can only add
				got = left{min(got.requests, want.requests), min(got.tokens, want.tokens)}
			}
			equal(t, "left", got, want)
			if t.Failed() {
				t.Logf("seed %d of %s", seed, limit)
			}
		}
		if inherited < 200 {
			t.Errorf("only %d calls inherited, so little was tested", inherited)
		}
	}
}
