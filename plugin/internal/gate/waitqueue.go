package gate

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// rank orders waiting calls, across workers too: by priority, then fairly among
// tenants, then by arrival. precedence is 1 for a call that has overtaken the line.
type rank struct {
	priority, precedence int32
	// startTag is a start tag of fair queueing: each of a tenant's waiting calls
	// pushes its next one back by that call's span.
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

// waitQueue is this worker's part of the calls that wait at one obstacle.
type waitQueue struct {
	id      state.ID
	slot    int           // in the agenda
	tickets []*Ticket     // in rank order
	total   time.Duration // the sum of their spans
	// drift is how the spans have changed since their calls joined, as they do when
	// pacing learns the rate.
	drift     float64
	sampledAt time.Duration
	due       time.Duration // when to try the head again
	deadline  time.Duration // no later than the earliest of the tickets'
	postedAt  time.Duration // when the other workers were last told
	// largest is the longest span for which the line has had no room of late.
	largest, largestUntil time.Duration
}

// place returns where a call of the given rank belongs, and the refill time
// that the calls before it need. It works from the back, where most calls join.
func (l *waitQueue) place(r rank) (index int, ahead time.Duration) {
	index, ahead = len(l.tickets), l.total
	for index > 0 && r.before(l.tickets[index-1].rank) {
		index--
		ahead -= l.tickets[index].refillTime
	}
	return index, l.scaled(ahead)
}

func (l *waitQueue) scaled(span time.Duration) time.Duration {
	return time.Duration(float64(span) * l.drift)
}

// unscaled turns a span as it is now into the measure that the line's older ones are in.
func (l *waitQueue) unscaled(span time.Duration) time.Duration {
	return max(time.Duration(float64(span)/l.drift), 1)
}

// resample measures the drift on a few of the calls, if the head's span suggests that it has changed.
func (l *waitQueue) resample(headSpan, now time.Duration) {
	const samples, interval = 16, 100 * time.Millisecond
	expected := l.scaled(l.tickets[0].refillTime)
	if (headSpan-expected).Abs() <= expected/8 || now-l.sampledAt < interval {
		return
	}
	l.sampledAt = now
	var before, after float64
	for i := 0; i < len(l.tickets); i += 1 + len(l.tickets)/samples {
		t := l.tickets[i]
		if o := t.gate.Look(now); o.QueueID == l.id && o.RefillTime > 0 {
			before, after = before+float64(t.refillTime), after+float64(o.RefillTime)
		}
	}
	if before > 0 {
		l.drift = after / before
	}
}

func (l *waitQueue) add(t *Ticket) {
	index, _ := l.place(t.rank)
	l.tickets = slices.Insert(l.tickets, index, t)
	l.total += t.refillTime
	l.deadline = min(l.deadline, t.deadline)
	t.queue = l
}

func (l *waitQueue) remove(t *Ticket) {
	if index := slices.Index(l.tickets, t); index == 0 {
		l.tickets[0], l.tickets = nil, l.tickets[1:]
	} else {
		l.tickets = slices.Delete(l.tickets, index, index+1)
	}
	l.total -= t.refillTime
	t.queue = nil
}

// post sums up one worker's part of a line for the others.
type post struct {
	worker       uint64
	until        time.Duration // a dead worker's post lapses
	head, tail   rank
	first, total time.Duration // the head's span, and all calls'
}

// ahead estimates the refill time of the posted calls that go before rank r,
// taking their turns to be spread evenly from head to tail.
func (p *post) ahead(r rank) time.Duration {
	switch {
	case !p.head.before(r):
		return 0
	case p.tail.before(r):
		return p.total
	case p.head.startTag < r.startTag && r.startTag < p.tail.startTag:
		share := float64(r.startTag-p.head.startTag) / float64(p.tail.startTag-p.head.startTag)
		return max(p.first, time.Duration(share*float64(p.total)))
	}
	return p.first
}

// board is what workers share about a line.
type board struct {
	boardHeader
	posts []post
}

type boardHeader struct {
	// opened tells one busy spell from the next, so that old turns are forgotten.
	opened time.Duration
	// clock is the virtual time of fair queueing: the turn of a tenant with nobody waiting.
	clock time.Duration
}

func (b *board) decode(stored []byte, now time.Duration) {
	state.Decode(&b.boardHeader, stored)
	b.posts = state.DecodeList(b.posts, stored[min(len(stored), len(state.Bytes(&b.boardHeader))):])
	b.posts = slices.DeleteFunc(b.posts, func(p post) bool { return p.until <= now })
	if len(b.posts) == 0 {
		b.boardHeader = boardHeader{opened: now}
	}
}

func (b *board) encode(buffer []byte) []byte {
	return append(append(buffer[:0], state.Bytes(&b.boardHeader)...), state.ListBytes(b.posts)...)
}
