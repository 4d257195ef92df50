package gate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

func want(t *testing.T, name string, c *caller, outcome Outcome, at time.Duration) {
	t.Helper()
	if c.decision.Outcome != outcome || (c.decidedAt-at).Abs() > 20*time.Millisecond {
		t.Errorf("%s: outcome %d at %v, want %d at %v", name, c.decision.Outcome, c.decidedAt, outcome, at)
	}
}

func TestWhoGoesFirst(t *testing.T) {
	for name, c := range map[string]struct {
		late  Standing
		place time.Duration
	}{
		"the same tenant":   {Standing{Tenant: "batch"}, 11},
		"another tenant":    {Standing{Tenant: "chat"}, 2},
		"a retry":           {Standing{Tenant: "batch", Attempt: 1}, 2},
		"a higher priority": {Standing{Tenant: "batch", Priority: 1}, 1},
		"a lower priority":  {Standing{Tenant: "chat", Priority: -1}, 11},
	} {
		for worker := range 2 {
			p, o := newProxy(2, roomy), newObstacle(1, time.Minute)
			for range 10 {
				p.call(0, Standing{Tenant: "batch"}, 1, o)
			}
			late := p.call(worker, c.late, 1, o)
			p.advance(time.Minute)
			want(t, name, late, Pass, c.place*time.Second)
		}
	}
}

func TestAWaitPastTheBoundIsRefusedAtOnce(t *testing.T) {
	p, o := newProxy(2, roomy), newObstacle(1, 5500*time.Millisecond)
	for i := range 5 {
		want(t, "within the bound", p.call(i%2, Standing{}, 1, o), Hold, 0)
	}
	sixth := p.call(0, Standing{}, 1, o)
	want(t, "the sixth", sixth, Refuse, 0)
	if (sixth.decision.Outlook.Wait - 6*time.Second).Abs() > time.Millisecond {
		t.Errorf("the wait is %v, want 6s with the calls ahead", sixth.decision.Outlook.Wait)
	}
	want(t, "an impatient caller", p.call(0, Standing{Priority: 1, Patience: time.Second / 2}, 1, o), Refuse, 0)
}

func TestAGuessIsHeldToItsDeadline(t *testing.T) {
	p, o := newProxy(1, roomy), newObstacle(1, 5*time.Second)
	o.guess = true
	head, behind := p.call(0, Standing{}, 50, o), p.call(0, Standing{Patience: time.Second}, 50, o)
	p.advance(time.Minute)
	want(t, "the head", head, Refuse, 5*time.Second)
	want(t, "the call behind", behind, Refuse, time.Second)
}

func TestAnAdvisoryGateHoldsButNeverRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		bounds Bounds
		guess  bool
		want   []time.Duration
	}{
		"a wait past the bound": {roomy, false, []time.Duration{2 * time.Second, 0}},
		"a full queue":          {Bounds{Calls: 0}, false, []time.Duration{0, 0}},
		"a guess that runs out": {roomy, true, []time.Duration{2 * time.Second, 3 * time.Second}},
	} {
		p, o := newProxy(1, c.bounds), newObstacle(1, 3*time.Second)
		o.guess, o.advisory = c.guess, true
		first := p.call(0, Standing{}, 2, o)
		other := *o // a call that passes at once must not delay the first
		if c.guess {
			other.price = 10
		}
		callers := []*caller{first, p.call(0, Standing{}, 2, &other)}
		p.advance(10 * time.Second)
		for i, got := range callers {
			if got.decision.Outcome != Pass || (got.decidedAt-c.want[i]).Abs() > 20*time.Millisecond {
				t.Errorf("%s: call %d had outcome %d after %v, want to pass after %v", name, i, got.decision.Outcome, got.decidedAt, c.want[i])
			}
		}
	}
}

func TestANewCallOvertakesOnlyIfItIsThenServedSoon(t *testing.T) {
	p, o := newProxy(1, roomy), newObstacle(1, time.Minute)
	old := p.call(0, Standing{}, 3, o)
	o.overtake = 2500 * time.Millisecond
	quick, second, third := p.call(0, Standing{}, 1, o), p.call(0, Standing{}, 1, o), p.call(0, Standing{}, 1, o)
	p.advance(10 * time.Second)
	for c, want := range map[*caller]time.Duration{quick: 1, second: 2, old: 5, third: 6} {
		if got := c.decidedAt.Round(time.Second); c.decision.Outcome != Pass || got != want*time.Second {
			t.Errorf("outcome %d after %v, want to pass after %v", c.decision.Outcome, got, want*time.Second)
		}
	}
}

func TestAllGatesOrNone(t *testing.T) {
	for name, spoil := range map[string]func(*obstacle){
		"a lost race":   func(o *obstacle) { o.lost = true },
		"a spent quota": func(o *obstacle) { o.class = policy.ClassQuota },
	} {
		p, first, second := newProxy(1, roomy), newObstacle(1, time.Minute), newObstacle(2, time.Minute)
		p.advance(10 * time.Second)
		spoil(second)
		want(t, name, p.call(0, Standing{}, 5, first, second), Refuse, 10*time.Second)
		if left := first.bucket.Remaining(first.rate, p.now); left != 10 {
			t.Errorf("%s: the first gate has %d units left, want all 10", name, left)
		}
	}
}

func TestAFullQueueMakesRoomForAnotherTenant(t *testing.T) {
	for _, bounds := range []Bounds{{Calls: 8, Bytes: 1 << 20}, {Calls: 1000, Bytes: 800}} {
		p, o := newProxy(1, bounds), newObstacle(1, time.Minute)
		var last *caller
		for range 8 {
			last = p.call(0, Standing{Tenant: "batch", Bytes: 100}, 1, o)
		}
		extra, other := p.call(0, Standing{Tenant: "batch", Bytes: 100}, 1, o), p.call(0, Standing{Tenant: "chat", Bytes: 100}, 1, o)
		p.advance(time.Minute)
		want(t, "one too many", extra, Refuse, 0)
		want(t, "the displaced call", last, Refuse, 0)
		want(t, "the other tenant", other, Pass, 2*time.Second)
		if !extra.decision.QueueFull || !last.decision.QueueFull {
			t.Error("the refusals do not say that the queue is full")
		}
	}
}

func TestADeadWorkersPlacesLapse(t *testing.T) {
	p, o := newProxy(2, roomy), newObstacle(1, time.Minute)
	for range 20 {
		p.call(1, Standing{}, 1, o)
	}
	p.workers = p.workers[:1]
	c := p.call(0, Standing{}, 1, o)
	p.advance(summaryLife + maxPoll)
	if c.decision.Outcome != Pass {
		t.Errorf("outcome %d, want a pass", c.decision.Outcome)
	}
}

func TestALineFollowsAChangeOfPrice(t *testing.T) {
	p, o := newProxy(1, roomy), newObstacle(1, 10*time.Minute)
	for _, o.price = range []int64{5, 1} {
		p.advance(maxPoll)
		for range 10 {
			p.call(0, Standing{}, 2, o)
		}
	}
	p.advance(maxPoll)
	if wait := p.call(0, Standing{}, 2, o).decision.Outlook.Wait; (wait - 42*time.Second).Abs() > time.Second {
		t.Errorf("the wait behind 20 calls of 2 s is %v, want 42s", wait)
	}
}

func TestAFullLineKeepsRoomForALargeCall(t *testing.T) {
	p, o := newProxy(1, roomy), newObstacle(1, 30*time.Second)
	flood := func(span time.Duration) {
		for range span / (time.Second / 2) {
			p.advance(time.Second / 2)
			p.call(0, Standing{}, 1, o)
		}
	}
	flood(time.Minute)
	if p.call(0, Standing{}, 8, o).decision.Outcome != Refuse {
		t.Fatal("the line is not full")
	}
	flood(20 * time.Second)
	// The line is now as open to it as to a small call: for a moment in each second.
	for range 10 {
		p.advance(100 * time.Millisecond)
		if p.call(0, Standing{}, 8, o).decision.Outcome == Hold {
			return
		}
	}
	t.Error("small calls have taken every place")
}

func TestAppointments(t *testing.T) {
	p := newProxy(2, roomy)
	outlook := Outlook{QueueID: newObstacle(1, 0).id, Wait: 2 * time.Second, RefillTime: time.Second}
	book := func(worker int, retry bool) time.Duration {
		return p.workers[worker].Book(&Booking{Outlook: outlook, Retry: retry, Horizon: 10 * time.Second}, p.now)
	}
	for i := range 9 {
		if got, want := book(i%2, false), time.Duration(2+i)*time.Second; got != want {
			t.Errorf("caller %d is told %v, want %v", i, got, want)
		}
	}
	if got := book(0, false); got < 6*time.Second || got > 10*time.Second {
		t.Errorf("a full book gives %v, want a time in its later half", got)
	}
	if got := book(0, true); got != outlook.Wait {
		t.Errorf("a retry is told %v, want it to go before the newcomers", got)
	}
	p.advance(10 * time.Second)
	if book(0, false) != outlook.Wait {
		t.Error("the book has outlasted its appointments")
	}
}

// Whatever comes, each call is decided once and in time, takes from all its gates
// or from none, and leaves nothing behind.
func TestRandomTraffic(t *testing.T) {
	bounds := Bounds{Calls: 16, Bytes: 8000}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := newProxy(1+random.IntN(3), bounds)
		obstacles := []*obstacle{newObstacle(1, 40*time.Second), newObstacle(2, 10*time.Second), newObstacle(3, 0)}
		obstacles[1].guess = seed%2 == 0
		var callers []*caller
		for range 200 {
			p.advance(time.Duration(random.ExpFloat64() * float64(time.Second)))
			worker := random.IntN(len(p.workers))
			s := Standing{
				Tenant: string(rune('a' + random.IntN(3))), Priority: random.IntN(2), Attempt: random.IntN(3),
				Patience: time.Duration(1 + random.Int64N(int64(time.Minute))), Bytes: random.Int64N(1000),
			}
			first := random.IntN(len(obstacles))
			c := p.call(worker, s, 1+random.Int64N(4), obstacles[first:min(first+1+random.IntN(2), len(obstacles))]...)
			q := p.workers[worker]
			if q.calls*8 > bounds.Calls*9 || q.bytes*8 > bounds.Bytes*9 {
				t.Fatalf("seed %d: %d calls and %d bytes wait", seed, q.calls, q.bytes)
			}
			if c.decision.Outcome == Hold && random.IntN(10) == 0 {
				q.Leave(&c.ticket, p.now)
				c.decide(Decision{Outcome: Refuse}, p.now)
			}
			callers = append(callers, c)
		}
		p.advance(time.Minute)
		for i, c := range callers {
			held, passed := start+c.decidedAt-c.ticket.Arrived, c.decision.Outcome == Pass
			uneven := slices.ContainsFunc(c.ticket.Gates, func(g Gate) bool { return g.(*way).taken != passed })
			if c.decisions != 1 || uneven || held > min(c.standing.Patience, 40*time.Second)+2*time.Millisecond {
				t.Fatalf("seed %d, call %d: %d decisions after %v; took from only some gates: %v", seed, i, c.decisions, held, uneven)
			}
		}
		for _, q := range p.workers {
			if q.Len() != 0 || q.bytes != 0 || len(q.queues)+len(q.schedule.Items()) != 0 {
				t.Fatalf("seed %d: an idle queue has %d calls, %d bytes and %d lines", seed, q.Len(), q.bytes, len(q.queues))
			}
		}
	}
}
