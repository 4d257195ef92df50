package fleet

import (
	"strconv"
	"time"
)

// storeCheck tests that the service's store keeps what it is told. Now and then an RPC
// adds one to a counter of the year, and reads it again. The second reading must include
// the addition, and the first must include what earlier RPCs have seen.
type storeCheck struct {
	// Each day has its own counter, so that none fills. count is the last that was seen in it.
	day, count int64
	// losses counts the checks in a row that found less than that.
	losses int
	// proven means that the last check found the count of the one before.
	proven bool
	nextAt time.Duration
}

// sentCheck is an RPC's part in the check, which takes its last two counters.
type sentCheck struct {
	made bool
	// known is what the counter of that day had reached when the RPC was sent.
	day, known int64
}

const (
	checkInterval = 10 * time.Second
	// toleratedLosses allows for a restart of Redis, after which replicas restore the counts.
	toleratedLosses = 1
)

// addTo ends a request with a check, if one is due or forced.
func (s *storeCheck) addTo(r *request, m moment, force bool) sentCheck {
	if s.proven && !force && m.mono < s.nextAt {
		return sentCheck{}
	}
	if today := day.index(m.wall); today != s.day {
		s.day, s.count = today, 0
	}
	s.nextAt = m.mono + checkInterval
	name := strconv.AppendInt([]byte("check-"), s.day, 10)
	r.add(year, name, 1)
	r.add(year, name, 0)
	return sentCheck{true, s.day, s.count}
}

// record takes the outcome of a check from an answer's readings.
func (s *storeCheck) record(o sentCheck, readings []reading) {
	if !o.made {
		return
	}
	added, reread := readings[len(readings)-2], readings[len(readings)-1]
	switch {
	case added.full || o.day != s.day:
	case reread.count < max(added.count, 1):
		s.losses, s.proven = toleratedLosses+1, false
	case added.count <= o.known:
		// RPCs that were in flight together have all met the same loss.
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
}

func (s *storeCheck) trusted() bool { return s.losses <= toleratedLosses }
