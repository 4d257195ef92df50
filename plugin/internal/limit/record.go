package limit

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// record is a copy of what shared data holds for one limit and one tenant, or whatever else the limit is per.
type record struct {
	id state.ID
	// readAt is when the copy was made, if wasRead.
	readAt  time.Duration
	wasRead bool

	recordHeader
	cells   []cell
	holders []holder
}

type recordHeader struct {
	cellCount uint32
	// fraction is the part of the limit that a tenant's share last had, or 0.
	fraction float32
}

// cell is one meter's bucket. Its key is the unit and window, not the amount, so
// use carries over when the figures change. A negative key marks a note (inflight.go), and a very large one a label (label.go).
type cell struct {
	key    int64
	bucket bucket.Bucket
}

// holder is the slots that one worker holds.
type holder struct {
	worker uint64
	slots  int64
}

// maxCells bounds the cells that reloads with other meters can leave behind.
const maxCells = 80

func keyOf(m *policy.Meter) int64 { return int64(m.Window/time.Millisecond)<<8 | int64(m.Unit) }

// find returns a cell's contents, or nil. They are valid until the cells next change.
func (r *record) find(key int64) *bucket.Bucket {
	for i := range r.cells {
		if r.cells[i].key == key {
			return &r.cells[i].bucket
		}
	}
	return nil
}

// open is find, and adds an empty cell if need be.
func (r *record) open(key int64) *bucket.Bucket {
	if b := r.find(key); b != nil {
		return b
	}
	if len(r.cells) == maxCells {
		r.cells = slices.Delete(r.cells, 0, 1)
	}
	r.cells = append(r.cells, cell{key: key})
	return &r.cells[len(r.cells)-1].bucket
}

// bucket returns a copy of a meter's bucket.
func (r *record) bucket(m *policy.Meter) bucket.Bucket {
	if b := r.find(keyOf(m)); b != nil {
		return *b
	}
	return bucket.Bucket{}
}

func (r *record) slots() (total int64) {
	for _, h := range r.holders {
		total += h.slots
	}
	return total
}

func (r *record) addSlots(worker uint64, delta int64) {
	i := slices.IndexFunc(r.holders, func(h holder) bool { return h.worker == worker })
	if i < 0 {
		i, r.holders = len(r.holders), append(r.holders, holder{worker: worker})
	}
	r.holders[i].slots += delta
	if r.holders[i].slots <= 0 {
		r.holders = slices.Delete(r.holders, i, i+1)
	}
}

func (r *record) decode(stored []byte, now time.Duration) {
	stored = state.Decode(&r.recordHeader, stored)
	split := min(len(stored), int(r.cellCount)*len(state.Bytes(&cell{})))
	r.cells = state.DecodeList(r.cells, stored[:split])
	r.holders = state.DecodeList(r.holders, stored[split:])
	r.readAt, r.wasRead = now, true
}

func (r *record) encode(buffer []byte) []byte {
	r.cellCount = uint32(len(r.cells))
	buffer = append(buffer[:0], state.Bytes(&r.recordHeader)...)
	return append(append(buffer, state.ListBytes(r.cells)...), state.ListBytes(r.holders)...)
}
