package filter_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func used(h *host.Host) int { return int(h.Metric("llmlimit_used_total", "meter=tokens")) }

// Every answer reports 2,900 tokens of input and 250 of output.
func TestNativeAPIsAreCounted(t *testing.T) {
	const (
		want = 3150

		turns    = `"messages":[{"role":"user","content":"Hi"}]`
		ollama   = `"done":true,"prompt_eval_count":2900,"eval_count":250}`
		openAI   = `{"usage":{"prompt_tokens":2900,"completion_tokens":250}}`
		billed   = `{"billed_units":{"input_tokens":2900,"output_tokens":250}}`
		sglang   = `{"text":"Hi","meta_info":{"finish_reason":{"type":"stop"},"prompt_tokens":1450,"completion_tokens":125,"cached_tokens":0}}`
		gemini   = `{"usageMetadata":{"promptTokenCount":2900,"candidatesTokenCount":250}}`
		sage     = "https://runtime.sagemaker.us-east-1.amazonaws.com/endpoints/llama/"
		vertex   = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/"
		appUsage = `{"output":{"text":"Hi"},"usage":{"models":[{"input_tokens":2000,"output_tokens":200},{"input_tokens":900,"output_tokens":50}]}}`
	)
	stream := events(`{"choices":[{"delta":{"content":"Hi"}}]}`, openAI, "[DONE]")
	h := start(t, limits(`{"name":"l","per":[],"tpd":1000000000}`))
	for name, c := range map[string]struct{ url, request, answer string }{
		"Ollama's chat":      {gateway + "/api/chat", `{"model":"m",` + turns + `}`, `{"message":{"content":"Hi"},"done":false}` + "\n{" + ollama + "\n"},
		"Ollama's generate":  {gateway + "/api/generate", `{"model":"m","prompt":"Hi"}`, `{"response":"Hi",` + ollama},
		"Ollama's embed":     {gateway + "/api/embed", `{"model":"m","input":"Hi"}`, `{"embeddings":[[0.1]],"prompt_eval_count":3150}`},
		"Cohere's chat":      {gateway + "/v2/chat", `{"model":"m",` + turns + `}`, `{"usage":` + billed + `}`},
		"Cohere's stream":    {gateway + "/v2/chat", `{"model":"m",` + turns + `}`, events(`{"type":"message-end","delta":{"usage":` + billed + `}}`)},
		"Cohere's old chat":  {"https://api.cohere.com/v1/chat", `{"message":"Hi"}`, `{"event_type":"stream-end","response":{"text":"Hi","meta":` + billed + `}}`},
		"Cohere's embed":     {gateway + "/v2/embed", `{"model":"m","texts":["Hi"]}`, `{"meta":{"billed_units":{"input_tokens":3150}}}`},
		"vLLM's invocations": {gateway + "/invocations", `{` + turns + `}`, openAI},
		"vLLM's batch":       {gateway + "/v1/chat/completions/batch", `{"messages":[[{"role":"user"}]]}`, openAI},
		"no model":           {gateway + "/v1/completions", `{"prompt":"Hi"}`, openAI},
		"SGLang's batch":     {gateway + "/generate", `{"text":["a","b"],"sampling_params":{}}`, "[" + sglang + "," + sglang + "]"},
		"SGLang's stream": {gateway + "/generate", `{"input_ids":[[1],[2]],"stream":true}`, events(
			`{"text":"H","meta_info":{"finish_reason":null,"prompt_tokens":1450,"completion_tokens":1}}`, sglang, sglang, "[DONE]")},
		"TGI's stream": {gateway + "/generate_stream", `{"inputs":"Hi"}`, events(
			`{"token":{"text":"Hi"},"generated_text":"Hi","details":{"finish_reason":"length","generated_tokens":250,"input_length":2900}}`)},
		"llama.cpp":          {gateway + "/completion", `{"prompt":"Hi","n_predict":9}`, `{"content":"Hi","tokens_evaluated":2900,"tokens_predicted":250}`},
		"SageMaker":          {sage + "invocations", `{` + turns + `}`, openAI},
		"SageMaker's stream": {sage + "invocations-response-stream", `{` + turns + `}`, bedrockEvent("PayloadPart", stream[:70]) + bedrockEvent("PayloadPart", stream[70:])},
		"Databricks":         {"https://a.cloud.databricks.com/serving-endpoints/llama/invocations", `{` + turns + `}`, openAI},
		"decisions":          {gateway + "/v1/decisions", `{"model":"m","input":"Hi","questions":[]}`, openAI},
		"a stored prompt":    {gateway + "/v1/responses", `{"prompt":{"id":"p"}}`, openAI},
		"Gemini's agent":     {gateway + "/v1beta/interactions", `{"agent":"a","input":"Hi"}`, openAI},
		"Vertex's cache":     {vertex + "cachedContents", `{"model":"m","contents":[]}`, `{"name":"c","usageMetadata":{"totalTokenCount":3150}}`},
		"Vertex's endpoint":  {vertex + "endpoints/1:predict", `{"instances":[{"prompt":"Hi"}]}`, openAI},
		"Code Assist":        {"https://cloudcode-pa.googleapis.com/v1internal:generateContent", `{"model":"m","request":{}}`, `{"response":` + gemini + `}`},
		"a conversation":     {gateway + "/v1/conversations", `{"agent_id":"a","inputs":"Hi"}`, openAI},
		"DashScope's app":    {"https://dashscope.aliyuncs.com/api/v1/apps/a/completion", `{"input":{"prompt":"Hi"}}`, appUsage},
		"OpenRouter's image": {"https://openrouter.ai/api/v1/images", `{"model":"m","prompt":"A cat"}`, openAI},
	} {
		for cut := 1; cut < len(c.answer); cut++ {
			before := used(h)
			h.Do(post(c.url, "k", c.request), always(host.Response{Chunked: true, Chunks: []string{c.answer[:cut], c.answer[cut:]}}))
			if got := used(h) - before; got != want {
				t.Errorf("%s, cut at %d: charged %d, want %d", name, cut, got, want)
				break
			}
		}
	}
}

func TestOtherServicesOnNativePathsMeetNoLimit(t *testing.T) {
	const sage = "https://runtime.sagemaker.us-east-1.amazonaws.com/endpoints/churn/invocations"
	for _, pin := range []string{"", `"provider":"openai",`} {
		h := start(t, host.Config{Plugin: `{` + pin + `"limits":[{"name":"l","rpm":0}]}`})
		for name, r := range map[string]host.Request{
			"a QR code":      post(gateway+"/generate", "k", `{"text":"Hi"}`),
			"a report":       post(gateway+"/api/generate", "k", `{"model":"invoice","month":3}`),
			"a support chat": post(gateway+"/api/chat", "k", `{"message":"Hi"}`),
			"a login":        post(gateway+"/v1/sessions", "k", `{"user":"kim","agent":"Firefox"}`),
			"an upload":      post(gateway+"/videos", "k", `{"model":"GoPro","title":"Surf"}`),
			"a card":         post(gateway+"/tokenize", "k", `{"card":"4242"}`),
			"a table":        post(sage, "k", "1,2,3\n"),
			"a tensor":       post(sage, "k", `{"inputs":[[1,2]]}`),
			"a forecast":     post("https://aiplatform.googleapis.com/v1/projects/p/locations/l/endpoints/1:predict", "k", `{"instances":[[1,2]]}`),
		} {
			for range 2 {
				if c := h.Do(r, always(failure(200, `{"id":"1","text":"Done","predictions":[1]}`))); c.Status != 200 {
					t.Errorf("%s%s: status %d", pin, name, c.Status)
				}
			}
		}
		if n := h.Metric("llmlimit_calls_total"); n != 0 {
			t.Errorf("%s%d were counted as calls", pin, n)
		}
	}
}

func TestAnAnswerFromAModelUnmasksAPlainRequest(t *testing.T) {
	plain, answer := `{"text":"Hi"}`, always(failure(200, `{"text":"Hello","meta_info":{"prompt_tokens":900,"completion_tokens":600}}`))
	inEachInstall(t, limits(`{"name":"l","tpm":1000}`), func(t *testing.T, h *host.Host, _ host.Install) {
		before := used(h)
		expect(t, h.Do(post("http://sglang/generate", "k", plain), answer), 200)
		if got := used(h) - before; got != 1500 {
			t.Errorf("charged %d, want 1500", got)
		}
		for range 2 { // on each worker
			expect(t, h.Do(post("http://sglang/generate", "k", plain), answer), 429)
		}
		expect(t, h.Do(post("http://qr/generate", "k", plain), always(failure(200, `{}`))), 200)
	})
}

func TestWhatRunsNothingIsFree(t *testing.T) {
	long := strings.Repeat("word ", 2000)
	for path, body := range map[string]string{
		"/v1/agents":             `{"model":"gpt-5","instructions":"` + long + `"}`,
		"/v1/assistants/a":       `{"model":"gpt-5","instructions":"` + long + `"}`,
		"/v1/threads/t/messages": `{"role":"user","content":"` + long + `"}`,
		"/v1/conversations":      `{"items":[{"role":"user","content":"` + long + `"}]}`,
	} {
		if got := spent(t, "", post("https://api.openai.com"+path, "k", body), failure(200, `{"id":"a"}`)); got != 0 {
			t.Errorf("%s cost %d", path, got)
		}
	}
}

func TestAnUncountedPostHasAMetric(t *testing.T) {
	const openAI = "https://api.openai.com/v1/"
	h := start(t, host.Config{})
	for _, r := range []host.Request{
		post(openAI+"dreams", "k", `{"about":"sheep"}`), post(openAI+"batches", "k", `{}`),
		chat("k"), {URL: openAI + "dreams"}, post(openAI+"files", "k", `{}`), post(gateway+"/dreams", "k", `{}`),
	} {
		h.Do(r, nil)
	}
	h.Do(post(openAI+"typo", "k", `{}`), always(failure(404, `{}`)))
	for endpoint, want := range map[string]int{"unknown": 1, "batches": 1, "chat": 0, "files": 0} {
		if got := int(h.Metric("llmlimit_uncounted_total", "kind="+endpoint)); got != want {
			t.Errorf("%s: %d, want %d", endpoint, got, want)
		}
	}
}

func TestProvidersOwnAccounting(t *testing.T) {
	const bedrock = "https://bedrock-runtime.us-east-1.amazonaws.com/model/"
	for name, c := range map[string]struct {
		request   host.Request
		low, high int
	}{
		"Astra":  {post(bedrock+"global.openai.gpt-6.2-astra/converse", "k", `{}`), 1010, 1010},
		"Fable":  {post(bedrock+"us.anthropic.claude-fable-5-2/converse", "k", `{}`), 1010, 1010},
		"Mantle": {post("https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", "k", prompt("anthropic.claude-opus-4-8", 1, "")), 110, 110},
		"Kimi":   {post("https://api.moonshot.ai/v1/chat/completions", "k", prompt("kimi-k3", 10, `"max_completion_tokens":32000,`)), 32010, 32020},
	} {
		if got := spent(t, `,"count":"provider"`, c.request, usage(10, 100)); got < c.low || got > c.high {
			t.Errorf("%s: cost %d, want %d to %d", name, got, c.low, c.high)
		}
	}
}

func TestMantleHoldsMaxTokensAgainstItsInputLimit(t *testing.T) {
	h := start(t, limits(`{"name":"l","count":"provider","itpm":10000}`))
	r := post("https://bedrock-mantle.us-east-1.api.aws/v1/chat/completions", "k", prompt("m", 10, `"max_tokens":4000,`))
	for range 2 {
		if _, passed := together(h, 5, r, slow(usage(10, 100), time.Second)); passed != 2 {
			t.Errorf("%d passed together, want 2", passed)
		}
	}
}

func TestGooglesPrefixIsNoWayRoundAModelsLimit(t *testing.T) {
	h := start(t, limits(`{"name":"l","match":{"model":"gemini-3-pro"},"rpm":0},{"name":"m","match":{"model":"models/llama"},"rpm":0}`))
	for _, model := range []string{"models/gemini-3-pro", "projects/p/locations/l/publishers/google/models/gemini-3-pro", "models/llama"} {
		expect(t, h.Do(post(gateway+"/v1/chat/completions", "k", prompt(model, 1, "")), nil), 429)
	}
}

func TestCompatibleServersLimitHeaders(t *testing.T) {
	const limit, remaining, window = "x-ratelimit-limit-", "x-ratelimit-remaining-", "x-ratelimit-window-"
	h := start(t, host.Config{Plugin: `{"pacing":false}`})
	for server, c := range map[string]struct{ sent, want []string }{
		"api.together.xyz": {
			[]string{"x-ratelimit-limit", "10", "x-ratelimit-remaining", "9", "x-tokenlimit-limit", "3000", "x-tokenlimit-remaining", "2000"},
			[]string{limit + "requests", "10", window + "requests", "1s", remaining + "tokens", "2000", window + "tokens", "1s"},
		},
		"api.cerebras.ai": {
			[]string{remaining + "requests-day", "14000", remaining + "requests-minute", "0", remaining + "tokens-minute", "60000", remaining + "tokens-day", "70"},
			[]string{remaining + "requests", "0", window + "requests", "", remaining + "tokens", "70", window + "tokens", "24h0m0s"},
		},
		"api.fireworks.ai": {
			[]string{limit + "tokens-prompt", "3600000", limit + "tokens-generated", "36000", remaining + "tokens-generated", "5"},
			[]string{limit + "input-tokens", "3600000", remaining + "output-tokens", "5", window + "output-tokens", ""},
		},
	} {
		expect(t, h.Do(post("https://"+server+"/v1/chat/completions", "k", prompt("m", 1, "")), always(failure(200, `{}`, c.sent...))), 200, c.want...)
	}
}

func TestASpentPlanWaitsForItsReset(t *testing.T) {
	h := start(t, host.Config{})
	refusal := failure(429, `{"error":{"type":"rate_limit_error","message":"Error"}}`, "date", "Fri, 01 Jan 2027 00:00:00 GMT",
		"anthropic-ratelimit-unified-status", "rejected", "anthropic-ratelimit-unified-reset", "1798768800")
	expect(t, h.Do(post(messagesURL, "k", prompt("m", 1, "")), always(refusal)), 429,
		"x-llmlimit-class", "quota", "x-llmlimit-reason", "allowance", "x-llmlimit-wait-ms", "7200000")
}

func TestAPlanWithNoTableOfPathsUsesTheModulesOwn(t *testing.T) {
	text, err := os.ReadFile("../../../cmd/llmlimit/testdata/stored/0.1/llmlimit.json")
	var stored struct{ Policy string }
	if err = errors.Join(err, json.Unmarshal(text, &stored)); err != nil || stored.Policy == "" {
		t.Fatalf("no stored plan: %v", err)
	}
	h := start(t, host.Config{Plugin: `{"policy":"` + stored.Policy + `","hosts":{"sglang":"openai-compatible"},"limits":[{"name":"l","tpd":1000000}]}`})
	for _, url := range []string{"http://sglang/generate", gateway + "/v1/chat/completions/batch", gateway + "/model/m/converse"} {
		before := used(h)
		h.Do(post(url, "k", `{"text":"Hi"}`), always(usage(70, 30)))
		if got := used(h) - before; got != 100 {
			t.Errorf("%s: charged %d, want 100", url, got)
		}
	}
}

func TestAnUnknownPOSTToASharedHostShowsAndPassesUntouched(t *testing.T) {
	const vertex = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/reasoningEngines/1:query"
	config := host.Config{Plugin: `{"hosts":{"eu.openrouter.ai":"none"},"limits":[{"name":"l","rpm":0}]}`}
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		for _, url := range []string{vertex, "https://openrouter.ai/api/v2/new", "https://eu.openrouter.ai/api/v2/new", gateway + "/new"} {
			expect(t, h.Do(post(url, "k", `{"model":"m"}`), always(failure(200, `{}`))), 200)
			expect(t, h.Do(post(url, "k", `{"model":"m"}`), always(failure(429, `{}`))), 429, "x-llmlimit-class", "")
			expect(t, h.Do(get(url, "k"), always(failure(200, `{}`))), 200)
		}
		all := h.Metric("llmlimit_uncounted_total", "kind=unknown")
		if onVertex := h.Metric("llmlimit_uncounted_total", "provider=vertex"); all != 2 || onVertex != 1 {
			t.Errorf("%d are uncounted and %d of those on Vertex, want 2 and 1", all, onVertex)
		}
	})
}

func TestAnAnswerWithOnlyATotalShowsAModel(t *testing.T) {
	rerank := post(gateway+"/v1/rerank", "k", `{"query":"Hi","documents":["a"]}`)
	if got := spent(t, "", rerank, failure(200, `{"id":"r","results":[],"usage":{"total_tokens":1500}}`)); got != 1500 {
		t.Errorf("cost %d, want 1500", got)
	}
}
