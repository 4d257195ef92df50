package pace

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/state"
)

// kindID names the callers that are likely to share a timeout.
func (v *Visit) kindID() state.ID {
	return v.pacer.space.Hash(v.call.Account).Text(v.call.Caller.FoldedTenant()).Text(v.call.Agent).ID()
}

// HungUp records that the caller left before its answer began. Only a call that was
// delayed counts: any other was cancelled, or would have timed out without the filter too.
func (v *Visit) HungUp(now time.Duration) {
	if !v.delayed && v.attempt() == 0 {
		return
	}
	var learned time.Duration
	state.Change(v.pacer.patience, v.kindID(), now, &learned, func() time.Duration {
		learned = max(now-v.call.Arrived, 1)
		return now + memory
	})
}

// learnedPatience returns how long the last caller of this kind to hang up had waited, or 0.
func (v *Visit) learnedPatience(now time.Duration) (learned time.Duration) {
	state.Load(v.pacer.patience, v.kindID(), now, &learned)
	return learned
}

// holdWithin returns the longest hold that leaves time for the answer within a timeout, which may be 0 for none.
func (v *Visit) holdWithin(timeout time.Duration) time.Duration {
	if timeout == 0 {
		return v.pacer.maxHold
	}
	return max(0, min(v.pacer.maxHold, timeout/2, timeout-v.pool.answerTime*5/4))
}
