package fleet

import (
	"math"
	"time"
)

// Reporter is told how a budget stands, in micros. A fleet remembers each one, so there must be few.
type Reporter interface {
	Spent(spent, budget int64)
	// Lapsed says that the period has ended.
	Lapsed()
}

// Gauges are the reporters that show a figure. Each is told when its period ends, or one whose bucket
// gets no more calls here would show the old spend for ever. Times are nanoseconds on any one clock.
type Gauges struct {
	periodEnds map[Reporter]int64
	firstEnd   int64 // no later than any of periodEnds
}

// Show tells r how a budget stands, and reports whether Expire is now due sooner.
func (g *Gauges) Show(r Reporter, spent, budget, periodEnd int64) (sooner bool) {
	r.Spent(spent, budget)
	if len(g.periodEnds) == 0 {
		g.periodEnds, g.firstEnd = map[Reporter]int64{}, math.MaxInt64
	}
	g.periodEnds[r], sooner = periodEnd, periodEnd < g.firstEnd
	g.firstEnd = min(g.firstEnd, periodEnd)
	return sooner
}

// Expire tells the reporters whose period has ended.
func (g *Gauges) Expire(now int64) {
	if now < g.firstEnd {
		return
	}
	g.firstEnd = math.MaxInt64
	for r, end := range g.periodEnds {
		if end <= now {
			r.Lapsed()
			delete(g.periodEnds, r)
		} else {
			g.firstEnd = min(g.firstEnd, end)
		}
	}
}

// Until returns how soon Expire is due. That is within a day, like every timer of the fleet, unless nothing is shown.
func (g *Gauges) Until(now int64) time.Duration {
	if len(g.periodEnds) == 0 {
		return never
	}
	return min(time.Duration(g.firstEnd-now), day.length)
}

// showBudget tells r, which may be nil, how a budget stands, unless its period is over.
func (f *Fleet) showBudget(r Reporter, l *lease, m moment) {
	if r != nil && l.snapshot.taken && m.wall < l.spec.budgetEnd && f.gauges.Show(r, budgetLease{l}.spent(), l.spec.size, l.spec.budgetEnd) {
		f.link.Wake(m.mono+f.gauges.Until(m.wall), m.mono)
	}
}
