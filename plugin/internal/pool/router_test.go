package pool

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

const roundTrip = 10 * time.Millisecond

// timeline is a pool on a clock. Its upstreams are named a, b and so on, and each call costs one request.
type timeline struct {
	*testing.T
	router *Router
	now    time.Duration
	// next is what the next call is like. limited gives the waits of the operator's limits.
	next    Call
	limited map[string]time.Duration
}

func newTimeline(t *testing.T, tiers ...int) *timeline {
	l := &timeline{T: t, now: time.Hour, limited: map[string]time.Duration{}}
	l.router = NewRouter(state.Open(&statetest.Store{}, "test", func(state.Event) {}))
	l.next = Call{Gates: l, CanRetry: true}
	for i, tier := range tiers {
		l.next.Upstreams = append(l.next.Upstreams, &policy.Upstream{Name: string(rune('a' + i)), Tag: wire.Tag(i + 1), Tier: tier, Weight: 1})
	}
	return l
}

func (*timeline) Cost(*policy.Upstream) pace.Amounts { return pace.Amounts{wire.MeterRequests: 1} }

func (l *timeline) Wait(u *policy.Upstream, _ bool, _ time.Duration) time.Duration {
	return l.limited[u.Name]
}

func (l *timeline) choose() *Route {
	route := &Route{}
	l.next.Signature++
	l.router.Choose(route, l.next, l.now)
	return route
}

func (l *timeline) send(want string) *Route {
	l.Helper()
	route := l.choose()
	if route.Upstream.Name != want {
		l.Fatalf("at %v the call went to %s, want %s", l.now-time.Hour, route.Upstream.Name, want)
	}
	route.Send(l.now)
	return route
}

// left gives the figures of a limit of 60 requests a minute, or none if remaining is negative.
func left(remaining int64) *wire.Limits {
	limits := wire.NoLimits()
	if remaining >= 0 {
		limits[wire.MeterRequests] = wire.Reading{Limit: 60, Remaining: remaining, Reset: -1}
	}
	return &limits
}

func (l *timeline) serve(want string, remaining int64) {
	l.Helper()
	route := l.send(want)
	l.now += roundTrip
	route.Answered(true, left(remaining), l.now)
}

func (l *timeline) refuse(want string, remaining int64, v policy.Verdict) *Route {
	l.Helper()
	route := l.send(want)
	l.now += roundTrip
	route.Answered(false, left(remaining), l.now)
	route.Failed(Failure{Verdict: &v}, l.now)
	return route
}

var overload, quota = policy.Verdict{Class: policy.ClassOverload}, policy.Verdict{Class: policy.ClassQuota}

func throttle(wait time.Duration) policy.Verdict {
	return policy.Verdict{Class: policy.ClassThrottle, Wait: wait}
}

func TestHeadersMoveACallBeforeItIsRefused(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.serve("a", 2)
	l.send("a")
	l.send("b")
	l.now += time.Second
	l.send("a")
	l.send("b")
}

func TestASlowAnswerCorrectsTheCopyOnce(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.serve("a", 10)
	first, second := l.send("a"), l.send("a")
	l.now += time.Second
	first.Answered(true, left(4), l.now) // another consumer has taken five
	second.Answered(true, left(3), l.now)
	for range 3 {
		l.send("a")
	}
	l.send("b")
}

func TestALimitForEachSecondIsLearned(t *testing.T) {
	l, taken := newTimeline(t, 1, 2), 0
	limits := wire.NoLimits()
	limits[wire.MeterRequests] = wire.Reading{Limit: 2, Remaining: 1, Reset: -1}
	for second := range 120 {
		route := l.choose()
		route.Send(l.now)
		if route.Upstream.Name == "a" {
			route.Answered(true, &limits, l.now)
			taken += second / 60
		}
		l.now += time.Second
	}
	if taken < 55 {
		t.Errorf("the first tier got %d of the second minute's 60 calls", taken)
	}
}

func TestOneRefusalMovesOnlyItsOwnCall(t *testing.T) {
	for _, v := range []policy.Verdict{overload, quota, throttle(0), throttle(time.Minute), {Class: policy.ClassOversize}} {
		for _, remaining := range []int64{-1, 0, 50} {
			l := newTimeline(t, 1, 2)
			l.serve("a", 59)
			if wait, found := l.refuse("a", remaining, v).Elsewhere(l.now); wait != 0 || !found {
				t.Errorf("%+v: another upstream has room in %v (%t)", v, wait, found)
			}
			l.next.Signature--
			l.send("b")
			l.send("a")
		}
	}
}

func TestARestIsProbedAndEndsWithAnAnswer(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.refuse("a", 0, throttle(40*time.Second))
	l.serve("b", -1)
	l.now += 2 * time.Second
	l.refuse("a", 0, throttle(38*time.Second))
	l.now += 7 * time.Second
	l.serve("b", -1)
	l.now += 2 * time.Second
	l.serve("a", 59)
	l.serve("a", 58)
}

func TestWithoutHeadersTwoThrottlesStartARest(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.refuse("a", -1, throttle(0))
	l.serve("a", -1)
	l.refuse("a", -1, throttle(0))
	l.serve("b", -1)
	l.now += usualRest
	l.refuse("a", -1, throttle(0))
	l.serve("b", -1)
}

func TestFailuresCountInTheOrderOfSending(t *testing.T) {
	l := newTimeline(t, 1, 2)
	var routes []*Route
	for range 7 {
		routes = append(routes, l.send("a"))
	}
	for _, i := range []int{1, 3, 5} {
		routes[i].Failed(Failure{}, l.now+roundTrip)
	}
	l.now += 2 * roundTrip
	if l.choose().Upstream.Name != "a" {
		t.Error("three failures among calls that may yet succeed broke the upstream")
	}
	routes[4].Failed(Failure{}, l.now)
	l.send("b")
}

func TestABrokenUpstreamIsProbedAndReturns(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.serve("a", -1)
	for range brokenAfter {
		l.refuse("a", -1, overload)
	}
	for _, gap := range []time.Duration{500, 520, 1050, 2110, 4000, 4000} {
		l.now += gap*time.Millisecond - 100*time.Millisecond
		if l.choose().Upstream.Name != "b" {
			t.Fatalf("a probe came before its gap of %d ms", gap)
		}
		l.now += 100 * time.Millisecond
		l.refuse("a", -1, overload)
	}
	l.now += longestProbeGap
	l.next.CanRetry = false
	l.serve("b", -1)
	l.next.CanRetry = true
	l.send("a") // its answer is slow
	l.serve("b", -1)
	l.now += time.Second + longestRefill
	l.send("a")
	l.send("a")
}

func TestADeadSpareIsProbedOnlyWhenItIsNeeded(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.serve("a", 0)
	if wait, found := l.refuse("b", -1, quota).Elsewhere(l.now); wait != 0 || !found {
		t.Errorf("the first tier seems full, and must still be tried at once: got %v, %t", wait, found)
	}
	for range 40 { // its limit is soft
		l.serve("a", 0)
		l.now += 200 * time.Millisecond
	}
	if _, found := l.refuse("a", 0, throttle(time.Second)).Elsewhere(l.now); found {
		t.Error("a call was failed over to a broken upstream")
	}
	l.send("b")
}

func TestASilentUpstreamGetsOnlyProbes(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.serve("a", -1)
	for range silentAfter {
		l.send("a")
	}
	l.now += shortestSilence
	l.serve("b", -1)
	l.now += silentProbeGap
	l.serve("a", -1)
	l.send("a")
}

func TestTheOperatorsLimitsComeFirst(t *testing.T) {
	l := newTimeline(t, 1, 2)
	l.limited["a"] = time.Second
	l.send("b")
	l.limited["b"] = bucket.Forever
	if _, found := l.send("a").Elsewhere(l.now); found {
		t.Error("a call was failed over to an upstream that it may never use")
	}
}

func TestWeightsAndAffinity(t *testing.T) {
	l, heavy := newTimeline(t, 1, 1), 0.0
	l.next.Upstreams[0].Weight = 3
	const calls = 4000
	for i := range uint32(calls) {
		l.next.Affinity = i + 1
		name := l.choose().Upstream.Name
		if l.choose().Upstream.Name != name {
			t.Fatal("calls that share a prompt went to two upstreams")
		}
		if name == "a" {
			heavy++
		}
	}
	if math.Abs(heavy/calls-0.75) > 0.03 {
		t.Errorf("a weight of 3 to 1 got %.0f of %d prompts", heavy, calls)
	}
	l.next.Preferred = l.next.Upstreams[1]
	l.send("b")
}

// Whatever happens, no wait is over a minute, and an upstream that works gets its calls back.
func TestEveryWaitIsFinite(t *testing.T) {
	verdicts := []*policy.Verdict{nil, &overload, &quota, new(throttle(0)), new(throttle(time.Second)), new(throttle(24 * time.Hour))}
	for seed := range uint64(100) {
		l, random := newTimeline(t, 1, 2, 3), rand.New(rand.NewPCG(seed, 0))
		var open []*Route
		for range 400 {
			l.now += time.Duration(random.ExpFloat64()*math.Pow(10, 6+4*random.Float64())) - time.Millisecond // sometimes backwards
			l.next.CanRetry, l.next.IsRetry = random.IntN(2) == 0, random.IntN(4) == 0
			route := l.choose()
			route.Send(l.now)
			open = append(open, route)
			if i := slices.IndexFunc(route.candidates, func(c candidate) bool { return c.wait < 0 || c.wait > longestWait }); i >= 0 {
				t.Fatalf("seed %d: a wait of %v", seed, route.candidates[i].wait)
			}
			for len(open) > 0 && random.IntN(2) == 0 {
				i, served := random.IntN(len(open)), random.IntN(3) == 0
				route = open[i]
				open = slices.Delete(open, i, i+1)
				limits := left(random.Int64N(70) - 10)
				limits[wire.MeterTokens] = wire.Reading{Limit: random.Int64() >> random.IntN(64), Remaining: random.Int64() >> random.IntN(64), Reset: time.Duration(random.Int64N(1e11)), Refills: true}
				route.Answered(served, limits, l.now)
				if !served {
					route.Failed(Failure{Verdict: verdicts[random.IntN(len(verdicts))]}, l.now)
				}
				if wait, _ := route.Elsewhere(l.now); wait < 0 || wait > longestWait {
					t.Fatalf("seed %d: another upstream has room in %v", seed, wait)
				}
			}
		}
		l.next.IsRetry = false
		var names strings.Builder
		for range 90 {
			l.now += 2 * time.Second
			route := l.choose()
			route.Send(l.now)
			limits := left(59)
			limits[wire.MeterTokens] = wire.Reading{Limit: 1000, Remaining: 1000, Reset: -1}
			route.Answered(true, limits, l.now)
			names.WriteString(route.Upstream.Name)
		}
		if !strings.HasSuffix(names.String(), "aaaaaaaaaa") {
			t.Errorf("seed %d: in three minutes without a failure the calls went to %s", seed, names.String())
		}
	}
}
