package books_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

var kills = flag.Int("kills", 8, "how often to kill serve")

// meter is a provider that notes when each call came.
type meter struct {
	mu    sync.Mutex
	calls []time.Time
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.calls = append(m.calls, time.Now())
	m.mu.Unlock()
	time.Sleep(10 * time.Millisecond)
	using(0, 10)(w, r)
}

func (m *meter) since(t time.Time) (calls int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, at := range m.calls {
		if at.After(t) {
			calls++
		}
	}
	return calls
}

// TestAKillLosesAtMostASecond prices a call at one micro, whether it is reserved or settled.
func TestAKillLosesAtMostASecond(t *testing.T) {
	const clients, callsInARun = 4, 330
	budget, dir, provider := int64(*kills*callsInARun), t.TempDir(), &meter{}
	config := rig.Object{
		"prices": rig.Object{"gpt": rig.Object{"input": 0, "output": 0.1}},
		"limits": []rig.Object{{"name": "l", "per": []string{}, "budget": rig.Object{"month": float64(budget) / 1e6}, "concurrency": clients}},
	}
	upstream, random := rig.StartUpstream(t, provider), rand.New(rand.NewPCG(1, 2))
	var mayBeLost, longestLoss int64
	var counted, sent int64
	for run := 0; ; run++ {
		serve, url, err := rig.StartServe(dir, config, upstream, "--state", filepath.Join(dir, "state"))
		if err != nil {
			t.Fatalf("after %d kills: %v", run, err)
		}
		t.Cleanup(serve.Stop)
		before, sentBefore := counted, sent
		sent = provider.since(time.Time{})
		for _, b := range readStatus(t, "", url).Buckets {
			counted = b.Meters[0].Used
		}
		lost := sent - sentBefore - (counted - before)
		longestLoss = max(longestLoss, lost)
		if sent-counted > mayBeLost || lost < -clients {
			t.Fatalf("after %d kills the provider has had %d calls and %d are counted. Only %d came in the last second before a kill", run, sent, counted, mayBeLost)
		}
		if run == *kills {
			for left := 2 * budget; left > 0 && rig.Send(url, rig.Request{Body: question}).Status == http.StatusOK; left-- {
				sent++
			}
			break
		}
		// Some kills come at once, and most after several writes.
		load(t, url, clients, time.Duration(random.IntN(2000))*time.Millisecond, serve.Stop)
		mayBeLost += provider.since(time.Now().Add(-time.Second))
	}
	if sent < budget-int64(clients**kills) || sent > budget+mayBeLost+clients {
		t.Errorf("a budget for %d calls has admitted %d. It may be passed by at most %d", budget, sent, mayBeLost+clients)
	}
	t.Logf("%d kills: a budget for %d calls admitted %d, with a bound of %d. The worst kill lost %d", *kills, budget, sent, budget+mayBeLost+clients, longestLoss)
}

// load has clients call without pause, and runs end while they do.
func load(t *testing.T, url string, clients int, length time.Duration, end func()) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	client := rig.NewClient(t, url)
	for range clients {
		running.Go(func() {
			for ctx.Err() == nil {
				if client.Send(ctx, rig.Request{Body: question}).Status != http.StatusOK {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	time.Sleep(length)
	end()
	stop()
	running.Wait()
}
