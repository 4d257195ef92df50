package simulate

import (
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/heap"
)

// world is a virtual clock and a route to the provider.
type world interface {
	Elapsed() time.Duration
	RunUntil(done func() bool, limit time.Duration) bool
	after(d time.Duration, f func())
	// exchange sends a whole request. It calls upstream for each attempt that arrives
	// complete, and client with each frame of the response. abort disconnects.
	exchange(request func() host.Frame, upstream func(reply func(host.Frame)), client func(host.Frame)) (abort func())
}

// filtered is the world with the module in it.
type filtered struct{ *host.Host }

func (w filtered) after(d time.Duration, f func()) { w.After(d, f) }

func (w filtered) exchange(request func() host.Frame, upstream func(func(host.Frame)), client func(host.Frame)) func() {
	frame := request()
	received, length := 0, len(frame.Data)
	stream := w.Open(host.StreamConfig{Client: client, Upstream: func(a *host.Attempt, f host.Frame) {
		if f.Headers != nil {
			received = 0
		}
		// A server acts once it has the content-length, whether or not the end follows.
		received += len(f.Data)
		if len(f.Data) > 0 && received == length {
			upstream(a.Send)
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

func (w *bare) after(d time.Duration, f func()) {
	w.timers.Set(&heap.Item[func()]{Value: f}, w.now+d)
}

func (w *bare) exchange(_ func() host.Frame, upstream func(func(host.Frame)), client func(host.Frame)) func() {
	return direct(upstream, client)
}

func direct(upstream func(func(host.Frame)), client func(host.Frame)) (abort func()) {
	upstream(client)
	return func() {}
}
