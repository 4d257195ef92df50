package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// handover passes on the leases of a worker that has gone. Leases outlive a reload or a crash, but a worker's
// schedule does not, and unreported use would wait for the bucket's next call. So a successor scans the table.
type handover struct {
	table  *state.Table // holds one handoverFlags
	row    uint64       // the next to scan, or leaseRows if no scan is under way
	pollAt time.Duration
}

// handoverFlags says whether any worker has ever had leases, and whether one has left some that nobody has adopted.
type handoverFlags struct{ inUse, orphaned bool }

func (h *handover) scanning() bool { return h.row < leaseRows }

// update edits the flags atomically, and returns what they were.
func (h *handover) update(now time.Duration, edit func(*handoverFlags)) (old handoverFlags) {
	var flags handoverFlags
	state.Change(h.table, state.ID{}, now, &flags, func() time.Duration {
		old = flags
		edit(&flags)
		if flags == old {
			return 0
		}
		return never
	})
	return old
}

// poll starts a scan if a worker has left. A starting worker may be replacing one that crashed, and so set no flag.
func (h *handover) poll(now time.Duration, starting bool) {
	found := h.update(now, func(flags *handoverFlags) { flags.orphaned = false })
	h.pollAt = now + time.Second
	if found.orphaned || found.inUse && starting {
		h.row = 0
	}
}

// Leave hands this worker's leases to whichever other worker next has a tick.
func (f *Fleet) Leave(now time.Duration) {
	for _, c := range f.rpcs {
		f.abandon(c, now)
	}
	f.rpcs = nil
	if len(f.schedule.watches) > 0 {
		f.handover.update(now, func(flags *handoverFlags) { flags.orphaned = true })
	}
}

// adoptLeases puts the leases of the scan's next few rows on this worker's schedule.
func (f *Fleet) adoptLeases(now time.Duration) {
	const maxRows = 128
	h, m := &f.handover, f.clock.at(now)
	if !h.scanning() && now >= h.pollAt {
		h.poll(now, false)
	}
	visits := 0
	for end := min(h.row+maxRows, leaseRows); h.row < end && visits < maxVisits; h.row++ {
		f.leases.table.Scan(h.row, now, func(id state.ID, stored []byte) {
			visits++
			var l lease
			state.Decode(&l, stored)
			f.watch(id, &l, m, nil)
		})
	}
}
