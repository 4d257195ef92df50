package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// rank orders waiting calls, across workers too: by priority, then fairly among tenants, then by arrival.
type rank struct {
	// precedence is 1 for a call that overtakes the others of its priority.
	priority, precedence int32
	// startTag is as in start-time fair queueing. Each of a tenant's waiting calls moves the tag of its next
	// one on by that call's refill time, so a tenant with many calls takes turns with one that has few.
	startTag time.Duration
	arrived  time.Duration
}

func (r rank) before(other rank) bool {
	switch {
	case r.priority != other.priority:
		return r.priority > other.priority
	case r.precedence != other.precedence:
		return r.precedence > other.precedence
	case r.startTag != other.startTag:
		return r.startTag < other.startTag
	}
	return r.arrived < other.arrived
}

// rank returns the rank that t would get in a wait queue, and the ID of its tenant's nextStartTags there.
func (q *Queue) rank(t *Ticket, queueID state.ID, b boardHeader, overtakes bool, now time.Duration) (rank, state.ID) {
	s := t.getStanding()
	r := rank{priority: int32(min(max(s.Priority, -1<<30), 1<<30)), startTag: b.clock, arrived: t.Arrived}
	if overtakes {
		r.precedence = 1
	}
	id := q.space.Hash(queueID).Number(int64(b.opened)).Number(int64(r.priority)).Number(int64(r.precedence)).Text(s.Tenant).ID()
	if t.queue == nil { // one that moves here from another wait queue has waited its turn already
		var next nextStartTags
		state.Load(q.startTags, id, now, &next)
		r.startTag = max(r.startTag, next.of(s))
	}
	return r, id
}

// nextStartTags are the tags for a tenant's next calls. Its retries start from the front, and move
// its first tries back, so they go first without taking anything from other tenants.
type nextStartTags struct{ firstTry, retry time.Duration }

func (next *nextStartTags) of(s *Standing) time.Duration {
	if s.Attempt > 0 {
		return next.retry
	}
	return next.firstTry
}

func (next *nextStartTags) take(s *Standing, startTag, refillTime time.Duration) {
	next.firstTry = max(next.firstTry, startTag) + refillTime
	if s.Attempt > 0 {
		next.retry = max(next.retry, startTag) + refillTime
	}
}
