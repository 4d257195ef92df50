package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// pricedByInput makes the price of input tell which entry was used. The dearest is 100.
func pricedByInput(more string) host.Config {
	prices := more
	for model, input := range map[string]int{
		"free": 0, "gpt-5-mini": 1, "*claude-sonnet*": 2, "prod": 3, "gpt-4": 4, "gpt-5-eu": 5, "llama-*": 6, "large-latest": 7, "big": 100,
	} {
		prices += fmt.Sprintf(`%q:{"input":%d,"output":0},`, model, input)
	}
	return host.Config{Workers: 1, Plugin: `{"prices":{` + strings.TrimSuffix(prices, ",") + `},"limits":[{"name":"l","scope":"proxy","budget":{"day":1}}]}`}
}

func answeredBy(model, passes string, input int) host.Response {
	return failure(200, fmt.Sprintf(`{"model":%q,"usage":{"input_tokens":%d,"output_tokens":1,"iterations":[%s]}}`, model, input, passes))
}

func TestWhichModelsPriceIsUsed(t *testing.T) {
	const azure, ownServer = "https://acme.openai.azure.com/openai/v1/chat/completions", "https://llm.example/v1/chat/completions"
	pass := func(kind, model string) string {
		return fmt.Sprintf(`{"type":%q,"model":%q,"input_tokens":1}`, kind, model)
	}
	for name, c := range map[string]struct {
		url, asked, asks, answered, passes string
		label                              string
		// Each pass has one token of input. A call that is not priced counts only in the budget.
		micros int
		priced bool
	}{
		"a date":                       {chatURL, "gpt-5-mini", "", "gpt-5-mini-2025-08-07", "", "gpt-5-mini", 1, true},
		"a version":                    {chatURL, "gpt-4", "", "gpt-4-0613", "", "gpt-4", 4, true},
		"a provider's prefix":          {routerURL, "gpt-5-mini", "", "openai/gpt-5-mini", "", "gpt-5-mini", 1, true},
		"an alias that is resolved":    {chatURL, "large-latest", "", "large-2411", "", "large-latest", 7, true},
		"a server's path":              {ownServer, "llama-3", "", "/models/Meta-Llama-3.gguf", "", "llama-3", 6, true},
		"a gateway's alias":            {ownServer, "gpt-4", "", "claude-opus-5", "", "gpt-4", 4, true},
		"a priced deployment":          {azure, "prod", "", "o1-pro", "", "prod", 3, true},
		"one with a word of its own":   {azure, "gpt-5-eu", "", "o1-pro", "", "gpt-5-eu", 5, true},
		"one that was upgraded":        {azure, "gpt-4", "", "gpt-4o-2024-11-20", "", "gpt-4", 4, true},
		"one named as another model":   {azure, "gpt-5-mini", "", "o1-pro", "", "o1-pro", 100, false},
		"one named as another size":    {azure, "gpt-5-mini", "", "gpt-5-pro", "", "gpt-5-pro", 100, false},
		"another line":                 {messagesURL, "claude-sonnet-4", "", "claude-fable-5", "", "claude-fable-5", 100, false},
		"a fallback that was not used": {ownServer, "prod", `"fallbacks":["new"],`, "gpt-4o", "", "prod", 3, true},
		"one with a shorter name":      {ownServer, "gpt-5-mini", `"models":["gpt-5"],`, "gpt-5-mini-v2", "", "gpt-5-mini", 1, true},
		"a fallback with no price":     {ownServer, "prod", `"models":["a/new-4.5-max"],`, "a/new-max-4.5", "", "a/new-max-4.5", 100, false},
		"a fallback's alias":           {ownServer, "prod", `"fallbacks":[{"model":"large-latest"}],`, "large-2411", "", "large-latest", 7, true},
		"fallbacks and no first model": {routerURL, "", `"models":["gpt-4"],`, "gpt-4", "", "gpt-4", 4, true},
		"fallbacks and no name":        {routerURL, "free", `"models":["gpt-4"],`, "", "", "free", 100, false},
		"the provider's own fallback":  {messagesURL, "prod", `"fallbacks":"default",`, "new", pass("message", "old") + "," + pass("fallback_message", "new"), "new", 103, false},
		"an advisor with no price":     {messagesURL, "prod", "", "old", pass("message", "old") + "," + pass("advisor_message", "new"), "prod", 103, false},
		"an alias that advises itself": {messagesURL, "prod", "", "old", pass("message", "old") + "," + pass("advisor_message", "old"), "prod", 6, true},
	} {
		t.Run(name, func(t *testing.T) {
			h, r := start(t, pricedByInput("")), post(c.url, "k", prompt(c.asked, 5, c.asks))
			call := h.Do(r, always(answeredBy(c.answered, c.passes, 1)))
			same(t, "the label", call.FilterState("llmlimit_model"), c.label)
			same(t, "the budget", int(h.Metric("llmlimit_budget_spent_micros")), c.micros)
			if !c.priced {
				same(t, "unpriced", h.Metric("llmlimit_unpriced_calls_total", "model="+c.label), 1)
				same(t, "spend", h.Metric("llmlimit_spend_micros_total"), 0)
				return
			}
			same(t, "spend", int(h.Metric("llmlimit_spend_micros_total", "model="+c.label)), c.micros)
			expect(t, h.Do(r, nil), 200)
		})
	}
}

func TestAnAdvisorTakesThePriceForEveryModel(t *testing.T) {
	h := start(t, pricedByInput(`"*":{"input":50,"output":0},`))
	const passes = `{"type":"message","input_tokens":1},{"type":"advisor_message","model":"new","input_tokens":1}`
	call := h.Do(post(messagesURL, "k", prompt("prod", 5, "")), always(answeredBy("old", passes, 1)))
	same(t, "the cost", call.FilterState("llmlimit_model")+" "+call.FilterState("llmlimit_cost_micros"), "prod 53")
}

func TestASpentBudgetStopsACallThatOnlyStartsFree(t *testing.T) {
	inEachInstall(t, pricedByInput(`"searcher":{"input":0,"output":0,"web_search":0.01},`), func(t *testing.T, h *host.Host, _ host.Install) {
		expect(t, h.Do(post(routerURL, "k", prompt("free", 5, `"models":["big"],`)), always(answeredBy("big", "", 15_000))), 200)
		for asks, status := range map[string]int{
			`"models":["big"],`: 429, `"fallbacks":"default",`: 429, `"fallbacks":[{"model":"big"}],`: 429, `"fallbacks":[{"free":["big"]}],`: 429,
			`"context_window_fallbacks":["big"],`: 429, `"providerOptions":{"gateway":{"models":["big"]}},`: 429,
			`"models":["` + strings.Repeat("x", 2000) + `"],`: 429,
			``: 200, `"models":[],`: 200, `"fallbacks":null,`: 200, `"metadata":{"models":["big"]},`: 200,
		} {
			same(t, asks, h.Do(post(routerURL, "k", prompt("free", 5, asks)), nil).Status, status)
		}
		expect(t, h.Do(post(routerURL, "k", prompt("searcher", 5, "")), nil), 429, "x-llmlimit-reason", "l:budget/day")
		expect(t, h.Do(post(routerURL, "k", prompt("new", 5, `"models":["big"],`)), nil), 429, "x-llmlimit-reason", "l:no_price")
	})
}

func TestACallWithFallbacksKeepsItsOwnModelsBucket(t *testing.T) {
	h := start(t, host.Config{Plugin: `{` + invoicePrices + `,"limits":[{"name":"l","scope":"proxy","per":["model"],"rpm":1,"budget":{"day":9}}]}`})
	expect(t, h.Do(post(routerURL, "k", prompt("gpt", 5, `"models":["opus"],`)), nil), 200)
	expect(t, h.Do(post(routerURL, "k", prompt("gpt", 5, "")), nil), 429)
	expect(t, h.Do(post(routerURL, "k", prompt("cheap", 5, `"models":["opus"],`)), nil), 200)
}

func TestACutOffCallWithFallbacksPaysItsModelsPrice(t *testing.T) {
	h := start(t, pricedByInput(""))
	cutOff := streamed(`{"type":"message_start","message":{"model":"gpt-4"}}`, `{"type":"content_block_delta","delta":{"text":"a"}}`)
	spent := func(asks string) int {
		before := h.Metric("llmlimit_budget_spent_micros")
		h.Do(post(messagesURL, "k", prompt("gpt-4", 500, `"previous_response_id":"r",`+asks)), always(cutOff))
		return int(h.Metric("llmlimit_budget_spent_micros") - before)
	}
	same(t, "with fallbacks", spent(`"fallbacks":"default",`), spent(""))
}

func TestADeploymentWithNoPriceIsStoppedForAWhile(t *testing.T) {
	h, r := start(t, pricedByInput("")), post(strings.Replace(azureURL, "prod", "east", 1), "k", prompt("", 5, ""))
	for range 2 {
		expect(t, h.Do(r, always(answeredBy("o1", "", 1))), 200)
		h.Advance(4 * time.Minute)
		refused := h.Do(r, nil)
		expect(t, refused, 429, "x-llmlimit-reason", "l:no_price")
		same(t, refused.Body, strings.Contains(refused.Body, `The model \"o1\", which the deployment \"east\" runs, has no price`), true)
		h.Advance(time.Minute)
	}
	for range 2 {
		expect(t, h.Do(r, always(answeredBy("gpt-4", "", 1))), 200)
	}
	same(t, "the budget", h.Metric("llmlimit_budget_spent_micros"), 100+100+4+4)
}

func TestAFallbackWithNoPriceDoesNotStopADeployment(t *testing.T) {
	h, url := start(t, pricedByInput("")), strings.Replace(azureURL, "prod", "claude-sonnet-4", 1)
	expect(t, h.Do(post(url, "k", prompt("", 5, `"fallbacks":"default",`)), always(answeredBy("claude-fable-5", "", 1))), 200)
	expect(t, h.Do(post(url, "k", prompt("", 5, "")), nil), 200)
}

func TestOnlyACleanNameIsSaidToHaveNoPrice(t *testing.T) {
	h := start(t, pricedByInput(""))
	for model, want := range map[string]string{
		"new": `The model \"new\" has no price`, "my salary": "This model has", "sk-proj-abcdefghijklmnop": "This model has",
		"0123456789abcdef0123456789abcdef": "This model has",
	} {
		body := h.Do(post(chatURL, "k", prompt(model, 5, "")), nil).Body
		same(t, body, strings.Contains(body, want), true)
	}
}
