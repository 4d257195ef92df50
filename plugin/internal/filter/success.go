package filter

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/policy"
)

func (c *call) onSuccess(end bool, now time.Duration) types.Action {
	c.response, c.outcome, c.answered = successPassing, outcomeOK, true
	c.reader.Reset(c.responseHeaders)
	switch {
	case end:
		c.finishSuccess(now)
	case c.plugin.guards && c.demand.Spends:
		return c.holdHeaders(successHeld, maxAnswerHold, now)
	}
	return types.ActionContinue
}

func (c *call) onSuccessBody(size int, end bool) types.Action {
	if c.demand.Spends || c.fetches || c.request != requestSent {
		c.readBody(abi.Response, size, c.reader.Write)
	}
	held := c.response == successHeld
	switch {
	case end:
		c.finishSuccess(c.host.Uptime())
	case c.answer.Failure == nil && (c.failureInSuccess() != nil || !c.proven && c.reader.HasContent()):
		c.inspect(c.host.Uptime())
	}
	switch {
	case !held:
		return types.ActionContinue
	case c.answer.Failure != nil && !c.proven && c.verdict.Status != 0:
		return c.replaceSuccess()
	case !end && !c.proven && c.answer.Failure == nil && c.received < maxHeld:
		return c.holdChunk()
	}
	c.response = successHeld
	c.unhold()
	if end {
		c.response = responseDone
	}
	return types.ActionContinue
}

// failureInSuccess leaves out the error of a result that is fetched, which is another call's,
// and that of a service which is not known to be an LLM.
func (c *call) failureInSuccess() *wire.Failure {
	if c.fetches || c.watched {
		return nil
	}
	return c.reader.Failure()
}

// inspect acts on the first content of a 200, and on a refusal inside it.
func (c *call) inspect(now time.Duration) {
	failure := c.failureInSuccess()
	if !c.proven && (failure == nil || c.reader.HasContent()) {
		c.proven = true
	}
	if failure != nil && c.answer.Failure == nil {
		c.answer.Failure = failure
		c.answer.Replaceable = c.response == successHeld && !c.proven && c.plugin.config.StreamErrors
		c.judge(now)
	}
}

// finishSuccess settles a 200 that has ended, or been cut off.
func (c *call) finishSuccess(now time.Duration) {
	c.usage = c.reader.Finish()
	c.inspect(now)
	c.response = responseDone
	if c.watched && c.reader.FromModel() {
		c.adopt(now)
	}
	if c.fetches {
		c.settleReceipt(now)
	}
	switch {
	case c.proven:
		c.settle(now, chargeUsage)
	case c.verdict.Class == policy.ClassNone:
		c.settle(now, chargeRequest)
	default:
		c.settle(now, chargeNothing)
	}
}

// replaceSuccess turns a refusal that came before any content into a real error.
func (c *call) replaceSuccess() types.Action {
	now := c.host.Uptime()
	if c.response != responseDone {
		c.finishSuccess(now)
	}
	c.adviseOnRefusal(now)
	return c.replace(c.encodeRefusal(c.verdict.Status, c.answer.Failure.Message))
}
