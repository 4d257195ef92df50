package gate

import (
	"container/heap"
	"time"
)

// schedule is a heap of lines, the first of which needs attention soonest. Whoever
// changes a line's due time or deadline must call reschedule.
type schedule []*waitQueue

func (l *waitQueue) next() time.Duration { return min(l.due, l.deadline) }

func (a *schedule) reschedule(l *waitQueue) { heap.Fix(a, l.slot) }

func (a schedule) Len() int { return len(a) }

func (a schedule) Less(i, j int) bool { return a[i].next() < a[j].next() }

func (a schedule) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].slot, a[j].slot = i, j
}

func (a *schedule) Push(item any) {
	l := item.(*waitQueue)
	l.slot, *a = len(*a), append(*a, l)
}

func (a *schedule) Pop() any {
	last := len(*a) - 1
	(*a)[last] = nil
	*a = (*a)[:last]
	return nil
}
