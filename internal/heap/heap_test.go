package heap

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestTheHeapAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var h Heap[int]
		var sorted []*Item[int]
		all := make([]Item[int], 20)
		for range 500 {
			item := &all[random.IntN(len(all))]
			sorted = slices.DeleteFunc(sorted, func(other *Item[int]) bool { return other == item })
			if random.IntN(3) == 0 {
				h.Remove(item)
			} else {
				h.Set(item, time.Duration(random.IntN(6)))
				sorted = append(sorted, item)
				slices.SortStableFunc(sorted, func(a, b *Item[int]) int { return int(a.Due() - b.Due()) })
			}
			if item.Queued() != slices.Contains(sorted, item) || len(h.Items()) != len(sorted) {
				t.Fatalf("seed %d: the heap has %d items, want %d", seed, len(h.Items()), len(sorted))
			}
			if len(sorted) == 0 {
				if h.NextOr(-1) != -1 || h.First(time.Hour) != nil {
					t.Fatalf("seed %d: an empty heap has a first item", seed)
				}
			} else if due := sorted[0].Due(); h.NextOr(-1) != due || h.First(due) != sorted[0] || h.First(due-1) != nil {
				t.Fatalf("seed %d: the first item is %+v, want %+v", seed, h.First(time.Hour), sorted[0])
			}
		}
	}
}
