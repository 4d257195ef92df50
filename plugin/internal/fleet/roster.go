package fleet

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// roster keeps a monthly budget's count when the service starts its year afresh, in December.
//
// A replica that has a budget's lease carries the count over, but those that knew it may all have
// been replaced. So in that month each budget is listed in the service, in numbered slots made of
// counters. In each of the year's last minutes the running workers share out the slots, and
// take up a lease on every budget in them.
type roster struct {
	// unlisted are the budgets that this worker has yet to list.
	unlisted []listing
	// busy marks a call for the roster, and restUntil is when the next may be made.
	busy      bool
	restUntil time.Duration
	// readMinute is the last minute, from 1970, in which this worker found every slot given out.
	readMinute int64
}

const (
	// readingTime is how long before the year's end the roster is read. An outage must outlast it to matter.
	readingTime = 15 * time.Minute
	// A counter holds 32 bits, so a listing is cut into words of 3 bytes.
	wordSize, listingWords = 3, 6
	slotsPerCall           = 16
	// maxUnlisted bounds a worker's memory. A budget that is left out comes up again with its next order.
	maxUnlisted = 4096
)

// listing is a budget's digest, and then the index of its tick from 1. An empty slot reads as zeros.
type listing [wordSize * listingWords]byte

func listingOf(l *lease) (listed listing) {
	listed[copy(listed[:], l.digest[:])] = byte(slices.Index(budgetTicks[:], l.tick()) + 1)
	return listed
}

func (l *listing) digest() [16]byte { return [16]byte(l[:]) }

// markName names the counter that says whether the budget is listed.
func (l *listing) markName() []byte {
	digest := l.digest()
	return append(hex.AppendEncode(nil, digest[:]), "-l0"...)
}

func slotName(slot int64, word int) []byte {
	return []byte("roster-" + strconv.FormatInt(slot, 10) + "-" + strconv.Itoa(word))
}

func (r *roster) want(l listing) {
	if len(r.unlisted) < maxUnlisted && !slices.Contains(r.unlisted, l) {
		r.unlisted = append(r.unlisted, l)
	}
}

// nextRosterWork returns when tendRoster is next needed. That is within a day, as no timer runs for a year.
func (f *Fleet) nextRosterWork(now time.Duration) time.Duration {
	r, m := &f.roster, f.moment(now)
	var wait time.Duration
	switch untilReading := year.length - time.Duration(m.wall)%year.length - readingTime; {
	case r.busy:
		return never
	case len(r.unlisted) > 0:
	case untilReading > 0:
		wait = min(untilReading, day.length)
	case r.readMinute == m.wall/int64(time.Minute):
		wait = time.Minute - time.Duration(m.wall)%time.Minute
	}
	return max(now+wait, r.restUntil)
}

func (f *Fleet) tendRoster(now time.Duration) {
	switch {
	case !f.service.takesOrders() || f.nextRosterWork(now) > now:
	case len(f.roster.unlisted) > 0:
		f.list(now)
	default:
		f.readRoster(now)
	}
}

// callForRoster makes a call, and runs then if it is answered.
func (f *Fleet) callForRoster(now time.Duration, write func(*request), then func([]reading, time.Duration)) {
	const rest = 10 * time.Millisecond
	c := f.begin(now)
	write(&f.service.request)
	c.done = func(readings []reading, now time.Duration) {
		f.roster.busy, f.roster.restUntil = false, now+rest
		if readings != nil {
			then(readings, now)
		}
	}
	f.roster.busy = true
	f.dispatch(c, now)
}

// list takes new slots for some budgets, and fills them. After a failure it starts again, as a budget may be listed twice.
func (f *Fleet) list(now time.Duration) {
	batch := slices.Clone(f.roster.unlisted[:min(len(f.roster.unlisted), slotsPerCall)])
	f.callForRoster(now, func(r *request) { r.add(year, []byte("roster"), int64(len(batch))) }, func(readings []reading, now time.Duration) {
		first := readings[0].count - int64(len(batch))
		f.callForRoster(now, func(r *request) {
			for i := range batch {
				batch[i].write(r, first+int64(i))
			}
		}, func([]reading, time.Duration) { f.roster.unlisted = f.roster.unlisted[len(batch):] })
	})
}

func (l *listing) write(r *request, slot int64) {
	for word := range listingWords {
		var value [4]byte
		copy(value[:wordSize], l[word*wordSize:])
		r.add(year, slotName(slot, word), int64(binary.LittleEndian.Uint32(value[:])))
	}
	r.add(year, l.markName(), 1)
}

// readRoster takes the next slots that no worker has had in this minute, and reads them.
func (f *Fleet) readRoster(now time.Duration) {
	thisMinute := f.moment(now).wall / int64(time.Minute)
	f.callForRoster(now, func(r *request) {
		r.add(year, []byte("roster"), 0)
		r.add(minute, []byte("roster"), slotsPerCall)
	}, func(readings []reading, now time.Duration) {
		first, end := readings[1].count-slotsPerCall, min(readings[0].count, readings[1].count)
		if first >= end {
			f.roster.readMinute = thisMinute
			return
		}
		f.callForRoster(now, func(r *request) {
			for i := range (end - first) * listingWords {
				r.add(year, slotName(first+i/listingWords, int(i%listingWords)), 0)
			}
		}, func(readings []reading, now time.Duration) {
			for words := range slices.Chunk(readings[:(end-first)*listingWords], listingWords) {
				f.carry(readListing(words), f.moment(now))
			}
		})
	})
}

func readListing(words []reading) (l listing) {
	for i, word := range words {
		copy(l[i*wordSize:][:wordSize], binary.LittleEndian.AppendUint32(nil, uint32(word.count)))
	}
	return l
}

// carry has a lease of its own look at a listed budget. To the service it is one more replica, with no callers.
func (f *Fleet) carry(listed listing, m moment) {
	digest := listed.digest()
	tick := int(listed[len(digest)]) - 1
	if tick < 0 || tick >= len(budgetTicks) {
		return
	}
	id := f.space.Hash(state.ID{}).Text(string(digest[:])).ID()
	f.update(id, m, func(l *lease) bool {
		l.meterSpec = meterSpec{depth: budgetTicks[tick] * ticksInABudget, window: policy.CalendarMonth, ends: f.periodEnd(policy.CalendarMonth, m)}
		l.digest, l.curious = digest, true
		return true
	})
	f.attend(id, m, nil)
}
