package pricelist

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/policy"
)

// entry is one of the list's, or a part of one.
type entry map[string]any

func (e entry) text(field string) string {
	text, _ := e[field].(string)
	return text
}

func (e entry) number(field string) float64 {
	number, _ := e[field].(float64)
	return number
}

func (e entry) part(field string) entry {
	part, _ := e[field].(map[string]any)
	return part
}

func (e entry) provider() string { return e.text("litellm_provider") }
func (e entry) mode() string     { return e.text("mode") }

func isCharge(field string) bool {
	return strings.Contains(field, "cost") || strings.HasSuffix(field, "pricing")
}

// figures are in the units of a prices section. What they lack has llmlimit's default.
type figures map[policy.PriceKind]float64

// condition is a tier, or "", and the tokens that a prompt has more than, or 0.
type condition struct {
	tier  string
	above int64
}

// rates has an offer's figures under each condition that changes them.
type rates map[condition]figures

// rates gives a model a price by the token or by the piece, never both: a call would pay twice.
func (e entry) rates(pixels float64) (rates, error) {
	e = e.withRanges()
	if !e.wellFormed() {
		return nil, errors.New("it has a price that is negative, huge or no number")
	}
	pieces := e.pieces(pixels)
	perImage := pieces[policy.PriceImage] > 0 && e.number("output_cost_per_image_token") == 0
	switch {
	case e.billsTokens() && !perImage:
		return e.tokenRates(), nil
	case len(pieces) > 0:
		return rates{{}: pieces}, nil
	}
	for field := range e {
		if isCharge(field) && e.number(field) > 0 {
			return nil, errors.New("it has only part of a price, or one for characters, pixels, video or time")
		}
	}
	return nil, errors.New("it has no price, or a price of 0")
}

func (e entry) wellFormed() bool {
	const most = 100 // dollars for one token is the most that a prices section takes
	for field, value := range e {
		number, isNumber := value.(float64)
		isFigure := isCharge(field) && strings.Contains(field, "token") && value != nil
		if isFigure && (!isNumber || number > most) || isCharge(field) && number < 0 {
			return false
		}
	}
	return true
}

// withRanges spells tiered_pricing as the other entries spell prices for long prompts.
func (e entry) withRanges() entry {
	flat := maps.Clone(e)
	ranges, _ := e["tiered_pricing"].([]any)
	for _, item := range ranges {
		fields, _ := item.(map[string]any)
		bounds, _ := fields["range"].([]any)
		if len(bounds) == 0 {
			continue
		}
		from, _ := bounds[0].(float64)
		for field, value := range fields {
			flat[field+aboveSuffix(int64(from))] = value
		}
	}
	return flat
}

// billsTokens is false where a missing figure, or a 0, would make a model's answers free.
func (e entry) billsTokens() bool {
	f := e.tokens(condition{})
	input, hasInput := f[policy.PriceInput]
	if slices.Contains([]string{"embedding", "rerank", "moderation", "evaluation", "decisions"}, e.mode()) {
		return input > 0
	}
	return hasInput && f[policy.PriceOutput] > 0
}

func (e entry) pieces(pixels float64) figures {
	switch e.mode() {
	case "image_generation", "image_edit":
		return firstPositive(policy.PriceImage, e.number("output_cost_per_image"), e.number("input_cost_per_image"),
			toMicros(pixels*e.number("input_cost_per_pixel")), toMicros(pixels*e.number("output_cost_per_pixel")))
	case "audio_transcription": // where both are given, they are the same second
		return firstPositive(policy.PriceAudioSecond, e.number("input_cost_per_second"), e.number("output_cost_per_second"))
	case "audio_speech":
		return firstPositive(policy.PriceAudioSecond, e.number("output_cost_per_second"))
	case "ocr":
		return firstPositive(policy.PricePage, e.number("ocr_cost_per_page"))
	case "rerank", "search", "vector_store":
		return firstPositive(policy.PriceRequest, e.number("input_cost_per_query"))
	}
	return nil
}

// toMicros restores an image's price, which the list has divided by its pixels and rounded.
func toMicros(dollars float64) float64 { return math.Round(dollars*policy.Micros) / policy.Micros }

func firstPositive(kind policy.PriceKind, choices ...float64) figures {
	for _, figure := range choices {
		if figure > 0 {
			return figures{kind: figure}
		}
	}
	return nil
}
