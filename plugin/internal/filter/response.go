package filter

import (
	"strconv"
	"strings"
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// responseState is how far a response has come.
type responseState uint8

const (
	responseAwaited responseState = iota
	// A success is read as it passes, or held until it shows content.
	successPassing
	successHeld
	// An error is read as it passes, or held until its body is known.
	errorPassing
	errorHeld
	responseDone
)

const (
	// How long headers wait: for an error's body, for a success's first content,
	// and for either while it is not known whether the host will show a body.
	errorHold, maxAnswerHold, uncertainHold = time.Second, 5 * time.Second, 50 * time.Millisecond
)

func (c *call) holding() bool { return c.response == successHeld || c.response == errorHeld }

func (c *call) onResponseHeaders(end bool) types.Action {
	if c.watched {
		return c.watchAnswer(end)
	}
	c.answeredEarly = c.request != requestSent
	if !c.confirmed() || c.response != responseAwaited {
		c.response = responseDone
		return types.ActionContinue
	}
	now := c.host.Uptime()
	c.responseHeaders = c.host.Headers(abi.Response, c.responseHeaders[:0])
	status, _ := strconv.Atoi(c.responseHeaders.Get(":status"))
	success := status < 300
	c.countRetries()
	if !success && c.answeredByProxy(now) {
		return types.ActionContinue
	}
	c.answer.Status, c.answer.Headers = status, c.responseHeaders
	c.answer.Limits = wire.ParseLimits(c.responseHeaders, c.provider.LimitHeaders, c.host.Now)
	if c.paced {
		c.informPacer(success, now)
	}
	if !success {
		c.expectRefunds(status)
	}
	if !c.plugin.config.Shadow {
		c.spellLimits((*inPlace)(c))
	}
	if success {
		return c.onSuccess(end, now)
	}
	return c.onError(end, now)
}

// answeredByProxy settles a call that Envoy itself has failed, which says nothing of the provider's limits.
func (c *call) answeredByProxy(now time.Duration) bool {
	detail := string(c.host.Property("response\x00code_details"))
	if detail == "" || detail == "via_upstream" || detail == "direct_response" {
		return false
	}
	c.response, c.outcome = responseDone, outcomeError
	c.abandoned = strings.HasSuffix(detail, "_timeout")
	// After these the provider may have had the call, and be working on it.
	if c.request == requestSent && (c.abandoned || strings.Contains(detail, "termination") || strings.Contains(detail, "remote_reset")) {
		c.settle(now, chargeUsage)
	} else {
		c.settle(now, chargeNothing)
	}
	return true
}

func (c *call) onResponseBody(size int, end bool) types.Action {
	c.received += size
	if c.response == successPassing && c.proven && !end && c.reader.CanPostpone(size) {
		c.reader.Postpone(c.host.Body(abi.Response, 0, size))
		return types.ActionContinue
	}
	if c.holding() {
		if c.plugin.install != installPair {
			c.plugin.learnInstall(installFlag)
		} else if !c.plugin.pairIs(pairHolding) {
			c.plugin.logOnce(abi.LogWarn, "no holder holds response headers for this reader, so refusals are judged by their headers")
			c.releaseResponse()
		}
	}
	switch c.response {
	case successPassing, successHeld:
		return c.onSuccessBody(size, end)
	case errorPassing, errorHeld:
		return c.onErrorBody(size, end)
	}
	return types.ActionContinue
}

// holdHeaders keeps the response's headers from the client, if the install can.
func (c *call) holdHeaders(held responseState, patience, now time.Duration) types.Action {
	p, action := c.plugin, types.ActionPause
	switch p.install {
	case installSingle:
		return types.ActionContinue
	case installPair:
		c.host.SetProperty(pairState, pairAsked)
		action = types.ActionContinue
	case installUnknown:
		patience = uncertainHold
	}
	c.response = held
	p.startHold(&c.responseHold, now, patience)
	return action
}

// holdChunk is the action that keeps a chunk behind held headers.
func (c *call) holdChunk() types.Action {
	if c.plugin.install == installPair {
		return types.ActionContinue // the holder has stopped everything
	}
	return abi.ActionHoldChunk
}

// unhold lets held headers go as they are, from a body callback that continues.
func (c *call) unhold() {
	c.plugin.endHold(&c.responseHold)
	if c.plugin.install == installPair {
		c.host.SetProperty(pairState, pairReleased)
	}
	if c.response == successHeld {
		c.response = successPassing
	} else {
		c.response = errorPassing
	}
}

// stopHolding gives up on a body that is slow: the client gets what the headers alone imply.
func (c *call) stopHolding(now time.Duration) {
	if c.response == errorHeld && c.plugin.install != installPair {
		c.judgeByHeaders(now)
	}
	c.releaseResponse()
}

// releaseResponse is unhold from anywhere else.
func (c *call) releaseResponse() {
	c.unhold()
	if c.plugin.install != installPair {
		c.host.Resume(abi.Response)
	}
}

// replace sends a response of our own in place of one whose headers the client has
// not seen. It keeps the provider's headers, but for those that describe its framing.
func (c *call) replace(content wire.Headers, body []byte) types.Action {
	c.plugin.endHold(&c.responseHold)
	headers := append(draft(nil), c.responseHeaders...)
	for _, name := range [...]string{":status", "content-length", "transfer-encoding"} {
		headers.remove(name)
	}
	if content != nil {
		headers.remove("content-encoding")
	}
	for _, h := range content {
		headers.set(h[0], h[1])
	}
	c.spellLimits(&headers)
	if c.steers() {
		c.annotate(&headers, sourceUpstream)
	}
	status := c.answer.Status
	if c.verdict.Status != 0 {
		status = c.verdict.Status
	}
	c.response = responseDone
	c.host.Reply(status, "llmlimit_classified", wire.Headers(headers), body)
	return types.ActionPause
}
