package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// leaseRows never changes, so that leases survive a change of capacity.
const leaseRows = 32768

// leaseTable is the replica's leases in shared data. Its methods hand out a private
// copy of a lease, which is valid until the table's next use.
type leaseTable struct {
	table  *state.Table
	buffer lease // holds that copy, to save an allocation
}

func (t *leaseTable) load(id state.ID, m moment) *lease {
	state.Load(t.table, id, m.mono, &t.buffer)
	return &t.buffer
}

// update edits a lease atomically, and stores it if edit returns true. edit runs again if another worker wrote first.
func (t *leaseTable) update(id state.ID, m moment, edit func(*lease) bool) *lease {
	l := &t.buffer
	state.Change(t.table, id, m.mono, l, func() time.Duration {
		if !edit(l) {
			return 0
		}
		return l.keepUntil(m)
	})
	return l
}
