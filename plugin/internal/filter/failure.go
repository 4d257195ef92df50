package filter

import (
	"strconv"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/policy"
)

var jsonContent = wire.Headers{{"content-type", "application/json"}}

// onError starts on a response whose status is not a success. Only its body can
// tell a quota from a throttle, so the headers wait for it where they can.
func (c *call) onError(end bool, now time.Duration) types.Action {
	p := c.plugin
	c.response, c.outcome = errorPassing, outcomeError
	switch {
	case end:
		c.finishError(now)
		if p.config.Shadow {
			return types.ActionContinue
		}
		return c.answerExactly(now)
	case p.config.Shadow:
		return types.ActionContinue
	case !p.mayPauseHeaders():
		c.judgeByHeaders(now) // in a pair, this is what goes out if the body is slow
	}
	return c.holdHeaders(errorHeld, errorHold, now)
}

func (c *call) onErrorBody(size int, end bool) types.Action {
	whole := c.received <= wire.MaxErrorBody
	if whole {
		c.readBody(abi.Response, size, func(piece []byte) { c.body = append(c.body, piece...) })
	} else {
		c.body = nil
	}
	if c.response == errorPassing {
		c.learnFromBody(size, end || !whole)
		return types.ActionContinue
	}
	if whole && (end || int64(c.received) == contentLength(c.responseHeaders) || c.received < maxHeld) {
		if !end {
			return c.holdChunk()
		}
		now := c.host.Uptime()
		c.finishError(now)
		return c.answerExactly(now)
	}
	if c.plugin.install != installPair {
		c.judgeByHeaders(c.host.Uptime())
	}
	c.unhold()
	c.learnFromBody(0, end || !whole)
	return types.ActionContinue
}

// judgeByHeaders advises the client without the body, and remembers nothing yet.
func (c *call) judgeByHeaders(now time.Duration) {
	c.verdict = c.facts.Judge(&c.answer)
	c.guess = c.verdict
	c.adviseOnRefusal(now)
	c.editInPlace()
	c.resizable = c.plugin.config.RewriteErrors && c.plugin.install != installPair
	if c.resizable {
		(*inPlace)(c).remove("content-length")
	}
}

// learnFromBody reads an error whose headers have left, so that the caller's next
// try can be answered here. A body that comes in one chunk can still be rewritten.
func (c *call) learnFromBody(size int, last bool) {
	rewritable := c.resizable && size > 0 && size == len(c.body)
	if rewritable {
		failure := wire.ParseFailure(c.responseHeaders, c.body)
		rewritable = failure != nil && (last || failure.Document != "" || int64(size) == contentLength(c.responseHeaders))
	}
	if !last && !rewritable {
		return
	}
	c.finishError(c.host.Uptime())
	if rewritable && c.verdict.Class != policy.ClassNone {
		body := wire.RewriteFailure(c.answer.Failure, string(c.verdict.Class))
		c.host.ReplaceBody(abi.Response, size, wire.Compress(c.responseHeaders.Get("content-encoding"), body))
	}
}

// finishError judges an error by all that will be known of it, and settles the call.
func (c *call) finishError(now time.Duration) {
	c.plugin.endHold(&c.responseHold)
	c.response = responseDone
	c.answer.Failure = wire.ParseFailure(c.responseHeaders, c.body)
	c.judge(now)
	if c.verdict.Class == policy.ClassNone && c.answer.Status < 500 {
		c.settle(now, chargeRequest) // the caller's own mistake
	} else {
		c.settle(now, chargeNothing)
	}
}

// judge gives the final verdict on a failure, and tells the pacer of a refusal.
func (c *call) judge(now time.Duration) {
	c.verdict, c.outcome = c.facts.Judge(&c.answer), outcomeError
	if c.verdict.Class == policy.ClassNone {
		return
	}
	c.outcome = outcomeRefusedUpstream
	c.noteTrouble(now)
	c.countRefusal(c.verdict.Class, sourceUpstream, c.verdict.Reason)
	if c.paced {
		c.permit.Refused(&c.verdict, &c.answer.Limits, now)
	}
}

// steers reports whether the verdict has anything to tell the client. A policy can
// ask for the retry of an error that is no refusal.
func (c *call) steers() bool { return c.verdict.Class != policy.ClassNone || c.verdict.Retry }

// adviseOnRefusal works out the advice for a refusal of the provider's.
func (c *call) adviseOnRefusal(now time.Duration) {
	if !c.steers() {
		c.advice = advice{}
		return
	}
	c.adviseByProvider(now)
}

// answerExactly gives the client the final verdict, on headers that it has not seen.
func (c *call) answerExactly(now time.Duration) types.Action {
	p := c.plugin
	advised := c.guess.Class != ""
	same := c.guess.Class == c.verdict.Class && c.guess.Retry == c.verdict.Retry &&
		c.guess.Wait == c.verdict.Wait && c.guess.Status == c.verdict.Status
	if !same { // otherwise the caller keeps the appointment that it has
		c.adviseOnRefusal(now)
	}
	switch refused := c.verdict.Class != policy.ClassNone; {
	case refused && p.config.RewriteErrors && (c.answer.Failure != nil || c.received == 0):
		return c.replace(jsonContent, wire.RewriteFailure(c.answer.Failure, string(c.verdict.Class)))
	case !advised:
		c.editInPlace()
	case same && !refused:
		c.host.SetProperty(pairState, pairReleased)
	default: // a reader cannot edit what its holder holds
		return c.replace(nil, c.body)
	}
	return types.ActionContinue
}

func (c *call) editInPlace() {
	if c.steers() {
		c.annotate((*inPlace)(c), sourceUpstream)
	}
	if c.verdict.Status != 0 {
		c.host.SetHeader(abi.Response, ":status", strconv.Itoa(c.verdict.Status))
	}
}
