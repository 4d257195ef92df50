package fleet

import "time"

// Amend charges more units for a call that has already ended. A budget takes a negative number as a refund.
func (d *LeaseUse) Amend(units int64, now time.Duration) {
	f, m, amount := d.fleet, d.fleet.moment(now), d.amount(units)
	f.update(d.id, m, func(l *lease) bool {
		if l.window == 0 {
			d.adopt(l, m)
		}
		l.spend(m, amount)
		if l.isBudget() {
			l.unreported += amount // the service's count cannot fall, so later calls make up a refund
		}
		return true
	})
	f.tell(d.Reporter, m)
	f.attend(d.id, m, d.Reporter)
}
