package limit

import (
	"math"
	"strconv"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/policy"
)

// Refund is what a failed call is about to get back. Its headers can leave before it is settled.
type Refund uint8

// The refunds.
const (
	RefundNothing Refund = iota
	RefundTokens
	RefundAll
)

// Tighten adds this limit's figures, as the call last saw them, to a provider's.
func (r *Reservation) Tighten(limits *wire.Limits, refund Refund) {
	if !r.record.wasRead {
		return
	}
	tighten := func(m *policy.Meter, reading wire.Reading) {
		if int(m.Unit) < int(wire.NumMeters) {
			reading.Limit, reading.Window = m.Amount, m.Window
			limits.Tighten(wire.Meter(m.Unit), reading)
		}
	}
	for i := range r.rates {
		c, units := &r.rates[i], int64(0)
		if r.state == taken && (refund == RefundAll || refund == RefundTokens && c.meter.Unit != policy.UnitRequests) {
			units = r.chosen.on(c.meter).reserved
		}
		remaining, untilFull, _ := c.levelAfterRefund(units, r.record.readAt)
		tighten(c.meter, wire.Reading{Remaining: remaining, Reset: untilFull})
	}
	for _, c := range r.leases.counters {
		if remaining, untilFull, known := c.level(r.record.readAt); known {
			tighten(c.meter, wire.Reading{Remaining: remaining, Reset: untilFull})
		}
	}
}

// Explain implements gate.Gate. Clients such as LangChain stop retrying on words
// like "billing" or "quota", so the message has none.
func (r *Reservation) Explain(o gate.Outlook) (reason, message string) {
	m, why := o.Meter, cause(o.Cause)
	if m == nil { // the call uses none of the meters, and only met the wait queue
		return r.Limit.Name, "Other calls are waiting for the limit " + strconv.Quote(r.Limit.Name) + "."
	}
	owner := r.describeOwner(why == causeShareUsedUp)
	reason, subject := r.Limit.Name+":"+m.Name, owner+" on "+m.Name
	switch {
	case why == causeUnavailable:
		return r.Limit.Name + ":unavailable", "The service that counts " + owner + " cannot be reached."
	case why == causeNoPrice:
		return r.Limit.Name + ":no_price", r.ledger.Pricer.describeModel(r.call, &r.tariff.demand) +
			" has no price for this kind of call, so it cannot be charged to " + subject + ". The operator can add it to `prices`."
	case why == causeNothingAllowed && m.Unit == policy.UnitMoney:
		return reason, openings[why] + subject + "."
	}
	return reason, openings[why] + subject + ": " + r.describeUse(m, why) + "."
}

var openings = [...]string{
	causeUsedUp:         "Reached ",
	causeLeasePending:   "Reached ",
	causeBudgetSpent:    "Reached ",
	causeInFlight:       "Calls in progress hold what is left of ",
	causeShareUsedUp:    "Share used up of ",
	causeNothingAllowed: "Nothing is allowed by ",
	causeOversize:       "Request too large for ",
}

func (r *Reservation) describeUse(m *policy.Meter, why cause) string {
	if m.Unit == policy.UnitMoney {
		return "Limit " + formatMoney(m.Amount) + ", Spent " + formatMoney(r.spent(m))
	}
	text, requested := "Limit "+strconv.FormatInt(m.Amount, 10), r.choose(r.record.readAt).needed[m.Unit]
	switch why {
	case causeOversize:
		requested = r.tariff.demand.MaxTokens
	case causeUsedUp, causeInFlight, causeLeasePending:
		text += ", Remaining " + strconv.FormatInt(r.remaining(m), 10)
	}
	return text + ", Requested " + strconv.FormatInt(requested, 10)
}

// describeOwner names the limit and whose use it counts. A caller who meets a shared one may have used none of it.
func (r *Reservation) describeOwner(ownShare bool) string {
	name, tenant := strconv.Quote(r.Limit.Name), r.call.Tenant()
	owner, owned := r.Limit.Owner(r.call)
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

// remaining is the least that any of a meter's counters has left.
func (r *Reservation) remaining(m *policy.Meter) int64 {
	least := int64(math.MaxInt64)
	for _, set := range [...]counterSet{r.local, r.leases.counters} {
		for _, c := range set {
			if remaining, _, known := c.level(r.record.readAt); known && c.meter == m {
				least = min(least, remaining)
			}
		}
	}
	return least
}

func (r *Reservation) spent(budget *policy.Meter) int64 {
	for i := range r.budgets {
		if c := &r.budgets[i]; c.meter == budget {
			return c.spent(r.record.readAt)
		}
	}
	for i := range r.leases.byMeter {
		if l := &r.leases.byMeter[i]; l.meter == budget {
			return l.use.Spent()
		}
	}
	return 0
}

func formatMoney(micros int64) string {
	return strconv.FormatFloat(float64(micros)/policy.Micros, 'f', -1, 64)
}
