package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// call is a kind of exchange to measure.
type call struct {
	name, about      string
	host, path, body string
	// gzip means that the body is compressed.
	gzip   bool
	answer answer
	// keys is how many credentials take turns, if more than one.
	keys int
	// refusedBy is "upstream" or "local" for a call that ends in a 429.
	refusedBy string
	// compared calls are run by default, and by the peers too, which can count them.
	compared bool
}

const (
	openAI, chatPath      = "api.openai.com", "/v1/chat/completions"
	bedrock, conversePath = "bedrock-runtime.us-east-1.amazonaws.com", "/model/amazon.nova-pro-v1:0/converse-stream"
	converseBody          = `{"messages":[{"role":"user","content":[{"text":"Be brief."}]}]}`
	streaming             = `"stream":true,"stream_options":{"include_usage":true},`
	events                = 200
	// everNew is a number of keys that no run exhausts.
	everNew = 1 << 30
	// spentModel has a limit of one call a day.
	spentModel = "spent"
)

var calls = []call{
	compared(chat("small", "a 1 KB request and a JSON answer", request(1000, ""), chatAnswer())),
	compared(chat("large", "a 200 KB request", request(200_000, ""), chatAnswer())),
	compared(chat("stream", "an answer of 200 events, which arrive together", request(1000, streaming), chatStream(events, 0))),
	compared(chat("slow", "the same events, 2 ms apart", request(1000, streaming), chatStream(events, 2*time.Millisecond))),
	compared(refused("refused", "a 429 with new figures, for a new key", 1000)),
	refused("refused-large", "the same for 200 KB", 200_000),
	overLimit("local", "a call over its limit", 1000),
	overLimit("local-large", "the same with 200 KB", 200_000),
	notForLLM("other", "a call that is not for an LLM", 1000),
	notForLLM("other-large", "the same with 200 KB", 200_000),
	fromKeys("fewer-keys", "small, from 10,000 keys", 10_000, 1000),
	fromKeys("keys", "small, from 100,000 keys", 100_000, 1000),
	fromKeys("keys-large", "large, from 100,000 keys", 100_000, 200_000),
	compared(chat("agent", "200 KB of short turns, tool calls and Korean", agentRequest(200_000), chatAnswer())),
	chat("huge", "a 2 MB request", request(2_000_000, ""), chatAnswer()),
	gzipped(chat("gzip-request", "agent, in gzip", agentRequest(200_000), chatAnswer())),
	chat("long", "an answer of 2,000 events", request(1000, streaming), chatStream(10*events, 0)),
	simulated("gzip", "200 events in gzip", openAI, chatPath, request(1000, streaming), events, true),
	simulated("gzip-long", "2,000 events in gzip", openAI, chatPath, strings.Replace(request(1000, streaming), `"max_tokens":200,`, "", 1), 10*events, true),
	simulated("anthropic", "200 of Anthropic's events", "api.anthropic.com", "/v1/messages", request(1000, `"stream":true,`), events, false),
	simulated("gemini", "200 of Gemini's events", "generativelanguage.googleapis.com",
		"/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", `{"contents":[{"parts":[{"text":"Be brief."}]}]}`, events, false),
	simulated("bedrock", "200 of Bedrock's binary events", bedrock, conversePath, converseBody, events, false),
	simulated("bedrock-long", "2,000 of them", bedrock, conversePath, converseBody, 10*events, false),
}

func compared(c call) call {
	c.compared = true
	return c
}

func chat(name, about, body string, a answer) call {
	return call{name: name, about: about, host: openAI, path: chatPath, body: body, answer: a.atOnce()}
}

func fromKeys(name, about string, keys, size int) call {
	c := chat(name, about, request(size, ""), chatAnswer())
	c.keys = keys
	return c
}

func refused(name, about string, size int) call {
	c := chat(name, about, request(size, ""), answer{})
	c.keys, c.refusedBy = everNew, "upstream" // llmlimit would answer a key that it remembers itself
	return c
}

func overLimit(name, about string, size int) call {
	c := chat(name, about, strings.Replace(request(size, ""), "gpt-4o", spentModel, 1), chatAnswer())
	c.refusedBy = "local"
	return c
}

func notForLLM(name, about string, size int) call {
	return call{name: name, about: about, host: "shop.example", path: "/api/orders", body: request(size, ""), answer: plainAnswer()}
}

func gzipped(c call) call {
	c.body, c.gzip = rig.Compress("gzip", c.body), true
	return c
}

// simulated is a call whose answer the simulated provider writes, once.
func simulated(name, about, host, path, body string, count int, compressed bool) call {
	source := provider.New(provider.Config{Gzip: compressed, Shape: provider.Shape{OutputTokens: int64(count), Events: count}})
	r := source.Respond(time.Now(), provider.Request{
		Method: http.MethodPost, Path: path, Body: []byte(body),
		Header: http.Header{"Accept-Encoding": {"gzip"}, "Authorization": {"Bearer sk-bench"}},
	})
	a := answer{header: r.Header, chunks: r.Chunks, tokens: int(r.Record.PromptTokens + r.Record.OutputTokens)}
	return call{name: name, about: about, host: host, path: path, body: body, answer: a.atOnce()}
}

func (c call) status() int {
	if c.refusedBy != "" {
		return http.StatusTooManyRequests
	}
	return http.StatusOK
}

func (c call) headers(key string) rig.Header {
	h := rig.Header{
		"authorization": "Bearer " + key, "x-call": c.name,
		"user-agent": "OpenAI/Python 3.77.0", "x-stainless-retry-count": "0", "accept-encoding": "gzip, deflate",
	}
	if c.gzip {
		h["content-encoding"] = "gzip"
	}
	return h
}

// request returns a conversation of about size bytes, with escapes in its text and the model last.
func request(size int, members string) string {
	const turn = `{"role":"user","content":"Our worker logs \"lease lost\" about once an hour.\nIt renews every ten seconds, and the ` +
		`lease lasts thirty.\nRead the loop below and tell me where a pause could swallow three renewals, then suggest the ` +
		`smallest change that would make the problem visible in a test."},`
	return conversation(strings.Repeat(turn, size/len(turn)), members)
}

// agentRequest has the most strings for its size that real traffic brings.
func agentRequest(size int) string {
	var turns strings.Builder
	for i := 0; turns.Len() < size; i++ {
		fmt.Fprintf(&turns, `{"role":"assistant","content":null,"tool_calls":[{"id":"call_%[1]d","type":"function","function":`+
			`{"name":"read_file","arguments":"{\"path\":\"src/lease_%[1]d.go\",\"lines\":[1,40]}"}}]},{"role":"tool","tool_call_id":"call_%[1]d",`+
			`"content":"%[2]s"},{"role":"user","content":"갱신이 왜 늦어지는지 설명해 주세요."},`,
			i, strings.Repeat(`if err := l.renew(ctx, \"lease\"); err != nil {\n\treturn err\n}\n`, 1+i%7))
	}
	return conversation(turns.String(), "")
}

func conversation(turns, members string) string {
	return `{"messages":[` + turns + `{"role":"user","content":"Be brief."}],` + members + `"max_tokens":200,"model":"gpt-4o"}`
}
