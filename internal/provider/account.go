package provider

import (
	"math"
	"time"
)

type meter int

const (
	requests meter = iota
	dailyRequests
	tokens
	inputTokens
	outputTokens
	burst // requests again, over Limits.Burst
	ramp  // requests again, at the rate that the account has worked up to
	numMeters
)

// costs holds what a call takes from each meter.
type costs [numMeters]float64

// oneCall returns the cost of a call that spends no tokens.
func oneCall() costs { return costs{requests: 1, dailyRequests: 1, burst: 1, ramp: 1} }

func (c costs) minus(other costs) costs {
	for m := range c {
		c[m] -= other[m]
	}
	return c
}

// rampSpan is the burst that an acceleration limit allows.
const rampSpan = 5 * time.Second

type accountID struct {
	dialect     Dialect
	name, model string
}

// account holds the buckets of one account and model.
type account struct {
	buckets    [numMeters]bucket
	unseen     float64
	window     Window
	hideLimits bool
	// inFlight counts the answers that are being generated.
	inFlight int64
	// past holds earlier states of the buckets, oldest first, for stale headers.
	past []snapshot
	// burstClass is what breaking the burst limit means to this provider.
	burstClass    Class
	now, lastCall time.Time
}

func newAccount(now time.Time, d Dialect, c Config) *account {
	a := &account{now: now, lastCall: now, unseen: c.Unseen, window: c.Window, hideLimits: c.HideLimits, burstClass: Throttle}
	if d == Azure {
		a.burstClass = Acceleration
	}
	a.setLimits(d, c.Limits)
	a.buckets[ramp] = shortBucket(c.Ramp.RPM, rampSpan)
	a.buckets[ramp].now = now
	for _, m := range []meter{requests, tokens, inputTokens, outputTokens} {
		a.buckets[m].spend(c.Spent)
	}
	return a
}

func (a *account) setLimits(d Dialect, l Limits) {
	if d == Azure && l.Burst == 0 {
		l.Burst = 10 * time.Second
	}
	if d == Anthropic {
		l.TPM = 0
	} else {
		l.ITPM, l.OTPM = 0, 0
	}
	for m, b := range map[meter]bucket{
		requests:      {size: float64(l.RPM), window: time.Minute},
		dailyRequests: {size: float64(l.RPD), window: 24 * time.Hour},
		tokens:        {size: float64(l.TPM), window: time.Minute},
		inputTokens:   {size: float64(l.ITPM), window: time.Minute},
		outputTokens:  {size: float64(l.OTPM), window: time.Minute},
		burst:         shortBucket(l.RPM, l.Burst),
	} {
		b.kind, b.now, b.charges = a.window, a.now, a.buckets[m].charges
		b.used = min(a.buckets[m].used, b.size)
		b.reduced = a.buckets[m].reduced || b.used < a.buckets[m].used
		a.buckets[m] = b
	}
}

// shortBucket enforces rpm over span, but always has room for one call.
func shortBucket(rpm int64, span time.Duration) bucket {
	if rpm == 0 || span == 0 {
		return bucket{}
	}
	size := max(1, float64(rpm)*span.Minutes())
	return bucket{size: size, window: time.Duration(size / float64(rpm) * float64(time.Minute))}
}

// advance refills the buckets, less what the unseen consumer takes. It ignores a clock that runs backwards.
func (a *account) advance(now time.Time) {
	if !now.After(a.now) {
		return
	}
	a.now = now
	for m := range a.buckets {
		if b := &a.buckets[m]; b.limited() {
			b.advance(now, a.unseen)
		}
	}
}

// refusal holds the figures that a provider's message may quote. A limit or a wait of 0 is not stated.
type refusal struct {
	class                  Class
	meter                  meter
	limit, used, requested int64
	wait                   time.Duration
	// showsSpent makes the headers say that no requests remain.
	showsSpent bool
}

// objection returns the refusal with the longest wait, or nil if the call fits.
func (a *account) objection(cost costs) *refusal {
	var worst *refusal
	for m := range numMeters {
		b := &a.buckets[m]
		// A meter that is charged only afterwards must still have something left.
		need := max(cost[m], 1)
		if !b.limited() || b.used+need <= b.size+slack {
			continue
		}
		r := &refusal{class: Throttle, meter: m, limit: int64(b.size), used: int64(math.Ceil(b.used)), requested: int64(need), wait: b.timeFor(b.used + need - b.size)}
		switch {
		case need > b.size:
			r.class = Oversize
			return r
		case m == ramp:
			r.class = Acceleration
		case m == burst: // the message names the minute's limit
			r.class, r.limit = a.burstClass, int64(a.buckets[requests].size)
			r.used = r.limit
		case m == dailyRequests && r.wait > time.Minute:
			r.class = Quota
		}
		if worst == nil || r.wait > worst.wait {
			worst = r
		}
	}
	return worst
}

// admit charges an accepted call, and lets the ramp grow with the time in use.
func (a *account) admit(cost costs, r Ramp) {
	a.charge(cost)
	a.inFlight++
	if r.Doubling > 0 {
		b := &a.buckets[ramp]
		inUse := min(a.now.Sub(a.lastCall), rampSpan)
		b.size = min(b.size*math.Exp2(float64(inUse)/float64(r.Doubling)), 1e12)
	}
	a.lastCall = a.now
}

func (a *account) forgiveDebt() {
	for m := range a.buckets {
		b := &a.buckets[m]
		b.charge(min(b.size-b.used, 0))
	}
}

// chargeRefusal takes a request for a refused attempt, but runs up no debt.
func (a *account) chargeRefusal() {
	for _, m := range []meter{requests, burst} {
		b := &a.buckets[m]
		b.charge(min(1, max(0, b.size-b.used)))
	}
}

func (a *account) charge(cost costs) {
	for m := range a.buckets {
		if b := &a.buckets[m]; b.limited() {
			b.charge(cost[m])
		}
	}
}

type snapshot struct {
	at      time.Time
	buckets [numMeters]bucket
}

// shown returns the account as its limit headers describe it.
func (a *account) shown(c *Config) *account {
	shown := *a
	if c.Stale > 0 {
		a.past = append(a.past, snapshot{a.now, a.buckets})
		for len(a.past) > 1 && a.now.Sub(a.past[1].at) >= c.Stale {
			a.past = a.past[1:]
		}
		shown.buckets = a.past[0].buckets
	}
	if c.Headers == BurstHeaders {
		shown.buckets[requests] = shown.buckets[burst]
	}
	return &shown
}
