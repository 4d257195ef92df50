package pace

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

// start is the clock's first reading, which on a real host is never 0.
const start = 1000 * time.Hour

func TestWhichRefusalsCorroborate(t *testing.T) {
	// Calls are in the order sent: . is accepted, x refused, and r a refused retry.
	for _, c := range []struct {
		calls    string
		evidence evidence
		want     bool
	}{
		{"x", showsSpentMinute, false},
		{"x....x", showsSpentMinute, true},
		{"x.........x", showsSpentMinute, false},
		{"xrr", showsSpentMinute, false},
		{"....xx", showsNothing, false},
		{"....xxx", showsNothing, true},
		{"xrrxrr", showsNothing, false},
		{"x.x.xx.x..xx.x.xxx", showsNothing, false},
		{"x.x.xx.x..xx.x.xxxxx", showsNothing, true},
		{strings.Repeat(".xxxxxxx", 8), showsNothing, true},
		{strings.Repeat(".xxx", 16), showsNothing, false},
		{"xxxxx", showsRoom, false},
		{"xxxxxx", showsRoom, true},
	} {
		var h history
		var last refusal
		for _, fate := range c.calls {
			if number, _ := h.send(false, start); fate != '.' {
				last = refusal{sending: sending{number: number, sentAt: start}, retry: fate == 'r', figures: figures{evidence: c.evidence}}
				h.add(&last, start)
			}
		}
		if got := h.corroborates(&last); got != c.want {
			t.Errorf("%s with evidence %d: %v, want %v", c.calls, c.evidence, got, c.want)
		}
	}
}

type caller struct{ client policy.Client }

func (c *caller) Client() *policy.Client { return &c.client }
func (*caller) FoldedTenant() string     { return "" }

// Whatever the provider says, and in whatever order, the arithmetic stays finite and every hold has a bound.
func TestRandomAnswersKeepEveryWaitBounded(t *testing.T) {
	const maxHold = 30 * time.Second
	classes := []policy.Class{policy.ClassThrottle, policy.ClassThrottle, policy.ClassOverload, policy.ClassAcceleration, policy.ClassQuota}
	held := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		figure := func() int64 { return int64(math.Pow(1e12, random.Float64()*random.Float64())) - 1 }
		pacer, now := New(state.Open(&statetest.Store{}, "test", func(state.Event) {}), maxHold), start
		var inFlight []*Permit
		for range 400 {
			now += time.Duration(figure())
			v := new(Permit)
			client := policy.Client{SDK: "sdk", Retries: random.IntN(3), Attempt: random.IntN(2), MaxWait: time.Minute, HidesRetries: random.IntN(4) == 0}
			pacer.Open(v, &Call{Account: state.ID{1}, Reserved: Amounts{1, figure(), figure(), figure()}, Priority: random.IntN(40) / 39, Arrived: now, Caller: &caller{client}}, now)
			o := v.Look(now)
			if o.MaxHold < 0 || o.MaxHold > maxHold || o.Wait > longestDebt+3*time.Minute+safeRun*time.Minute || o.Wait < -bucket.Forever || o.RefillTime < 0 || o.RefillTime > time.Minute {
				t.Fatalf("seed %d: outlook %+v from %+v", seed, o, v.capacity)
			}
			if o.Wait > 0 {
				held++
			}
			v.Take(now)
			inFlight = append(inFlight, v)
			for len(inFlight) > 0 && random.IntN(2) == 0 {
				at := random.IntN(len(inFlight))
				answered, limits := inFlight[at], wire.NoLimits()
				inFlight = append(inFlight[:at], inFlight[at+1:]...)
				limits[random.IntN(len(limits))] = wire.Reading{Limit: figure(), Remaining: figure() / 1000, Reset: time.Duration(figure()), Refills: true}
				if random.IntN(4) == 0 {
					answered.Accepted(&limits, now)
					continue
				}
				answered.Refused(&policy.Verdict{Class: classes[random.IntN(len(classes))], Wait: time.Duration(figure()) * 100, PerMinute: figure()}, &limits, now)
				if e := answered.capacity.estimate; e.startedAt != 0 && !(e.rate > 0 && e.rate < math.MaxFloat64) {
					t.Fatalf("seed %d: estimate %+v", seed, e)
				}
			}
		}
	}
	if held < 1000 {
		t.Errorf("only %d calls had to wait, so little was tested", held)
	}
}

func TestRetriesMakeNoBurst(t *testing.T) {
	for _, retry := range []bool{false, true} {
		var calls traffic
		for range 2 * largeBurst {
			calls.send(retry, start)
		}
		if calls.bursting(largeBurst) == retry {
			t.Errorf("retries %v: bursting is %v", retry, retry)
		}
	}
}
