//go:build wasip1

// Command trap is a filter that reads outside its memory at a request's headers.
package main

import "unsafe"

func main() {}

//go:wasmexport proxy_abi_version_0_2_1
func abiVersion() {}

//go:wasmexport proxy_on_memory_allocate
func allocate(uint32) uint32 { return 0 }

//go:wasmexport proxy_on_request_headers
func onRequestHeaders(_, _, _ uint32) uint32 { return outer() }

//go:noinline
func outer() uint32 { return inner(1<<31) + 1 }

//go:noinline
func inner(address uintptr) uint32 { return *(*uint32)(unsafe.Pointer(address)) }
