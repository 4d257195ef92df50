package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
)

// maxResumes bounds the streams that one tick resumes or answers, and so its length.
// Envoy also runs them nested in each other, and some hundreds overflow the VM's stack.
const maxResumes = 16

// wakeAt makes sure of a tick no later than the given time. An idle plugin has no timer.
func (p *plugin) wakeAt(at, now time.Duration) {
	if at < p.tickAt {
		p.host.SetTick(max(at-now, time.Millisecond))
		p.tickAt = at
	}
}

func (p *plugin) OnTick() {
	defer p.rescue()
	now := p.host.Uptime()
	// Streams set no timer from a tick: it is set once, below, whichever context is entered.
	p.tickAt = 0
	resumes := p.expireHolds(now)
	next := p.holds.next()
	if p.queue != nil {
		p.queue.Tick(now, maxResumes-resumes, func(t *gate.Ticket, d gate.Decision) {
			t.Caller.(*call).dequeued(&d, now)
		})
		next = min(next, p.queue.Next(), p.ledger.Beat(now), p.auditDepth(now))
	}
	if p.fleet != nil { // after the queue, whose calls may have asked for leases
		next = min(next, p.fleet.Tick(now), p.queue.Next())
	}
	p.tickAt = bucket.Forever
	if next == bucket.Forever {
		p.host.SetTick(0)
	}
	p.wakeAt(next, now)
}
