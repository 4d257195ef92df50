package filter

import (
	"container/heap"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
)

// hold is a pause of one side of a stream, which ends by its deadline at the latest.
type hold struct {
	stream   uint32
	deadline time.Duration
	owner    expirer
	position int // in the plugin's heap, from 1; 0 when nothing is held
}

// expirer is told, in its stream's context, that a hold has reached its deadline.
type expirer interface {
	expire(h *hold, now time.Duration)
}

func (p *plugin) startHold(h *hold, now, patience time.Duration) {
	h.deadline = now + patience
	if h.position == 0 {
		heap.Push(&p.holds, h)
	} else {
		heap.Fix(&p.holds, h.position-1)
	}
	p.wakeAt(h.deadline, now)
}

func (p *plugin) endHold(h *hold) {
	if h.position != 0 {
		heap.Remove(&p.holds, h.position-1)
	}
}

// expireHolds takes the earliest deadline first, so holds that renew themselves cannot starve the rest.
func (p *plugin) expireHolds(now time.Duration) (count int) {
	for ; count < maxResumes && p.holds.next() <= now; count++ {
		h := p.holds[0]
		entered := p.host.Enter(h.stream)
		p.endHold(h)
		if entered {
			h.owner.expire(h, now)
		}
	}
	return count
}

// holds is a heap by deadline.
type holds []*hold

func (s holds) next() time.Duration {
	if len(s) == 0 {
		return bucket.Forever
	}
	return s[0].deadline
}

func (s holds) Len() int           { return len(s) }
func (s holds) Less(i, j int) bool { return s[i].deadline < s[j].deadline }

func (s holds) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].position, s[j].position = i+1, j+1
}

func (s *holds) Push(x any) {
	h := x.(*hold)
	*s = append(*s, h)
	h.position = len(*s)
}

func (s *holds) Pop() any {
	last := len(*s) - 1
	h := (*s)[last]
	(*s)[last], *s, h.position = nil, (*s)[:last], 0
	return h
}
