package fleet

import "github.com/llmlimit/llmlimit/policy"

// bridge takes a monthly budget over the start of the service's year, which falls in
// the middle of a month. Running replicas carry the count over (see roster), but there may
// be none. So in that month the budget is also counted in the service's month, which is 30
// days unless it is set to follow the calendar. Afterwards that copy is read, and the new
// level raised by it.
type bridge uint8

const (
	bridgeNone bridge = iota
	bridgeWritten
	bridgeRead
)

// bridgeAt returns the use of the bridge for an order to the given address.
func (l *lease) bridgeAt(at address) bridge {
	if !l.isBudget() || l.window != policy.CalendarMonth {
		return bridgeNone
	}
	index := (l.ends - 1) / int64(year.length)
	switch reset := index * int64(year.length); {
	case periodEnd(l.window, reset-1) != l.ends:
		return bridgeNone
	case at.windowIndex < index:
		return bridgeWritten
	}
	return bridgeRead
}

// bridged is what an entry adds to the bridge.
func (e *entry) bridged() (o order) {
	if e.bridge != bridgeWritten {
		return o
	}
	o = e.order
	if e.generation > 0 { // those corrections refill counters that the bridge has not left
		o.raise, o.lower = 0, 0
	}
	o.raise += e.seed
	return o
}

// cross applies what an answer says of the bridge, and returns the least that the level was before the order.
func (l *lease) cross(o *order, r *result) (least int64) {
	copied := r.bridged.taken - r.bridged.returned + r.bridged.raised
	switch {
	case r.bridge == bridgeRead:
		l.spent = max(l.spent, r.bridged.reported+r.bridged.raised+r.reported-o.report)
		return copied + r.taken - r.returned - (o.take - o.give)
	case r.bridge == bridgeWritten && o.take > 0 && r.bridged.taken == o.take:
		// The window may have started after the month. Only one order is its first, so this is added once.
		l.seed = max(l.stored-copied, 0)
	}
	return 0
}
