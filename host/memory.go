package host

import (
	"slices"
	"sync"

	"github.com/tetratelabs/wazero/experimental"
)

// This file makes a VM cheap to start, since a test suite starts one for each case, and cheap to grow.

// linearMemory is a VM's memory, which is reused once the VM is closed.
type linearMemory struct {
	bytes []byte
	dirty int // from here on, no VM has written
	// unmap is set once bytes has moved out of Go's heap.
	unmap func()
}

// usualMemory is more than the filter needs under light use.
const usualMemory = 16 << 20

var spareMemories = sync.Pool{New: func() any { return &linearMemory{bytes: make([]byte, 0, usualMemory)} }}

var reusedMemory = experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory {
	return spareMemories.Get().(*linearMemory)
})

func (m *linearMemory) Reallocate(size uint64) []byte {
	used := len(m.bytes)
	if int(size) > cap(m.bytes) {
		m.leaveHeap()
	}
	m.bytes = slices.Grow(m.bytes, int(size)-used)[:size]
	clear(m.bytes[used:max(used, min(m.dirty, len(m.bytes)))])
	m.dirty = max(m.dirty, len(m.bytes))
	return m.bytes
}

// leaveHeap moves the memory to where it can grow in place. In Go's heap each step
// leaves a copy behind, and the collector lets as much garbage again pile up.
func (m *linearMemory) leaveHeap() {
	const pageSize = 64 << 10
	space, unmap := mapMemory(maxMemoryPages * pageSize)
	if space != nil {
		m.bytes, m.unmap = append(space[:0], m.bytes...), unmap
	}
}

func (m *linearMemory) Free() {
	if m.unmap != nil {
		m.unmap()
		return
	}
	if cap(m.bytes) == usualMemory {
		m.bytes = m.bytes[:0]
		spareMemories.Put(m)
	}
}
