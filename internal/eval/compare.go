package eval

import (
	"cmp"
	"strings"
)

// Equal reports whether a and b are the same Rego value; 1 and 1.0 are.
func Equal(a, b Value) bool {
	switch {
	case a.kind != b.kind:
		return false
	case a.kind == KindString:
		return a.text() == b.text()
	case a.p == b.p && a.n == b.n:
		return true
	case a.p == nil && b.p == nil:
		return false
	}
	return Compare(a, b) == 0
}

// Compare orders any two values as Rego does, and returns -1, 0 or 1.
func Compare(a, b Value) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == KindString:
		return strings.Compare(a.text(), b.text())
	case a.p == b.p && (a.p == nil || a.n == b.n):
		return cmp.Compare(a.n, b.n)
	case a.kind == KindNumber:
		return a.decimal().compare(b.decimal())
	}
	return a.members().compare(b.members())
}

func (c *collection) compare(other *collection) int {
	size, otherSize := max(len(c.keys), len(c.values)), max(len(other.keys), len(other.values))
	for i := range min(size, otherSize) {
		if len(c.keys) > 0 {
			if order := Compare(c.keys[i], other.keys[i]); order != 0 {
				return order
			}
		}
		if len(c.values) > 0 {
			if order := Compare(c.values[i], other.values[i]); order != 0 {
				return order
			}
		}
	}
	return cmp.Compare(size, otherSize)
}
