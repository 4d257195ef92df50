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

func (v *Permit) requestID() state.ID {
	return v.pacer.space.Hash(v.call.Account).Number(v.call.Size).ID()
}

// Expect records that the caller will be back, if the retry's own headers will not say all that matters.
func (v *Permit) Expect(r Retry, now time.Duration) {
	next := expected{from: now + r.In - r.In/16}
	switch {
	case r.Futile == policy.ClassQuota:
		next.futile = spentQuota
	case r.Futile == policy.ClassOversize:
		next.futile = oversize
	case r.Whole > r.In:
		next.notBefore = now + r.Whole
	case !v.client().HidesRetries:
		return
	}
	if v.attempt() >= v.client().Retries {
		return
	}
	until := now + r.In + r.In/4 + retryGrace
	var e expected
	state.Change(v.pacer.retries, v.requestID(), now, &e, func() time.Duration {
		if e.first+e.later == 0 {
			e.from = next.from
		}
		e.from, e.notBefore, e.futile = min(e.from, next.from), max(e.notBefore, next.notBefore), next.futile
		if v.attempt() == 0 {
			e.first++
		} else {
			e.later++
		}
		return until
	})
	var a account
	state.Change(v.pacer.accounts, v.call.Account, now, &a, func() time.Duration {
		a.retriesUntil = max(a.retriesUntil, until)
		return until
	})
}

// recognise finds out whether the call is an expected retry, and takes it off the count.
func (v *Permit) recognise(now time.Duration) {
	client := v.client()
	if client.Attempt == 0 && !client.HidesRetries {
		return
	}
	var e expected
	state.Change(v.pacer.retries, v.requestID(), now, &e, func() time.Duration {
		v.retry = retry{}
		switch {
		case client.Attempt == 0 && now < e.from:
			return 0
		case e.first > 0 && client.Attempt <= 1:
			e.first--
			v.retry.attempt = 1
		case e.later > 0 && client.Attempt != 1:
			e.later--
			v.retry.attempt = 2
		default:
			return 0
		}
		v.retry.notBefore = e.notBefore
		if !v.capacity.history.troubled(now) { // or else this may be the retry of a throttled call of the same size
			v.retry.futile = e.futile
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
func (v *Permit) attempt() int { return max(v.client().Attempt, v.retry.attempt) }
