package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// retryGrace is how long after its time a retry is still expected. It covers any SDK's own backoff.
const retryGrace = 10 * time.Second

// expected is the retries that are due of one account's requests of one size.
type expected struct {
	// first counts the calls that will be back for their first retry, and later for any other.
	first, later uint32
	// None is due before from.
	from time.Duration
	// notBefore is the end of a wait that was too long to ask of the SDK in one go, or 0.
	notBefore time.Duration
	futile    futility
}

// futility is why a retry cannot succeed.
type futility uint8

const (
	notFutile futility = iota
	spentQuota
	oversize
)

var futileClasses = [...]policy.Class{notFutile: policy.ClassThrottle, spentQuota: policy.ClassQuota, oversize: policy.ClassOversize}

// Retry describes the retry that a refused caller will make.
type Retry struct {
	// In is the wait that the caller was given, and Whole the wait that the provider asks for.
	In, Whole time.Duration
	// Futile is the refusal's class if no retry can cure it.
	Futile policy.Class
}

func (p *Permit) requestID() state.ID {
	return p.pacer.space.Hash(p.call.Account).Number(p.call.Size).ID()
}

// Expect records that the caller will be back, if the retry's own headers will not say all that matters.
func (p *Permit) Expect(r Retry, now time.Duration) {
	next := expected{from: now + r.In - r.In/16}
	switch {
	case r.Futile == policy.ClassQuota:
		next.futile = spentQuota
	case r.Futile == policy.ClassOversize:
		next.futile = oversize
	case r.Whole > r.In:
		next.notBefore = now + r.Whole
	case !p.client().HidesRetries:
		return
	}
	if p.attempt() >= p.client().Retries {
		return
	}
	until := now + r.In + r.In/4 + retryGrace
	var e expected
	state.Change(p.pacer.retries, p.requestID(), now, &e, func() time.Duration {
		if e.first+e.later == 0 {
			e.from = next.from
		}
		e.from, e.notBefore, e.futile = min(e.from, next.from), max(e.notBefore, next.notBefore), next.futile
		if p.attempt() == 0 {
			e.first++
		} else {
			e.later++
		}
		return until
	})
	var a account
	state.Change(p.pacer.accounts, p.call.Account, now, &a, func() time.Duration {
		a.retriesUntil = max(a.retriesUntil, until)
		return until
	})
}

// recognise finds out whether the call is an expected retry, and takes it off the count.
func (p *Permit) recognise(now time.Duration) {
	client := p.client()
	if client.Attempt == 0 && !client.HidesRetries {
		return
	}
	var e expected
	state.Change(p.pacer.retries, p.requestID(), now, &e, func() time.Duration {
		p.retry = retry{}
		switch {
		case client.Attempt == 0 && now < e.from:
			return 0
		case e.first > 0 && client.Attempt <= 1:
			e.first--
			p.retry.attempt = 1
		case e.later > 0 && client.Attempt != 1:
			e.later--
			p.retry.attempt = 2
		default:
			return 0
		}
		p.retry.notBefore = e.notBefore
		if !p.capacity.history.refusedLately(now) { // or else this may be the retry of a throttled call of the same size
			p.retry.futile = e.futile
		}
		return now
	})
}

// retry is what is known of a call from its last refusal.
type retry struct {
	attempt   int
	notBefore time.Duration
	futile    futility
}

// attempt is 0 on a first try.
func (p *Permit) attempt() int { return max(p.client().Attempt, p.retry.attempt) }
