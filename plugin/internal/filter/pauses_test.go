//go:build linux

package filter_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/llmlimit/llmlimit/host"
)

// reportSteps reports the CPU time of the median, the 99.9th percentile and the longest of count steps. A step holds
// all that the module does in it, a garbage collection's share included, and the host's work too.
func reportSteps(b *testing.B, h *host.Host, count int, step func(i int)) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // the host's own collector must not add to a step
	cpu := func() time.Duration {
		var t unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t); err != nil {
			b.Fatal(err)
		}
		return time.Duration(t.Nano())
	}
	times := make([]time.Duration, count)
	for i := range times {
		if i%5000 == 0 {
			runtime.GC()
		}
		memory, before := h.Memory(), cpu()
		step(i)
		if took := cpu() - before; h.Memory() == memory { // this host copies a memory to grow it, which Envoy does not
			times[i] = took
		}
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[count/2].Microseconds()), "µs-median")
	b.ReportMetric(float64(times[count-count/1000].Microseconds()), "µs-p99.9")
	b.ReportMetric(float64(times[count-1].Microseconds()), "µs-longest")
}

// Run it with -benchtime 1x. Each call has a new key, which fills the caches and so the heap.
func BenchmarkLongestCall(b *testing.B) {
	for b.Loop() {
		h := start(b, host.Config{Plugin: `{"limits":[` + roomy + `]}`})
		h.Do(chat("warm-up"), nil)
		reportSteps(b, h, 100_000, func(i int) { h.Do(chat(fmt.Sprint("key-", i)), always(usage(10, 10))) })
		b.ReportMetric(float64(h.Memory())/(1<<20), "MiB")
	}
}

// A step is a millisecond, and so at most one tick, while a queue drains as fast as it may.
func BenchmarkLongestTick(b *testing.B) {
	for _, waiting := range []int{1000, 10_000} {
		for _, lines := range []int{1, waiting / 2} {
			b.Run(fmt.Sprintf("%d calls in %d lines", waiting, lines), func(b *testing.B) {
				for b.Loop() {
					h := start(b, host.Config{Plugin: fmt.Sprintf(
						`{"queue":{"calls":%d},"pacing":false,"limits":[{"name":"l","concurrency":%d,"max_wait":"1m"}]}`, waiting, waiting/lines/2)})
					for i := range waiting / 2 * 3 {
						h.Start(chat(fmt.Sprint("key-", i%lines)), slow(usage(10, 10), time.Hour))
						h.Advance(20 * time.Microsecond)
					}
					h.Advance(time.Minute - time.Second)
					reportSteps(b, h, 2000, func(int) { h.Advance(time.Millisecond) })
				}
			})
		}
	}
}
