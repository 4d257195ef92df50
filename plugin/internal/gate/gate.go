// Package gate admits a call through several gates at once, all or nothing, and
// queues the calls that may wait. A gate is anything that a call must pass: one of
// the operator's limits, or the pacing of a provider's account.
//
// For example, a limit allows one call a second and three calls arrive together. [Queue.Admit]
// passes the first. It holds the other two in that limit's wait queue, and [Queue.Tick] passes
// them after one and two seconds. A call whose wait would be too long is refused at once,
// and [Queue.Book] gives it a time at which to come back.
//
// It never touches a stream, and must not import limit, pace or abi.
package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Gate is one call's way through one limit, or through pacing.
type Gate interface {
	// Look says how long the call must wait. It charges nothing.
	Look(now time.Duration) Outlook
	// Take charges the call if it fits, atomically.
	Take(now time.Duration) bool
	// Undo reverses a Take.
	Undo(now time.Duration)
	// Explain words a refusal that rests on an outlook of this gate's.
	Explain(o Outlook) (reason, message string)
}

// Outlook is a gate's answer to Look. Sizes are measured in the time that the gate
// needs to refill, so that calls of any size and unit can share a wait queue.
type Outlook struct {
	// QueueID names what the call waits for. Calls that wait for the same thing share a wait queue.
	QueueID state.ID
	// Wait is the time until the call fits. If it fits now, Wait is not positive
	// and tells how much is to spare.
	Wait time.Duration
	// RefillTime is how long the gate needs to get back what the call takes.
	RefillTime time.Duration
	// MaxHold is how long a call may be held here.
	MaxHold time.Duration
	// Overtake, if not 0, lets a new call go before those that wait, if it is then served within this time.
	Overtake time.Duration
	// Class is what a refusal here means.
	Class policy.Class
	// Guess marks a Wait that depends on what nobody knows yet, such as when
	// other calls will end. The call is then held for as long as it may be.
	Guess bool
	// Advisory lets a call that cannot be held pass, rather than be refused.
	Advisory bool
	// Cause and Meter are for the gate's own Explain.
	Cause uint8
	Meter *policy.Meter
}

// Hopeless reports whether waiting cannot help.
func (o *Outlook) Hopeless() bool {
	return o.Class == policy.ClassQuota || o.Class == policy.ClassOversize
}

// Caller is asked about a call only once that call may have to wait.
type Caller interface {
	Standing() Standing
}

// Standing decides a call's place in a wait queue.
type Standing struct {
	Tenant   string
	Priority int
	// Attempt is 0 on a first try.
	Attempt int
	// Patience is the longest that the caller can be held, in all.
	Patience time.Duration
	// Bytes is what holding the call keeps in the proxy's buffers.
	Bytes int64
}

// Ticket is a call on its way through its gates.
type Ticket struct {
	Caller Caller
	Gates  []Gate
	// Arrived is when the call first asked to pass.
	Arrived time.Duration

	standing    Standing
	hasStanding bool

	// These are set while the call waits.
	queue      *waitQueue
	gate       Gate // the one that it waits for
	rank       rank
	refillTime time.Duration
	deadline   time.Duration
}

// Reset readies a ticket for another set of gates.
func (t *Ticket) Reset() { t.Gates, t.hasStanding = t.Gates[:0], false }

func (t *Ticket) getStanding() *Standing {
	if !t.hasStanding {
		t.standing, t.hasStanding = t.Caller.Standing(), true
	}
	return &t.standing
}

// holdUntil is the latest time at which the call may still be waiting at a gate.
func (t *Ticket) holdUntil(o *Outlook) time.Duration {
	if o.MaxHold == 0 {
		return t.Arrived
	}
	return t.Arrived + min(o.MaxHold, t.getStanding().Patience)
}

// Outcome is what becomes of a call.
type Outcome uint8

// The outcomes. Where gates disagree, the later in this list counts.
const (
	Pass Outcome = iota
	Hold
	Refuse
)

// Decision is the answer to a ticket.
type Decision struct {
	Outcome Outcome
	// Gate is the one with the longest wait, unless the call passes.
	Gate Gate
	// Outlook is that gate's, with the calls ahead included in Wait.
	Outlook Outlook
	// QueueFull marks a call that could have waited, had there been room.
	QueueFull bool

	// overtakes means that the call goes before those that wait already.
	overtakes bool
}
