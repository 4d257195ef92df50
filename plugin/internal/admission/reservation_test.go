package admission

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/policy"
)

func TestARefusedCallCostsNothingAnywhere(t *testing.T) {
	p := newProxy(t, `"limits": [{"name": "all", "per": [], "rpm": 10, "tpm": 5000}, {"name": "team", "tpm": 600}]`)
	first := p.send(small)
	equal(t, "the first call", first.Snapshot(), Snapshot{State: Reserved})
	equal(t, "its headers show the tightest", leftIn(first.Tighten), left{9, 100})
	equal(t, "the second call", p.send(small).decision.Refusal.Local, policy.Local{Class: policy.ClassThrottle, Reason: "team:tpm", Wait: 40 * time.Second})
	equal(t, "the other limit", p.left(), left{9, 4500})
	equal(t, "another team's call", p.send(small, "x-team", "b").outcome(), "passes")
}

func TestWhichCallsAreHeld(t *testing.T) {
	const waits = `"rpm": 6, "burst": {"rpm": 1}, "max_wait": "10s"` // the second call fits in 10 s
	for name, c := range map[string]struct {
		config, timeout string
		cannotWait      bool
		want            string
	}{
		"it fits within max_wait":    {config: limited(waits), want: "waits"},
		"it does not":                {config: limited(`"rpm": 6, "burst": {"rpm": 1}, "max_wait": "9s"`), want: "l:rpm"},
		"within half of its timeout": {config: limited(waits), timeout: "20", want: "waits"},
		"not within half":            {config: limited(waits), timeout: "19", want: "l:rpm"},
		"its body has begun to go":   {config: limited(waits), cannotWait: true, want: "l:rpm"},
		"the queue has no room":      {config: `"queue": {"calls": 1}, ` + limited(`"rps": 1, "max_wait": "10s"`), want: "queue_full"},
	} {
		p := newProxy(t, c.config)
		p.send(small)
		if c.want == "queue_full" {
			p.send(small)
		}
		next := p.open(0, "x-stainless-timeout", c.timeout)
		next.cannotWait = c.cannotWait
		equal(t, name, next.ask(WholeBody, small).outcome(), c.want)
	}
}

func TestHeldCallsGoInOrderAndOneWhoLeavesFreesItsPlace(t *testing.T) {
	p := newProxy(t, limited(`"rps": 1, "max_wait": "10s"`))
	p.send(small)
	second, leaver, third := p.send(small), p.send(small), p.send(small)
	equal(t, "waiting", p.waiting, 3)
	leaver.leave()
	p.advance(5 * time.Second)
	second.passedAfter("the second call", time.Second)
	third.passedAfter("the third", 2*time.Second)
	equal(t, "the one that left", leaver.ends, 0)
	equal(t, "waiting", p.waiting, 0)
	equal(t, "an idle worker's next tick", p.workers[0].Tend(p.now), bucket.Forever)
}

func TestAFreedSlotGoesToTheNextCallAtOnce(t *testing.T) {
	p := newProxy(t, limited(`"concurrency": 1, "max_wait": "10s"`))
	first, second, third := p.send(small), p.send(small), p.send(small)
	first.end(used(1, 1))
	p.advance(time.Millisecond)
	equal(t, "the second call", second.outcome(), "passes")
	p.advance(10 * time.Second)
	equal(t, "the third", third.outcome(), "l:concurrency")
	equal(t, "its wait", third.Snapshot().Waited, 10*time.Second)
}

func TestADrainingWorkerHoldsNoCall(t *testing.T) {
	p := newProxy(t, limited(`"rps": 1, "max_wait": "10s"`))
	passed, held := p.send(small), p.send(small)
	p.workers[0].Drain(p.now)
	equal(t, "interrupts", [...]int{passed.interrupts, held.interrupts}, [...]int{0, 1})
	equal(t, "the held call", held.Shutdown(p.now).Refusal.Local, policy.Local{Class: policy.ClassOverload, Reason: "shutting_down", Wait: time.Second})
	equal(t, "a call that would wait", p.send(small).outcome(), "shutting_down")
	equal(t, "one that would not", p.send(small, "x-team", "b").outcome(), "passes")
	equal(t, "waiting", p.waiting, 0)
}

func TestARestartedQueueInterruptsItsCallsAndHoldsNewOnes(t *testing.T) {
	p := newProxy(t, limited(`"rps": 1, "max_wait": "10s"`))
	p.send(small)
	held := p.send(small)
	p.workers[0].Restart(p.now)
	equal(t, "interrupts", held.interrupts, 1)
	held.leave()
	next := p.send(small)
	p.advance(5 * time.Second)
	next.passedAfter("the next call", time.Second)
	equal(t, "waiting", p.waiting, 0)
}

func TestADeadWorkersCallsStopCountingAsWaiting(t *testing.T) {
	p := newProxy(t, limited(`"rpm": 1, "max_wait": "1m"`))
	p.send(small)
	p.send(small)
	equal(t, "the other worker looks again in", p.workers[1].Tend(p.now)-p.now, auditInterval)
	equal(t, "waiting", p.waiting, 1)
	p.workers[1].Tend(p.now + 15*time.Second)
	equal(t, "waiting, 15 s later", p.waiting, 0)
}

func TestACallWaitsForASilentServiceOnlyIfItCan(t *testing.T) {
	p := newProxy(t, `"fleet": {"cluster": "c", "timeout": "100ms"}, `+limited(`"rpm": 60`))
	held, streaming := p.send(small), p.open(0)
	streaming.cannotWait = true
	equal(t, "a call that cannot wait", streaming.ask(WholeBody, small).outcome(), "passes")
	equal(t, "one that can", held.outcome(), "waits")
	p.advance(210 * time.Millisecond)
	equal(t, "after twice the timeout", held.outcome(), "passes")
}

func TestWhichCallsAreDenied(t *testing.T) {
	const dotted = "/v1/x/../chat/completions"
	p := newProxy(t, limited(`"rpm": 10`))
	equal(t, "by its headers", p.open(0, ":path", dotted).ask(Headers, wire.Request{}).outcome(), "denied")
	equal(t, "with its body", p.send(small, ":path", dotted).outcome(), "denied")
	equal(t, "left", p.left().requests, 10)
	p = newProxy(t, `"shadow": true`)
	equal(t, "in shadow", p.send(small, ":path", dotted).outcome(), "passes")
	equal(t, "recorded", fmt.Sprint(p.wouldRefuse), "[denied]")

	for last, want := range map[string]string{`"shadow": false`: "denied", `"shadow": true`: "passes"} {
		var limits strings.Builder
		for i := range maxDoubtfulLimits {
			fmt.Fprintf(&limits, `{"name": "l%d", "match": {"model": "m%d"}, "rpm": 9}, `, i, i)
		}
		p = newProxy(t, `"limits": [`+limits.String()+`{"name": "last", "match": {"model": "last"}, "rpm": 9, `+last+`}]`)
		equal(t, "a doubtful model, under one limit too many with "+last, p.send(wire.Request{Doubtful: true}).outcome(), want)
	}
}

func TestShadowRefusesNothingAndChargesOnlyWhatItWouldAdmit(t *testing.T) {
	for name, config := range map[string]string{
		"of limits": `"limits": [{"name": "wide", "rpm": 10, "shadow": true}, {"name": "l", "tpm": 600, "max_wait": "1s", "shadow": true}]`,
		"of all":    `"shadow": true, "limits": [{"name": "wide", "rpm": 10}, {"name": "l", "tpm": 600, "max_wait": "1s"}]`,
	} {
		p := newProxy(t, config)
		for _, c := range []*call{p.send(small), p.send(small)} {
			equal(t, name, c.outcome(), "passes")
			if !p.config.Shadow {
				equal(t, name+": headers", leftIn(c.Tighten), left{-1, -1})
			}
			c.end(used(100, 100))
		}
		equal(t, name+": recorded", fmt.Sprint(p.wouldRefuse), "[l:tpm]")
		equal(t, name+": left", left{p.left().requests, p.leftOf(1, "").tokens}, left{9, 400})
		equal(t, name+": the use of two calls under two limits", p.tokensCharged, 800)
	}
}

func TestEveryCallEndsInOnePassOrOneRefusal(t *testing.T) {
	seen := map[string]int{}
	for _, config := range []string{
		limited(`"rps": 4, "concurrency": 3, "max_wait": "2s"`),
		`"queue": {"calls": 3}, "limits": [{"name": "all", "per": [], "tps": 3000, "shares": {"a": 2}, "max_wait": "3s"},
			{"name": "model", "per": ["model"], "rps": 5}, {"name": "trial", "rpm": 5, "shadow": true}]`,
		`"fleet": {"cluster": "c", "timeout": "50ms"}, ` + limited(`"rps": 5, "tps": 2000, "max_wait": "1s"`),
		`"pacing": {"max_hold": "2s"}`,
	} {
		base := newProxy(t, config)
		for seed := uint64(0); seed < 12 && !t.Failed(); seed++ {
			p := base.fresh()
			for _, c := range p.runRandomCalls(rand.New(rand.NewPCG(seed, 0))) {
				equal(t, "ends", c.ends, 1)
				equal(t, "state", c.Snapshot().State, Settled)
				seen[c.outcome()]++
				if c.Snapshot().Waited > 0 {
					seen["waited"]++
				}
			}
			equal(t, "waiting", p.waiting, 0)
			for _, a := range p.workers {
				equal(t, "calls in the queue", a.queue.Len()+len(a.waiters), 0)
				equal(t, "a slot or a place is held", a.ledger.Heartbeat(p.now) != bucket.Forever, false)
			}
			if t.Failed() {
				t.Logf("seed %d of %s", seed, config)
			}
		}
	}
	for _, outcome := range []string{"passes", "waited", "queue_full", "pacing", "l:rps", "model:rps"} {
		if seen[outcome] == 0 {
			t.Errorf("no call had the outcome %q, so little was tested: %v", outcome, seen)
		}
	}
}

// runRandomCalls gives 40 calls their headers, parts of their bodies and their answers, in a random order.
func (p *proxy) runRandomCalls(random *rand.Rand) (calls []*call) {
	for range 2000 {
		for len(calls) < 40 && random.IntN(3) > 0 {
			c := p.open(random.IntN(2), "x-team", string(rune('a'+random.IntN(2))), retryCount, fmt.Sprint(random.IntN(4)/2))
			calls = append(calls, c.ask(Headers, wire.Request{}))
		}
		unsettled := 0
		for _, c := range calls {
			if c.Snapshot().State == Settled {
				continue
			}
			unsettled++
			switch choice, waits := random.IntN(6), c.decision.Outcome == gate.Hold; {
			case c.ends > 0 && choice < 2:
				c.throttled()
			case c.ends > 0 && choice < 4:
				c.end(used(100, 100))
			case c.basis == Headers && choice == 0 && !waits:
				c.ask(Estimate, randomStart(random))
			case c.basis != WholeBody && choice < 4:
				c.cannotWait = c.basis == Estimate && !waits
				c.ask(WholeBody, randomBody(random))
			}
		}
		if unsettled == 0 && len(calls) == 40 {
			break
		}
		p.advance(time.Duration(random.IntN(60)) * time.Millisecond)
	}
	return calls
}
