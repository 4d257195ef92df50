package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const (
	responsesURL = "https://api.openai.com/v1/responses"
	queued       = `{"id":"resp_1","status":"queued","output":[],"usage":null}`
)

func result(output int) host.Upstream {
	return always(failure(200, fmt.Sprintf(`{"id":"resp_1","status":"completed","usage":{"input_tokens":10,"output_tokens":%d}}`, output)))
}

func get(url, key string) host.Request {
	return host.Request{URL: url, Headers: pairs("authorization", "Bearer "+key)}
}

func TestOutputThatWasNotSeenIsNotRefunded(t *testing.T) {
	const (
		limit      = `"max_tokens":8000,`
		kept, seen = 8000, 0
		hello      = `{"choices":[{"delta":{"content":"Hello"}}]}`
		stop       = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	)
	plain := events(hello, stop, "[DONE]")
	for name, c := range map[string]struct {
		model, members, answer string
		output                 int
	}{
		"a receipt":               {"m", limit, queued, kept},
		"an id alone":             {"m", limit, `{"request_id":"r"}`, kept},
		"a task":                  {"m", limit, `{"output":{"task_id":"t","task_status":"PENDING"}}`, kept},
		"a receipt with zeros":    {"m", limit, `{"id":"r","status":"in_progress","usage":{"input_tokens":5,"output_tokens":0}}`, kept},
		"no limit on the output":  {"m", "", queued, 512},
		"a background stream":     {"m", limit + `"background":true,`, events(`{"type":"response.created","response":{"id":"r"}}`), kept},
		"an effort":               {"m", limit + `"reasoning_effort":"low",`, plain, kept},
		"a model that reasons":    {"openai/o3", limit, plain, kept},
		"several choices":         {"o3", limit + `"n":2,`, plain, 2 * kept},
		"thinking, cut short":     {"m", limit + `"thinking":{"type":"adaptive"},`, events(`{"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1}}}`), kept},
		"an end at the limit":     {"m", limit, events(`{"choices":[{"delta":{},"finish_reason":"length"}]}`), kept},
		"Gemini's thinking":       {"m", limit + `"generationConfig":{"thinkingConfig":{"thinkingBudget":-1}},`, plain, kept},
		"Bedrock's thinking":      {"m", limit + `"additionalModelRequestFields":{"thinking":{"type":"enabled"}},`, plain, kept},
		"no budget for thinking":  {"gemini-2.5-flash", limit + `"generationConfig":{"thinkingConfig":{"thinkingBudget":0}},`, plain, seen},
		"a model that does not":   {"gpt-4o", limit, plain, seen},
		"reasoning turned off":    {"gpt-5", limit + `"reasoning":{"effort":"none"},`, plain, seen},
		"reasoning in the open":   {"m", limit + `"reasoning_effort":"low",`, events(`{"choices":[{"delta":{"reasoning_content":"Hm"}}]}`, hello, stop), seen},
		"reasoning with usage":    {"o3", limit, events(hello, stop, `{"usage":{"prompt_tokens":5,"completion_tokens":9}}`), seen},
		"an empty answer":         {"m", limit, `{"id":"c","choices":[{"message":{"content":""}}]}`, seen},
		"background, but at once": {"m", limit + `"background":true,`, `{"id":"r","status":"completed","usage":{"input_tokens":5,"output_tokens":9}}`, seen},
	} {
		h := start(t, limits(`{"name":"l","tpd":1000000000}`))
		for cut := 1; cut < len(c.answer); cut++ {
			before := used(h)
			h.Do(post(chatURL, "k", prompt(c.model, 1, c.members)), always(host.Response{Chunked: true, Chunks: []string{c.answer[:cut], c.answer[cut:]}}))
			if got := used(h) - before; got < c.output || got > c.output+20 {
				t.Errorf("%s, cut at %d: charged %d, want about %d", name, cut, got, c.output)
				break
			}
		}
	}
}

func TestLeavingAReasoningCallRefundsNothing(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpd":1000000}`))
	r := post(chatURL, "k", prompt("o3", 1, `"max_tokens":8000,`))
	r.Timeout = time.Second
	h.Do(r, slow(usage(1, 1), time.Minute))
	if got := used(h); got < 8000 {
		t.Errorf("charged %d", got)
	}
}

func TestAPresumptionPutsNoKeyInDebt(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpm":6000}`))
	h.Do(post(chatURL, "k", prompt("o3", 1, `"max_tokens":100000,`)), always(failure(200, queued)))
	h.Advance(10 * time.Second)
	expect(t, h.Do(chat("k"), nil), 200)
}

func TestAReceiptIsSettledOnce(t *testing.T) {
	const day = 1_000_000
	for _, base := range []string{responsesURL, gateway + "/v1/responses"} {
		for _, output := range []int{700, 30_000} {
			config := limits(`{"name":"l","match":{"model":"dear","path":"*/responses"},"per":[],"tpd":1000000},{"name":"m","tpd":2000000}`)
			inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
				left := func() int { // a refused call is charged nothing
					return number(t, h.Do(post(base, "other", prompt("dear", 1, "")), always(failure(500, `{}`))), "x-ratelimit-remaining-tokens")
				}
				wantUsed := func(when string, want int) {
					t.Helper()
					if got := day - left(); got < want-20 || got > want+20 {
						t.Errorf("%s: %d are used, want %d", when, got, want)
					}
				}
				h.Do(post(base, "k", `{"model":"dear","input":"Hi","background":true,"max_output_tokens":8000}`), always(failure(200, queued)))
				h.Do(get(base+"/resp_1", "k"), always(failure(200, `{"id":"resp_1","status":"in_progress","usage":{"input_tokens":10,"output_tokens":1}}`)))
				h.Do(get(base+"/resp_2", "k"), result(1))
				h.Do(get("https://api.x.ai/v1/responses/resp_1", "k"), result(1))
				wantUsed("before the result", 8000)
				before := h.Metric("llmlimit_tokens_total", "model=dear", "kind=output")
				together(h, 5, get(base+"/resp_1", "k"), result(output))
				wantUsed("after the result", output+10)
				if got := int(h.Metric("llmlimit_tokens_total", "model=dear", "kind=output") - before); got != output {
					t.Errorf("the metric has %d tokens of output, want %d", got, output)
				}
			})
		}
	}
}

func TestAFetchCorrectsOnlyItsCallersBuckets(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpd":100000}`))
	left := func(key string) int {
		return number(t, h.Do(get("https://api.openai.com/v1/models", key), nil), "x-ratelimit-remaining-tokens")
	}
	h.Do(post(responsesURL, "k", `{"model":"m","input":"Hi","background":true,"max_output_tokens":8000}`), always(failure(200, queued)))
	h.Do(get(responsesURL+"/resp_1", "other"), result(19_990))
	if mine, others := left("k"), left("other"); mine > 92_000 || mine < 91_990 || others != 100_000 {
		t.Errorf("after another key's fetch, %d and %d are left", mine, others)
	}
	h.Do(get(responsesURL+"/resp_1", "k"), result(19_990))
	if got := left("k"); got != 80_000 {
		t.Errorf("after its own fetch, %d are left, want 80000", got)
	}
}

func TestAFetchedFailureIsNoRefusal(t *testing.T) {
	h := start(t, host.Config{})
	h.Do(post(responsesURL, "k", `{"model":"m","input":"Hi","background":true}`), always(failure(200, queued)))
	failed := `{"id":"resp_1","status":"failed","error":{"code":"rate_limit_exceeded","message":"Rate limit reached."}}`
	expect(t, h.Do(get(responsesURL+"/resp_1", "k"), always(failure(200, failed))), 200)
	if n := h.Metric("llmlimit_refusals_total"); n != 0 {
		t.Errorf("%d refusals", n)
	}
}

func startWithBudget(t *testing.T) *host.Host {
	return start(t, host.Config{Plugin: fleetWith(`"budget":{"day":1}`), Workers: 2, RateLimitService: &host.RateLimitService{}})
}

func TestReceiptsSpendABudget(t *testing.T) {
	h := startWithBudget(t)
	job, made := post(responsesURL, "k", `{"model":"gpt-4o","input":"Hi","background":true,"max_output_tokens":10000}`), 0
	receipt := func(*host.Received) host.Response {
		made++
		return failure(200, strings.Replace(queued, "resp_1", fmt.Sprint("resp_", made), 1))
	}
	if n := untilRefused(t, h, job, receipt); n != 10 {
		t.Fatalf("%d calls of ten cents passed", n)
	}
	for i := range 3 {
		for range 2 {
			expect(t, h.Do(get(fmt.Sprint(responsesURL, "/resp_", i+1), "k"), result(10)), 200)
		}
	}
	if n := untilRefused(t, h, job, receipt); n != 3 {
		t.Errorf("%d more passed after three had cost nearly nothing", n)
	}
}

func TestASpentBudgetStopsOnlyWhatStartsWork(t *testing.T) {
	const (
		openAI, anthropic = "https://api.openai.com/v1/", "https://api.anthropic.com/v1/"
		google, bedrock   = "https://generativelanguage.googleapis.com/v1beta/", "https://bedrock-runtime.us-east-1.amazonaws.com/"
	)
	starts := map[string]string{
		openAI + "batches":                                        `{"input_file_id":"f"}`,
		gateway + "/v1/batches":                                   `{"input_file_id":"f"}`,
		gateway + "/v1/messages/batches":                          `{"requests":[{"params":{"messages":[{"role":"user"}]}}]}`,
		openAI + "fine_tuning/jobs":                               `{"model":"m","training_file":"f"}`,
		openAI + "agents/sessions":                                `{"agent":{"model":"gpt-4o"},"input":"Hi"}`,
		openAI + "agents/sessions/s/events":                       `{"events":[{"type":"agent.session.input.cancel"},{"type":"agent.session.input.message"}]}`,
		openAI + "realtime/client_secrets":                        `{}`,
		gateway + "/v1/realtime/client_secrets":                   `{}`,
		openAI + "videos":                                         `{"prompt":"A cat"}`,
		openAI + "videos/v/remix":                                 `{"prompt":"A dog"}`,
		openAI + "threads/t/runs":                                 `{"assistant_id":"a"}`,
		openAI + "responses":                                      `{"prompt":{"id":"p"}}`,
		anthropic + "messages/batches":                            `{"requests":[]}`,
		anthropic + "sessions/s/events":                           `{"events":[{"type":"user.message"}]}`,
		google + "models/g:batchGenerateContent":                  `{}`,
		bedrock + "async-invoke":                                  `{"modelId":"gpt-4o"}`,
		bedrock + "model/gpt-4o/invoke-with-bidirectional-stream": "\x00",
		"https://bedrock-agent-runtime.us-east-1.amazonaws.com/retrieveAndGenerate": `{"input":{"text":"Hi"}}`,
	}
	h := startWithBudget(t)
	for url, body := range starts {
		if c := h.Do(post(url, "k", body), always(failure(200, `{}`))); c.Status != 200 {
			t.Errorf("%s was refused with money left: %s", url, c.Body)
		}
	}
	untilRefused(t, h, chat("k"), aCent)
	h.Advance(time.Minute)
	for url, body := range starts {
		if c := h.Do(post(url, "k", body), nil); c.Headers.Get("x-llmlimit-reason") != "team:budget/day" || reached(c) {
			t.Errorf("%s on a spent budget: status %d, %s", url, c.Status, c.Body)
		}
	}
	for _, r := range []host.Request{
		get(openAI+"batches", "k"), get(openAI+"batches/b", "k"), get(openAI+"videos/v/content", "k"), get(anthropic+"sessions/s/events", "k"),
		get(bedrock+"async-invoke/a", "k"), post(openAI+"batches/b/cancel", "k", "{}"), post(openAI+"responses/r/cancel", "k", "{}"),
		post(openAI+"threads/t/runs/r/cancel", "k", "{}"), post(openAI+"realtime/calls/c/hangup", "k", "{}"),
		{Method: "DELETE", URL: openAI + "models/m/aliases/a/b", Body: `{"model":"gpt-4o"}`, Headers: pairs("authorization", "Bearer k")},
		post(google+"models/veo:fetchPredictOperation", "k", `{"operationName":"o"}`),
		post(anthropic+"sessions/s/events", "k", `{"events":[{"type":"user.interrupt"}]}`),
		post(openAI+"agents/sessions/s/events", "k", `{"events":[{"type":"agent.session.input.cancel"}]}`),
	} {
		if c := h.Do(r, nil); c.Status != 200 {
			t.Errorf("%s was refused: %s", r.URL, c.Body)
		}
	}
}

func TestAJobsModelNeedsAPrice(t *testing.T) {
	const bedrock = "https://bedrock-runtime.us-east-1.amazonaws.com/"
	h := startWithBudget(t)
	for url, body := range map[string]string{bedrock + "async-invoke": `{"modelId":"nova-reel"}`, bedrock + "model/nova-sonic/invoke-with-bidirectional-stream": "\x00"} {
		expect(t, h.Do(post(url, "k", body), nil), 429, "x-llmlimit-reason", "team:no_price")
	}
}

func TestTheCacheCanTakeAllOfAPrompt(t *testing.T) {
	const opening = `{"type":"message_start","message":{"usage":{"input_tokens":1000,"cache_read_input_tokens":%d}}}`
	const closing = `{"type":"message_delta","usage":{"input_tokens":0,"cache_read_input_tokens":1000,"output_tokens":50}}`
	// A gateway that repeats the cache's figure has left the input's out.
	for cachedAtFirst, want := range map[int]int{0: 50, 1000: 1050} {
		answer := host.Response{Body: events(fmt.Sprintf(opening, cachedAtFirst), closing)}
		if got := spent(t, "", post(messagesURL, "k", prompt("m", 1000, "")), answer); got != want {
			t.Errorf("with %d cached at first: cost %d, want %d", cachedAtFirst, got, want)
		}
	}
}

func tokensLeft(t *testing.T, h *host.Host) int {
	return number(t, h.Do(get("https://api.openai.com/v1/models", "k"), nil), "x-ratelimit-remaining-tokens")
}

func TestAReceiptWithAGatewaysLongIDIsSettled(t *testing.T) {
	h, id := start(t, limits(`{"name":"l","tpd":100000}`)), strings.Repeat("bGl0ZWxsbT", 25)
	for _, end := range []string{"1", "2"} {
		h.Do(post(responsesURL, "k", `{"model":"m","input":"Hi","background":true,"max_output_tokens":8000}`),
			always(failure(200, strings.Replace(queued, "resp_1", id+end, 1))))
	}
	for _, end := range []string{"1", "2"} {
		h.Do(get(responsesURL+"/"+id+end, "k"), result(990))
	}
	if got := tokensLeft(t, h); got != 98_000 {
		t.Errorf("%d are left, want 98000", got)
	}
}

// charged returns what one call is charged.
func charged(h *host.Host, r host.Request, u host.Upstream) int {
	before := used(h)
	h.Do(r, u)
	return used(h) - before
}

func TestLeavingBeforeAnAnswerKeepsTheReservation(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpd":1000000}`))
	whole, stream := post(chatURL, "k", prompt("m", 1, `"max_tokens":8000,`)), post(chatURL, "k", prompt("n", 1, `"max_tokens":8000,"stream":true,`))
	whole.Timeout, stream.Timeout = time.Second, time.Second
	late := slow(usage(1, 1), time.Minute)
	if got := charged(h, stream, late); got > 20 {
		t.Errorf("a stream, which stops, was charged %d", got)
	}
	if got := charged(h, whole, late); got < 8000 || got > 8020 {
		t.Errorf("with no history, charged %d, want about 8000", got)
	}
	h.Do(whole, always(usage(1, 400)))
	for range 10 {
		if got := charged(h, whole, late); got < 500 || got > 520 {
			t.Errorf("after an answer of 400, charged %d, want about 500", got)
		}
	}
}

func TestWhatIsNotSeenKeepsALearnedReservation(t *testing.T) {
	cutOff := always(host.Response{Body: events(`{"type":"response.output_text.delta","delta":"Hi"}`)})
	for name, c := range map[string]struct {
		members             string
		input, output, want int
	}{
		"a stored conversation":        {`"model":"m","previous_response_id":"r"`, 40_000, 10, 50_000},
		"reasoning with no max_tokens": {`"model":"o3"`, 1, 8512, 10_512},
	} {
		h, r := start(t, limits(`{"name":"l","tpd":10000000}`)), post(responsesURL, "k", `{`+c.members+`,"input":"Hi","stream":true}`)
		h.Do(r, always(usage(c.input, c.output)))
		for i := range 10 {
			if got := charged(h, r, cutOff); got < c.want-10 || got > c.want+10 {
				t.Errorf("%s, call %d: charged %d, want about %d", name, i, got, c.want)
			}
		}
	}
}

func TestAResultTeachesWhatTheNextJobsReserve(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpm":200000}`))
	job := post(responsesURL, "k", `{"model":"m","input":"Hi","previous_response_id":"r","background":true,"max_output_tokens":8000}`)
	h.Do(job, always(failure(200, queued)))
	h.Do(get(responsesURL+"/resp_1", "k"), always(failure(200, `{"status":"completed","usage":{"input_tokens":40000,"output_tokens":10}}`)))
	h.Advance(time.Minute)
	if n := untilRefused(t, h, job, always(failure(200, queued))); n != 4 {
		t.Errorf("%d passed, want three of 58,000 tokens and one that is alone", n)
	}
}

func TestJobsDoNotReserveWhatOrdinaryCallsCost(t *testing.T) {
	const body = `{"model":"m","input":"Hi","max_output_tokens":30000,"background":%v}`
	h := start(t, limits(`{"name":"l","tpm":200000}`))
	h.Do(post(responsesURL, "k", fmt.Sprintf(body, false)), result(10))
	if _, passed := together(h, 20, post(responsesURL, "k", fmt.Sprintf(body, true)), slow(failure(200, queued), time.Second)); passed != 6 {
		t.Errorf("%d jobs of 30,000 tokens passed, want 6", passed)
	}
}

func TestAResultChargesNoShadowBucketThatRefusedItsJob(t *testing.T) {
	h := start(t, limits(`{"name":"l","tpd":10000,"shadow":true}`))
	h.Do(chat("k"), always(usage(5000, 0)))
	h.Do(post(responsesURL, "k", `{"model":"m","input":"Hi","background":true,"max_output_tokens":8000}`), always(failure(200, queued)))
	h.Do(get(responsesURL+"/resp_1", "k"), result(19_990))
	h.Do(chat("k"), always(usage(10, 0)))
	if refused := h.Metric("llmlimit_refusals_total", "source=shadow"); refused != 1 || used(h) != 25_010 {
		t.Errorf("%d would have been refused and %d are used, want 1 and 25010", refused, used(h))
	}
}

func TestADoubtfulCallsReceiptIsCorrected(t *testing.T) {
	h := start(t, limits(`{"name":"l","per":["model"],"tpd":100000}`))
	job := post(responsesURL, "k", `{"model":"any text","Model":"m","input":"Hi","background":true,"max_output_tokens":8000}`)
	h.Do(job, always(failure(200, queued)))
	h.Do(get(responsesURL+"/resp_1", "k"), result(990))
	if got := tokensLeft(t, h); got != 99_000 { // a call with no model has the same bucket
		t.Errorf("%d are left, want 99000", got)
	}
	if got := h.Metric("llmlimit_tokens_total", "model=none", "kind=output"); got != 990 {
		t.Errorf("the receipt kept a name: %d tokens are under no model, want 990", got)
	}
}

func TestASpentBudgetStopsJobsThatLookFree(t *testing.T) {
	const plugin = `{"fleet":{"cluster":"c"},"prices":{"gpt-4o":{"request":1},"*":{"input":0,"output":0}},"limits":[{"name":"l","budget":{"day":1}}]}`
	h := start(t, host.Config{Plugin: plugin, BufferLimit: 32 << 10, RateLimitService: &host.RateLimitService{}})
	untilRefused(t, h, chat("k"), aCent)
	h.Advance(time.Minute)
	lateMessage := post("https://api.anthropic.com/v1/sessions/s/events", "k", "")
	lateMessage.Chunks = host.Split(`{"events":[{"type":"user.interrupt"},{"content":"`+strings.Repeat("word ", 400_000)+`","type":"user.message"}]}`, 16<<10)
	for _, r := range []host.Request{post("https://api.openai.com/v1/videos", "k", `{"model":"sora-2","prompt":"A cat"}`), lateMessage} {
		if c := h.Do(r, nil); c.Status != 429 || reached(c) {
			t.Errorf("%s: status %d", r.URL, c.Status)
		}
	}
	expect(t, h.Do(post(chatURL, "k", prompt("llama", 1, "")), nil), 200)
}

func TestARefundLeavesABudgetsSpendOnce(t *testing.T) {
	h := startWithBudget(t)
	h.Do(post(responsesURL, "k", `{"model":"gpt-4o","input":"Hi","background":true,"max_output_tokens":90000}`), always(failure(200, queued)))
	h.Advance(10 * time.Second)
	h.Do(get(responsesURL+"/resp_1", "k"), result(50_000))
	h.Advance(10 * time.Second)
	if got := h.Metric("llmlimit_budget_spent_micros"); got != 500_025 {
		t.Errorf("%d micros are spent, want 500025", got)
	}
}
