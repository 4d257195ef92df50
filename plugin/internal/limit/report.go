package limit

import (
	"strconv"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/policy"
)

// Tighten adds this limit's figures, as the call last saw them, to a provider's.
func (c *Reservation) Tighten(limits *wire.Limits) {
	for i, b := range c.buckets {
		m := &c.meters[i]
		if int(m.Unit) >= int(wire.NumMeters) {
			continue
		}
		reading := wire.Reading{Limit: m.Amount, Reset: -1, Window: m.Window}
		if m.Amount > 0 {
			r := c.rate(m)
			reading.Remaining, reading.Reset = b.Remaining(r, c.seenAt), b.UntilFull(r, c.seenAt)
		}
		limits.Tighten(wire.Meter(m.Unit), reading)
		if d := c.drawn(i); d != nil {
			reading.Remaining, reading.Reset = d.Remaining(), d.UntilFull()
			limits.Tighten(wire.Meter(m.Unit), reading)
		}
	}
}

// Explain implements gate.Gate. Clients such as LangChain stop retrying on words
// like "billing" or "quota", so the message has none.
func (c *Reservation) Explain() (reason, message string) {
	m := c.binding
	if m == nil { // no meter applies, and the call only met the line
		return c.Limit.Name, "Other calls are waiting for the limit " + strconv.Quote(c.Limit.Name) + "."
	}
	ownShare := c.share != nil && c.outlook.QueueID != c.id
	message = c.subject(ownShare)
	switch {
	case c.verdict == fleet.Unavailable:
		return c.Limit.Name + ":unavailable", "The service that counts " + message + " cannot be reached."
	case m.Unit == policy.UnitMoney:
		return c.explainBudget(m, message)
	}
	message += " on " + m.Name + ": Limit " + strconv.FormatInt(m.Amount, 10)
	requested := c.need(m)
	switch {
	case c.outlook.Class == policy.ClassOversize:
		message, requested = "Request too large for "+message, c.demand.MaxTokens
	case c.outlook.Class == policy.ClassQuota:
		message = "Nothing is allowed by " + message
	case ownShare:
		message = "Share used up of " + message
	case c.behindCalls:
		message = "Calls in progress hold what is left of " + message + ", Remaining " + strconv.FormatInt(c.remaining(m), 10)
	default:
		message = "Reached " + message + ", Remaining " + strconv.FormatInt(c.remaining(m), 10)
	}
	return c.Limit.Name + ":" + m.Name, message + ", Requested " + strconv.FormatInt(requested, 10) + "."
}

// subject names the limit and whose use it counts. A caller who meets a shared one may have used none of it.
func (c *Reservation) subject(ownShare bool) string {
	name, tenant := strconv.Quote(c.Limit.Name), c.call.Tenant()
	owner, owned := c.Limit.Owner(c.call)
	switch {
	case !owned && !ownShare:
		return "the shared limit " + name
	case owned && owner.Kind != policy.SelectTenant && !ownShare:
		return "the limit " + name + " for this " + owner.String()
	case tenant == "":
		return "the limit " + name
	}
	return "the limit " + name + " for tenant " + strconv.Quote(tenant)
}

func (c *Reservation) remaining(m *policy.Meter) int64 {
	for i := range c.meters {
		if &c.meters[i] == m && m.Unit != policy.UnitConcurrency {
			remaining := c.buckets[i].Remaining(c.rate(m), c.seenAt)
			if d := c.drawn(i); d != nil {
				remaining = min(remaining, d.Remaining())
			}
			return remaining
		}
	}
	return max(0, m.Amount-c.slots)
}
