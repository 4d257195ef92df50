package pace

import (
	"math/bits"
	"time"
)

const (
	// Overdemand is more calls than the provider will ever accept. A backlog that still grows after this long shows it.
	overdemandAfter = 16 * time.Second
	// So is one that still grows after longestBurst, once it would take largestBacklog to serve.
	longestBurst, largestBacklog = 8 * time.Second, 9 * time.Second
	// A burst shows itself within this time, by outrunning the provider at burstLoad times its rate.
	burstShowsWithin = 2 * time.Second
	// New calls that take more than this share of the rate leave too little for those that wait.
	fullLoad = 0.85
)

// backlog follows how far new calls have outrun the provider. A burst makes it jump
// and then fall. Under overdemand it keeps rising, and waiting only delays the failures.
type backlog struct {
	// size is in the estimate's units, as of at. It has been above 0 since since, and at most peak.
	size, peak float64
	at, since  time.Duration
	// retriesLeftSeen has a bit for each value of retriesLeft that new calls have had.
	retriesLeftSeen uint8
	// burst means that a burst has been seen since pacing began.
	burst bool
	// crowdedOut counts the first tries that were refused once the burst was over.
	crowdedOut int32
}

// arrive adds a new call, and reports whether the demand is lasting.
func (b *backlog) arrive(cost float64, left retriesLeft, e *estimate, now time.Duration) (lasting bool) {
	rate := e.rate * e.possibleSpeedup()
	if !e.closed(now) {
		b.size -= fullLoad * rate * max(now-b.at, 0).Seconds()
	}
	if b.size <= 0 {
		b.size, b.peak, b.since = 0, 0, now
	}
	b.size, b.at = b.size+cost, now
	b.peak = max(b.peak, b.size)
	b.retriesLeftSeen |= 1 << left
	age := now - b.since
	steep := b.size > burstLoad*rate*max(age, time.Second).Seconds()
	b.burst = b.burst || steep && b.size >= largeBurst*e.typicalCost
	switch {
	case b.size < b.peak:
		return false
	case age > overdemandAfter, age > longestBurst && b.size > rate*largestBacklog.Seconds():
		return true
	}
	// Pacing can do harm in three cases. It may send too slowly for a provider that does not save unused room.
	// Calls that wait for the next window take others' places in it. And clients with different retries get
	// different shares than they would have had. Only a burst or an outage is worth such a risk.
	risky := !e.lossless() || e.closed(now) || bits.OnesCount8(b.retriesLeftSeen) > 1
	return risky && !e.outage(now) && age > burstShowsWithin && !steep
}
