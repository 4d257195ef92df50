package limit

import (
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// tariff works out what one call costs under one limit.
type tariff struct {
	demand     Demand
	accounting *policy.Accounting
	// price is nil if the limit has no budget, or the call no price.
	price *policy.Price
}

// jobPrice stands for the price of a job whose request shows nothing of its cost.
var jobPrice = policy.Price{Model: "*", CoversText: true}

func priceOf(prices *policy.Prices, call *policy.Call, d *Demand) *policy.Price {
	if !d.Spends && (d.StartsJob || d.OpensSocket) {
		return &jobPrice
	}
	if !d.Spends {
		return nil
	}
	if price := prices.For(call); price != nil && covers(price, d.Endpoint) {
		return price
	}
	return nil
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
func (r *Reservation) Price() *policy.Price { return r.tariff.price }

// reservedMoney is 0 only for a call that is free, which a spent budget does not stop.
func (t *tariff) reservedMoney(reserved *Cost) int64 {
	d, p := &t.demand, t.price
	switch {
	case d.OpensSocket:
		return 1
	case !d.Spends && !d.StartsJob:
		return 0
	case p == nil: // the call is refused for that
		return 1
	}
	var money int64
	if d.Spends {
		// Some providers' rate limits hold nothing for the answer, but it is paid for all the same.
		output := max(float64(reserved[policy.UnitOutputTokens]), float64(d.MaxTokens)*float64(max(d.Choices, 1)))
		money = t.money(reserved, float64(reserved[policy.UnitInputTokens])*p.Input+output*p.Output)
	}
	if d.StartsJob && p.Model == "*" { // that text is free does not say that a job is
		return max(money, 1)
	}
	return money
}

// cost prices the tokens as they were reported, whatever weights the limit gives them.
func (t *tariff) cost(u *wire.Usage) Cost {
	spent, p := spentUnits(t.accounting, &t.demand, u), t.price
	if p == nil || !t.demand.Spends {
		return spent
	}
	input := float64(t.demand.InputTokens) * p.Input
	if u.HasInput {
		input = float64(u.Input)*p.Input + float64(u.CacheRead)*p.CacheRead + float64(u.CacheWrite)*p.CacheWrite
	}
	spent[policy.UnitMoney] = t.money(&spent, input+float64(u.Output)*p.Output+float64(u.Reasoning)*p.Reasoning)
	return spent
}

// money adds what is priced by the piece to the micros for tokens, and rounds up.
func (t *tariff) money(cost *Cost, tokens float64) int64 {
	const roundingError = 1e-6 // or 10 tokens at 0.3 might cost 4 micros
	p := t.price
	pieces := p.Request + float64(cost[policy.UnitImages])*p.Image +
		float64(cost[policy.UnitAudioSeconds])*p.AudioSecond + float64(cost[policy.UnitPages])*p.Page
	return whole(tokens + pieces*policy.Micros - roundingError)
}

// oversize reports whether the provider would charge more than a meter's whole limit on arrival.
func (t *tariff) oversize(m *policy.Meter) bool {
	return t.accounting.ChargesMaxTokens && t.demand.MaxTokens > max(m.Amount, m.Burst) &&
		(m.Unit == policy.UnitTokens || m.Unit == policy.UnitOutputTokens)
}
