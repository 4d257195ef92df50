package fleet_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

// A fixed window would admit the whole limit again just after each of these instants.
func TestNoBoundaryGivesASecondBurst(t *testing.T) {
	for name, boundary := range map[string]time.Time{
		"minute":             afternoon,
		"midnight":           time.Date(2026, time.March, 11, 0, 0, 0, 0, time.UTC),
		"the service's year": serviceYear,
	} {
		for meters, refill := range map[string]int{`"rpm": 120`: 12, `"rpd": 120`: 0} {
			t.Run(name+meters, func(t *testing.T) {
				w := newWorld(t, 3, boundary.Add(-3*time.Second), limited(meters))
				first := w.burst(400)
				w.advance(3 * time.Second)
				// None of those who knew is left.
				for i := range w.replicas {
					w.restart(i)
				}
				within(t, "the first burst", first, 114, 122)
				within(t, "both bursts", first+w.burst(400), 114, 121+refill)
			})
		}
	}
}

// serviceYear is when one of the service's 365-day windows starts.
var serviceYear = time.Date(2026, time.December, 18, 0, 0, 0, 0, time.UTC)

func TestReplicasThatStartTogetherShareOneBurst(t *testing.T) {
	for _, c := range []struct{ replicas, rpm int }{{1, 1}, {3, 1}, {3, 20}, {200, 10}, {200, 600}} {
		for _, offset := range []time.Duration{10*time.Second + 300*time.Millisecond, time.Minute - 40*time.Millisecond} {
			t.Run(fmt.Sprint(c, offset), func(t *testing.T) {
				w := newWorld(t, c.replicas, afternoon, limited(fmt.Sprint(`"rpm": `, c.rpm)))
				w.latency = 50 * time.Millisecond
				w.advance(offset)
				within(t, "admitted", w.burst(2000), c.rpm, c.rpm+c.rpm/50)
				// Nobody has raised the level twice, or left a lease behind.
				w.advance(90 * time.Second)
				within(t, "admitted once the bucket has filled", w.burst(2000), c.rpm*9/10, c.rpm+c.rpm/25)
			})
		}
	}
}

func TestAJobOnEveryReplicaAtOnceIsNotRefused(t *testing.T) {
	w := newWorld(t, 200, afternoon, limited(`"rpm": 1000`))
	w.latency = 50 * time.Millisecond
	for range 3 {
		within(t, "admitted", w.burst(200), 200, 200)
	}
}

// The lock resets each minute, so two replicas can both hold it and raise the level.
func TestALevelRaisedTwiceIsPutRight(t *testing.T) {
	w := newWorld(t, 2, afternoon, limited(`"rpm": 60`))
	w.latency = 50 * time.Millisecond
	w.advance(time.Minute - 35*time.Millisecond)
	w.send(0, call{})
	w.advance(20 * time.Millisecond)
	w.send(1, call{})
	w.advance(time.Second)
	within(t, "admitted after both", w.burst(100), 57, 61)
}

func TestOnlyAKeysFirstCallWaits(t *testing.T) {
	for _, c := range []struct {
		meters string
		gap    time.Duration
	}{
		{`"rpm": 1000000, "tpm": 1e9`, time.Millisecond},
		{`"rpm": 6000, "tpm": 3e6`, 20 * time.Millisecond},
		{`"rpm": 600`, 200 * time.Millisecond},
		{`"rpm": 60`, 2 * time.Second},
		{`"rpm": 6000`, 2 * time.Minute},
		{`"rpd": 10000`, time.Second},
		{`"budget": {"day": 100}`, 20 * time.Millisecond},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t, 1, afternoon, prices+limited(c.meters))
			w.latency = 50 * time.Millisecond
			first := w.do(0, call{})
			within(t, "the first call's wait", first.decidedAt-first.arrived, w.latency, w.latency+5*time.Millisecond)
			for range 1000 {
				w.advance(c.gap)
				w.send(0, call{takes: 10 * time.Millisecond})
			}
			w.advance(time.Second)
			if got := w.tally(0, w.now); got.admitted != 1001 || got.held != 1 {
				t.Errorf("%+v, want all admitted and one held", got)
			}
		})
	}
}

func TestIdleReplicasGiveTheirLeasesBack(t *testing.T) {
	w := newWorld(t, 20, afternoon, limited(`"rpd": 1000`))
	for i := range 200 {
		w.do(i%20, call{})
	}
	w.advance(12 * time.Second)
	calls := w.service.Stats().Calls
	w.advance(10 * time.Minute)
	if w.service.Stats().Calls != calls {
		t.Error("idle replicas called the service")
	}
	w.replicas = w.replicas[:1]
	within(t, "what is left for one replica", w.burst(1000), 800, 808)
}

func TestAQuietReplicaIsNotStarvedByABusyOne(t *testing.T) {
	w := newWorld(t, 2, afternoon, limited(`"rpm": 600`))
	w.load(30, 20*time.Minute, func() { w.send(0, call{}) })
	w.advance(2 * time.Minute)
	for range 10 {
		c := w.do(1, call{})
		for retries := 0; !c.admitted && retries < 2; retries++ {
			w.advance(c.outlook.Wait)
			c = w.do(1, call{})
		}
		if !c.admitted {
			t.Errorf("at %v a caller that waited as it was told was refused three times", w.now)
		}
		w.advance(67 * time.Second)
	}
}

func TestCallsThatMayWaitAreSpreadOverTheLimit(t *testing.T) {
	w := newWorld(t, 3, afternoon, limited(`"rpm": 60, "max_wait": "2m"`))
	for i := range 120 {
		w.send(i%3, call{})
	}
	w.advance(2 * time.Minute)
	var last time.Duration
	for _, c := range w.calls {
		last = max(last, c.decidedAt)
	}
	within(t, "admitted", w.tally(0, 1).admitted, 120, 120)
	within(t, "the last call's wait", last, 59*time.Second, 75*time.Second)
}

func TestUseBeyondTheReservationIsOwedByTheWholeFleet(t *testing.T) {
	w := newWorld(t, 2, afternoon, limited(`"tpm": 6000`))
	w.do(0, call{input: 100, maxOutput: 100, output: 11900})
	w.advance(2 * time.Second)
	c := w.do(1, call{})
	if c.admitted {
		t.Fatal("another replica admitted a call while the key was in debt")
	}
	within(t, "the wait", c.outlook.Wait, 62*time.Second, 64*time.Second)

	// An absurd figure costs no more than it would in one proxy.
	w.advance(3 * time.Minute)
	w.do(0, call{input: 100, maxOutput: 100, output: 1e8})
	w.advance(12 * time.Minute)
	if !w.do(1, call{}).admitted {
		t.Error("the key is still refused after 12 minutes")
	}
}

func TestAReplicaWithAWrongClockTakesNoMore(t *testing.T) {
	for _, skew := range []time.Duration{-36 * time.Hour, -5 * time.Minute, 700 * time.Millisecond, 5 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			w := newWorld(t, 1, afternoon, limited(`"rpm": 600`))
			w.replicas = append(w.replicas, w.boot(&statetest.Store{}, skew))
			admitted := [2][]*call{}
			w.load(20, 6*time.Minute, func() {
				i := w.random.IntN(2)
				admitted[i] = append(admitted[i], w.send(i, call{}))
			})
			w.advance(6 * time.Minute)
			within(t, "admitted", w.tally(0, w.now).admitted, 7*600*97/100, 7*600*101/100)
			var skewed tally
			for _, c := range admitted[1] {
				skewed.add(c)
			}
			within(t, "admitted by the replica with the wrong clock", skewed.admitted, 7*250, 7*350)
		})
	}
}

func TestWorkersShareTheirProxysLeases(t *testing.T) {
	w := newWorld(t, 1, afternoon, limited(`"rpm": 600`))
	for range 7 {
		w.replicas = append(w.replicas, w.boot(w.replicas[0].store, 0))
	}
	w.load(20, 5*time.Minute, func() { w.send(w.random.IntN(8), call{}) })
	w.advance(5 * time.Minute)
	got := w.tally(0, w.now)
	within(t, "admitted", got.admitted, 6*600*98/100, 6*600)
	within(t, "calls to the service", w.service.Stats().Calls, 1, got.offered/30)
}

func TestUseCarriesOverToANewFigure(t *testing.T) {
	w := newWorld(t, 3, afternoon, limited(`"rpd": 100`))
	within(t, "admitted of 100", w.burst(300), 100, 100)
	for _, c := range []struct{ rpd, calls, want int }{{400, 150, 150}, {300, 300, 50}, {150, 300, 0}} {
		w.advance(2 * time.Minute)
		w.configure(limited(fmt.Sprint(`"rpd": `, c.rpd)))
		w.reload()
		first := w.burst(1)
		w.advance(15 * time.Second)
		within(t, fmt.Sprint("admitted of ", c.rpd), first+w.burst(c.calls-1), c.want*9/10, c.want+2)
	}
}

func TestAFullCounterIsReplaced(t *testing.T) {
	w := newWorld(t, 2, afternoon, limited(`"rpd": 100`))
	for range 60 {
		w.do(0, call{})
	}
	w.advance(15 * time.Second)
	counters := w.service.Counters(w.Now())
	for key, count := range counters {
		if count > 0 {
			counters[key] += 1 << 32
		}
	}
	w.service.Load(counters)
	w.do(0, call{})
	w.advance(15 * time.Second)
	within(t, "admitted after 61", w.burst(100), 39, 39)
}

// Whatever the limit, the load and the latency, no span of time sees more than its refill,
// one burst, and what the replicas hold.
func TestRandomLoadsKeepTheBound(t *testing.T) {
	for seed := range 30 {
		w := newWorld(t, 0, afternoon, limited(`"rpm": 1`))
		for range seed * 7 {
			w.random.Uint64()
		}
		rpm, replicas := []int{6, 60, 600}[seed%3], 1+w.random.IntN(12)
		w.configure(limited(fmt.Sprint(`"rpm": `, rpm)))
		w.latency = time.Duration(1+w.random.IntN(200)) * time.Millisecond
		for range replicas {
			w.replicas = append(w.replicas, w.boot(&statetest.Store{}, 0))
		}
		for range 12 {
			active, lasts := 1+w.random.IntN(replicas), time.Duration(1+w.random.IntN(40))*time.Second
			w.load(float64(rpm)/60*[]float64{0.01, 0.3, 1, 3, 30}[w.random.IntN(5)], lasts, func() { w.send(w.random.IntN(active), call{}) })
			w.advance(lasts)
		}
		w.advance(time.Second)

		var level, highest time.Duration
		got, ideal := w.tally(0, w.now), 0
		for i, admitted := range exact(w.calls, float64(rpm)) {
			if admitted {
				ideal++
			}
			if c := w.calls[i]; c.admitted {
				level = max(level, c.arrived) + time.Minute/time.Duration(rpm)
				highest = max(highest, level-c.arrived)
			}
		}
		what := fmt.Sprintf("seed %d, %d replicas, rpm %d: ", seed, replicas, rpm)
		within(t, what+"the largest burst in percent", percent(int64(highest), float64(time.Minute)), 0, 125)
		within(t, what+"admitted", got.admitted, ideal*9/10-replicas, ideal*11/10+1)
	}
}
