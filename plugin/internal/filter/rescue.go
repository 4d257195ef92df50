package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
)

// This file keeps an internal error from becoming an outage: the panic is counted,
// and whatever it may have left paused goes on without the filter.

// rescue, deferred, stops a panic.
func (s *stream) rescue(at exchange.Site) {
	if cause := recover(); cause != nil {
		s.plugin.fail(cause)
		s.abandon(at)
	}
}

// abandon lets a stream go on without the filter.
func (s *stream) abandon(at exchange.Site) {
	c, host := s.call, s.plugin.host
	if c == nil {
		return
	}
	s.call = nil
	// The fault may recur in any step, which must not cost the later ones.
	attempt(c.withholdKey)
	if c.session != nil && c.request.Sent() {
		attempt(func() { c.session.socket.Abandon(at) })
		attempt(c.session.socket.Close)
		c.session.each(func(t *turn) {
			attempt(func() { t.reservation.StopWaiting(host.Uptime()) })
			attempt(func() {
				t.settle(admission.Ending{Charge: admission.ChargeUsage, Usage: t.output.Usage()}, host.Uptime())
			})
		})
	}
	if c.answer.phase != upgraded {
		attempt(func() { exchange.Abandon(&c.request, &c.response, at) })
	}
	attempt(c.close)
	attempt(func() { c.reservation.StopWaiting(host.Uptime()) })
	attempt(func() {
		c.settle(admission.Ending{Charge: admission.ChargeUsage, Usage: c.answer.usage}, host.Uptime())
	})
}

func attempt(step func()) {
	defer func() { _ = recover() }()
	step()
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
		now := p.host.Uptime()
		if p.admitter != nil {
			p.admitter.Restart(now)
		}
		p.tickAt = max(min(p.worker.Next(), now+time.Second), now+time.Millisecond)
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
	attempt(func() { p.metrics.Fault("internal") })
	attempt(func() { p.logOnce(abi.LogError, "internal error, so the call passes unchecked: "+message) })
}
