package filter

import (
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/policy"
)

// unseenOutput says what the provider may have generated out of sight.
func (c *call) unseenOutput() limit.Unseen {
	d := &c.demand
	if c.admission == nil || !d.Generates() || c.usage.HasOutput && !c.deferred() {
		return limit.Unseen{}
	}
	allowed := d.MaxOutput(&c.admission.Counts[policy.CountUsage])
	switch {
	case c.deferred(), c.reasonsUnseen(), d.Endpoint == wire.EndpointAgent:
		return limit.Unseen{Output: allowed, Deferred: c.deferred()}
	case c.answered && c.reader.HitOutputLimit():
		return limit.Unseen{Output: d.MaxTokens}
	case c.abandoned && !c.facts.Stream: // only a stream stops when its caller leaves
		return limit.Unseen{Output: allowed, Ordinary: true}
	}
	return limit.Unseen{}
}

// deferred reports work that goes on at the provider after the call has ended.
func (c *call) deferred() bool {
	return c.answered && c.reader.IsReceipt() || c.demand.Background && !c.usage.HasOutput
}

func (c *call) reasonsUnseen() bool {
	if c.usage.Reasoning > 0 || c.answered && c.reader.ShowsReasoning() {
		return false
	}
	return c.demand.Reasoning == wire.ReasoningOn || c.demand.Reasoning == wire.ReasoningUnstated && c.facts.ReasonsByDefault()
}
