package filter_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestQueueDepthFallsAfterAVMDies(t *testing.T) {
	for name, onFailure := range map[string]host.FailurePolicy{"it stays dead": host.FailOpen, "it is rebuilt": host.FailReload} {
		t.Run(name, func(t *testing.T) {
			h := start(t, host.Config{Plugin: `{"limits":[{"name":"l","rpm":1,"max_wait":"10m"}]}`, Workers: 2, OnFailure: onFailure})
			depth := func(want int64) {
				t.Helper()
				if got := h.Metric("llmlimit_queue_depth"); got != want {
					t.Errorf("after %v the depth is %d, want %d", h.Elapsed(), got, want)
				}
			}
			send := func(key string, worker int) {
				r := chat(key)
				r.Worker = worker
				h.Start(r, nil)
			}
			for _, worker := range []int{1, 1, 1, 1, 2, 2} {
				send("k", worker)
				h.Advance(10 * time.Millisecond)
			}
			h.Advance(20 * time.Second)
			depth(5)
			h.KillWorker(1)
			h.Advance(25 * time.Second)
			depth(2)

			// With no other worker awake, the next call starts the search.
			h.KillWorker(2)
			h.Advance(2 * time.Second)
			send("other", 1)
			if onFailure == host.FailReload {
				h.Advance(25 * time.Second)
				depth(0)
			}
		})
	}
}
