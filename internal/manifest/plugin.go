package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

// Plugin is what every manifest needs.
type Plugin struct {
	*setup.Loaded
	// Name, if given, names the objects and replaces the configuration's name, so that
	// two plugins made from one file keep separate state.
	Name string
	// Shadow turns shadow on, whatever the configuration says.
	Shadow bool
	// FailClosed answers 503 once the filter has failed. By default calls then pass unlimited.
	FailClosed bool
	// Install is the target's default if empty.
	Install Install

	// scope tells apart plugins of one name that can meet in a proxy.
	scope string
}

// Install is a way to put the filter into a chain.
type Install string

// The installs. docs/installs.md compares them.
const (
	Flag   Install = "flag"
	Pair   Install = "pair"
	Single Install = "single"
)

// instance is one entry in a filter chain.
type instance struct {
	name   string
	config object
}

// name is that of the objects.
func (p Plugin) name() string {
	if p.Name == "" && p.Config.Name == "default" {
		return "llmlimit"
	}
	return cmp.Or(p.Name, p.Config.Name)
}

// instances returns the chain, the client's end first. A holder has no policy, so a
// change of policy touches one object, and the two of a pair cannot disagree.
func (p Plugin) instances() ([]instance, error) {
	if p.Config.Role != policy.RoleAlone {
		return nil, errors.New("take role out of the configuration: the manifest sets it for each instance")
	}
	config, err := decodeConfig(p.JSON)
	if err != nil {
		return nil, err
	}
	if p.Name != "" {
		config["name"] = p.Name
		if _, err := policy.ParseConfig([]byte(compactJSON(object{"name": p.Name}))); err != nil {
			return nil, fmt.Errorf("--%w", err)
		}
	}
	if err := p.addressPools(config); err != nil {
		return nil, err
	}
	if p.Shadow {
		config["shadow"] = true
	}
	if p.Install != Pair {
		return []instance{{p.name(), config}}, nil
	}
	config["role"] = "reader"
	return []instance{{p.name() + holderSuffix, object{"role": "holder"}}, {p.name(), config}}, nil
}

// The reader has the bare name, so that a change to a single instance replaces it and leaves no second counter.
const holderSuffix = "-holder"

func decodeConfig(text []byte) (object, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var config object
	if err := decoder.Decode(&config); err != nil {
		return nil, fmt.Errorf("reading the plugin configuration: %w", err)
	}
	return plainNumbers(config).(object), nil
}

// plainNumbers keeps 1000000 from being written as 1e+06, or in quotes.
func plainNumbers(value any) any {
	switch v := value.(type) {
	case object:
		for key := range v {
			v[key] = plainNumbers(v[key])
		}
	case []any:
		for i := range v {
			v[i] = plainNumbers(v[i])
		}
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return whole
		}
		fraction, _ := v.Float64() // it was written from one
		return fraction
	}
	return value
}

func compactJSON(config object) string {
	text, _ := json.Marshal(config) // it holds only what JSON gave
	return string(text)
}

func (p Plugin) failurePolicy() string {
	if p.FailClosed {
		return "FAIL_CLOSED"
	}
	return "FAIL_OPEN"
}

// localLimits names the limits that each proxy would count alone without having said so.
func (p Plugin) localLimits() string {
	if p.Config.Fleet.Enabled() {
		return ""
	}
	var names []string
	for _, l := range p.Config.Limits {
		if !l.ProxyScope {
			names = append(names, l.Name)
		}
	}
	const listed = 5
	if len(names) > listed {
		names = append(names[:listed], fmt.Sprintf("and %d more", len(names)-listed))
	}
	return strings.Join(names, ", ")
}

func (p Plugin) noteReplicas(m *Manifest) {
	if local := p.localLimits(); local != "" {
		m.note("each replica of the proxy counts these limits alone: %s. Add fleet to share them, or scope: proxy to say that this is meant", local)
	}
	if !p.Config.Fleet.Enabled() && p.limitsInRego() {
		m.note("each proxy counts alone the limits that the Rego policy adds, so they are multiplied by the number of proxies. Add fleet to share them")
	}
}

// limitsInRego reports whether custom Rego adds limits, whose scope only a call can show.
func (p Plugin) limitsInRego() bool {
	engine, err := policy.NewEngine(p.Config, nil)
	return err == nil && engine.Overrides("limits")
}

// noteRetries is for routes that the manifest does not write.
func (p Plugin) noteRetries(m *Manifest) {
	if p.Config.Retry.Attempts > 0 {
		m.note("retry makes Envoy's router try again, after only 25 ms unless the route has rate_limited_retry_back_off, as in `llmlimit manifest envoy`")
	}
}
