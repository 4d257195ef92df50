//go:build unix

package host

import "syscall"

// mapMemory returns zeroed memory that takes no room until it is written, or nil if the system refuses.
func mapMemory(size int) (space []byte, unmap func()) {
	space, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return nil, nil
	}
	return space, func() { _ = syscall.Munmap(space) } // it fails only for what is not mapped
}
