package limit

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// A tenant counts as active in the epoch of its last call, and in the next.
	epochLength = 10 * time.Second
	// A tenant past its floor may borrow while the common bucket is within a tenth
	// of full. That lends only what would soon spill, and keeps the rest for others.
	lendable = 10
)

// tenantShare is a tenant's part of a limit with shares: a second account that refills
// at the tenant's weight over the weights of all active tenants. A call needs room
// in the common buckets, and in its floor unless it can borrow.
type tenantShare struct {
	claim    *Reservation
	id       state.ID
	weight   float64
	fraction float64

	held, borrowed bool
	takenAt        time.Duration
}

func newTenantShare(c *Reservation, weight float64) *tenantShare {
	tenant := c.call.FoldedTenant()
	return &tenantShare{claim: c, weight: weight, id: c.ledger.space.Hash(c.id).Text(tenant).ID()}
}

// enrol counts the tenant as active, refused or not, and works out its fraction.
func (f *tenantShare) enrol(now time.Duration) {
	ledger := f.claim.ledger
	epoch, until := int64(now/epochLength)+1, now+2*epochLength
	var counted int64
	var fresh bool
	state.Change(ledger.records, ledger.space.Hash(f.id).Number(0).ID(), now, &counted, func() time.Duration {
		fresh = counted < epoch
		if !fresh {
			return 0
		}
		counted = epoch
		return until
	})
	var all epochSum // of the active tenants' weights
	state.Change(ledger.records, ledger.space.Hash(f.claim.id).Number(1).ID(), now, &all, func() time.Duration {
		all.turnTo(epoch)
		if !fresh {
			return 0
		}
		all.current += f.weight
		return until
	})
	f.fraction = f.weight / max(all.current, all.previous, f.weight)
}

func (f *tenantShare) rate(m *policy.Meter) bucket.Rate {
	r := f.claim.rate(m)
	r.Window = time.Duration(min(float64(r.Window)/f.fraction, float64(bucket.Forever)))
	r.Burst = max(1, int64(float64(r.Burst)*f.fraction))
	return r
}

// look adds the floor to the claim's outlook.
func (f *tenantShare) look(now time.Duration) {
	f.enrol(now)
	f.assess(f.claim.ledger.read(f.id, now), now)
}

// assess brings the floor's buckets up to date, and reports whether the call fits or can borrow.
func (f *tenantShare) assess(a *record, now time.Duration) (fits bool) {
	c := f.claim
	fits, f.borrowed = true, false
	for i := range c.meters {
		m := &c.meters[i]
		if c.reserved[m.Unit] == 0 {
			continue
		}
		var own, lent, span time.Duration
		if m.Unit == policy.UnitConcurrency {
			slots := max(1, int64(float64(m.Amount)*f.fraction+0.5))
			own, span = slotWait(c.ledger.slotsInUse(a, slots, now), slots), slotRefillTime(slots)
			lent = slotWait(c.slots, max(1, m.Amount-(m.Amount+lendable-1)/lendable))
		} else {
			b, r, common := a.bucket(m), f.rate(m), c.rate(m)
			f.trim(a, b, m, c.buckets[i].Remaining(common, now), now)
			own, span = b.Wait(r, now, c.need(m)), r.RefillTime(c.reservedOn(m))
			lent = c.buckets[i].UntilFull(common, now) - common.RefillTime(common.Burst/lendable)
			if c.held { // the call's own reservation is in the common bucket already
				lent -= common.RefillTime(c.reservedOn(m))
			}
			f.borrowed = f.borrowed || own > 0
		}
		if wait := min(own, lent); wait > 0 {
			fits = false
			if c.consider(m, wait, span) {
				c.outlook.QueueID = f.id
			}
		}
	}
	a.fraction = float32(f.fraction)
	return fits
}

// trim rescales a floor whose fraction has changed, and drops savings that the
// common bucket no longer has: they would let this tenant take others' refill.
func (f *tenantShare) trim(a *record, b *bucket.Bucket, m *policy.Meter, common int64, now time.Duration) {
	r := f.rate(m)
	used := b.Used(r, now)
	if a.fraction > float32(f.fraction) {
		used = min(used, max(float64(r.Burst), used*f.fraction/float64(a.fraction)))
	}
	leeway := 3*float64(f.claim.reservedOn(m)) + float64(r.Amount)/r.Window.Seconds()
	b.Set(r, now, max(used, float64(r.Burst-common)-leeway))
}

func (f *tenantShare) take(now time.Duration, force bool) bool {
	c := f.claim
	c.ledger.change(f.id, now, func(a *record) time.Duration {
		f.held = f.assess(a, now) || force
		if !f.held {
			return 0
		}
		until := now
		f.takenAt = now
		for i := range c.meters {
			if m := &c.meters[i]; m.Unit == policy.UnitConcurrency {
				a.addSlots(c.ledger.space.Worker, 1)
			} else if cost := c.reservedOn(m); cost > 0 {
				b, r := a.bucket(m), f.rate(m)
				if !f.borrowed {
					f.takenAt = max(f.takenAt, b.Take(r, now, cost))
				}
				until = max(until, now+b.UntilFull(r, now))
			}
		}
		return until
	})
	return f.held
}
