package pace

import (
	"cmp"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// kindID names the callers that are likely to share a timeout.
func (p *Permit) kindID() state.ID {
	return p.pacer.space.Hash(p.call.Account).Text(p.call.Caller.FoldedTenant()).Text(p.call.Agent).ID()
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
func (p *Permit) HungUp(now time.Duration) {
	if !p.wasHeld && p.attempt() == 0 {
		return
	}
	var learned patience
	state.Change(p.pacer.patience, p.kindID(), now, &learned, func() time.Duration {
		learned = patience{limit: max(now-p.call.Arrived, 1), firstAt: cmp.Or(learned.firstAt, now), hangUps: learned.hangUps + 1}
		return now + memory
	})
}

func (p *Permit) learnedPatience(now time.Duration) (learned patience) {
	state.Load(p.pacer.patience, p.kindID(), now, &learned)
	return learned
}

// longestHold is a sixth of the timeout that the client states, or that was learned.
// The rest is for the answer, which is paid for even if it comes too late.
func (p *Permit) longestHold(learned patience) time.Duration {
	hold := p.pacer.maxHold
	for _, timeout := range [...]time.Duration{p.client().Timeout, learned.limitFor(p.call.Arrived)} {
		if timeout > 0 {
			hold = min(hold, timeout/6)
		}
	}
	return hold
}
