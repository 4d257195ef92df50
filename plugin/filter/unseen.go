package filter

import (
	"github.com/llmlimit/llmlimit/plugin/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// possibleUsage returns the usage to charge for. It has more output than was seen
// where the provider may have generated that out of sight.
func (c *call) possibleUsage() wire.Usage {
	usage, d := c.usage, &c.demand
	if c.admission == nil || !d.Generates() || usage.HasOutput && !c.deferred() {
		return usage
	}
	var output int64
	switch {
	case c.deferred(), c.reasonsUnseen(), d.Endpoint == wire.EndpointAgent:
		output = d.MaxOutput(&c.admission.Counts[policy.CountUsage])
	case c.answered && c.reader.HitOutputLimit():
		output = d.MaxTokens
	}
	usage.Output = max(usage.Output, output-usage.Reasoning)
	return usage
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
