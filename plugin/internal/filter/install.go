package filter

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
)

// install is how the filter is deployed, which decides whether it can read a
// body while the headers wait.
type install uint8

const (
	// installUnknown lasts until a pause of headers shows whether body callbacks run meanwhile.
	installUnknown install = iota
	// installFlag has allow_on_headers_stop_iteration, so they do.
	installFlag
	// installPair has a second instance, earlier in the chain, that holds response headers for this one.
	installPair
	// installSingle has neither: headers leave before their body is seen.
	installSingle
)

func (i install) String() string { return [...]string{"unknown", "flag", "pair", "single"}[i] }

func (p *plugin) learnInstall(found install) {
	if p.install != found {
		p.install = found
		p.announce()
	}
}

// mayPauseHeaders reports whether pausing headers can be expected to bring body callbacks.
func (p *plugin) mayPauseHeaders() bool { return p.install <= installFlag }

// The two instances of a pair talk through one item of filter state, which no client can set.
const (
	pairState = "llmlimit_pair"
	// The reader asks for the headers to be held, and the holder confirms. Either can then let go.
	pairAsked, pairHolding, pairReleased = "asked", "holding", "released"

	// pairPoll is how often a holder checks whether the reader has let go.
	pairPoll = 5 * time.Millisecond
)

func (p *plugin) pairIs(value string) bool { return string(p.host.Property(pairState)) == value }

// holder is a stream in the instance that only holds response headers. The reader
// normally ends the hold by sending the final response as a local reply.
type holder struct {
	types.DefaultHttpContext
	plugin *plugin
	hold   hold
	until  time.Duration
}

func newHolder(p *plugin, id uint32) *holder {
	h := &holder{plugin: p}
	h.hold = hold{stream: id, owner: h}
	return h
}

func (h *holder) OnHttpResponseHeaders(_ int, end bool) types.Action {
	defer h.rescue(inResponse)
	p := h.plugin
	if end || !p.pairIs(pairAsked) {
		return types.ActionContinue
	}
	now := p.host.Uptime()
	p.host.SetProperty(pairState, pairHolding)
	// The reader has its own deadline. This one is for a reader that has died.
	h.until = now + maxAnswerHold + time.Second
	p.startHold(&h.hold, now, pairPoll)
	return types.ActionPause
}

func (h *holder) expire(_ *hold, now time.Duration) {
	defer h.rescue(responseTick)
	p := h.plugin
	if now < h.until && p.pairIs(pairHolding) {
		p.startHold(&h.hold, now, pairPoll)
		return
	}
	p.host.SetProperty(pairState, pairReleased)
	p.host.Resume(abi.Response)
}

// rescue, deferred, stops a panic and lets the headers go.
func (h *holder) rescue(at site) {
	cause := recover()
	if cause == nil {
		return
	}
	p := h.plugin
	p.fail(cause)
	p.endHold(&h.hold)
	attempt(func() { p.host.SetProperty(pairState, pairReleased) })
	if at == responseTick {
		attempt(func() { p.host.Resume(abi.Response) })
	}
}

func (h *holder) OnHttpStreamDone() { h.plugin.endHold(&h.hold) }
