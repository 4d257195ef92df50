package fleet_test

import (
	"fmt"
	"testing"
	"time"
)

func december(year, day int) time.Time {
	return time.Date(year, time.December, day, 12, 0, 0, 0, time.UTC)
}

func (w *world) restartAll() {
	for i := range w.replicas {
		w.restart(i)
	}
}

// spentBy returns the micros that a key's budget shows, before the cent that asking costs.
func (w *world) spentBy(key int) int64 {
	shown := &gauge{}
	w.gauge = shown
	w.do(0, call{key: key})
	w.gauge = nil
	return shown.spent - 10_000
}

// Each key spends early in December and is then silent, while every replica is replaced each day.
func TestNoDecemberIsForgotten(t *testing.T) {
	const keys = 40
	for year := 2027; year <= 2033; year++ { // in 2029 the service's year and month end together
		for _, money := range []float64{10, 1000} {
			t.Run(fmt.Sprint(year, money), func(t *testing.T) {
				w := newWorld(t, 3, december(year, 2), budget("month", money))
				for key := range keys {
					for i := range 10 + key {
						w.send(i%3, call{key: key})
					}
				}
				for day := 3; day <= 31; day++ {
					w.advance(december(year, day).Sub(w.Now()))
					w.restartAll()
				}
				for key := range keys {
					cents := int64(10 + key)
					within(t, fmt.Sprint("micros spent by key ", key), w.spentBy(key), cents*10_000-3000, cents*10_000+3000)
				}
				w.advance(24 * time.Hour)
				within(t, "micros spent in January", w.spentBy(0), 0, 0)
			})
		}
	}
}

func TestTheRosterOutlastsTroubleAtTheYearsEnd(t *testing.T) {
	yearEnds := time.Date(2029, time.December, 17, 0, 0, 0, 0, time.UTC)
	for name, trouble := range map[string]func(w *world){
		"replicas are replaced with two minutes to go": func(w *world) {
			w.advance(yearEnds.Sub(w.Now()) - 2*time.Minute)
			w.restartAll()
		},
		"the service is down across midnight": func(w *world) {
			w.advance(yearEnds.Sub(w.Now()) - 10*time.Minute)
			w.down = true
			w.advance(time.Hour)
			w.down = false
		},
		"the configuration is reloaded": func(w *world) {
			w.advance(yearEnds.Sub(w.Now()) - time.Second)
			w.reload()
		},
		"the key spends more in the last minutes": func(w *world) {
			w.advance(yearEnds.Sub(w.Now()) - 5*time.Minute)
			w.burst(50)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 3, december(2029, 2), budget("month", 10))
			w.burst(100)
			w.advance(time.Minute)
			w.restartAll()
			trouble(w)
			w.advance(24 * time.Hour)
			w.restartAll()
			spent := int64(w.tally(0, w.now).admitted) * 10_000
			var leased int64 // a reading counts the leases then in hand, of at most 1% on each replica
			if spent > 1_000_000 {
				leased = 3 * 100_000
			}
			within(t, "micros spent", w.spentBy(0), spent, spent+leased)
		})
	}
}

func TestCalendarMonthsNeedNoRunningReplica(t *testing.T) {
	for year := 2027; year <= 2031; year++ {
		w := newWorld(t, 2, december(year, 2), budget("month", 10))
		w.service.CalendarMonths = true
		w.burst(100)
		w.advance(time.Minute)
		w.pauseUntil(december(year, 31))
		within(t, fmt.Sprint("micros spent in ", year), w.spentBy(0), 1_000_000, 1_000_000)
	}
}

func TestTheRosterCostsLittle(t *testing.T) {
	w := newWorld(t, 10, december(2027, 2), budget("month", 10))
	w.advance(time.Second)
	before := w.service.Stats().Calls
	w.advance(365 * 24 * time.Hour)
	within(t, "calls from each idle replica in a year", (w.service.Stats().Calls-before)/10, 15, 16)
}
