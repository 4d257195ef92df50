package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/gate"
)

// ownBackoff is about what SDKs wait before a first retry when they are told nothing.
const ownBackoff = 600 * time.Millisecond

// Calls that leave within sentTogether are taken for one small batch, and not for steady demand.
const sentTogether = 500 * time.Millisecond

// Wait is the wait that goes with a provider's refusal.
type Wait struct {
	// Length is 0 if none is known.
	Length time.Duration
	// Heeded means that the client would obey it with no help: it is in a retry header, and within the client's cap.
	Heeded bool
	// AboveCap means that it would have to be split across retries.
	AboveCap bool
}

// Guidance says how to advise a refused caller.
type Guidance struct {
	// AsSent leaves the caller to what the provider's own headers make it do.
	AsSent bool
	// Booking asks for an appointment. Its QueueID is zero if there is to be none.
	Booking gate.Booking
}

// Guide is for a call that the provider has refused. Where a wait is not heeded, the SDK retries
// within a second or so. Making it wait longer helps only if that retry would have been refused.
func (p *Permit) Guide(wait Wait, now time.Duration) Guidance {
	p.read(now)
	c, h := &p.capacity, &p.capacity.history
	pacing, bursting := c.pacing(now), h.traffic.bursting(largeBurst)
	busy := h.traffic.acceptedRate(now) >= busyRate
	learned := p.learnedPatience(now)
	if c.steppedAside(now) || learned.proven() || !pacing && !bursting && h.frequent() {
		// The demand is lasting, or the caller has a deadline, which may not allow for a longer wait.
		return Guidance{AsSent: !wait.Heeded}
	}
	g := Guidance{Booking: p.booking(now)}
	switch {
	case wait.Heeded:
	case wait.Length > 2*roundedWait && !wait.AboveCap && !bursting && h.refusingFor(p.sending.sentAt) > sentTogether:
		g.AsSent = true // calls that waited for the next window would take others' places in it
	case wait.AboveCap && busy, !pacing && wait.Length > ownBackoff && h.sporadic(now):
		g.AsSent = true // the next try may well meet a backend that accepts it
	case !pacing && wait.Length == 0 && busy && h.recent() > 1 && p.client().HidesRetries,
		!pacing && wait.Length == 0 && !p.client().Known() && (h.recent() > 1 || p.attempt() > 0):
		g.AsSent = true // the client knows which try it is on, and how far to back off
	}
	return g
}

// booking spreads callers at the rate at which the provider accepts them.
func (p *Permit) booking(now time.Duration) gate.Booking {
	e := &p.capacity.estimate
	o := gate.Outlook{
		QueueID: p.pacer.space.Hash(p.capacityID).Number(int64(p.call.Priority)).ID(),
		MaxHold: p.longestHold(p.learnedPatience(now)),
	}
	if p.capacity.pacing(now) && e.accepting && !e.toldToWaitLong(now) {
		o.RefillTime = e.refillTime(e.costOf(&p.call.Reserved))
	}
	// An appointment cannot be taken back, so a rate that is only stated is not relied on where a hold can do the job.
	if !e.measured && o.MaxHold > 10*time.Second {
		o.RefillTime /= 8
	}
	return gate.Booking{Outlook: o, Early: true}
}

// Rebook returns the booking for a call that was refused here with the given outlook.
func (p *Permit) Rebook(refused gate.Outlook, now time.Duration) gate.Booking {
	if refused.QueueID != p.capacityID {
		return gate.Booking{Outlook: refused}
	}
	b := p.booking(now)
	switch {
	case refused.Guess:
		b.Outlook.Wait = time.Second
	case p.attempt() > 0:
		b.Outlook.Wait = refused.Wait
	default: // its retry can be held for most of the wait, and released as soon as there is room
		b.Outlook.Wait = max(refused.Wait-b.Outlook.MaxHold, min(refused.Wait, time.Second))
	}
	return b
}
