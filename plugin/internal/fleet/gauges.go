package fleet

import "time"

// Reporter is told how a budget stands, in micros. A fleet remembers each one, so there must be few.
type Reporter interface {
	Spent(spent, budget int64)
	// Lapsed tells that the period has ended.
	Lapsed()
}

// gauges are the reporters that show a figure. Left alone, one whose key does not
// come back to this replica would show the last period's spend for ever.
type gauges struct {
	ends map[Reporter]int64
	// checkAt is the next midnight on the service's clock, or 0 if nothing is shown.
	checkAt int64
}

// tell reports the lease just worked on, unless its period is over.
func (f *Fleet) tell(r Reporter, m moment) {
	l, g := &f.lease, &f.gauges
	if r == nil || !l.seen || l.ends <= m.wall {
		return
	}
	r.Spent(l.spent+l.unreported, l.depth)
	g.ends[r] = l.ends
	if g.checkAt == 0 {
		g.checkAt = periodEnd(day.length, m.wall)
		f.link.Wake(f.nextLapse(), m.up)
	}
}

// lapse tells the reporters whose period has ended.
func (f *Fleet) lapse(m moment) {
	g := &f.gauges
	if g.checkAt == 0 || m.wall < g.checkAt {
		return
	}
	for r, ends := range g.ends {
		if ends <= m.wall {
			r.Lapsed()
			delete(g.ends, r)
		}
	}
	g.checkAt = 0
	if len(g.ends) > 0 {
		g.checkAt = periodEnd(day.length, m.wall)
	}
}

func (f *Fleet) nextLapse() time.Duration {
	if f.gauges.checkAt == 0 {
		return never
	}
	return time.Duration(f.gauges.checkAt - f.offset)
}
