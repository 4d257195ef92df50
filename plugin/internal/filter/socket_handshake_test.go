package filter_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestAHandshakeIsACall(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","rpm":0}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for url, want := range map[string]int{
			responsesSocket: 429, liveSocket: 429,
			"http://llm.internal/V1//realtime/?model=m":                                                          429,
			"https://a.openai.azure.com/openai/realtime?deployment=d":                                            429,
			"https://aiplatform.googleapis.com/ws/google.cloud.aiplatform.v1.LlmBidiService/BidiGenerateContent": 429,
			"http://chat.internal/realtime/v1/websocket":                                                         101,
		} {
			same(t, url, dial(h, url).Status, want)
		}
		same(t, "Codex, which then uses HTTP", dial(h, responsesSocket, "user-agent", codexAgent).Status, 426)
	})
}

func TestASocketHoldsASlotUntilItIsDropped(t *testing.T) {
	inEachInstall(t, limits(`{"name":"l","concurrency":1}`), func(t *testing.T, h *host.Host, _ host.Install) {
		first := dial(h, responsesSocket)
		h.Advance(time.Hour)
		expect(t, dial(h, responsesSocket, "user-agent", codexAgent).Call, 429, "x-llmlimit-reason", "l:concurrency")
		first.Abort()
		same(t, "the next socket", dial(h, responsesSocket).Status, 101)
	})
}

func TestASocketIsNoWayRoundARuleOnModels(t *testing.T) {
	plan := planOf(t, "package llmlimit.custom\n\ndeny if input.request.model == \"banned\"\n")
	for _, config := range []string{`{"policy":"` + plan + `"}`, `{"limits":[{"name":"l","match":{"model":"banned"},"rpm":0}]}`} {
		h := start(t, host.Config{Plugin: config})
		for query, passes := range map[string]bool{"model=fine": true, "model=banned": false, "model=fine&%6dodel=banned": false, "call_id=1": false} {
			same(t, query, dial(h, "https://api.openai.com/v1/realtime?"+query).Status == 101, passes)
		}
		for message, passes := range map[string]bool{
			create("fine", ""): true, create("banned", ""): false, create("fine", "") + " and more": false,
			`{"type":"response.create","model":"fine","model":"banned"}`:      false,
			`{"type":"other","model":"banned","type":"response\u002ecreate"}`: false,
		} {
			s := dial(h, responsesSocket+"?model=fine")
			say(h, s.Client, message)
			same(t, message, len(s.Server.Messages) == 1, passes)
		}
		for model, passes := range map[string]bool{"fine": true, "banned": false} {
			s := dial(h, liveSocket)
			say(h, s.Client, `{"setup":{"model":"models/`+model+`"}}`)
			same(t, "Gemini Live with "+model, len(s.Server.Messages) == 1 && s.Client.CloseCode == 0, passes)
		}
	}
}

const smallBudget = `{"fleet":{"cluster":"c"},"prices":{"*":{"input":1e6,"output":1e6}},"limits":[{"name":"l","budget":{"day":1000}}]}`

func TestASpentBudgetStopsAHandshake(t *testing.T) {
	h := start(t, host.Config{Plugin: smallBudget})
	same(t, "before", dial(h, responsesSocket).Status, 101)
	expect(t, h.Do(post(chatURL, "k", prompt("m", 1, `"max_tokens":1,`)), always(usage(1000, 1))), 200)
	h.Advance(10 * time.Second)
	expect(t, dial(h, responsesSocket).Call, 429, "x-llmlimit-class", "quota")
}

func TestOnlyASocketThatIsReadLosesItsCompression(t *testing.T) {
	h := start(t, host.Config{})
	for url, want := range map[string]string{responsesSocket: "", liveSocket: "", "https://api.openai.com/v1/live/sessions": "x", "http://chat/socket": "x"} {
		expectHeaders(t, dial(h, url, "sec-websocket-extensions", "x").Upstream[0].Headers, "sec-websocket-extensions", want)
	}
}

func TestFramesCannotHideBehindAHandshakeThatWaits(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpm":1,"max_wait":"90s"}`))
	h.Do(chat("k"), nil)
	var status string
	var sent []byte
	s := h.Open(host.StreamConfig{
		Client:   func(f host.Frame) { status += f.Headers.Get(":status") },
		Upstream: func(_ *host.Attempt, f host.Frame) { sent = append(sent, f.Data...) },
	})
	s.Send(host.Frame{
		Headers: pairs(":method", "GET", ":authority", "api.openai.com", ":path", "/v1/responses", "upgrade", "websocket", "authorization", "Bearer k"),
		Data:    frames(true, create("m", "")),
	})
	h.Advance(2 * time.Minute)
	same(t, "status", status, "400")
	same(t, "bytes sent", len(sent), 0)
}
