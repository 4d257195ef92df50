package fleet

import (
	"encoding/hex"
	"strconv"
)

// counters is the meter's counters in the service, as they were last read.
type counters struct {
	address    address
	totals     totals
	beforeLoss int64 // totals.acquired before Redis lost data, or 0
}

// address tells one set of a meter's counters from another. generation moves on when a counter is full.
type address struct{ windowIndex, generation int64 }

// totals are amounts that only grow, since the service can only add.
type totals struct{ acquired, released, raised, reported int64 }

// level is counted from the base level at the window's start.
func (t totals) level() int64 { return t.acquired - t.released + t.raised }

// addressIn returns where to count, given the present window by this worker's clock.
func (c *counters) addressIn(windowIndex int64) address {
	if lead := c.address.windowIndex - windowIndex; lead == 0 || lead == 1 { // another worker's clock may be just ahead
		return c.address
	}
	return address{windowIndex: windowIndex}
}

// lockName is the number in the name of the lock's counter; see correction.
func (c *counters) lockName(at address) int64 {
	if at != c.address {
		return 0
	}
	return c.totals.raised
}

// sentOrder is an order in an RPC, with what is needed to read its answer.
type sentOrder struct {
	order
	watch     *watch
	abandoned bool // the lease has stopped waiting for the answer
	address   address
	// The order is written in step, and the counters of all steps are read.
	step       int64
	steps      []int64
	changeID   int64 // tells one rateChange from another
	hasReports bool
	backup     backupUse
	listing    listing
}

// result is the service's answer to an order.
type result struct {
	totals, backup     totals
	backupValid        bool
	full               bool // a counter is too high to be read, so totals are wrong
	wonLock, wonChange bool
	recent             int64 // what other replicas that tried for the lock acquired in this second
	unlisted           bool  // the budget belongs on the roster, and is not there
}

// write adds the order's counters to a request. A name is the lease's digest, its address,
// a letter and a number, so nothing of the caller can be read from it.
//
//	t, g, r, s  the totals: acquired, released, raised and reported
//	b           the lock; see correction
//	n           see result.recent
//	c           see rateChange
//	l           how often the budget has been put on the roster
func (o *sentOrder) write(r *request, l *lease) {
	var memory [96]byte
	prefix := hex.AppendEncode(memory[:0], l.digest[:])
	prefix = strconv.AppendInt(append(prefix, '-'), o.address.windowIndex, 10)
	prefix = strconv.AppendInt(append(prefix, '-'), o.address.generation, 10)
	add := func(w window, letter byte, number, hits int64) {
		r.add(w, strconv.AppendInt(append(prefix, '-', letter), number, 10), hits)
	}
	addTotals := func(w window, amounts order) {
		for _, step := range o.steps {
			var a order
			if step == o.step {
				a = amounts
			}
			add(w, 't', step, a.acquire/step)
			add(w, 'g', step, (a.release+a.lower)/step)
			add(w, 'r', step, a.raise/step)
			if o.hasReports {
				add(w, 's', step, a.report/step)
			}
		}
	}
	if o.tryChange {
		add(day, 'c', o.changeID, 1)
	}
	if o.tryLock {
		add(minute, 'b', l.counters.lockName(o.address), 1)
		add(second, 'n', o.step, o.acquire/o.step)
	}
	addTotals(l.kind().window(), o.order)
	if o.backup != backupNone {
		prefix = prefix[:hex.EncodedLen(len(l.digest))] // the backup has no address
		addTotals(month, o.forBackup())
	}
	if o.backup == backupWrite {
		r.add(year, o.listing.markName(), 0)
	}
}

// read takes the order's counters from the front of readings, in the sequence of write.
func (o *sentOrder) read(readings []reading) (r result, rest []reading) {
	var full bool
	next := func(step int64) int64 {
		first := readings[0]
		full, readings = full || first.full || first.count > maxAmount*8/step, readings[1:]
		return first.count * step
	}
	nextTotals := func() (t totals) {
		for _, step := range o.steps {
			t.acquired += next(step)
			t.released += next(step)
			t.raised += next(step)
			if o.hasReports {
				t.reported += next(step)
			}
		}
		return t
	}
	r.wonChange = o.tryChange && next(1) == 1
	if o.tryLock {
		r.wonLock = next(1) == 1
		r.recent = next(o.step) - o.acquire
		full = false // these counters are only hints
	}
	r.totals = nextTotals()
	r.full = full
	if o.backup != backupNone {
		r.backup = nextTotals()
		r.backupValid = !full
	}
	r.unlisted = o.backup == backupWrite && next(1) == 0
	return r, readings
}
