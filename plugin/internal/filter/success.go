package filter

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

func (c *call) startSuccess() {
	c.answer.phase, c.judgement.outcome = readingSuccess, telemetry.OK
	c.reader.Reset(c.response.Headers)
	if c.facts.Target.GRPC != nil {
		c.reader.ExpectGRPC(&c.facts.Target)
	}
}

func (c *call) onSuccess(end bool, now time.Duration) types.Action {
	c.startSuccess()
	switch {
	case end:
		c.finishSuccess(now)
	case c.demand.Spends && (c.plugin.holdsSuccesses || c.holdsGRPCHeaders()):
		return c.response.Hold(exchange.MaxResponseHold, now)
	}
	return types.ActionContinue
}

func (c *call) onSuccessBody(size int, end bool) types.Action {
	a, held := &c.answer, c.response.Held()
	if a.served && !held && !end && c.reader.CanPostpone(size) {
		c.response.ReadChunk(size, c.reader.Postpone)
		return types.ActionContinue
	}
	if c.demand.Spends || !c.request.Sent() || c.reservation.Snapshot().FetchesResult {
		c.response.ReadChunk(size, c.reader.Write)
	}
	switch {
	case end:
		c.finishSuccess(c.plugin.host.Uptime())
	case a.Failure == nil && (c.failureInSuccess() != nil || !a.served && c.reader.HasContent()):
		c.inspect(c.plugin.host.Uptime())
	}
	switch {
	case !held || a.served:
	case a.Failure != nil && c.judgement.verdict.Status != 0:
		return c.replaceSuccess(c.plugin.host.Uptime())
	case a.Failure == nil && c.response.Received() < exchange.MaxHeld:
		return c.response.HoldChunk()
	}
	return c.response.Continue()
}

// failureInSuccess leaves out the error of a result that is fetched, which is another call's,
// and that of a service which is not known to be an LLM.
func (c *call) failureInSuccess() *wire.Failure {
	if c.status == watched || c.reservation.Snapshot().FetchesResult {
		return nil
	}
	return c.reader.Failure()
}

// inspect acts on the first content of a 200, and on a refusal inside it.
func (c *call) inspect(now time.Duration) {
	a, failure := &c.answer, c.failureInSuccess()
	a.served = a.served || failure == nil || c.reader.HasContent()
	if failure != nil && a.Failure == nil {
		a.Failure, a.Replaceable = failure, c.response.Held() && !a.served && (c.plugin.config.StreamErrors || c.holdsGRPCHeaders())
		c.judge(now)
	}
}

// finishSuccess settles a 200 that has ended, or been cut off.
func (c *call) finishSuccess(now time.Duration) {
	c.answer.usage, c.answer.bill = c.reader.Finish(), c.reader.Bill()
	c.inspect(now)
	c.answer.phase = finished
	if c.reader.Unreadable() {
		c.plugin.metrics.Unreadable(c.facts.ProviderName(), "grpc")
	}
	if c.status == watched && c.reader.FromModel() {
		c.status = confirmed
		c.reservation.Adopt(&c.facts, c.demand, now)
	}
	ending := admission.Ending{Usage: c.answer.usage, Answer: &c.reader}
	switch {
	case c.answer.served:
		ending.Charge = admission.ChargeUsage
	case c.judgement.verdict.Class == policy.ClassNone:
		ending.Charge = admission.ChargeRequest
	}
	c.settle(ending, now)
}

// replaceSuccess turns a refusal that came before any content into a real error.
func (c *call) replaceSuccess(now time.Duration) types.Action {
	if c.answer.phase != finished {
		c.finishSuccess(now)
	}
	c.advise(now)
	return c.replace(c.encodeRefusal(c.judgement.verdict.Status, c.answer.Failure.Message))
}
