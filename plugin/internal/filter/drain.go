package filter

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/policy"
)

// OnDrain implements abi.Drainer. The calls that wait are refused from the next ticks, and no more are held.
func (p *plugin) OnDrain() {
	defer p.rescue()
	p.draining = true
	now := p.host.Uptime()
	for _, c := range p.waiters {
		p.startHold(&c.requestHold, now, 0)
	}
}

// shutdown stands in for a call's gate, to explain its refusal.
type shutdown struct{ gate.Gate }

func (shutdown) Explain() (reason, message string) {
	return "shutting_down", "The proxy is shutting down, and has not sent this call."
}

// refuseForShutdown tells a call that would have to wait to come back, when another process may have taken over.
func (c *call) refuseForShutdown(now time.Duration) {
	c.plugin.queue.Leave(&c.ticket, now)
	c.stopWaiting(now)
	c.refuse(&gate.Decision{Outcome: gate.Refuse, Gate: shutdown{}, Outlook: gate.Outlook{Class: policy.ClassOverload, Wait: time.Second}}, now)
}
