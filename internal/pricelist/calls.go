package pricelist

import (
	"cmp"
	"maps"
	"slices"

	"github.com/llmlimit/llmlimit/policy"
)

// place is where a call goes. Either part may be "". The host may be a pattern.
type place struct{ provider, host string }

// call is a kind of call, with what the list says it costs.
type call struct {
	place
	condition
	figures figures
}

// uplifts are the surcharges for a provider's regional hosts.
var uplifts = []struct {
	place
	field string
}{
	{place{"openai", "eu.api.openai.com"}, "regional_processing_uplift_multiplier_eu"},
	{place{"openai", "us.api.openai.com"}, "regional_processing_uplift_multiplier_us"},
	{place{"vertex", "*-aiplatform.googleapis.com"}, "regional_endpoint_uplift_multiplier"},
	{place{"vertex", "aiplatform.*.rep.googleapis.com"}, "regional_endpoint_uplift_multiplier"},
}

// callsOf lists the calls that a model's offers price, each after those that it inherits from.
// Every place gets the conditions of all the offers, so that it inherits no tier that it does not have.
func callsOf(offers []offer) (calls []call) {
	conditions := conditionsOf(offers)
	vendor := slices.IndexFunc(offers, func(o offer) bool { return o.seller.vendor })
	add := func(at place, o offer, uplift float64) {
		for _, c := range conditions {
			f := o.rates.under(c).times(uplift)
			if vendor >= 0 {
				f.inheritSearch(offers[vendor].rates.under(c))
			}
			calls = append(calls, call{at, c, f})
		}
	}
	if vendor >= 0 {
		add(place{}, offers[vendor], 1)
	}
	for _, o := range offers {
		if o.seller.hosts == nil && o.seller.provider != "" {
			add(place{provider: o.seller.provider}, o, 1)
		}
	}
	for _, o := range offers {
		for _, host := range o.seller.hosts {
			add(place{o.seller.provider, host}, o, 1)
		}
		for _, u := range uplifts {
			if u.provider == o.seller.provider && o.entry.number(u.field) > 0 {
				add(u.place, o, o.entry.number(u.field))
			}
		}
	}
	return calls
}

// inheritSearch takes the vendor's fee where the list has none, which does not mean that searches are free.
func (f figures) inheritSearch(vendor figures) {
	_, listed := f[policy.PriceWebSearch]
	if !listed && vendor[policy.PriceWebSearch] > 0 {
		f[policy.PriceWebSearch] = vendor[policy.PriceWebSearch]
	}
}

// conditionsOf pairs every tier of the offers with every size of prompt.
func conditionsOf(offers []offer) []condition {
	var given []condition
	for _, o := range offers {
		given = slices.AppendSeq(given, maps.Keys(o.rates))
	}
	pairs := map[condition]bool{}
	for _, a := range given {
		for _, b := range given {
			pairs[condition{a.tier, b.above}] = true
		}
	}
	return slices.SortedFunc(maps.Keys(pairs), func(a, b condition) int {
		return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.above, b.above))
	})
}

// under returns the figures for a condition that may be another offer's.
func (r rates) under(c condition) figures {
	var best condition
	if r[condition{tier: c.tier}] != nil {
		best.tier = c.tier
	}
	for own := range r {
		if own.above <= c.above {
			best.above = max(best.above, own.above)
		}
	}
	return r[best]
}
