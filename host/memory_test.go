package host

import (
	"bytes"
	"slices"
	"testing"
)

func TestReusedMemoryIsZeroed(t *testing.T) {
	m := &linearMemory{bytes: make([]byte, 0, 64)}
	for _, sizes := range [][]uint64{{8, 32}, {4, 4, 16}, {48, 200}} {
		m.bytes = m.bytes[:0] // as Free does
		used := 0
		for _, size := range sizes {
			got := m.Reallocate(size)
			if want := slices.Concat(bytes.Repeat([]byte{1}, used), make([]byte, int(size)-used)); !bytes.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
			used = copy(got, bytes.Repeat([]byte{1}, len(got)))
		}
	}
}
