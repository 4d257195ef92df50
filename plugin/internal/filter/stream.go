package filter

import (
	"strings"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/policy"
)

// stream receives the host's callbacks for one request. It has a call only while
// the request is, or may be, an LLM call; otherwise everything passes untouched.
type stream struct {
	types.DefaultHttpContext
	plugin *plugin
	id     uint32
	call   *call
	// unknownPathOwner is set if the request is no call, but a metric is to show that it was accepted.
	unknownPathOwner *policy.Provider
	// asksStatus means that the request is for the filter itself, and goes no further.
	asksStatus bool
}

func (s *stream) OnHttpRequestHeaders(_ int, end bool) types.Action {
	defer s.rescue(exchange.InRequest)
	s.call = s.plugin.begin(s)
	if s.call == nil {
		return s.withoutCall()
	}
	return s.call.onRequestHeaders(end)
}

// withoutCall is the action for each part of a request that is no LLM call.
func (s *stream) withoutCall() types.Action {
	if s.asksStatus {
		return types.ActionPause
	}
	return types.ActionContinue
}

func (s *stream) OnHttpRequestBody(size int, end bool) types.Action {
	if s.call == nil || s.call.request.Untouched() && s.call.session == nil {
		return s.withoutCall()
	}
	defer s.rescue(exchange.InRequest)
	if s.call.session != nil {
		return s.call.onSocketChunk(size, end)
	}
	return s.call.request.OnChunk(size, end)
}

func (s *stream) OnHttpRequestTrailers(int) types.Action {
	if s.call == nil || s.call.request.Untouched() {
		return s.withoutCall()
	}
	defer s.rescue(exchange.InRequest)
	return s.call.request.OnTrailers()
}

func (s *stream) OnHttpResponseHeaders(_ int, end bool) types.Action {
	defer s.rescue(exchange.InResponse)
	if s.unknownPathOwner != nil && strings.HasPrefix(s.plugin.host.Headers(abi.Response, nil).Get(":status"), "2") {
		s.plugin.metrics.Uncounted(s.unknownPathOwner.Name, "")
	}
	if s.call == nil || s.call.answer.phase == finished {
		return types.ActionContinue
	}
	return s.call.onResponseHeaders(end)
}

func (s *stream) OnHttpResponseBody(size int, end bool) types.Action {
	if s.call == nil || s.call.answer.phase == finished && !s.call.routed() {
		return types.ActionContinue
	}
	defer s.rescue(exchange.InResponse)
	return s.call.onResponseBody(size, end)
}

func (s *stream) OnHttpResponseTrailers(int) types.Action {
	defer s.rescue(exchange.InResponse)
	if s.call != nil {
		s.call.readGRPCTrailers()
	}
	return exchange.PauseInstead(s.OnHttpResponseBody(0, true))
}

func (s *stream) OnHttpStreamDone() {
	if s.asksStatus {
		s.plugin.forgetStatus(s)
	}
	if c := s.call; c != nil {
		defer s.rescue(exchange.AtEnd)
		c.onDone()
		s.call = nil
		s.plugin.recycle(c)
	}
}
