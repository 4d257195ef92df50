package gate

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// waitQueue is this worker's part of the calls that wait for one thing, such as one tenant's bucket.
type waitQueue struct {
	id      state.ID
	tickets []*Ticket     // in rank order
	total   time.Duration // the sum of their refill times
	// drift is the factor by which refill times have changed since the calls joined, as they do when
	// pacing learns the rate. It was last measured at sampledAt.
	drift     float64
	sampledAt time.Duration

	lookAt      time.Duration // when to try the first call again
	deadline    time.Duration // no later than the earliest of the tickets'
	scheduled   heap.Item[*waitQueue]
	publishedAt time.Duration

	// largestRefused is the refill time of the largest call that was lately refused for too long a wait.
	largestRefused, largestUntil time.Duration
}

func newWaitQueue(id state.ID) *waitQueue {
	w := &waitQueue{id: id, drift: 1, lookAt: bucket.Forever, deadline: bucket.Forever}
	w.scheduled.Value = w
	return w
}

// place returns where a call of the given rank belongs, and the refill time
// that the calls before it need. It works from the back, where most calls join.
func (w *waitQueue) place(r rank) (index int, ahead time.Duration) {
	index, ahead = len(w.tickets), w.total
	for index > 0 && r.before(w.tickets[index-1].rank) {
		index--
		ahead -= w.tickets[index].refillTime
	}
	return index, w.scaled(ahead)
}

func (w *waitQueue) add(t *Ticket) {
	index, _ := w.place(t.rank)
	w.tickets = slices.Insert(w.tickets, index, t)
	w.total += t.refillTime
	w.deadline = min(w.deadline, t.deadline)
	t.queue = w
}

func (w *waitQueue) remove(t *Ticket) {
	if index := slices.Index(w.tickets, t); index == 0 {
		w.tickets[0], w.tickets = nil, w.tickets[1:]
	} else {
		w.tickets = slices.Delete(w.tickets, index, index+1)
	}
	w.total -= t.refillTime
	t.queue = nil
}

// scaled turns a ticket's refill time into what it is now, and unscaled does the reverse.
func (w *waitQueue) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) * w.drift) }

func (w *waitQueue) unscaled(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)/w.drift), 1)
}

// resample measures the drift on a few of the calls, if the first call's present refill time suggests that it has changed.
func (w *waitQueue) resample(first, now time.Duration) {
	const samples, interval = 16, 100 * time.Millisecond
	expected := w.scaled(w.tickets[0].refillTime)
	if (first-expected).Abs() <= expected/8 || now-w.sampledAt < interval {
		return
	}
	w.sampledAt = now
	var before, after float64
	for i := 0; i < len(w.tickets); i += 1 + len(w.tickets)/samples {
		t := w.tickets[i]
		if o := t.gate.Look(now); o.QueueID == w.id && o.RefillTime > 0 {
			before, after = before+float64(t.refillTime), after+float64(o.RefillTime)
		}
	}
	if before > 0 {
		w.drift = after / before
	}
}

// Suppose that calls may wait 10 s, and the queue holds 9 s of them. A call that needs 1 s fits, and one that
// needs 4 s does not. Small calls would take every second that came free, and the large one would never get in.
// So once a large call has been refused, a new call joins only if that large one could have joined in its place.

func (w *waitQueue) noteRefused(o *Outlook, now time.Duration) {
	couldEverFit := o.RefillTime <= o.MaxHold/2
	if o.Overtake == 0 && o.Wait > o.MaxHold && couldEverFit && (o.RefillTime >= w.largestRefused || now >= w.largestUntil) {
		w.largestRefused, w.largestUntil = o.RefillTime, now+4*o.MaxHold
	}
}

func (w *waitQueue) leavesRoomForLarger(o *Outlook, now time.Duration) bool {
	return now >= w.largestUntil || o.Wait-o.RefillTime+w.largestRefused <= o.MaxHold
}
