package filter

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// call is one LLM call. It passes facts between its parts, each of which keeps its own state.
// request.go has its way up, and response.go, success.go and failure.go its way back.
type call struct {
	plugin *plugin
	stream *stream

	request     exchange.Request
	response    exchange.Response
	reservation admission.Reservation
	routing     routing

	// These say what the request is.
	facts   policy.Call
	demand  limit.Demand
	status  callStatus
	retries proxyRetries

	// These say what came back, and what the filter made of it.
	answer    answer
	reader    wire.AnswerReader
	judgement judgement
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
		p.idle = append(p.idle, &call{plugin: p})
	}
	c := p.idle[len(p.idle)-1]
	c.request.Open(p.worker, s.id, c, c)
	provider := p.engine.Begin(&c.facts, c.request.Headers)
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

// otherProtocol reports a WebSocket or gRPC stream, which pausing or answering
// would break. On a known endpoint the headers are no excuse from the limits.
func (c *call) otherProtocol() bool {
	h := c.request.Headers
	return c.facts.Target.Endpoint == "" && (h.Get("upgrade") != "" || strings.HasPrefix(h.Get("content-type"), "application/grpc"))
}

// preflight reports a browser's CORS check. It has no key, so all callers' would share one bucket.
func (c *call) preflight() bool { return c.request.Headers.Get(":method") == "OPTIONS" }

func (p *plugin) recycle(c *call) {
	c.routing.fitting, c.routing.keyHeader = c.routing.fitting[:0], ""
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

func (c *call) settle(ending admission.Ending, now time.Duration) {
	ending.Clock = c.plugin.host
	c.reservation.Settle(&ending, now)
	c.plugin.tend(now)
}

// onDone runs however the stream ends, and leaves nothing reserved or queued.
func (c *call) onDone() {
	state := c.reservation.Snapshot().State
	if c.answer.phase != finished || !c.request.Ended() || state == admission.Reserved {
		now := c.plugin.host.Uptime()
		if c.answer.phase == awaited {
			c.reservation.ObserveHangUp(now)
		}
		c.reservation.StopWaiting(now)
		c.close()
		c.cutOff(now)
	}
	j := &c.judgement
	if j.outcome.Refused() {
		c.reservation.ExpectRetry(&j.verdict, &j.advice, j.outcome == telemetry.RefusedLocally, c.plugin.host.Uptime())
	}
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
	switch {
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
	result := telemetry.Result{
		Call: &c.facts, Demand: &c.demand, Outcome: j.outcome, Served: c.answer.served, Usage: &c.answer.usage,
		Waited: c.reservation.Snapshot().Waited, Verdict: &j.verdict, Wait: max(j.advice.Whole, j.advice.Tell), FailedOver: j.advice.Elsewhere,
	}
	if c.answer.Headers != nil {
		result.Limits, result.AnsweredAt = &c.answer.Limits, c.answer.beganAt
	}
	// By its status alone, the client would have spent its remaining retries.
	if j.outcome.Refused() && p.config.Hints && !p.config.Shadow && !j.advice.Retry && notCallersFault(c.answer.Status) {
		result.RetriesSaved = c.facts.Client().Retries - c.facts.Client().Attempt
	}
	p.metrics.Report(&result)
	if p.worker.KnowsInstall() {
		p.info.Reaffirm()
	}
}
