//go:build wasip1

// Command plugin is the llmlimit proxy-wasm module. Build it with
// internal/module: a plain go build gives a module that dies in older Envoys.
package main

import (
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/filter"
)

// A wasm reactor never runs main, so the filter is registered in init.
func init() {
	abi.Serve(filter.New(abi.NewHost()))
}

func main() {}
