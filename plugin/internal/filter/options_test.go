package filter_test

import (
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func policySetting(t *testing.T, rules string) string {
	return `"policy":"` + planOf(t, "package llmlimit.custom\n"+rules) + `"`
}

const sizeRules = `
	deny contains "long" if input.request.max_tokens > 4096
	deny contains "large" if input.request.input_tokens > 100000
	deny contains "dear" if input.request.service_tier == "priority"`

func TestNoBodyGetsRoundARuleOnItsOptions(t *testing.T) {
	// The limit lets a call be admitted by its headers, or on an estimate.
	config := host.Config{BufferLimit: smallBuffer, Plugin: `{"limits":[{"name":"l","rpm":6000,"max_wait":"1s"}],` + policySetting(t, sizeRules) + `}`}
	const modelInPath = "https://r.openai.azure.com/openai/deployments/d/chat/completions"
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		for _, c := range []struct {
			tokens        int
			extra, denial string
		}{
			{10, `"max_tokens":4096,"service_tier":"flex",`, ""},
			{50_000, ``, ""},
			{10, `"max_completion_tokens":4097,`, "long"},
			{50_000, `"max_tokens":4097,`, "long"},
			{10, `"max_tokens":4097,"max_tokens":1,`, "long"},
			{10, `"max_tokens":1,"n_predict":-1,`, "long"},
			{150_000, ``, "large"},
			{50_000, `"service_tier":"Priority",`, "dear"},
			{10, `"service_tier":"priority","serviceTier":"flex",`, "cannot be read"},
			{50_000, `max_tokens:9999,`, "cannot be read"},
		} {
			for _, url := range []string{chatURL, modelInPath} {
				call := h.Do(post(url, "k", prompt("m", c.tokens, c.extra)), nil)
				if reached(call) != (c.denial == "") || !strings.Contains(call.Body, c.denial) {
					t.Errorf("%+v to %s got %d: %.200s", c, url, call.Status, call.Body)
				}
			}
		}
		expect(t, h.Do(post(modelInPath, "k", "\x28\xb5\x2f\xfd", "content-encoding", "zstd"), nil), 403)
	})
}

func TestTurnsAndGRPCCallsHaveOptions(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + policySetting(t, sizeRules) + `}`})
	for _, c := range []struct {
		url, turn string
		passes    bool
	}{
		{responsesSocket, `"model":"m","max_output_tokens":4096`, true},
		{responsesSocket, `"model":"m","max_output_tokens":4097`, false},
		{responsesSocket, `"model":"m","service_tier":"priority"`, false},
		{realtimeSocket, `"response":{"max_output_tokens":10}`, true},
		{realtimeSocket, `"response":{"max_output_tokens":"inf"}`, false},
		{"https://api.openai.com/v1/realtime?call_id=1", `"response":{}`, true}, // only its model is in doubt
	} {
		s := dial(h, c.url)
		say(h, s.Client, `{"type":"response.create",`+c.turn+`}`)
		same(t, c.turn+" is sent", len(s.Server.Messages) == 1, c.passes)
	}
	for name, fields := range map[string][]any{"": {7, 4096}, "max_tokens": {7, 4097}, "the tier": {31, 2}} {
		c := h.Do(rpc(xaiURL+"Chat/GetCompletion", proto(2, "m")+proto(fields...)), always(xaiAnswer(1, 1)))
		same(t, "gRPC is refused for "+name, !reached(c), name != "")
	}
}

func TestALargeBodyWaitsForALimitThatItsSizeBrings(t *testing.T) {
	rules := `limits contains {"name":"l",` + everySecond + `} if input.request.input_tokens > 1000`
	inEachInstall(t, host.Config{BufferLimit: smallBuffer, Plugin: `{` + policySetting(t, rules) + `}`}, func(t *testing.T, h *host.Host, _ host.Install) {
		r := large("k", "m", 50_000, false)
		h.Do(r, nil)
		expectIntact(t, h.Do(r, nil), r, time.Second, 150*time.Millisecond)
	})
}

func TestTheStartOfABodyCannotChooseAnUpstreamThatItsEndForbids(t *testing.T) {
	rules := `
		upstreams := {"east"} if input.request.max_tokens > 100 else := {"openai"}
		deny if not input.request.max_tokens`
	config := pooled(threeUpstreams, ","+policySetting(t, rules))
	config.BufferLimit = 0
	h := start(t, config)
	send := func(size int, end string) *host.Call {
		return h.Do(post(gatewayURL+"/chat/completions", teamKey, `{"model":"m","input":"`+strings.Repeat("a", size)+`",`+end), nil)
	}
	const tooLargeToHold = 33 << 20
	expect(t, send(1, `"max_tokens":101}`), 200, "x-llmlimit-upstream", "east")
	expect(t, send(tooLargeToHold, `"max_tokens":100}`), 200, "x-llmlimit-upstream", "openai")
	for _, end := range []string{`"max_tokens":101}`, `"stream":false}`} {
		if c := send(tooLargeToHold, end); reached(c) || c.Status != 403 {
			t.Errorf("%s got %d", end, c.Status)
		}
	}
}
