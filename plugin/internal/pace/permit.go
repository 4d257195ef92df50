package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Call describes a call to the pacer.
type Call struct {
	// Account names the upstream account. Scope names the host, model and whatever
	// else the provider limits apart: an organisation's accounts share a capacity within it.
	Account, Scope state.ID
	// Reserved is the provider's charge on arrival, as far as the request shows it.
	Reserved Amounts
	// Size tells this request from others, and is the same for its retries.
	Size     int64
	Priority int
	// Agent is the user-agent header.
	Agent   string
	Arrived time.Duration
	// NeverHeld has the call counted, and no more.
	NeverHeld bool
	// Caller is asked only if the account is new or has been refused, since finding the client takes time.
	Caller interface {
		Client() *policy.Client
		FoldedTenant() string
	}
}

// Permit is one call's way through the pacing of its account. It is a gate.Gate.
type Permit struct {
	pacer *Pacer
	call  Call
	retry retry

	// account and capacity are as they were read at readAt.
	account    account
	capacityID state.ID
	capacity   capacity
	readAt     time.Duration

	// wasHeld means that the call has been held here.
	wasHeld bool
	sending sending
}

// sending is how things stood when a call was sent.
type sending struct {
	// number is 0 until then.
	number uint64
	sentAt time.Duration
	// pacedSince is the start of the estimate that it went under, or 0, and sent that estimate's total.
	pacedSince time.Duration
	sent       float64
	// inWait means that it went within another call's stated wait.
	inWait bool
}

// Peek readies p for Look alone. Unlike Open, it does not count the call as having arrived.
func (pacer *Pacer) Peek(p *Permit, call *Call, now time.Duration) {
	*p = Permit{}
	p.pacer, p.call = pacer, *call
	p.read(now)
}

// Open readies p for a call that has arrived.
func (pacer *Pacer) Open(p *Permit, call *Call, now time.Duration) {
	pacer.Peek(p, call, now)
	if now < p.account.retriesUntil {
		p.recognise(now)
	}
	if !p.capacity.pacing(now) || p.attempt() > 0 {
		return
	}
	p.change(now, func(c *capacity) {
		c.notePriority(call.Priority, now)
		e := &c.estimate
		if c.pacing(now) && c.backlog.arrive(e.costOf(&call.Reserved), p.retriesLeft(), e, now) && !c.hasPriorities(now) {
			c.stepAside(now)
		}
	})
}

func (p *Permit) client() *policy.Client { return p.call.Caller.Client() }

func (p *Permit) read(now time.Duration) {
	state.Load(p.pacer.accounts, p.call.Account, now, &p.account)
	p.capacityID = p.account.capacity
	if p.capacityID == (state.ID{}) {
		p.capacityID = p.call.Account
	}
	state.Load(p.pacer.capacities, p.capacityID, now, &p.capacity)
	p.readAt = now
}

// change edits the capacity atomically. edit may run several times.
func (p *Permit) change(now time.Duration, edit func(*capacity)) {
	state.Change(p.pacer.capacities, p.capacityID, now, &p.capacity, func() time.Duration {
		edit(&p.capacity)
		return max(now, p.capacity.estimate.usedUntil) + memory
	})
}

// Look implements gate.Gate.
func (p *Permit) Look(now time.Duration) gate.Outlook {
	if p.call.NeverHeld {
		return gate.Outlook{}
	}
	if p.wasHeld || now != p.readAt {
		p.read(now)
	}
	return p.outlook(now)
}

// Held records that the call has had to wait here.
func (p *Permit) Held() { p.wasHeld = true }

// Take implements gate.Gate. It never fails: if two workers take the same room, one call merely goes early.
func (p *Permit) Take(now time.Duration) bool {
	p.change(now, func(c *capacity) {
		s := &p.sending
		*s = sending{sentAt: now}
		c.notePriority(p.call.Priority, now)
		s.number, s.inWait = c.history.send(p.attempt() > 0, now)
		switch e := &c.estimate; {
		case c.pacing(now):
			cost, left := e.costOf(&p.call.Reserved), p.retriesLeft()
			early := e.wait(cost, now) > 0
			s.pacedSince, s.sent = e.startedAt, e.send(cost, early)
			if left == lastRetry {
				c.clearAt = now + c.history.roundTrip/2
			}
			if early && now >= c.probes.due(left, e) { // any other early call just could not wait
				c.probes.send(left, c.history.settleTime(), now)
			}
		case p.spaced(now):
			c.spacing.send(now)
		}
	})
	return true
}

// Undo implements gate.Gate. The call stays counted as accepted, which can only make others wait less.
func (p *Permit) Undo(time.Duration) { p.sending = sending{} }
