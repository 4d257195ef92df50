package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/state"
)

// rank returns the place that t would get in the line whose board was last read.
func (q *Queue) rank(t *Ticket, o *Outlook, now time.Duration) rank {
	s := t.stand()
	r := rank{priority: int32(min(max(s.Priority, -1<<30), 1<<30)), arrived: t.Arrived}
	if o.overtakes {
		r.precedence = 1
	}
	var next turns
	state.Load(q.turns, q.turnID(t, o, r), now, &next)
	if r.turn = q.board.clock; t.line == nil { // one that moves has served its time in another line
		r.turn = max(r.turn, next.of(s))
	}
	return r
}

// turns is when a tenant's next call is due. Its retries start from the front, and
// push its newcomers back, so they go first without taking from other tenants.
type turns struct{ newcomer, retry time.Duration }

func (next *turns) of(s *Standing) time.Duration {
	if s.Attempt > 0 {
		return next.retry
	}
	return next.newcomer
}

func (next *turns) take(s *Standing, turn, span time.Duration) {
	next.newcomer = max(next.newcomer, turn) + span
	if s.Attempt > 0 {
		next.retry = max(next.retry, turn) + span
	}
}

func (q *Queue) turnID(t *Ticket, o *Outlook, r rank) state.ID {
	return q.space.Hash(o.Line).Number(int64(q.board.opened)).
		Number(int64(r.priority)).Number(int64(r.precedence)).Text(t.stand().Tenant).ID()
}
