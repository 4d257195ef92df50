package pace

import (
	"math/bits"
	"time"
)

const (
	// leastRun refusals in a row show a limit, on an account that is seldom refused.
	leastRun = 3
	// runAgainstFigures more are needed where the provider's figures show room.
	runAgainstFigures = 3
	// mostCalls of the last 64 show a limit, in whatever order they were refused.
	mostCalls = 52
	// roundedWait is how much too long a stated wait can be, as retry-after is in whole seconds.
	roundedWait = time.Second
)

// history is the fate of a capacity's latest calls, which are numbered as they are sent.
// A call counts as accepted until it is refused: a refusal comes at once, and an answer can take minutes.
type history struct {
	sent uint64
	// Bit n of refused is for call number newest-n, and newest is the last call to be refused.
	// retried marks those of them that were retries.
	newest, refused, retried uint64
	// refusedAt is when a refusal last came back, and roundTrip how long refusals take.
	refusedAt, roundTrip time.Duration
	// refusingSince is when the first call to be refused after a pause was sent.
	refusingSince time.Duration
	// showedRoom means that the latest success showed ample room.
	showedRoom bool

	// acceptedInWait counts the calls that were accepted although a refusal had said to wait until waitEnds.
	waitEnds       time.Duration
	acceptedInWait int32

	traffic traffic
}

// send numbers a call. inWait says that it goes within a wait that was stated to another.
func (h *history) send(retry bool, now time.Duration) (number uint64, inWait bool) {
	h.traffic.send(retry, now)
	inWait = now < h.waitEnds
	if inWait {
		h.acceptedInWait++
	}
	h.sent++
	return h.sent, inWait
}

func (h *history) add(r *refusal, now time.Duration) {
	if r.number > h.newest {
		h.refused <<= r.number - h.newest
		h.retried <<= r.number - h.newest
		h.newest = r.number
	}
	h.refused |= 1 << (h.newest - r.number)
	if r.retry {
		h.retried |= 1 << (h.newest - r.number)
	}
	h.traffic.refuse()

	if now-h.refusedAt > longMemory {
		h.refusingSince = r.sentAt
	}
	took := now - r.sentAt
	if !h.refusedLately(now) {
		h.roundTrip, h.acceptedInWait = took, 0
	}
	h.refusedAt, h.roundTrip = now, h.roundTrip+(took-h.roundTrip)/8
	if r.inWait {
		h.acceptedInWait = max(h.acceptedInWait-1, 0)
	}
	h.waitEnds = now + r.wait - roundedWait
	if r.wait == 0 {
		h.waitEnds = now + time.Second
	}
}

// settleTime is how long a call must go unrefused to count as accepted.
func (h *history) settleTime() time.Duration {
	const least, most = 150 * time.Millisecond, 5 * time.Second
	return min(max(3*h.roundTrip, least), most)
}

// runAround returns how many first tries were refused with no call accepted between them and the given one.
func (h *history) runAround(number uint64) int {
	at := h.newest - number
	if at >= 64 {
		return 0
	}
	older, newer := bits.TrailingZeros64(^(h.refused >> at)), bits.LeadingZeros64(^(h.refused << (64 - at)))
	run := (uint64(1)<<(older+newer) - 1) << (int(at) - newer)
	return bits.OnesCount64(run &^ h.retried)
}

// corroborates reports whether the latest refusal is evidence of a limit that other calls would meet.
func (h *history) corroborates(r *refusal) bool {
	showedRoom := r.figures.evidence == showsRoom || h.showedRoom
	if r.figures.evidence >= showsLimit && !showedRoom && h.recent() >= 2 {
		return true
	}
	refused := bits.OnesCount64(h.refused &^ h.retried)
	if refused >= mostCalls { // under a limit on tokens, small calls get through and break up the runs
		return true
	}
	// The more calls are refused here and there, the longer a run must be not to be chance.
	run := h.runAround(r.number)
	needed := leastRun + (refused-run)/3
	if showedRoom {
		needed += runAgainstFigures
	}
	return run >= needed
}

// recent counts the refused first tries among the eight calls up to the last that was refused.
func (h *history) recent() int { return bits.OnesCount8(uint8(h.refused &^ h.retried)) }

func (h *history) refusingFor(now time.Duration) time.Duration {
	if now-h.refusedAt > longMemory {
		return 0
	}
	return now - h.refusingSince
}

// refusedBefore reports whether one of the latest refusals was of an earlier call than the given one.
func (h *history) refusedBefore(number uint64) bool {
	return number > h.newest || h.refused>>(h.newest-number) > 1
}

// scattered reports whether refusals and acceptances alternate, as they do by chance. Against a limit, refusals come in a few runs.
func (h *history) scattered() bool { return bits.OnesCount64(h.refused&^(h.refused<<1)) > 10 }

// refusedLately reports whether a call has been refused in the last minute.
func (h *history) refusedLately(now time.Duration) bool {
	return h.refusedAt != 0 && now-h.refusedAt < time.Minute
}

// frequent reports whether an eighth of the latest calls were refused.
func (h *history) frequent() bool { return bits.OnesCount64(h.refused) >= 8 }

// sporadic reports whether the provider has lately accepted calls just after refusing others.
// What a refusal says of waiting is then little guide to the next try.
func (h *history) sporadic(now time.Duration) bool {
	return h.acceptedInWait >= 2 && h.refusedLately(now)
}
