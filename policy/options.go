package policy

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// options are what a policy can read of a body, beside the model and the stream flag.
type options struct {
	// maxTokens is 0 if the body sets no limit.
	maxTokens, inputTokens int64
	serviceTier            string
	// doubtful means that the provider could find other values. A model in the path does not settle that.
	doubtful bool
	// partial means that more of the body is to come.
	partial bool
}

func optionsOf(r *wire.Request, target *wire.Target) options {
	unreadMessages := target.Duplex && target.Protocol == wire.ProtocolOther
	o := options{r.MaxTokens, r.InputTokens, r.ServiceTier, r.OptionsDoubtful || unreadMessages, r.Partial}
	if r.Unbounded {
		o.maxTokens = wire.MaxCount
	}
	return o
}

func (c *Call) observeMaxTokens() observation {
	if c.options.maxTokens == 0 {
		return observation{}
	}
	return observeCount(c.options.maxTokens)
}

func (c *Call) observeInputTokens() observation {
	return observeCount(roundUpToTwoDigits(c.options.inputTokens))
}

func (c *Call) observeServiceTier() observation {
	return observeText(strings.ToLower(c.options.serviceTier))
}

// roundUpToTwoDigits leaves 90 values in each power of ten, so that decisions that read one can be reused.
func roundUpToTwoDigits(n int64) int64 {
	unit := int64(1)
	for n > 100*unit {
		unit *= 10
	}
	return (n + unit - 1) / unit * unit
}

const routedTooEarly = "The policy does not allow this call the upstream that the start of its body chose."

// checkRouting is for a call that a pool routed by the start of its body. It asks what the pool
// asked then, since the rest may have changed the answer, and returns why the call is denied, or "".
func (c *Call) checkRouting() string {
	named := *c
	named.Upstream, named.provider, named.routedEarly = nil, c.namedProvider, false
	a := named.Admit()
	if a.Deny == "" && a.Upstreams != nil && !slices.Contains(a.Upstreams, c.Upstream.Name) {
		return routedTooEarly
	}
	return a.Deny
}
