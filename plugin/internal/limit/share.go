package limit

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

const (
	// A tenant counts as active in the epoch of its last call, and in the next.
	activeEpoch = 10 * time.Second
	// A tenant past its share may borrow while the common bucket is within a tenth of full. That
	// lends only refill that would soon be lost, and keeps the rest for the other tenants.
	lendablePart = 10
)

// tenantShare is a tenant's part of a limit with shares. With weights of 3 and 1, and both tenants active,
// the first has a record of its own that refills at three quarters of the limit. A call needs room in the
// common record, and also in its tenant's unless it can borrow.
type tenantShare struct {
	owner    *Reservation
	record   record
	counters counterSet
	weight   float64
	// fraction is weight over the weights of all active tenants, or 0 until the tenant has enrolled.
	fraction float64
	// borrowed means that the call was charged nothing from the share's rates.
	taken, borrowed bool
}

func newTenantShare(r *Reservation, weight float64) *tenantShare {
	s := &tenantShare{owner: r, weight: weight}
	s.record.id = r.ledger.space.Hash(r.record.id).Text(r.call.FoldedTenant()).ID()
	return s
}

// enrol counts the tenant as active, refused or not, and sizes its counters by the fraction that results.
func (s *tenantShare) enrol(now time.Duration) {
	ledger := s.owner.ledger
	epoch, until := int64(now/activeEpoch)+1, now+2*activeEpoch
	var countedIn int64
	var isNew bool
	state.Change(ledger.records, ledger.space.Hash(s.record.id).Number(0).ID(), now, &countedIn, func() time.Duration {
		isNew = countedIn < epoch
		if !isNew {
			return 0
		}
		countedIn = epoch
		return until
	})
	var weights epochSum
	state.Change(ledger.records, ledger.space.Hash(s.owner.record.id).Number(1).ID(), now, &weights, func() time.Duration {
		weights.advanceTo(epoch)
		if !isNew {
			return 0
		}
		weights.current += s.weight
		return until
	})
	if fraction := s.weight / max(weights.current, weights.previous, s.weight); fraction != s.fraction {
		s.resize(fraction)
	}
}

func (s *tenantShare) resize(fraction float64) {
	s.fraction, s.counters = fraction, s.counters[:0]
	for _, counter := range s.owner.local {
		switch common := counter.Counter.(type) {
		case *rateCounter:
			own := rateCounter{record: &s.record, meter: common.meter, rate: partOf(common.rate, fraction)}
			counter.Counter = &shareOfRate{own, s, common}
		case *slotCounter:
			own := slotCounter{common.ledger, &s.record, common.meter, max(1, int64(float64(common.limit)*fraction+0.5))}
			counter.Counter = &shareOfSlots{own, s, common}
		}
		s.counters = append(s.counters, counter)
	}
}

func partOf(rate bucket.Rate, fraction float64) bucket.Rate {
	rate.Window = time.Duration(min(float64(rate.Window)/fraction, float64(bucket.Forever)))
	rate.Burst = max(1, int64(float64(rate.Burst)*fraction))
	return rate
}

func (s *tenantShare) look(c *choice, now time.Duration) finding {
	s.enrol(now)
	s.owner.ledger.read(&s.record, now)
	if len(s.record.cells) > 0 && s.owner.labelIsStale(&s.record) {
		s.owner.ledger.change(&s.record, now, func() time.Duration {
			s.owner.relabel(&s.record, s.counters, now)
			return s.counters.fullAt(now)
		})
	}
	if s.record.fraction > float32(s.fraction) {
		s.shrink(c, now)
	}
	return s.counters.check(c, now)
}

// shrink stores the share at its smaller size. Otherwise a tenant that is refused would never work off what it used of the larger.
func (s *tenantShare) shrink(c *choice, now time.Duration) {
	s.owner.ledger.change(&s.record, now, func() time.Duration {
		for _, counter := range s.counters {
			if rate, isRate := counter.Counter.(*shareOfRate); isRate && counter.meter.Amount > 0 {
				rate.trim(c.on(counter.meter), now)
			}
		}
		s.record.fraction = float32(s.fraction)
		return s.counters.fullAt(now)
	})
}

func (s *tenantShare) take(c *choice, force bool, now time.Duration) bool {
	if s.fraction == 0 {
		s.enrol(now)
	}
	s.owner.ledger.change(&s.record, now, func() time.Duration {
		if s.owner.labelIsStale(&s.record) {
			s.owner.relabel(&s.record, s.counters, now)
		}
		s.taken = force || s.counters.check(c, now).wait <= 0
		if !s.taken {
			return 0
		}
		s.borrowed = slices.ContainsFunc(s.counters, func(counter meteredCounter) bool {
			rate, isRate := counter.Counter.(*shareOfRate)
			a := c.on(counter.meter)
			return isRate && a.needed > 0 && rate.ownWait(a, now) > 0
		})
		s.counters.take(c, force, now)
		s.record.fraction = float32(s.fraction)
		return s.counters.fullAt(now)
	})
	return s.taken
}

func (s *tenantShare) settle(c *choice, spent *Cost, now time.Duration) {
	if s.taken && !s.counters.unchangedBy(c, spent) {
		s.owner.ledger.change(&s.record, now, func() time.Duration {
			s.counters.settle(c, spent, now)
			return s.counters.fullAt(now)
		})
	}
	s.taken = false
}

// finding gives the wait until a call fits its share or can borrow, whichever comes first.
func (s *tenantShare) finding(own finding, untilLendable time.Duration) finding {
	own.wait, own.cause, own.queueID = min(own.wait, untilLendable), causeShareUsedUp, s.record.id
	if own.wait <= 0 {
		return ampleRoom
	}
	return own
}

type shareOfRate struct {
	rateCounter
	share  *tenantShare
	common *rateCounter
}

// trimmed returns the share's bucket, rescaled if its fraction has fallen. It also drops savings that
// the common bucket no longer has, which would let this tenant take the other tenants' refill.
func (c *shareOfRate) trimmed(a amount, now time.Duration) bucket.Bucket {
	b := c.record.bucket(c.meter)
	used := b.Used(c.rate, now)
	if earlier := c.record.fraction; earlier > float32(c.share.fraction) {
		used = min(used, max(float64(c.rate.Burst), used*c.share.fraction/float64(earlier)))
	}
	inCommon, _, _ := c.common.level(now)
	leeway := 3*float64(a.reserved) + float64(c.rate.Amount)/c.rate.Window.Seconds()
	b.Set(c.rate, now, max(used, float64(c.rate.Burst-inCommon)-leeway))
	return b
}

func (c *shareOfRate) ownWait(a amount, now time.Duration) time.Duration {
	return c.trimmed(a, now).Wait(c.rate, now, a.needed)
}

func (c *shareOfRate) check(a amount, now time.Duration) finding {
	_, untilFull, _ := c.common.level(now)
	untilLendable := untilFull - c.common.rate.RefillTime(c.common.rate.Burst/lendablePart)
	if c.share.owner.state == taken { // the common bucket has been charged for this call already
		untilLendable -= c.common.rate.RefillTime(a.reserved)
	}
	return c.share.finding(finding{meter: c.meter, wait: c.ownWait(a, now), refillTime: c.rate.RefillTime(a.reserved)}, untilLendable)
}

func (c *shareOfRate) trim(a amount, now time.Duration) {
	trimmed := c.trimmed(a, now)
	*c.record.open(keyOf(c.meter)) = trimmed
}

func (c *shareOfRate) take(a amount, force bool, now time.Duration) bool {
	c.trim(a, now)
	return c.share.borrowed || c.rateCounter.take(a, force, now)
}

func (c *shareOfRate) settle(a amount, cost int64, now time.Duration) {
	if !c.share.borrowed {
		c.rateCounter.settle(a, cost, now)
	}
}

type shareOfSlots struct {
	slotCounter
	share  *tenantShare
	common *slotCounter
}

func (c *shareOfSlots) check(a amount, now time.Duration) finding {
	inUse, limit := c.common.inUse(now), c.common.limit
	if c.share.owner.state == taken {
		inUse--
	}
	keptBack := (limit + lendablePart - 1) / lendablePart
	return c.share.finding(c.slotCounter.check(a, now), slotWait(inUse, max(1, limit-keptBack)))
}
