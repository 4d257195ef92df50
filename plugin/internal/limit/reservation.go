package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Reservation is one call's reservation against one limit. It is a gate.Gate.
type Reservation struct {
	// Limit is the limit claimed against.
	Limit *policy.Limit

	ledger     *Ledger
	call       *policy.Call
	demand     *Demand
	accounting *policy.Accounting
	id         state.ID
	meters     []policy.Meter
	reserved   Cost
	share      *tenantShare // nil unless the limit has shares
	leased
	learned
	// doubtful means that the whole body has been read, and does not tell its model.
	doubtful bool

	held bool // between Take and Settle
	// flying means that the account's tallies include the claim, and witnessed that Witness was called.
	flying, witnessed bool
	// takenAt is admittedAt by the buckets' clock, which another worker may have moved on.
	admittedAt, takenAt time.Duration

	// What the last Look or Take found:
	outlook gate.Outlook
	binding *policy.Meter
	// behindCalls means that the binding bucket is short only by what calls in flight have reserved.
	behindCalls bool
	buckets     []bucket.Bucket // by meter
	slots       int64
	seenAt      time.Duration
}

// Open readies c as a call's claim against a limit, reusing its memory.
func (l *Ledger) Open(c *Reservation, limit *policy.Limit, call *policy.Call, d *Demand, a *policy.Accounting) {
	buckets, draws := c.buckets[:0], c.draws[:0]
	*c = Reservation{} // a literal with members would be built aside, and copied
	c.Limit, c.ledger, c.call, c.demand, c.accounting = limit, l, call, d, a
	c.meters, c.reserved = limit.MetersFor(call), Reserve(a, d)
	c.buckets, c.draws, c.shared = buckets, draws, l.fleet != nil && !limit.ProxyScope
	c.doubtful = call.Doubtful && d.Doubtful
	hash := l.space.Hash(state.ID{}).Text(limit.Name)
	for _, selector := range limit.Per {
		hash.Text(c.Bucket(selector))
	}
	c.id = hash.ID()
	if c.shared && limit.HasBudget() {
		c.openBudget()
	}
	if weight := limit.Share(call); weight > 0 {
		c.share = newTenantShare(c, weight)
	}
}

// Bucket returns the value by which a selector chooses the claim's buckets. A body whose
// model is in doubt could name any, so it counts as naming none.
func (c *Reservation) Bucket(s policy.Selector) string {
	if c.doubtful && s.Kind == policy.SelectModel {
		return ""
	}
	return c.call.SelectBucket(s)
}

// Identify returns the ID that calls share if they agree on every selector.
// A missing value is a value like any other, so it is no way round a limit.
func Identify(space *state.Space, name string, call *policy.Call, selectors []policy.Selector) state.ID {
	hash := space.Hash(state.ID{}).Text(name)
	for _, selector := range selectors {
		hash.Text(call.SelectBucket(selector))
	}
	return hash.ID()
}

// QueueID names the line in which calls wait for this claim's buckets.
func (c *Reservation) QueueID() state.ID { return c.id }

// rate returns a meter's bucket, with the provider's short enforcement window if it has one.
func (c *Reservation) rate(m *policy.Meter) bucket.Rate {
	r := bucket.Rate{Amount: m.Amount, Window: m.Window, Burst: m.Burst}
	r.DoubleDebt = m.Unit == policy.UnitTokens && c.Limit.Count != policy.CountProvider
	if r.Burst > 0 {
		return r
	}
	r.Burst = m.Amount
	var span time.Duration
	switch m.Unit {
	case policy.UnitRequests:
		span = c.accounting.RequestBurst
	case policy.UnitTokens, policy.UnitInputTokens, policy.UnitOutputTokens:
		span = c.accounting.TokenBurst
	}
	if span > 0 && m.Window == time.Minute {
		r.Burst = max(1, m.Amount*span.Milliseconds()/m.Window.Milliseconds())
	}
	return r
}

// reservedOn is what Take charges to a meter: never more than the limit, since
// an estimate alone must not put a key in debt.
func (c *Reservation) reservedOn(m *policy.Meter) int64 { return capped(m, c.reserved[m.Unit]) }

func capped(m *policy.Meter, estimate int64) int64 { return min(estimate, max(m.Amount, m.Burst)) }

// hasBucket is false for concurrency, and for a budget, which only the fleet counts.
func hasBucket(m *policy.Meter) bool { return m.Unit < policy.UnitMoney }

// Look implements gate.Gate.
func (c *Reservation) Look(now time.Duration) gate.Outlook {
	a := c.ledger.read(c.id, now)
	if !c.held {
		c.chooseReservation(a, now)
	}
	c.assess(a, now)
	if c.outlook.Wait > 0 && !c.outlook.Hopeless() {
		c.ledger.records.Touch(c.id, now)
	}
	if c.share != nil && !c.outlook.Hopeless() {
		c.share.look(now)
	}
	if c.shared && !c.outlook.Hopeless() {
		c.lookAtLeases(now)
	}
	return c.outlook
}

// assess finds the meter that binds.
func (c *Reservation) assess(a *record, now time.Duration) {
	c.outlook = gate.Outlook{QueueID: c.id, Wait: -bucket.Forever, MaxHold: c.Limit.MaxWait, Class: policy.ClassThrottle}
	c.buckets, c.seenAt, c.verdict = c.buckets[:0], now, fleet.Fits
	for i := range c.meters {
		m := &c.meters[i]
		var b bucket.Bucket
		if hasBucket(m) {
			b = *a.bucket(m)
		}
		c.buckets = append(c.buckets, b)
		switch cost := c.need(m); {
		case cost == 0 || c.outlook.Hopeless():
		case m.Amount == 0 || m.Unit == policy.UnitMoney && c.price == nil:
			c.outlook.Class, c.outlook.Wait, c.binding = policy.ClassQuota, 0, m
		case c.oversize(m):
			c.outlook.Class, c.outlook.Wait, c.binding = policy.ClassOversize, 0, m
		case m.Unit == policy.UnitConcurrency:
			c.slots = c.ledger.slotsInUse(a, m.Amount, now)
			c.consider(m, slotWait(c.slots, m.Amount), slotRefillTime(m.Amount))
		case hasBucket(m):
			r := c.rate(m)
			c.considerRate(a, m, b.Wait(r, now, cost), r.RefillTime(capped(m, cost)), now)
		}
	}
}

func (c *Reservation) consider(m *policy.Meter, wait, span time.Duration) (binds bool) {
	if wait <= c.outlook.Wait {
		return false
	}
	c.outlook.Wait, c.outlook.RefillTime = wait, span
	c.outlook.Guess, c.binding, c.behindCalls = m.Unit == policy.UnitConcurrency, m, false
	return true
}

// oversize reports whether the provider would charge more than the whole limit on arrival.
func (c *Reservation) oversize(m *policy.Meter) bool {
	return c.accounting.ChargesMaxTokens && c.demand.MaxTokens > max(m.Amount, m.Burst) &&
		(m.Unit == policy.UnitTokens || m.Unit == policy.UnitOutputTokens)
}

// Nobody knows when a slot will come free, so slots are reckoned as if calls took a second.
func slotRefillTime(limit int64) time.Duration { return max(time.Second/time.Duration(limit), 1) }

func slotWait(inUse, limit int64) time.Duration {
	return time.Duration(inUse+1-limit) * slotRefillTime(limit)
}

// Take implements gate.Gate.
func (c *Reservation) Take(now time.Duration) bool { return c.take(now, false) }

// Overdraw charges the call whether or not it fits, as if it had waited its turn.
// It fails only for a call that can never pass.
func (c *Reservation) Overdraw(now time.Duration) bool { return c.take(now, true) }

func (c *Reservation) take(now time.Duration, force bool) bool {
	c.ledger.change(c.id, now, func(a *record) time.Duration {
		c.chooseReservation(a, now)
		c.assess(a, now)
		c.held = !c.outlook.Hopeless() && (force || c.outlook.Wait <= 0)
		if !c.held {
			return 0
		}
		until := now
		c.admittedAt, c.takenAt = now, now
		for i := range c.meters {
			if m := &c.meters[i]; m.Unit == policy.UnitConcurrency {
				a.addSlots(c.ledger.space.Worker, 1)
			} else if cost := c.reservedOn(m); cost > 0 && hasBucket(m) {
				b, r := a.bucket(m), c.rate(m)
				c.takenAt = max(c.takenAt, b.Take(r, now, cost))
				c.buckets[i], until = *b, max(until, now+b.UntilFull(r, now))
			}
		}
		c.enterFlight(a, now)
		return until
	})
	if !c.held {
		return false
	}
	if c.holdsSlot() {
		c.ledger.openSlots++
		c.ledger.Beat(now)
	}
	if c.share != nil && !c.share.take(now, force) || c.shared && !c.takeLeases(now, force) {
		c.Undo(now)
	}
	return c.held
}

// holdsSlot relies on concurrency being the last unit, by which meters are sorted.
func (c *Reservation) holdsSlot() bool {
	return len(c.meters) > 0 && c.meters[len(c.meters)-1].Unit == policy.UnitConcurrency
}
