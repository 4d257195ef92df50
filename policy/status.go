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
		"principals": s.readPrincipals,
	})
	if !s.given {
		n.Fail("needs keys or principals, to say who may ask: `llmlimit key --new` makes a key")
	}
}

func (s *StatusAccess) readPrincipals(n node) {
	written := listPatterns(n, anyPattern)
	if len(written) == 0 {
		return
	}
	s.principals, s.given = *patternsOf(written), true
	if s.principals.onlyExcludes {
		n.Fail(`has only exclusions, which would let every other identity in: add those who may ask, such as "spiffe://*/ns/ops/*"`)
	}
}
