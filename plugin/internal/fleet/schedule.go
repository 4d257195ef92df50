package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// watch is a lease that this worker must come back to.
type watch struct {
	id state.ID
	// From the time at which item is due, the lease may join any batch. At deadline it gets an RPC of its own.
	item     heap.Item[*watch]
	deadline time.Duration
	ready    bool
	reporter Reporter // may be nil
}

// scheduled is false while the lease's order is in flight.
func (w *watch) scheduled() bool { return w.ready || w.item.Queued() }

// schedule orders a worker's watches.
type schedule struct {
	watches map[state.ID]*watch
	later   heap.Heap[*watch]
	// ready may join the next batch. readyBy is no later than any of their deadlines.
	ready   []*watch
	readyBy time.Duration
}

// set never postpones a watch. One that comes up too early is scheduled again.
func (s *schedule) set(w *watch, earliest, deadline time.Duration) {
	switch {
	case w.ready:
		s.readyBy = min(s.readyBy, deadline)
	case w.item.Queued():
		w.deadline = min(w.deadline, deadline)
		if earliest < w.item.Due() {
			s.later.Set(&w.item, earliest)
		}
	default:
		w.item.Value, w.deadline = w, deadline
		s.later.Set(&w.item, earliest)
	}
}

// advance readies the watches that are due, or as many as one tick has time for.
func (s *schedule) advance(now time.Duration) {
	for range 4 * maxVisits {
		item := s.later.First(now)
		if item == nil {
			return
		}
		s.later.Remove(item)
		w := item.Value
		w.ready = true
		s.ready, s.readyBy = append(s.ready, w), min(s.readyBy, w.deadline)
	}
}

// pop takes the ready watch that has waited longest, or returns nil.
func (s *schedule) pop() *watch {
	if len(s.ready) == 0 {
		return nil
	}
	w := s.ready[0]
	s.ready[0], s.ready, w.ready = nil, s.ready[1:], false
	if len(s.ready) == 0 {
		s.readyBy = never
	}
	return w
}

// next returns when the schedule next needs a tick.
func (s *schedule) next() time.Duration { return min(s.readyBy, s.later.NextOr(never)) }
