package pool

import (
	"slices"
	"time"
)

const (
	// A broken upstream gets one call, as a probe, after firstProbe. The gap doubles up to longestProbeGap.
	firstProbe, longestProbeGap = time.Second, 4 * time.Second
	// A probe that could fail its call goes this much later, which leaves the turn to a call that can retry.
	costlyProbeDelay = 4 * time.Second
	// A probe counts as accepted if it has not been refused in this time, where refusals have been quick.
	probeSettles = 2 * time.Second
	// An upstream that has recovered gets its full share of calls after refillTime.
	refillTime = 3 * time.Second
	// A throttled upstream is left alone for its stated wait, but for no longer than longestRest.
	longestRest = 10 * time.Second
	// brokenWait is added to a broken upstream's wait, so that any that is only full goes before it.
	brokenWait = time.Minute
	// retryWindow is how long after a failure its retry is expected.
	retryWindow = 10 * time.Second
)

// health says whether an upstream takes calls. It is in one of four states:
//
//	working    it takes its share
//	resting    it has throttled a call, and gets none until restUntil
//	broken     it has failed, and gets only probes
//	refilling  a probe has succeeded, and its share is growing
//
// An upstream that has gone silent counts as broken until any answer comes.
type health struct {
	sent uint64

	// failedAt is the time of the latest failure of any kind, and failedCalls are the signatures of the latest few.
	failedAt    time.Duration
	failedCalls [8]uint32
	// errors counts the plain errors, such as a 500, since a call was last served.
	errors uint32

	// restUntil follows the refusal that came when sentAtRest calls had been sent.
	restUntil  time.Duration
	sentAtRest uint64

	// brokeAt is 0 unless it is broken. probedAt is when the latest probe left, or else brokeAt.
	brokeAt, probedAt, probeGap time.Duration
	// failsSlowly means that its failure took a while, as a timeout does.
	failsSlowly bool
	recoveredAt time.Duration

	silence silence
}

// silence finds an upstream that accepts connections and answers nothing.
type silence struct {
	// unanswered calls have been sent since the last answer, the first at since.
	unanswered uint32
	since      time.Duration
	// slowest is how long its slow answers take to begin, or 0 if none has come.
	slowest time.Duration
}

// from returns when the upstream counts as silent, if no answer comes before then.
func (s *silence) from() (at time.Duration, possible bool) {
	const leastCalls, least = 3, 500 * time.Millisecond
	return s.since + max(3*s.slowest, least), s.unanswered >= leastCalls && s.slowest > 0
}

// wait returns how long until the upstream should get a call.
func (h *health) wait(canRetry bool, now time.Duration) time.Duration {
	probeAt, isOut := h.nextProbe(now)
	if !canRetry {
		probeAt += costlyProbeDelay
	}
	if isOut && now < probeAt {
		return brokenWait + probeAt - now
	}
	return max(h.restUntil-now, 0)
}

func (h *health) nextProbe(now time.Duration) (at time.Duration, isOut bool) {
	if from, possible := h.silence.from(); possible && now >= from {
		return max(from, h.probedAt) + longestProbeGap, true
	}
	return h.probedAt + h.probeGap, h.brokeAt != 0 && !h.probeAccepted(now)
}

// probeAccepted spares the wait for a probe's answer, which can take minutes.
func (h *health) probeAccepted(now time.Duration) bool {
	return !h.failsSlowly && h.probedAt > h.brokeAt && now-h.probedAt >= probeSettles
}

// share returns the part of its usual calls that a working or refilling upstream gets.
func (h *health) share(now time.Duration) float64 {
	since := h.recoveredAt
	if h.brokeAt != 0 && h.probeAccepted(now) {
		since = h.probedAt + probeSettles
	}
	if since == 0 || now-since >= refillTime {
		return 1
	}
	return 0.1 + 0.9*float64(now-since)/float64(refillTime)
}

// send counts a call, and returns its number.
func (h *health) send(now time.Duration) uint64 {
	if h.brokeAt != 0 && h.probeAccepted(now) {
		h.brokeAt, h.recoveredAt = 0, h.probedAt+probeSettles
	}
	if _, isOut := h.nextProbe(now); isOut {
		h.probedAt, h.probeGap = now, max(h.probeGap, probeSettles)
	}
	if h.silence.unanswered == 0 {
		h.silence.since = now
	}
	h.silence.unanswered++
	h.sent++
	return h.sent
}

func (h *health) answered(s *sending, served bool, now time.Duration) {
	h.silence.unanswered = 0
	if !served {
		return
	}
	h.silence.slowest, h.errors = max(h.silence.slowest-h.silence.slowest/64, now-s.at, 1), 0
	if h.brokeAt != 0 && s.at > h.brokeAt {
		h.brokeAt, h.recoveredAt = 0, now
	}
}

// erred takes in a plain error. One may be chance, or the request's own fault.
func (h *health) erred(s *sending, now time.Duration) {
	h.errors++
	if h.errors >= 2 || h.brokeAt != 0 {
		h.breakDown(s, now)
	}
}

func (h *health) breakDown(s *sending, now time.Duration) {
	switch {
	case h.brokeAt == 0:
		h.probeGap = firstProbe
	case s.at > h.brokeAt: // a probe has failed
		h.probeGap = min(2*h.probeGap, longestProbeGap)
	default: // it was on its way already
		return
	}
	h.brokeAt, h.probedAt, h.failsSlowly = now, now, now-s.at > probeSettles/2
}

// throttled takes in a refusal that passes. explained says that the limit headers show why, and so will show when it has.
func (h *health) throttled(s *sending, stated time.Duration, explained bool, now time.Duration) {
	// Only a refusal of the first call after a rest shows that resting does not help.
	restFailed := s.number == h.sentAtRest+1 && s.at >= h.restUntil && h.restUntil != 0 && now-h.restUntil < retryWindow
	if h.brokeAt != 0 || restFailed && !explained {
		h.breakDown(s, now)
	}
	if !explained {
		stated = max(stated, firstProbe)
	}
	h.restUntil, h.sentAtRest = max(h.restUntil, now+min(stated, longestRest)), h.sent
}

func (h *health) refusedLately(now time.Duration) bool {
	return h.failedAt != 0 && now-h.failedAt < retryWindow
}

func (h *health) remember(signature uint32, now time.Duration) {
	if !h.refusedLately(now) {
		clear(h.failedCalls[:])
	}
	copy(h.failedCalls[1:], h.failedCalls[:])
	h.failedCalls[0], h.failedAt = signature, now
}

func (h *health) refused(signature uint32) bool { return slices.Contains(h.failedCalls[:], signature) }

// forget is for a retry that has come. Other requests with its signature then have no reason to stay away.
func (h *health) forget(signature uint32) {
	if i := slices.Index(h.failedCalls[:], signature); i >= 0 {
		h.failedCalls[i] = 0
	}
}
