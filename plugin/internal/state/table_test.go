package state_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
)

const start = time.Hour

type worker struct {
	*state.Space
	table  *state.Table
	events map[state.Event]int
}

func newWorker(store state.Store, name string, rows, capacity int) *worker {
	w := &worker{events: map[state.Event]int{}}
	w.Space = state.Open(store, name, func(e state.Event) { w.events[e]++ })
	w.table = w.Table("test", rows, capacity)
	return w
}

func (w *worker) id(key int) state.ID { return w.Hash(state.ID{}).Number(int64(key)).ID() }

func (w *worker) add(key int, now, life time.Duration) {
	var n int64
	state.Change(w.table, w.id(key), now, &n, func() time.Duration { n++; return now + life })
}

func (w *worker) count(key int, now time.Duration) (n int64) {
	state.Load(w.table, w.id(key), now, &n)
	return n
}

func TestWorkersShareStateOfOneName(t *testing.T) {
	var store statetest.Store
	a, b, other := newWorker(&store, "x", 4, 16), newWorker(&store, "x", 4, 64), newWorker(&store, "y", 4, 16)
	a.add(1, start, time.Second)
	b.add(1, start, time.Minute)
	a.add(1, start, time.Second) // must not shorten the entry's life
	if a.Worker == b.Worker {
		t.Errorf("both workers are number %d", a.Worker)
	}
	if got := b.count(1, start+time.Minute-1); got != 3 {
		t.Errorf("count is %d, want 3", got)
	}
	if got := b.count(1, start+time.Minute); got != 0 {
		t.Errorf("count is %d after its expiry", got)
	}
	if got := other.count(1, start); got != 0 || other.id(1) == a.id(1) {
		t.Errorf("another name sees a count of %d, or has the same secret", got)
	}
}

func TestPartsDoNotRunTogether(t *testing.T) {
	w := newWorker(&statetest.Store{}, "x", 1, 1)
	if first := w.Hash(state.ID{}).Text("ab").Text("c").ID(); first == w.Hash(state.ID{}).Text("a").Text("bc").ID() {
		t.Error(`"ab","c" and "a","bc" have one ID`)
	}
}

func TestNoUpdateIsLostInARace(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 2))
		var store statetest.Store
		a, b := newWorker(&store, "x", 2, 32), newWorker(&store, "x", 2, 32)
		var want [8]int64
		add := func(w *worker) {
			key := random.IntN(len(want))
			want[key]++
			w.count(key, start) // leaves a reading that may be stale by the write
			w.add(key, start, time.Minute)
		}
		store.BeforeSwap = func() {
			if random.IntN(2) == 0 {
				add(b)
			}
		}
		for range 500 {
			add(a)
		}
		for key := range want {
			if got := b.count(key, start); got != want[key] {
				t.Errorf("seed %d: key %d counts %d, want %d", seed, key, got, want[key])
			}
		}
	}
}

func TestCapacityIsKept(t *testing.T) {
	const capacity = 200_000
	w := newWorker(&statetest.Store{}, "x", 32768, capacity)
	for key := range capacity {
		w.add(key, start, time.Hour)
	}
	// The secret is random, so allow for the one row in a million.
	if evicted := w.events[state.Evicted]; evicted > 3 {
		t.Errorf("%d of %d entries were evicted", evicted, capacity)
	}
}

func TestAFloodFillsLittleMoreThanTheCapacity(t *testing.T) {
	const capacity, entrySize = 25_000, 36
	var store statetest.Store
	w := newWorker(&store, "x", 4096, capacity)
	const busy = capacity / 2
	for key := range 8 * capacity {
		w.add(key, start, time.Hour)
		for i := 0; key < busy && i < 5; i++ {
			w.add(key, start, time.Hour)
		}
	}
	if _, size := store.Size(); size < capacity*entrySize || size > capacity*entrySize*3/2 {
		t.Errorf("the table holds %d entries", size/entrySize)
	}
	for key := range busy {
		if got := w.count(key, start); got != 6 {
			t.Fatalf("busy key %d counts %d", key, got)
		}
	}
}

func TestAFloodSparesABusyKey(t *testing.T) {
	var store statetest.Store
	w := newWorker(&store, "x", 16, 64)
	w.add(0, start, time.Minute)
	for range 20 {
		w.table.Touch(w.id(0), start)
	}
	var sizes [2]int
	for round := range sizes {
		for key := range 20_000 {
			w.add(1+key+round*20_000, start, time.Hour)
		}
		_, sizes[round] = store.Size()
	}
	if got := w.count(0, start); got != 1 {
		t.Errorf("the busy key counts %d, want 1", got)
	}
	if sizes[0] != sizes[1] || w.events[state.Evicted] == 0 {
		t.Errorf("shared data grew from %d to %d bytes, with %d evictions", sizes[0], sizes[1], w.events[state.Evicted])
	}
}

type readOnly struct{ state.Store }

func (readOnly) Swap([]byte, []byte, uint32) bool { return false }

func TestAHostThatRefusesWritesIsReported(t *testing.T) {
	w := newWorker(readOnly{&statetest.Store{}}, "x", 1, 1)
	w.add(1, start, time.Minute)
	if got := w.events[state.WriteFailed]; got != 2 {
		t.Errorf("%d failures were reported, want one each for Open and the change", got)
	}
}

func FuzzCorruptRow(f *testing.F) {
	f.Add([]byte("not a row, though long enough to be taken for one"))
	f.Fuzz(func(t *testing.T, row []byte) {
		var store statetest.Store
		w := newWorker(&store, "x", 1, 8)
		store.Swap([]byte("llmlimit/1/x/test/\x00\x00\x00\x00"), row, 0)
		w.add(1, start, time.Minute)
		if w.count(1, start) != 1 {
			t.Error("the entry was lost")
		}
	})
}
