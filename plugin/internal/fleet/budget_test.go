package fleet_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/policy"
)

// At these prices the usual call costs a cent, and a token 20 micros.
const prices = `"prices": {"gpt-4o": {"input": 20, "output": 20}}, `

func budget(period string, money float64) string {
	return prices + limited(fmt.Sprintf(`"budget": {%q: %v}`, period, money))
}

// spendAll makes calls one after another round the replicas, until each has said that the budget is spent.
func (w *world) spendAll(c call) (admitted int) {
	w.t.Helper()
	for i, spent := 0, 0; spent < len(w.replicas); i++ {
		switch done := w.do(i%len(w.replicas), c); {
		case done.admitted:
			admitted, spent = admitted+1, 0
		case done.outlook.Class == policy.ClassQuota:
			spent++
		}
		if i > 20_000 {
			w.t.Fatalf("the budget is not spent after %d calls", admitted)
		}
	}
	return admitted
}

func TestABudgetIsSpentOnceByTheWholeFleet(t *testing.T) {
	for _, c := range []struct {
		replicas, calls int
		call            call
		money           float64
	}{
		{1, 5, call{}, 0.05},
		{3, 5, call{}, 0.05},
		{3, 1000, call{}, 10},
		{50, 1000, call{}, 10},
		{3, 50, call{input: 100, maxOutput: 32000, output: 400}, 0.5}, // each reserves more than there is
		{3, 2500, call{}, 25},
		{3, 500, call{input: 5e6, maxOutput: 1, output: 0}, 50_000},
	} {
		t.Run(fmt.Sprint(c.replicas, c.money), func(t *testing.T) {
			w := newWorld(t, c.replicas, afternoon, budget("day", c.money))
			within(t, "admitted", w.spendAll(c.call), c.calls*99/100, c.calls+c.replicas-1)
			// Many replicas hold so much between them that the first refusals come before it is spent.
			for _, done := range w.calls {
				if !done.admitted && done.outlook.Class != policy.ClassQuota && c.replicas <= 3 {
					t.Fatalf("a refusal was a %s", done.outlook.Class)
				}
			}
		})
	}
}

func TestParallelCallsDoNotAllPassOneCheck(t *testing.T) {
	for _, inputOnly := range []bool{false, true} {
		w := newWorld(t, 3, afternoon, budget("day", 1))
		for i := range 300 {
			w.send(i%3, call{takes: 5 * time.Second, inputOnly: inputOnly})
		}
		w.advance(time.Minute)
		within(t, fmt.Sprint("admitted with inputOnly ", inputOnly), w.tally(0, 1).admitted, 100, 102)
	}
}

func TestMoneyThatIsOnlyReservedIsNotSpent(t *testing.T) {
	for name, c := range map[string]struct{ centsSpent, holder int }{
		"by this replica":                     {0, 1},
		"by another":                          {0, 0},
		"by another, with most of it spent":   {90, 0},
		"by this one, with nearly all spent ": {97, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, afternoon, budget("day", 1))
			for i := range c.centsSpent {
				w.do(i%2, call{})
			}
			w.advance(10 * time.Second)
			w.send(c.holder, call{input: 100, maxOutput: 64000, output: 400, takes: 30 * time.Minute})
			for range 19 {
				w.advance(30 * time.Second)
				if got := w.do(1, call{}); got.admitted || got.outlook.Class != policy.ClassThrottle || got.outlook.Wait > 30*time.Second {
					t.Fatalf("after %v: admitted %v as %s with a wait of %v, want a throttle", w.now, got.admitted, got.outlook.Class, got.outlook.Wait)
				}
			}
			w.advance(30 * time.Minute)
			if !w.do(1, call{}).admitted {
				t.Error("refused after the reservation was given back")
			}
		})
	}
}

func TestWhatADeadReplicaHeldIsSpentInTheEnd(t *testing.T) {
	w := newWorld(t, 2, afternoon, budget("day", 1))
	w.send(0, call{input: 100, maxOutput: 24900, takes: time.Minute})
	w.advance(time.Second)
	w.restart(0)
	within(t, "admitted", w.spendAll(call{}), 49, 50)
}

func TestBudgetsFollowTheCalendar(t *testing.T) {
	for _, c := range []struct {
		period     string
		from, ends time.Time
	}{
		{"day", afternoon, time.Date(2026, time.March, 11, 0, 0, 0, 0, time.UTC)},
		{"month", time.Date(2026, time.March, 1, 0, 0, 1, 0, time.UTC), time.Date(2026, time.April, 1, 0, 0, 0, 0, time.UTC)},
		{"month", time.Date(2028, time.February, 2, 0, 0, 0, 0, time.UTC), time.Date(2028, time.March, 1, 0, 0, 0, 0, time.UTC)},
		{"month", serviceYear.AddDate(0, 0, -10), time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)},
	} {
		t.Run(c.period+c.from.Format(time.DateOnly), func(t *testing.T) {
			w := newWorld(t, 3, c.from, budget(c.period, 1))
			within(t, "admitted", w.spendAll(call{}), 99, 100)
			w.advance(c.ends.Sub(w.Now()) - time.Minute)
			for i := range w.replicas {
				w.restart(i)
			}
			last := w.do(0, call{})
			if last.admitted || last.outlook.Class != policy.ClassQuota {
				t.Fatalf("in the last minute: admitted %v as %s, want a quota", last.admitted, last.outlook.Class)
			}
			within(t, "the wait", last.outlook.Wait, 59*time.Second, time.Minute)
			w.advance(time.Minute)
			within(t, "admitted in the next period", w.spendAll(call{}), 99, 100)
		})
	}
}

// pauseUntil has no replica running until the given time.
func (w *world) pauseUntil(then time.Time) {
	for _, r := range w.replicas {
		r.dead = true
	}
	w.advance(then.Sub(w.Now()))
	for i := range w.replicas {
		w.restart(i)
	}
}

func TestABudgetCrossesTheServicesYearWithNoReplicaRunning(t *testing.T) {
	// The key spends a tenth on each of these days of December, and no replica runs between them.
	for _, c := range []struct {
		year int
		days []int
	}{
		{2027, []int{1, 17, 19}},
		{2027, []int{2, 27, 31}}, // the backup ends on the 28th
		{2028, []int{3, 21, 30}},
		{2030, []int{2, 14, 31}}, // it starts on the 12th
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t, 3, time.Date(c.year, time.December, 1, 0, 0, 1, 0, time.UTC), budget("month", 10))
			for n, day := range c.days {
				w.pauseUntil(time.Date(c.year, time.December, day, 12, 0, 0, 0, time.UTC))
				if n == len(c.days)-1 {
					break
				}
				for i := range 100 {
					w.send(i%3, call{})
				}
				w.advance(time.Minute)
			}
			shown := &gauge{}
			w.gauge = shown
			w.do(0, call{})
			within(t, "cents shown as spent", shown.spent/10_000, 199, 202)
			within(t, "admitted after 201", w.spendAll(call{}), 790, 801)
		})
	}
}

type gauge struct{ spent int64 }

func (g *gauge) Spent(spent, _ int64) { g.spent = spent }
func (g *gauge) Lapsed()              { g.spent = 0 }

func TestTheMetricStartsEachPeriodAtNothing(t *testing.T) {
	midnight := time.Date(2026, time.March, 31, 0, 0, 0, 0, time.UTC)
	for period, wantAfterMidnight := range map[string]int64{"day": 0, "month": 20_000} {
		w := newWorld(t, 1, midnight.Add(-time.Minute), budget(period, 1))
		shown := &gauge{}
		w.gauge = shown
		w.do(0, call{})
		w.send(0, call{takes: 2 * time.Minute})
		w.advance(30 * time.Second)
		within(t, period+" before midnight", shown.spent, 10_000, 10_000)
		w.advance(time.Hour)
		within(t, period+" after midnight", shown.spent, wantAfterMidnight, wantAfterMidnight)
		w.advance(24 * time.Hour)
		within(t, period+" in April", shown.spent, 0, 0)
	}
}

func TestRaisingABudgetKeepsWhatIsSpent(t *testing.T) {
	// These cross from one size of tick to the next.
	w := newWorld(t, 3, afternoon, budget("month", 10))
	large := call{input: 50_000, maxOutput: 1}
	within(t, "admitted of 10", w.spendAll(large), 10, 10)
	w.configure(budget("month", 100))
	w.reload()
	within(t, "admitted of 100", w.spendAll(large), 89, 90)
	w.advance(15 * time.Second)
	w.configure(budget("month", 20_000))
	for i := range w.replicas {
		w.restart(i)
	}
	within(t, "admitted of 20,000", w.spendAll(call{input: 5_000_000, maxOutput: 1}), 198, 200)
	w.configure(budget("month", 5))
	w.reload()
	within(t, "admitted of 5", w.spendAll(large), 0, 0)
}

func TestReplicasRestoreWhatRedisLoses(t *testing.T) {
	for _, restored := range []bool{false, true} {
		t.Run(fmt.Sprint("a backup is restored: ", restored), func(t *testing.T) {
			w := newWorld(t, 3, afternoon, budget("month", 10))
			for i := range 600 {
				w.do(i%3, call{})
			}
			w.advance(15 * time.Second)
			backup := w.service.Counters(w.Now())
			w.service.Load(nil)
			for i := range 3 {
				w.do(i, call{})
			}
			w.advance(15 * time.Second)
			if restored {
				w.service.Load(backup)
			} else {
				w.restart(0)
			}
			// What a replica remembers includes the others' leases, of 1% each, and each loss can add them.
			within(t, "admitted after 603", w.spendAll(call{}), 397-2*2*11, 400)
		})
	}
}

func TestAReloadLosesNoUnreportedUse(t *testing.T) {
	w := newWorld(t, 1, afternoon, budget("day", 1))
	w.down = true
	for range 60 {
		w.do(0, call{})
	}
	w.reload()
	w.down = false
	w.advance(7 * time.Second)
	w.restart(0)
	within(t, "admitted after 60", w.spendAll(call{}), 39, 40)
}
