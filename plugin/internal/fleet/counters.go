package fleet

import (
	"encoding/hex"
	"strconv"
)

// entry is one lease's part in a call to the service.
type entry struct {
	// released means that the lease has stopped waiting for the answer.
	released bool

	watch *watch
	order
	address
	// budget and tick are those of the lease when the order was placed.
	budget bool
	tick   int64
	bridge bridge
	// listing is set while the bridge is written.
	listing listing
}

// ticks lists the sizes of tick in which the entry's counters are kept. own saves an allocation.
func (e *entry) ticks(own *[1]int64) []int64 {
	if e.budget {
		return budgetTicks[:]
	}
	own[0] = e.tick
	return own[:]
}

// write adds the entry's counters to a request. A name is the lease's digest, then
// its address, a letter and a number: nothing of the caller can be read from it.
//
//	t, g, r  taken, given back and raised, of which the level is made; see view
//	s        spent by a budget's finished calls
//	b        bids for the turn
//	n        leased in this second by those who bid
//	c        bids to carry use over to a new figure; see change
//	l        how often the budget has been listed; see roster
func (e *entry) write(r *request, l *lease) {
	var memory [96]byte
	prefix := hex.AppendEncode(memory[:0], l.digest[:])
	prefix = strconv.AppendInt(append(prefix, '-'), e.windowIndex, 10)
	prefix = strconv.AppendInt(append(prefix, '-'), e.generation, 10)
	add := func(s window, letter byte, number, hits int64) {
		r.add(s, strconv.AppendInt(append(prefix, '-', letter), number, 10), hits)
	}
	if e.convert {
		add(day, 'c', l.changeName(), 1)
	}
	if e.bid {
		var round int64
		if e.address == l.address {
			round = l.raised
		}
		add(minute, 'b', round, 1)
		add(second, 'n', e.tick, e.take/e.tick)
	}
	addTotals := func(s window, whole order) {
		var own [1]int64
		for _, tick := range e.ticks(&own) {
			var o order
			if tick == e.tick {
				o = whole
			}
			add(s, 't', tick, o.take/tick)
			add(s, 'g', tick, (o.give+o.lower)/tick)
			add(s, 'r', tick, o.raise/tick)
			if e.budget {
				add(s, 's', tick, o.report/tick)
			}
		}
	}
	addTotals(l.serviceWindow(), e.order)
	if e.bridge != bridgeNone {
		prefix = prefix[:hex.EncodedLen(len(l.digest))] // it has no address
		addTotals(month, e.bridged())
	}
	if e.bridge == bridgeWritten {
		e.listing = listingOf(l)
		r.add(year, e.listing.markName(), 0)
	}
}

// read takes the entry's counters from an answer, in the order of write. full means that one cannot be read.
func (e *entry) read(readings []reading) (r result, full bool, rest []reading) {
	next := func(tick int64) int64 {
		count := readings[0].count
		full, readings = full || readings[0].full || count > maxAmount*8/tick, readings[1:]
		return count * tick
	}
	r.converts = e.convert && next(1) == 1
	if e.bid {
		r.won = next(1) == 1
		// These two counters are only hints, so it does no harm if one is full.
		r.recent, full = next(e.tick)-e.take, false
	}
	nextTotals := func() (t totals) {
		var own [1]int64
		for _, tick := range e.ticks(&own) {
			t.taken += next(tick)
			t.returned += next(tick)
			t.raised += next(tick)
			if e.budget {
				t.reported += next(tick)
			}
		}
		return t
	}
	r.totals = nextTotals()
	if e.bridge != bridgeNone {
		wasFull := full
		r.bridged = nextTotals()
		if !full {
			r.bridge = e.bridge
		}
		full = wasFull // a full bridge is only of no use
	}
	if e.bridge == bridgeWritten {
		r.unlisted, readings = readings[0].count == 0, readings[1:]
	}
	return r, full, readings
}
