package policy

import (
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

func (c *Config) readKeys(n node) {
	c.Keys, c.teams = map[string]string{}, map[string]bool{}
	n.Entries(parseDigest, func(digest string, value node) {
		c.Keys[digest] = value.Text(safeName)
		c.teams[strings.ToLower(c.Keys[digest])] = true
	})
}

// Team returns the name under which the caller's key is listed, or "".
func (c *Call) Team() string {
	if len(c.engine.config.Keys) == 0 {
		return ""
	}
	return c.engine.config.Keys[c.Key()]
}

// HoldsTeamKey reports a header, or the path, that has a team's key. That need not be the credential by which the caller is known.
func (c *Call) HoldsTeamKey(header [2]string) bool {
	credential := wire.Credential(wire.Headers{header}, nil)
	return credential != "" && c.engine.config.Keys[c.engine.digestOf(credential)] != ""
}

// IsKnown reports whether the caller has a team's key or, where tenants are mTLS identities, one of those.
func (c *Call) IsKnown() bool {
	tenant := c.engine.config.Tenant
	return c.Team() != "" || tenant.isVerified() && c.Select(tenant) != ""
}

// isVerified reports a value that Envoy has checked against a certificate.
func (s Selector) isVerified() bool { return s.Kind == SelectPrincipal || s.Kind == SelectNamespace }

// configuredTenant is the caller's team, if it has one. Without its key, nobody can claim a team's name.
func (c *Call) configuredTenant() string {
	if team := c.Team(); team != "" {
		return team
	}
	config := c.engine.config
	tenant := c.Select(config.Tenant)
	if len(config.teams) > 0 && !config.Tenant.isVerified() && config.teams[strings.ToLower(tenant)] {
		return ""
	}
	return tenant
}
