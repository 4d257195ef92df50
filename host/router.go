package host

import (
	"strings"
	"time"
)

// Bits of the response.flags property.
const (
	upstreamConnectionFailure       = 0x20
	upstreamConnectionTermination   = 0x40
	downstreamConnectionTermination = 0x4000
	upstreamProtocolError           = 0x800000
)

// Attempt is one try at the upstream, as the upstream sees it.
type Attempt struct {
	// Number counts a stream's attempts from 1.
	Number int

	inlet       inlet
	requestSent bool
	unreachable string // why no connection could be made, if that is how it failed
}

// Send gives the host more of the response. It does nothing once the host has
// given up the attempt, which it says with a Reset frame if either message was
// unfinished.
func (a *Attempt) Send(f Frame) { a.inlet.send(f) }

// router is the end of the chain: it sends the request upstream, and again if
// the request's headers ask for that.
type router struct {
	stream   *Stream
	current  *Attempt // nil before, between and after attempts
	first    Attempt
	attempts int
	retry    *retryPolicy // nil if there is to be no retry
	backOff  timer        // nil unless a retry is due
	copy     buffer       // see kept
	ended    bool         // the router has had the whole request
}

func (r *router) requestHeaders(end bool) {
	r.retry, r.ended = takeRetryPolicy(&r.stream.flows[request].headers), end
	r.start(end)
}

func (r *router) start(end bool) {
	a := &r.first
	r.attempts++
	if r.attempts > 1 {
		a = new(Attempt)
	}
	a.Number, r.current = r.attempts, a
	a.inlet.stream, a.inlet.attempt, a.inlet.http2 = r.stream, a, r.stream.config.HTTP2
	r.toUpstream(Frame{Headers: r.stream.flows[request].headers, End: end})
}

func (r *router) toUpstream(f Frame) {
	if a := r.current; a != nil {
		a.requestSent = f.End
		r.tell(a, f)
	}
}

func (r *router) tell(a *Attempt, f Frame) {
	if r.stream.config.Upstream != nil {
		r.stream.config.Upstream(a, f)
	}
}

// kept is where the body waits for a retry. Envoy uses the buffer that filters
// hold bytes in, so a filter that pauses after passing some of the body sends
// that part twice when it resumes. The proxy has no reason to copy that fault.
func (r *router) kept() *buffer {
	if r.stream.worker.process.serving {
		return &r.copy
	}
	return &r.stream.flows[request].held
}

func (r *router) requestData(chunk *buffer, end bool) {
	kept, data := r.kept(), chunk.data
	if r.retry != nil && len(kept.data)+len(data) > r.stream.bufferLimit() {
		r.retry = nil
		if r.backOff != nil {
			r.stream.reply(plainReply(507, "exceeded request buffer limit while retrying upstream", "request_payload_exceeded_retry_buffer_limit"))
			return
		}
	}
	switch {
	case r.retry == nil:
		chunk.data = nil
	case kept == &r.copy:
		kept.data, chunk.data = append(kept.data, data...), nil
	default:
		r.stream.flows[request].hold(chunk, true)
	}
	r.ended = end
	if len(data) > 0 || end {
		r.toUpstream(Frame{Data: data, End: end})
	}
}

func (r *router) requestTrailers() {
	r.ended = true
	r.toUpstream(Frame{Trailers: r.stream.flows[request].trailers, End: true})
}

func (r *router) responseHeaders(headers Headers, end bool) {
	s := r.stream
	if r.retry != nil && r.retry.coversResponse(headers) {
		r.retryAfter(r.retry.next(headers, s.worker.random))
		return
	}
	r.retry = nil
	if end {
		r.abandon()
	}
	s.status, s.details = headers.number(":status"), "via_upstream"
	s.flows[response].receiveHeaders(headers, end)
}

func (r *router) upstreamReset() {
	a := r.current
	r.current = nil
	if r.retry != nil && r.retry.coversReset(a.unreachable != "") {
		r.retryAfter(r.retry.next(nil, r.stream.worker.random))
		return
	}
	status, reason, flag, when, more := 503, "connection termination", upstreamConnectionTermination, "before", ""
	switch {
	case a.unreachable != "":
		reason, flag, more = "remote connection failure", upstreamConnectionFailure, ", transport failure reason: "+a.unreachable
	case a.inlet.started && a.inlet.http2:
		when = "after"
	case a.inlet.started:
		status, reason, flag, when = 502, "protocol error", upstreamProtocolError, "after"
	}
	r.stream.flags |= flag
	r.stream.reply(plainReply(status, "upstream connect error or disconnect/reset before headers. reset reason: "+reason+more,
		"upstream_reset_"+when+"_response_started{"+strings.ReplaceAll(reason, " ", "_")+"}"))
}

func (r *router) retryAfter(wait time.Duration) {
	r.abandon()
	r.backOff = r.stream.worker.clock.newTimer(r.tryAgain)
	r.backOff.Reset(wait)
}

func (r *router) tryAgain() {
	r.backOff = nil
	body, trailers := r.kept().data, r.ended && r.stream.flows[request].trailers != nil
	r.start(r.ended && len(body) == 0 && !trailers)
	if len(body) > 0 {
		r.toUpstream(Frame{Data: body, End: r.ended && !trailers})
	}
	if trailers {
		r.requestTrailers()
	}
}

// abandon ends the present attempt, resetting it if it is unfinished, and
// cancels any retry that is due.
func (r *router) abandon() {
	if r.backOff != nil {
		r.backOff.Stop()
		r.backOff = nil
	}
	a := r.current
	r.current = nil
	if a != nil && (!a.requestSent || !a.inlet.ended) {
		r.tell(a, Frame{Reset: true})
	}
}
