package simulate

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/provider"
)

const (
	// upstreamHeader names a routed request's upstream. failoverHeader asks the proxy for a retry, which attemptHeader counts.
	upstreamHeader, failoverHeader, attemptHeader = "x-llmlimit-upstream", "x-llmlimit-failover", "x-envoy-attempt-count"
	// madeUpVendorKey is the value of every key_env. The process's own environment is never read.
	madeUpVendorKey = "simulated-vendor-key-0123456789abcdef"
	defaultTeam     = "simulated"
)

// Upstream is one account of a pool.
type Upstream struct {
	Name string
	Provider
	// Tier and Weight are for the pool that is made up if the configuration has none.
	Tier   int
	Weight float64
}

// poolSettings is what a simulation needs to know of a configured pool.
type poolSettings struct {
	Name      string                 `json:"name"`
	Upstreams list[upstreamSettings] `json:"upstreams"`
}

type upstreamSettings struct {
	Name   string      `json:"name"`
	URL    string      `json:"url"`
	KeyEnv string      `json:"key_env"`
	Tier   json.Number `json:"tier,omitempty"`
	Weight any         `json:"weight,omitempty"`
}

// list also reads a lone value, as a configuration does.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]T)(l))
}

// stage is a workload and a configuration that have been fitted to each other.
type stage struct {
	workload *Workload
	plugin   string
	env      map[string]string
}

// prepare gives each configured upstream a provider and a made-up key, and each group its team's key.
func prepare(w Workload, plugin string) (*stage, error) {
	var settings map[string]json.RawMessage
	var config struct {
		Keys  map[string]any     `json:"keys"`
		Pools list[poolSettings] `json:"pools"`
	}
	text := []byte(cmp.Or(plugin, "{}"))
	if err := cmp.Or(json.Unmarshal(text, &settings), json.Unmarshal(text, &config)); err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	s := &stage{workload: &w, plugin: plugin, env: map[string]string{}}
	changes := map[string]any{}
	switch {
	case len(config.Pools) == 0 && len(w.Upstreams) > 0:
		config.Pools = append(config.Pools, w.madeUpPool())
		changes["pools"] = config.Pools
	case slices.ContainsFunc(w.Upstreams, func(u Upstream) bool { return u.Tier != 0 || u.Weight != 0 }):
		return nil, errors.New("the configuration has pools, so the workload's upstreams cannot have a tier or a weight")
	}
	if err := s.fitUpstreams(config.Pools); err != nil {
		return nil, err
	}
	if keys := w.giveTeamKeys(config.Keys); len(keys) > len(config.Keys) {
		changes["keys"] = keys
	}
	if len(changes) == 0 {
		return s, nil
	}
	for name, value := range settings {
		if changes[name] == nil {
			changes[name] = value
		}
	}
	text, err := json.Marshal(changes)
	s.plugin = string(text)
	return s, err
}

func (w *Workload) madeUpPool() poolSettings {
	p := poolSettings{Name: "simulated"}
	for _, u := range w.Upstreams {
		a := apis[cmp.Or(u.Dialect, provider.OpenAI)]
		p.Upstreams = append(p.Upstreams, upstreamSettings{
			Name: u.Name, URL: "https://" + a.host + a.basePath, KeyEnv: "SIMULATED_KEY",
			Tier: json.Number(fmt.Sprint(max(u.Tier, 1))), Weight: cmp.Or(u.Weight, 1),
		})
	}
	return p
}

// fitUpstreams lists the upstreams as the pools do, each pool's by tier.
func (s *stage) fitUpstreams(pools []poolSettings) error {
	w := s.workload
	described := w.Upstreams
	w.Upstreams = nil
	for _, p := range pools {
		slices.SortStableFunc(p.Upstreams, func(a, b upstreamSettings) int { return cmp.Compare(a.tier(), b.tier()) })
		for _, configured := range p.Upstreams {
			if configured.KeyEnv != "" {
				s.env[configured.KeyEnv] = madeUpVendorKey
			}
			u := Upstream{Name: strings.ToLower(configured.Name), Provider: w.Provider}
			if i := indexOf(described, u.Name); i >= 0 {
				u = described[i]
			}
			u.Dialect = cmp.Or(u.Dialect, dialectAt(configured.URL))
			if indexOf(w.Upstreams, u.Name) < 0 {
				w.Upstreams = append(w.Upstreams, u)
			}
		}
	}
	for _, u := range described {
		if indexOf(w.Upstreams, u.Name) < 0 {
			return fmt.Errorf("the workload has an upstream called %q, and no pool in the configuration has", u.Name)
		}
	}
	return nil
}

func (u upstreamSettings) tier() float64 {
	tier, _ := u.Tier.Float64() // 0 if it is left out
	return max(tier, 1)
}

func indexOf(upstreams []Upstream, name string) int {
	return slices.IndexFunc(upstreams, func(u Upstream) bool { return u.Name == name })
}

// dialectAt returns the dialect of the provider that has a URL's domain, or "".
func dialectAt(address string) provider.Dialect {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	for dialect, a := range apis {
		labels := strings.Split(a.host, ".")
		if strings.HasSuffix(parsed.Hostname(), "."+strings.Join(labels[len(labels)-2:], ".")) {
			return dialect
		}
	}
	return ""
}

// giveTeamKeys makes up a key for each team that calls, and returns the configured keys with those added.
func (w *Workload) giveTeamKeys(configured map[string]any) map[string]any {
	keys, usual := map[string]any{}, defaultTeam
	maps.Copy(keys, configured)
	var teams []string
	for _, team := range configured {
		teams = append(teams, fmt.Sprint(team))
	}
	if len(teams) > 0 {
		usual = slices.Min(teams)
	}
	w.Callers = slices.Clone(w.Callers)
	for i := range w.Callers {
		g := &w.Callers[i]
		if g.Team == "" && (len(g.Keys) > 0 || len(w.Upstreams) == 0) {
			continue
		}
		team := cmp.Or(g.Team, usual)
		g.Keys = []string{"simulated-team-key-of-" + team}
		digest := sha256.Sum256([]byte(g.Keys[0]))
		keys[fmt.Sprintf("sha256:%x", digest[:8])] = team
	}
	return keys
}

// distinct changes one word of a prompt by a call's number. Prompts that open alike would all prefer one upstream.
func distinct(prompt string, number int) string {
	word := []byte("model")
	for i := range word {
		word[i], number = 'a'+byte(number%26), number/26
	}
	return strings.Replace(prompt, "model", string(word), 1)
}
