package pricelist

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/policy"
)

// tokenFields has LiteLLM's names for each kind, the better first.
var tokenFields = map[policy.PriceKind][]string{
	policy.PriceInput:          {"input_cost_per_token", "input_cost_per_audio_token"},
	policy.PriceCacheRead:      {"cache_read_input_token_cost", "input_cost_per_token_cache_hit"},
	policy.PriceCacheWrite:     {"cache_creation_input_token_cost"},
	policy.PriceCacheWrite1h:   {"cache_creation_input_token_cost_above_1hr"},
	policy.PriceAudioInput:     {"input_cost_per_audio_token"},
	policy.PriceAudioCacheRead: {"cache_read_input_audio_token_cost"},
	policy.PriceImageInput:     {"input_cost_per_image_token"},
	policy.PriceOutput:         {"output_cost_per_token", "output_cost_per_image_token", "output_cost_per_audio_token"},
	policy.PriceReasoning:      {"output_cost_per_reasoning_token"},
	policy.PriceAudioOutput:    {"output_cost_per_audio_token"},
	policy.PriceImageOutput:    {"output_cost_per_image_token"},
}

var (
	tiers          = []string{"priority", "flex", "ultrafast", "balanced"}
	thresholdField = regexp.MustCompile(`_above_(\d{1,6}(?:\.\d+)?k)_tokens`)
)

func aboveSuffix(tokens int64) string {
	if tokens == 0 {
		return ""
	}
	return "_above_" + strconv.FormatFloat(float64(tokens)/1000, 'f', -1, 64) + "k_tokens"
}

// thresholds returns the sizes of prompt at which the price changes, from 0 up.
func (e entry) thresholds() []int64 {
	found := map[int64]bool{0: true}
	for field := range e {
		match := thresholdField.FindStringSubmatch(field)
		if match != nil {
			tokens, _ := document.ParseCount(match[1]) // 0 if it is no whole number
			found[tokens] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (e entry) hasTier(tier string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(e)), func(field string) bool { return strings.HasSuffix(field, "_"+tier) })
}

func (e entry) tokenRates() rates {
	r := rates{}
	fast := e.part("provider_specific_entry").number("fast")
	for _, above := range e.thresholds() {
		standard := e.tokens(condition{above: above})
		r[condition{above: above}] = standard
		for _, tier := range tiers {
			if e.hasTier(tier) {
				r[condition{tier, above}] = e.tokens(condition{tier, above})
			}
		}
		switch {
		case fast > 0:
			r[condition{"fast", above}] = standard.times(fast)
		case e.hasTier("priority") && slices.Contains([]string{"openai", "azure"}, e.provider()): // OpenAI has two names for it
			r[condition{"fast", above}] = r[condition{"priority", above}]
		}
	}
	search, hasSearch := e.part("search_context_cost_per_query")["search_context_size_medium"].(float64)
	for _, f := range r {
		maps.Copy(f, firstPositive(policy.PriceRequest, e.number("input_cost_per_request")))
		if hasSearch {
			f[policy.PriceWebSearch] = max(search, 0)
		}
	}
	return r
}

func (e entry) tokens(c condition) figures {
	passed := slices.DeleteFunc(e.thresholds(), func(above int64) bool { return above > c.above })
	f := figures{}
	for kind, fields := range tokenFields {
		for _, field := range fields {
			perToken, found := e.perToken(field, c.tier, passed)
			if found {
				f[kind] = perToken * 1e6
				break
			}
		}
	}
	// Reasoning that costs what output does goes on doing so in a tier, though the list does not repeat it there.
	if e.number("output_cost_per_reasoning_token") == e.number("output_cost_per_token") {
		delete(f, policy.PriceReasoning)
	}
	return f
}

// perToken returns a field's figure in a tier, for a prompt that has passed the thresholds.
// Where the list has none for the pair, the tier's figure rises as the standard one does.
func (e entry) perToken(field, tier string, passed []int64) (figure float64, found bool) {
	var shorter float64 // the standard figure below the threshold
	for _, above := range passed {
		own, hasOwn := e[field+aboveSuffix(above)+"_"+tier].(float64)
		standard, hasStandard := e[field+aboveSuffix(above)].(float64)
		switch {
		case hasOwn:
			figure = own
		case hasStandard && shorter > 0 && figure != shorter:
			figure *= standard / shorter
		case hasStandard:
			figure = standard
		}
		if hasStandard {
			shorter = standard
		}
		found = found || hasOwn || hasStandard
	}
	return figure, found
}

// times multiplies the figures for tokens.
func (f figures) times(multiple float64) figures {
	scaled := maps.Clone(f)
	for kind := range scaled {
		if kind < policy.PriceRequest {
			scaled[kind] *= multiple
		}
	}
	return scaled
}
