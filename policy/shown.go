package policy

import (
	"cmp"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// This file gives the names under which a call is shown and stored. A credential that the caller has put in the
// wrong place becomes its digest. Rules and buckets go by what was sent, since a real name can look like a key,
// and must then neither escape its limits nor gain a bucket for each way to capitalise it.

// Tenant says who is calling. Callers with no such fact share the tenant "".
func (c *Call) Tenant() string { return c.shownTenant.get(c, findShownTenant) }

func findShownTenant(c *Call) string {
	tenant, selector := c.sentTenant(), c.engine.config.Tenant
	if !document.HasCredentialPrefix(tenant) || selector.isVerified() && tenant == c.Select(selector) {
		return tenant
	}
	return c.Shown(tenant)
}

// FoldedTenant returns the tenant in lower case.
func (c *Call) FoldedTenant() string {
	if c.Tenant() != c.sentTenant() {
		return c.Tenant() // a digest
	}
	return c.matchedTenant()
}

// Shown returns a caller's text, or its digest if it looks like a credential and the configuration does not name it.
func (c *Call) Shown(text string) string {
	if !document.HasCredentialPrefix(text) || c.engine.keyLikeNames[foldCase(text)] {
		return text
	}
	return Digest(wire.Credential(wire.Headers{{"authorization", text}}, nil))
}

// ShownModel is Shown for a model in lower case, be it the call's or the one that answered.
func (c *Call) ShownModel(model string) string {
	if !document.HasCredentialPrefix(model) || c.hasOwnPrice(model) {
		return model
	}
	// A digest is of the key in its own case. The model may have lost a prefix such as "models/".
	sent := cmp.Or(c.Target.Model, c.sentModel)
	sent = sent[max(len(sent)-len(model), 0):]
	if !strings.EqualFold(sent, model) {
		sent = model
	}
	return strings.ToLower(c.Shown(sent))
}

func (c *Call) hasOwnPrice(model string) bool {
	prices := &c.engine.config.Prices
	price, found := prices.Find(new(prices.Query(c, &wire.Request{}).WithModel(model)))
	return found && !strings.Contains(price.Model, "*")
}

// ShownBucket takes what SelectBucket has given for a selector.
func (c *Call) ShownBucket(s Selector, value string) string {
	switch {
	case s.Kind == SelectTenant:
		return c.FoldedTenant()
	case s.Kind == SelectModel:
		return c.ShownModel(value)
	case (s.Kind == SelectHeader || s.Kind == SelectClaim) && c.Shown(value) != value:
		return c.Shown(c.Select(s)) // in its own case
	}
	return value
}

// keyLikeNames returns the names that look like credentials among those that the configuration spells out.
func keyLikeNames(c *Config) map[string]bool {
	names := map[string]bool{}
	addMatch := func(conditions []condition) {
		for _, k := range conditions {
			for p := k.patterns; p != nil; p = p.except {
				addKeyLike(names, p.literals)
			}
		}
	}
	for _, l := range c.Limits {
		addMatch(l.conditions)
		addKeyLike(names, l.byTenant)
		addKeyLike(names, l.shares)
	}
	for _, p := range c.Pools {
		addMatch(p.conditions)
		addMatch([]condition{{patterns: p.models}})
	}
	return names
}

func addKeyLike[V any](names map[string]bool, from map[string]V) {
	for name := range from {
		if document.HasCredentialPrefix(name) {
			names[name] = true
		}
	}
}
