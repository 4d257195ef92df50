package filter

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pool"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// answer is what has been read of a response.
type answer struct {
	phase phase
	policy.Response
	beganAt time.Duration
	// served means that a 200 has shown content, or ended with no failure.
	served bool
	usage  wire.Usage
	bill   wire.Bill
	// use is set once the call has been settled.
	use limit.Use
	// body is a copy of an error's. resizable means that its headers left without a content-length.
	body      []byte
	resizable bool
}

type phase uint8

const (
	awaited phase = iota
	readingSuccess
	readingError
	// upgraded: the stream has become a WebSocket.
	upgraded
	finished
)

// judgement is what the filter makes of how a call went.
type judgement struct {
	outcome telemetry.Outcome
	verdict policy.Verdict
	advice  advice.Advice
	// byHeaders is the verdict before the body was seen, if the client had to be advised by that.
	byHeaders policy.Verdict
	// fault is as in telemetry.Result.
	fault string
}

const statusSwitchingProtocols = 101

// notCallersFault reports a status that SDKs retry, and for which the call is not charged.
func notCallersFault(status int) bool { return status == statusTooManyRequests || status >= 500 }

func (c *call) onResponseHeaders(end bool) types.Action {
	a := &c.answer
	if c.status == unconfirmed {
		a.phase = finished
		return types.ActionContinue
	}
	now := c.plugin.host.Uptime()
	c.response.ReadHeaders()
	status, _ := strconv.Atoi(c.response.Headers.Get(":status"))
	if c.facts.Target.GRPC != nil {
		status = c.readGRPCStatus(status)
	}
	if c.status == watched { // nothing of it is changed
		a.phase = finished
		if status == 200 && !end {
			c.startSuccess()
		}
		return types.ActionContinue
	}
	success := status < 300
	c.countRetries()
	if c.routed() {
		c.startEditing(success)
	}
	if !success && c.failedInProxy(status, now) {
		return types.ActionContinue
	}
	headers, provider := c.response.Headers, c.facts.Provider()
	a.Status, a.Headers, a.Limits = status, headers, wire.ParseLimits(headers, provider.LimitHeaders, c.plugin.host.Now)
	a.beganAt = now
	var organization string
	if name := provider.OrganizationHeader; name != "" {
		organization = headers.Get(name)
	}
	c.reservation.Observe(success, organization, &a.Limits, now)
	if c.routed() && success {
		c.routing.route.Answered(true, &a.Limits, now)
	}
	if !c.plugin.config.Shadow {
		c.spellLimits(&c.response)
	}
	switch {
	case status == statusSwitchingProtocols && c.facts.Target.Socket:
		a.phase = upgraded
		return types.ActionContinue
	case success:
		return c.onSuccess(end, now)
	}
	return c.onError(end, now)
}

// failedInProxy settles a call that Envoy itself has failed, which says nothing of the provider's limits.
func (c *call) failedInProxy(status int, now time.Duration) bool {
	detail := c.response.ProxyFailure()
	if detail == "" {
		return false
	}
	c.answer.phase, c.judgement.outcome = finished, telemetry.Error
	ending := admission.Ending{Abandoned: strings.HasSuffix(detail, "_timeout")}
	// After these the provider may have had the call, and be working on it.
	if c.request.Sent() && (ending.Abandoned || strings.Contains(detail, "termination") || strings.Contains(detail, "remote_reset")) {
		ending.Charge = admission.ChargeUsage
	}
	c.settle(ending, now)
	// A refusal by a later filter is no fault of the upstream's.
	if c.routed() && c.routing.route.Sent() && (status >= 500 || detail == "route_not_found") {
		c.routing.route.Failed(pool.Failure{}, now)
		c.answer.Status, c.judgement.verdict = status, policy.Verdict{Class: policy.ClassNone}
		c.judgement.fault = "no-answer"
		c.failOver(now)
		c.editInPlace()
	}
	return true
}

func (c *call) onResponseBody(size int, end bool) types.Action {
	if c.routed() && c.judgement.outcome != telemetry.RefusedLocally {
		size = c.editChunk(size, end)
	}
	c.response.OnChunk(size)
	switch c.answer.phase {
	case upgraded:
		if c.session != nil {
			c.session.socket.OnServerChunk(size)
		}
	case readingSuccess:
		return c.onSuccessBody(size, end)
	case readingError:
		return c.onErrorBody(size, end)
	}
	return types.ActionContinue
}

// stopHolding gives up on a body that is slow: the client gets what the headers alone imply.
func (c *call) stopHolding(now time.Duration) {
	if c.answer.phase == readingError && c.response.HoldsItself() {
		c.adviseByHeaders(now)
	}
	c.response.Release()
}

// spellLimits writes the normalised limit headers: the tightest of the provider's and ours.
func (c *call) spellLimits(e advice.Editor) {
	limits, refund := c.answer.Limits, limit.RefundNothing
	switch status := c.answer.Status; {
	case notCallersFault(status):
		refund = limit.RefundAll
	case status >= 300:
		refund = limit.RefundTokens
	}
	c.reservation.Tighten(&limits, refund)
	limits.Spell(c.answer.Headers, e.Set, e.Remove)
}

// encodeRefusal words an error in the envelope that the caller parses.
func (c *call) encodeRefusal(status int, message string) (wire.Headers, []byte) {
	refusal, caller := wire.Refusal{Status: status, Class: string(c.judgement.verdict.Class), Message: message}, c.caller()
	if c.judgement.advice.Elsewhere { // some clients stop at the word for a spent quota, whatever the headers say
		refusal.Class = string(policy.ClassOverload)
		if status == statusTooManyRequests {
			refusal.Class = string(policy.ClassThrottle)
		}
	}
	if c.rewritesErrors() {
		return refusal.Encode(wire.EnvelopeOpenAI)
	}
	return refusal.Encode(caller.Envelope())
}

func (c *call) rewritesErrors() bool {
	return c.plugin.config.RewriteErrors && c.facts.Target.GRPC == nil
}

func (c *call) nameUpstream(e advice.Editor) {
	if c.routed() {
		e.Set(upstreamHeader, c.facts.Upstream.Name)
	}
}

// replace sends a response of our own in place of one whose headers the client has not seen.
func (c *call) replace(content wire.Headers, body []byte) types.Action {
	draft := advice.Redraft(c.response.Headers, content)
	c.spellLimits(&draft)
	c.annotate(&draft)
	c.nameUpstream(&draft)
	return c.response.Replace(cmp.Or(c.judgement.verdict.Status, c.answer.Status), wire.Headers(draft), body)
}
