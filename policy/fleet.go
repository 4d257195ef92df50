package policy

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
)

// Fleet names the rate limit service through which limits hold across replicas.
type Fleet struct {
	// Cluster is the service's Envoy cluster, or "" if there is no fleet.
	Cluster string
	// Authority is the host name in calls to the service.
	Authority string
	// Timeout is how long the service may take before it counts as down.
	Timeout time.Duration
	// Refuse stops calls that have no lease while the service is down.
	Refuse bool
}

// Enabled reports whether the configuration has a fleet section.
func (f *Fleet) Enabled() bool { return f.Cluster != "" }

func (f *Fleet) read(n node) {
	f.Timeout = 500 * time.Millisecond
	n.Object(fields{
		"cluster":    func(n node) { f.Cluster = n.Text(clusterName) },
		"authority":  func(n node) { f.Authority = n.Text(authorityName) },
		"timeout":    func(n node) { f.Timeout = n.Duration(10*time.Millisecond, 10*time.Second) },
		"on_failure": func(n node) { f.Refuse = n.Choice("continue", "refuse") == 1 },
	})
	if f.Cluster == "" {
		n.Fail("needs the Envoy cluster of a rate limit service, as in {cluster: ratelimit}")
	}
	if f.Authority == "" {
		// Istio's clusters are named outbound|PORT|SUBSET|HOST.
		f.Authority, _ = authorityName(f.Cluster[strings.LastIndexByte(f.Cluster, '|')+1:])
	}
	if f.Authority == "" {
		f.Authority = "ratelimit"
	}
}

// clusterName keeps the letter case, which Envoy heeds.
func clusterName(text string) (string, error) {
	if text == "" || strings.Contains(text, "://") {
		return "", errors.New("is not the name of an Envoy cluster")
	}
	_, err := matchable(text)
	return text, err
}

func authorityName(text string) (string, error) {
	if !document.IsWord(text, "-_.:") {
		return "", errors.New("must be a host name, with or without a port")
	}
	return text, nil
}

// The values of a limit's scope.
const (
	scopeUnstated = iota - 1
	scopeFleet
	scopeProxy
)

// checkScope refuses a limit that would hold in fewer places than it seems to.
func (l *Limit) checkScope(n node, scope int, c *Config) {
	l.ProxyScope = scope == scopeProxy
	const local = "%s is counted in each proxy, not across the fleet: put it in a limit with `scope: proxy`"
	switch budget := l.HasBudget(); {
	case budget && c.Prices.Empty():
		n.Fail("a budget needs `prices`, as in {gpt-4o: {input: 2.5, output: 10}}")
	case budget && l.shares != nil:
		n.Fail("a budget has no shares: give each tenant its own with `per` and `overrides`")
	case scope == scopeFleet && !c.Fleet.Enabled():
		n.Fail("`scope: fleet` needs a `fleet` section")
	case budget && !l.ProxyScope && !c.Fleet.Enabled():
		l.forgetful = new(mentionAt(n, l.Name))
	case l.ProxyScope || !c.Fleet.Enabled():
	case l.has(UnitConcurrency):
		n.Fail(local, "concurrency")
	case l.shares != nil:
		n.Fail(local, "a limit with shares")
	}
}

// checkMemory refuses a budget that a restart would forget, unless the operator has accepted that.
func (l *Limit) checkMemory(c *Config) error {
	if l.forgetful == nil || c.KeepsState {
		return nil
	}
	return l.forgetful.fail("a restart would forget this budget: add a `fleet` section, run `llmlimit serve` with --state, " +
		"or accept that with `scope: proxy`")
}

// HasBudget reports whether the limit counts money.
func (l *Limit) HasBudget() bool { return l.has(UnitMoney) }

func (l *Limit) has(unit Unit) bool {
	return slices.ContainsFunc(l.Meters, func(m Meter) bool { return m.Unit == unit })
}
