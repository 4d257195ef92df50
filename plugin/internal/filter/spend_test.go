package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const invoicePrices = `"tenant":"header:x-team","prices":{
	"gpt": {"input":1,"cache_read":0.1,"output":10,"cache_write_12h":3,"audio_input":30,"audio_cache_read":2,"audio_output":60,
		"image_input":7,"image_output":40,"web_search":0.01,"tiers":{"ultrafast":6,"flex":0.5},"above":{"200k":{"input":2,"output":15}},
		"providers":{"azure":2},"hosts":{"eu.api.openai.com":1.1}},
	"gpt-2020-01-01": {"input":5,"output":5},
	"sonnet": {"input":3,"cache_write":3.75,"output":15,"web_search":0.01,"tiers":{"fast":2,"priority":3}},
	"opus": {"input":15,"output":75},
	"us.anthropic.sonnet-v1:0": {"input":4,"cache_write":5,"output":20,"tiers":{"flex":0.5}},
	"gemini": {"input":1,"output":10,"audio_input":3,"cache_read":0.1,"audio_cache_read":0.3,"image_output":30,"web_search":0.014,"tiers":{"priority":2}},
	"cheap": {"input":0.01,"output":0.01},
	"free": {"input":0,"output":0},
	"imagen": {"image":0.04}}`

const (
	routerURL  = "https://openrouter.ai/api/v1/chat/completions"
	geminiURL  = "https://generativelanguage.googleapis.com/v1beta/models/gemini:generateContent"
	bedrockURL = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.sonnet-v1:0/"
	azureURL   = "https://acme.openai.azure.com/openai/deployments/prod/chat/completions"
	imagenURL  = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/google/models/imagen:predict"
)

func streamed(data ...string) host.Response {
	return failure(200, events(data...), "content-type", "text/event-stream")
}

const (
	mainPass    = `{"type":"message","input_tokens":1000,"output_tokens":100}`
	hourOfCache = `"cache_creation_input_tokens":100000,"cache_creation":{"ephemeral_1h_input_tokens":100000}`
	searched    = `{"type":"response.web_search_call.completed","item_id":"ws"}`
	searchItem  = `{"type":"web_search_call","status":"completed","action":{"type":"search"}}`
	// searchItems has two that are paid for.
	searchItems = `"output":[` + searchItem + `,{"action":{"type":"open_page"},"type":"web_search_call"},{"type":"web_search_call"},` +
		`{"type":"web_search_call","status":"failed"},{"type":"message","content":[{"type":"web_search_call"}]}],`
)

func TestPricesMatchTheInvoice(t *testing.T) {
	const tokens = `"usage":{"input_tokens":1000,"output_tokens":100`
	answer := func(members string, headers ...string) host.Response {
		return failure(200, "{"+members+"}", headers...)
	}
	for name, c := range map[string]struct {
		url, model, asks string
		answer           host.Response
		// billedAs is the model's label, if that is not the one asked for.
		billedAs string
		micros   int
	}{
		"plain":                {chatURL, "gpt", "", answer(tokens + `}`), "", 2000},
		"free":                 {chatURL, "free", "", answer(tokens + `}`), "", 0},
		"a tier":               {chatURL, "gpt", `"service_tier":"ultrafast",`, answer(tokens + `}`), "", 12_000},
		"a tier that was lost": {chatURL, "gpt", `"service_tier":"ultrafast",`, answer(`"service_tier":"default",` + tokens + `}`), "", 2000},
		"a tier in a stream": {responsesURL, "gpt", "", streamed(`{"type":"response.created","response":{"model":"gpt","service_tier":"auto"}}`,
			`{"type":"response.completed","response":{"model":"gpt","service_tier":"flex",`+tokens+`}}}`), "", 1000},
		"fast mode":    {messagesURL, "sonnet", "", answer(tokens + `,"speed":"fast","service_tier":"standard"}`), "", 9000},
		"a region":     {"https://eu.api.openai.com/v1/responses", "gpt", "", answer(tokens + `}`), "", 2200},
		"long context": {responsesURL, "gpt", "", answer(`"usage":{"input_tokens":200001,"input_tokens_details":{"cached_tokens":200000},"output_tokens":100}`), "", 41_502},
		"an hour's cache": {messagesURL, "sonnet", "", streamed(
			`{"type":"message_start","message":{"model":"sonnet-20260101","usage":{"input_tokens":0,"cache_creation_input_tokens":101000,"cache_creation":{"ephemeral_5m_input_tokens":1000,"ephemeral_1h_input_tokens":100000},"output_tokens":1}}}`,
			`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":100,"server_tool_use":{"web_search_requests":2}}}`), "", 625_250},
		"twelve hours' cache": {responsesURL, "gpt", "", answer(tokens + `,"input_tokens_details":{"cache_write_tokens":600,"cache_write_tokens_details":{"ttl_12h_tokens":500}}}`), "", 3000},
		"Bedrock's cache": {bedrockURL + "converse", "us.anthropic.sonnet-v1:0", "", answer(
			`"serviceTier":{"type":"flex"},"usage":{"inputTokens":10,"outputTokens":10,"cacheWriteInputTokens":300,"cacheDetails":[{"inputTokens":200,"ttl":"1h"},{"ttl":"5m","inputTokens":100}]}`), "", 1170},
		"a resold model": {bedrockURL + "invoke", "us.anthropic.sonnet-v1:0", "", answer(`"model":"sonnet-20260101",` + tokens + `}`), "", 6000},
		"an advisor": {messagesURL, "sonnet", "", answer(tokens + `,"iterations":[{"type":"message","input_tokens":1000,"output_tokens":100},` +
			`{"input_tokens":2000,"output_tokens":200,"type":"advisor_message","model":"opus"}]}`), "", 49_500},
		"a fallback":          {routerURL, "cheap", "", answer(`"model":"opus",` + tokens + `}`), "opus", 22_500},
		"a dearer snapshot":   {chatURL, "gpt", "", answer(`"model":"gpt-2020-01-01",` + tokens + `}`), "", 5500},
		"an unlisted answer":  {chatURL, "gpt", "", answer(`"model":"internal-7",` + tokens + `}`), "", 2000},
		"a stated cost":       {routerURL, "cheap", "", answer(tokens + `,"cost":1.5,"cost_details":{"upstream_inference_cost":1.4}}`), "", 1_500_000},
		"with one's own key":  {routerURL, "cheap", "", answer(tokens + `,"cost":0.05,"is_byok":true,"cost_details":{"upstream_inference_cost":1}}`), "", 1_050_000},
		"a cost with parts":   {chatURL, "cheap", "", answer(tokens + `,"cost":{"input_tokens_cost":0.1,"total_cost":0.25}}`), "", 250_000},
		"a cost in ticks":     {"https://api.x.ai/v1/responses", "cheap", "", answer(tokens + `,"cost_in_usd_ticks":37750000}`), "", 3775},
		"a cost in a message": {chatURL, "gpt", "", answer(`"choices":[{"message":{"content":"x","usage":{"cost":9},"model":"opus"}}],` + tokens + `}`), "", 2000},
		"audio": {chatURL, "gpt", "", answer(tokens + `,"input_token_details":{"audio_tokens":500,"cached_tokens":300,"cached_tokens_details":{"audio_tokens":200}},` +
			`"output_token_details":{"audio_tokens":80}}`), "", 400 + 10 + 400 + 9000 + 200 + 4800},
		"tools": {responsesURL, "gpt", "", answer(tokens + `},"tool_usage":{"web_search":{"num_requests":3},"image_gen":{"input_tokens":100,"output_tokens":6000,"total_tokens":6100}}`), "", 272_700},
		"Gemini's kinds": {geminiURL, "gemini", "", answer(`"candidates":[{"finishReason":"STOP","groundingMetadata":{"webSearchQueries":["a","b"]}}],"modelVersion":"gemini",` +
			`"usageMetadata":{"promptTokenCount":1000,"candidatesTokenCount":100,"totalTokenCount":1100,"trafficType":"ON_DEMAND_PRIORITY",` +
			`"promptTokensDetails":[{"modality":"AUDIO","tokenCount":600},{"modality":"TEXT","tokenCount":400}],"candidatesTokensDetails":[{"tokenCount":90,"modality":"IMAGE"}]}`), "", 38_000},
		"an advisor's cache": {messagesURL, "sonnet", "", answer(tokens + `,"iterations":[` + mainPass +
			`,{"type":"advisor_message","model":"opus",` + hourOfCache + `}]}`), "", 4500 + 3_000_000},
		"a compaction's cache": {messagesURL, "sonnet", "", answer(tokens + `,"cache_creation":{"ephemeral_1h_input_tokens":0},` +
			`"iterations":[{"type":"compaction",` + hourOfCache + `},` + mainPass + `]}`), "", 604_500},
		"an advisor's long prompt": {messagesURL, "gpt", "", answer(tokens + `,"iterations":[` + mainPass +
			`,{"type":"advisor_message","model":"opus","input_tokens":200001}]}`), "", 2000 + 3_000_015},
		"an advisor's short prompts": {messagesURL, "sonnet", "", answer(tokens + `,"iterations":[` + mainPass +
			strings.Repeat(`,{"type":"advisor_message","model":"gpt","input_tokens":100000}`, 20) + `]}`), "", 4500 + 2_000_000},
		"a tier lost in a header":        {geminiURL, "gemini", `"service_tier":"priority",`, answer(tokens+`}`, "x-gemini-service-tier", "standard"), "", 2000},
		"searches as items":              {responsesURL, "gpt", "", answer(searchItems + tokens + `}`), "", 22_000},
		"searches as items and a figure": {responsesURL, "gpt", "", answer(searchItems + tokens + `},"tool_usage":{"web_search":{"num_requests":3}}`), "", 32_000},
		"searches in a stream": {responsesURL, "gpt", "", streamed(searched, searched, searched, `{"type":"response.output_item.done","item":`+searchItem+`}`,
			`{"type":"response.completed","response":{`+searchItems+tokens+`}}}`), "", 22_000},
		"searches that are not listed": {responsesURL, "gpt", "", streamed(searched, searched, searched, searched,
			`{"type":"response.completed","response":{"output":[],`+tokens+`}}}`), "", 42_000},
		"a connector's searches":       {"https://api.mistral.ai/v1/conversations", "gpt", "", answer(tokens + `,"connectors":{"web_search":1,"web_search_premium":2,"code_interpreter":4}}`), "", 32_000},
		"a cost of 0":                  {routerURL, "gpt", "", answer(tokens + `,"cost":0}`), "", 0},
		"a cost of 0 from a fallback":  {routerURL, "gpt", `"models":["x/y:free"],`, answer(`"model":"x/y:free",` + tokens + `,"cost":0,"is_byok":false}`), "x/y:free", 0},
		"a cost of 0 from any server":  {chatURL, "gpt", "", answer(tokens + `,"cost":0}`), "", 2000},
		"one's own key and no fee":     {routerURL, "gpt", "", answer(tokens + `,"cost":0,"cost_details":{"upstream_inference_cost":1}}`), "", 1_000_000},
		"one's own key and no cost":    {routerURL, "gpt", "", answer(tokens + `,"cost":0,"is_byok":true}`), "", 2000},
		"one's own key and only a fee": {routerURL, "gpt", "", answer(tokens + `,"cost":0.0001,"is_byok":true}`), "", 2100},
		"a connector":                  {"https://api.mistral.ai/v1/conversations", "gpt", "", answer(`"usage":{"prompt_tokens":188,"completion_tokens":55,"total_tokens":7355,"connector_tokens":7112}`), "", 7850},
		"a deployment":                 {azureURL, "prod", "", answer(`"model":"gpt-2026-03-01",` + tokens + `}`), "gpt-2026-03-01", 4000},
		"a deployment by header":       {azureURL, "prod", "", answer(`"model":"prod",`+tokens+`}`, "x-ms-served-model", "gpt"), "gpt", 4000},
		"a stored prompt":              {responsesURL, "", `"prompt":{"id":"p"},`, answer(`"model":"gpt",` + tokens + `}`), "gpt", 2000},
		"images":                       {imagenURL, "imagen", `"instances":[{"prompt":"a cat"}],`, answer(`"predictions":[{"gcsUri":"a"},{"gcsUri":"b"}]`), "", 80_000},
	} {
		for _, budget := range []string{``, `,"limits":[{"name":"l","budget":{"day":100},"scope":"proxy"}]`} {
			h := start(t, host.Config{Plugin: `{` + invoicePrices + budget + `}`})
			call := h.Do(post(c.url, "k", prompt(c.model, 5, c.asks), "x-team", "Search"), always(c.answer))
			if c.billedAs == "" {
				c.billedAs = c.model
			}
			same(t, name+": the metric", int(h.Metric("llmlimit_spend_micros_total", "tenant=search", "model="+c.billedAs)), c.micros)
			same(t, name+": the log", call.FilterState("llmlimit_model")+" "+call.FilterState("llmlimit_cost_micros"), fmt.Sprint(c.billedAs, " ", c.micros))
			same(t, name+": unpriced", h.Metric("llmlimit_unpriced_calls_total"), 0)
			if budget != "" {
				same(t, name+": the budget", int(h.Metric("llmlimit_budget_spent_micros")), c.micros)
			}
		}
	}
}

func TestAStatedCostIsInDollars(t *testing.T) {
	for rate, want := range map[string]uint64{"0.9": 900_000, "0": 11} {
		h := start(t, host.Config{Plugin: `{"dollar":` + rate + `,` + invoicePrices + `}`})
		h.Do(post(routerURL, "k", prompt("cheap", 5, "")), always(failure(200, `{"usage":{"prompt_tokens":1000,"completion_tokens":100,"cost":1}}`)))
		same(t, "at "+rate, uint64(h.Metric("llmlimit_spend_micros_total")), want)
	}
}

func TestACallWithNoPriceIsCountedApart(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + invoicePrices + `}`})
	for _, r := range []host.Request{post(chatURL, "k", prompt("new", 5, "")), post(azureURL, "k", prompt("", 5, "")), post(chatURL, "k", `{"model":"gpt","model":"opus"}`)} {
		c := h.Do(r, always(failure(200, `{"usage":{"prompt_tokens":7,"completion_tokens":3}}`)))
		same(t, "the log", c.FilterState("llmlimit_cost_micros")+"/"+c.FilterState("llmlimit_input_tokens")+"/"+c.FilterState("llmlimit_output_tokens"), "/7/3")
	}
	same(t, "unpriced", h.Metric("llmlimit_unpriced_calls_total"), 3)
	same(t, "a series of spend", strings.Contains(fmt.Sprint(h.Metrics()), "spend_micros"), false)
}

func TestTenantsAreCountedWithNoLimitsOrPrices(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team"}`})
	h.Do(fromTeam("a"), always(usage(70, 30)))
	h.Do(fromTeam("A"), always(usage(7, 3)))
	h.Do(fromTeam("a"), always(throttle("1")))
	same(t, "input", h.Metric("llmlimit_tenant_tokens_total", "tenant=a", "kind=input"), 77)
	same(t, "output", h.Metric("llmlimit_tenant_tokens_total", "tenant=a", "kind=output"), 33)
	same(t, "calls", h.Metric("llmlimit_tenant_calls_total", "tenant=a"), 2)
	same(t, "unpriced", h.Metric("llmlimit_unpriced_calls_total"), 0)
}

func TestPartsOfAMicroAddUp(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + invoicePrices + `}`})
	for range 100 {
		c := h.Do(post(chatURL, "k", prompt("cheap", 5, "")), always(usage(20, 10)))
		same(t, "the log", c.FilterState("llmlimit_cost_micros"), "0.3")
	}
	same(t, "the metric", h.Metric("llmlimit_spend_micros_total"), 30)
}

func TestWorkInTheBackgroundIsBilledOnce(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + invoicePrices + `,"limits":[{"name":"l","budget":{"day":100},"scope":"proxy"}]}`})
	h.Do(post(responsesURL, "k", prompt("gpt", 50, `"background":true,`)), always(failure(200, `{"id":"resp_1","status":"queued"}`)))
	for range 2 {
		h.Do(host.Request{URL: responsesURL + "/resp_1", Headers: pairs("authorization", "Bearer k")},
			always(failure(200, `{"id":"resp_1","status":"completed","service_tier":"flex","usage":{"input_tokens":1000,"output_tokens":100}}`)))
	}
	same(t, "spend", h.Metric("llmlimit_spend_micros_total", "model=gpt"), 1000)
	same(t, "the budget", h.Metric("llmlimit_budget_spent_micros"), 1000)
	same(t, "tokens", h.Metric("llmlimit_tenant_tokens_total"), 1100)
	same(t, "calls", h.Metric("llmlimit_tenant_calls_total"), 1)
}

func TestASocketsTurnsAreBilled(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + invoicePrices + `}`})
	s := dial(h, "https://api.openai.com/v1/realtime?model=gpt")
	for _, id := range []string{"1", "2"} {
		say(h, s.Server, created(id, ""), `{"type":"response.done","response":{"id":"`+id+`","usage":{"input_tokens":100,"output_tokens":10,`+
			`"input_token_details":{"audio_tokens":90},"output_token_details":{"audio_tokens":8}}}}`)
	}
	s.Abort()
	h.Advance(moment)
	same(t, "the metric", h.Metric("llmlimit_spend_micros_total"), 2*(10+2700+20+480))
	same(t, "the log", s.FilterState("llmlimit_cost_micros"), "6420")
}

func TestASocketsSearchesAreBilled(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + invoicePrices + `}`})
	s := dial(h, responsesURL)
	say(h, s.Client, `{"type":"response.create","model":"gpt","input":"a"}`)
	say(h, s.Server, created("1", ""), `{"type":"response.completed","response":{"id":"1",`+searchItems+`"usage":{"input_tokens":1000,"output_tokens":100}}}`)
	same(t, "the metric", h.Metric("llmlimit_spend_micros_total"), 22_000)
}

func withLocalBudget(figures string) host.Config {
	return host.Config{Plugin: `{` + invoicePrices + `,"limits":[{"name":"l","scope":"proxy",` + figures + `}]}`, Workers: 2}
}

// aDime costs 0.10 from the model gpt.
var (
	askGPT = post(chatURL, "k", prompt("gpt", 5, ""), "x-team", "a")
	aDime  = always(usage(50_000, 5000))
)

func TestABudgetInOneProxy(t *testing.T) {
	h := start(t, withLocalBudget(`"budget":{"day":1,"month":1.5}`))
	same(t, "calls on the first day", untilRefused(t, h, askGPT, aDime), 10)
	refused := h.Do(askGPT, aDime)
	expect(t, refused, 429, "x-llmlimit-class", "quota", "x-llmlimit-reason", "l:budget/day", "x-should-retry", "false")
	same(t, "the message", strings.Contains(refused.Body, "Limit 1, Spent 1."), true)
	expect(t, h.Do(post(chatURL, "k", prompt("free", 5, ""), "x-team", "a"), nil), 200)
	expect(t, h.Do(post(chatURL, "k", prompt("gpt", 5, ""), "x-team", "b"), nil), 200)

	h.Advance(23 * time.Hour)
	expect(t, h.Do(askGPT, aDime), 429)
	h.Advance(time.Hour)
	same(t, "the day's gauge after midnight", h.Metric("llmlimit_budget_spent_micros", "meter=budget/day"), 0)
	same(t, "calls on the second day", untilRefused(t, h, askGPT, aDime), 5)
	h.Advance(29 * 24 * time.Hour)
	expect(t, h.Do(askGPT, aDime), 429, "x-llmlimit-reason", "l:budget/month")
	h.Advance(24 * time.Hour)
	same(t, "calls in February", untilRefused(t, h, askGPT, aDime), 10)

	same(t, "a raise", h.Reload(withLocalBudget(`"budget":{"day":1.2,"month":9}`).Plugin), nil)
	same(t, "calls after it", untilRefused(t, h, askGPT, aDime), 2)
}

func TestCallsInFlightHoldABudget(t *testing.T) {
	h := start(t, withLocalBudget(`"budget":{"day":1},"reserve":"max"`))
	long := post(chatURL, "k", prompt("gpt", 5, `"max_tokens":25000,`))
	calls, passed := together(h, 10, long, slow(usage(10, 10), time.Second))
	same(t, "calls that pass together", passed, 4)
	expect(t, calls[9], 429, "x-llmlimit-class", "throttle")
	expect(t, h.Do(long, nil), 200)
}

func TestABudgetInShadowCountsAllThatIsSpent(t *testing.T) {
	h := start(t, withLocalBudget(`"budget":{"day":0.2},"shadow":true`))
	for range 20 {
		expect(t, h.Do(askGPT, aDime), 200)
	}
	same(t, "spent", h.Metric("llmlimit_budget_spent_micros"), 2_000_000)
	same(t, "would refuse", h.Metric("llmlimit_refusals_total", "source=shadow"), 18)
}

func TestImagesOnAGeneralEndpointMeetABudget(t *testing.T) {
	h := start(t, withLocalBudget(`"budget":{"day":0.1}`))
	r := post(imagenURL, "k", `{"instances":[{"prompt":"a cat"}],"parameters":{"sampleCount":2}}`)
	_, passed := together(h, 10, r, slow(failure(200, `{"predictions":[{"gcsUri":"a"},{"gcsUri":"b"}]}`), time.Second))
	same(t, "calls that pass together", passed, 2)
	expect(t, h.Do(r, nil), 429, "x-llmlimit-reason", "l:budget/day")
}
