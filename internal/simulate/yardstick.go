package simulate

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/internal/provider"
)

// probe is how often the ideal sender asks again where a refusal's wait is no guide.
const probe = 50 * time.Millisecond

// nextChance returns the soonest that a refused call could be accepted.
func (u *upstream) nextChance(now time.Duration, p *Provider, wait time.Duration) time.Duration {
	// The wait leaves out the unseen consumer. Bedrock's refunds can cut it short, and so can an answer's end.
	if wait == 0 || (p.Dialect == provider.Bedrock || p.Limits.Concurrency > 0) && wait > probe {
		wait = probe
	} else {
		wait = scale(wait, 1/(1-p.Unseen)) + time.Microsecond
	}
	if len(u.events) > 0 {
		return min(now+wait, u.events[0].At)
	}
	return now + wait
}

// Ideal returns the time to finish of a sender that knows all: it sends the calls
// that the provider accepted, in the same order, each as soon as it would be accepted.
// Limits in the filter's configuration do not bind it. It is 0 for a pool, which has no one provider.
func (r *Run) Ideal() Seconds {
	if len(r.accepted) == 0 || len(r.workload.Upstreams) > 1 {
		return 0
	}
	p := new(r.workload.Provider)
	p.Faults, p.ChargeRefusals = nil, false // it makes no attempt that fails
	upstream := p.start()
	// The accounts must start to refill when they did in the run. A refused call opens one for nothing.
	upstream.provider.SpendQuota(0)
	for _, trip := range r.openers {
		spec := &trip.call.spec
		upstream.provider.Respond(epoch.Add(trip.Left+spec.oneWay(p)), spec.request(p))
	}
	upstream.provider.TopUp()

	var now, end time.Duration
	for _, trip := range r.accepted {
		spec := trip.call.spec
		spec.stream = false // the provider decides alike, and nobody reads the events, which are slow to write
		request, actual := spec.request(p), trip.Left+spec.oneWay(p)
		for now = max(now, trip.call.Arrived+spec.oneWay(p)); ; {
			if unreachable, silent := p.darkness(now); (unreachable || silent) && now < actual {
				now = min(now+probe, actual)
				continue
			}
			refusal := upstream.respond(now, request).Record
			// What the run achieved is possible, whatever the replay makes of it.
			if refusal.Refusal == "" || now >= actual {
				break
			}
			now = min(upstream.nextChance(now, p, refusal.Wait), actual)
		}
		end = max(end, now+spec.latency(p)+spec.oneWay(p))
	}
	return seconds(end - r.Calls[0].Arrived)
}

// meters are amounts of requests, tokens, input tokens and output tokens.
type meters [4]float64

func (m *meters) add(other meters) {
	for i := range m {
		m[i] += other[i]
	}
}

func perMinute(d provider.Dialect, l provider.Limits) meters {
	if d == provider.Anthropic {
		return meters{float64(l.RPM), 0, float64(l.ITPM), float64(l.OTPM)}
	}
	return meters{float64(l.RPM), float64(l.TPM)}
}

// CapacityUsed returns the share of the provider's per-minute limits that accepted
// calls took up to a time, on the meter where that is highest. What was on offer is
// each account's starting level and its refill, less the unseen consumer's part.
// It is 0 if there are no such limits, and can pass 1 on a meter that allows debt.
// Of a pool, it is the first upstream's.
func (r *Run) CapacityUsed(until time.Duration) float64 {
	return r.capacityUsed(0, &r.workload.Provider, until)
}

func (r *Run) capacityUsed(upstream int, p *Provider, until time.Duration) float64 {
	var used, offered meters
	for _, trip := range r.accepted {
		if cost := trip.cost; trip.Left <= until && trip.to == upstream {
			used.add(meters{float64(cost.Requests), float64(cost.Tokens), float64(cost.InputTokens), float64(cost.OutputTokens)})
		}
	}
	for _, trip := range r.openers {
		if trip.Left <= until && trip.to == upstream {
			offered.add(p.offer(trip.Left, until))
		}
	}
	var share float64
	for m := range used {
		if offered[m] > 0 {
			share = max(share, used[m]/offered[m])
		}
	}
	return share
}

// offer returns what one account could have taken between two times.
func (p *Provider) offer(from, to time.Duration) meters {
	switch { // a window gives nothing back until its minute is over
	case p.Limits.Burst > 0:
	case p.Window == provider.FixedWindow:
		to = from + to.Truncate(time.Minute) - from.Truncate(time.Minute)
	case p.Window == provider.SlidingWindow:
		to -= scale((to-from)%time.Minute, 1-p.Spent)
	}
	limits := p.Limits
	events := p.Events
	for ; len(events) > 0 && events[0].At <= from; events = events[1:] {
		limits = *cmp.Or(events[0].Limits, &limits)
	}
	rate := perMinute(p.Dialect, limits)
	var total meters
	for m := range total {
		total[m] = rate[m] * (1 - p.Spent)
	}
	for _, e := range append(events[:len(events):len(events)], Event{At: to, Limits: &provider.Limits{}}) {
		if e.Limits == nil || e.At > to {
			continue
		}
		next := perMinute(p.Dialect, *e.Limits)
		for m := range total {
			// A larger bucket is more room at once.
			total[m] += rate[m]*(1-p.Unseen)*(e.At-from).Minutes() + max(0, next[m]-rate[m])
		}
		from, rate = e.At, next
	}
	return total
}

// lastDemand returns the time of the last arrival, or of the last accepted trip if that is later.
func (r *Run) lastDemand() (at time.Duration) {
	for _, trip := range r.accepted {
		at = max(at, trip.Left)
	}
	for _, c := range r.Calls {
		at = max(at, c.Arrived)
	}
	return at
}
