package filter_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// socket is a WebSocket whose upstream accepts the handshake.
type socket struct {
	*host.Stream
	response host.Headers
}

func openSocket(h *host.Host, authority, path string) *socket {
	s := &socket{}
	s.Stream = h.Open(host.StreamConfig{
		Client: func(f host.Frame) { s.response = append(s.response, f.Headers...) },
		Upstream: func(a *host.Attempt, f host.Frame) {
			if f.Headers != nil {
				a.Send(host.Frame{Headers: pairs(":status", "101", "upgrade", "websocket")})
			}
		},
	})
	s.Send(host.Frame{Headers: pairs(":method", "GET", ":authority", authority, ":path", path, "upgrade", "websocket", "authorization", "Bearer k")})
	h.Advance(10 * time.Millisecond)
	return s
}

func TestAHandshakeIsACall(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","rpm":0}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for _, c := range [][3]string{
			{"api.openai.com", "/v1/responses", "429"},
			{"llm.internal", "/V1//realtime/?model=m", "429"},
			{"a.openai.azure.com", "/openai/realtime?deployment=d", "429"},
			{"generativelanguage.googleapis.com", "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent", "429"},
			{"aiplatform.googleapis.com", "/ws/google.cloud.aiplatform.v1.LlmBidiService/BidiGenerateContent", "429"},
			{"chat.internal", "/realtime/v1/websocket", "101"},
		} {
			if got := openSocket(h, c[0], c[1]).response.Get(":status"); got != c[2] {
				t.Errorf("%s%s: status %s, want %s", c[0], c[1], got, c[2])
			}
		}
	})
}

func TestASocketHoldsASlotUntilItIsDropped(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","concurrency":1}`), func(t *testing.T, h *host.Host, _ host.Install) {
		first := openSocket(h, "api.openai.com", "/v1/responses")
		h.Advance(time.Hour)
		expectHeaders(t, openSocket(h, "api.openai.com", "/v1/responses").response, ":status", "429", "x-llmlimit-reason", "l:concurrency")
		first.Send(host.Frame{Reset: true})
		expectHeaders(t, openSocket(h, "api.openai.com", "/v1/responses").response, ":status", "101")
	})
}

func TestASocketIsNoWayRoundARuleOnModels(t *testing.T) {
	plan := planOf(t, "package llmlimit.custom\n\ndeny if input.request.model == \"banned\"\n")
	for _, config := range []string{`{"policy":"` + plan + `"}`, `{"limits":[{"name":"l","match":{"model":"banned"},"rpm":0}]}`} {
		h := start(t, host.Config{Plugin: config})
		for path, passes := range map[string]bool{
			"/v1/realtime?model=fine": true, "/v1/realtime?model=banned": false, "/v1/realtime?model=fine&%6dodel=banned": false,
			"/v1/responses": false, "/v1/responses?model=fine": false,
		} {
			if got := openSocket(h, "api.openai.com", path).response.Get(":status"); (got == "101") != passes {
				t.Errorf("%.20s, %s: status %s", config, path, got)
			}
		}
	}
}

func TestASpentBudgetStopsAHandshake(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"fleet":{"cluster":"c"},"prices":{"*":{"input":1e6,"output":1e6}},"limits":[{"name":"l","budget":{"day":1000}}]}`})
	expectHeaders(t, openSocket(h, "api.openai.com", "/v1/responses").response, ":status", "101")
	expect(t, h.Do(post(chatURL, "k", prompt("m", 1, `"max_tokens":1,`)), always(usage(1000, 1))), 200)
	h.Advance(10 * time.Second)
	expectHeaders(t, openSocket(h, "api.openai.com", "/v1/responses").response, ":status", "429", "x-llmlimit-class", "quota")
}
