package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
)

// upstreamsRule is the access rule that only a pool's calls obey.
const upstreamsRule = "upstreams"

// decodeUpstreams returns nil only if the policy sets no restriction.
func decodeUpstreams(d decoder) []string {
	if !d.value.Defined() {
		return nil
	}
	return append([]string{}, d.each(func(name decoder) string { return strings.ToLower(name.text()) })...)
}

// allowedByBoth combines two values of Admission.Upstreams.
func allowedByBoth(a, b []string) []string {
	if a == nil {
		return b
	}
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return b != nil && !slices.Contains(b, name) })
}

// accessRules lists those in force. In a plan from 0.1, a rule named upstreams is only a helper.
func (e *Engine) accessRules() []string {
	if len(e.config.Pools) > 0 && e.Overrides(upstreamsRule) && e.program.Defines("data.llmlimit."+upstreamsRule) {
		return accessRules
	}
	return accessRules[:len(accessRules)-1]
}

// UpstreamNames lists the upstreams of every pool, each once.
func (c *Config) UpstreamNames() []string {
	var names []string
	for _, p := range c.Pools {
		for _, u := range p.Upstreams {
			names = append(names, u.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckUpstream returns an error unless a pool has an upstream of exactly that name. It is for tools.
func (c *Config) CheckUpstream(name string) error {
	switch {
	case len(c.Pools) == 0:
		return fmt.Errorf("there is no upstream %s, as the configuration has no pools", document.Quote(name))
	case c.Upstream(name) == nil:
		return fmt.Errorf("no pool has an upstream %s%s", document.Quote(name), document.Suggest(name, c.UpstreamNames()))
	}
	return nil
}
