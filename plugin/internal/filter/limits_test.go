package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func limits(list string) host.Config {
	return host.Config{Plugin: `{"limits":[` + list + `]}`, Workers: 2, Contention: 0.2}
}

func TestParallelCallsNeverOvershoot(t *testing.T) {
	inEachInstall(t, limits(`{"name":"calls","rpm":50}`), func(t *testing.T, h *host.Host, _ host.Install) {
		calls, passed := together(h, 200, chat("k"), slow(usage(1, 1), 100*time.Millisecond))
		if passed != 50 {
			t.Errorf("%d calls passed, want 50", passed)
		}
		for _, c := range calls {
			if c.Status != 200 && len(c.Upstream) > 0 {
				t.Fatal("the upstream saw a call that needed no body to refuse")
			}
		}
		expect(t, calls[50], 429, "x-llmlimit-class", "throttle", "x-llmlimit-source", "local", "x-llmlimit-reason", "calls:rpm",
			"retry-after-ms", "1200", "x-llmlimit-wait-ms", "1200", "x-ratelimit-remaining-requests", "0")
		expect(t, calls[51], 429, "retry-after-ms", "2400")
		expect(t, h.Do(chat("another"), nil), 200)
	})
	inEachInstall(t, limits(`{"name":"tokens","tpm":10000}`), func(t *testing.T, h *host.Host, install host.Install) {
		calls, passed := together(h, 200, post(chatURL, "k", prompt("m", 10, `"max_tokens":950,`)), slow(usage(10, 950), time.Second))
		if passed != 10 {
			t.Errorf("%d calls passed, want 10", passed)
		}
		for _, c := range calls {
			if c.Status != 200 && (reached(c) || install == host.Flag && len(c.Upstream) > 0) {
				t.Fatal("a refused call went upstream")
			}
		}
	})
}

func TestNestedLimitsAreAllOrNothing(t *testing.T) {
	h := start(t, limits(`{"name":"all","per":[],"rpm":10},{"name":"each","rpm":3}`))
	for key, want := range []int{3, 3, 3, 1} {
		if _, passed := together(h, 20, chat(fmt.Sprint("key-", key)), nil); passed != want {
			t.Errorf("key %d passed %d calls, want %d", key, passed, want)
		}
	}
	h.Advance(12 * time.Second)
	if _, passed := together(h, 20, chat("key-3"), nil); passed != 2 {
		t.Errorf("the last key then passed %d calls, want 2", passed)
	}
}

// spent returns what one call costs under a limit on tokens, as the next call's headers show it.
func spent(t *testing.T, limit string, r host.Request, answer host.Response) int {
	t.Helper()
	h := start(t, limits(`{"name":"l","per":[],"tpd":1000000`+limit+`}`))
	h.Do(r, always(answer))
	return 1000000 - number(t, h.Do(host.Request{URL: "https://api.openai.com/v1/models"}, nil), "x-ratelimit-remaining-tokens")
}

func TestWhatACallCosts(t *testing.T) {
	const (
		provider = `,"count":"provider"`
		cached   = `{"usage":{"input_tokens":100,"cache_creation_input_tokens":20,"cache_read_input_tokens":5000,"output_tokens":3}}`
		thinking = `{"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":20,"thoughtsTokenCount":3,"totalTokenCount":123}}`
		converse = `{"usage":{"inputTokens":1000,"outputTokens":100,"cacheReadInputTokens":7000,"totalTokens":8100}}`
		grok     = `{"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":123,"prompt_tokens_details":{"cached_tokens":90},"completion_tokens_details":{"reasoning_tokens":3}}}`
		bedrock  = "https://bedrock-runtime.us-east-1.amazonaws.com/model/"
		gemini   = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:"
	)
	small, capped := prompt("claude-sonnet-4-5", 10, ""), prompt("gpt-4o", 10, `"max_tokens":4000,`)
	for name, test := range map[string]struct {
		limit, url, body string
		answer           host.Response
		want             int
	}{
		"usage":                    {"", chatURL, capped, usage(12, 50), 62},
		"usage without cache":      {"", messagesURL, small, failure(200, cached), 123},
		"total":                    {`,"count":"total"`, messagesURL, small, failure(200, cached), 5123},
		"usage with reasoning":     {"", gemini + "generateContent", "{}", failure(200, thinking), 123},
		"OpenAI keeps max_tokens":  {provider, chatURL, capped, usage(12, 50), 4000},
		"Anthropic's free reads":   {provider, messagesURL, small, failure(200, cached), 123},
		"Haiku 3.5 counts reads":   {provider, messagesURL, prompt("claude-3-5-haiku-latest", 10, ""), failure(200, cached), 5123},
		"Gemini counts input":      {provider, gemini + "generateContent", "{}", failure(200, thinking), 100},
		"xAI counts everything":    {provider, "https://api.x.ai/v1/chat/completions", small, failure(200, grok), 123},
		"Bedrock burndown of 5":    {provider, bedrock + "us.anthropic.claude-3-7-sonnet-20250219-v1%3A0/converse", "{}", failure(200, converse), 1500},
		"Bedrock burndown of 1":    {provider, bedrock + "amazon.nova-pro-v1:0/converse", "{}", failure(200, converse), 1100},
		"counting tokens is free":  {"", messagesURL + "/count_tokens", small, failure(200, `{"input_tokens":12}`), 0},
		"a refusal is refunded":    {provider, chatURL, capped, throttle("1ms"), 0},
		"an error is refunded":     {"", chatURL, capped, failure(400, `{"error":{"message":"No."}}`), 0},
		"so is a refusal in a 200": {"", "https://api.minimax.io/v1/text/chatcompletion_v2", capped, failure(200, `{"base_resp":{"status_code":1002,"status_msg":"rate limit"}}`), 0},
	} {
		t.Run(name, func(t *testing.T) {
			if got := spent(t, test.limit, post(test.url, "k", test.body), test.answer); got != test.want {
				t.Errorf("cost %d, want %d", got, test.want)
			}
		})
	}
}

func TestAStreamWithoutUsageIsEstimated(t *testing.T) {
	events := host.Split(strings.Repeat("data: {\"choices\":[{\"delta\":{\"content\":\" word\"}}]}\n\n", 400), 100)
	stream := host.Response{Headers: pairs("content-type", "text/event-stream"), Chunks: events, Chunked: true}
	cut := stream
	cut.Abort = true
	for _, answer := range []host.Response{stream, cut} {
		if got := spent(t, "", post(chatURL, "k", prompt("m", 400, `"stream":true,"max_tokens":9000,`)), answer); got < 600 || got > 1000 {
			t.Errorf("400 tokens in and 400 out cost %d", got)
		}
	}
}

func TestProvidersWorkedExamples(t *testing.T) {
	claude := func(input, cached, output int) host.Upstream {
		return always(failure(200, fmt.Sprintf(`{"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":%d}}`, input-cached, cached, output)))
	}
	for name, test := range map[string]struct {
		meter    string
		tokens   int
		upstream host.Upstream
		want     int
	}{
		"2M ITPM, 80% cached, carries 10M": {`"itpm":2000000`, 20000, claude(20000, 16000, 1), 500},
		"500k ITPM":                        {`"itpm":500000`, 6000, claude(6000, 0, 1), 83},
		"500k ITPM with 5,000 cached":      {`"itpm":500000`, 6000, claude(6000, 5000, 1), 500},
		"80k OTPM":                         {`"otpm":80000`, 6000, claude(6000, 5000, 800), 100},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, limits(`{"name":"l","count":"provider",`+test.meter+`}`))
			r := post(messagesURL, "k", prompt("claude-sonnet-4-5", test.tokens, `"max_tokens":64000,`))
			untilRefused(t, h, r, test.upstream)
			passed := 0
			for range 60 {
				h.Advance(time.Second)
				passed += untilRefused(t, h, r, test.upstream)
			}
			if passed < test.want || passed > test.want+1 {
				t.Errorf("%d calls passed in a minute, want %d", passed, test.want)
			}
		})
	}
	h := start(t, limits(`{"name":"l","count":"provider","rpm":120}`))
	if _, passed := together(h, 40, post("https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", "k", prompt("qwen", 1, "")), nil); passed != 2 {
		t.Errorf("120 rpm enforced per second passed %d of 40 at once, want 2", passed)
	}
}

func TestOtherUnits(t *testing.T) {
	h := start(t, limits(`{"name":"l","meters":[{"unit":"images","limit":10,"window":"1h"},{"unit":"pages","limit":100,"window":"month"},{"unit":"audio_seconds","limit":60,"window":"1h"}]}`))
	for want, test := range map[int]struct{ url, body, answer string }{
		2: {"https://api.openai.com/v1/images/generations", `{"model":"m","prompt":"a cat","n":4}`, `{"data":[{},{},{},{}]}`},
		4: {"https://api.mistral.ai/v1/ocr", `{"model":"m"}`, `{"usage_info":{"pages_processed":30}}`},
		3: {"https://api.openai.com/v1/audio/transcriptions", `{"model":"m"}`, `{"usage":{"type":"duration","seconds":25}}`},
	} {
		if got := untilRefused(t, h, post(test.url, "k", test.body), always(failure(200, test.answer))); got != want {
			t.Errorf("%s: %d calls passed, want %d", test.url, got, want)
		}
	}
	expect(t, h.Do(chat("k"), nil), 200)
}

func TestSizeAloneNeverLocksOut(t *testing.T) {
	large := post(chatURL, "k", prompt("m", 5000, `"max_tokens":2000,`))
	h := start(t, limits(`{"name":"l","tpm":1000}`))
	expect(t, h.Do(large, always(usage(1<<60, -5))), 200)
	h.Advance(11 * time.Minute)
	expect(t, h.Do(large, always(usage(-900, -900))), 200)
	h = start(t, limits(`{"name":"l","tpm":1000,"count":"provider"}`))
	expect(t, h.Do(large, nil), 429, "x-llmlimit-class", "oversize", "x-should-retry", "false")
	expect(t, h.Do(post(chatURL, "k", prompt("m", 5000, "")), nil), 200)
	expect(t, start(t, limits(`{"name":"l","rpm":0}`)).Do(chat("k"), nil), 429, "x-llmlimit-class", "quota", "x-should-retry", "false")
}

func TestNoWayRound(t *testing.T) {
	const body = `{"model":"dear","messages":[]}`
	zipped, chunked := post(chatURL, "k", gzipped(body), "content-encoding", "gzip"), post(chatURL, "k", body)
	chunked.Chunked = true
	config := limits(`{"name":"l","match":{"model":"dear"},"per":["key","header:x-team"],"rpd":1}`)
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		expect(t, h.Do(post(chatURL, "k", body), nil), 200)
		expect(t, h.Do(post(chatURL, "k", `{"model":"cheap"}`), nil), 200)
		for name, r := range map[string]host.Request{
			"repeated":     post(chatURL, "k", `{"model":"dear","model":"cheap"}`),
			"escaped":      post(chatURL, "k", `{"\u006dodel":"D\u0045AR"}`),
			"not JSON":     post(chatURL, "k", `model=dear`),
			"deep":         post(chatURL, "k", `{"a":`+strings.Repeat("[", 50000)+strings.Repeat("]", 50000)+`,"model":"dear"}`),
			"compressed":   zipped,
			"brotli":       post(chatURL, "k", "\x0b\x02\x80", "content-encoding", "br"),
			"no length":    chunked,
			"as gRPC":      post(chatURL, "k", body, "content-type", "application/grpc"),
			"odd path":     post("https://API.openai.com:443//v1/chat/%63ompletions/", "k", body),
			"key respelt":  {URL: chatURL, Body: body, Headers: pairs("authorization", "bearer  k")},
			"key moved":    {URL: messagesURL, Body: body, Headers: pairs("x-api-key", "k")},
			"key in query": {URL: "https://generativelanguage.googleapis.com/v1beta/models/dear:generateContent?key=%6b", Body: "{}"},
		} {
			if c := h.Do(r, nil); c.Status != 429 || reached(c) {
				t.Errorf("%s: status %d, reached the upstream: %v", name, c.Status, reached(c))
			}
		}
	})
}

func TestSlotsAreNeverLeaked(t *testing.T) {
	stream := host.Response{Headers: pairs("content-type", "text/event-stream"), Chunks: []string{"data: {}\n\n", "data: {}\n\n"}, Gap: 20 * time.Millisecond, Chunked: true}
	config := limits(`{"name":"l","concurrency":3}`)
	config.OnFailure = host.FailOpen
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		for i := range 1000 {
			r, answer := chat("k"), stream
			r.Abort, answer.Abort, r.Timeout = i%4 == 0, i%4 == 1, time.Duration(1+i%50)*time.Millisecond
			r.Chunked, answer.Delay = r.Abort, time.Duration(i%3)*10*time.Millisecond
			h.Do(r, always(answer))
		}
		if _, passed := together(h, 5, chat("k"), slow(usage(1, 1), time.Minute)); passed != 3 {
			t.Errorf("%d calls ran at once, want 3", passed)
		}
		onWorker := func(n int) host.Request {
			r := chat("k")
			r.Worker = n
			return r
		}
		for range 3 {
			h.Start(onWorker(1), slow(usage(1, 1), 10*time.Minute))
		}
		h.Advance(time.Minute)
		expect(t, h.Do(onWorker(2), nil), 429, "x-llmlimit-reason", "l:concurrency")
		h.KillWorker(1)
		h.Advance(16 * time.Second)
		expect(t, h.Do(onWorker(2), nil), 200)
	})
}

func TestShadow(t *testing.T) {
	answer := failure(429, quotaBody, "retry-after", "2", "anthropic-ratelimit-requests-limit", "5")
	inEachInstall(t, host.Config{Plugin: `{"shadow":true,"errors":"openai","limits":[{"name":"l","rpm":2,"max_wait":"10s"}]}`}, func(t *testing.T, h *host.Host, _ host.Install) {
		if calls, passed := together(h, 5, chat("k"), nil); passed != 5 || calls[4].Took != 0 || calls[4].Headers.Get("x-ratelimit-limit-requests") != "" {
			t.Errorf("%d passed, the last after %v with %v", passed, calls[4].Took, calls[4].Headers)
		}
		if n := h.Metric("llmlimit_refusals_total", "source=shadow"); n != 3 {
			t.Errorf("%d would have been refused, want 3", n)
		}
		for range 2 {
			if c := h.Do(chat("spent"), always(answer)); !reached(c) || c.Body != quotaBody || len(c.Headers) != len(answer.Headers)+1 {
				t.Errorf("the response became %v %q", c.Headers, c.Body)
			}
		}
	})
}

func TestUseSurvivesReloads(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpd":10,"shadow":true},{"name":"real","rpd":100}`))
	if _, passed := together(h, 12, chat("k"), nil); passed != 12 {
		t.Errorf("%d of 12 passed a limit in shadow", passed)
	}
	if err := h.Reload(`{"capacity":500000,"limits":[{"name":"new","rpd":100},{"name":"l","rpd":15,"tpm":100000}]}`); err != nil {
		t.Fatal(err)
	}
	if passed := untilRefused(t, h, chat("k"), nil); passed != 5 {
		t.Errorf("%d passed after the reload, want 5", passed)
	}
}

func TestLargeBodiesUnderASmallBuffer(t *testing.T) {
	config := limits(`{"name":"l","match":{"model":"last"},"tpd":100000000}`)
	config.BufferLimit = 32 << 10
	request := post("https://api.openai.com/v1/embeddings", "k", "")
	request.Chunks = host.Split(prompt("last", 4<<20, ""), 16<<10)
	answer := host.Response{Chunks: host.Split(`{"data":[`+strings.Repeat("0.12345678,", 5<<20)+`0],"usage":{"prompt_tokens":4200000,"total_tokens":4200000}}`, 60<<10)}
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		c := h.Do(request, always(answer))
		expect(t, c, 200)
		if c.Body != strings.Join(answer.Chunks, "") || c.Upstream[0].Body != strings.Join(request.Chunks, "") {
			t.Error("a body changed")
		}
		if used := h.Metric("llmlimit_used_total", "meter=tokens"); used != 4200000 || h.Memory() > 32<<20 {
			t.Errorf("counted %d tokens in %d MiB", used, h.Memory()>>20)
		}
	})
}
