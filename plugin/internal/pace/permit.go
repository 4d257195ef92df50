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
	// else the provider limits apart: an organisation's accounts share a pool within it.
	Account, Scope state.ID
	// Reserved is the provider's charge on arrival, as far as the request shows it.
	Reserved Amounts
	// Size tells this request from others, and is the same for its retries.
	Size     int64
	Priority int
	// Agent is the user-agent header.
	Agent   string
	Arrived time.Duration
	// Caller is asked only when an account is new or in trouble.
	Caller interface {
		Client() *policy.Client
		FoldedTenant() string
	}
}

// Permit is one call's dealings with its account. It is a gate.Gate.
type Permit struct {
	pacer *Pacer
	call  Call
	retry retry

	// account and pool are as they were read at readAt.
	account    account
	capacityID state.ID
	capacity   capacity
	readAt     time.Duration

	// delayed means that the call has been held here.
	delayed bool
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

// Open readies v for a call that has arrived.
func (p *Pacer) Open(v *Permit, call *Call, now time.Duration) {
	*v = Permit{}
	v.pacer, v.call = p, *call
	v.read(now)
	if now < v.account.retriesUntil {
		v.recognise(now)
	}
	if !v.capacity.pacing(now) || v.attempt() > 0 {
		return
	}
	v.change(now, func(p *capacity) {
		p.notePriority(call.Priority, now)
		e := &p.estimate
		if p.pacing(now) && p.backlog.arrive(e.costOf(&call.Reserved), v.retriesLeft(), e, now) && !p.ranked(now) {
			p.stepAside(now)
		}
	})
}

func (v *Permit) client() *policy.Client { return v.call.Caller.Client() }

func (v *Permit) read(now time.Duration) {
	state.Load(v.pacer.accounts, v.call.Account, now, &v.account)
	v.capacityID = v.account.capacity
	if v.capacityID == (state.ID{}) {
		v.capacityID = v.call.Account
	}
	state.Load(v.pacer.capacities, v.capacityID, now, &v.capacity)
	v.readAt = now
}

// change edits the pool atomically. edit may run several times.
func (v *Permit) change(now time.Duration, edit func(*capacity)) {
	state.Change(v.pacer.capacities, v.capacityID, now, &v.capacity, func() time.Duration {
		edit(&v.capacity)
		return max(now, v.capacity.estimate.paid) + memory
	})
}

// Look implements gate.Gate.
func (v *Permit) Look(now time.Duration) gate.Outlook {
	if v.delayed || now != v.readAt {
		v.read(now)
	}
	return v.outlook(now)
}

// Held records that the call has had to wait here.
func (v *Permit) Held() { v.delayed = true }

// Take implements gate.Gate. It never fails: if two workers take the same room, one call merely goes early.
func (v *Permit) Take(now time.Duration) bool {
	v.change(now, func(p *capacity) {
		s := &v.sending
		*s = sending{sentAt: now}
		p.notePriority(v.call.Priority, now)
		s.number, s.inWait = p.history.send(v.attempt() > 0, now)
		switch e := &p.estimate; {
		case p.pacing(now):
			cost, stake := e.costOf(&v.call.Reserved), v.retriesLeft()
			early := e.wait(cost, now) > 0
			s.pacedSince, s.sent = e.startedAt, e.send(cost, early)
			if stake == lastRetry {
				p.clearAt = now + p.history.roundTrip/2
			}
			if early && now >= p.probes.due(stake, e) { // any other early call just could not wait
				p.probes.send(stake, p.history.settleTime(), now)
			}
		case v.spaced(now):
			p.spacing.send(now)
		}
	})
	return true
}

// Undo implements gate.Gate. The call stays counted as accepted, which can only make others wait less.
func (v *Permit) Undo(time.Duration) { v.sending = sending{} }
