package limit

import "github.com/llmlimit/llmlimit/policy"

// unpriced stands for the price of a job whose request shows nothing of its cost.
var unpriced = policy.Price{Model: "*", CoversText: true}

// openJob has a call that starts a job reserve a micro, so that a spent budget stops it.
func (c *Reservation) openJob() {
	if c.demand.StartsJob {
		c.price, c.reserved[policy.UnitMoney] = &unpriced, 1
	}
}
