package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
)

// maxResumes bounds the streams that one tick resumes or answers, and so its length.
// Envoy also runs them nested in each other, and some hundreds overflow the VM's stack.
const maxResumes = 16

// WakeAt makes sure of a tick no later than the given time. An idle plugin has no timer.
func (p *plugin) WakeAt(at, now time.Duration) {
	if at < p.tickAt {
		p.host.SetTick(max(at-now, time.Millisecond))
		p.tickAt = at
	}
}

// tend must follow whatever may give the admitter work for a tick.
func (p *plugin) tend(now time.Duration) { p.WakeAt(p.admitter.Tend(now), now) }

func (p *plugin) OnTick() {
	defer p.rescue()
	now := p.host.Uptime()
	// Streams set no timer from a tick: it is set once, below, whichever context is entered.
	p.tickAt = 0
	resumes, next := p.worker.Expire(now, maxResumes), bucket.Forever
	if p.admitter != nil {
		p.admitter.Tick(now, maxResumes-resumes)
		if p.fleet != nil { // after the queue, whose calls may have asked for leases
			next = p.fleet.Tick(now)
		}
		next = min(next, p.admitter.Tend(now))
	}
	if len(p.statusRequests) > 0 {
		p.advanceStatus(now)
		next = now
	}
	next, p.tickAt = min(next, p.worker.Next()), bucket.Forever
	if next == bucket.Forever {
		p.host.SetTick(0)
	}
	p.WakeAt(next, now)
}
