package filter

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
)

// call is one LLM call. It passes facts between its parts, each of which keeps its own state.
// request.go has its way up, and response.go, success.go and failure.go its way back.
type call struct {
	callState
	stream *stream
	status callStatus

	request  exchange.Request
	response exchange.Response
	reader   wire.AnswerReader
	routing  routing
	// session is nil unless the call is the handshake of a WebSocket whose messages are read.
	session *session
}

// callStatus says whether a request is known to be an LLM call.
type callStatus uint8

const (
	// unconfirmed: only its body can show that.
	unconfirmed callStatus = iota
	// watched: its body has not, but its answer may.
	watched
	confirmed
)

// maxIdle bounds the finished calls that are kept for reuse.
const maxIdle = 64

// begin returns a call if the current request may be for an LLM.
func (p *plugin) begin(s *stream) *call {
	if len(p.idle) == 0 {
		p.idle = append(p.idle, &call{callState: callState{plugin: p}})
	}
	c := p.idle[len(p.idle)-1]
	c.request.Open(p.worker, s.id, c, c)
	provider := p.engine.Begin(&c.facts, c.request.Headers)
	if asksStatus(c.request.Headers) {
		p.startStatus(s, &c.facts)
		return nil
	}
	if p.pools != nil {
		c.removeOurHeaders()
	}
	if provider == nil || c.otherProtocol() || c.preflight() {
		s.unknownPathOwner = c.facts.UnknownPathOwner
		return nil
	}
	p.idle, c.stream = p.idle[:len(p.idle)-1], s
	c.response.Open(p.worker, s.id, c)
	p.admitter.Open(&c.reservation, c)
	return c
}

// otherProtocol reports a WebSocket or gRPC stream that is not known, which pausing or answering
// would break. On a known endpoint the headers are no excuse from the limits.
func (c *call) otherProtocol() bool {
	h := c.request.Headers
	return c.facts.Target.Endpoint == "" && (h.Get("upgrade") != "" || strings.HasPrefix(h.Get("content-type"), "application/grpc"))
}

// preflight reports a browser's CORS check. It has no key, so all callers' would share one bucket.
func (c *call) preflight() bool { return c.request.Headers.Get(":method") == "OPTIONS" }

func (p *plugin) recycle(c *call) {
	c.routing.fitting, c.routing.keyHeader, c.session = c.routing.fitting[:0], "", nil
	c.stream, c.demand, c.status, c.retries, c.answer, c.judgement = nil, limit.Demand{}, unconfirmed, notAsked, answer{}, judgement{}
	if len(p.idle) < maxIdle {
		p.idle = append(p.idle, c)
	}
}

// Expire implements exchange.Owner.
func (c *call) Expire(side abi.Side, now time.Duration) {
	if side == abi.Response {
		defer c.stream.rescue(exchange.InResponseTick)
		c.stopHolding(now)
		return
	}
	defer c.stream.rescue(exchange.InRequestTick)
	switch {
	case !c.request.Interrupted():
		c.request.Expire(now)
	case c.plugin.admitter.Draining():
		c.refuse(c.reservation.Shutdown(now).Refusal, now)
	default: // the queue has failed
		c.stream.abandon(exchange.InRequestTick)
	}
}

// onDone runs however the stream ends, and leaves nothing reserved or queued.
func (c *call) onDone() {
	isReserved := c.reservation.Snapshot().State == admission.Reserved
	if c.answer.phase != finished || !c.request.Ended() || isReserved || c.session != nil {
		now := c.plugin.host.Uptime()
		if c.answer.phase == awaited {
			c.reservation.ObserveHangUp(now)
		}
		c.reservation.StopWaiting(now)
		c.close()
		c.cutOff(now)
	}
	c.expectRetry()
	if c.status == confirmed {
		c.report()
	}
}

// close frees the call's deadlines and decompressors.
func (c *call) close() {
	c.response.Close()
	c.request.Close()
	c.reader.Finish()
}

// cutOff settles a stream that ended before its response did.
func (c *call) cutOff(now time.Duration) {
	if c.session != nil {
		c.session.close(now)
	}
	switch {
	case c.answer.phase == upgraded:
		c.judgement.outcome, c.answer.served = telemetry.OK, true
		c.settle(admission.Ending{Charge: admission.ChargeRequest}, now)
	case c.answer.phase == readingSuccess:
		c.finishSuccess(now)
		if c.judgement.outcome == telemetry.OK {
			c.judgement.outcome = telemetry.CutOff
		}
	case c.answer.phase == readingError:
		c.answer.body = nil // a truncated body falls back to the status and headers
		c.finishError(now)
	case c.answer.phase == awaited && c.request.Sent():
		c.settle(admission.Ending{Charge: admission.ChargeUsage, Abandoned: true}, now)
	default:
		c.settle(admission.Ending{}, now)
	}
}

func (c *call) report() {
	p, j := c.plugin, &c.judgement
	result := c.result()
	// By its status alone, the client would have spent its remaining retries.
	if j.outcome.Refused() && p.config.Hints && !p.config.Shadow && !j.advice.Retry && notCallersFault(c.answer.Status) {
		result.RetriesSaved = c.facts.Client().Retries - c.facts.Client().Attempt
	}
	var totals telemetry.Totals
	if c.session != nil {
		totals = c.session.totals
	}
	if c.session == nil || c.answer.phase != upgraded { // otherwise the turns are the calls
		p.metrics.Count(&result)
	}
	var upstream state.ID
	if c.routed() {
		upstream = c.routing.route.ID()
	}
	c.noteForStatus(&result, upstream)
	totals.Add(&result)
	p.metrics.Log(&c.facts, &totals)
	if p.worker.KnowsInstall() {
		p.info.Reaffirm()
	}
}
