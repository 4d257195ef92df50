package gate

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// Bounds limit what one worker holds.
type Bounds struct {
	Calls int
	Bytes int64
}

// Queue is all the calls that wait on one worker. Each is in the waitQueue of the gate that holds it longest.
type Queue struct {
	// Crowded, if set, can declare the queue full for a call before its bounds are reached.
	Crowded func(t *Ticket, now time.Duration) bool

	bounds    Bounds
	space     *state.Space
	boards    boards
	startTags *state.Table
	bookings  *state.Table

	queues map[state.ID]*waitQueue
	// schedule has the same wait queues, by when each next needs a tick.
	schedule heap.Heap[*waitQueue]
	calls    int
	bytes    int64
}

// NewQueue returns an empty queue.
func NewQueue(space *state.Space, bounds Bounds) *Queue {
	const rows, capacity = 4096, 16384
	return &Queue{
		bounds:    bounds,
		space:     space,
		boards:    boards{table: space.Table("boards", rows, capacity)},
		startTags: space.Table("turns", rows, capacity),
		bookings:  space.Table("appointments", rows, capacity),
		queues:    map[state.ID]*waitQueue{},
	}
}

// Len returns how many calls wait.
func (q *Queue) Len() int { return q.calls }

// Admit takes a new call through all its gates, or through none. A held call's
// final decision comes from Tick.
func (q *Queue) Admit(t *Ticket, now time.Duration) Decision {
	d := q.try(t, heedAdvice, now)
	if d.Outcome == Hold && !q.join(t, &d, now) {
		d.QueueFull = true
		return q.dismiss(t, d, now)
	}
	return d
}

// Preview returns what Admit would decide if the queue had room, and takes nothing.
func (q *Queue) Preview(t *Ticket, now time.Duration) Decision { return q.decide(t, heedAdvice, now) }

// dismiss gives the final decision on a call that cannot wait any longer.
func (q *Queue) dismiss(t *Ticket, d Decision, now time.Duration) Decision {
	full := d.QueueFull
	if d.Outlook.Advisory {
		d = q.try(t, ignoreAdvice, now)
	}
	if d.Outcome != Pass {
		d.Outcome, d.QueueFull = Refuse, full
	}
	return d
}

// join puts a call in the wait queue that a decision names, and reports whether there was room.
// A call that waits already moves there, and always has room.
func (q *Queue) join(t *Ticket, d *Decision, now time.Duration) bool {
	o, board := &d.Outlook, q.boards.read(d.Outlook.QueueID, now)
	r, tagID := q.rank(t, o.QueueID, board.boardHeader, d.overtakes, now)
	if t.queue == nil && !q.makeRoom(t, o.QueueID, r, now) {
		return false
	}
	refillTime := max(o.RefillTime, time.Microsecond)
	var next nextStartTags
	state.Change(q.startTags, tagID, now, &next, func() time.Duration {
		next.take(&t.standing, r.startTag, refillTime)
		return now + o.MaxHold
	})
	q.Leave(t, now)
	w := q.queues[o.QueueID]
	if w == nil {
		w = newWaitQueue(o.QueueID)
		q.queues[o.QueueID] = w
	}
	t.gate, t.rank, t.deadline, t.refillTime = d.Gate, r, t.holdUntil(o), w.unscaled(refillTime)
	w.add(t)
	q.calls, q.bytes = q.calls+1, q.bytes+t.standing.Bytes
	if w.tickets[0] == t {
		w.lookAt = now + q.pollInterval(o)
	}
	q.reschedule(w)
	q.publish(w, nil, now)
	return true
}

// displaced is the deadline of a call that has lost its place in a full queue.
const displaced time.Duration = -1

// makeRoom reports whether t may join. In a full queue it displaces the last call of the
// longest wait queue if that call ranks lower, so that one busy tenant cannot keep the
// others out. The displaced call is refused at the next tick.
func (q *Queue) makeRoom(t *Ticket, id state.ID, r rank, now time.Duration) bool {
	fits := func(eighths int) bool {
		return (q.calls+1)*8 <= q.bounds.Calls*eighths && (q.bytes+t.standing.Bytes)*8 <= q.bounds.Bytes*int64(eighths)
	}
	if fits(8) && (q.Crowded == nil || !q.Crowded(t, now)) {
		return true
	}
	// Displaced calls stay until the tick, in an extra eighth of the bounds.
	if !fits(9) || len(q.queues) == 0 {
		return false
	}
	longest := slices.MaxFunc(q.schedule.Items(), func(a, b *heap.Item[*waitQueue]) int {
		return len(a.Value.tickets) - len(b.Value.tickets)
	}).Value
	for _, last := range slices.Backward(longest.tickets) {
		if last.deadline == displaced {
			continue
		}
		own := q.queues[id]
		ranksLower := r.before(last.rank)
		if own != longest {
			ranksLower = r.priority >= last.rank.priority && (own == nil || len(own.tickets)+1 < len(longest.tickets))
		}
		if !ranksLower || last.standing.Bytes*2 < t.standing.Bytes {
			break
		}
		last.deadline, longest.deadline = displaced, now
		q.reschedule(longest)
		return true
	}
	return false
}

// Leave frees a call's place, if it has one.
func (q *Queue) Leave(t *Ticket, now time.Duration) {
	if t.queue != nil {
		q.remove(t, nil, now)
	}
}

// remove takes t out of its wait queue. served is t if it has passed, or else nil.
func (q *Queue) remove(t, served *Ticket, now time.Duration) {
	w := t.queue
	if w.tickets[0] == t {
		w.lookAt = now
		q.reschedule(w)
	}
	w.remove(t)
	q.calls, q.bytes = q.calls-1, q.bytes-t.standing.Bytes
	q.publish(w, served, now)
	if len(w.tickets) == 0 {
		delete(q.queues, w.id)
		q.schedule.Remove(&w.scheduled)
	}
}

// reschedule must follow each change of a wait queue's lookAt or deadline.
func (q *Queue) reschedule(w *waitQueue) { q.schedule.Set(&w.scheduled, min(w.lookAt, w.deadline)) }
