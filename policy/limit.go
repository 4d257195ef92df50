package policy

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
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
	byTenant, byKey map[string][]Meter
	shares          map[string]float64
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

func (l *Limit) readOverrides(n node, c *Config) {
	l.byTenant, l.byKey = map[string][]Meter{}, map[string][]Meter{}
	var changes meterReader
	known := changes.fields()
	n.Entries(callerName, func(name string, value node) {
		changes = meterReader{meters: changes.meters[:0]}
		value.Object(known)
		meters := l.override(value, &changes)
		l.overridesSum += checksum(name, meters)
		if !c.keepsOverrides {
			value.Keep(nil)
		}
		switch {
		case document.IsDigest(name) && !l.isPer(Selector{Kind: SelectKey}, c.Tenant):
			value.Fail("this key shares its bucket with other keys, so it cannot have its own figures: add key to per")
		case !slices.ContainsFunc(l.Per, Selector.namesCaller):
			value.Fail("tenants share this limit's buckets, so none can have its own figures: add tenant to per, or use shares")
		case document.IsDigest(name):
			l.byKey[name] = meters
		default:
			l.byTenant[l.noteTenant(name, value)] = meters
		}
	})
	if !c.keepsOverrides {
		n.Keep(nil)
	}
}

func checksum(name string, meters []Meter) uint64 {
	text := append(make([]byte, 0, 128), name...)
	for _, m := range meters {
		text = binary.AppendVarint(binary.AppendVarint(text, m.Amount), m.Burst)
	}
	h := fnv.New64a()
	_, _ = h.Write(text)
	return h.Sum64()
}

// override returns the limit's meters with the changes made.
func (l *Limit) override(n node, changes *meterReader) []Meter {
	if len(changes.meters) == 0 && !changes.burst.Given() {
		n.Fail("overrides nothing: give a meter its figure")
	}
	meters := slices.Clone(l.Meters)
	for _, change := range changes.meters {
		i := findMeter(meters, change.Name)
		if i < 0 {
			n.Fail("the limit has no %s to override: add one, or write another limit with a match", change.Name)
			break
		}
		meters[i].Amount = change.Amount
		if change.Burst != 0 {
			meters[i].Burst = change.Burst
		}
	}
	return changes.finish(meters)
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
