package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

const (
	// Room can appear at any time, from a refund or an answer on another worker. So the first
	// call of a wait queue looks again within these bounds, more often as its time comes near.
	minPoll, maxPoll = 10 * time.Millisecond, 200 * time.Millisecond
	// maxSteps bounds the work of one tick.
	maxSteps = 32
)

// Tick decides up to limit waiting calls, and hands each to done.
func (q *Queue) Tick(now time.Duration, limit int, done func(*Ticket, Decision)) {
	for steps := 0; limit > 0 && steps < maxSteps; steps++ {
		due := q.schedule.First(now)
		if due == nil {
			return
		}
		if t, d := q.step(due.Value, now); t != nil {
			limit--
			done(t, d)
		}
	}
}

// Next returns when Tick next has work, or bucket.Forever.
func (q *Queue) Next() time.Duration { return q.schedule.NextOr(bucket.Forever) }

// Nudge tells the queue that room may have appeared for the calls in a wait queue.
func (q *Queue) Nudge(id state.ID, now time.Duration) {
	if w := q.queues[id]; w != nil {
		w.lookAt = min(w.lookAt, now)
		q.reschedule(w)
	}
}

// step does one piece of a wait queue's work, and returns the call that it decided, if any.
func (q *Queue) step(w *waitQueue, now time.Duration) (*Ticket, Decision) {
	head := w.tickets[0]
	if w.lookAt > now && head.deadline > now {
		return q.expire(w, now)
	}
	d := q.try(head, heedAdvice, now)
	switch {
	case d.Outcome == Pass:
		q.remove(head, head, now)
		return head, d
	case d.Outcome == Refuse || head.deadline == displaced:
		d.QueueFull = head.deadline == displaced
		q.Leave(head, now)
		return head, q.dismiss(head, d, now)
	case d.Outlook.QueueID != w.id: // another gate now holds it longer
		q.join(head, &d, now)
	default:
		head.deadline = head.holdUntil(&d.Outlook)
		w.resample(d.Outlook.RefillTime, now)
		w.lookAt = now + q.pollInterval(&d.Outlook)
		q.reschedule(w)
		if now-w.publishedAt > summaryLife/4 {
			q.publish(w, nil, now)
		}
	}
	return nil, d
}

// expire decides one call behind the first whose time is up.
func (q *Queue) expire(w *waitQueue, now time.Duration) (*Ticket, Decision) {
	earliest := bucket.Forever
	for _, t := range w.tickets {
		if t.deadline > now {
			earliest = min(earliest, t.deadline)
			continue
		}
		q.Leave(t, now)
		d := q.try(t, heedAdvice, now)
		if d.Outcome != Pass {
			d.QueueFull = t.deadline == displaced
			d = q.dismiss(t, d, now)
		}
		return t, d
	}
	w.deadline = earliest
	q.reschedule(w)
	return nil, Decision{}
}

// pollInterval returns how long a first call with this outlook waits before it looks again.
func (q *Queue) pollInterval(o *Outlook) time.Duration {
	// Many wait queues poll more slowly, so that polling takes a bounded share of the worker.
	poll := max(minPoll, time.Duration(len(q.queues))*200*time.Microsecond)
	if !o.Guess {
		poll = max(poll, o.Wait/8)
	}
	return min(max(o.Wait, time.Millisecond), poll, maxPoll)
}
