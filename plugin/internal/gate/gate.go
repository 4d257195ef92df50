// Package gate admits calls through several gates at once, all or nothing, and
// queues those that may wait. A gate is anything that a call must pass: one of
// the operator's limits, or the pacing of a provider's account.
//
// It never touches a stream, and imports only state and policy's types.
package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Gate is one call's way through one shared obstacle.
type Gate interface {
	// Look says how things stand, and charges nothing.
	Look(now time.Duration) Outlook
	// Take charges the call if it fits, atomically.
	Take(now time.Duration) bool
	// Undo reverses a Take.
	Undo(now time.Duration)
	// Explain words the refusal that the last Look implies.
	Explain() (reason, message string)
}

// Outlook is how things stand at a gate. Everything is measured in the time that
// the gate needs to refill, so that calls of any size and unit can share a line.
type Outlook struct {
	// QueueID names the obstacle: calls that meet the same one wait in one line.
	QueueID state.ID
	// Wait is the time until the call fits. If it fits now, Wait is not positive
	// and tells how much is to spare.
	Wait time.Duration
	// RefillTime is the refill time that the call uses up.
	RefillTime time.Duration
	// MaxHold is how long a call may be held here.
	MaxHold time.Duration
	// Class is what a refusal here means. For a quota or an oversize request,
	// waiting cannot help.
	Class policy.Class
	// Guess marks a Wait that depends on what nobody knows yet, such as when
	// other calls will end. The call is then held for as long as it may be.
	Guess bool
	// Advisory lets a call that cannot be held pass, rather than be refused.
	Advisory bool
	// Overtake, if not 0, lets a new call go before all that wait for longer, if it is then served within this time.
	Overtake time.Duration

	// overtakes is the queue's finding on that.
	overtakes bool
}

// Hopeless reports whether waiting cannot help.
func (o *Outlook) Hopeless() bool {
	return o.Class == policy.ClassQuota || o.Class == policy.ClassOversize
}

// Caller is what the queue asks of a call, and only once the call meets a line.
type Caller interface {
	Standing() Standing
}

// Standing decides a call's place in a line.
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

	standing Standing
	known    bool // standing has been asked for
	// hurried means that the call can wait no more, so advisory gates let it pass.
	hurried bool

	// While the call waits:
	queue      *waitQueue
	gate       Gate // the one that it waits for
	rank       rank
	refillTime time.Duration
	deadline   time.Duration
}

// Reset readies a ticket for another set of gates.
func (t *Ticket) Reset() {
	t.Gates, t.known, t.hurried = t.Gates[:0], false, false
}

func (t *Ticket) stand() *Standing {
	if !t.known {
		t.standing, t.known = t.Caller.Standing(), true
	}
	return &t.standing
}

// Outcome is what becomes of a call.
type Outcome uint8

// The outcomes.
const (
	Pass Outcome = iota
	Hold
	Refuse
)

// Decision is the answer to a ticket.
type Decision struct {
	Outcome Outcome
	// Gate is the one that bound, unless the call passes.
	Gate Gate
	// Outlook is that gate's, with the calls ahead included in Wait.
	Outlook Outlook
	// QueueFull marks a call that could have waited, had there been room.
	QueueFull bool
}
