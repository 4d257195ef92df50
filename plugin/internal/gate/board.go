package gate

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// summaryLife is how long other workers give way to a summary that is not renewed, as a dead worker's is not.
const summaryLife = time.Second

// board is what workers share about one wait queue, of which each has its own part.
type board struct {
	boardHeader
	summaries []summary
}

type boardHeader struct {
	// opened is when the wait queue last stopped being empty. Start tags from before then are forgotten.
	opened time.Duration
	// clock is the virtual time of fair queueing: the start tag of a tenant with no call waiting.
	clock time.Duration
}

// summary describes one worker's part of a wait queue to the others.
type summary struct {
	worker     uint64
	until      time.Duration
	head, tail rank
	// These are the refill times of the first call, and of all the calls.
	first, total time.Duration
	calls        int64
}

// callsBefore estimates the refill time of other workers' calls that rank before r.
// It takes each worker's start tags to be spread evenly from head to tail.
func (b *board) callsBefore(r rank, worker uint64) (ahead time.Duration) {
	for i := range b.summaries {
		switch s := &b.summaries[i]; {
		case s.worker == worker || !s.head.before(r):
		case s.tail.before(r):
			ahead += s.total
		case s.head.startTag < r.startTag && r.startTag < s.tail.startTag:
			share := float64(r.startTag-s.head.startTag) / float64(s.tail.startTag-s.head.startTag)
			ahead += max(s.first, time.Duration(share*float64(s.total)))
		default:
			ahead += s.first
		}
	}
	return ahead
}

// headsBefore is callsBefore for a call that is first on its own worker. It leaves room
// only for the other workers' first calls, since keeping strict order would cost a tick a call.
func (b *board) headsBefore(r rank, worker uint64) (ahead time.Duration) {
	for i := range b.summaries {
		if s := &b.summaries[i]; s.worker != worker && s.head.before(r) {
			ahead += s.first
		}
	}
	return ahead
}

// boards is the table of boards. A board that it returns is valid until its next use.
type boards struct {
	table *state.Table
	// These are only memory to reuse.
	summaries []summary
	encoded   []byte
}

func (t *boards) read(id state.ID, now time.Duration) board {
	return t.decode(t.table.Read(id, now), now)
}

func (t *boards) decode(stored []byte, now time.Duration) (b board) {
	t.summaries = state.DecodeList(t.summaries, state.Decode(&b.boardHeader, stored))
	b.summaries = slices.DeleteFunc(t.summaries, func(s summary) bool { return s.until <= now })
	if len(b.summaries) == 0 {
		b.boardHeader = boardHeader{opened: now}
	}
	return b
}

// Waiting returns how many calls are in a wait queue on all workers, as they last said.
func (q *Queue) Waiting(id state.ID, now time.Duration) (calls int64) {
	for _, s := range q.boards.read(id, now).summaries {
		calls += s.calls
	}
	return calls
}

// publish tells the other workers how a wait queue stands, and moves its clock past a call that was served.
func (q *Queue) publish(w *waitQueue, served *Ticket, now time.Duration) {
	t, worker := &q.boards, q.space.Worker
	w.publishedAt = now
	t.table.Update(w.id, now, func(old []byte) ([]byte, time.Duration) {
		b := t.decode(old, now)
		b.summaries = slices.DeleteFunc(b.summaries, func(s summary) bool { return s.worker == worker })
		if served != nil {
			// The small step keeps a stream of new tenants from starving the old.
			b.clock = max(b.clock, served.rank.startTag) + w.scaled(served.refillTime)/time.Duration(len(w.tickets)+2)
		}
		t.encoded = append(append(t.encoded[:0], state.Bytes(&b.boardHeader)...), state.ListBytes(b.summaries)...)
		if len(w.tickets) > 0 {
			head, tail := w.tickets[0], w.tickets[len(w.tickets)-1]
			own := summary{worker, now + summaryLife, head.rank, tail.rank, w.scaled(head.refillTime), w.scaled(w.total), int64(len(w.tickets))}
			t.encoded = append(t.encoded, state.Bytes(&own)...)
		}
		return t.encoded, now + summaryLife
	})
}
