package limit

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// slotCounter is the calls in flight under a limit on concurrency.
type slotCounter struct {
	ledger *Ledger
	record *record
	meter  *policy.Meter
	limit  int64
}

// Nobody knows when a slot will come free, so waits are reckoned as if each call took a second.
func slotRefillTime(limit int64) time.Duration { return max(time.Second/time.Duration(limit), 1) }

func slotWait(inUse, limit int64) time.Duration {
	return time.Duration(inUse+1-limit) * slotRefillTime(limit)
}

func (c *slotCounter) inUse(now time.Duration) int64 {
	return c.ledger.slotsInUse(c.record, c.limit, now)
}

func (c *slotCounter) check(_ amount, now time.Duration) finding {
	return finding{meter: c.meter, wait: slotWait(c.inUse(now), c.limit), refillTime: slotRefillTime(c.limit)}
}

func (c *slotCounter) take(_ amount, _ bool, now time.Duration) bool {
	if c.record.slots() >= c.limit {
		c.ledger.dropDeadHolders(c.record, now)
	}
	c.record.addSlots(c.ledger.space.Worker, 1)
	return true
}

func (c *slotCounter) settle(amount, int64, time.Duration) {
	c.record.addSlots(c.ledger.space.Worker, -1)
}

func (c *slotCounter) level(time.Duration) (remaining int64, untilFull time.Duration, known bool) {
	return max(0, c.limit-c.record.slots()), 0, true
}

func (l *Ledger) dropDeadHolders(r *record, now time.Duration) {
	r.holders = slices.DeleteFunc(r.holders, func(h holder) bool { return l.isDead(h, now) })
}

// Census counts something over all workers, such as their waiting calls. As with slots, a dead worker's part lapses.
type Census struct {
	ledger *Ledger
	record record
}

// Census returns the census of that ID.
func (l *Ledger) Census(id state.ID) *Census { return &Census{l, record{id: id}} }

// Add changes this worker's part. It returns the change, which is 0 if this worker was taken for dead.
func (c *Census) Add(delta int, now time.Duration) (change int64) {
	c.ledger.openSlots += delta
	c.ledger.Heartbeat(now)
	c.ledger.change(&c.record, now, func() time.Duration {
		before := c.record.slots()
		c.record.addSlots(c.ledger.space.Worker, int64(delta))
		change = c.record.slots() - before
		return now
	})
	return change
}

// DropDead takes out the parts of dead workers. It returns their sum, and whether another live worker has a part.
func (c *Census) DropDead(now time.Duration) (dead int64, others bool) {
	c.ledger.change(&c.record, now, func() time.Duration {
		before := c.record.slots()
		c.ledger.dropDeadHolders(&c.record, now)
		dead = before - c.record.slots()
		if dead == 0 {
			return 0
		}
		return now
	})
	return dead, slices.ContainsFunc(c.record.holders, func(h holder) bool { return h.worker != c.ledger.space.Worker })
}

// Count returns the sum over the live workers.
func (c *Census) Count(now time.Duration) int64 {
	c.ledger.read(&c.record, now)
	return c.ledger.slotsInUse(&c.record, 0, now)
}

// Reached reports whether the count has reached a bound.
func (c *Census) Reached(bound int64, now time.Duration) bool {
	c.ledger.read(&c.record, now)
	return c.ledger.slotsInUse(&c.record, bound, now) >= bound
}
