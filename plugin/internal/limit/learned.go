package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// learned is the part of a claim that reserves what calls of its kind have lately cost.
//
// A call that reserves less than its worst case is a risk to the bucket, of the difference.
// Once the risks of the calls in flight add up to the cap on debt, the next reserves its worst case.
type learned struct {
	kind     state.ID
	forecast forecast
	// These are valid if the forecast is known.
	shown, likely, worst, risk Cost
	// risky marks the units of which the claim reserves likely, and not worst.
	risky unitSet
	// alone means that the account has no call in flight.
	alone bool

	// teaches marks the one claim of a call that adds it to the history, and used is what it will add.
	teaches, hasUsed bool
	used             sample
}

type unitSet [policy.NumUnits]bool

// Forecast fits the reservations of a call's open claims to the history of its kind.
func Forecast(claims []Reservation, now time.Duration) {
	var first *Reservation
	for i := range claims {
		switch c := &claims[i]; {
		case !c.learns():
		case first == nil:
			first, c.teaches = c, true
			c.recall(now)
		default:
			c.follow(&first.forecast)
		}
	}
}

func (c *Reservation) learns() bool {
	if c.Limit.ReservesMax || c.Limit.Count == policy.CountProvider || !c.demand.Spends {
		return false
	}
	for i := range c.meters {
		if unit := c.meters[i].Unit; unit != policy.UnitRequests && unit != policy.UnitConcurrency {
			return true
		}
	}
	return false
}

// recall reads the history. c.reserved must be what the request shows.
func (c *Reservation) recall(now time.Duration) {
	h := &c.ledger.history
	c.kind = kindOf(c.ledger.space, c.call, c.demand)
	state.Load(c.ledger.histories, c.kind, now, h)
	f := h.forecast(c.demand, float64(c.reserved[policy.UnitOutputTokens])/float64(max(c.demand.Choices, 1)), now)
	c.follow(&f)
}

// follow works out what a forecast costs under this limit. c.reserved must be what the request shows.
func (c *Reservation) follow(f *forecast) {
	c.forecast, c.risky, c.alone = *f, unitSet{}, false
	if !f.known {
		return
	}
	c.shown, c.likely, c.worst = c.reserved, c.cost(&f.likely), c.cost(&f.most)
	for unit, shown := range c.reserved {
		if shown == 0 { // the call does not use this unit
			c.likely[unit], c.worst[unit] = 0, 0
		} else {
			c.likely[unit] = max(c.likely[unit], 1)
			c.worst[unit] = max(c.worst[unit], c.likely[unit], shown)
		}
		c.risk[unit] = c.worst[unit] - c.likely[unit]
	}
	c.makeRoomForAgents(f)
}

// parallelAgents is how many calls with large cached prompts must be able to run at once.
const parallelAgents = 20

// makeRoomForAgents lowers the risk of a call so large that fewer would fit within the cap on debt.
// A prompt that misses the cache and an answer that runs to its limit have no common cause, so up to
// the smaller is left out. If both happen the debt can pass its cap; see Claim.charge.
func (c *Reservation) makeRoomForAgents(f *forecast) {
	risk, excess := c.risk[policy.UnitTokens], int64(0)
	for i := range c.meters {
		if m := &c.meters[i]; m.Unit == policy.UnitTokens {
			excess = max(excess, risk-c.rate(m).MaxDebt()/parallelAgents)
		}
	}
	c.risk[policy.UnitTokens] -= min(excess, c.risk[policy.UnitInputTokens], f.likely.CacheRead, c.risk[policy.UnitOutputTokens])
}

// chooseReservation picks between the likely cost and the worst, for each unit.
func (c *Reservation) chooseReservation(a *record, now time.Duration) {
	if !c.forecast.known {
		return
	}
	c.reserved, c.alone = c.likely, a.timing().admittedAt == 0
	for i := range c.meters {
		c.risky[c.meters[i].Unit] = true
	}
	for i := range c.meters {
		m := &c.meters[i]
		risk := c.risk[m.Unit]
		if risk > 0 && isTallied(m.Unit) && m.Amount > 0 && a.inFlight(riskKey(m.Unit), now)+risk > c.rate(m).MaxDebt() {
			c.risky[m.Unit], c.reserved[m.Unit] = false, c.worst[m.Unit]
		}
	}
}

// need is the room that the call must find on a meter. Reserving more than a call shows keeps
// parallel calls from all passing one check. It is no reason to stop a call that is alone.
func (c *Reservation) need(m *policy.Meter) int64 {
	if c.alone {
		return min(c.reserved[m.Unit], c.shown[m.Unit])
	}
	return c.reserved[m.Unit]
}

// observe keeps a call's usage for teach, unless nothing was seen of it.
func (c *Reservation) observe(u *wire.Usage) {
	if c.teaches && (u.HasInput || u.Output+u.AudioSeconds+u.Pages > 0) {
		c.used, c.hasUsed = sampleOf(c.demand, u), true
	}
}

// teach adds a settled call to the history. A busy caller's ordinary calls are left out, to save the write.
func (c *Reservation) teach(now time.Duration) {
	if !c.hasUsed {
		return
	}
	c.hasUsed = false
	near := func(used float32, likely int64) bool { return int64(used) <= likely && likely <= 2*int64(used)+1 }
	if f := &c.forecast; f.current && near(c.used.uncached, f.likely.Input) && near(c.used.output, f.likely.Output) {
		return
	}
	h := &c.ledger.history
	state.Change(c.ledger.histories, c.kind, now, h, func() time.Duration { return h.add(c.used, now-c.admittedAt, now) })
}
