package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
)

// This file keeps an internal error from becoming an outage: the panic is counted,
// and whatever it may have left paused goes on without the filter.

// site is where a stream's code was running, which says what is paused. The call's
// own state cannot, as a panic may come between a change of state and the resume.
type site uint8

const (
	// A callback that panics returns the zero action, which continues its side. A
	// resume as well would overtake the chunk in hand.
	inRequest site = iota
	inResponse
	// A tick deals only with a side that is paused.
	requestTick
	responseTick
	atEnd
)

// rescue, deferred, stops a panic.
func (s *stream) rescue(at site) {
	if cause := recover(); cause != nil {
		s.plugin.fail(cause)
		s.abandon(at)
	}
}

// abandon lets a stream go on without the filter.
func (s *stream) abandon(at site) {
	c := s.call
	if c == nil {
		return
	}
	s.call = nil
	// The fault may recur in any step, which must not cost the later ones.
	attempt(func() { c.release(at) })
	attempt(func() { c.letGo(c.host.Uptime()) })
	attempt(func() { c.settle(c.host.Uptime(), chargeUsage) })
}

func attempt(step func()) {
	defer func() { _ = recover() }()
	step()
}

// release ends both sides' pauses.
func (c *call) release(at site) {
	switch held := c.waiting() || c.request == requestGathering && (c.headersHeld || c.read > 0); {
	case at == atEnd:
		return
	case at == inRequest:
		c.unspill()
	case at == requestTick || held:
		c.host.Resume(abi.Request)
	}
	switch {
	case c.plugin.install == installPair:
		c.host.SetProperty(pairState, pairReleased)
	case at == responseTick || at != inResponse && c.holding():
		c.host.Resume(abi.Response)
	}
}

// rescue, deferred, stops a panic in a tick. It may have come from the queue, and would
// then come again for ever. So the queue starts afresh, and its calls pass.
func (p *plugin) rescue() {
	cause := recover()
	if cause == nil {
		return
	}
	p.fail(cause)
	attempt(func() {
		if p.queue != nil {
			p.openQueue()
		}
		now := p.host.Uptime()
		for _, c := range p.waiters {
			c.ticket = gate.Ticket{Caller: c}
			p.startHold(&c.requestHold, now, 0)
		}
		p.tickAt = now + time.Second
		if len(p.holds) > 0 {
			p.tickAt = now + time.Millisecond
		}
		p.host.SetTick(p.tickAt - now)
	})
}

// fail reports a panic. Only a runtime error's text is logged: it holds no data of a call.
func (p *plugin) fail(cause any) {
	message := "unexpected panic"
	if err, ok := cause.(interface {
		error
		RuntimeError()
	}); ok {
		message = err.Error()
	}
	attempt(func() { p.metrics.fault("internal") })
	attempt(func() { p.logOnce(abi.LogError, "internal error, so the call passes unchecked: "+message) })
}
