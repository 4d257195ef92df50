// Package heap orders items by the time at which they are due. It imports nothing of this module.
package heap

import (
	"container/heap"
	"time"
)

// Item is a value's place in a Heap. Its owner keeps it, often as a field of the value,
// and must not copy it while it is queued.
type Item[T any] struct {
	Value T
	due   time.Duration
	// order puts items that are due together in the order in which they were set.
	order uint64
	place int // from 1; 0 when not queued
}

// Due returns the time that was last set.
func (i *Item[T]) Due() time.Duration { return i.due }

// Queued reports whether the item is in a heap.
func (i *Item[T]) Queued() bool { return i.place != 0 }

// Heap has the item that is due soonest first. The zero Heap is empty.
type Heap[T any] struct {
	items items[T]
	sets  uint64
}

// Set queues an item, or moves one that is queued already.
func (h *Heap[T]) Set(item *Item[T], due time.Duration) {
	h.sets++
	item.due, item.order = due, h.sets
	if item.Queued() {
		heap.Fix(&h.items, item.place-1)
	} else {
		heap.Push(&h.items, item)
	}
}

// Remove takes an item out, if it is queued.
func (h *Heap[T]) Remove(item *Item[T]) {
	if item.Queued() {
		heap.Remove(&h.items, item.place-1)
	}
}

// NextOr returns when the first item is due, or never if there is none.
func (h *Heap[T]) NextOr(never time.Duration) time.Duration {
	if len(h.items) == 0 {
		return never
	}
	return h.items[0].due
}

// First returns the item that is due soonest, if that is no later than by, or else nil. The item stays queued.
func (h *Heap[T]) First(by time.Duration) *Item[T] {
	if len(h.items) == 0 || h.items[0].due > by {
		return nil
	}
	return h.items[0]
}

// Items returns the queued items, in no useful order. The caller must not change the list.
func (h *Heap[T]) Items() []*Item[T] { return h.items }

type items[T any] []*Item[T]

func (s items[T]) Len() int { return len(s) }

func (s items[T]) Less(i, j int) bool {
	return s[i].due < s[j].due || s[i].due == s[j].due && s[i].order < s[j].order
}

func (s items[T]) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i+1, j+1
}

func (s *items[T]) Push(x any) {
	item := x.(*Item[T])
	*s = append(*s, item)
	item.place = len(*s)
}

func (s *items[T]) Pop() any {
	last := len(*s) - 1
	item := (*s)[last]
	(*s)[last], *s, item.place = nil, (*s)[:last], 0
	return item
}
