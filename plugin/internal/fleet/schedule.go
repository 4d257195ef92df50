package fleet

import (
	"container/heap"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// watch is a lease that this worker must come back to.
type watch struct {
	id state.ID
	// From at the lease can share any call to the service, and by by it needs one.
	at, by time.Duration
	// place is in the agenda's heap, or one of the values below.
	place int
	// report, if set, is told what a budget has spent.
	report Reporter
}

const placeReady, placeNone = -1, -2

// schedule orders a worker's watches.
type schedule struct {
	watches map[state.ID]*watch
	later   watchHeap
	// ready are those whose at has come, and readyBy is no later than any of their by.
	ready   []*watch
	readyBy time.Duration
}

// set never puts a watch off: one that proves early is scheduled again.
func (a *schedule) set(w *watch, at, by time.Duration) {
	switch w.place {
	case placeNone:
		w.at, w.by = at, by
		heap.Push(&a.later, w)
	case placeReady:
		a.readyBy = min(a.readyBy, by)
	default:
		w.by = min(w.by, by)
		if at < w.at {
			w.at = at
			heap.Fix(&a.later, w.place)
		}
	}
}

// advance readies the watches whose time has come, or as many as one tick has time for.
func (a *schedule) advance(now time.Duration) {
	for n := 0; n < 4*maxVisits && len(a.later) > 0 && a.later[0].at <= now; n++ {
		w := heap.Pop(&a.later).(*watch)
		w.place, a.ready, a.readyBy = placeReady, append(a.ready, w), min(a.readyBy, w.by)
	}
}

// pop takes the ready watch that has waited longest, or returns nil.
func (a *schedule) pop() *watch {
	if len(a.ready) == 0 {
		return nil
	}
	w := a.ready[0]
	a.ready[0], a.ready, w.place = nil, a.ready[1:], placeNone
	if len(a.ready) == 0 {
		a.readyBy = never
	}
	return w
}

// next returns when the agenda next needs a tick.
func (a *schedule) next() time.Duration {
	if len(a.later) == 0 {
		return a.readyBy
	}
	return min(a.readyBy, a.later[0].at)
}

type watchHeap []*watch

func (h watchHeap) Len() int           { return len(h) }
func (h watchHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h watchHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *watchHeap) Push(x any) {
	w := x.(*watch)
	w.place, *h = len(*h), append(*h, w)
}

func (h *watchHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return w
}
