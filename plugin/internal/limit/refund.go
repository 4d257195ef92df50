package limit

import "github.com/llmlimit/llmlimit/policy"

// ExpectRefund makes Tighten count a failed call's tokens as given back, and its
// request too if it was refused. Headers can leave before the call is settled.
func (c *Reservation) ExpectRefund(refused bool) {
	for i := range c.buckets {
		m := &c.meters[i]
		if c.held && m.Amount > 0 && m.Unit != policy.UnitConcurrency && (refused || m.Unit != policy.UnitRequests) {
			c.buckets[i].Refund(c.rate(m), c.seenAt, c.takenAt, c.reservedOn(m))
		}
	}
}
