package filter

import (
	"cmp"
	"strings"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/gate"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
)

func (c *call) onRequestHeaders(end bool) types.Action {
	target := &c.facts.Target
	c.demand.Endpoint, c.facts.Model, c.facts.Stream = target.Endpoint, strings.ToLower(target.Model), target.Stream
	if admission.MayFetchResult(&c.facts) {
		c.reservation.FindReceipt(&c.facts, c.plugin.host.Uptime())
	}
	if !c.facts.NeedsShape() || c.reservation.Snapshot().FetchesResult {
		c.status = confirmed
	}
	mayBePooled := c.plugin.pools != nil && c.findPools()
	if c.status == confirmed {
		c.editRequest(mayBePooled)
	}
	if target.Protocol != wire.ProtocolOther {
		c.session = newSession(c)
	}
	mode := exchange.Gather
	switch {
	case mayBePooled && !end && !c.isUpload() && !c.isStranger():
		mode = exchange.Collect
	case end || mayBePooled || c.needsNoBody():
		mode = exchange.IgnoreBody
	case c.plugin.config.Shadow:
		mode = exchange.Watch
	case c.status != confirmed:
		mode = exchange.GatherBody
	}
	return c.request.Start(mode, target)
}

// isUpload reports a body that holds nothing for a pool to read or change, and may be huge or endless.
func (c *call) isUpload() bool {
	return c.facts.Target.Duplex || c.facts.Target.Endpoint == wire.EndpointFiles && !strings.Contains(c.request.Headers.Get("content-type"), "json")
}

// isStranger reports a caller that will be refused whatever its body says, so that none of that need be kept.
func (c *call) isStranger() bool {
	first := c.routing.fitting[0]
	return c.status == confirmed && first.HoldsKeys && first.FitsAnyModel() && !c.facts.IsKnown()
}

// needsNoBody reports a call that its headers decide.
func (c *call) needsNoBody() bool {
	target := &c.facts.Target
	if target.StartsJob && c.status != confirmed && !target.Socket || target.GRPC != nil && !target.Duplex {
		return false
	}
	return target.Duplex || target.Endpoint.Free() && target.Endpoint != wire.EndpointCountTokens
}

// editRequest makes the only changes that the filter makes to a request that no pool takes.
func (c *call) editRequest(mayBePooled bool) {
	// Compressed messages cannot be read. A transport adds these two headers after any signing.
	switch target := &c.facts.Target; {
	case target.Protocol != wire.ProtocolOther:
		c.request.RemoveHeader("sec-websocket-extensions")
		return
	case target.GRPC != nil:
		c.request.SetHeader("grpc-accept-encoding", "identity")
		return
	case wire.Signed(c.request.Headers):
		return
	}
	for _, h := range c.request.Headers {
		if h[0] != "accept-encoding" {
			continue
		}
		if narrowed, changed := wire.NarrowAcceptEncoding(h[1]); changed {
			c.request.SetHeader(h[0], narrowed)
		}
	}
	if !mayBePooled { // the router would send it to the same upstream again
		c.askForRetries()
	}
}

// onSocketChunk is for whatever follows a handshake's headers.
func (c *call) onSocketChunk(size int, end bool) types.Action {
	if c.request.Sent() {
		return c.session.socket.OnClientChunk(size)
	}
	if size > 0 && !c.request.Ended() { // Envoy would send it unseen along with the handshake
		now := c.plugin.host.Uptime()
		c.reservation.StopWaiting(now)
		c.refuse(admission.Denial(400, "early_frames", "A WebSocket's client must not send before its handshake has been answered."), now)
	}
	return c.request.OnChunk(size, end)
}

// Decide implements exchange.Decider.
func (c *call) Decide(p exchange.Progress, now time.Duration) exchange.Verdict {
	request := admission.Request{Basis: admission.Headers, Call: &c.facts, Length: p.Length, CanWait: p.CanWait, HeadersSent: p.HeadersSent}
	switch p.Known {
	case exchange.PartOfBody:
		request.Basis, request.Demand = admission.Estimate, limit.Demand{Request: p.Body}
	case exchange.WholeBody:
		c.demand = admission.Describe(&c.facts, p.Body)
		request.Basis, request.Demand = admission.WholeBody, c.demand
	}
	if c.facts.Target.GRPC != nil {
		c.describeGRPC(&p.Body, now)
	}
	if c.status != confirmed && !c.confirm(&p, now) {
		return exchange.Pass
	}
	if refusal := c.route(&p, now); refusal != nil {
		c.refuse(refusal, now)
		return exchange.Refuse
	}
	if len(c.routing.fitting) > 0 { // its limits may depend on its upstream, which is still to be chosen
		return exchange.Pass
	}
	request.NeverPaced = c.routed() && c.routing.route.HasAlternative
	return c.act(c.reservation.Reserve(request, now), now)
}

// confirm reports whether what has been read of a request makes it an LLM call.
func (c *call) confirm(p *exchange.Progress, now time.Duration) bool {
	skimmer, endpoint, whole := &c.request.Skimmer, c.demand.Endpoint, p.Known == exchange.WholeBody
	switch {
	case !whole && p.Body.Model == "":
	case whole && skimmer.Unreadable(), skimmer.Fits(endpoint), skimmer.MightFit(endpoint) && c.plugin.admitter.KnowsServer(&c.facts, now):
		c.status = confirmed
	case whole && c.answer.phase == awaited && skimmer.MightFit(endpoint):
		c.status = watched
	case whole:
		c.answer.phase = finished
	}
	return c.status == confirmed
}

// MayWait implements exchange.Decider.
func (c *call) MayWait(model string, now time.Duration) bool {
	return c.reservation.MayWait(&c.facts, model, now)
}

func (c *call) act(d admission.Decision, now time.Duration) exchange.Verdict {
	c.plugin.tend(now)
	switch d.Outcome {
	case gate.Refuse:
		c.refuse(d.Refusal, now)
		return exchange.Refuse
	case gate.Hold:
		return exchange.Wait
	}
	c.send(now)
	return exchange.Pass
}

// WaitEnded implements admission.Owner.
func (c *call) WaitEnded(end admission.WaitEnd, now time.Duration) {
	defer c.stream.rescue(exchange.InRequestTick)
	if !c.plugin.host.Enter(c.stream.id) {
		c.reservation.StopWaiting(now)
	} else if c.act(c.reservation.Resume(end, now), now) == exchange.Pass {
		c.request.Release(now)
	}
}

// Interrupt implements admission.Owner.
func (c *call) Interrupt(now time.Duration) { c.request.Interrupt(now) }

const statusUpgradeRequired = 426

// refuse answers a call that the filter stops.
func (c *call) refuse(r *admission.Refusal, now time.Duration) {
	c.judgeRefusal(r, now)
	// The upstream was chosen before the call waited, or before its whole body was known.
	if c.routed() && r.Class != advice.ClassDenied && c.plugin.pools.admissionVaries && c.reservation.Snapshot().Waited > 0 {
		c.failOver(now)
	}
	j, caller := &c.judgement, c.caller()
	status := cmp.Or(j.verdict.Status, c.answer.Status)
	if c.facts.Target.Socket && caller.Client.ResendsTurns && !j.advice.Retry {
		status = statusUpgradeRequired // it would retry any other handshake. Over HTTP it gets the same refusal, and stops.
	}
	headers, body := c.encodeRefusal(status, caller.AddWait(r.Message, &j.advice))
	draft := advice.Draft(headers)
	c.spellLimits(&draft)
	caller.Annotate(&draft, &j.verdict, &j.advice, advice.SourceLocal)
	c.nameUpstream(&draft)
	c.response.Close() // an upstream that answered early may have been held
	c.request.Refuse(status, wire.Headers(draft), body)
}
