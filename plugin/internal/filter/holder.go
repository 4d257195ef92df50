package filter

import (
	"time"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
)

// holder receives the host's callbacks for one stream in the first instance of a pair.
type holder struct {
	types.DefaultHttpContext
	plugin *plugin
	stream exchange.Holder
}

func newHolder(p *plugin, id uint32) *holder {
	h := &holder{plugin: p}
	h.stream.Open(p.worker, id, h)
	return h
}

func (h *holder) OnHttpRequestBody(size int, end bool) types.Action {
	defer h.rescue(exchange.InRequest)
	h.stream.OnRequestChunk(size, end)
	return types.ActionContinue
}

func (h *holder) OnHttpRequestTrailers(int) types.Action {
	defer h.rescue(exchange.InRequest)
	return h.stream.OnRequestTrailers()
}

func (h *holder) OnHttpResponseHeaders(_ int, end bool) types.Action {
	defer h.rescue(exchange.InResponse)
	return h.stream.OnResponseHeaders(end)
}

// Expire implements exchange.Owner.
func (h *holder) Expire(_ abi.Side, now time.Duration) {
	defer h.rescue(exchange.InResponseTick)
	h.stream.Expire(now)
}

func (h *holder) OnHttpStreamDone() {
	defer h.rescue(exchange.AtEnd)
	h.stream.Close()
}

// rescue, deferred, stops a panic and lets the stream go on.
func (h *holder) rescue(at exchange.Site) {
	cause := recover()
	if cause == nil {
		return
	}
	h.plugin.fail(cause)
	if at == exchange.InRequest {
		attempt(h.stream.StopSkimming)
		return
	}
	attempt(h.stream.StopHolding)
	if at == exchange.InResponseTick {
		attempt(func() { h.plugin.host.Resume(abi.Response) })
	}
}
