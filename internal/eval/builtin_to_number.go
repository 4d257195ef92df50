package eval

import (
	"strconv"
	"strings"
)

func toNumber(m *machine, a []Value) Value {
	switch v := a[0]; v.kind {
	case KindNull, KindBool:
		return Int(v.n)
	case KindNumber:
		return v
	case KindString:
		return m.parseNumber(v.text())
	}
	return m.wrongType(0)
}

// parseNumber takes what Go's ParseFloat takes, such as +1, .5 and 007.
func (m *machine) parseNumber(s string) Value {
	if v := Number(s); v.small() {
		return v
	}
	unsigned := strings.TrimLeft(s, "+-")
	if word := strings.ToLower(unsigned); word == "inf" || word == "infinity" || word == "nan" {
		return m.wrongType(0)
	}
	f, err := strconv.ParseFloat(s, 64)
	switch {
	case err != nil:
		return m.fail("not a number")
	case strings.ContainsAny(s, "xX"):
		return Float(f)
	}
	v := Number(s)
	if !v.Defined() {
		v = respell(unsigned, s[0] == '-')
	}
	if !v.inRange() {
		return m.fail("number out of range")
	}
	return v
}

// respell turns a decimal with leading zeros or a bare point into JSON.
func respell(unsigned string, negative bool) Value {
	whole := skipDigits(unsigned, 0)
	text, rest := strings.TrimLeft(unsigned[:whole], "0"), unsigned[whole:]
	if text == "" {
		text = "0"
	}
	if negative {
		text = "-" + text
	}
	if strings.HasPrefix(rest, ".") && skipDigits(rest, 1) == 1 {
		rest = rest[1:]
	}
	return Number(text + rest)
}

// inRange reports whether OPA would read a number: it stops at 2 to the ±100,000.
func (v Value) inRange() bool {
	if v.kind != KindNumber || v.small() || !strings.ContainsAny(v.text(), "eE") {
		return v.Defined()
	}
	return v.decimal().inRange()
}

func (d decimal) inRange() bool {
	const maxPoint = 30103
	return -maxPoint < d.point && d.point <= maxPoint
}
