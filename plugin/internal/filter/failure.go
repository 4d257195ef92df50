package filter

import (
	"strconv"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/pool"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// errorHold is how long an error's headers wait for its body.
const errorHold = time.Second

var jsonContent = wire.Headers{{"content-type", "application/json"}}

// onError starts on a response whose status is not a success. Only its body can
// tell a quota from a throttle, so the headers wait for it where they can.
func (c *call) onError(end bool, now time.Duration) types.Action {
	c.answer.phase, c.judgement.outcome = readingError, telemetry.Error
	if end {
		c.finishError(now)
	}
	switch {
	case c.plugin.config.Shadow:
		return types.ActionContinue
	case end:
		return c.answerExactly(now)
	case !c.response.EditsLate():
		c.adviseByHeaders(now) // in a pair, this is what goes out if the body is slow
	}
	return c.response.Hold(errorHold, now)
}

func (c *call) onErrorBody(size int, end bool) types.Action {
	a, r := &c.answer, &c.response
	tooLarge := r.Received() > wire.MaxErrorBody
	if tooLarge {
		a.body = nil
	} else {
		a.body = r.AppendChunk(a.body, size)
	}
	switch {
	case !r.Held():
		c.learnFromBody(size, end || tooLarge)
		return types.ActionContinue
	case !tooLarge && end:
		now := c.plugin.host.Uptime()
		c.finishError(now)
		return c.answerExactly(now)
	case !tooLarge && (r.HasLength() || r.Received() < exchange.MaxHeld):
		return r.HoldChunk()
	case r.HoldsItself():
		c.adviseByHeaders(c.plugin.host.Uptime())
	}
	action := r.Continue()
	c.learnFromBody(0, end || tooLarge)
	return action
}

// adviseByHeaders advises the client without the body, and remembers nothing yet.
func (c *call) adviseByHeaders(now time.Duration) {
	j := &c.judgement
	j.verdict = c.facts.Judge(&c.answer.Response)
	j.byHeaders = j.verdict
	c.advise(now)
	c.editInPlace()
	c.answer.resizable = c.rewritesErrors() && c.response.HoldsItself()
	if c.answer.resizable {
		c.response.Remove("content-length")
	}
}

// learnFromBody reads an error whose headers have left, so that the caller's next
// try can be answered here. A body that comes in one chunk can still be rewritten.
func (c *call) learnFromBody(size int, last bool) {
	a := &c.answer
	rewritable := a.resizable && size > 0 && size == len(a.body)
	if rewritable {
		failure := wire.ParseFailure(a.Headers, a.body)
		rewritable = failure != nil && (last || failure.Document != "" || c.response.HasLength())
	}
	if !last && !rewritable {
		return
	}
	c.finishError(c.plugin.host.Uptime())
	if class := c.judgement.verdict.Class; rewritable && class != policy.ClassNone {
		c.response.ReplaceChunk(size, wire.Compress(a.Headers.Get("content-encoding"), wire.RewriteFailure(a.Failure, string(class))))
	}
}

// finishError judges an error by all that will be known of it, and settles the call.
func (c *call) finishError(now time.Duration) {
	a := &c.answer
	a.phase, a.Failure = finished, wire.ParseFailure(a.Headers, a.body)
	c.judge(now)
	var ending admission.Ending
	if c.judgement.verdict.Class == policy.ClassNone && a.Status < 500 {
		ending.Charge = admission.ChargeRequest // the caller's own mistake
	}
	c.settle(ending, now)
}

// judge is judgeFailure for a call that may have come from a pool.
func (c *call) judge(now time.Duration) {
	j := &c.judgement
	c.judgeFailure(now)
	if c.routed() && c.answer.Status >= 300 {
		c.routing.route.Answered(!c.upstreamsFault(), &c.answer.Limits, now)
	}
	if c.upstreamsFault() {
		c.routing.route.Failed(pool.Failure{Verdict: &j.verdict, BadKey: c.vendorKeyRefused()}, now)
	}
}

// steers reports whether the verdict has anything to tell the client. A policy can
// ask for the retry of an error that is no refusal.
func (j *judgement) steers() bool {
	return j.verdict.Class != policy.ClassNone || j.verdict.Retry || j.advice.Elsewhere
}

// advise works out the advice on a provider's error.
func (c *call) advise(now time.Duration) {
	j := &c.judgement
	j.advice = advice.Advice{}
	if c.upstreamsFault() && j.verdict.Class == policy.ClassNone {
		j.fault = "status-" + strconv.Itoa(c.answer.Status)
	}
	if c.upstreamsFault() && c.failOver(now) || !j.steers() {
		return
	}
	c.adviseRetry(now)
}

// answerExactly gives the client the final verdict, on headers that it has not seen.
func (c *call) answerExactly(now time.Duration) types.Action {
	early, final := &c.judgement.byHeaders, &c.judgement.verdict
	same := early.Class == final.Class && early.Retry == final.Retry && early.Wait == final.Wait && early.Status == final.Status
	same = same && !c.upstreamsFault()
	if !same { // otherwise the caller keeps the appointment that it has
		c.advise(now)
	}
	switch refused := final.Class != policy.ClassNone; {
	case c.judgement.advice.Elsewhere:
		return c.replace(c.encodeRefusal(final.Status, "The upstream "+c.facts.Upstream.Name+" did not take the call. A retry goes to another."))
	case refused && c.rewritesErrors() && (c.answer.Failure != nil || c.response.Received() == 0):
		return c.replace(jsonContent, wire.RewriteFailure(c.answer.Failure, string(final.Class)))
	case early.Class == "":
		c.editInPlace()
	case !same || refused: // the headers are a pair's, which can no longer be edited
		return c.replace(nil, c.answer.body)
	}
	return c.response.Continue()
}

func (c *call) editInPlace() {
	c.annotate(&c.response)
	if status := c.judgement.verdict.Status; status != 0 && c.facts.Target.GRPC == nil {
		c.response.Set(":status", strconv.Itoa(status))
	}
}

func (c *call) annotate(e advice.Editor) {
	if j := &c.judgement; j.steers() {
		caller := c.caller()
		caller.Annotate(e, &j.verdict, &j.advice, advice.SourceUpstream)
	}
}
