package fleet

import "time"

// overtake deals with the calls that were sent before one that has been answered in time.
// The service can leave a call hanging while it serves others, as when Redis restarts.
// Were its leases to wait, their use would go unreported for all of callTimeout.
func (f *Fleet) overtake(answered *call, now time.Duration) {
	for _, c := range f.service.calls {
		if c.sentAt >= answered.sentAt {
			return
		}
		// An older probe has nothing left to say about the service's health.
		c.overdue = c.overdue || len(c.entries) == 0
		if c.overdue {
			for i := range c.entries {
				f.release(&c.entries[i], now)
			}
		}
	}
}

// release lets a lease go on as if its order had not been carried out.
func (f *Fleet) release(e *entry, now time.Duration) {
	if !e.released {
		// Looking again will show whether a correction is still needed.
		f.conclude(e, now, func(l *lease, _ moment) { l.curious = l.seen })
		e.released = true
	}
}

// receiveLate makes up for a released order that was carried out after all. Its readings
// may be older than the view, so only its own amounts count. If they have been ordered
// again, the stock has a surplus to give back, and later reports are so much smaller.
func (l *lease) receiveLate(m moment, o *order) {
	l.grant(m, o.take, max(l.level, l.unusedLevel(m)))
	l.unreported -= o.report
}
