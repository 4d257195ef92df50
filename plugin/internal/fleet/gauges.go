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

// gauges are the reporters that show a figure. Each is told when its period ends,
// or one whose bucket gets no more calls here would show the old spend for ever.
type gauges struct {
	link       Link
	periodEnds map[Reporter]int64
	firstEnd   int64 // no later than any of periodEnds
}

// show tells r, which may be nil, how a budget stands, unless its period is over.
func (g *gauges) show(r Reporter, l *lease, m moment) {
	if r == nil || !l.snapshot.taken || l.spec.budgetEnd <= m.wall {
		return
	}
	r.Spent(budgetLease{l}.spent(), l.spec.size)
	g.periodEnds[r] = l.spec.budgetEnd
	if l.spec.budgetEnd < g.firstEnd {
		g.firstEnd = l.spec.budgetEnd
		g.link.Wake(g.next(m), m.mono)
	}
}

// expire tells the reporters whose period has ended.
func (g *gauges) expire(m moment) {
	if m.wall < g.firstEnd {
		return
	}
	g.firstEnd = math.MaxInt64
	for r, end := range g.periodEnds {
		if end <= m.wall {
			r.Lapsed()
			delete(g.periodEnds, r)
		} else {
			g.firstEnd = min(g.firstEnd, end)
		}
	}
}

// next returns when to call expire. That is within a day, like every timer of the fleet.
func (g *gauges) next(m moment) time.Duration {
	return m.mono + min(time.Duration(g.firstEnd-m.wall), day.length)
}
