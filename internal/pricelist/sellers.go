package pricelist

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
)

// seller says how llmlimit knows a call to one of LiteLLM's providers.
type seller struct {
	// names are LiteLLM's. provider is llmlimit's, if it has one.
	names    []string
	provider string
	hosts    []string
	// vendor means that the models' names are its own, so its price also holds through a gateway.
	vendor bool
}

// sellers puts those first that sell only their own models, as the first vendor gives a model its base price.
// Hosts are those of rego/providers.rego, or else LiteLLM's defaults.
var sellers = []seller{
	{names: []string{"openai", "text-completion-openai"}, provider: "openai", vendor: true},
	{names: []string{"anthropic"}, provider: "anthropic", vendor: true},
	{names: []string{"gemini"}, provider: "gemini", vendor: true},
	{names: []string{"xai"}, provider: "xai", vendor: true},
	{names: []string{"deepseek"}, provider: "deepseek", vendor: true},
	{names: []string{"moonshot"}, provider: "kimi", vendor: true},
	{names: []string{"minimax"}, provider: "minimax", vendor: true},
	{names: []string{"zai"}, hosts: []string{"api.z.ai"}, vendor: true},
	{names: []string{"cohere", "cohere_chat"}, hosts: []string{"api.cohere.com", "api.cohere.ai"}, vendor: true},
	{names: []string{"voyage"}, hosts: []string{"api.voyageai.com"}, vendor: true},
	{names: []string{"ai21"}, hosts: []string{"api.ai21.com"}, vendor: true},
	{names: []string{"mistral"}, provider: "mistral", vendor: true},
	{names: []string{"dashscope"}, provider: "alibaba", vendor: true},
	{names: []string{"bedrock", "bedrock_converse"}, provider: "bedrock", vendor: true},
	{names: []string{"bedrock_mantle"}, provider: "bedrock", hosts: []string{"bedrock-mantle.*.api.aws"}},
	{names: []string{"azure", "azure_text"}, provider: "azure"},
	{names: []string{"azure_ai"}, provider: "azure"},
	{names: []string{"vertex_ai"}, provider: "vertex"},
	{names: []string{"sagemaker"}, provider: "sagemaker"},
	{names: []string{"groq"}, provider: "groq"},
	{names: []string{"openrouter"}, provider: "openrouter"},
	{names: []string{"cerebras"}, hosts: []string{"api.cerebras.ai"}},
	{names: []string{"deepinfra"}, hosts: []string{"api.deepinfra.com"}},
	{names: []string{"fireworks_ai"}, hosts: []string{"api.fireworks.ai"}},
	{names: []string{"perplexity"}, hosts: []string{"api.perplexity.ai"}},
	{names: []string{"sambanova"}, hosts: []string{"api.sambanova.ai"}},
	{names: []string{"together_ai"}, hosts: []string{"api.together.xyz", "api.together.ai"}},
	{names: []string{"vercel_ai_gateway"}, hosts: []string{"ai-gateway.vercel.sh"}},
}

// compatible are llmlimit's names for any host that is no provider's.
var compatible = []string{"openai-compatible", "anthropic-compatible"}

// sellerOf also returns the seller's rank. One that the table lacks can only give base prices.
func sellerOf(name string) (seller, int) {
	family, _, _ := strings.Cut(name, "-") // as in vertex_ai-anthropic_models
	for rank, s := range sellers {
		if slices.Contains(s.names, name) || slices.Contains(s.names, family) {
			return s, rank
		}
	}
	return seller{names: []string{name}, vendor: true}, len(sellers)
}

func (s seller) recognised() bool { return s.provider != "" || s.hosts != nil }

// aliases returns the names that choose the seller.
func (s seller) aliases() []string {
	aliases := slices.Clone(s.names)
	if s.provider != "" {
		aliases = append(aliases, s.provider)
	}
	if s.recognised() && (s.vendor || s.provider == "") {
		aliases = append(aliases, compatible...)
	}
	return aliases
}

// choose returns the list's providers that the names stand for, or nil for no names.
func choose(names []string, list map[string]entry) (chosen map[string]bool, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	meanings := map[string][]string{}
	for _, s := range sellers {
		for _, alias := range s.aliases() {
			meanings[alias] = nil
		}
	}
	for _, e := range list {
		s, _ := sellerOf(e.provider())
		for _, alias := range append(s.aliases(), e.provider()) {
			meanings[alias] = append(meanings[alias], e.provider())
		}
	}
	// An error shows these names, and the list is a stranger's text.
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(meanings)), func(name string) bool { return !document.IsSafeName(name) })
	chosen = map[string]bool{}
	for _, given := range names {
		name, found := document.FindName(given, known)
		if !found {
			return nil, fmt.Errorf("unknown provider %s%s", document.Quote(given), document.Suggest(given, known))
		}
		if meanings[name] == nil {
			return nil, fmt.Errorf("the list has no model of the provider %s", name)
		}
		for _, provider := range meanings[name] {
			chosen[provider] = true
		}
	}
	return chosen, nil
}
