package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// refusal is a refused call, as its pool needs to know it.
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

// Refused takes in the provider's refusal of a call that was sent.
func (v *Permit) Refused(verdict *policy.Verdict, limits *wire.Limits, now time.Duration) {
	if v.sending.number == 0 || verdict.OneRequest || verdict.Class == policy.ClassOversize {
		return
	}
	if verdict.Class == policy.ClassQuota {
		if v.spaced(now) { // the rest of a burst may as well learn of it at once
			v.change(now, func(p *capacity) { p.spacing.calm = true })
		}
		return
	}
	r := refusal{class: verdict.Class, retry: v.attempt() > 0, cost: v.call.Reserved, wait: min(verdict.Wait, longestDebt), figures: readFigures(limits, verdict, &v.call.Reserved)}
	if r.figures.oversize {
		return
	}
	sentUnder := v.capacityID
	v.read(now)
	v.change(now, func(p *capacity) {
		r.sending = v.sending
		if v.capacityID != sentUnder || r.number > p.history.sent { // this pool has no record of the call
			r.sending = sending{sentAt: r.sentAt}
			r.number, r.inWait = p.history.send(r.retry, now)
		}
		p.refused(&r, now)
	})
}

// Accepted takes in the headers of a success. It writes only what has changed, which is seldom anything.
func (v *Permit) Accepted(limits *wire.Limits, now time.Duration) {
	const nearlySpent = 0.1
	room, known := leastRoom(limits)
	calm, roomy := !known || room > nearlySpent, known && room > ampleShare
	sentUnder, s := v.capacityID, &v.sending
	unchanged := calm == v.capacity.spacing.calm && roomy == v.capacity.history.roomy
	if s.number == 0 || unchanged && (s.pacedSince == 0 || !roomy) {
		return
	}
	v.read(now)
	v.change(now, func(p *capacity) {
		p.history.roomy = roomy
		if s.sentAt >= p.history.refusedAt { // or else the refusal is the later news
			p.spacing.calm = calm
		}
		// Room after a refusal means that a window has ended, or that the refusals are one backend's.
		afterRefusal := s.pacedSince != 0 || v.capacityID == sentUnder && p.history.refusedBefore(s.number) ||
			v.capacityID != sentUnder && s.sentAt > p.history.refusingSince
		if roomy && afterRefusal && p.pacing(now) && p.estimate.evidence >= showsLimit {
			p.stepAside(now)
		}
	})
}

// Named takes in the organisation that an answer names, whose accounts share a pool.
// An account stays in its pool for a while, even if backends name different ones.
func (v *Permit) Named(organization string, limits *wire.Limits, now time.Duration) {
	const renameAfter = memory / 2
	a := &v.account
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
	named := v.pacer.space.Hash(v.call.Scope).Text(organization).Number(requests).Number(tokens).ID()
	state.Change(v.pacer.accounts, v.call.Account, now, a, func() time.Duration {
		if a.namedAt != 0 && now-a.namedAt < renameAfter {
			return 0
		}
		a.capacity, a.namedAt = named, now
		return now + memory
	})
}
