package policy

import (
	"slices"
	"strings"
)

// StatusAccess says who may ask for the filter's status, which names every tenant's use.
type StatusAccess struct {
	keys       []string
	principals patterns
	given      bool
}

// Enabled reports whether the configuration names anyone.
func (s *StatusAccess) Enabled() bool { return s.given }

// Allows reports whether the caller has a listed key or mTLS identity.
func (s *StatusAccess) Allows(c *Call) bool {
	return slices.Contains(s.keys, c.Key()) || c.principal() != "" && s.principals.match(strings.ToLower(c.principal()))
}

func (s *StatusAccess) read(n node) {
	n.Object(fields{
		"keys": func(n node) {
			n.List(func(item node) { s.keys, s.given = append(s.keys, item.Text(parseDigest)), true })
		},
		"principals": func(n node) {
			n.List(func(item node) {
				s.principals.add(item.Text(anyPattern))
				s.given = true
			})
		},
	})
	if !s.given {
		n.Fail("needs keys or principals, to say who may ask: `llmlimit key --new` makes a key")
	}
}
