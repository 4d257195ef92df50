package exchange

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// Holder is a stream in the first instance of a pair. It holds only response headers: a request's are paused
// by the reader, for which the holder skims the body. It does neither unless its reader asks; see pairInstall.
type Holder struct {
	worker *Worker
	// skim is nil unless the reader is waiting for a report on the request.
	skim        *holderSkim
	requestDone bool

	deadline  deadline
	holdUntil time.Duration
}

type holderSkim struct {
	skimmer wire.RequestSkimmer
	spill   spill
	headers wire.Headers
	// keep is what the reader has asked to be kept, until a spill starts.
	keep         string
	length, read int64
}

// Open readies h for a stream.
func (h *Holder) Open(w *Worker, stream uint32, owner Owner) {
	h.worker, h.deadline.Value = w, pause{stream, abi.Response, owner}
}

// OnRequestChunk skims a chunk for the reader. The chunk then goes on, and waits behind the reader's paused headers.
func (h *Holder) OnRequestChunk(size int, end bool) {
	if h.requestDone {
		return
	}
	w := h.worker
	ask := string(w.host.Property(askState))
	if ask == "" || ask == askWithdrawn {
		h.StopSkimming()
		return
	}
	if h.skim == nil {
		headers, keep := decodeAsk(ask)
		h.skim = &holderSkim{headers: headers, keep: keep, length: contentLength(headers)}
		h.skim.skimmer.Reset(headers)
		if text, isGRPC := headers.Lookup(askFields); isGRPC {
			fields, _ := wire.ParseRequestFields(text) // the reader has parsed the same text
			h.skim.skimmer.ExpectGRPC(&fields)
		}
	}
	s := h.skim
	w.readChunk(abi.Request, size, s.skimmer.Write)
	s.read += int64(size)
	collecting := s.keep == askCollecting || s.spill.collects
	if end || s.read == s.length || collecting && s.length < 0 && s.skimmer.Complete() {
		final := report{body: s.skimmer.Finish(), whole: true}
		if collecting && s.read <= MaxCollected {
			final.survey = wire.SurveyBody(s.spill.with(w, size), s.headers)
		}
		w.host.SetProperty(reportState, final.encode())
		h.StopSkimming()
		return
	}
	now := w.host.Uptime()
	switch {
	case s.keep == askCollecting:
		s.keep = askPlain
		s.spill.startCollecting(now)
	case s.keep == askSpilling && s.read >= MaxHeld && s.length >= 0 && s.skimmer.Model() == "" && s.spill.start(w, s.length-s.read+int64(size), now):
		s.keep = askPlain
	}
	spilling := s.spill.take(w, size, now)
	w.host.SetProperty(reportState, (&report{body: s.skimmer.SoFar(), spilling: spilling}).encode())
}

// OnRequestTrailers ends a body. One that is still in the VM cannot be given back now.
func (h *Holder) OnRequestTrailers() types.Action {
	if h.skim != nil && h.skim.spill.size > 0 {
		h.dropSkim()
		h.worker.host.Reply(411, refusedDetail, nil, []byte(needsLength))
		return types.ActionPause
	}
	h.OnRequestChunk(0, true)
	return types.ActionContinue
}

// StopSkimming leaves the rest of the request alone. It must be called from a request's body callback.
func (h *Holder) StopSkimming() {
	h.requestDone = true
	if h.skim != nil {
		h.skim.spill.giveBack(h.worker)
		h.dropSkim()
	}
}

func (h *Holder) dropSkim() {
	if h.skim != nil {
		h.skim.spill.drop(h.worker)
		h.skim.skimmer.Finish() // which frees any decompressor
		h.skim = nil
	}
}

// OnResponseHeaders holds the headers if the reader has asked. The reader
// normally ends that by sending the final response as a local reply.
func (h *Holder) OnResponseHeaders(end bool) types.Action {
	w := h.worker
	if end || !w.pairIs(pairAsked) {
		return types.ActionContinue
	}
	now := w.host.Uptime()
	w.host.SetProperty(pairState, pairHolding)
	// The reader has its own deadline. This one is for a reader that has died.
	h.holdUntil = now + MaxResponseHold + time.Second
	w.setDeadline(&h.deadline, now, pairPoll)
	return types.ActionPause
}

// Expire lets the response go if the reader has, and otherwise looks again later.
func (h *Holder) Expire(now time.Duration) {
	if now < h.holdUntil && h.worker.pairIs(pairHolding) {
		h.worker.setDeadline(&h.deadline, now, pairPoll)
		return
	}
	h.StopHolding()
	h.worker.host.Resume(abi.Response)
}

// StopHolding tells the reader that the response's headers are going on.
func (h *Holder) StopHolding() {
	h.worker.deadlines.Remove(&h.deadline)
	h.worker.host.SetProperty(pairState, pairReleased)
}

// Close ends the stream.
func (h *Holder) Close() {
	h.worker.deadlines.Remove(&h.deadline)
	h.dropSkim()
}
