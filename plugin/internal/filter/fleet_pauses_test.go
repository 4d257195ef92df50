//go:build linux

package filter_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// Run it with -benchtime 1x. A step is a millisecond after an outage, when every key has use to
// report. It holds a tick, the answer to the tick before, and the work of the service's imitation.
func BenchmarkLongestFleetTick(b *testing.B) {
	for _, keys := range []int{1000, 20_000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			for b.Loop() {
				service := &host.RateLimitService{Down: true, Latency: time.Millisecond}
				h := start(b, host.Config{Plugin: fleetWith(`"rpd": 1000`), RateLimitService: service})
				h.Advance(time.Second)
				for i := range keys {
					h.Do(fromTeam(fmt.Sprint(i)), aCent)
				}
				h.Advance(2 * time.Second)
				service.Down = false
				reportSteps(b, h, 3000, func(int) { h.Advance(time.Millisecond) })
				if counters := len(service.Counters(h.Now())); counters < keys {
					b.Fatalf("only %d counters were written", counters)
				}
			}
		})
	}
}
