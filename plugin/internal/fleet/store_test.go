package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

const losesCounts = "loses counts"

func TestMemcachedIsNeverTrusted(t *testing.T) {
	w := newWorld(t, 3, afternoon, strings.Replace(budget("month", 1), `"cluster"`, `"on_failure": "refuse", "cluster"`, 1))
	w.service.Memcached = true
	for i := range 100 {
		if c := w.do(i%3, call{}); c.admitted || c.reason != "l:unavailable" || !strings.Contains(w.replicas[i%3].problem, losesCounts) {
			t.Fatalf("call %d: admitted %v for the reason %q, with the problem %q", i, c.admitted, c.reason, w.replicas[i%3].problem)
		}
		w.advance(time.Second)
	}
	w.service.Memcached = false
	w.advance(2 * time.Second)
	within(t, "admitted once it is Redis", w.spendAll(call{}), 99, 100)
}

func TestAStoreThatStartsToLoseCountsIsFoundOut(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"it becomes Memcached": func(w *world) { w.service.Memcached = true },
		"it keeps nothing between calls": func(w *world) {
			w.tamper = func(answer []byte) []byte {
				w.service.Load(nil)
				return answer
			}
		},
		"it becomes Memcached during an outage": func(w *world) {
			w.down = true
			w.advance(5 * time.Second)
			w.down, w.service.Memcached = false, true
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, afternoon, budget("month", 100))
			w.load(10, 2*time.Minute, func() { w.send(0, call{}) })
			w.advance(time.Minute)
			spoil(w)
			for w.advance(30 * time.Second); w.now < 2*time.Minute; w.advance(100 * time.Millisecond) {
				if problem := w.replicas[0].problem; !strings.Contains(problem, losesCounts) {
					t.Fatalf("after %v the problem is %q", w.now, problem)
				}
			}
		})
	}
}

func TestARedisThatRestartsEmptyIsStillTrusted(t *testing.T) {
	w := newWorld(t, 3, time.Date(2026, time.March, 10, 23, 55, 0, 0, time.UTC), budget("month", 1000))
	w.latency = 50 * time.Millisecond
	w.load(100, 10*time.Minute, func() { w.send(w.skewed(), call{key: w.random.IntN(20)}) })
	for second := range 600 {
		w.advance(time.Second)
		if second%100 == 0 {
			w.service.Load(nil)
		}
		for _, r := range w.replicas {
			if r.problem != "" {
				t.Fatalf("after %v %s", w.now, r.problem)
			}
		}
	}
	for _, c := range w.calls {
		if c.outlook.Class == policy.ClassQuota {
			t.Fatal("a call was refused")
		}
	}
}
