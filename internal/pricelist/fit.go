package pricelist

import (
	"errors"
	"math"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/policy"
)

// fit returns a model's entry. A variation inherits from its parent by rules that only policy knows.
// So this asks policy what each call costs, and writes a figure where that is wrong, until nothing is.
func fit(offers []offer) (*listing, error) {
	calls, root := callsOf(offers), &listing{}
	wanted := make([]policy.Price, len(calls))
	for i, c := range calls {
		alone := &listing{}
		for kind, figure := range c.figures {
			alone.set(kind, figure)
		}
		if alone.hasTokens() {
			alone.set(policy.PriceOutput, c.figures[policy.PriceOutput]) // an embedding may list none
		}
		prices, err := alone.read()
		if err != nil {
			return nil, err
		}
		wanted[i], _ = prices.Find(&policy.PriceQuery{Model: anyModel})
	}
	prices := &policy.Prices{}
	for changed := true; changed; {
		changed = false
		for i, c := range calls {
			for kind := range policy.NumPriceKinds {
				got, _ := prices.Find(c.query())
				if isClose(got.Of[kind], wanted[i].Of[kind]) {
					continue
				}
				var err error
				prices, err = root.correct(c, kind, &wanted[i])
				if err != nil {
					return nil, err
				}
				changed = true
			}
		}
	}
	return root, nil
}

// isClose allows for the digits that decimal drops.
func isClose(a, b float64) bool { return math.Abs(a-b) <= b*1e-7 }

func (c call) query() *policy.PriceQuery {
	host := strings.ReplaceAll(c.host, "*", "x")
	return &policy.PriceQuery{Model: anyModel, Provider: c.provider, Host: host, Tier: c.tier, PromptTokens: c.above + 1}
}

// correct writes one figure for a call, and returns the prices that result.
func (l *listing) correct(c call, kind policy.PriceKind, wanted *policy.Price) (*policy.Prices, error) {
	own := l.variation("providers", c.provider).variation("hosts", c.host).variation("tiers", c.tier)
	if c.above > 0 {
		own = own.variation("above", textfile.FormatCount(c.above))
	}
	_, written := own.figures[kind]
	if written {
		return nil, errors.New("a prices section cannot express it")
	}
	own.set(kind, wanted.Of[kind])
	if own.hasTokens() {
		own.set(policy.PriceInput, wanted.Of[policy.PriceInput])
		own.set(policy.PriceOutput, wanted.Of[policy.PriceOutput])
	}
	return l.read()
}
