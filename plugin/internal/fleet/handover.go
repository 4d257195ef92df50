package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// handover passes on the leases of a worker that has gone. Leases outlive a reload
// or a crash, but its watches do not, and unreported use would lie there until
// its key came again. So a successor looks through them all.
type handover struct {
	table *state.Table
	// row is the next to look through, or rows if no sweep is under way.
	row uint64
	// noted means that this worker has set the notice's used.
	noted bool
	// askAt is when to read the notice again.
	askAt time.Duration
}

// notice is what the workers share about that: whether any has ever had leases,
// and whether one has left some that nobody has taken over.
type notice struct{ used, abandoned bool }

const sweepRows = 128

func (f *Fleet) updateNotice(now time.Duration, edit func(*notice) bool) {
	var n notice
	state.Change(f.handover.table, state.ID{}, now, &n, func() time.Duration {
		if edit(&n) {
			return never
		}
		return 0
	})
}

// noteInUse records that there are leases to inherit.
func (f *Fleet) noteInUse(now time.Duration) {
	if !f.handover.noted {
		f.handover.noted = true
		f.updateNotice(now, func(n *notice) bool { n.used = true; return true })
	}
}

// Leave hands this worker's leases to whichever other is next at work.
func (f *Fleet) Leave(now time.Duration) {
	for _, c := range f.service.calls {
		f.abandon(c, now)
	}
	f.service.calls = nil
	if len(f.schedule.watches) > 0 {
		f.updateNotice(now, func(n *notice) bool { n.abandoned = true; return true })
	}
}

// inherit starts a sweep if a worker has left. One that is starting may be replacing one that crashed.
func (f *Fleet) inherit(now time.Duration, starting bool) {
	var found notice
	f.updateNotice(now, func(n *notice) bool {
		found, n.abandoned = *n, false
		return found.abandoned
	})
	f.handover.askAt = now + time.Second
	if found.abandoned || found.used && starting {
		f.handover.row = 0
	}
}

// sweep puts the leases of the next few rows on this worker's agenda.
func (f *Fleet) sweep(now time.Duration) {
	h, m := &f.handover, f.moment(now)
	if h.row == rows && now >= h.askAt {
		f.inherit(now, false)
	}
	visits := 0
	for end := min(h.row+sweepRows, rows); h.row < end && visits < maxVisits; h.row++ {
		f.leases.Scan(h.row, now, func(id state.ID, value []byte) {
			visits++
			state.Decode(&f.lease, value)
			f.attend(id, m, nil)
		})
	}
}
