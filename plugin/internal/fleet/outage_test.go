package fleet_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/ratelimit"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

var outages = map[string]func(w *world, on bool){
	"down": func(w *world, on bool) { w.down = on },
	"deaf": func(w *world, on bool) { w.deaf = on },
	"slow": func(w *world, on bool) {
		w.latency = 2 * time.Millisecond
		if on {
			w.latency = 3 * time.Second
		}
	},
}

func TestAnOutageKeepsTheLimitAndRefusesNothingWithinIt(t *testing.T) {
	for name, set := range outages {
		for _, load := range []float64{0.6, 2} {
			t.Run(fmt.Sprint(name, load), func(t *testing.T) {
				w := newWorld(t, 3, afternoon, limited(`"rpm": 1200`))
				w.load(20*load, 16*time.Minute, func() { w.send(w.skewed(), call{}) })
				w.advance(3 * time.Minute)
				set(w, true)
				w.advance(10 * time.Minute)
				for _, r := range w.replicas {
					if r.problem == "" || r.events[fleet.Unleased] == 0 && name != "slow" {
						t.Errorf("the problem is %q, with events %v", r.problem, r.events)
					}
				}
				set(w, false)
				w.advance(3 * time.Minute)

				during, after := w.tally(3*time.Minute, 13*time.Minute), w.tally(13*time.Minute, 16*time.Minute)
				within(t, "calls held during the outage", during.held, 0, 30)
				if load < 1 {
					within(t, "admitted during the outage", during.admitted, during.offered, during.offered)
					within(t, "admitted after it", after.admitted, after.offered, after.offered)
				} else {
					within(t, "percent of the limit during the outage", percent(during.admitted, 12000), 88, 112)
					within(t, "percent of the limit after it", percent(after.admitted, 3600), 90, 108)
				}
				if problem := w.replicas[0].problem; problem != "" {
					t.Errorf("afterwards %s", problem)
				}
			})
		}
	}
}

func TestUseDuringAnOutageIsReportedAfterIt(t *testing.T) {
	for name, set := range outages {
		for meters, most := range map[string]int{`"budget": {"day": 100}`: 10_000, `"rpd": 10000`: 10_030} {
			t.Run(name+meters, func(t *testing.T) {
				w := newWorld(t, 3, afternoon, prices+limited(meters))
				w.load(30, 3*time.Minute, func() { w.send(w.skewed(), call{}) })
				w.advance(time.Minute)
				set(w, true)
				w.advance(2 * time.Minute)
				set(w, false)
				w.advance(20 * time.Second)
				got := w.tally(0, w.now)
				within(t, "admitted", got.admitted, got.offered, got.offered)

				w.replicas = w.replicas[:1]
				w.restart(0)
				// A lease whose answer was lost counts as used.
				within(t, "admitted in all", got.admitted+w.burst(900)+w.burst(900)+w.burst(900)+w.burst(900)+w.burst(900)+w.burst(900), 9_850, most)
			})
		}
	}
}

func TestACallThatHangsDoesNotHoldBackLaterUse(t *testing.T) {
	for _, meters := range []string{`"budget": {"day": 10}`, `"rpd": 1000`} {
		for name, c := range map[string]struct {
			stall, killedAfter time.Duration
		}{
			"never answered":                  {time.Hour, 10 * time.Second},
			"carried out before it is redone": {1500 * time.Millisecond, 10 * time.Second},
			"carried out after it is redone":  {6 * time.Second, 12 * time.Second},
		} {
			t.Run(name+meters, func(t *testing.T) {
				w := newWorld(t, 1, afternoon, prices+limited(meters))
				w.load(30, 5*time.Second+c.killedAfter, func() { w.send(0, call{}) })
				w.advance(5 * time.Second)
				w.stall = c.stall
				w.advance(c.killedAfter)
				if c.stall < time.Hour { // nothing may be lost, once the lease has gone back
					w.advance(15 * time.Second)
				}
				before, least := w.tally(0, w.now).admitted, 998
				w.restart(0)
				if c.stall == time.Hour {
					least = 930 // less the lease in hand
				}
				within(t, "admitted in all", before+w.burst(900)+w.burst(900), least, 1003)
			})
		}
	}
}

func TestAProbeThatHangsIsNoSecondOutage(t *testing.T) {
	w := newWorld(t, 1, afternoon, strings.Replace(limited(`"rpm": 10`), `"cluster"`, `"timeout": "5s", "cluster"`, 1))
	w.down = true
	w.advance(time.Second)
	w.down, w.stall = false, time.Hour
	for w.advance(2 * time.Second); w.now < 20*time.Second; w.advance(100 * time.Millisecond) {
		if problem := w.replicas[0].problem; problem != "" {
			t.Fatalf("after %v %s", w.now, problem)
		}
	}
}

func TestAnOutageDoesNotMultiplyABudget(t *testing.T) {
	w := newWorld(t, 3, afternoon, budget("day", 50))
	w.load(30, 10*time.Minute, func() { w.send(w.skewed(), call{}) })
	w.advance(time.Minute)
	w.down = true
	w.advance(10 * time.Minute)
	within(t, "admitted", w.tally(0, w.now).admitted, 4500, 5500)
}

func TestANewKeyInAnOutage(t *testing.T) {
	for name, set := range outages {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, afternoon, limited(`"rpm": 10`))
			w.advance(time.Second)
			set(w, true)
			c := w.do(0, call{})
			within(t, "the wait", c.decidedAt-c.arrived, 0, 510*time.Millisecond)
			if !c.admitted {
				t.Error("the first call was refused")
			}
			within(t, "admitted after it", w.burst(50), 9, 9)

			w = newWorld(t, 1, afternoon, strings.Replace(limited(`"rpm": 10`), `"cluster"`, `"on_failure": "refuse", "cluster"`, 1))
			w.advance(time.Second)
			set(w, true)
			if c := w.do(0, call{}); c.admitted || c.reason != "l:unavailable" {
				t.Errorf("with on_failure: refuse, admitted %v for the reason %q", c.admitted, c.reason)
			}
			set(w, false)
			w.advance(15 * time.Second)
			if !w.do(0, call{}).admitted {
				t.Error("refused after the service came back")
			}
		})
	}
}

func TestAKeyThatStartsInAnOutageGetsTheReplicasUsualShare(t *testing.T) {
	for _, meters := range []string{`"rpm": 600`, `"budget": {"day": 6}`} {
		for _, sidecars := range []bool{false, true} {
			t.Run(fmt.Sprint(meters, sidecars), func(t *testing.T) {
				w := newWorld(t, 5, afternoon, prices+limited(meters))
				w.load(20, 2*time.Minute, func() {
					replica, key := w.random.IntN(5), 1+w.random.IntN(5)
					if sidecars { // each key has a replica to itself
						key = 1 + replica
					}
					w.send(replica, call{key: key})
				})
				w.advance(2 * time.Minute)
				w.down = true
				if sidecars {
					w.replicas = w.replicas[:1]
				}
				within(t, "admitted of a limit of 600", w.burst(3000), 500, 750)
			})
		}
	}
}

func TestAFileThatLacksASpanCostsNothing(t *testing.T) {
	units := ratelimit.Units
	defer func() { ratelimit.Units = units }()
	for i, lacking := range units {
		ratelimit.Units = slices.Delete(slices.Clone(units), i, i+1)
		w := newWorld(t, 1, afternoon, budget("month", 100))
		w.advance(time.Second)
		w.load(10, 10*time.Second, func() { w.send(0, call{}) })
		w.advance(10 * time.Second)
		if !strings.Contains(w.replicas[0].problem, "manifest ratelimit") {
			t.Errorf("without %s the problem is %q", lacking.Name, w.replicas[0].problem)
		}
		for key, count := range w.service.Counters(w.Now()) {
			if !strings.Contains(key, "_check-") {
				within(t, key, int64(count), 0, 0)
			}
		}
	}
}

// countingStore counts reads of shared data, which is where a tick's time goes.
type countingStore struct {
	state.Store
	reads int
}

func (s *countingStore) Get(key []byte) ([]byte, uint32, bool) {
	s.reads++
	return s.Store.Get(key)
}

func TestATicksWorkDoesNotGrowWithTheKeys(t *testing.T) {
	const keys = 5000
	w := newWorld(t, 0, afternoon, limited(`"rpd": 1000`))
	store := &countingStore{Store: &statetest.Store{}}
	w.replicas = append(w.replicas, w.boot(store, 0))
	w.down = true
	w.advance(time.Second)
	for key := range keys {
		w.send(0, call{key: key})
	}
	w.advance(time.Second)

	// A successor finds every lease, and all are then due at once.
	var most int
	w.aroundTick = func(tick func()) {
		before := store.reads
		tick()
		most = max(most, store.reads-before)
	}
	w.reload()
	w.advance(time.Second)
	w.down = false
	w.advance(5 * time.Second)
	within(t, "the most reads in a tick", most, 1, 200)
	var reported int
	for key, count := range w.service.Counters(w.Now()) {
		if strings.Contains(key, "-t") && count > 0 {
			reported++
		}
	}
	within(t, "keys reported", reported, keys, keys)
}

func TestAServiceThatIsSetUpWronglyIsNamed(t *testing.T) {
	frame := func(message ...byte) func([]byte) []byte {
		return func([]byte) []byte { return append([]byte{0, 0, 0, 0, byte(len(message))}, message...) }
	}
	for want, tamper := range map[string]func([]byte) []byte{
		"manifest ratelimit":  frame(bytes.Repeat([]byte{0x12, 2, 0x08, 1}, 7)...),
		"not a rate limit":    func([]byte) []byte { return []byte("<html>") },
		"is not a rate limit": frame(0x08, 1),
		"hits_addend": func(answer []byte) []byte { // one less remains of the counter that was only read
			return bytes.Replace(answer, []byte{0x18, 0xff}, []byte{0x18, 0xfe}, 1)
		},
	} {
		w := newWorld(t, 1, afternoon, limited(`"rpm": 10`))
		w.tamper = tamper
		w.advance(time.Second)
		if !strings.Contains(w.replicas[0].problem, want) {
			t.Errorf("the problem is %q, want %q in it", w.replicas[0].problem, want)
		}
		within(t, "admitted", w.burst(50), 10, 10)
	}
}
