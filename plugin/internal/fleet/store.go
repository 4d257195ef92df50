package fleet

import (
	"strconv"
	"time"
)

// storeCheck tests that the service's store keeps what it is told. Now and then a call
// adds one to a counter of the year, and reads it again. The second reading must include
// the addition, and the first must include what earlier calls have seen.
type storeCheck struct {
	// day names the counter, so that it never fills. count is the last that was seen in it.
	day, count int64
	// losses counts the checks in a row that found less. One is no fault: replicas restore what a restart of Redis loses.
	losses int
	// proven means that the last check found the count of the one before.
	proven bool
	nextAt time.Duration
}

// checkOrder is a call's part in the check, whose two counters are its last.
type checkOrder struct {
	made bool
	// known is what the counter of that day had reached when the call was sent.
	day, known int64
}

const checkInterval = 10 * time.Second

// addTo ends a request with a check, if one is due or forced.
func (s *storeCheck) addTo(r *request, m moment, force bool) checkOrder {
	if s.proven && !force && m.up < s.nextAt {
		return checkOrder{}
	}
	if today := m.wall / int64(day.length); today != s.day {
		s.day, s.count = today, 0
	}
	s.nextAt = m.up + checkInterval
	name := strconv.AppendInt([]byte("check-"), s.day, 10)
	r.add(year, name, 1)
	r.add(year, name, 0)
	return checkOrder{true, s.day, s.count}
}

// trusts takes an answer's readings, and reports whether the store can be relied on.
func (s *storeCheck) trusts(o checkOrder, readings []reading) bool {
	const tolerated = 1
	if !o.made {
		return s.losses <= tolerated
	}
	added, reread := readings[len(readings)-2], readings[len(readings)-1]
	switch {
	case added.full || o.day != s.day:
	case reread.count < max(added.count, 1):
		s.losses, s.proven = tolerated+1, false
	case added.count <= o.known:
		// Calls that were on their way together have all met the same loss.
		if o.known <= s.count {
			s.losses++
		}
		s.count, s.proven = added.count, false
	default:
		s.count = max(s.count, added.count)
		if o.known > 0 {
			s.losses, s.proven = 0, true
		}
	}
	return s.losses <= tolerated
}
