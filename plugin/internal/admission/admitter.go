// Package admission decides whether a call may go upstream, and settles what it cost. Each call has one [Reservation]:
//
//	Reserve    take the call through its limits and pacing: it passes, waits or is refused
//	Observe    learn from the provider's answer
//	Settle     replace what was reserved by the real cost
//	Snapshot   say how the call went
//
// A call whose body cannot be held whole reserves on an estimate. A second Reserve then revises that.
//
// It knows no host: time is an argument, and what it finds is returned or told to an [Observer].
// It must not import abi, exchange or filter.
package admission

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Observer is told what an operator should be able to count.
type Observer interface {
	// Charged tells what a call has cost under one limit.
	Charged(call *policy.Call, l *policy.Limit, spent limit.Cost)
	// WouldRefuse tells of a refusal that only shadow has prevented.
	WouldRefuse(call *policy.Call, class policy.Class, reason string)
	// BudgetReporter returns what follows one budget of a reservation, or nil.
	BudgetReporter(call *policy.Call, r *limit.Reservation, budget *policy.Meter) fleet.Reporter
	// Waiting tells of a change in how many calls wait, and Waited how long one has.
	Waiting(change int64)
	Waited(time.Duration)
}

const (
	// maxOccupying bounds, over all workers, the waiting calls that keep an upstream
	// connection open. Envoy's circuit breaker allows 1,024 connections by default.
	maxOccupying = 768
	// auditInterval is how often a worker looks for the waiting calls of dead workers.
	auditInterval = 5 * time.Second
)

// Admitter is one worker's part in admitting calls.
type Admitter struct {
	config   *policy.Config
	observer Observer
	space    *state.Space
	ledger   *limit.Ledger
	pacer    *pace.Pacer // nil when pacing is off, and in shadow
	queue    *gate.Queue
	// someLimitWaits is false if no limit can ever hold a call.
	someLimitWaits bool

	// waiters are this worker's waiting calls. Over all workers, waiting counts
	// them, and occupying those of them that keep an upstream connection open.
	waiters            map[*Reservation]struct{}
	waiting, occupying *limit.Census
	auditAt            time.Duration
	othersWait         bool
	// draining means that the proxy is shutting down, so no call may wait.
	draining bool

	troubles          troubles
	receipts, servers *state.Table
	preview           Reservation // only memory to reuse
}

// New returns an admitter. f is nil without a fleet. regoLimits says that the policy can add limits to the configuration's.
func New(config *policy.Config, regoLimits bool, space *state.Space, f *fleet.Fleet, observer Observer) *Admitter {
	ledger := limit.NewLedger(space, config, f)
	a := &Admitter{
		config: config, observer: observer, space: space, ledger: ledger,
		someLimitWaits: !config.Shadow && (regoLimits || slices.ContainsFunc(config.Limits, canHold)),
		waiters:        map[*Reservation]struct{}{},
		occupying:      ledger.Census(state.ID{0, 1}),
		waiting:        ledger.Census(state.ID{0, 2}),
		troubles:       newTroubles(space),
		receipts:       space.Table("receipts", 4096, 20_000),
		servers:        space.Table("servers", 256, 4096),
	}
	if config.Pacing.Enabled && !config.Shadow {
		a.pacer = pace.New(space, config.Pacing.MaxHold)
	}
	a.openQueue()
	return a
}

// Ledger returns the counts of the limits, for prices and for the status.
func (a *Admitter) Ledger() *limit.Ledger { return a.ledger }

// Waiting returns how many calls are in a wait queue, on all workers.
func (a *Admitter) Waiting(queueID state.ID, now time.Duration) int64 {
	return a.queue.Waiting(queueID, now)
}

// AllWaiting is Waiting for all the wait queues together.
func (a *Admitter) AllWaiting(now time.Duration) int64 { return a.waiting.Count(now) }

func canHold(l *policy.Limit) bool { return l.MaxWait > 0 && !l.Shadow }

func (a *Admitter) openQueue() {
	a.queue = gate.NewQueue(a.space, gate.Bounds(a.config.Queue))
	a.queue.Crowded = func(t *gate.Ticket, now time.Duration) bool {
		return t.Caller.(*Reservation).request.HeadersSent && a.occupying.Reached(maxOccupying, now)
	}
}

// Tick decides up to limit of the calls that wait, and tells their Owners.
func (a *Admitter) Tick(now time.Duration, limit int) {
	a.queue.Tick(now, limit, func(t *gate.Ticket, d gate.Decision) {
		t.Caller.(*Reservation).owner.WaitEnded(WaitEnd{d}, now)
	})
}

// Tend does the upkeep that is due, and returns when Tick and Tend are next needed. That can come closer with any Reserve or Settle.
func (a *Admitter) Tend(now time.Duration) time.Duration {
	// A VM that dies cannot take its waiting calls out of the count, so whoever finds them does.
	if now >= a.auditAt {
		var dead int64
		dead, a.othersWait = a.waiting.DropDead(now)
		a.auditAt = now + auditInterval
		a.observer.Waiting(-dead)
	}
	audit := bucket.Forever
	if a.othersWait { // otherwise the next call will do, and an idle worker needs no timer
		audit = a.auditAt
	}
	return min(a.queue.Next(), a.ledger.Tend(now), audit)
}

// Nudge has the next Tick look at the calls in a wait queue, for which room may have appeared.
func (a *Admitter) Nudge(queueID state.ID, now time.Duration) { a.queue.Nudge(queueID, now) }

// Drain stops calls from being held, and interrupts those that are. Their Owners are to call Shutdown.
func (a *Admitter) Drain(now time.Duration) {
	a.draining = true
	for r := range a.waiters {
		r.owner.Interrupt(now)
	}
}

// Draining reports whether Drain has been called.
func (a *Admitter) Draining() bool { return a.draining }

// Restart replaces a queue that may be damaged, and interrupts its calls. Their Owners are to let them pass.
func (a *Admitter) Restart(now time.Duration) {
	a.openQueue()
	for r := range a.waiters {
		r.ticket = gate.Ticket{Caller: r}
		r.owner.Interrupt(now)
	}
}
