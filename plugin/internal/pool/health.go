package pool

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

const (
	// brokenAfter failures in a row break an upstream. Fewer may be chance, or the requests' own fault.
	brokenAfter = 3
	// A broken upstream gets one call, as a probe, after as long as it has been broken, within these bounds.
	shortestProbeGap, longestProbeGap = 500 * time.Millisecond, 4 * time.Second
	// A probe that could fail its call goes this much later, which leaves the turn to a call that can retry.
	costlyProbeDelay = 4 * time.Second
	// An upstream that has recovered gets its full share after as long as it was broken, but within longestRefill.
	longestRefill = 3 * time.Second
	// usualRest follows a throttle where no stated wait is believed. A long rest has probes, from usualRest to restProbeGap apart.
	usualRest, restProbeGap = time.Second, 10 * time.Second
	// longestHiddenLimit is the longest window that limit headers leave out. Azure enforces requests over 10 s.
	longestHiddenLimit = 10 * time.Second
	// longestWait bounds every wait that this package predicts.
	longestWait = time.Minute
	// retryWindow is how long after a failure its retry is expected.
	retryWindow = 10 * time.Second
)

// health says whether an upstream takes calls. It is in one of these states:
//
//	working    it takes its share
//	resting    it has throttled calls, and has no room until its rest is over
//	broken     it has failed several calls in a row, and gets only probes
//	silent     it has answered none of its latest calls, and gets only probes
//	refilling  a probe has succeeded, and its share is growing
type health struct {
	// sent counts its calls, of which the latest left at sentAt. served is the highest number that it has served.
	sent, served uint64
	sentAt       time.Duration

	failures failures
	rest     rest
	outage   outage
	silence  silence
}

// failures are kept in the order in which the calls were sent. In order of arrival they would
// seem to come in rows, since a failure is back long before the answers of the calls around it.
type failures struct {
	// Bit i of recent is set if the call numbered highest-i failed.
	highest, recent uint64
	// at is the time of the latest, and signatures are those of the latest few calls.
	at         time.Duration
	signatures [8]uint32
}

func (f *failures) remember(signature uint32, now time.Duration) {
	if !f.lately(now) {
		clear(f.signatures[:])
	}
	copy(f.signatures[1:], f.signatures[:])
	f.signatures[0], f.at = signature, now
}

// add returns how many calls in a row have failed around this one, and whether any of its six neighbours has.
func (f *failures) add(number uint64) (row uint64, accompanied bool) {
	if number > f.highest {
		f.highest, f.recent = number, f.recent<<(number-f.highest)
	}
	age := f.highest - number
	if age >= 64 {
		return 1, false
	}
	earlier, later := f.recent>>(age+1), f.recent<<(64-age)
	f.recent |= 1 << age
	return uint64(1 + bits.TrailingZeros64(^earlier) + bits.LeadingZeros64(^later)), earlier&7|later>>61 != 0
}

func (f *failures) lately(now time.Duration) bool { return f.at != 0 && now-f.at < retryWindow }

// forget is for a retry that has come. Other requests with its signature then have no reason to stay away.
func (f *failures) forget(signature uint32) {
	if i := slices.Index(f.signatures[:], signature); i >= 0 {
		f.signatures[i] = 0
	}
}

// rest is the time without calls that follows a throttle. It began when sent calls had been sent.
// It is zero once a later call has been served.
type rest struct {
	// since is the start of the first of the rests in a row.
	since, until, length time.Duration
	sent                 uint64
}

// outage is zero unless the upstream is broken or has been.
type outage struct {
	// It lasts from since to until, which is 0 while it goes on.
	since, until time.Duration
	// A probe counts as accepted if it has not failed after settles. That spares the wait for its answer, which can take minutes.
	settles time.Duration
	// doubt stands in for its wait when no upstream has room. It doubles with each failure in a row.
	doubt time.Duration
	// lasting means that a retry would not mend the failure, as with a spent quota.
	lasting bool
}

// silence finds an upstream that accepts connections and answers nothing.
type silence struct {
	// unanswered calls have been sent since the last answer. Their number reached silentAfter at since.
	unanswered uint64
	since      time.Duration
	// usual is the mean time until an answer begins, or 0 if none has come.
	usual time.Duration
}

const (
	// An upstream is silent once silentAfter calls in a row have each waited twice the usual time, and at least shortestSilence.
	silentAfter, shortestSilence = 4, 200 * time.Millisecond
	// A probe of a silent upstream costs its caller a whole timeout.
	silentProbeGap = 5 * time.Second
)

func (s *silence) holds(now time.Duration) bool {
	patience := max(2*s.usual, shortestSilence)
	if s.usual == 0 {
		patience = longestWait
	}
	return s.unanswered >= silentAfter && now-s.since >= patience
}

// recovery returns when the latest outage ended. It is 0 if there has been none, or if it goes on.
func (h *health) recovery(now time.Duration) time.Duration {
	o := &h.outage
	if o.since != 0 && o.until == 0 && h.sent > h.failures.highest && h.sentAt >= h.failures.at && now-h.sentAt >= o.settles {
		return h.sentAt + o.settles
	}
	return o.until
}

func (h *health) broken(now time.Duration) bool { return h.outage.since != 0 && h.recovery(now) == 0 }

// standing is what an upstream's health means for a call.
type standing struct {
	// wait is 0 if it is working or refilling.
	wait time.Duration
	// down means broken or silent. probeDue means that the call may test it, in spite of the wait.
	down, probeDue bool
}

// standing is told whether the upstream is a spare, which means that the call has a cheaper one.
func (h *health) standing(canRetry, isSpare bool, now time.Duration) standing {
	var s standing
	var probeAt time.Duration
	switch {
	case h.broken(now):
		s.wait, s.down = h.outage.doubt, true
		probeAt = h.failures.at + min(max(h.failures.at-h.outage.since, shortestProbeGap), longestProbeGap)
		if isSpare && h.served == 0 { // it may never work, and each probe costs a call one of its tries
			probeAt += 2 * (probeAt - h.failures.at)
		}
		if h.sent > h.failures.highest && h.sentAt >= h.failures.at { // one is on its way
			probeAt = h.sentAt + longestProbeGap
		}
	case h.silence.holds(now):
		s.wait, s.down, probeAt = min(now-h.silence.since, longestWait), true, h.sentAt+silentProbeGap
	case now < h.rest.until:
		s.wait, probeAt = min(h.rest.until-now, longestWait), h.sentAt+min(max(4*(h.sentAt-h.rest.since), usualRest), restProbeGap)
	default:
		return s
	}
	if !canRetry {
		probeAt += costlyProbeDelay
	}
	s.probeDue = now >= probeAt
	return s
}

// share returns the part of its usual calls that a working or refilling upstream gets.
func (h *health) share(now time.Duration) float64 {
	recovered := h.recovery(now)
	refill := min(recovered-h.outage.since, longestRefill)
	if refill <= 0 || now-recovered >= refill {
		return 1
	}
	return 0.1 + 0.9*float64(now-recovered)/float64(refill)
}

// send counts a call, and returns its number.
func (h *health) send(now time.Duration) uint64 {
	h.outage.until = h.recovery(now)
	h.silence.unanswered++
	if h.silence.unanswered == silentAfter {
		h.silence.since = now
	}
	h.sent, h.sentAt = h.sent+1, now
	return h.sent
}

func (h *health) answered(s *sending, served bool, now time.Duration) {
	if s.number > h.sent-h.silence.unanswered { // a slow answer from before says nothing of now
		h.silence.unanswered = 0
	}
	if !served {
		return
	}
	took := max(now-s.at, 1)
	if h.silence.usual == 0 {
		h.silence.usual = took
	}
	// The quick answers come first, so the mean must rise faster than it falls.
	h.silence.usual += max((took-h.silence.usual)/4, (took-h.silence.usual)/16)
	h.served = max(h.served, s.number)
	if s.number > h.rest.sent {
		h.rest = rest{}
	}
	if s.at > h.outage.since && h.broken(now) {
		h.outage.until = now
	}
}

// failed takes in an error that is no throttle, and the last of a row of failures.
func (h *health) failed(s *sending, row uint64, lasting bool, now time.Duration) {
	o, took, neverServed := &h.outage, now-s.at, row >= h.failures.highest
	if took < longestProbeGap { // a timeout does not end a silence
		h.silence.unanswered = 0
	}
	if o.since == 0 || o.until != 0 {
		if row < brokenAfter && !neverServed || s.number < h.served {
			return
		}
		*o = outage{since: max(now, 1)}
	}
	o.settles, o.lasting = max(3*took, shortestProbeGap/2), lasting
	o.doubt = max(o.doubt, min(shortestProbeGap/8<<min(row, 16), longestWait))
	if neverServed {
		o.doubt = longestWait
	}
}

// throttled takes in a refusal that passes. stated is the provider's wait, or 0.
func (h *health) throttled(s *sending, stated time.Duration, shown figures, row uint64, accompanied bool, now time.Duration) {
	if h.broken(now) { // it is at work again, if full
		h.outage = outage{}
	}
	restFailed := h.rest.length > 0 && s.number == h.rest.sent+1
	length := usualRest
	switch {
	// A limit that the headers leave out is a short one. A long wait beside room is one backend's, or one end user's.
	case shown == showRoom && stated > longestHiddenLimit && row <= brokenAfter:
		return
	case restFailed && shown == showSpent:
		length = max(min(4*h.rest.length, restProbeGap), stated)
	case restFailed:
		length = max(min(2*h.rest.length, longestProbeGap), stated)
	case shown == showSpent:
		length = max(stated, shortestProbeGap/4)
	case !accompanied:
		return
	case row > 1 && stated <= longestHiddenLimit:
		length = max(stated, usualRest)
	}
	length = min(length, longestWait)
	if s.number > h.rest.sent || now+length > h.rest.until {
		h.rest = rest{cmp.Or(h.rest.since, now), now + length, length, h.sent}
	}
}
