package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// monthly refills by one token in 26 seconds, so that charges can be read off exactly.
const monthly = `{"limits":[{"name":"monthly","match":{"model":"counted"},"meters":[{"unit":"tokens","limit":100000,"window":"month"}]}]}`

// charged returns the tokens that a key has spent, by comparing it with a fresh key.
func charged(t *testing.T, p *rig.Proxy, key string) int {
	t.Helper()
	remaining := func(key string) int {
		return number(t, p.Do(rig.Request{Key: key, Body: chat("counted", "Hello", 16)}), "x-ratelimit-remaining-tokens")
	}
	p.AwaitActive(0)
	return remaining(key+"-fresh") - remaining(key)
}

func TestUsageIsExactInEveryShape(t *testing.T) {
	const (
		prompt   = `"a prompt of some few words"`
		messages = `"messages":[{"role":"user","content":` + prompt + `}]`
		contents = `{"contents":[{"parts":[{"text":` + prompt + `}]}]}`
		converse = `{"messages":[{"role":"user","content":[{"text":` + prompt + `}]}]}`
		openAI   = "api.openai.com"
		gemini   = "generativelanguage.googleapis.com"
		bedrock  = "bedrock-runtime.us-east-1.amazonaws.com"
	)
	body := func(members string) string { return "{" + members + `,"model":"counted"}` }
	shapes := map[string]rig.Request{
		"chat":             {Host: openAI, Body: body(messages)},
		"chat stream":      {Host: openAI, Body: body(messages + `,"stream":true,"stream_options":{"include_usage":true}`)},
		"responses":        {Host: openAI, Path: "/v1/responses", Body: body(`"input":` + prompt)},
		"responses stream": {Host: openAI, Path: "/v1/responses", Body: body(`"stream":true,"input":` + prompt)},
		"embeddings":       {Host: openAI, Path: "/v1/embeddings", Body: body(`"input":` + prompt)},
		"groq stream":      {Host: "api.groq.com", Path: "/openai/v1/chat/completions", Body: body(messages + `,"stream":true`)},
		"messages":         {Host: "api.anthropic.com", Path: "/v1/messages", Body: body(messages + `,"max_tokens":2000`)},
		"messages stream":  {Host: "api.anthropic.com", Path: "/v1/messages", Body: body(messages + `,"max_tokens":2000,"stream":true`)},
		"gemini":           {Host: gemini, Path: "/v1beta/models/counted:generateContent", Body: contents},
		"gemini stream":    {Host: gemini, Path: "/v1beta/models/counted:streamGenerateContent?alt=sse", Body: contents},
		"converse":         {Host: bedrock, Path: "/model/counted/converse", Body: converse},
		"converse stream":  {Host: bedrock, Path: "/model/counted/converse-stream", Body: converse},
	}
	each(t, envoys, func(t *testing.T, target rig.Target) {
		upstream := provider.New(provider.Config{Gzip: true, Shape: provider.Shape{OutputTokens: 777, Cached: 0.5, Events: 40}})
		p := rig.Start(t, rig.Setup{Target: target, Config: monthly, Upstream: upstream})
		for name, request := range shapes {
			for _, encoding := range []string{"", "gzip"} {
				t.Run(name+" "+encoding, func(t *testing.T) {
					request.Key, request.Header = fmt.Sprint("sk-", keys.Add(1)), rig.Header{"accept-encoding": encoding}
					want(t, p.Do(request), http.StatusOK, rig.Header{"content-encoding": encoding})
					records := upstream.Records()
					r := records[len(records)-1]
					used := int(r.PromptTokens - r.CachedTokens + r.OutputTokens)
					if request.Path == "/v1/embeddings" { // which has no cache
						used = int(r.PromptTokens)
					}
					if got := charged(t, p, request.Key); got != used {
						t.Errorf("charged %d tokens, want %d", got, used)
					}
				})
			}
		}
	})
}

func TestHugeBodiesPassASmallBufferAndAreCounted(t *testing.T) {
	const used = 54321
	request := chat("counted", strings.Repeat("many words ", 20<<20/11), 16)
	answer := fmt.Sprintf(`{"data":[{"embedding":[%s1]}],"usage":{"prompt_tokens":%d,"total_tokens":%[2]d}}`, strings.Repeat("-0.0123456,", 50<<20/11), used)
	upstream := script{"": unlimited(), "huge": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != request {
			http.Error(w, fmt.Sprintf("the request has changed: %d bytes for %d", len(body), len(request)), http.StatusBadRequest)
			return
		}
		canned{http.StatusOK, nil, answer}.ServeHTTP(w, r)
	})}
	each(t, envoys, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Config: monthly, Upstream: upstream, BufferLimit: smallBuffer})
		for _, http2 := range protocols {
			call := scripted("huge", http2)
			call.Body = request
			got := p.Do(call)
			wantOK(t, got)
			wantBody(t, got, answer)
			// A slow transfer leaves time for a few tokens of refill.
			if got := charged(t, p, call.Key); got > used || got < used-5 {
				t.Errorf("http2=%t: charged %d tokens, want %d", http2, got, used)
			}
		}
	})
}

func TestWorkOutOfSightIsCharged(t *testing.T) {
	upstream := script{
		"":        unlimited(),
		"receipt": canned{http.StatusOK, nil, `{"id":"resp_1","status":"queued","usage":null}`},
		"result":  canned{http.StatusOK, nil, `{"id":"resp_1","status":"completed","usage":{"input_tokens":10,"output_tokens":700}}`},
		"sglang":  canned{http.StatusOK, nil, `{"text":"Hello","meta_info":{"prompt_tokens":900,"completion_tokens":600}}`},
	}
	each(t, envoys, func(t *testing.T, target rig.Target) {
		p := rig.Start(t, rig.Setup{Target: target, Config: monthly, Upstream: upstream})
		send := func(key, answer, method, path, body string) {
			wantOK(t, p.Do(rig.Request{Key: key, Header: rig.Header{"x-case": answer}, Host: "llm.internal", Method: method, Path: path, Body: body}))
		}
		wantCharge := func(key string, low, high int) {
			t.Helper()
			if got := charged(t, p, key); got < low || got > high {
				t.Errorf("%s was charged %d tokens, want %d to %d", key, got, low, high)
			}
		}
		const background = `{"model":"counted","input":"Hi","background":true,"max_output_tokens":8000}`
		send("sk-unfetched", "receipt", "POST", "/v1/responses", background)
		wantCharge("sk-unfetched", 7995, 8005)

		send("sk-fetched", "receipt", "POST", "/v1/responses", background)
		for range 3 {
			send("sk-fetched", "result", "GET", "/v1/responses/resp_1", "")
		}
		wantCharge("sk-fetched", 705, 710)

		for _, key := range []string{"sk-first", "sk-second"} {
			send(key, "sglang", "POST", "/generate", `{"model":"counted","text":"Hi"}`)
			wantCharge(key, 1495, 1500)
		}
	})
}
