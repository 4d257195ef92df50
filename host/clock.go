package host

import (
	"math"
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
)

// clock is time as a worker sees it, virtual or real.
type clock interface {
	wall() time.Time
	elapsed() time.Duration
	// newTimer returns a stopped timer that runs f on the worker's loop.
	newTimer(f func()) timer
}

type timer interface {
	Reset(time.Duration)
	Stop()
}

// loop runs one task at a time. As in Envoy's dispatcher, whatever a task sets
// off waits until it has finished: an upstream never answers inside the resume
// that sent it the request.
type loop struct {
	queue []task
	busy  bool
}

type task interface{ run() }

type taskFunc func()

func (f taskFunc) run() { f() }

// post runs t at once if the loop is idle, and otherwise in its turn.
func (l *loop) post(t task) {
	l.queue = append(l.queue, t)
	if l.busy {
		return
	}
	l.busy = true
	defer l.rest()
	for i := 0; i < len(l.queue); i++ {
		next := l.queue[i]
		l.queue[i] = nil
		next.run()
	}
}

func (l *loop) rest() { l.queue, l.busy = l.queue[:0], false }

type virtualClock struct {
	loop   loop
	start  time.Time
	now    time.Duration
	timers heap.Heap[func()]
}

func (c *virtualClock) wall() time.Time         { return c.start.Add(c.now) }
func (c *virtualClock) elapsed() time.Duration  { return c.now }
func (c *virtualClock) newTimer(f func()) timer { return c.stoppedTimer(f) }

func (c *virtualClock) stoppedTimer(f func()) *Timer { return &Timer{c, heap.Item[func()]{Value: f}} }

// in returns the clock's reading after d, without overflow.
func (c *virtualClock) in(d time.Duration) time.Duration {
	return c.now + min(max(d, 0), math.MaxInt64-c.now)
}

func (c *virtualClock) runUntil(done func() bool, limit time.Duration) bool {
	if c.loop.busy {
		panic("host: a callback must not wait for virtual time; use Start or After")
	}
	end := c.in(limit)
	for !done() {
		next := c.timers.First(end)
		if next == nil {
			c.now = end
			return done()
		}
		c.timers.Remove(next)
		c.now = next.Due()
		c.loop.post(taskFunc(next.Value))
	}
	return true
}

// Timer is a call that is due on the virtual clock.
type Timer struct {
	clock *virtualClock
	call  heap.Item[func()]
}

// Reset makes the timer due after d, whether or not it has run or been stopped.
func (t *Timer) Reset(d time.Duration) { t.clock.timers.Set(&t.call, t.clock.in(d)) }

// Stop cancels the call, if it is still to come.
func (t *Timer) Stop() { t.clock.timers.Remove(&t.call) }
