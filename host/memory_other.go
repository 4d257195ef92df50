//go:build !unix

package host

// mapMemory returns nil, which leaves a VM's memory in Go's heap.
func mapMemory(int) (space []byte, unmap func()) { return nil, nil }
