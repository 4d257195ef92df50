package host

import (
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"time"
)

// thread is a worker on the real clock. Whichever goroutine holds its mutex runs
// its loop; the mutex also guards the worker's exchanges.
type thread struct {
	mu      sync.Mutex
	loop    loop
	worker  *worker
	started time.Time
}

func newThread(p *process, started time.Time) *thread {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // it never fails
	t := &thread{started: started}
	t.worker = newWorker(p, &t.loop, t, rand.NewChaCha8(seed))
	return t
}

// do runs f on the loop, and returns once all that it set off has run too.
func (t *thread) do(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() {
		// Timers and readers have goroutines of their own, where a panic would end the process.
		if cause := recover(); cause != nil {
			t.worker.stackUsed = 0
			t.worker.process.onLog(Log{Critical, fmt.Sprintf("internal error: %v\n%s", cause, debug.Stack())})
		}
	}()
	t.loop.post(taskFunc(f))
}

func (t *thread) wall() time.Time        { return time.Now() }
func (t *thread) elapsed() time.Duration { return time.Since(t.started) }

func (t *thread) newTimer(f func()) timer { return &realTimer{thread: t, f: f} }

type realTimer struct {
	thread *thread
	f      func()
	timer  *time.Timer
	armed  bool
	due    time.Duration
}

func (t *realTimer) Reset(d time.Duration) {
	t.armed, t.due = true, t.thread.elapsed()+d
	if t.timer == nil {
		t.timer = time.AfterFunc(d, func() { t.thread.do(t.fire) })
	} else {
		t.timer.Reset(d)
	}
}

// fire may have been waiting for the mutex while the timer was stopped or reset.
func (t *realTimer) fire() {
	if t.armed && t.thread.elapsed() >= t.due {
		t.armed = false
		t.f()
	}
}

func (t *realTimer) Stop() {
	t.armed = false
	if t.timer != nil {
		t.timer.Stop()
	}
}
