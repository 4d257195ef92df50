package state

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/llmlimit/llmlimit/internal/tablerow"
)

const (
	// wellUsed is the count past which Touch stops writing.
	wellUsed = 64
	// fewUses is what one call makes of an entry, at most.
	fewUses = 4
)

// Table maps IDs to small values that expire. It is a fixed number of rows, each one shared value.
// It is not safe for concurrent use: each worker has its own, over the same shared data.
type Table struct {
	// Expendable marks a table whose evictions lose no count, and so are no Event.
	Expendable bool

	space *Space
	rows  uint64
	ways  int // entries in a row, at most
	// mean is the entries in a row at capacity. load is a running mean of those
	// in the rows that were sampled, the last of which is sampled.
	mean, load float64
	sampled    uint64

	// The row last read. A write that follows in the same instant starts from
	// it, and the version tells if it was stale.
	key     []byte
	row     []byte
	version uint32
	readAt  time.Duration
	index   uint64
	cached  bool

	next []byte
}

// Table returns a table with room for capacity live entries, in a fixed number
// of rows so that entries keep their place when capacity changes.
func (s *Space) Table(name string, rows, capacity int) *Table {
	// Rows fill by a Poisson law; this leaves under one in a million overfull.
	mean := float64(capacity) / float64(rows)
	ways := int(mean + 5*math.Sqrt(mean) + 5)
	return &Table{space: s, rows: uint64(rows), ways: ways, mean: mean, key: []byte(s.prefix + name + "/....")}
}

// keyOf returns a row's key, which is valid until the next call.
func (t *Table) keyOf(index uint64) []byte {
	binary.LittleEndian.PutUint32(t.key[len(t.key)-4:], uint32(index))
	return t.key
}

func (t *Table) fetch(id ID, now time.Duration) {
	t.index, t.readAt, t.cached = id[0]%t.rows, now, true
	row, version, found := t.space.store.Get(t.keyOf(t.index))
	if !found {
		row, version = nil, missing
	}
	t.row, t.version = append(t.row[:0], row...), version
}

func (t *Table) find(id ID, now time.Duration) tablerow.Entry {
	row := t.row
	for e := tablerow.First(row); e != nil; e = tablerow.First(row) {
		if e.Is(id) && e.Expiry() > now {
			return e
		}
		row = row[len(e):]
	}
	return nil
}

// Read returns an entry's value, or nil. It is valid until the table's next use.
func (t *Table) Read(id ID, now time.Duration) []byte {
	t.fetch(id, now)
	if e := t.find(id, now); e != nil {
		return e.Value()
	}
	return nil
}

// Scan shows visit each live entry of one row. visit must not use this table.
func (t *Table) Scan(index uint64, now time.Duration, visit func(id ID, value []byte)) {
	t.fetch(ID{index}, now)
	row := t.row
	for e := tablerow.First(row); e != nil; e = tablerow.First(row) {
		row = row[len(e):]
		if e.Expiry() > now {
			visit(e.ID(), e.Value())
		}
	}
}

// Update changes an entry atomically. change gets the current value, or nil, and
// returns the new one with the time until which it must last; an expiry is never
// brought forward. A nil value writes nothing. change may run several times, and
// must not use this table.
func (t *Table) Update(id ID, now time.Duration, change func(old []byte) (value []byte, until time.Duration)) {
	t.Rewrite(id, now, func(old []byte, expiry time.Duration) ([]byte, time.Duration) {
		value, until := change(old)
		return value, max(expiry, until)
	})
}

// Rewrite is Update for an entry whose life can shorten. change also gets the current expiry, or 0.
func (t *Table) Rewrite(id ID, now time.Duration, change func(old []byte, expiry time.Duration) (value []byte, until time.Duration)) {
	t.space.swap(func() bool {
		reused := t.cached && t.readAt == now && t.index == id[0]%t.rows
		if !reused {
			t.fetch(id, now)
		}
		t.cached = false
		var old []byte
		var expiry time.Duration
		var uses uint16
		if e := t.find(id, now); e != nil {
			old, expiry, uses = e.Value(), e.Expiry(), e.Uses()
		}
		value, until := change(old, expiry)
		if value == nil {
			return !reused // only a write can prove an earlier reading current
		}
		evicted := t.keepOthers(id, old == nil, now)
		t.next = tablerow.Append(t.next, id, until, min(uses, math.MaxUint16-1)+1, value)
		swapped := t.space.store.Swap(t.keyOf(t.index), t.next, t.version)
		if swapped && evicted && !t.Expendable {
			t.space.notify(Evicted)
		}
		return swapped
	})
}

// Touch counts a use of an entry that stays as it is, such as a refused call's.
func (t *Table) Touch(id ID, now time.Duration) {
	if t.Read(id, now) != nil && t.find(id, now).Uses() < wellUsed {
		t.Update(id, now, func(old []byte) ([]byte, time.Duration) { return old, 0 })
	}
}

// keepOthers starts the next row with the live entries other than id, leaving
// room for one more. If one must go it is the one with least to forget: few uses
// and little time left. So a flood of made-up keys pushes out only its own kind.
func (t *Table) keepOthers(id ID, isNew bool, now time.Duration) (evicted bool) {
	t.next = t.next[:0]
	count, least, start, end := 0, math.Inf(1), 0, 0
	row := t.row
	for e := tablerow.First(row); e != nil; e = tablerow.First(row) {
		row = row[len(e):]
		if e.Is(id) || e.Expiry() <= now {
			continue
		}
		uses := float64(e.Uses())
		if worth := uses * uses * float64(e.Expiry()-now); worth < least {
			least, start, end = worth, len(t.next), len(t.next)+len(e)
		}
		t.next = append(t.next, e...)
		count++
	}
	if count < t.ways && (!isNew || float64(count) <= t.mean || tablerow.Entry(t.next[start:end]).Uses() > fewUses || !t.overfull(now)) {
		return false
	}
	t.next = append(t.next[:start], t.next[end:]...)
	return true
}

// overfull samples another row, and reports whether the table as a whole is past its
// capacity. Without that, a flood would fill every row to its most, at several times the memory.
func (t *Table) overfull(now time.Duration) bool {
	// At capacity, the running mean's deviation is a sixteenth of the root of the mean, or less.
	const samples, deviations = 128, 6
	t.sampled = (t.sampled + 1) % t.rows
	row, _, _ := t.space.store.Get(t.keyOf(t.sampled))
	live := 0.0
	for e := tablerow.First(row); e != nil; e = tablerow.First(row) {
		row = row[len(e):]
		if e.Expiry() > now {
			live++
		}
	}
	t.load += (live - t.load) / samples
	return t.load > t.mean+deviations*math.Sqrt(t.mean)/16
}

// Load reads a record, which is zero if the entry is absent.
func Load[T any](t *Table, id ID, now time.Duration, record *T) {
	Decode(record, t.Read(id, now))
}

// Change is Update for a record. change edits it and returns the time until which
// it must last, or 0 to leave the stored one alone.
func Change[T any](t *Table, id ID, now time.Duration, record *T, change func() (until time.Duration)) {
	t.Update(id, now, func(old []byte) ([]byte, time.Duration) {
		Decode(record, old)
		if until := change(); until != 0 {
			return Bytes(record), until
		}
		return nil, 0
	})
}
