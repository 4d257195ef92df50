package filter

import (
	"strings"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
)

// requestState is how far a request has come.
//
// A request can wait only while none of its body has gone on. On a route with a
// retry policy, Envoy's router keeps what it has sent in the buffer that a resumed
// filter releases, and the upstream would get those bytes twice.
type requestState uint8

const (
	// requestGathering: whatever has come of the body is held.
	requestGathering requestState = iota
	// requestStreaming: the body goes on as it comes, and can be refused at its last bytes.
	requestStreaming
	// requestWaitingEarly: in the queue before the whole body is known.
	requestWaitingEarly
	// requestWaiting: in the queue with the whole body read.
	requestWaiting
	requestSent
	requestRefused
)

const (
	// maxHeld can be held under any buffer limit, which may be as low as 32 KiB.
	maxHeld = 16 << 10
	// maxGathered is Envoy's default buffer limit. Past its real limit Envoy stalls
	// the sender, so a body that has stopped coming is let go after a short gap.
	maxGathered       = 1 << 20
	shortGap, longGap = 2 * time.Millisecond, 100 * time.Millisecond
	maxGatheringTime  = 5 * time.Second
	requestSizeSoFar  = "request\x00total_size"
)

func (c *call) reading() bool { return c.request <= requestWaitingEarly }

func (c *call) waiting() bool {
	return c.request == requestWaiting || c.request == requestWaitingEarly
}

// confirmed reports whether the request is known to be an LLM call.
func (c *call) confirmed() bool {
	return c.admission != nil || c.fetches || !c.facts.NeedsShape()
}

// admitUnfinished gives a body that cannot be held whole its last chance to wait,
// unless nothing so far shows that it is an LLM call.
func (c *call) admitUnfinished(now time.Duration) gate.Outcome {
	if !c.confirmed() && !c.shownToBeCall(now) {
		c.request = requestStreaming
		return gate.Pass
	}
	return c.admitOnEstimate(now)
}

func (c *call) onRequestHeaders(end bool) types.Action {
	p, target := c.plugin, &c.facts.Target
	c.demand.Endpoint, c.length = target.Endpoint, contentLength(c.requestHeaders)
	c.facts.Model, c.facts.Stream = strings.ToLower(target.Model), target.Stream
	c.skimmer.Reset(c.requestHeaders)
	if c.mayFetchResult() {
		c.findReceipt(c.host.Uptime())
	}
	if c.confirmed() {
		c.editRequest()
	}
	switch {
	case end || c.needsNoBody():
		c.headersHeld = true
		return pauseInstead(c.onRequestEnd())
	case p.config.Shadow:
		c.request = requestStreaming
		return types.ActionContinue
	case !c.confirmed():
		return types.ActionContinue
	case !p.mayPauseHeaders():
		c.headersHeld = c.admitAtHeaders() != gate.Pass
		if c.headersHeld {
			return types.ActionPause
		}
		return types.ActionContinue
	}
	// Pausing also probes the host: a body callback meanwhile proves the flag.
	gap := longGap
	c.headersHeld = true
	if p.install == installUnknown {
		gap, c.sizeAtPause = shortGap, p.number(requestSizeSoFar)
	}
	c.gather(gap)
	return types.ActionPause
}

// mayFetchResult reports a path that can end in the id of earlier work.
func (c *call) mayFetchResult() bool {
	switch c.demand.Endpoint {
	case wire.EndpointStored, wire.EndpointResources:
		return true
	case "":
		return c.requestHeaders.Get(":method") == "GET"
	}
	return false
}

// needsNoBody reports a call that its headers decide.
func (c *call) needsNoBody() bool {
	target := &c.facts.Target
	if target.StartsJob && !c.confirmed() {
		return false
	}
	return target.Duplex || target.Endpoint.Free() && target.Endpoint != wire.EndpointCountTokens
}

// editRequest makes the only changes that the filter ever makes to a request.
func (c *call) editRequest() {
	if wire.Signed(c.requestHeaders) {
		return
	}
	for _, h := range c.requestHeaders {
		if h[0] != "accept-encoding" {
			continue
		}
		if narrowed, changed := wire.NarrowAcceptEncoding(h[1]); changed {
			c.host.SetHeader(abi.Request, h[0], narrowed)
		}
	}
	c.askForRetries()
}

// gather holds the request until more of it comes, or the gap has passed.
func (c *call) gather(gap time.Duration) {
	now := c.host.Uptime()
	if c.requestHold.position == 0 {
		c.gatherUntil = now + maxGatheringTime
	}
	c.plugin.startHold(&c.requestHold, now, min(gap, c.gatherUntil-now))
}

// stopGathering lets a request go on whose body has stopped coming.
func (c *call) stopGathering(now time.Duration) {
	p := c.plugin
	// Body bytes that have arrived but were not shown prove that the flag is missing.
	if c.read == 0 && p.install == installUnknown && p.number(requestSizeSoFar) > c.sizeAtPause {
		p.learnInstall(installSingle)
	}
	if c.read == 0 || c.admitUnfinished(now) == gate.Pass {
		c.resumeRequest()
	}
}

// resumeRequest lets everything that is held go on, from a tick.
func (c *call) resumeRequest() {
	c.replayed = c.headersHeld && c.plugin.install != installFlag
	c.headersHeld = false
	c.host.Resume(abi.Request)
}

func (c *call) onRequestBody(size int, end bool) types.Action {
	p := c.plugin
	if c.headersHeld && p.install == installUnknown {
		p.learnInstall(installFlag)
	}
	if !c.reading() {
		return abi.ActionHoldChunk // over HTTP/1 an empty call follows the last bytes
	}
	c.readBody(abi.Request, size, c.skimmer.Write)
	c.read += int64(size)
	replayed := c.replayed
	c.replayed = false
	switch {
	case end || c.read == c.length:
		// The last bytes must be told by their count: when HTTP/1 marks the end, they have gone.
		c.unspill()
		if replayed && !end { // trailers follow, and Envoy would lose this chunk if it were held
			c.request = requestStreaming
		}
		return c.onRequestEnd()
	case c.request == requestStreaming:
		return types.ActionContinue
	case c.request == requestWaitingEarly:
		return abi.ActionHoldChunk
	}
	return c.gatherChunk(size, replayed)
}

// gatherChunk holds a chunk that is not the last, or lets the request go on without its end.
func (c *call) gatherChunk(size int, replayed bool) types.Action {
	now := c.host.Uptime()
	switch {
	case c.spill != nil && now >= c.gatherUntil:
		c.unspill()
	case c.spill != nil || c.read >= maxHeld && c.startSpill(size, now):
		c.spillChunk(size)
		return abi.ActionHoldChunk
	case c.read < maxGathered && !replayed: // Envoy loses a replayed chunk that is held before trailers
		gap := shortGap
		if c.confirmed() && (c.read < maxHeld || c.mayHaveToWait(now)) {
			gap = longGap
		}
		c.gather(gap)
		return abi.ActionHoldChunk
	}
	c.plugin.endHold(&c.requestHold)
	if replayed && c.length < 0 {
		c.request = requestStreaming
	} else if c.admitUnfinished(now) != gate.Pass {
		return abi.ActionHoldChunk
	}
	c.headersHeld = false
	return types.ActionContinue
}

// onRequestEnd decides a request that is known in full, before its last bytes leave.
func (c *call) onRequestEnd() types.Action {
	c.plugin.endHold(&c.requestHold)
	c.describe(c.skimmer.Finish())
	if !c.confirmed() && !c.skimmer.Unreadable() && !c.shownToBeCall(c.host.Uptime()) {
		c.request = requestSent
		c.watched = c.response == responseAwaited && c.skimmer.MightFit(c.demand.Endpoint)
		if !c.watched {
			c.response = responseDone
		}
		return types.ActionContinue
	}
	if c.admit() == gate.Pass {
		return types.ActionContinue
	}
	return abi.ActionHoldChunk
}

// describe records what the body says.
func (c *call) describe(r wire.Request) {
	d := &c.demand
	if d.Endpoint == wire.EndpointJobs && r.Model == "" {
		r.Model = r.JobModel
	}
	d.Request = r
	c.facts.Describe(&d.Request)
	d.Spends = d.Endpoint.Spends(&d.Request) && (d.Endpoint != "" || c.requestHeaders.Get(":method") != "DELETE")
	d.StartsJob = c.facts.Target.StartsJob && (!r.OnlyCancels || r.Doubtful)
}
