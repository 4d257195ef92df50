package filter_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/host"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestAQuotaStopsRetries(t *testing.T) {
	plain := failure(429, quotaBody, "retry-after", "3", "set-cookie", "a", "set-cookie", "b")
	split, trailed, zipped := plain, plain, failure(429, gzipped(quotaBody), "content-encoding", "gzip", "set-cookie", "a", "set-cookie", "b")
	split.Body, split.Chunks, split.Gap, split.Chunked = "", host.Split(quotaBody, 7), time.Millisecond, true
	trailed.Chunked, trailed.Trailers = true, pairs("x-end", "1")
	inEachInstall(t, host.Config{Workers: 2}, func(t *testing.T, h *host.Host, install host.Install) {
		for i, answer := range []host.Response{plain, split, trailed, zipped} {
			request := sdkTry(chat(fmt.Sprint("key-", i)), 0)
			request.HTTP2 = answer.Trailers != nil
			c := h.Do(request, always(answer))
			if want := answer.Body + strings.Join(answer.Chunks, ""); c.Body != want {
				t.Errorf("answer %d: body %q, want %q", i, c.Body, want)
			}
			source := "upstream"
			if install == host.Single {
				expect(t, c, 429, "x-llmlimit-class", "throttle", "x-should-retry", "true", "set-cookie", "a,b")
				h.Advance(time.Duration(number(t, c, "retry-after-ms")) * time.Millisecond)
				c, source = h.Do(sdkTry(chat(fmt.Sprint("key-", i)), 1), nil), "local"
				if reached(c) {
					t.Errorf("answer %d: the retry reached the provider", i)
				}
			} else {
				expect(t, c, 429, "set-cookie", "a,b")
			}
			expect(t, c, 429, "x-llmlimit-class", "quota", "x-llmlimit-source", source, "x-should-retry", "false", "retry-after", "", "retry-after-ms", "")
		}
	})
}

func TestAnOversizeRequestStopsOnlyItself(t *testing.T) {
	oversize := always(failure(429, `{"error":{"message":"Request too large for gpt-4o on tokens per min (TPM): Limit 100, Requested 500.","code":"rate_limit_exceeded"}}`))
	inEachInstall(t, host.Config{}, func(t *testing.T, h *host.Host, _ host.Install) {
		large := post(chatURL, "k", prompt("gpt-4o", 500, ""))
		h.Do(sdkTry(large, 0), oversize)
		expect(t, h.Do(sdkTry(large, 1), oversize), 429, "x-llmlimit-class", "oversize", "x-llmlimit-source", "local", "x-should-retry", "false")
		if c := h.Do(chat("k"), nil); c.Status != 200 || c.Took != 0 {
			t.Errorf("a small call got %d after %v", c.Status, c.Took)
		}
	})
}

func TestHintsByClient(t *testing.T) {
	h := start(t, host.Config{})
	for i, test := range []struct {
		agent, attempt, wait        string
		retry, ms, seconds, wholeMs string
	}{
		{"curl/8", "", "644ms", "true", "644", "1", "644"},
		{"curl/8", "", "90s", "true", "90000", "90", "90000"},
		{"curl/8", "", "4m", "true", "240000", "240", "240000"},
		{"mistral-client-typescript/2.7.0", "", "4m", "true", "240000", "240", "240000"},
		{"OpenAI/Python 2.51.0", "0", "4m", "false", "", "", "240000"},
		{"OpenAI/Python 2.51.0", "0", "60s", "true", "60000", "60", "60000"},
		{"OpenAI/Python 2.51.0", "0", "110s", "true", "60000", "60", "110000"},
		{"OpenAI/Python 2.51.0", "1", "110s", "false", "", "", "110000"},
		{"OpenAI/Python 3.77.0", "0", "110s", "true", "110000", "110", "110000"},
		{"OpenAI/Python 3.77.0", "5", "2s", "true", "2000", "2", "2000"},
		{"Anthropic/Python 2.25.0", "0", "4m", "true", "240000", "240", "240000"},
		{"OpenAI/Go 3.60.0", "0", "12s", "true", "8000", "8", "12000"},
	} {
		c := h.Do(chat(fmt.Sprint("key-", i), "user-agent", test.agent, "x-stainless-retry-count", test.attempt), always(throttle(test.wait)))
		t.Run(test.agent+" "+test.wait, func(t *testing.T) {
			expect(t, c, 429, "x-llmlimit-class", "throttle", "x-should-retry", test.retry,
				"retry-after-ms", test.ms, "retry-after", test.seconds, "x-llmlimit-wait-ms", test.wholeMs, "x-amz-retry-after", "")
		})
	}
	bedrock := post("https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse", "k", `{}`, "user-agent", "Boto3/1.45.11 md/Botocore#1.45.11")
	expect(t, h.Do(bedrock, always(throttle("2s"))), 429, "x-amz-retry-after", "2000")
}

func TestBackoffGrowsAndIsJittered(t *testing.T) {
	h := start(t, host.Config{})
	var waits [2][]int
	for i := range 40 {
		c := h.Do(chat(fmt.Sprint("key-", i), "user-agent", "OpenAI/Python 3.77.0", "x-stainless-retry-count", fmt.Sprint(i%2)), always(failure(503, "")))
		expect(t, c, 503, "x-llmlimit-class", "overload", "x-llmlimit-wait-ms", "")
		waits[i%2] = append(waits[i%2], number(t, c, "retry-after-ms"))
	}
	if slices.Max(waits[0]) >= slices.Min(waits[1]) || slices.Max(waits[0])-slices.Min(waits[0]) < 100 {
		t.Errorf("first tries wait %v and second tries %v", waits[0], waits[1])
	}
}

func TestARetryOnTimeIsNotHeld(t *testing.T) {
	answer := throttle("1.5s")
	answer.Headers = append(answer.Headers, pairs("x-ratelimit-limit-requests", "3", "x-ratelimit-remaining-requests", "0", "x-ratelimit-reset-requests", "1m0s")...)
	for _, answer := range []host.Response{answer, throttle("1.5s")} {
		h := start(t, host.Config{})
		for attempt := range 3 {
			c := h.Do(chat("k", "user-agent", "OpenAI/Python 3.77.0", "x-stainless-retry-count", fmt.Sprint(attempt)), always(answer))
			expect(t, c, 429, "x-llmlimit-source", "upstream", "retry-after-ms", "1500")
			near(t, "the hold", c.Took, 0, 0)
			h.Advance(1500 * time.Millisecond)
		}
	}
}

func TestAnUnreadableErrorFallsBackAndArrivesWhole(t *testing.T) {
	huge := `{"error":{"code":"insufficient_quota","message":"` + strings.Repeat("x", 3<<20) + `"}}`
	answers := map[string]host.Response{
		"malformed": {Body: quotaBody[:60]},
		"bad gzip":  {Body: gzipped(quotaBody)[:40], Headers: pairs("content-encoding", "gzip")},
		"bomb":      {Body: gzipped(huge), Headers: pairs("content-encoding", "gzip")},
		"huge":      {Chunks: host.Split(huge, 9000)},
		"one chunk": {Body: huge},
		"slow":      {Chunks: host.Split(quotaBody, 30), Gap: 2 * time.Second},
	}
	inEachInstall(t, host.Config{BufferLimit: 32 << 10}, func(t *testing.T, h *host.Host, _ host.Install) {
		for name, answer := range answers {
			answer.Status, answer.Headers = 429, append(pairs("retry-after", "4"), answer.Headers...)
			c := h.Do(chat(name), always(answer))
			expect(t, c, 429, "x-llmlimit-class", "throttle", "retry-after-ms", "4000")
			if c.Body != answer.Body+strings.Join(answer.Chunks, "") || c.HeadersAt > 1100*time.Millisecond {
				t.Errorf("%s: %d bytes of body, headers after %v", name, len(c.Body), c.HeadersAt)
			}
		}
		if c := h.Do(chat("cut"), always(host.Response{Status: 429, Body: quotaBody[:40], Chunked: true, Abort: true})); c.Status == 200 || c.Took > time.Second {
			t.Errorf("a cut-off error ended with %d after %v", c.Status, c.Took)
		}
	})
}

func TestAnErrorBeforeTheInstallIsKnown(t *testing.T) {
	for install, class := range map[host.Install]string{host.Flag: "quota", host.Single: "throttle"} {
		c := start(t, host.Config{Install: install}).Do(host.Request{URL: "https://api.openai.com/v1/models"}, always(failure(429, quotaBody)))
		expect(t, c, 429, "x-llmlimit-class", class)
		near(t, "the delay", c.Took, 0, 60*time.Millisecond)
	}
}

func TestAReaderWithoutItsHolderBreaksNothing(t *testing.T) {
	h := start(t, host.Config{Install: host.Single, Plugin: `{"role":"reader"}`})
	c := h.Do(chat("k"), always(host.Response{Status: 429, Chunks: host.Split(quotaBody, 20), Chunked: true}))
	expect(t, c, 429, "x-llmlimit-class", "throttle")
	if c.Body != quotaBody {
		t.Errorf("body %q", c.Body)
	}
	h = start(t, host.Config{Install: host.Single, Plugin: `{"role":"holder"}`})
	c = h.Do(chat("k"), always(failure(429, quotaBody)))
	expect(t, c, 429, "x-llmlimit-class", "")
	near(t, "a lone holder's delay", c.Took, 0, 0)
}

func TestErrorsInOpenAIsEnvelope(t *testing.T) {
	const body = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`
	inEachInstall(t, host.Config{Plugin: `{"errors":"openai"}`}, func(t *testing.T, h *host.Host, _ host.Install) {
		for key, answer := range map[string]host.Response{"plain": failure(529, body), "gzip": failure(529, gzipped(body), "content-encoding", "gzip")} {
			c := h.Do(post(messagesURL, key, prompt("claude", 1, "")), always(answer))
			expect(t, c, 529, "x-llmlimit-class", "overload")
			got := c.Body
			if c.Headers.Get("content-encoding") == "gzip" {
				r, err := gzip.NewReader(strings.NewReader(got))
				if err != nil {
					t.Fatal(err)
				}
				text, _ := io.ReadAll(r)
				got = string(text)
			}
			if !gjson.Valid(got) || gjson.Get(got, "type").Exists() || gjson.Get(got, "error.message").Str != "Overloaded" {
				t.Errorf("%s: body %q", key, got)
			}
		}
		const wrong = `{"detail":"Invalid API Key"}`
		if c := h.Do(chat("k"), always(failure(401, wrong))); c.Body != wrong || c.Err != nil {
			t.Errorf("an error that is no refusal became %q, %v", c.Body, c.Err)
		}
	})
}

func TestOtherTrafficPassesUntouched(t *testing.T) {
	answer := failure(429, quotaBody, "retry-after", "0", "x-ratelimit-limit", "5", "x-ratelimit-reset-tokens", "3")
	inEachInstall(t, host.Config{Plugin: `{"limits":[{"name":"none","rpm":0}],"retry":{"attempts":2}}`}, func(t *testing.T, h *host.Host, _ host.Install) {
		for _, r := range []host.Request{
			post("http://shop.example/api/orders", "k", `{"model":"T"}`, "accept-encoding", "br"),
			post("http://sms.example/v1/messages", "k", `{"to":"1","text":"hello"}`, "accept-encoding", "br"),
			{URL: "http://shop.example/v1/models"},
			{URL: "https://api.openai.com/v1/other", Headers: pairs("upgrade", "websocket")},
			{URL: "https://api.x.ai/xai_api.Models/ListLanguageModels", Body: "\x00\x00\x00\x00\x00", Headers: pairs("content-type", "application/grpc"), HTTP2: true},
		} {
			c := h.Do(r, always(answer))
			extra := func(h [2]string) bool { return h[0] == "content-length" || h[0][0] == ':' }
			if !reached(c) || c.Took != 0 || c.Body != quotaBody || c.Upstream[0].Body != r.Body ||
				!slices.Equal(slices.DeleteFunc(c.Headers, extra), answer.Headers) ||
				!slices.Equal(slices.DeleteFunc(c.Upstream[0].Headers, extra), r.Headers) {
				t.Errorf("%s: took %v; the client saw %v %q", r.URL, c.Took, c.Headers, c.Body)
			}
		}
	})
}

func TestLimitHeadersHaveOneSpelling(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"limits":[{"name":"ours","match":{"provider":"openai"},"rpm":10,"tpm":90000}]}`})
	reset := h.Now().Add(3 * time.Second).Format(time.RFC3339)
	expect(t, h.Do(post(messagesURL, "k", prompt("claude", 1, "")), always(failure(200, "{}", "retry-after", "41",
		"anthropic-ratelimit-input-tokens-limit", "50000", "anthropic-ratelimit-input-tokens-remaining", "47000", "anthropic-ratelimit-input-tokens-reset", reset))),
		200, "x-ratelimit-limit-input-tokens", "50000", "x-ratelimit-remaining-input-tokens", "47000", "x-ratelimit-reset-input-tokens", "3s",
		"x-ratelimit-limit-requests", "", "x-llmlimit-class", "", "retry-after", "41", "anthropic-ratelimit-input-tokens-limit", "50000")
	expect(t, h.Do(chat("k"), always(failure(200, "{}",
		"x-ratelimit-limit-requests", "500", "x-ratelimit-remaining-requests", "499", "x-ratelimit-reset-requests", "120ms",
		"x-ratelimit-limit-tokens", "3000", "x-ratelimit-remaining-tokens", "2000", "x-ratelimit-reset-tokens", "20s"))),
		200, "x-ratelimit-limit-requests", "10", "x-ratelimit-remaining-requests", "9", "x-ratelimit-reset-requests", "6s",
		"x-ratelimit-limit-tokens", "3000", "x-ratelimit-remaining-tokens", "2000")
}

func TestAcceptEncodingIsNarrowedUnlessSigned(t *testing.T) {
	h := start(t, host.Config{})
	if got := h.Do(chat("k", "accept-encoding", "br, gzip, zstd"), nil).Upstream[0].Headers.Get("accept-encoding"); got != "gzip" {
		t.Errorf("the upstream was offered %q", got)
	}
	signed := host.Request{URL: "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse", Body: "{}", Headers: pairs("accept-encoding", "br",
		"authorization", "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260101/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature=00")}
	if got := h.Do(signed, nil).Upstream[0].Headers.Get("accept-encoding"); got != "br" {
		t.Errorf("a signed request's header became %q", got)
	}
}

func TestARefusalInsideA200(t *testing.T) {
	const (
		opening = "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":9,\"output_tokens\":1}}}\n\n"
		content = "event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"delta\":{\"type\":\"text_delta\",\"text\":\"Hi\"}}\n\n"
		refusal = "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}\n\n"
	)
	for _, config := range []string{`{}`, `{"stream_errors":"status"}`} {
		inEachInstall(t, host.Config{Plugin: config}, func(t *testing.T, h *host.Host, install host.Install) {
			for i, events := range [][]string{{opening, refusal}, {opening, content, refusal}} {
				c := h.Do(post(messagesURL, fmt.Sprint("key-", i), prompt("claude", 1, `"stream":true,`)),
					always(host.Response{Headers: pairs("content-type", "text/event-stream"), Chunks: events, Gap: 100 * time.Millisecond, Chunked: true}))
				if config != `{}` && install != host.Single && i == 0 {
					expect(t, c, 503, "x-llmlimit-class", "overload", "x-should-retry", "true", "content-type", "application/json")
				} else if expect(t, c, 200); c.Body != strings.Join(events, "") {
					t.Errorf("body %q", c.Body)
				}
			}
			if n := h.Metric("llmlimit_refusals_total", "class=overload", "source=upstream"); n != 2 {
				t.Errorf("%d refusals were counted, want 2", n)
			}
		})
	}
}

func TestOffSwitches(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"hints":false,"pacing":false}`})
	for range 2 {
		expect(t, h.Do(chat("k"), always(failure(429, quotaBody, "retry-after", "7"))), 429,
			"x-llmlimit-class", "quota", "x-llmlimit-source", "upstream", "x-should-retry", "", "retry-after", "7")
	}
}

func TestAWrongConfigurationFailsTheLoad(t *testing.T) {
	_, err := host.New(t.Context(), host.Config{Plugin: `{"limits":[{"name":"a","rmp":5}]}`})
	if err == nil || !strings.Contains(err.Error(), `limits[0]: unknown key "rmp"`) {
		t.Errorf("error %v does not name the field", err)
	}
}

func TestRetryInsideTheProxy(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"retry":{"attempts":2,"budget":0.1},"pacing":false}`})
	const google, openai = "google-genai-sdk/3.12.0 gl-python/3.11", "OpenAI/Python 3.77.0"
	refused := always(failure(503, "", "retry-after", "1"))
	for agent, want := range map[string]int{google: 3, openai: 1, "curl/8": 3} {
		c := h.Do(chat("k", "user-agent", agent), refused)
		expect(t, c, 503, "x-should-retry", fmt.Sprint(want == 1))
		if len(c.Upstream) != want {
			t.Errorf("%s: %d attempts, want %d", agent, len(c.Upstream), want)
		}
	}
	retries := 0
	for range 1000 {
		retries += len(h.Do(chat("k", "user-agent", google), refused).Upstream) - 1
	}
	if retries < 290 || retries > 300 {
		t.Errorf("%d retries for 1,000 calls, want a tenth of them and what was saved", retries)
	}
}
