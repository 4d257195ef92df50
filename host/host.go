package host

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// Host is an imitation of one Envoy on a virtual clock. Time passes only in
// Advance, RunUntil, Do and Call.Wait, none of which a callback may call. A Host
// is not safe for concurrent use, but any number can run side by side.
type Host struct {
	process *process
	clock   *virtualClock
	workers []*worker
	main    *worker // nil without Config.MainThread
	turn    int
	logs    []Log
	err     error
}

const keptLogs = 1000

// New loads the module and starts its VMs. If the module refuses its
// configuration, the error holds what it logged.
func New(ctx context.Context, c Config) (*Host, error) {
	c, err := c.checked()
	if err != nil {
		return nil, err
	}
	p, err := newProcess(ctx, c)
	if err != nil {
		return nil, err
	}
	h := &Host{process: p, clock: &virtualClock{start: c.Start}}
	p.onLog, p.onFailure = h.keepLog, h.keepFailure
	p.service = cmp.Or(c.RateLimitService, &RateLimitService{}).call
	var stream uint64
	add := func() *worker {
		stream++
		return newWorker(p, &h.clock.loop, h.clock, rand.NewPCG(c.Seed, stream))
	}
	for range c.Workers {
		h.workers = append(h.workers, add())
	}
	if c.MainThread {
		h.main = add()
	}
	if err := h.Reload(c.Plugin); err != nil {
		return nil, err
	}
	return h, nil
}

// Reload starts new VMs with another configuration, over the same shared data
// and metrics. Streams in flight finish on the old VMs. After an error the old
// configuration stays.
func (h *Host) Reload(plugin string) error {
	configurations, err := h.process.config.Install.configurations(plugin)
	if err != nil {
		return err
	}
	next := blueprint{configurations: configurations, pools: pools{env: h.process.config.Env}}
	if h.main != nil {
		trial, err := h.main.newChain(next)
		if err != nil {
			return err
		}
		trial.close()
	}
	return loadAll(h.threads(), next)
}

func (h *Host) threads() []*worker {
	if h.main == nil {
		return h.workers
	}
	return append([]*worker{h.main}, h.workers...)
}

// KillWorker makes the VMs of a worker, numbered from 1, die as if they had
// trapped. What follows depends on Config.OnFailure. Err does not report it.
func (h *Host) KillWorker(number int) {
	for _, c := range h.worker(number).chains {
		for _, p := range c.plugins {
			p.vm.fail(errKilled)
		}
	}
}

var errKilled = errors.New("killed by the test")

// worker counts round, so that a test can run with any number of workers.
func (h *Host) worker(number int) *worker {
	if number <= 0 {
		h.turn++
		number = h.turn
	}
	return h.workers[(number-1)%len(h.workers)]
}

// Close frees the VMs, without calling them. A callback must not call it.
func (h *Host) Close() {
	for _, w := range h.threads() {
		w.close()
	}
}

// Err says why the first VM to die did so, or is nil if none has.
func (h *Host) Err() error { return h.err }

func (h *Host) keepFailure(err error) {
	if h.err == nil && !errors.Is(err, errKilled) {
		h.err = err
	}
}

// Logs returns the last thousand lines that the module logged.
func (h *Host) Logs() []Log { return slices.Clone(h.logs[max(0, len(h.logs)-keptLogs):]) }

func (h *Host) keepLog(line Log) {
	if len(h.logs) == 2*keptLogs {
		h.logs = slices.Delete(h.logs, 0, keptLogs)
	}
	h.logs = append(h.logs, line)
	if onLog := h.process.config.OnLog; onLog != nil {
		onLog(line)
	}
}

// SharedData returns a copy of the shared data.
func (h *Host) SharedData() map[string]string { return h.process.shared.snapshot() }

// Memory returns the size in bytes of the largest VM's memory.
func (h *Host) Memory() int {
	var largest uint32
	for _, w := range h.workers {
		for _, c := range w.chains {
			for _, p := range c.plugins {
				largest = max(largest, p.vm.memory.Size())
			}
		}
	}
	return int(largest)
}

// Now reads the wall clock.
func (h *Host) Now() time.Time { return h.clock.wall() }

// Elapsed reads the monotonic clock: the virtual time since New.
func (h *Host) Elapsed() time.Duration { return h.clock.now }

// StepWall sets the wall clock forwards or backwards. Nothing else moves.
func (h *Host) StepWall(d time.Duration) { h.clock.start = h.clock.start.Add(d) }

// After calls f once d has passed. Timers that are due together run in the
// order in which they were set.
func (h *Host) After(d time.Duration, f func()) *Timer {
	t := h.clock.stoppedTimer(f)
	t.Reset(d)
	return t
}

// Advance lets d pass, running every timer and tick that falls due.
func (h *Host) Advance(d time.Duration) { h.RunUntil(func() bool { return false }, d) }

// RunUntil lets time pass until done returns true, which it reports, or until
// limit has passed.
func (h *Host) RunUntil(done func() bool, limit time.Duration) bool {
	return h.clock.runUntil(done, limit)
}
