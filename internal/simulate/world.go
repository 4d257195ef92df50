package simulate

import (
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/heap"
)

// world is a virtual clock and a route to the provider.
type world interface {
	Elapsed() time.Duration
	RunUntil(done func() bool, limit time.Duration) bool
	after(d time.Duration, f func()) timer
	// exchange sends a whole request. It calls upstream for each attempt that arrives
	// complete, and client with each frame of the response. abort disconnects.
	exchange(request func() host.Frame, upstream destination, client func(host.Frame)) (abort func())
}

// timer is a call that is due. Until it has run or been stopped, it keeps all that it refers to in memory.
type timer interface{ Stop() }

// destination takes a request for the pool's upstream of that name, which is "" if no pool has routed it.
type destination func(name string, reply func(host.Frame))

// filtered is the world with the module in it.
type filtered struct{ *host.Host }

func (w filtered) after(d time.Duration, f func()) timer { return w.After(d, f) }

func (w filtered) exchange(request func() host.Frame, upstream destination, client func(host.Frame)) func() {
	frame := request()
	received, length, name := 0, len(frame.Data), ""
	stream := w.Open(host.StreamConfig{Client: client, Upstream: func(a *host.Attempt, f host.Frame) {
		if f.Headers != nil {
			received, name = 0, f.Headers.Get(upstreamHeader)
			if edited, err := strconv.Atoi(f.Headers.Get("content-length")); err == nil { // a pool may rename the model
				length = edited
			}
		}
		// A server acts once it has the content-length, whether or not the end follows.
		received += len(f.Data)
		if len(f.Data) > 0 && received == length {
			upstream(name, a.Send)
		}
	}})
	stream.Send(frame)
	return func() { stream.Send(host.Frame{Reset: true}) }
}

// bare is the world with no proxy.
type bare struct {
	now    time.Duration
	timers heap.Heap[func()]
}

func (w *bare) Elapsed() time.Duration { return w.now }

func (w *bare) RunUntil(done func() bool, limit time.Duration) bool {
	for end := w.now + limit; !done(); {
		next := w.timers.First(end)
		if next == nil {
			w.now = end
			return false
		}
		w.timers.Remove(next)
		w.now = next.Due()
		next.Value()
	}
	return true
}

func (w *bare) after(d time.Duration, f func()) timer {
	t := &bareTimer{world: w, call: heap.Item[func()]{Value: f}}
	w.timers.Set(&t.call, w.now+d)
	return t
}

type bareTimer struct {
	world *bare
	call  heap.Item[func()]
}

func (t *bareTimer) Stop() { t.world.timers.Remove(&t.call) }

func (w *bare) exchange(_ func() host.Frame, upstream destination, client func(host.Frame)) func() {
	return direct(upstream, client)
}

func direct(upstream destination, client func(host.Frame)) (abort func()) {
	upstream("", client)
	return func() {}
}
