package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

const (
	// Room can appear at any time, from a refund or an answer on another worker,
	// so a waiting head looks again within these bounds: often when it is close.
	minPoll, maxPoll = 10 * time.Millisecond, 200 * time.Millisecond
	// maxLooks bounds the work of one tick.
	maxLooks = 32
)

// Tick decides up to limit waiting calls, and hands each to done.
func (q *Queue) Tick(now time.Duration, limit int, done func(*Ticket, Decision)) {
	for looks := 0; limit > 0 && looks < maxLooks && len(q.schedule) > 0; looks++ {
		l := q.schedule[0]
		if l.next() > now {
			return
		}
		if t, d := q.step(l, now); t != nil {
			limit--
			done(t, d)
		}
	}
}

// Next returns when Tick next has work, or bucket.Forever.
func (q *Queue) Next() time.Duration {
	if len(q.schedule) == 0 {
		return bucket.Forever
	}
	return q.schedule[0].next()
}

// Nudge tells the queue that room may have appeared in a line, and reports whether anyone waits there.
func (q *Queue) Nudge(id state.ID, now time.Duration) bool {
	l := q.queues[id]
	if l != nil {
		l.due = min(l.due, now)
		q.schedule.reschedule(l)
	}
	return l != nil
}

// step does one piece of a line's work, and returns the call that it decided, if any.
func (q *Queue) step(l *waitQueue, now time.Duration) (*Ticket, Decision) {
	head := l.tickets[0]
	if l.due > now && head.deadline > now {
		return q.expire(l, now)
	}
	d := q.try(head, now)
	switch {
	case d.Outcome == Pass:
		q.remove(head, now, head)
	case d.Outcome == Refuse || head.deadline == displaced:
		d.QueueFull = head.deadline == displaced
		q.Leave(head, now)
		d = q.dismiss(head, d, now)
	case d.Outlook.QueueID != l.id:
		q.join(head, &d, now)
		return nil, d
	default:
		head.deadline = head.holdUntil(&d.Outlook)
		l.resample(d.Outlook.RefillTime, now)
		l.due = now + q.pause(&d.Outlook)
		q.schedule.reschedule(l)
		if now-l.postedAt > postLife/4 {
			q.publish(l, now, nil)
		}
		return nil, d
	}
	return head, d
}

// expire decides one call behind the head whose time is up.
func (q *Queue) expire(l *waitQueue, now time.Duration) (*Ticket, Decision) {
	earliest := bucket.Forever
	for _, t := range l.tickets {
		if t.deadline > now {
			earliest = min(earliest, t.deadline)
			continue
		}
		q.Leave(t, now)
		d := q.try(t, now)
		if d.Outcome != Pass {
			d.QueueFull = t.deadline == displaced
			d = q.dismiss(t, d, now)
		}
		return t, d
	}
	l.deadline = earliest
	q.schedule.reschedule(l)
	return nil, Decision{}
}

// pause returns how long a head with this outlook rests before it looks again.
func (q *Queue) pause(o *Outlook) time.Duration {
	// Many lines poll more slowly, so that polling takes a bounded share of the worker.
	crowd := time.Duration(len(q.schedule)) * 200 * time.Microsecond
	poll := min(max(o.Wait/8, minPoll, crowd), maxPoll)
	if o.Guess {
		poll = min(max(minPoll, crowd), maxPoll)
	}
	return min(max(o.Wait, time.Millisecond), poll)
}
