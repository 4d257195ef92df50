package pace

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// kindID names the callers that are likely to share a timeout.
func (v *Permit) kindID() state.ID {
	return v.pacer.space.Hash(v.call.Account).Text(v.call.Caller.FoldedTenant()).Text(v.call.Agent).ID()
}

// patience is how long callers of one kind have been seen to wait.
type patience struct {
	// limit is how long the last to hang up had waited, and firstAt when the first of them did.
	limit, firstAt time.Duration
	hangUps        int64
}

// proven reports a timeout. One or two callers may simply have been cancelled.
func (p patience) proven() bool { return p.hangUps >= 3 }

// limitFor returns 0 if there is none. Calls that were waiting already have shown more patience than one that was cancelled.
func (p patience) limitFor(arrived time.Duration) time.Duration {
	if p.proven() || arrived >= p.firstAt {
		return p.limit
	}
	return 0
}

// HungUp records that the caller left before its answer began. Only a call that was
// delayed counts: any other was cancelled, or would have timed out without the filter too.
func (v *Permit) HungUp(now time.Duration) {
	if !v.delayed && v.attempt() == 0 {
		return
	}
	var p patience
	state.Change(v.pacer.patience, v.kindID(), now, &p, func() time.Duration {
		p = patience{limit: max(now-v.call.Arrived, 1), firstAt: cmp.Or(p.firstAt, now), hangUps: p.hangUps + 1}
		return now + memory
	})
}

func (v *Permit) learnedPatience(now time.Duration) (p patience) {
	state.Load(v.pacer.patience, v.kindID(), now, &p)
	return p
}

// longestHold is a sixth of the timeout that the client states, or that was learned.
// The rest is for the answer, which is paid for even if it comes too late.
func (v *Permit) longestHold(learned patience) time.Duration {
	hold := v.pacer.maxHold
	for _, timeout := range [...]time.Duration{v.client().Timeout, learned.limitFor(v.call.Arrived)} {
		if timeout > 0 {
			hold = min(hold, timeout/6)
		}
	}
	return hold
}
