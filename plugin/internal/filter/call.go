package filter

import (
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// maxIdle bounds the finished calls that are kept for reuse.
const maxIdle = 64

// call is the state of one LLM call.
type call struct {
	progress
	plugin *plugin
	host   abi.Host

	// These are set up anew for each call, and keep their memory between calls.
	facts           policy.Call
	requestHeaders  wire.Headers
	responseHeaders wire.Headers
	skimmer         wire.RequestSkimmer
	reader          wire.AnswerReader
	reservations    []limit.Reservation
	permit          pace.Permit
	ticket          gate.Ticket
}

// progress is the part of a call that starts from zero, to which recycle returns it.
type progress struct {
	stream   *stream
	provider *policy.Provider

	request     requestState
	requestHold hold
	// length is the content-length, or -1; read is how much of the body has come.
	length, read int64
	headersHeld  bool
	// replayed means that the next chunk was kept from us while the headers were paused.
	replayed bool
	// sizeAtPause is the size of the request when its headers were paused to probe the host.
	sizeAtPause int64
	gatherUntil time.Duration
	spill       []byte
	demand      limit.Demand

	// watched means that only its answer can show whether the request was an LLM call.
	watched bool
	// fetches means that the call asks for the result of the receipt with the ID fetched.
	fetches bool
	fetched state.ID

	admission *policy.Admission
	// claimed means that the claims have passed, which can be before the body is read.
	claimed bool
	paced   bool // visit is in use
	// stoppedByLimit means that one of the operator's limits refused the call.
	stoppedByLimit bool
	// estimated means that the gates were opened for an estimate of the request.
	estimated      bool
	estimatedModel string
	// earlier are the claims of a wrong estimate, until the true ones have taken their places.
	earlier []limit.Reservation
	// unfinished means that the call waits with its upstream connection open.
	unfinished bool
	// proxyRetries means that the router was asked to retry, and retriedByProxy that it did.
	proxyRetries, retriedByProxy bool
	waitingSince, waited         time.Duration

	response     responseState
	responseHold hold
	answer       policy.Response
	// answeredEarly means that the response began before the request had passed, which it may yet do.
	answeredEarly bool
	// received is the size of the response body so far; body is a copy of an error's.
	received int
	body     []byte
	// answered means that the reader has been given this call's success.
	answered bool
	// abandoned means that the caller or the proxy gave up waiting for the answer.
	abandoned bool
	// proven means that a 200 has shown content, or ended with no failure.
	proven bool
	// resizable means that the headers left without a content-length.
	resizable bool
	// guess is the verdict by the headers alone, if one was needed.
	guess, verdict policy.Verdict
	advice         advice

	outcome outcome
	usage   wire.Usage
}

// begin returns a call if the current request may be for an LLM.
func (p *plugin) begin(s *stream) *call {
	if len(p.idle) == 0 {
		p.idle = append(p.idle, &call{plugin: p, host: p.host})
	}
	c := p.idle[len(p.idle)-1]
	c.requestHeaders = p.host.Headers(abi.Request, c.requestHeaders[:0])
	provider := p.engine.Begin(&c.facts, c.requestHeaders)
	if provider == nil || c.otherProtocol() || c.preflight() {
		s.unknownPathOwner = c.facts.UnknownPathOwner
		return nil
	}
	p.idle = p.idle[:len(p.idle)-1]
	c.stream, c.provider = s, provider
	c.requestHold.stream, c.requestHold.owner = s.id, c
	c.responseHold.stream, c.responseHold.owner = s.id, c
	c.reservations, c.ticket.Caller = c.reservations[:0], c
	return c
}

// otherProtocol reports a WebSocket or gRPC stream, which pausing or answering
// would break. On a known endpoint the headers are no excuse from the limits.
func (c *call) otherProtocol() bool {
	return c.facts.Target.Endpoint == "" && (c.requestHeaders.Get("upgrade") != "" ||
		strings.HasPrefix(c.requestHeaders.Get("content-type"), "application/grpc"))
}

// preflight reports a browser's CORS check. It has no key, so all callers' would share one bucket.
func (c *call) preflight() bool {
	return c.requestHeaders.Get(":method") == "OPTIONS"
}

func (p *plugin) recycle(c *call) {
	c.progress = (progress{})
	if len(p.idle) < maxIdle {
		p.idle = append(p.idle, c)
	}
}

// readBody passes the current chunk to a reader, in pieces of the host's choosing.
func (c *call) readBody(side abi.Side, size int, write func([]byte)) {
	for offset := 0; offset < size; {
		piece := c.host.Body(side, offset, size-offset)
		if len(piece) == 0 {
			return
		}
		write(piece)
		offset += len(piece)
	}
}

// expire ends a pause that has reached its deadline.
func (c *call) expire(h *hold, now time.Duration) {
	switch {
	case h == &c.responseHold:
		defer c.stream.rescue(responseTick)
		c.stopHolding(now)
	case c.waiting() && c.plugin.draining:
		defer c.stream.rescue(requestTick)
		c.refuseForShutdown(now)
	case c.waiting(): // in a queue that has failed
		c.stream.abandon(requestTick)
	default:
		defer c.stream.rescue(requestTick)
		c.stopGathering(now)
	}
}

// onDone runs however the stream ends, and leaves nothing reserved or queued.
func (c *call) onDone() {
	if c.answeredEarly || c.response != responseDone || c.request != requestSent && c.request != requestRefused {
		now := c.host.Uptime()
		if c.paced && c.response == responseAwaited {
			c.permit.HungUp(now)
		}
		c.letGo(now)
		c.cutOff(now)
	}
	if c.paced && (c.outcome == outcomeRefusedUpstream || c.outcome == outcomeRefusedLocally) {
		c.expectRetry(c.host.Uptime())
	}
	if c.confirmed() {
		c.report()
	}
}

// letGo frees the call's place in the queue, its deadlines and its decompressors.
func (c *call) letGo(now time.Duration) {
	c.plugin.endHold(&c.requestHold)
	c.plugin.endHold(&c.responseHold)
	c.dropSpill()
	if c.waiting() {
		c.stopWaiting(now)
	}
	c.plugin.queue.Leave(&c.ticket, now)
	if c.reading() {
		c.skimmer.Finish()
	}
	c.reader.Finish()
}

func contentLength(h wire.Headers) int64 {
	if length, err := strconv.ParseInt(h.Get("content-length"), 10, 64); err == nil {
		return length
	}
	return -1
}

func cleanPathOf(h wire.Headers) string { return wire.CleanPath(h.Get(":path")) }
