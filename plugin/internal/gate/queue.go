package gate

import (
	"container/heap"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

const (
	// postLife is how long other workers give way to a post that is not renewed.
	postLife = time.Second
	// maxRaces bounds how often a call that loses its room to another worker looks again.
	maxRaces = 16
)

// Bounds limit what one worker holds.
type Bounds struct {
	Calls int
	Bytes int64
}

// Queue is one worker's waiting calls.
type Queue struct {
	// Crowded, if set, can declare the queue full before its bounds are reached.
	Crowded func(now time.Duration) bool

	bounds    Bounds
	space     *state.Space
	boards    *state.Table
	startTags *state.Table // each tenant's next turn in a line
	books     *state.Table // appointments

	queues   map[state.ID]*waitQueue
	schedule schedule // the same lines
	calls    int
	bytes    int64

	board  board
	buffer []byte
}

// NewQueue returns an empty queue.
func NewQueue(space *state.Space, bounds Bounds) *Queue {
	const rows, capacity = 4096, 16384
	return &Queue{
		bounds:    bounds,
		space:     space,
		boards:    space.Table("lines", rows, capacity),
		startTags: space.Table("turns", rows, capacity),
		books:     space.Table("appointments", rows, capacity),
		queues:    map[state.ID]*waitQueue{},
	}
}

// Len returns how many calls wait.
func (q *Queue) Len() int { return q.calls }

// Admit takes a new call through all its gates, or through none. A held call's
// final decision comes from Tick.
func (q *Queue) Admit(t *Ticket, now time.Duration) Decision {
	d := q.try(t, now)
	if d.Outcome == Hold {
		q.join(t, &d, now)
	}
	if d.QueueFull {
		return q.dismiss(t, d, now)
	}
	return d
}

// dismiss gives the final decision on a call that has no place in a line.
func (q *Queue) dismiss(t *Ticket, d Decision, now time.Duration) Decision {
	full := d.QueueFull
	if d.Outlook.Advisory {
		t.hurried = true
		d = q.try(t, now)
	}
	if d.Outcome != Pass {
		d.Outcome, d.QueueFull = Refuse, full
	}
	return d
}

// try passes a call if it can, and otherwise says whether it may wait.
func (q *Queue) try(t *Ticket, now time.Duration) Decision {
	for range maxRaces {
		if d := q.survey(t, now); d.Outcome != Pass || takeAll(t.Gates, now) {
			return d
		}
	}
	// Room keeps appearing and going to others: there is none to speak of.
	d := Decision{Outcome: Refuse, Gate: t.Gates[0], Outlook: t.Gates[0].Look(now)}
	d.Outlook.Wait = max(d.Outlook.RefillTime, time.Millisecond)
	return d
}

func takeAll(gates []Gate, now time.Duration) bool {
	for i, g := range gates {
		if !g.Take(now) {
			for _, taken := range gates[:i] {
				taken.Undo(now)
			}
			return false
		}
	}
	return true
}

// survey looks at every gate. The call is refused if any gate refuses it, and
// the gate that binds is the one with the longest wait.
func (q *Queue) survey(t *Ticket, now time.Duration) Decision {
	var d Decision
	for _, g := range t.Gates {
		o := g.Look(now)
		if o.Hopeless() {
			return Decision{Outcome: Refuse, Gate: g, Outlook: o}
		}
		if o.MaxHold > 0 {
			o.Wait += q.place(t, &o, now)
		}
		if o.Wait <= 0 || o.Advisory && t.hurried {
			continue
		}
		outcome := Hold
		if left := t.holdUntil(&o) - now; left <= 0 || !o.Guess && (o.Wait > left || q.keptForLarger(t, &o, now)) {
			if o.Advisory {
				continue
			}
			outcome = Refuse
			q.noteTurnedAway(t, &o, now)
		}
		if d.Gate == nil || o.Wait > d.Outlook.Wait {
			d.Gate, d.Outlook = g, o
		}
		d.Outcome = max(d.Outcome, outcome)
	}
	return d
}

// keptForLarger reports whether the end of a line is closed to a newcomer. A full line
// would otherwise give each place that comes free to a small call, and never fit a large one.
func (q *Queue) keptForLarger(t *Ticket, o *Outlook, now time.Duration) bool {
	l := q.queues[o.QueueID]
	return l != nil && t.queue == nil && now < l.largestUntil && o.Wait-o.RefillTime+l.largest > o.MaxHold
}

func (q *Queue) noteTurnedAway(t *Ticket, o *Outlook, now time.Duration) {
	if l := q.queues[o.QueueID]; l != nil && t.queue == nil && o.Overtake == 0 && o.Wait > o.MaxHold && o.RefillTime <= o.MaxHold/2 &&
		(o.RefillTime >= l.largest || now >= l.largestUntil) {
		l.largest, l.largestUntil = o.RefillTime, now+4*o.MaxHold
	}
}

func (t *Ticket) holdUntil(o *Outlook) time.Duration {
	if o.MaxHold == 0 {
		return t.Arrived
	}
	return t.Arrived + min(o.MaxHold, t.stand().Patience)
}

// place decides whether t overtakes the line at a gate, and returns the refill time needed by the calls before it.
func (q *Queue) place(t *Ticket, o *Outlook, now time.Duration) time.Duration {
	if o.Overtake > 0 && t.queue == nil {
		o.overtakes = true
		if ahead := q.ahead(t, o, now); o.Wait+ahead <= o.Overtake {
			return ahead
		}
		o.overtakes = false
	}
	return q.ahead(t, o, now)
}

// ahead returns the refill time needed by the calls that go before t at a gate.
func (q *Queue) ahead(t *Ticket, o *Outlook, now time.Duration) time.Duration {
	stored := q.boards.Read(o.QueueID, now)
	if stored == nil {
		return 0
	}
	q.board.decode(stored, now)
	if len(q.board.posts) == 0 {
		return 0
	}
	if t.queue != nil && t.queue.id == o.QueueID {
		return q.headsAhead(t)
	}
	r := q.rank(t, o, now)
	var ahead time.Duration
	if l := q.queues[o.QueueID]; l != nil {
		_, ahead = l.place(r)
	}
	for i := range q.board.posts {
		if p := &q.board.posts[i]; p.worker != q.space.Worker {
			ahead += p.ahead(r)
		}
	}
	return ahead
}

// headsAhead is ahead for the head of this worker's line. It leaves room only
// for the other workers' heads: taking strict turns would cost a tick a call.
func (q *Queue) headsAhead(t *Ticket) time.Duration {
	var ahead time.Duration
	for i := range q.board.posts {
		if p := &q.board.posts[i]; p.worker != q.space.Worker && p.head.before(t.rank) {
			ahead += p.first
		}
	}
	return ahead
}

// join puts a call in the line of the gate that binds it, or turns the decision into a refusal.
func (q *Queue) join(t *Ticket, d *Decision, now time.Duration) {
	o := &d.Outlook
	q.board.decode(q.boards.Read(o.QueueID, now), now)
	r, moving := q.rank(t, o, now), t.queue != nil
	if !moving && !q.makeRoom(t, o.QueueID, r, now) {
		d.Outcome, d.QueueFull = Refuse, true
		return
	}
	span := max(o.RefillTime, time.Microsecond)
	var next nextStartTags
	state.Change(q.startTags, q.startTagID(t, o, r), now, &next, func() time.Duration {
		next.take(&t.standing, r.startTag, span)
		return now + o.MaxHold
	})
	q.Leave(t, now)
	l := q.queues[o.QueueID]
	if l == nil {
		l = &waitQueue{id: o.QueueID, drift: 1, due: bucket.Forever, deadline: bucket.Forever}
		q.queues[o.QueueID] = l
		heap.Push(&q.schedule, l)
	}
	t.gate, t.rank, t.deadline, t.refillTime = d.Gate, r, t.holdUntil(o), l.unscaled(span)
	l.add(t)
	q.calls, q.bytes = q.calls+1, q.bytes+t.standing.Bytes
	if l.tickets[0] == t {
		l.due = now + q.pause(o)
	}
	q.schedule.reschedule(l)
	q.publish(l, now, nil)
}

// makeRoom reports whether t may join. In a full queue it displaces the last
// call of the longest line if that has a worse claim, so that one busy tenant
// cannot keep the others out. The displaced call is refused at the next tick.
func (q *Queue) makeRoom(t *Ticket, id state.ID, r rank, now time.Duration) bool {
	fits := func(share int) bool {
		return (q.calls+1)*8 <= q.bounds.Calls*share && (q.bytes+t.standing.Bytes)*8 <= q.bounds.Bytes*int64(share)
	}
	if fits(8) && (q.Crowded == nil || !q.Crowded(now)) {
		return true
	}
	// Displaced calls linger until the tick, in an extra eighth of the bounds.
	if !fits(9) || len(q.schedule) == 0 {
		return false
	}
	longest := slices.MaxFunc(q.schedule, func(a, b *waitQueue) int { return len(a.tickets) - len(b.tickets) })
	for _, last := range slices.Backward(longest.tickets) {
		if last.deadline == displaced {
			continue
		}
		own := q.queues[id]
		worse := r.before(last.rank)
		if own != longest {
			worse = r.priority >= last.rank.priority && (own == nil || len(own.tickets)+1 < len(longest.tickets))
		}
		if worse && last.standing.Bytes*2 >= t.standing.Bytes {
			last.deadline, longest.deadline = displaced, now
			q.schedule.reschedule(longest)
			return true
		}
		break
	}
	return false
}

// displaced is the deadline of a call that has lost its place in a full queue.
const displaced time.Duration = -1

// Leave frees a call's place, if it has one.
func (q *Queue) Leave(t *Ticket, now time.Duration) {
	if t.queue != nil {
		q.remove(t, now, nil)
	}
}

func (q *Queue) remove(t *Ticket, now time.Duration, served *Ticket) {
	l := t.queue
	if l.tickets[0] == t {
		l.due = now
		q.schedule.reschedule(l)
	}
	l.remove(t)
	q.calls, q.bytes = q.calls-1, q.bytes-t.standing.Bytes
	q.publish(l, now, served)
	if len(l.tickets) == 0 {
		delete(q.queues, l.id)
		heap.Remove(&q.schedule, l.slot)
	}
}

// publish tells the other workers how a line stands, and moves its clock past a served call.
func (q *Queue) publish(l *waitQueue, now time.Duration, served *Ticket) {
	l.postedAt = now
	q.boards.Update(l.id, now, func(old []byte) ([]byte, time.Duration) {
		b := &q.board
		b.decode(old, now)
		b.posts = slices.DeleteFunc(b.posts, func(p post) bool { return p.worker == q.space.Worker })
		if served != nil {
			// The small step keeps a stream of new tenants from starving the old.
			b.clock = max(b.clock, served.rank.startTag) + l.scaled(served.refillTime)/time.Duration(len(l.tickets)+2)
		}
		if len(l.tickets) > 0 {
			head, tail := l.tickets[0], l.tickets[len(l.tickets)-1]
			b.posts = append(b.posts, post{q.space.Worker, now + postLife, head.rank, tail.rank, l.scaled(head.refillTime), l.scaled(l.total)})
		}
		q.buffer = b.encode(q.buffer)
		return q.buffer, now + postLife
	})
}
