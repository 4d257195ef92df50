package policy

import (
	"cmp"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// Prices is the operator's price list.
type Prices struct {
	// Dollar is what a dollar that a provider states is worth. 0 ignores stated costs.
	Dollar float64

	exact map[string]*listing
	globs []pricedGlob
	// dearest has the highest figure of each kind.
	dearest Price
	// namesLongModels means that a pattern has Google's prefix for a model.
	namesLongModels bool
	providers       []mention
}

type pricedGlob struct {
	parts []string
	*listing
}

// Empty reports whether no model has a price.
func (p *Prices) Empty() bool { return len(p.exact)+len(p.globs) == 0 }

// Dearest returns the most that any model could cost.
func (p *Prices) Dearest() Price { return p.dearest }

// PriceQuery is what a price depends on.
type PriceQuery struct {
	// Model is in lower case. longModel is its other spelling, or "".
	Model, longModel            string
	Provider, Host, Speed, Tier string
	PromptTokens                int64
}

// Query returns what a request shows of its price. The host is the one that the call goes to.
func (p *Prices) Query(c *Call, r *wire.Request) PriceQuery {
	q := PriceQuery{c.Model, c.longModel(p.namesLongModels), c.ProviderName(), c.Host(), r.Speed, r.ServiceTier, r.InputTokens}
	if c.Upstream != nil {
		q.Host = hostName(c.Upstream.Authority)
	}
	return q
}

// WithModel returns the query for a model that an answer names.
func (q PriceQuery) WithModel(model string) PriceQuery {
	q.Model, q.longModel = model, ""
	return q
}

// Find returns a model's own price, else that of its name without a date, else that of the longest pattern that matches.
func (p *Prices) Find(q *PriceQuery) (best Price, found bool) {
	for _, name := range [...]string{q.Model, q.longModel, wire.WithoutDate(q.Model)} {
		if l := p.exact[name]; l != nil && name != "" {
			if best, found = l.resolve(q); found {
				return best, true
			}
		}
	}
	for _, g := range p.globs {
		if found && !isCloser(g.price.Model, best.Model) || !matchGlob(g.parts, q.Model) && (q.longModel == "" || !matchGlob(g.parts, q.longModel)) {
			continue
		}
		if price, priced := g.resolve(q); priced {
			best, found = price, true
		}
	}
	return best, found
}

// isCloser compares two patterns that both match. It gives Google's prefix no weight but in a tie.
// It breaks other ties by the alphabet, as a protobuf Struct does not keep the keys' order.
func isCloser(pattern, other string) bool {
	length, otherLength := len(strings.TrimPrefix(pattern, modelsFolder)), len(strings.TrimPrefix(other, modelsFolder))
	return cmp.Or(otherLength-length, len(other)-len(pattern), strings.Compare(pattern, other)) < 0
}

func (p *Prices) read(n node) {
	p.exact, p.dearest = map[string]*listing{}, Price{Model: "*"}
	n.Entries(modelPattern, func(model string, value node) {
		l := p.readListing(value, &listing{price: Price{Model: model}}, byProvider)
		p.namesLongModels = p.namesLongModels || strings.HasPrefix(model, modelsFolder)
		if parts := strings.Split(model, "*"); len(parts) > 1 {
			p.globs = append(p.globs, pricedGlob{parts, l})
		} else {
			p.exact[model] = l
		}
	})
}

func (p *Prices) noteDearest(price *Price) {
	for kind, figure := range price.Of {
		p.dearest.Of[kind] = max(p.dearest.Of[kind], figure)
	}
	p.dearest.CoversText = p.dearest.CoversText || price.CoversText
}
