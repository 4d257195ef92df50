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

// roster is a list of monthly budgets, which keeps their counts when the service starts its year afresh, in December.
//
// A replica that has a budget's lease carries the count over, but those that knew it may all have
// been replaced. So in that month each budget is listed in the service, in numbered slots made of
// counters. In each of the year's last minutes the running workers share out the slots, and
// open a lease on every budget in them.
type roster struct {
	unlisted   []listing // the budgets that this worker has yet to list
	busy       bool      // an RPC for the roster is in flight
	pauseUntil time.Duration
	readMinute int64 // the last minute, from 1970, in which this worker found every slot taken
}

const (
	// readingTime is how long before the year's end the roster is read. An outage must outlast it to matter.
	readingTime = 15 * time.Minute
	// A counter holds 32 bits, so a listing is cut into words of 3 bytes.
	wordSize, listingWords = 3, 6
	digestSize             = len(lease{}.digest)
	slotsPerRPC            = 16
	// maxUnlisted bounds a worker's memory. A budget that is left out comes up again with its next order.
	maxUnlisted = 4096
)

// listing is a budget's digest, and then the index of its step from 1. An empty slot reads as zeros.
type listing [wordSize * listingWords]byte

func (l budgetLease) listing() (listed listing) {
	copy(listed[:], l.digest[:])
	listed[digestSize] = byte(slices.Index(budgetSteps[:], l.step()) + 1)
	return listed
}

// markName names the counter that says whether the budget is listed.
func (l *listing) markName() []byte {
	return append(hex.AppendEncode(nil, l[:digestSize]), "-l0"...)
}

func slotName(slot int64, word int) []byte {
	return []byte("roster-" + strconv.FormatInt(slot, 10) + "-" + strconv.Itoa(word))
}

func (r *roster) add(l listing) {
	if len(r.unlisted) < maxUnlisted && !slices.Contains(r.unlisted, l) {
		r.unlisted = append(r.unlisted, l)
	}
}

// next returns when the roster next needs work. That is within a day, since no timer runs for a year.
func (r *roster) next(m moment) time.Duration {
	var wait time.Duration
	switch untilReading := year.length - time.Duration(m.wall)%year.length - readingTime; {
	case r.busy:
		return never
	case len(r.unlisted) > 0:
	case untilReading > 0:
		wait = min(untilReading, day.length)
	case r.readMinute == minute.index(m.wall):
		wait = time.Minute - time.Duration(m.wall)%time.Minute
	}
	return max(m.mono+wait, r.pauseUntil)
}

func (f *Fleet) workOnRoster(now time.Duration) {
	switch {
	case !f.canSend() || f.roster.next(f.clock.at(now)) > now:
	case len(f.roster.unlisted) > 0:
		f.writeRoster(now)
	default:
		f.readRoster(now)
	}
}

// sendForRoster sends a request, and runs then if it is answered.
func (f *Fleet) sendForRoster(r *request, now time.Duration, then func([]reading, time.Duration)) {
	done := func(readings []reading, now time.Duration) {
		f.roster.busy, f.roster.pauseUntil = false, now+10*time.Millisecond
		if readings != nil {
			then(readings, now)
		}
	}
	f.roster.busy = true
	f.send(&rpc{done: done}, r, now)
}

// writeRoster takes new slots for some budgets, and fills them. After a failure
// it starts again, since it does no harm to list a budget twice.
func (f *Fleet) writeRoster(now time.Duration) {
	count := min(len(f.roster.unlisted), slotsPerRPC)
	r := f.buffers.newRequest()
	r.add(year, []byte("roster"), int64(count))
	f.sendForRoster(r, now, func(readings []reading, now time.Duration) {
		r := f.buffers.newRequest()
		for i, listed := range f.roster.unlisted[:count] {
			listed.write(r, readings[0].count-int64(count-i))
		}
		f.sendForRoster(r, now, func([]reading, time.Duration) { f.roster.unlisted = f.roster.unlisted[count:] })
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

// readRoster takes the next slots that no worker has taken in this minute, and reads them.
func (f *Fleet) readRoster(now time.Duration) {
	thisMinute := minute.index(f.clock.at(now).wall)
	r := f.buffers.newRequest()
	r.add(year, []byte("roster"), 0)             // the slots in use
	r.add(minute, []byte("roster"), slotsPerRPC) // the slots that readers have taken
	f.sendForRoster(r, now, func(readings []reading, now time.Duration) {
		first, end := readings[1].count-slotsPerRPC, min(readings[0].count, readings[1].count)
		if first >= end {
			f.roster.readMinute = thisMinute
			return
		}
		r := f.buffers.newRequest()
		for i := range (end - first) * listingWords {
			r.add(year, slotName(first+i/listingWords, int(i%listingWords)), 0)
		}
		f.sendForRoster(r, now, func(readings []reading, now time.Duration) {
			for words := range slices.Chunk(readings[:(end-first)*listingWords], listingWords) {
				f.carryOver(readListing(words), f.clock.at(now))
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

// carryOver opens a lease on a listed budget, which acts as one more replica with no calls. It takes
// a snapshot now, and so corrects the new year's counters when it finds them empty.
func (f *Fleet) carryOver(listed listing, m moment) {
	digest, stepIndex := [digestSize]byte(listed[:]), int(listed[digestSize])-1
	if stepIndex < 0 || stepIndex >= len(budgetSteps) {
		return
	}
	id := f.space.Hash(state.ID{}).Text(string(digest[:])).ID()
	end := f.clock.periodEnd(policy.CalendarMonth, m)
	l := f.leases.update(id, m, func(l *lease) bool {
		l.spec = meterSpec{size: budgetSteps[stepIndex] * maxBudgetSteps, period: policy.CalendarMonth, budgetEnd: end}
		l.digest, l.wantsSnapshot = digest, true
		return true
	})
	f.watch(id, l, m, nil)
}
