package policy

import (
	"fmt"
	"strings"
	"testing"
)

// figuresOf lists the given kinds of a price.
func figuresOf(prices *Prices, q PriceQuery, kinds ...PriceKind) string {
	price, found := prices.Find(&q)
	if !found {
		return "none"
	}
	text := price.Model
	for _, kind := range kinds {
		text += fmt.Sprintf(" %.6g", price.Of[kind])
	}
	return text
}

func TestWhichPriceApplies(t *testing.T) {
	prices := mustParse(t, `{"prices":{
		"GPT-4o": {"input":1,"output":2},
		"gpt-4o-2024-05-13": {"input":5,"output":15},
		"gpt-*": {"input":3,"output":4,"cache_read":0.5},
		"gpt-*-mini": {"input":0.1,"output":9,"reasoning":1},
		"gpt-oss": {"providers": {"groq": {"input":7,"output":8}}}}}`).Prices
	for model, want := range map[string]string{
		"gpt-4o": "gpt-4o 1 1 2 2 2", "gpt-4o-2024-08-06": "gpt-4o 1 1 2 2 2", "gpt-4o-2024-05-13": "gpt-4o-2024-05-13 5 5 10 15 15",
		"gpt-5": "gpt-* 3 0.5 6 4 4", "gpt-4o-mini": "gpt-*-mini 0.1 0.1 0.2 9 1", "gpt-oss": "gpt-* 3 0.5 6 4 4", "claude": "none", "": "none",
	} {
		equal(t, model, figuresOf(&prices, PriceQuery{Model: model}, PriceInput, PriceCacheRead, PriceCacheWrite1h, PriceOutput, PriceReasoning), want)
	}
	equal(t, "at its provider", figuresOf(&prices, PriceQuery{Model: "gpt-oss", Provider: "groq"}, PriceInput), "gpt-oss 7")
	dearest := prices.Dearest()
	equal(t, "the dearest", [2]float64{dearest.Of[PriceInput], dearest.Of[PriceOutput]}, [2]float64{7, 15})
}

func TestVariationsOfAPrice(t *testing.T) {
	prices := mustParse(t, `{"prices":{"m": {
		"input":2, "cache_read":0.2, "output":10, "web_search":0.01,
		"tiers": {"Flex":"50%", "fast":2, "priority":{"input":4,"output":20,"above":{"100k":{"input":5,"output":21}}}},
		"above": {"200k":{"input":4,"output":15}, "1M":10},
		"providers": {"azure":{"input":3,"output":10}},
		"hosts": {"eu.*":1.1, "eu.free.example":0}}}}`).Prices
	for want, q := range map[string]PriceQuery{
		"2 0.2 10 0.01":       {Tier: "default", PromptTokens: 200_000},
		"1 0.1 5 0.01":        {Tier: "FLEX"},
		"4 0.4 15 0.01":       {PromptTokens: 200_001},
		"20 2 100 0.01":       {PromptTokens: 2_000_000},
		"2 0.2 7.5 0.01":      {Tier: "flex", PromptTokens: 300_000},
		"5 0.5 21 0.01":       {Tier: "priority", PromptTokens: 300_000},
		"8 0.8 40 0.01":       {Speed: "fast", Tier: "priority"},
		"3 0.3 10 0.01":       {Provider: "azure"},
		"1.65 0.165 5.5 0.01": {Provider: "azure", Host: "eu.example", Tier: "flex"},
		"0 0 0 0.01":          {Host: "eu.free.example", Tier: "priority"},
	} {
		q.Model = "m"
		equal(t, fmt.Sprint(q), figuresOf(&prices, q, PriceInput, PriceCacheRead, PriceOutput, PriceWebSearch), "m "+want)
	}
}

func TestPriceErrors(t *testing.T) {
	const base = `"input":1,"output":1,`
	for text, want := range map[string]string{
		`"tiers":{"flex":0.5}`:                           "needs both input and output",
		`"providers":{"azure":2}`:                        "multiplies the prices around it",
		`"image":1,"tiers":{"flex":{"input":1}}`:         "needs both input and output",
		base + `"above":{"long":2}`:                      "not a number of tokens",
		base + `"above":{"200k":2,"200000":3}`:           "given twice",
		base + `"above":{"200k":{"tiers":{"flex":0.5}}}`: `unknown key "tiers"`,
		base + `"hosts":{"https://api.openai.com":2}`:    "must be a host name",
		base + `"providers":{"asure":2}`:                 `did you mean "azure"`,
	} {
		config, err := ParseConfig([]byte(`{"prices":{"m":{` + text + `}}}`))
		if err == nil {
			_, err = NewEngine(config, nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q in the error", text, err, want)
		}
	}
}
