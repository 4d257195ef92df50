package policy

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
)

const (
	maxWait  = time.Hour
	maxShare = 1e6
	// otherTenants is the entry of shares for every tenant that has none of its own.
	otherTenants = "*"
)

// Limit is a set of meters, with one bucket of each for every distinct value of Per.
type Limit struct {
	Name  string
	Per   []Selector
	Count Count
	// ReservesMax turns off learned reservations.
	ReservesMax bool
	// MaxWait is how long a call may be held until it fits.
	MaxWait time.Duration
	Shadow  bool
	// ProxyScope keeps the limit in each proxy, though the configuration has a fleet.
	ProxyScope bool
	// Meters are the figures for callers with no override, by unit and then window.
	Meters []Meter

	// conditions are the parts of its match that Go checks. The patterns are among them, or nil.
	conditions               []condition
	tenants, keys, upstreams *patterns
	checksModel              bool
	// These maps have names in lower case.
	byTenant, byKey map[string]*override
	shares          map[string]float64
	// forgetful is set for a budget that is counted in one proxy without saying so.
	forgetful *mention
	// overridesSum stands for the overrides in Engine.PolicyHash, whatever their order.
	overridesSum uint64

	// regoPatterns counts the patterns that Rego goes through.
	regoPatterns int
	// namesLongModels means that a pattern has Google's prefix for a model.
	namesLongModels bool
	providers       []mention
	namedTenant     mention // the first, if any
	// futile is about the first pattern that can never fit, if any.
	futile *ConfigError
}

// readLimit reads a limit of the configuration or of custom Rego.
func readLimit(n node, c *Config) *Limit {
	l := &Limit{Per: []Selector{{Kind: SelectTenant}}}
	var meters meterReader
	var overrides, shares node
	scope := scopeUnstated
	known := meters.fields()
	known["name"] = func(n node) { l.Name = n.Text(safeName) }
	known["match"] = func(n node) { l.readMatch(n, c) }
	known["per"] = func(n node) { l.Per = readSelectors(n) }
	known["count"] = func(n node) { l.Count = Count(n.Choice(countNames[:]...)) }
	known["reserve"] = func(n node) { l.ReservesMax = n.Choice("learned", "max") == 1 }
	known["max_wait"] = func(n node) { l.MaxWait = n.Duration(0, maxWait) }
	known["shadow"] = func(n node) { l.Shadow = n.Bool() }
	known["scope"] = func(n node) { scope = n.Choice("fleet", "proxy") }
	known["overrides"] = func(n node) { overrides = n }
	known["shares"] = func(n node) { shares = n }
	n.Object(known)

	if l.Name == "" {
		n.Fail("a limit needs a name, under which its usage is kept")
	}
	if len(meters.meters) == 0 {
		n.Fail("the limit %s has no meter: give it rpm, tpm, concurrency or another", document.Quote(l.Name))
	}
	l.Meters = meters.finish(meters.meters)
	if overrides.Given() {
		l.readOverrides(overrides, c)
	}
	if shares.Given() {
		l.readShares(shares, c.Tenant)
	}
	l.checkScope(n, scope, c)
	return l
}

var countNames = [numCounts]string{"usage", "total", "provider"}

// isPer reports whether the limit has a bucket for each value of s.
func (l *Limit) isPer(s, tenant Selector) bool {
	return slices.Contains(l.Per, s) || s == tenant && slices.Contains(l.Per, Selector{Kind: SelectTenant})
}

// callerName reads a name under overrides or shares.
func callerName(text string) (string, error) {
	name, err := tenantName(text)
	if err == nil && strings.Contains(name, "*") {
		return "", errors.New("is a pattern, but only match takes patterns")
	}
	return name, err
}

func (l *Limit) readShares(n node, tenant Selector) {
	if l.isPer(tenant, tenant) {
		n.Fail("shares divide a bucket among tenants, but this limit gives each tenant its own: set per to [] or [model]")
	}
	l.shares = map[string]float64{}
	n.Entries(func(text string) (string, error) {
		if text == otherTenants {
			return text, nil
		}
		return callerName(text)
	}, func(name string, value node) {
		l.shares[l.noteTenant(name, value)] = value.Ratio(1/maxShare, maxShare)
	})
	if len(l.shares) == 0 {
		n.Fail("names no tenant")
	}
	if _, ok := l.shares[otherTenants]; !ok {
		l.shares[otherTenants] = 1
	}
}
