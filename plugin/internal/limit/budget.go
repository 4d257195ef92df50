package limit

import (
	"strconv"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/policy"
)

// openBudget prices the call. One that has no price reserves a micro, and is refused for it.
func (c *Reservation) openBudget() {
	if !c.demand.Spends {
		c.openJob()
		return
	}
	if price := c.ledger.config.Prices.For(c.call); price != nil && covers(price, c.demand.Endpoint) {
		c.price = price
	}
	c.reserved[policy.UnitMoney] = c.reservedMoney(&c.reserved)
	if c.demand.StartsJob && c.reserved[policy.UnitMoney] == 0 && c.price.Model == "*" {
		c.reserved[policy.UnitMoney] = 1 // that text is free does not say that a job is
	}
}

// covers reports whether a price has a figure for what an endpoint makes. Some media
// models are billed by the token, but a price for every model is not meant for them.
func covers(p *policy.Price, endpoint wire.Endpoint) bool {
	var own float64
	switch endpoint {
	case wire.EndpointImages:
		own = p.Image
	case wire.EndpointTranscriptions, wire.EndpointSpeech:
		own = p.AudioSecond
	case wire.EndpointOCR:
		own = p.Page
	default:
		return p.CoversText
	}
	return own > 0 || p.Request > 0 || p.Model != "*" && (p.CoversText || p.Image+p.AudioSecond+p.Page == 0)
}

// Price returns the call's price, or nil if it has none or the limit has no budget.
func (c *Reservation) Price() *policy.Price { return c.price }

// Follow has report told how a budget stands. It is called for each one, and may return nil.
func (c *Reservation) Follow(report func(*policy.Meter) fleet.Reporter) {
	for i := range c.meters {
		if m := &c.meters[i]; m.Unit == policy.UnitMoney {
			c.drawAt(i).reporter = report(m)
		}
	}
}

// reservedMoney is 0 only for a model that is free, which a spent budget does not stop.
func (c *Reservation) reservedMoney(reserved *Cost) int64 {
	p := c.price
	if p == nil {
		return 1
	}
	// Some providers' rate limits hold nothing for the answer, but it is paid for all the same.
	output := max(float64(reserved[policy.UnitOutputTokens]), float64(c.demand.MaxTokens)*float64(max(c.demand.Choices, 1)))
	return c.money(reserved, float64(reserved[policy.UnitInputTokens])*p.Input+output*p.Output)
}

// spentMoney prices the tokens as they were reported, whatever weights the limit gives them.
func (c *Reservation) spentMoney(spent *Cost, u *wire.Usage) int64 {
	p := c.price
	input := float64(c.demand.InputTokens) * p.Input
	if u.HasInput {
		input = float64(u.Input)*p.Input + float64(u.CacheRead)*p.CacheRead + float64(u.CacheWrite)*p.CacheWrite
	}
	return c.money(spent, input+float64(u.Output)*p.Output+float64(u.Reasoning)*p.Reasoning)
}

// money adds what is priced by the piece to the micros for tokens, and rounds up.
func (c *Reservation) money(cost *Cost, tokens float64) int64 {
	const roundingError = 1e-6 // or 10 tokens at 0.3 might cost 4 micros
	p := c.price
	pieces := p.Request + float64(cost[policy.UnitImages])*p.Image +
		float64(cost[policy.UnitAudioSeconds])*p.AudioSecond + float64(cost[policy.UnitPages])*p.Page
	return whole(tokens + pieces*policy.Micros - roundingError)
}

// explainBudget words a budget's refusal. subject names the limit and the tenant.
func (c *Reservation) explainBudget(m *policy.Meter, subject string) (reason, message string) {
	reason, subject = c.Limit.Name+":"+m.Name, subject+" on "+m.Name
	switch {
	case m.Amount == 0:
		return reason, "Nothing is allowed by " + subject + "."
	case c.price == nil:
		return c.Limit.Name + ":no_price", "This model has no price for this kind of call, so it cannot be charged to " +
			subject + ". The operator can add it to `prices`."
	}
	var spent int64
	for i := range c.meters {
		if d := c.drawn(i); d != nil && &c.meters[i] == m {
			spent = d.Spent()
		}
	}
	figures := ": Limit " + formatMoney(m.Amount) + ", Spent " + formatMoney(spent) + "."
	if c.verdict == fleet.Spent {
		return reason, "Reached " + subject + figures
	}
	return reason, "Calls in progress hold what is left of " + subject + figures
}

func formatMoney(micros int64) string {
	return strconv.FormatFloat(float64(micros)/policy.Micros, 'f', -1, 64)
}
