package simulate

import (
	"fmt"
	"testing"
)

func BenchmarkAnHour(b *testing.B) {
	w, err := Load("../../examples/workloads/busy-hour.yaml", nil)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := Compare(b.Context(), w, Options{Seed: 1}); err != nil {
			b.Fatal(err)
		}
	}
}

// scalableWorkloads each make about so many calls.
var scalableWorkloads = []struct {
	name string
	text func(calls int) string
}{
	{"few-agents", func(calls int) string {
		return fmt.Sprintf("callers: {loops: 10, think: 1ms, for: %ds}", calls*104/1000)
	}},
	{"many-agents", func(calls int) string {
		return fmt.Sprintf("provider: {limits: {rpm: %d}, latency: [0.5s, 4s]}\ncallers: {loops: %d, think: 1m, for: 4m, input: 50}", calls/10, calls/4)
	}},
	{"many-groups", func(calls int) string {
		text := "provider: {latency: [0.5s, 4s]}\ncallers:"
		for i := range 200 {
			text += fmt.Sprintf("\n- {name: g%d, key: k%[1]d, burst: %d, for: %ds}", i, calls/200, calls*60/1000)
		}
		return text
	}},
	{"streams", func(calls int) string {
		return fmt.Sprintf("provider: {latency: [0.5s, 4s]}\ncallers: {per_minute: 1000, for: %ds, stream: true}", calls*60/1000)
	}},
	{"queueing", func(calls int) string {
		return fmt.Sprintf("provider: {limits: {rpm: 700}, spent: 98%%, latency: [0.5s, 4s]}\ncallers: {per_minute: 1000, for: %ds, stream: 50%%}", calls*60/1000)
	}},
	{"burst", func(calls int) string {
		return fmt.Sprintf("provider: {limits: {rpm: %d}, latency: [0.5s, 4s]}\ncallers: {burst: %d, for: 1s}", calls/2, calls)
	}},
	{"sliding-window", func(calls int) string {
		return fmt.Sprintf("provider: {limits: {rpm: %d, tpm: %d}, window: sliding, latency: [0.5s, 40s]}\ncallers: {per_minute: %[1]d, for: 1m}", calls, calls*500)
	}},
}

// BenchmarkGrowth shows whether the time for each call stays level as a workload grows. A call's time covers both runs.
func BenchmarkGrowth(b *testing.B) {
	compare(b, parse(b, "callers: {burst: 1}"), Options{}) // compiles the module
	for _, workload := range scalableWorkloads {
		for _, size := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", workload.name, size), func(b *testing.B) {
				w, calls := parse(b, workload.text(size)), 0
				for b.Loop() {
					calls += compare(b, w, Options{Seed: 1}).With.Calls
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(calls), "µs/call")
			})
		}
	}
}
