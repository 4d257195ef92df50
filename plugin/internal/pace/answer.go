package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// refusal is a refused call, as its capacity needs to know it.
type refusal struct {
	sending
	class policy.Class
	retry bool
	cost  Amounts
	// wait is as stated by the provider, or 0.
	wait    time.Duration
	figures figures
}

// emptyAt is the last time at which the provider is known to have no room for the call.
func (r *refusal) emptyAt() time.Duration { return r.sentAt + max(r.wait-roundedWait, 0) }

// CanStartPacing reports whether a refusal may be evidence that other calls should wait.
func CanStartPacing(v *policy.Verdict) bool {
	return !v.OneRequest && v.Class != policy.ClassOversize && v.Class != policy.ClassQuota
}

// Refused takes in the provider's refusal of a call that was sent.
func (p *Permit) Refused(verdict *policy.Verdict, limits *wire.Limits, now time.Duration) {
	if p.sending.number == 0 {
		return
	}
	if verdict.Class == policy.ClassQuota && !verdict.OneRequest && p.spaced(now) {
		// Spacing would only delay the same error for the rest of the burst.
		p.change(now, func(c *capacity) { c.spacing.unneeded = true })
	}
	if !CanStartPacing(verdict) {
		return
	}
	r := refusal{class: verdict.Class, retry: p.attempt() > 0, cost: p.call.Reserved, wait: min(verdict.Wait, longestDebt), figures: readFigures(limits, verdict, &p.call.Reserved)}
	if r.figures.oversize {
		return
	}
	sentUnder := p.capacityID
	p.read(now)
	p.change(now, func(c *capacity) {
		r.sending = p.sending
		if p.capacityID != sentUnder || r.number > c.history.sent { // this capacity has no record of the call
			r.sending = sending{sentAt: r.sentAt}
			r.number, r.inWait = c.history.send(r.retry, now)
		}
		c.refused(&r, now)
	})
}

// Accepted takes in the headers of a success. It writes only what has changed, which is seldom anything.
func (p *Permit) Accepted(limits *wire.Limits, now time.Duration) {
	const nearlySpent = 0.1
	room, known := leastRoom(limits)
	unspaced, roomy := !known || room > nearlySpent, known && room > ampleShare
	sentUnder, s := p.capacityID, &p.sending
	unchanged := unspaced == p.capacity.spacing.unneeded && roomy == p.capacity.history.showedRoom
	if s.number == 0 || unchanged && (s.pacedSince == 0 || !roomy) {
		return
	}
	p.read(now)
	p.change(now, func(c *capacity) {
		c.history.showedRoom = roomy
		if s.sentAt >= c.history.refusedAt { // or else the refusal is the later news
			c.spacing.unneeded = unspaced
		}
		// Room after a refusal means that a window has ended, or that the refusals are one backend's.
		afterRefusal := s.pacedSince != 0 || p.capacityID == sentUnder && c.history.refusedBefore(s.number) ||
			p.capacityID != sentUnder && s.sentAt > c.history.refusingSince
		if roomy && afterRefusal && c.pacing(now) && c.estimate.evidence >= showsLimit {
			c.stepAside(now)
		}
	})
}

// Named takes in the organisation that an answer names, whose accounts share a capacity.
// An account stays in its capacity for a while, even if backends name different ones.
func (p *Permit) Named(organization string, limits *wire.Limits, now time.Duration) {
	const renameAfter = memory / 2
	a := &p.account
	if organization == "" || a.namedAt != 0 && now-a.namedAt < renameAfter {
		return
	}
	// The limits are part of the name, because a project with lower limits than its organisation has its own.
	requests, tokens := limits[wire.MeterRequests].Limit, limits[wire.MeterInputTokens].Limit
	if tokens <= 0 {
		tokens = limits[wire.MeterTokens].Limit
	}
	if requests <= 0 && tokens <= 0 {
		return
	}
	named := p.pacer.space.Hash(p.call.Scope).Text(organization).Number(requests).Number(tokens).ID()
	state.Change(p.pacer.accounts, p.call.Account, now, a, func() time.Duration {
		if a.namedAt != 0 && now-a.namedAt < renameAfter {
			return 0
		}
		a.capacity, a.namedAt = named, now
		return now + memory
	})
}
