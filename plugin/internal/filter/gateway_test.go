package filter_test

import (
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

const gateway = "http://localhost"

// Behind a gateway, an everyday path such as /responses is an LLM call only if the body has its shape.
func TestNoWayRoundBehindAGateway(t *testing.T) {
	const (
		responses = gateway + "/v1/responses"
		unnamed   = `{"input":"hello"}`
	)
	inEachInstall(t, limits(`{"name":"l","match":{"model":"dear"},"rpm":0}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for name, r := range map[string]host.Request{
			"Bedrock's path":  post(gateway+"/model/dear/invoke", "k", unnamed),
			"Azure's path":    post(gateway+"/openai/deployments/dear/embeddings", "k", unnamed),
			"Vertex's path":   post(gateway+"/v1/publishers/anthropic/models/dear:rawPredict", "k", unnamed),
			"zstd":            post(responses, "k", "\x28\xb5\x2f\xfd", "content-encoding", "zstd"),
			"lenient JSON":    post(responses, "k", `{/**/"model":"dear"}`),
			"then unnamed":    post(responses, "k", `{"model":"dear","model":"","input":"hello"}`),
			"a stored prompt": post(responses, "k", `{"model":"dear","prompt":{"id":"p"}}`),
			"an escaped role": post(gateway+"/v1/messages", "k", `{"model":"dear","messages":[{"r\u006fle":"user"}]}`),
			"UTF-16LE":        post(responses, "k", "{\x00\"\x00m\x00"),
			"UTF-16BE":        post(responses, "k", "\x00{\x00\"\x00m"),
			"UTF-16, marked":  post(responses, "k", "\xff\xfe{\x00"),
		} {
			if c := h.Do(r, nil); c.Status != 429 || reached(c) {
				t.Errorf("%s: status %d, reached the upstream: %v", name, c.Status, reached(c))
			}
		}
	})
}

func TestCallsThatNameNoModelMeetNoLimit(t *testing.T) {
	const messages = gateway + "/v1/messages"
	inEachInstall(t, limits(`{"name":"l","rpm":0}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for name, r := range map[string]host.Request{
			"a list":       post(messages, "k", `[{"to":"1"}]`),
			"a line each":  post(messages, "k", "{\"to\":1}\n{\"to\":2}\n"),
			"a form":       post(messages, "k", `To=1&Body=hello`),
			"compressed":   post(messages, "k", gzipped(`{"to":"1"}`), "content-encoding", "gzip"),
			"binary":       {URL: messages, Body: "\x00\x00\x00\x00\x01a", Headers: pairs("content-type", "application/x-protobuf")},
			"a CORS check": {Method: "OPTIONS", URL: chatURL},
		} {
			if c := h.Do(r, nil); c.Status != 200 || !reached(c) {
				t.Errorf("%s: status %d", name, c.Status)
			}
		}
	})
}

func TestAPathsModelIsCountedBehindAGateway(t *testing.T) {
	if got := spent(t, "", post(gateway+"/openai/deployments/d/embeddings", "k", `{"input":"hello"}`), usage(70, 0)); got != 70 {
		t.Errorf("cost %d, want 70", got)
	}
}

func TestAnAgentsCallsAreCounted(t *testing.T) {
	const conversations = "https://api.mistral.ai/v1/conversations"
	for url, body := range map[string]string{conversations: `{"agent_id":"a","inputs":[]}`, conversations + "/c1": `{"inputs":"hello"}`} {
		if got := spent(t, "", post(url, "k", body), usage(70, 30)); got != 100 {
			t.Errorf("%s: cost %d, want 100", url, got)
		}
	}
}

func TestAModelMemberAloneMakesNoLLMCall(t *testing.T) {
	const refusal = `{"error":"You have insufficient balance."}`
	long := strings.Repeat("word ", 300_000)
	inEachInstall(t, limits(`{"name":"l","rpm":0,"max_wait":"5s"}`), func(t *testing.T, h *host.Host, _ host.Install) {
		for name, r := range map[string]host.Request{
			"a chat app":           post(gateway+"/v1/messages", "k", `{"to":"1","text":"Hi","model":"Pixel 9"}`),
			"a list of messages":   post(gateway+"/v1/messages", "k", `{"model":"Pixel 9","messages":[{"to":"1","text":"Hi"}]}`),
			"a long message":       post(gateway+"/v1/messages", "k", `{"model":"Pixel 9","text":"`+long+`"}`),
			"a device's details":   post(gateway+"/v1/messages", "k", `{"model":{"make":"Pixel","number":9}}`),
			"a CRM":                post(gateway+"/interactions", "k", `{"customer":7,"model":"Model Y","agent":"Kim","notes":"Called"}`),
			"a survey":             post(gateway+"/responses", "k", `{"model":"nps","answers":[9]}`),
			"a sender with a role": post(gateway+"/v1/messages", "k", `{"sender":{"role":"admin"},"messages":[{"to":"a"}]}`),
			"a task for an agent":  post(gateway+"/interactions", "k", `{"agent":"bob","instructions":"Call back"}`),
		} {
			r.Headers = append(r.Headers, [2]string{"accept-encoding", "br"})
			c := h.Do(r, always(failure(429, refusal, "retry-after", "300")))
			expect(t, c, 429, "retry-after", "300", "x-llmlimit-class", "", "x-should-retry", "")
			if !reached(c) || c.Body != refusal || c.Upstream[0].Headers.Get("accept-encoding") != "br" {
				t.Errorf("%s was limited or rewritten: %.200s", name, c.Body)
			}
		}
	})
}
