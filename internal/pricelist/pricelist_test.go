package pricelist

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

// convert reads a made-up list, and checks the result as `llmlimit config` does.
func convert(t *testing.T, providers ...string) (*Section, *policy.Prices) {
	t.Helper()
	text, err := os.ReadFile("testdata/list.json")
	if err != nil {
		t.Fatal(err)
	}
	section, err := Convert(text, providers)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := setup.Parse("prices.yaml", []byte(section.YAML), nil)
	if err != nil {
		t.Fatalf("%v in\n%s", err, section.YAML)
	}
	return section, &loaded.Config.Prices
}

type query = policy.PriceQuery

// priceOf writes the kinds that want names, as want does.
func priceOf(prices *policy.Prices, q query, want string) string {
	price, found := prices.Find(&q)
	if !found {
		return "none"
	}
	var words []string
	for kind := range policy.NumPriceKinds {
		if slices.Contains(strings.Fields(want), kind.String()) {
			words = append(words, fmt.Sprintf("%v %.6g", kind, price.Of[kind]))
		}
	}
	return strings.Join(words, " ")
}

func TestEachCallCostsWhatTheListSays(t *testing.T) {
	_, prices := convert(t)
	for _, tc := range []struct {
		q    query
		want string
	}{
		{query{Model: "owl", Provider: "openai-compatible"}, "input 2 cache_read 0.2 output 10 web_search 0.02"},
		{query{Model: "owl", Provider: "openai", PromptTokens: 200_000}, "input 2 output 10"},
		{query{Model: "owl", Provider: "openai", PromptTokens: 200_001}, "input 4 cache_read 0.2 output 15"},
		{query{Model: "owl", Tier: "priority"}, "input 5 cache_read 0.2 output 30 reasoning 30"},
		{query{Model: "owl", Tier: "fast"}, "input 5 output 30"},
		{query{Model: "owl", Tier: "priority", PromptTokens: 300_000}, "input 7 output 33"},
		{query{Model: "owl", Provider: "openai", Host: "eu.api.openai.com", Tier: "priority"}, "input 6 output 36 web_search 0.02"},
		{query{Model: "owl", Provider: "openai", Host: "us.api.openai.com"}, "input 2"},
		// A reseller inherits none of the vendor's discounts or tiers, but its fee for a search.
		{query{Model: "owl", Provider: "azure", Tier: "priority", PromptTokens: 300_000}, "input 3 cache_read 3 output 11 web_search 0.02"},
		{query{Model: "lynx"}, "input 1 cache_write 1.25 cache_write_1h 1.9 output 5"},
		{query{Model: "lynx", Speed: "fast"}, "input 3 cache_write 3.75 output 15"},
		{query{Model: "lynx", Provider: "vertex", Host: "aiplatform.googleapis.com"}, "input 1.5 cache_write_1h 3"},
		{query{Model: "lynx", Provider: "vertex", Host: "us-east5-aiplatform.googleapis.com"}, "input 1.65"},
		{query{Model: "acme.elk-v1:0", Provider: "bedrock", Host: "bedrock-runtime.us-east-1.amazonaws.com"}, "input 1"},
		{query{Model: "acme.elk-v1:0", Provider: "bedrock", Host: "bedrock-runtime.sa-east-1.amazonaws.com"}, "input 1.4"},
		{query{Model: "acme.elk-v1:0", Provider: "bedrock", Host: "bedrock-mantle.sa-east-1.api.aws"}, "input 0.9"},
		{query{Model: "acme/yak-7b", Provider: "groq"}, "input 0.07"},
		{query{Model: "acme/yak-7b", Provider: "openrouter"}, "input 0.09"},
		{query{Model: "acme/yak-7b", Provider: "openai-compatible", Host: "api.together.xyz"}, "input 0.08"},
		{query{Model: "acme/yak-7b", Provider: "openai-compatible", Host: "vllm.example"}, "none"},
		{query{Model: "ibis", PromptTokens: 32_000}, "input 0.1 output 0.4"},
		{query{Model: "ibis", PromptTokens: 32_001}, "input 0.3 output 0.9"},
		{query{Model: "painter"}, "input 5 output 2 image_output 30 image 0"},
		{query{Model: "sketcher"}, "input 0 image 0.04"},
		{query{Model: "etcher", Provider: "azure"}, "image 0.2"},
		{query{Model: "ear"}, "audio_second 0.0002"},
		{query{Model: "ear-2"}, "input 3 audio_input 6 audio_second 0"},
		{query{Model: "reader"}, "page 0.003"},
		{query{Model: "sorter"}, "input 0 request 0.002"},
		{query{Model: "1.5"}, "input 0.02 output 0"},
	} {
		got := priceOf(prices, tc.q, tc.want)
		if got != tc.want {
			t.Errorf("%+v costs %q; want %q", tc.q, got, tc.want)
		}
	}
}

func TestWhatTheListLeavesOut(t *testing.T) {
	const tokens = `"input_cost_per_token": 2e-6, "output_cost_per_token": 15e-6`
	section, err := Convert([]byte(`{
		"m": {"litellm_provider": "openai", `+tokens+`, "search_context_cost_per_query": {"search_context_size_medium": 0.01},
			"input_cost_per_token_above_272k_tokens": 4e-6, "output_cost_per_token_above_272k_tokens": 22.5e-6,
			"input_cost_per_token_priority": 4e-6, "output_cost_per_token_priority": 30e-6,
			"input_cost_per_token_flex": 1e-6, "input_cost_per_token_above_272k_tokens_flex": 3e-6},
		"groq/m": {"litellm_provider": "groq", `+tokens+`, "search_context_cost_per_query": {"search_context_size_medium": 0}},
		"azure/m": {"litellm_provider": "azure", `+tokens+`}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := setup.Parse("prices.yaml", []byte(section.YAML), nil)
	if err != nil {
		t.Fatal(err)
	}
	for want, q := range map[string]query{
		"input 8 output 45":   {Model: "m", Tier: "priority", PromptTokens: 300_000},
		"input 3 output 22.5": {Model: "m", Tier: "flex", PromptTokens: 300_000},
		"web_search 0.01":     {Model: "m", Provider: "azure"},
		"web_search 0":        {Model: "m", Provider: "groq"},
	} {
		got := priceOf(&loaded.Config.Prices, q, want)
		if got != want {
			t.Errorf("%+v costs %q; want %q", q, got, want)
		}
	}
}

func TestNoTextOfTheListReachesATerminalRaw(t *testing.T) {
	const list = `{"\u001b[2Jm": {"litellm_provider": "\u001b[2Jacme"}}`
	for _, name := range []string{"nobody", "[2Jacme"} {
		_, err := Convert([]byte(list), []string{name})
		if err == nil || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%s gives %q", name, err)
		}
	}
	section, err := Convert([]byte(list), nil)
	if err != nil || strings.Contains(fmt.Sprint(section.YAML, section.LeftOut.Lines()), "\x1b") {
		t.Errorf("got %+v, %v", section, err)
	}
}

func TestWhatHasNoUsablePriceIsAbsentAndReported(t *testing.T) {
	section, prices := convert(t)
	for key, reason := range map[string]string{
		"free": "a price of 0", "unpriced": "no price", "half": "part of a price", "voice": "characters", "router": "negative", "quoted": "no number",
		"azure/eu/owl": "data zones", "tiny/newt": "--provider", "low/10-x-10/sketcher": "size", "any*": "no request names", "azure_ai/owl": "another entry",
	} {
		reported := false
		for remark, keys := range section.LeftOut {
			reported = reported || strings.Contains(remark, reason) && slices.Contains(keys, key)
		}
		got := priceOf(prices, query{Model: key, Provider: "openai"}, "")
		if !reported || got != "none" {
			t.Errorf("%s is reported: %v, and costs %q", key, reported, got)
		}
	}
	inexact := strings.Join(section.Inexact.Lines(), "\n")
	if !strings.Contains(inexact, "dearest size") {
		t.Errorf("the remarks are %q", inexact)
	}
}

func TestTheTextIsCleanAndAlwaysTheSame(t *testing.T) {
	first, _ := convert(t)
	for _, want := range []string{"\n  \"1.5\": {input: 0.02, output: 0}\n", "\n  ibis: {input: 0.1, output: 0.4, above: {32k: {input: 0.3, output: 0.9}}}\n"} {
		if !strings.Contains(first.YAML, want) {
			t.Errorf("%q is not in\n%s", want, first.YAML)
		}
	}
	for range 10 {
		again, _ := convert(t)
		if again.YAML != first.YAML || !slices.Equal(again.LeftOut.Lines(), first.LeftOut.Lines()) {
			t.Fatalf("one list gives\n%s\nand\n%s", first.YAML, again.YAML)
		}
	}
}

func TestChoosingProviders(t *testing.T) {
	for names, want := range map[string]string{
		"vertex": "lynx", "vertex_ai": "lynx", "vertex_ai-anthropic_models": "lynx", "Alibaba tiny": "ibis newt", "dashscope": "ibis", "together-ai": "acme/yak-7b",
	} {
		section, _ := convert(t, strings.Fields(names)...)
		var models []string
		for _, line := range strings.Split(section.YAML, "\n  ")[1:] {
			model, _, _ := strings.Cut(line, ":")
			models = append(models, model)
		}
		if strings.Join(models, " ") != want {
			t.Errorf("%s gives %v; want %s", names, models, want)
		}
	}
}

func TestErrors(t *testing.T) {
	const list = `{"m": {"litellm_provider": "openai"}}`
	for _, tc := range [][3]string{
		{list, "opnai", `did you mean "openai"`},
		{list, "groq", "no model of the provider groq"},
		{"<html>", "openai", "not valid JSON"},
		{`{"data": []}`, "openai", "not LiteLLM's price list"},
	} {
		_, err := Convert([]byte(tc[0]), []string{tc[1]})
		if err == nil || !strings.Contains(err.Error(), tc[2]) {
			t.Errorf("%v gives %v", tc, err)
		}
	}
}

func TestEveryProviderInTheTableIsThePolicys(t *testing.T) {
	for _, s := range sellers {
		text := fmt.Sprintf(`{"m": {"litellm_provider": %q, "input_cost_per_token": 1, "output_cost_per_token": 1},
			"openai/m": {"litellm_provider": "openai", "input_cost_per_token": 2, "output_cost_per_token": 2}}`, s.names[0])
		section, err := Convert([]byte(text), nil)
		if err == nil {
			_, err = setup.Parse(s.names[0], []byte(section.YAML), nil)
		}
		if err != nil {
			t.Error(err)
		}
	}
}
