package policy

import (
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/jsonview"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// The bounds of a configuration.
const (
	MaxConfigSize = 16 << 20
	maxLimits     = 10_000
	maxDepth      = 32
)

const day, month = document.Day, document.Month

// ConfigError says which field of a configuration is wrong, and why.
type ConfigError = document.Error

type (
	node   = document.Node
	fields = document.Fields
)

// Config is the plugin's checked configuration. docs/configuration.md describes every key.
type Config struct {
	// Name is the namespace of the plugin's state.
	Name          string
	Role          Role
	Shadow, Hints bool
	Tenant        Selector
	Limits        []*Limit
	Pools         []*Pool
	// Keys gives the team of each key's digest.
	Keys map[string]string
	// Provider pins every call with an LLM path.
	Provider string
	// Hosts pins all traffic to the hosts that match a pattern. The provider "none" exempts them.
	Hosts map[string]string
	// HostAliases gives the host that a request is really for, by the first label of the host that it names.
	HostAliases map[string]string
	// RewriteErrors puts refusals in OpenAI's envelope.
	RewriteErrors bool
	// StreamErrors holds a 200 until its first content, so that an early error gets a real status.
	StreamErrors bool
	Pacing       Pacing
	Retry        Retry
	Queue        Queue
	Fleet        Fleet
	Prices       Prices
	Status       StatusAccess
	// KeepsState is for the host to set before NewEngine, if its counts outlive a restart.
	KeepsState bool
	// Capacity is the number of live (limit, key) pairs.
	Capacity int
	// Plan is the compiled custom policy, or nil for the built-in one.
	Plan []byte

	text string
	// data is the canonical form that Rego sees as data.config.
	data map[string]any
	pins []mention
	// teams has the names in Keys, in lower case.
	teams map[string]bool
	// keepsOverrides puts overrides in data. There can be 100,000, which Rego has no use for.
	keepsOverrides bool
}

// Role is an instance's part in its install.
type Role uint8

// The roles.
const (
	RoleAlone Role = iota
	RoleHolder
	RoleReader
)

// Pacing says how calls are kept within the provider's limits.
type Pacing struct {
	Enabled bool
	// MaxHold bounds how long a call is held; 0 never holds.
	MaxHold time.Duration
	// Account tells one upstream account from another.
	Account []Selector
}

// Retry configures retries inside the proxy.
type Retry struct {
	// Attempts is 0 when they are off.
	Attempts int
	// Budget is the retries allowed per call, on average.
	Budget float64
}

// Queue bounds the calls that one worker holds.
type Queue struct {
	Calls int
	Bytes int64
}

func defaultConfig() *Config {
	return &Config{
		Name:  "default",
		Hints: true,
		Pacing: Pacing{
			Enabled: true,
			MaxHold: 30 * time.Second,
			Account: []Selector{{Kind: SelectKey}, {Kind: SelectHost}, {Kind: SelectModel}},
		},
		Retry:    Retry{Budget: 0.2},
		Queue:    Queue{Calls: 1000, Bytes: 64 << 20},
		Prices:   Prices{Dollar: 1},
		Capacity: 200_000,
		data:     map[string]any{},
	}
}

// ParseConfig reads the plugin configuration. Empty input is the default
// configuration. Its error is a *ConfigError, which never holds a credential.
// NewEngine makes the checks that need the policy.
func ParseConfig(json []byte) (*Config, error) {
	if len(json) > MaxConfigSize {
		return nil, &ConfigError{Reason: fmt.Sprintf("the configuration is larger than %d MiB", MaxConfigSize>>20)}
	}
	c := defaultConfig()
	// Spaces stand in for a byte order mark, to keep the offsets right.
	text := string(json)
	if rest, ok := strings.CutPrefix(text, "\ufeff"); ok {
		text = "   " + rest
	}
	if trimmed := strings.TrimSpace(text); trimmed == "" || trimmed == "null" {
		return c, nil
	}
	if reason := syntaxProblem(text); reason != "" {
		return nil, &ConfigError{Reason: reason}
	}
	if err := c.readText(text); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) readText(text string) error {
	canonical, err := document.Read(text, c.read)
	if err != nil {
		return err
	}
	c.text, c.data = text, canonical.(map[string]any)
	delete(c.data, "policy")
	if c.data["pools"] == nil {
		delete(c.data, "pools")
	}
	if c.data["limits"] == nil {
		delete(c.data, "limits")
	}
	return nil
}

// Document returns the keys that were given, in canonical form and without the
// plan. Its values are maps, slices, strings, booleans, numbers and Durations.
func (c *Config) Document() map[string]any {
	whole := defaultConfig()
	whole.keepsOverrides = true
	_ = whole.readText(c.text) // it fails only for an empty text, which has no keys
	return whole.data
}

// Checksum differs from one configuration to the next.
func (c *Config) Checksum() uint32 { return crc32.ChecksumIEEE([]byte(c.text)) }

const regoAdvice = "this is Rego source, which the module cannot compile: run `llmlimit config --policy DIR` and use its output"

func looksLikeRego(text string) bool {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "package ") {
			return true
		}
	}
	return strings.Contains(text, ":=")
}

func syntaxProblem(text string) string {
	switch {
	case !utf8.ValidString(text):
		return "the configuration is not UTF-8 text"
	case wire.NestsDeeper(text, maxDepth):
		return fmt.Sprintf("the configuration nests more than %d levels deep", maxDepth)
	case jsonview.Valid(text, maxDepth):
		return ""
	case looksLikeRego(text):
		return regoAdvice
	}
	return "the configuration is not valid JSON: `llmlimit config FILE` finds the line, and turns YAML into JSON"
}

func (c *Config) read(n node) {
	if looksLikeRego(n.Value.Str) { // YAML takes most Rego for one string
		n.Fail(regoAdvice)
	}
	var limits, pools node
	n.Object(fields{
		"name":          func(n node) { c.Name = n.Text(safeName) },
		"role":          func(n node) { c.Role = Role(n.Choice("alone", "holder", "reader")) },
		"shadow":        func(n node) { c.Shadow = n.Bool() },
		"hints":         func(n node) { c.Hints = n.Bool() },
		"tenant":        c.readTenant,
		"limits":        func(n node) { limits = n },
		"keys":          c.readKeys,
		"pools":         func(n node) { pools = n },
		"provider":      func(n node) { c.Provider = c.readPin(n) },
		"hosts":         c.readHosts,
		"host_aliases":  c.readHostAliases,
		"errors":        func(n node) { c.RewriteErrors = n.Choice("pass", "openai") == 1 },
		"stream_errors": func(n node) { c.StreamErrors = n.Choice("pass", "status") == 1 },
		"pacing":        c.Pacing.read,
		"retry":         c.Retry.read,
		"queue":         c.Queue.read,
		"fleet":         c.Fleet.read,
		"prices":        c.Prices.read,
		"dollar":        func(n node) { c.Prices.Dollar = n.Money() },
		"status":        c.Status.read,
		"capacity":      func(n node) { c.Capacity = int(n.Count(1, 10_000_000)) },
		"policy":        c.readPlan,
	})
	if !pools.IsNull() {
		c.readPools(pools)
	}
	// Limits come last, since they are checked against the other keys. A bare
	// "limits:" is what remains when each has been commented out.
	if !limits.IsNull() {
		c.readLimits(limits)
	}
}

func (c *Config) readTenant(n node) {
	c.Tenant = readSelector(n)
	if c.Tenant.Kind == SelectTenant || !c.Tenant.namesCaller() {
		n.Fail("%s does not say who is calling: use key, header:NAME, claim:NAME, principal or namespace", c.Tenant)
	}
}

func (c *Config) readLimits(n node) {
	names := map[string]bool{}
	n.List(func(item node) {
		l := readLimit(item, c)
		name := strings.ToLower(l.Name)
		if names[name] {
			item.Fail("another limit is already named %s", document.Quote(l.Name))
		}
		names[name] = true
		c.Limits = append(c.Limits, l)
		if len(c.Limits) > maxLimits {
			n.Fail("there are more than %d limits", maxLimits)
		}
	})
}

func (c *Config) readHosts(n node) {
	c.Hosts = map[string]string{}
	n.Entries(hostPattern, func(host string, value node) { c.Hosts[host] = c.readPin(value) })
}

func (c *Config) readPin(n node) string {
	name := n.Text(lowerName)
	if name != noProvider {
		c.pins = append(c.pins, mentionAt(n, name))
	}
	return name
}

func (c *Config) readPlan(n node) {
	n.Accepts(document.ScalarKind{Kind: "string"})
	const advice = "expected the compiled plan that `llmlimit config --policy DIR` prints"
	if looksLikeRego(n.Value.String()) {
		n.Fail(regoAdvice)
	}
	// YAML may have folded the long line.
	plan, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value.Str), ""))
	if err != nil || len(plan) == 0 {
		n.Fail("%s; this is not base64, or is cut short", advice)
	}
	c.Plan = plan
}

func (p *Pacing) read(n node) {
	if !n.Value.IsObject() {
		p.Enabled = n.Bool()
		return
	}
	n.Object(fields{
		"max_hold": func(n node) { p.MaxHold = n.Duration(0, maxWait) },
		"account":  func(n node) { p.Account = readSelectors(n) },
	})
}

func (r *Retry) read(n node) {
	r.Attempts = -1
	n.Object(fields{
		"attempts": func(n node) { r.Attempts = int(n.Count(0, 10)) },
		"budget":   func(n node) { r.Budget = n.Ratio(0, 10) },
	})
	if r.Attempts < 0 {
		n.Fail("needs attempts, as in {attempts: 2}")
	}
}

func (q *Queue) read(n node) {
	n.Object(fields{
		"calls": func(n node) { q.Calls = int(n.Count(0, 1_000_000)) },
		"bytes": func(n node) { q.Bytes = n.Size(0, 1<<40) },
	})
}
