// Package advice works out what a refused caller is told: whether to retry and when, in
// the headers and the error body that its SDK reads.
//
// For example, a provider asks for 90 s, and the SDK obeys waits of up to 60 s. [Caller.PlanAfterProvider]
// says that 90 s is the earliest useful retry. The filter books an appointment at or after that, say at 92 s.
// [Plan.At] then advises 60 s for this try, and the filter answers the early retry with the other 32.
//
// It keeps no state and touches no host. It must import nothing of the filter's but bucket.
package advice

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// safeWait is the longest wait to give a client that reads no hint we know of.
	safeWait = time.Minute - time.Millisecond
	// maxBacklog bounds how far past the earliest useful time an appointment can be.
	maxBacklog = 5 * time.Minute
)

// Advice is what a refused caller is told.
type Advice struct {
	Retry bool
	// AsSent leaves the provider's own retry headers as they came.
	AsSent bool
	// Whole is the full wait where it is known, or 0.
	Whole time.Duration
	// Tell is the wait for this try: less than Whole if the client would not obey that.
	Tell time.Duration
	// Elsewhere means that the retry will go to another upstream, and inProxy that the client will not make it itself.
	Elsewhere, inProxy bool
	// leastRetryAfter is the least that the retry-after header may say.
	leastRetryAfter time.Duration
}

// Caller is who the advice is for.
type Caller struct {
	Client   *policy.Client
	Endpoint wire.Endpoint
	GRPC     bool
	// Hints is the setting of that name. Without it, no SDK's retries are steered.
	Hints bool
	// RetriedByProxy means that Envoy has used up this call's retries.
	RetriedByProxy bool
	// ProxyFailsOver means that a router in front of the filter obeys FailoverHeader. It is then
	// asked for every client, since an SDK does not say that its retries are turned off.
	ProxyFailsOver bool
}

// Plan is advice that still lacks its appointment.
type Plan struct {
	// A retry is of use from Earliest to Horizon. Both are 0 if no appointment is wanted.
	Earliest, Horizon time.Duration

	advice Advice
	// longest is the most that the client is asked to wait in one go.
	longest time.Duration
}

// At returns the advice for an appointment that is so far off.
func (p *Plan) At(wait time.Duration) Advice {
	a := p.advice
	if p.Horizon == 0 {
		return a
	}
	wait = roundUp(max(wait, 1), time.Millisecond)
	a.Tell = min(wait, p.longest)
	if a.Whole > 0 {
		a.Whole = wait
	}
	return a
}

// PlanAfterFilter is for a refusal of the filter's own. maxHold is how long the last retry could be held.
func (c *Caller) PlanAfterFilter(v *policy.Verdict, maxHold time.Duration) Plan {
	return c.plan(v, cmp.Or(c.Client.MaxWait, safeWait), maxHold)
}

// Sent is what a provider's own headers tell a client.
type Sent struct {
	// Heeded means that the client would obey the wait with no help, and AboveCap that the wait is too long for one retry.
	Heeded, AboveCap bool

	forbidsRetry bool
	retryAfter   time.Duration
}

// ReadSent reads the headers of a provider's refusal.
func (c *Caller) ReadSent(v *policy.Verdict, headers wire.Headers, now func() time.Time) Sent {
	if !v.Retry {
		return Sent{}
	}
	waits, aboveCap := wire.ParseWaits(headers, now()), v.Wait > c.longestFromProvider()
	return Sent{
		Heeded: (waits.RetryAfter > 0 || waits.RetryAfterMs > 0) && !aboveCap, AboveCap: aboveCap,
		forbidsRetry: strings.EqualFold(headers.Get("x-should-retry"), "false"), retryAfter: waits.RetryAfter,
	}
}

func (c *Caller) longestFromProvider() time.Duration {
	if !c.Client.Known() || c.Client.MaxWait == 0 || c.Client.Retries == 0 {
		return bucket.Forever // the application may read the wait itself
	}
	return c.Client.MaxWait
}

// PlanAfterProvider is for a provider's refusal. It must leave the caller no worse off than the
// provider's own headers would. asSent is the pacer's finding that they are best left alone.
func (c *Caller) PlanAfterProvider(v *policy.Verdict, sent Sent, asSent bool, maxHold time.Duration) Plan {
	if asSent || sent.forbidsRetry {
		return Plan{advice: Advice{AsSent: true, Retry: !sent.forbidsRetry, Whole: roundUp(v.Wait, time.Millisecond)}}
	}
	p := c.plan(v, c.longestFromProvider(), maxHold)
	if !c.Client.Known() && !v.WaitIsOverride {
		p.advice.leastRetryAfter = sent.retryAfter
	}
	return p
}

func (c *Caller) plan(v *policy.Verdict, longest, maxHold time.Duration) Plan {
	p := Plan{longest: longest, advice: Advice{Retry: v.Retry && !c.RetriedByProxy, Whole: roundUp(v.Wait, time.Millisecond)}}
	switch {
	case !p.advice.Retry:
		return p
	case v.WaitIsOverride:
		p.advice.Tell = max(p.advice.Whole, time.Millisecond)
		return p
	}
	// A wait above longest is split. The filter answers the early retries, and can hold the last one for the rest.
	reach := longest
	if longest < 24*time.Hour {
		reach = longest*time.Duration(max(1, c.Client.Retries-c.Client.Attempt)) + maxHold
	}
	wait := v.Wait
	if wait == 0 {
		wait = min(v.Backoff/2+rand.N(v.Backoff/2+1), longest)
	}
	if wait > reach {
		p.advice.Retry = false
		return p
	}
	p.Earliest, p.Horizon = wait, min(reach, wait+maxBacklog)
	return p
}

func roundUp(d, unit time.Duration) time.Duration { return (d + unit - 1) / unit * unit }
