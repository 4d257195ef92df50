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
		// A reseller inherits none of the vendor's discounts, tiers or fees.
		{query{Model: "owl", Provider: "azure", Tier: "priority", PromptTokens: 300_000}, "input 3 cache_read 3 output 11 web_search 0"},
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
