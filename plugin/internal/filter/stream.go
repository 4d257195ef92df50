package filter

import (
	"strings"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/llmlimit/llmlimit/plugin/internal/abi"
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
}

func (s *stream) OnHttpRequestHeaders(_ int, end bool) types.Action {
	defer s.rescue(inRequest)
	s.call = s.plugin.begin(s)
	if s.call == nil {
		return types.ActionContinue
	}
	return s.call.onRequestHeaders(end)
}

func (s *stream) OnHttpRequestBody(size int, end bool) types.Action {
	if s.call == nil || s.call.request == requestSent {
		return types.ActionContinue
	}
	defer s.rescue(inRequest)
	return s.call.onRequestBody(size, end)
}

func (s *stream) OnHttpRequestTrailers(int) types.Action {
	return pauseInstead(s.OnHttpRequestBody(0, true))
}

func (s *stream) OnHttpResponseHeaders(_ int, end bool) types.Action {
	if s.unknownPathOwner != nil {
		s.countUnknownPath()
	}
	if s.call == nil || s.call.response == responseDone {
		return types.ActionContinue
	}
	defer s.rescue(inResponse)
	return s.call.onResponseHeaders(end)
}

func (s *stream) countUnknownPath() {
	p := s.plugin
	defer s.rescue(inResponse)
	if strings.HasPrefix(p.host.Headers(abi.Response, nil).Get(":status"), "2") {
		p.metrics.uncounted(s.unknownPathOwner, "")
	}
}

func (s *stream) OnHttpResponseBody(size int, end bool) types.Action {
	if s.call == nil || s.call.response == responseDone {
		return types.ActionContinue
	}
	defer s.rescue(inResponse)
	return s.call.onResponseBody(size, end)
}

func (s *stream) OnHttpResponseTrailers(int) types.Action {
	return pauseInstead(s.OnHttpResponseBody(0, true))
}

// pauseInstead turns a body's action into one for headers or trailers, which cannot be held as a chunk is.
func pauseInstead(action types.Action) types.Action { return min(action, types.ActionPause) }

func (s *stream) OnHttpStreamDone() {
	if c := s.call; c != nil {
		defer s.rescue(atEnd)
		c.onDone()
		s.call = nil
		s.plugin.recycle(c)
	}
}
