package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// rank returns the place that t would get in the line whose board was last read.
func (q *Queue) rank(t *Ticket, o *Outlook, now time.Duration) rank {
	s := t.stand()
	r := rank{priority: int32(min(max(s.Priority, -1<<30), 1<<30)), arrived: t.Arrived}
	if o.overtakes {
		r.precedence = 1
	}
	var next nextStartTags
	state.Load(q.startTags, q.startTagID(t, o, r), now, &next)
	r.startTag = q.board.clock
	if t.queue == nil { // one that moves has served its time in another line
		r.startTag = max(r.startTag, next.of(s))
	}
	return r
}

// nextStartTags is when a tenant's next call is due. Its retries start from the front, and
// push its newcomers back, so they go first without taking from other tenants.
type nextStartTags struct{ newcomer, retry time.Duration }

func (next *nextStartTags) of(s *Standing) time.Duration {
	if s.Attempt > 0 {
		return next.retry
	}
	return next.newcomer
}

func (next *nextStartTags) take(s *Standing, turn, span time.Duration) {
	next.newcomer = max(next.newcomer, turn) + span
	if s.Attempt > 0 {
		next.retry = max(next.retry, turn) + span
	}
}

func (q *Queue) startTagID(t *Ticket, o *Outlook, r rank) state.ID {
	return q.space.Hash(o.QueueID).Number(int64(q.board.opened)).
		Number(int64(r.priority)).Number(int64(r.precedence)).Text(t.stand().Tenant).ID()
}
