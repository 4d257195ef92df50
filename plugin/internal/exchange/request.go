package exchange

import (
	"strconv"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// requestState is how far a request has come.
//
// A request can wait only while none of its body has gone on. On a route with a
// retry policy, Envoy's router keeps what it has sent in the buffer that a resumed
// filter releases, and the upstream would get those bytes twice.
type requestState uint8

const (
	// gathering: whatever has come of the body is held.
	gathering requestState = iota
	// streaming: the body goes on as it comes, and can be refused at its last bytes.
	streaming
	// waitingEarly: told to wait before the whole body was known.
	waitingEarly
	// waiting: told to wait with the whole body known.
	waiting
	sent
	refused
)

const (
	// maxGathered is Envoy's default buffer limit. Past its real limit Envoy stalls
	// the sender, so a body that has stopped coming is let go after a gap.
	maxGathered       = 1 << 20
	shortGap, longGap = 2 * time.Millisecond, 100 * time.Millisecond
	maxGatheringTime  = 5 * time.Second

	refusedDetail = "llmlimit_refused"
	needsLength   = "llmlimit: a request with trailers needs a content-length, unless it is plain JSON\n"

	requestSizeSoFar = "request\x00total_size"
)

// Request is the request of one stream. It keeps its memory from one stream to the next.
type Request struct {
	Headers wire.Headers
	// Skimmer has read the body so far. Others may only ask it questions.
	Skimmer wire.RequestSkimmer

	worker   *Worker
	decider  Decider
	deadline deadline
	requestFlow
}

// requestFlow is the part of a Request that starts from zero.
type requestFlow struct {
	state requestState
	// afterWait is the state that follows a wait.
	afterWait   requestState
	mode        Mode
	modelInPath bool
	grpc        *wire.Method
	// length is the content-length, or -1; read is how much of the body this instance has seen.
	length, read int64
	headersHeld  bool
	// replayed means that the next chunk was kept from us while the headers were paused.
	replayed bool
	// sizeAtPause is how much of the request Envoy had when its headers were paused.
	sizeAtPause int64
	gatherUntil time.Duration
	spill       spill
	holder      holderWait
	interrupted bool
	collected   collected
}

// Open reads the headers of the current stream.
func (r *Request) Open(w *Worker, stream uint32, owner Owner, decider Decider) {
	r.worker, r.decider, r.deadline.Value, r.requestFlow = w, decider, pause{stream, abi.Request, owner}, requestFlow{}
	r.Headers = w.host.Headers(abi.Request, r.Headers[:0])
}

// RemoveHeader is as SetHeader.
func (r *Request) RemoveHeader(name string) { r.worker.host.RemoveHeader(abi.Request, name) }

// SetHeader edits the request, until its headers have been sent. Headers stays as they came.
func (r *Request) SetHeader(name, value string) { r.worker.host.SetHeader(abi.Request, name, value) }

// AskRouterToRetry has Envoy retry those statuses, which it does only before the client has seen a byte.
func (r *Request) AskRouterToRetry(statuses string, retries int) {
	r.SetHeader("x-envoy-retry-on", "retriable-status-codes")
	r.SetHeader("x-envoy-retriable-status-codes", statuses)
	r.SetHeader("x-envoy-max-retries", strconv.Itoa(retries))
}

// Start returns the action for the headers.
func (r *Request) Start(mode Mode, target *wire.Target) types.Action {
	r.mode, r.modelInPath, r.grpc, r.length = mode, target.Model != "", target.GRPC, contentLength(r.Headers)
	r.Skimmer.Reset(r.Headers)
	if r.grpc != nil {
		r.Skimmer.ExpectGRPC(&r.grpc.Request)
	}
	switch mode {
	case Gather, Collect:
		return r.worker.install.startRequest(r, r.worker.host.Uptime())
	case IgnoreBody:
		r.headersHeld = true
		return PauseInstead(r.finish())
	case Watch:
		r.state = streaming
	}
	return types.ActionContinue
}

// PauseInstead turns a body's action into one for headers or trailers, which cannot be held as a chunk is.
func PauseInstead(action types.Action) types.Action { return min(action, types.ActionPause) }

// Sent reports whether the whole request has gone on, or may do so.
func (r *Request) Sent() bool { return r.state == sent }

// Untouched reports whether the rest of the body needs no callback.
func (r *Request) Untouched() bool { return r.state == sent && r.collected.size == 0 }

// Ended reports whether the request has been sent or refused.
func (r *Request) Ended() bool { return r.state >= sent }

func (r *Request) reading() bool { return r.state <= waitingEarly }

// decide asks the Decider, and moves to the state that its verdict implies.
func (r *Request) decide(p Progress, now time.Duration) Verdict {
	p.Length, p.CanWait, p.HeadersSent = r.length, r.state != streaming, !r.headersHeld
	p.Body.Partial = p.Known != WholeBody
	ifPassed, ifHeld := sent, waiting
	switch p.Known {
	case HeadersOnly:
		ifPassed, ifHeld = gathering, waitingEarly
		// Envoy might stall a large body, and then not notice if its client left.
		p.CanWait = r.length >= 0 && r.length <= MaxHeld
	case PartOfBody:
		ifPassed, ifHeld = streaming, waitingEarly
	}
	r.interrupted = false
	verdict := r.decider.Decide(p, now)
	switch verdict {
	case Pass:
		r.state = ifPassed
	case Wait:
		r.state, r.afterWait = ifHeld, ifPassed
	}
	return verdict
}

func (r *Request) pauseHeaders(gap, now time.Duration) types.Action {
	r.headersHeld = true
	r.gather(gap, now)
	return types.ActionPause
}

// gather holds the request until more of it comes, or the gap has passed.
func (r *Request) gather(gap, now time.Duration) {
	if !r.deadline.Queued() {
		r.gatherUntil = now + max(gap, maxGatheringTime)
	}
	r.worker.setDeadline(&r.deadline, now, min(gap, r.gatherUntil-now))
}

// gap is how long to wait for more of a body, of which so much has come.
func (r *Request) gap(read int64, model string, now time.Duration) time.Duration {
	if r.mode == Collect {
		return maxCollectingTime
	}
	if r.mode == Gather && (read < MaxHeld || r.decider.MayWait(model, now)) {
		return longGap
	}
	return shortGap
}

// bodyCameUnseen reports whether Envoy has had more of the request since its headers were paused.
func (r *Request) bodyCameUnseen() bool { return r.worker.number(requestSizeSoFar) > r.sizeAtPause }

// OnTrailers returns the action for a request's trailers, which end its body.
func (r *Request) OnTrailers() types.Action {
	if r.spill.size > 0 {
		r.Refuse(411, nil, []byte(needsLength))
		return types.ActionPause
	}
	return PauseInstead(r.OnChunk(0, true))
}

// OnChunk returns the action for a chunk of the body.
func (r *Request) OnChunk(size int, end bool) types.Action {
	w := r.worker
	if r.headersHeld && !w.KnowsInstall() {
		w.found(flagInstall{})
	}
	if r.state == sent && r.collected.size > 0 {
		return r.editReplay(size)
	}
	if !r.reading() {
		return abi.ActionHoldChunk // over HTTP/1 an empty call follows the last bytes
	}
	if r.holder.gaveUpAt != 0 {
		r.noteUnreportedChunk(w.host.Uptime())
	}
	w.readChunk(abi.Request, size, r.Skimmer.Write)
	r.read += int64(size)
	replayed := r.replayed
	r.replayed = false
	if r.mode == Collect && !r.headersHeld { // it is too late for an edit
		r.mode = Gather
	}
	collecting := r.mode == Collect
	switch {
	case collecting && (end || r.read == r.length || r.length < 0 && r.Skimmer.Complete()):
		r.collected.whole, r.collected.lastChunk = r.read <= MaxCollected, size
		action := r.finish()
		r.collected.bytes = nil
		r.spill.giveBack(w)
		return action
	case end || r.read == r.length:
		// The last bytes must be told by their count: when HTTP/1 marks the end, they have gone.
		r.spill.giveBack(w)
		if replayed && !end { // trailers follow, and Envoy would lose this chunk if it were held
			r.state = streaming
		}
		return r.finish()
	case r.state == streaming:
		return types.ActionContinue
	case r.state == waitingEarly:
		return abi.ActionHoldChunk
	}
	now := w.host.Uptime()
	if collecting {
		if action, ok := r.collectChunk(size, now); ok {
			return action
		}
	}
	return r.gatherChunk(size, replayed, now)
}

// gatherChunk holds a chunk that is not the last, or lets the request go on without its end.
func (r *Request) gatherChunk(size int, replayed bool, now time.Duration) types.Action {
	w := r.worker
	if !r.spill.active() && r.read >= MaxHeld && r.length >= 0 && !r.modelInPath && r.Skimmer.Model() == "" &&
		r.decider.MayWait("", now) && r.spill.start(w, r.length-r.read+int64(size), now) {
		w.deadlines.Remove(&r.deadline)
	}
	if r.spill.active() {
		if r.spill.take(w, size, now) {
			return abi.ActionHoldChunk
		}
	} else if r.read < maxGathered && !replayed { // Envoy loses a replayed chunk that is held before trailers
		r.gather(r.gap(r.read, r.Skimmer.Model(), now), now)
		return abi.ActionHoldChunk
	}
	w.deadlines.Remove(&r.deadline)
	if replayed && r.length < 0 {
		r.state = streaming
	} else if r.decide(Progress{Known: PartOfBody, Body: r.Skimmer.SoFar()}, now) != Pass {
		return abi.ActionHoldChunk
	}
	r.headersHeld = false
	return types.ActionContinue
}

// finish decides a request that is known in full, before its last bytes leave.
func (r *Request) finish() types.Action {
	r.worker.deadlines.Remove(&r.deadline)
	if r.decide(Progress{Known: WholeBody, Body: r.Skimmer.Finish()}, r.worker.host.Uptime()) == Pass {
		return types.ActionContinue
	}
	return abi.ActionHoldChunk
}

// Expire acts on a request whose body has stopped coming.
func (r *Request) Expire(now time.Duration) {
	if r.holder.asked {
		r.pollHolder(now)
		return
	}
	if r.read > 0 {
		if r.decide(Progress{Known: PartOfBody, Body: r.Skimmer.SoFar()}, now) == Pass {
			r.resume()
		}
		return
	}
	// Body bytes that have arrived but were not shown prove that the flag is missing.
	if !r.worker.KnowsInstall() && r.bodyCameUnseen() {
		r.worker.found(singleInstall{})
	}
	if r.mode == Collect && now < r.gatherUntil && r.worker.install != (singleInstall{}) {
		r.worker.setDeadline(&r.deadline, now, min(pairPoll, r.gatherUntil-now))
	} else if r.passesUnseen(now) {
		r.resume()
	}
}

// passesUnseen is for headers that must leave before any of the body has been seen. It is a collected request's last chance of an edit.
func (r *Request) passesUnseen(now time.Duration) bool {
	return r.mode != Collect || r.decide(Progress{Known: HeadersOnly}, now) == Pass
}

// Interrupt has the next tick call the Owner of a request that waits.
func (r *Request) Interrupt(now time.Duration) {
	r.interrupted = true
	r.worker.setDeadline(&r.deadline, now, 0)
}

// Interrupted reports whether Interrupt has been called.
func (r *Request) Interrupted() bool { return r.interrupted }

// Release lets a request go on that was told to wait. It is for a tick, in the stream's context.
func (r *Request) Release(now time.Duration) {
	r.worker.deadlines.Remove(&r.deadline)
	r.state, r.interrupted = r.afterWait, false
	switch {
	case r.holder.asked && r.state == gathering: // only its headers have been decided
		r.holder.since = now
		r.pollHolder(now)
		return
	case r.holder.asked:
		r.withdrawAsk()
	}
	r.resume()
}

func (r *Request) resume() {
	r.replayed = r.headersHeld && r.worker.install != flagInstall{}
	r.headersHeld = false
	r.worker.host.Resume(abi.Request)
}

// Refuse answers the client in the upstream's place.
func (r *Request) Refuse(status int, headers wire.Headers, body []byte) {
	r.Close()
	r.state = refused
	r.worker.host.Reply(status, refusedDetail, headers, body)
}

// Close frees the request's deadline, its spill and any decompressor.
func (r *Request) Close() {
	r.worker.deadlines.Remove(&r.deadline)
	r.spill.drop(r.worker)
	if r.reading() {
		r.Skimmer.Finish()
	}
}
