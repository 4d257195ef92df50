//go:build wasip1

// Command timed is the filter and one runtime timer, which never fires.
package main

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/filter"
)

func init() {
	abi.Serve(filter.New(abi.NewHost()))
	time.AfterFunc(time.Hour, func() {}).Stop()
}

func main() {}
