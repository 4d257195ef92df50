// Package limit enforces the operator's limits: it reserves an estimate in shared
// buckets when a call arrives, and settles to the real usage when it ends.
//
// It never touches a stream or the host, and must not import filter or abi.
package limit

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// rows never changes, so that use survives a change of capacity.
	rows = 32768
	// A worker that holds concurrency slots beats at this interval. Its slots
	// are void once it has been silent for three beats.
	beatInterval = 5 * time.Second
	// slotLife is how long an untouched entry with open slots is kept.
	slotLife = 24 * time.Hour
)

// Ledger is one worker's access to the buckets of all limits.
type Ledger struct {
	space   *state.Space
	records *state.Table
	beats   *state.Table
	// histories has what each kind of call has lately cost.
	histories *state.Table
	// These are nil without a fleet.
	fleet  *fleet.Fleet
	config *policy.Config

	openSlots int
	beatAt    time.Duration

	// These are the ones being worked on.
	record  record
	history history
	buffer  []byte
}

// NewLedger returns a ledger with room for capacity live buckets of limits.
func NewLedger(space *state.Space, capacity int) *Ledger {
	histories := space.Table("histories", rows/2, (capacity+3)/4)
	histories.Expendable = true
	return &Ledger{
		space:     space,
		records:   space.Table("limits", rows, capacity),
		beats:     space.Table("beats", 64, 4096),
		histories: histories,
		beatAt:    -beatInterval,
	}
}

// Beat keeps this worker's concurrency slots alive, and returns when it is next due.
func (l *Ledger) Beat(now time.Duration) time.Duration {
	if l.openSlots == 0 {
		return bucket.Forever
	}
	if now < l.beatAt || now >= l.beatAt+beatInterval {
		l.beatAt = now
		var alive byte
		state.Change(l.beats, state.ID{l.space.Worker}, now, &alive, func() time.Duration { return now + 3*beatInterval })
	}
	return l.beatAt + beatInterval
}

// Count changes this worker's part of a tally that all workers share. Like concurrency slots,
// a dead worker's part lapses. It returns the change, which is 0 if this worker was taken for dead.
func (l *Ledger) Count(id state.ID, delta int, now time.Duration) (change int64) {
	l.openSlots += delta
	l.Beat(now)
	l.change(id, now, func(a *record) time.Duration {
		before := a.slots()
		a.addSlots(l.space.Worker, int64(delta))
		change = a.slots() - before
		return now
	})
	return change
}

// DropDead takes the parts of dead workers out of a tally. It returns their sum, and that of the other live workers.
func (l *Ledger) DropDead(id state.ID, now time.Duration) (dead, others int64) {
	l.change(id, now, func(a *record) time.Duration {
		before := a.slots()
		l.dropDeadHolders(a, now)
		dead, others = before-a.slots(), 0
		for _, h := range a.holders {
			if h.worker != l.space.Worker {
				others += h.slots
			}
		}
		if dead == 0 {
			return 0
		}
		return now
	})
	return dead, others
}

// Reached reports whether a tally has reached a bound.
func (l *Ledger) Reached(id state.ID, bound int64, now time.Duration) bool {
	return l.slotsInUse(l.read(id, now), bound, now) >= bound
}

// read loads an account into l.account.
func (l *Ledger) read(id state.ID, now time.Duration) *record {
	l.record.decode(l.records.Read(id, now))
	return &l.record
}

// change edits an account atomically. edit returns the time until which the
// buckets that it changed must be kept, or 0 to leave it alone.
func (l *Ledger) change(id state.ID, now time.Duration, edit func(*record) time.Duration) {
	l.records.Rewrite(id, now, func(old []byte, expiry time.Duration) ([]byte, time.Duration) {
		a := &l.record
		a.decode(old)
		bucketsUntil := cmp.Or(a.timing().bucketsUntil, expiry)
		until := edit(a)
		if until == 0 {
			return nil, 0
		}
		until = a.keepUntil(max(until, bucketsUntil), now)
		l.buffer = a.encode(l.buffer)
		return l.buffer, until
	})
}

// slotsInUse counts an account's open slots. Only when none is free does it
// spend time on dropping those of dead workers.
func (l *Ledger) slotsInUse(a *record, limit int64, now time.Duration) int64 {
	if a.slots() >= limit {
		l.dropDeadHolders(a, now)
	}
	return a.slots()
}

func (l *Ledger) dropDeadHolders(a *record, now time.Duration) {
	a.holders = slices.DeleteFunc(a.holders, func(h holder) bool {
		return h.worker != l.space.Worker && l.beats.Read(state.ID{h.worker}, now) == nil
	})
}

// record is the state of one limit for one key.
type record struct {
	recordHeader
	cells   []cell
	holders []holder
}

type recordHeader struct {
	cellCount uint32
	// fraction is the share of the limit that a tenant's floor last had, or 0.
	fraction float32
}

// cell is one meter's bucket. Its key is the unit and window, not the amount, so
// use carries over when the figures change. A negative key marks a note; see inflight.go.
type cell struct {
	key    int64
	bucket bucket.Bucket
}

// holder is the concurrency slots that one worker holds.
type holder struct {
	worker uint64
	slots  int64
}

// maxCells bounds the cells that reloads with other meters can leave behind.
const maxCells = 32

func (a *record) bucket(m *policy.Meter) *bucket.Bucket {
	return a.cell(int64(m.Window/time.Millisecond)<<8 | int64(m.Unit))
}

// cell returns a key's contents, which it adds if need be. They are valid until the cells next change.
func (a *record) cell(key int64) *bucket.Bucket {
	for i := range a.cells {
		if a.cells[i].key == key {
			return &a.cells[i].bucket
		}
	}
	if len(a.cells) == maxCells {
		a.cells = slices.Delete(a.cells, 0, 1)
	}
	a.cells = append(a.cells, cell{key: key})
	return &a.cells[len(a.cells)-1].bucket
}

func (a *record) slots() (total int64) {
	for _, h := range a.holders {
		total += h.slots
	}
	return total
}

func (a *record) addSlots(worker uint64, delta int64) {
	i := slices.IndexFunc(a.holders, func(h holder) bool { return h.worker == worker })
	if i < 0 {
		i, a.holders = len(a.holders), append(a.holders, holder{worker: worker})
	}
	a.holders[i].slots += delta
	if a.holders[i].slots <= 0 {
		a.holders = slices.Delete(a.holders, i, i+1)
	}
}

func (a *record) decode(stored []byte) {
	state.Decode(&a.recordHeader, stored)
	stored = stored[min(len(stored), len(state.Bytes(&a.recordHeader))):]
	split := min(len(stored), int(a.cellCount)*len(state.Bytes(&cell{})))
	a.cells = state.DecodeList(a.cells, stored[:split])
	a.holders = state.DecodeList(a.holders, stored[split:])
}

func (a *record) encode(buffer []byte) []byte {
	a.cellCount = uint32(len(a.cells))
	buffer = append(buffer[:0], state.Bytes(&a.recordHeader)...)
	return append(append(buffer, state.ListBytes(a.cells)...), state.ListBytes(a.holders)...)
}
