package policy

import (
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

func naming(e *Engine, model string) *Call {
	c := begin(e)
	c.Describe(&wire.Request{Model: model})
	return c
}

func TestEitherSpellingOfGooglesModelsMatches(t *testing.T) {
	e, _ := newEngine(t, `{"limits": [
		{"name": "bare", "rpm": 1, "match": {"model": "gemini-3-pro"}}, {"name": "long", "rpm": 1, "match": {"model": "models/gemini-3-*"}}],
		"prices": {"models/gemini-3-pro": {"request": 1}, "models/gemini*": {"request": 2}, "gemini-2.5-*": {"request": 3}, "*": {"request": 4}}}`, "")
	for model, want := range map[string]struct {
		limits string
		price  float64
	}{
		"gemini-3-pro": {"bare long", 1}, "models/gemini-3-pro": {"bare long", 1}, "gemini-3-flash": {"long", 2},
		"models/gemini-2.5-pro": {"", 3}, "gpt-5": {"", 4},
	} {
		c := naming(e, model)
		listed, _ := e.config.Prices.Find(new(e.config.Prices.Query(c, &wire.Request{})))
		if limits, price := applying(c), listed.Of[PriceRequest]; limits != want.limits || price != want.price {
			t.Errorf("%s has the limits %q and the price %v, want %v", model, limits, price, want)
		}
	}
}

func TestADenyRuleMayUseEitherSpelling(t *testing.T) {
	for rule, denied := range map[string]bool{
		`deny if input.request.model == "models/gemini-3-pro"`: true,
		`deny if input.request.model == "gemini-3-pro"`:        true,
		`deny if input.request.model != "gemini-3-pro"`:        false,
	} {
		e, _ := newEngine(t, `{}`, rule)
		if got := naming(e, "models/gemini-3-pro").Admit().Deny; (got != "") != denied {
			t.Errorf("%s: the denial is %q", rule, got)
		}
	}
}
