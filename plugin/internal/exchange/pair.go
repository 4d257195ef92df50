package exchange

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"
)

// pairInstall is two instances with no flag: a Holder, and after it in the chain a reader, which has the
// policy. One of them pauses the headers while the other sees the body:
//
//	request    the holder skims the body and reports it; the reader pauses the headers, and acts from a tick
//	response   the reader reads the body; the holder pauses the headers, until the reader answers or lets go
//
// They talk through filter state, which no client can set.
type pairInstall struct{}

const (
	// pairState is about the response. The reader asks for the headers to be held,
	// and the holder confirms. Either can then let go.
	pairState                            = "llmlimit_pair"
	pairAsked, pairHolding, pairReleased = "asked", "holding", "released"

	// pairPoll is how often a holder checks whether the reader has let go.
	pairPoll = 5 * time.Millisecond
)

func (w *Worker) pairIs(value string) bool { return string(w.host.Property(pairState)) == value }

func (pairInstall) name() string { return "pair" }

// startRequest pauses the headers only if the call may have to wait, since the report takes a tick.
func (pairInstall) startRequest(r *Request, now time.Duration) types.Action {
	r.headersHeld = true
	verdict := Pass
	if r.mode != Collect {
		verdict = r.decide(Progress{Known: HeadersOnly}, now)
	}
	switch {
	case verdict == Refuse:
	case verdict == Wait:
		r.askHolder(now)
	case r.mode == Collect, now >= r.worker.noReportsUntil && r.decider.MayWait("", now):
		r.askHolder(now)
		r.worker.setDeadline(&r.deadline, now, time.Millisecond)
	default:
		r.headersHeld = false
		return types.ActionContinue
	}
	return types.ActionPause
}

func (pairInstall) holdResponse(w *Worker, patience time.Duration) (types.Action, time.Duration) {
	w.host.SetProperty(pairState, pairAsked)
	return types.ActionContinue, patience
}

func (pairInstall) stillHolds(w *Worker) bool {
	holds := w.pairIs(pairHolding)
	if !holds {
		w.plugin.Warn("no holder holds response headers for this reader, so refusals are judged by their headers")
	}
	return holds
}

// holdChunk continues, as the holder has stopped everything.
func (pairInstall) holdChunk() types.Action { return types.ActionContinue }

func (pairInstall) releaseResponse(w *Worker, _ bool) { w.host.SetProperty(pairState, pairReleased) }

// editsLate is false because a reader cannot edit what its holder holds. It can only replace the whole response.
func (pairInstall) editsLate() bool { return false }
