package admission

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// State is how far a call's admission has come.
type State uint8

// The states. Only Reserve on a fuller Basis leads back from Waiting or Reserved.
const (
	Undecided State = iota
	Waiting
	Reserved
	Refused
	Settled
)

// Owner is the call that a Reservation belongs to.
type Owner interface {
	// WaitEnded comes from Admitter.Tick. The owner passes the end to Reservation.Resume, unless its stream is gone.
	WaitEnded(end WaitEnd, now time.Duration)
	// Interrupt comes from Admitter.Drain and Admitter.Restart.
	Interrupt(now time.Duration)
}

// WaitEnd is the queue's last word on a call that has waited.
type WaitEnd struct{ decision gate.Decision }

// Reservation is one call's admission. It keeps its memory from one call to the next.
type Reservation struct {
	admitter *Admitter
	owner    Owner
	state    State
	// request is the latest that was given to Reserve, and rules is the policy's answer to it.
	request Request
	rules   *policy.Admission

	// limits has a part for each limit that applies. They were opened on limitsBasis.
	limits      []limit.Reservation
	limitsBasis Basis
	forecast    limit.Forecast
	// permit is in use if paced.
	permit pace.Permit
	paced  bool
	ticket gate.Ticket

	waitingSince, waited, passedAt time.Duration
	// refusedByPacing tells a refusal by the pacer from one by a limit.
	refusedByPacing bool
	// receipt is the ID of the receipt whose result the call fetches, or zero.
	receipt state.ID

	applying []*policy.Limit // only memory to reuse
}

// Open readies r for a new call.
func (a *Admitter) Open(r *Reservation, owner Owner) {
	r.admitter, r.owner, r.state, r.ticket.Caller = a, owner, Undecided, r
	r.request, r.rules, r.limits, r.paced = Request{}, nil, r.limits[:0], false
	r.waited, r.refusedByPacing, r.receipt = 0, false, state.ID{}
}

// Snapshot is how a call's admission stands.
type Snapshot struct {
	State State
	// Waited is how long the call has been held, in waits that have ended.
	Waited time.Duration
	// FetchesResult means that the call asks for the result of an earlier one, which is yet to be charged exactly.
	FetchesResult bool
}

// Snapshot returns how things stand.
func (r *Reservation) Snapshot() Snapshot {
	return Snapshot{r.state, r.waited, r.receipt != state.ID{}}
}

// Decision is the answer to Reserve.
type Decision struct {
	Outcome gate.Outcome
	// Refusal is set if the call is refused.
	Refusal *Refusal
}

// Refusal says why a call is refused.
type Refusal struct {
	policy.Local
	// Status is that of a denial, which is about no limit. Any other refusal's is the policy's to choose.
	Status  int
	Message string
	// Booking is for Book.
	Booking gate.Booking
}

// Reserve takes a call through the limits and the pacing that it has yet to pass.
func (r *Reservation) Reserve(request Request, now time.Duration) Decision {
	if r.state == Waiting { // more of it has come while it waited
		r.StopWaiting(now)
		r.paced = false
	}
	switch request.Basis {
	case Headers:
		return r.reserveByHeaders(request, now)
	case Estimate:
		return r.reserveOnEstimate(request, now)
	}
	if r.paced && request.Call.Model != r.request.Call.Model { // it was paced as another model's call
		r.permit.Undo(now)
		r.paced = false
	}
	r.request, r.rules = request, request.Call.Admit()
	limits, denial := r.applyingLimits()
	if denial != "" && !r.admitter.config.Shadow {
		return r.deny(denial)
	}
	if denial != "" {
		r.admitter.observer.WouldRefuse(request.Call, advice.ClassDenied, string(advice.ClassDenied))
	}
	switch {
	case !r.holdsLimits():
		r.openLimits(limits, now)
	case r.limitsBasis == Estimate:
		r.revise(limits, now)
	}
	return r.conclude(r.passGates(now), now)
}

func (r *Reservation) deny(message string) Decision {
	r.state = Refused
	const statusDenied = 403 // which no SDK retries
	return Decision{gate.Refuse, Denial(statusDenied, string(advice.ClassDenied), message)}
}

// Denial returns a refusal that is about no limit.
func Denial(status int, reason, message string) *Refusal {
	return &Refusal{Local: policy.Local{Class: advice.ClassDenied, Reason: reason}, Status: status, Message: message}
}

// passGates takes the call through the open limits that it does not hold yet, and through pacing once it has a body.
func (r *Reservation) passGates(now time.Duration) gate.Decision {
	t := &r.ticket
	r.listLimits(now)
	if r.admitter.pacer != nil && !r.paced && r.request.Basis != Headers {
		call := r.describeToPacer()
		r.admitter.pacer.Open(&r.permit, &call, now)
		r.paced, t.Gates = true, append(t.Gates, &r.permit)
	}
	return r.admitter.queue.Admit(t, now)
}

func (r *Reservation) listLimits(now time.Duration) {
	t := &r.ticket
	t.Reset()
	t.Arrived = now - r.waited
	var inShadow bool
	for i := range r.limits {
		switch l := &r.limits[i]; {
		case l.Unsettled():
		case r.admitter.shadows(l.Limit):
			inShadow = true
		default:
			t.Gates = append(t.Gates, l)
		}
	}
	if inShadow {
		t.Gates = append(t.Gates, shadow{r})
	}
}

// Preview returns how long a call would wait, or bucket.Forever if waiting would not help. It charges nothing.
// A wait for a fleet's lease does not count, as that says nothing of the room.
func (a *Admitter) Preview(call *policy.Call, d limit.Demand, withPacing bool, now time.Duration) time.Duration {
	r := &a.preview
	a.Open(r, nil)
	r.request, r.rules = Request{Basis: WholeBody, Call: call, Demand: d, CanWait: true}, call.Admit()
	limits, denial := r.applyingLimits()
	if denial != "" {
		return bucket.Forever
	}
	r.openLimits(limits, now)
	r.listLimits(now)
	if withPacing && a.pacer != nil {
		paced := r.describeToPacer()
		a.pacer.Peek(&r.permit, &paced, now)
		r.ticket.Gates = append(r.ticket.Gates, &r.permit)
	}
	switch decision := a.queue.Preview(&r.ticket, now); {
	case decision.Outlook.Hopeless():
		return bucket.Forever
	case decision.Outcome == gate.Pass || decision.Gate != &r.permit && limit.AwaitsLease(&decision.Outlook):
		return 0
	default:
		return decision.Outlook.Wait
	}
}

// Standing implements gate.Caller.
func (r *Reservation) Standing() gate.Standing {
	call := r.request.Call
	client := call.Client()
	s := gate.Standing{
		Tenant: call.FoldedTenant(), Priority: r.rules.Priority, Attempt: client.Attempt,
		Patience: bucket.Forever, Bytes: r.request.Demand.Bytes,
	}
	// A call that cannot wait at its headers may do so later, so reserveByHeaders takes it out of the queue instead.
	if !r.request.CanWait && r.request.Basis != Headers {
		s.Patience = 0
	} else if client.Timeout > 0 {
		s.Patience = client.Timeout / 2 // the answer needs time too
	}
	if r.request.MaxHold > 0 {
		s.Patience = min(s.Patience, r.request.MaxHold)
	}
	return s
}

// Resume acts on the end of a wait.
func (r *Reservation) Resume(end WaitEnd, now time.Duration) Decision {
	r.StopWaiting(now)
	return r.conclude(end.decision, now)
}

// conclude moves to the state that the queue's decision implies.
func (r *Reservation) conclude(d gate.Decision, now time.Duration) Decision {
	switch {
	case d.Outcome == gate.Pass:
		r.state, r.passedAt = Reserved, now
	case d.Outcome == gate.Hold && r.admitter.draining:
		return r.Shutdown(now)
	case d.Outcome == gate.Hold:
		r.startWaiting(&d, now)
	case r.request.Basis == Estimate: // the refusal is left until the request is known
		r.state, r.paced = Undecided, false
		return Decision{Outcome: gate.Pass}
	case r.stopWaitingForLeases(): // that it cannot be held for the service is no reason to refuse it
		return r.conclude(r.admitter.queue.Admit(&r.ticket, now), now)
	default:
		return r.refuse(&d, now)
	}
	return Decision{Outcome: d.Outcome}
}

func (r *Reservation) refuse(d *gate.Decision, now time.Duration) Decision {
	r.state, r.refusedByPacing = Refused, d.Gate == &r.permit
	r.noteTrouble(r.refusedByPacing && !d.Outlook.Hopeless(), d.Outlook.Wait, now)
	refusal := &Refusal{Local: policy.Local{Class: d.Outlook.Class}, Booking: gate.Booking{Outlook: d.Outlook}}
	refusal.Reason, refusal.Message = d.Gate.Explain(d.Outlook)
	if d.QueueFull {
		refusal.Reason, refusal.Message = "queue_full", refusal.Message+" Too many calls are waiting already."
	}
	if r.refusedByPacing {
		refusal.Booking = r.permit.Rebook(d.Outlook, now)
	}
	if o := &refusal.Booking.Outlook; !o.Guess {
		refusal.Wait = max(o.Wait, 0)
	}
	return Decision{gate.Refuse, refusal}
}

// Shutdown refuses a call that would have to wait. It is to come back when another process may have taken over.
func (r *Reservation) Shutdown(now time.Duration) Decision {
	r.StopWaiting(now)
	r.state = Refused
	return Decision{gate.Refuse, &Refusal{
		Local:   policy.Local{Class: policy.ClassOverload, Reason: "shutting_down", Wait: time.Second},
		Message: "The proxy is shutting down, and has not sent this call.",
	}}
}

func (r *Reservation) startWaiting(d *gate.Decision, now time.Duration) {
	a, byPacing := r.admitter, d.Gate == &r.permit
	r.state, r.waitingSince, a.waiters[r] = Waiting, now, struct{}{}
	if byPacing {
		r.permit.Held()
	}
	if byPacing || !limit.AwaitsLease(&d.Outlook) {
		r.noteTrouble(byPacing, d.Outlook.Wait, now)
	}
	if r.request.HeadersSent {
		a.occupying.Add(1, now)
	}
	a.observer.Waiting(a.waiting.Add(1, now))
}

// StopWaiting takes the call out of the queue and its counts, if it is in them.
func (r *Reservation) StopWaiting(now time.Duration) {
	a := r.admitter
	if r.state != Waiting {
		a.queue.Leave(&r.ticket, now) // it joins the queue a moment before it counts as waiting
		return
	}
	r.state = Undecided
	delete(a.waiters, r)
	a.queue.Leave(&r.ticket, now)
	r.waited += now - r.waitingSince
	if r.request.HeadersSent {
		a.occupying.Add(-1, now)
	}
	a.observer.Waiting(a.waiting.Add(-1, now))
	a.observer.Waited(now - r.waitingSince)
}
