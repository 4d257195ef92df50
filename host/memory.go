package host

import (
	"slices"
	"sync"

	"github.com/tetratelabs/wazero/experimental"
)

// This file makes a VM cheap to start, since a test suite starts one for each case.

// linearMemory is a VM's memory, which is reused once the VM is closed.
type linearMemory struct {
	bytes []byte
	dirty int // from here on, no VM has written
}

// usualMemory is more than the filter needs under light use.
const usualMemory = 16 << 20

var spareMemories = sync.Pool{New: func() any { return &linearMemory{bytes: make([]byte, 0, usualMemory)} }}

var reusedMemory = experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory {
	return spareMemories.Get().(*linearMemory)
})

func (m *linearMemory) Reallocate(size uint64) []byte {
	used := len(m.bytes)
	m.bytes = slices.Grow(m.bytes, int(size)-used)[:size]
	clear(m.bytes[used:max(used, min(m.dirty, len(m.bytes)))])
	m.dirty = max(m.dirty, len(m.bytes))
	return m.bytes
}

func (m *linearMemory) Free() {
	if cap(m.bytes) == usualMemory {
		m.bytes = m.bytes[:0]
		spareMemories.Put(m)
	}
}
