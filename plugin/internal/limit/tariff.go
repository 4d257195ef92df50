package limit

import (
	"slices"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// tariff works out what one call costs under one limit.
type tariff struct {
	demand     Demand
	accounting *policy.Accounting
	// price is what the request implies. priced is false if the limit has no budget, or the call no price.
	price  policy.Price
	priced bool
}

// PricedAs returns the entry of the price list by which the call reserves, or "".
func (r *Reservation) PricedAs() string { return r.tariff.price.Model }

// reservedMoney is 0 only for a call that is free, which a spent budget does not stop.
func (t *tariff) reservedMoney(reserved *Cost) int64 {
	d, p := &t.demand, &t.price
	switch {
	case d.OpensSocket:
		return 1
	case !d.Spends && !d.StartsJob:
		return 0
	case !t.priced: // the call is refused for that
		return 1
	}
	var money int64
	if d.Spends {
		// Some providers' rate limits hold nothing for the answer, but it is paid for all the same.
		output := max(reserved[policy.UnitOutputTokens], whole(float64(d.MaxTokens)*float64(max(d.Choices, 1))))
		expected := wire.Usage{Input: reserved[policy.UnitInputTokens], Output: output, HasInput: true}
		if makesImages(p, d.Endpoint) {
			expected.Images = max(d.Choices, 1)
		}
		money = t.money(&expected)
	}
	// That text is free does not say that a job is, nor a search or anything else with a price.
	if d.StartsJob && p.Model == "*" || slices.Max(p.Of[:]) > 0 {
		return max(money, 1)
	}
	return money
}

// cost goes by the request's price, so it is for forecasts and for calls whose Spend is not known.
func (t *tariff) cost(u *wire.Usage) Cost {
	spent := spentUnits(t.accounting, &t.demand, u)
	if t.priced && t.demand.Spends {
		spent[policy.UnitMoney] = t.money(u)
	}
	return spent
}

// finalCost is cost for a call that has ended.
func (t *tariff) finalCost(u *wire.Usage, spend *Spend) Cost {
	spent := t.cost(u)
	if t.priced && (spend.Priced || spend.atMost > 0) {
		spent[policy.UnitMoney] = roundUp(max(spend.Micros, spend.atMost))
	}
	return spent
}

// guessedCost is cost for what a call that has ended may have used.
func (t *tariff) guessedCost(u *wire.Usage, spend *Spend) Cost {
	spent := t.cost(u)
	if t.priced && spend.price != nil {
		spent[policy.UnitMoney] = roundUp(callMicros(spend.price, &t.demand, u, &wire.Bill{}))
	}
	return spent
}

func (t *tariff) money(u *wire.Usage) int64 {
	return roundUp(callMicros(&t.price, &t.demand, u, &wire.Bill{}))
}

func roundUp(micros float64) int64 {
	const roundingError = 1e-6 // or 10 tokens at 0.3 might cost 4 micros
	return whole(micros - roundingError)
}

// oversize reports whether the provider would charge more than a meter's whole limit on arrival.
func (t *tariff) oversize(m *policy.Meter) bool {
	return t.accounting.ChargesMaxTokens && t.demand.MaxTokens > max(m.Amount, m.Burst) &&
		(m.Unit == policy.UnitTokens || m.Unit == policy.UnitOutputTokens)
}
