package fleet

import "github.com/llmlimit/llmlimit/policy"

// backupUse is what an order does with a monthly budget's backup counters.
//
// The service starts its year afresh in the middle of December. Running replicas carry the count over
// (see roster), but there may be none. So until then the budget is also counted in the service's
// month window. For the rest of December that backup is read, and the new level is raised by it.
type backupUse uint8

const (
	backupNone backupUse = iota
	backupWrite
	backupRead
)

func (l budgetLease) backupUse(at address) backupUse {
	lastYear := year.index(l.spec.budgetEnd - 1)
	switch {
	case l.spec.period != policy.CalendarMonth || periodEnd(l.spec.period, year.start(lastYear)-1) != l.spec.budgetEnd:
		return backupNone // no year starts within the period
	case at.windowIndex < lastYear:
		return backupWrite
	}
	return backupRead
}

// forBackup is what the order adds to the backup.
func (o *sentOrder) forBackup() order {
	if o.backup != backupWrite {
		return order{}
	}
	copied := o.order
	if o.address.generation > 0 { // these corrections fill fresh counters, and the backup still has its old ones
		copied.raise, copied.lower = 0, 0
	}
	copied.raise += o.seed
	return copied
}
