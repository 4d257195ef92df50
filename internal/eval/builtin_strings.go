package eval

import (
	"slices"
	"strings"
	"unicode/utf8"
)

var stringBuiltins = []builtin{
	{"concat", "sl", shares, concat},
	{"contains", "ss", 0, func(_ *machine, a []Value) Value { return Bool(strings.Contains(a[0].text(), a[1].text())) }},
	{"startswith", "ss", peeks, func(m *machine, a []Value) Value { return m.hasAffix(a, strings.HasPrefix) }},
	{"endswith", "ss", peeks, func(m *machine, a []Value) Value { return m.hasAffix(a, strings.HasSuffix) }},
	{"strings.any_prefix_match", "xx", peeks, func(m *machine, a []Value) Value { return m.hasAffix(a, strings.HasPrefix) }},
	{"strings.any_suffix_match", "xx", peeks, func(m *machine, a []Value) Value { return m.hasAffix(a, strings.HasSuffix) }},
	{"strings.count", "ss", 0, func(_ *machine, a []Value) Value { return intValue(strings.Count(a[0].text(), a[1].text())) }},
	{"indexof", "ss", 0, indexOf},
	{"indexof_n", "ss", 0, indexesOf},
	{"substring", "snn", shares, substring},
	{"lower", "s", 0, func(_ *machine, a []Value) Value { return String(strings.ToLower(a[0].text())) }},
	{"upper", "s", 0, func(_ *machine, a []Value) Value { return String(strings.ToUpper(a[0].text())) }},
	{"split", "ss", shares, func(m *machine, a []Value) Value { return Array(m.split(a)...) }},
	{"strings.split_n", "ssn", shares, splitN},
	{"replace", "sss", shares, replace},
	{"strings.replace_n", "os", shares, replaceN},
	{"strings.reverse", "s", 0, reverse},
	{"trim", "ss", shares, func(m *machine, a []Value) Value { return m.trim(a, strings.Trim) }},
	{"trim_left", "ss", shares, func(m *machine, a []Value) Value { return m.trim(a, strings.TrimLeft) }},
	{"trim_right", "ss", shares, func(m *machine, a []Value) Value { return m.trim(a, strings.TrimRight) }},
	{"trim_prefix", "ss", shares, func(_ *machine, a []Value) Value { return String(strings.TrimPrefix(a[0].text(), a[1].text())) }},
	{"trim_suffix", "ss", shares, func(_ *machine, a []Value) Value { return String(strings.TrimSuffix(a[0].text(), a[1].text())) }},
	{"trim_space", "s", shares, func(_ *machine, a []Value) Value { return String(strings.TrimSpace(a[0].text())) }},
}

func concat(m *machine, a []Value) Value {
	separator, items := a[0].text(), a[1].Items()
	if !allOfKind(items, KindString) {
		return m.wrongType(1)
	}
	size := len(separator) * len(items)
	for i := range items {
		size += int(items[i].n)
	}
	m.allocate(size)
	var joined strings.Builder
	joined.Grow(size)
	for i := range items {
		if i > 0 {
			joined.WriteString(separator)
		}
		joined.WriteString(items[i].text())
	}
	return String(joined.String())
}

// hasAffix takes a string, or a list of them, on each side.
func (m *machine) hasAffix(a []Value, has func(s, affix string) bool) Value {
	var sides [2][]Value
	for i := range sides {
		sides[i] = a[i : i+1]
		if a[i].kind == KindArray || a[i].kind == KindSet {
			sides[i] = a[i].Items()
			m.spend(len(sides[i]) / 4)
		}
		if !allOfKind(sides[i], KindString) {
			return m.wrongType(i)
		}
	}
	for _, s := range sides[0] {
		m.walk(a[1])
		for i := range sides[1] {
			if has(s.text(), sides[1][i].text()) {
				return Bool(true)
			}
		}
	}
	return Bool(false)
}

func indexOf(m *machine, a []Value) Value {
	s, search := a[0].text(), a[1].text()
	if search == "" {
		return m.fail("empty search character")
	}
	i := strings.Index(s, search)
	if i > 0 {
		i = utf8.RuneCountInString(s[:i])
	}
	return intValue(i)
}

func indexesOf(m *machine, a []Value) Value {
	s, search := a[0].text(), a[1].text()
	if search == "" {
		return m.fail("empty search character")
	}
	var found []Value
	for runes, i := 0, strings.Index(s, search); i >= 0; i = strings.Index(s, search) {
		m.walk(a[1])
		runes += utf8.RuneCountInString(s[:i])
		found = append(found, intValue(runes))
		s, runes = s[runeOffset(s[i:], 1)+i:], runes+1
	}
	return Array(found...)
}

// runeOffset returns the length in bytes of the first n characters of s.
func runeOffset(s string, n int) int {
	for offset := range s {
		if n == 0 {
			return offset
		}
		n--
	}
	return len(s)
}

func substring(m *machine, a []Value) Value {
	ints, ok := m.integers(a, 1)
	if !ok {
		return Value{}
	}
	s, start, length := a[0].text(), ints[0], ints[1]
	if start < 0 {
		return m.fail("negative offset")
	}
	s = s[runeOffset(s, start):]
	if length >= 0 {
		s = s[:runeOffset(s, length)]
	}
	return String(s)
}

func (m *machine) split(a []Value) []Value {
	s, separator := a[0].text(), a[1].text()
	most := strings.Count(s, separator) + 1
	m.spend(most)
	m.allocate(collectionBytes + most*valueBytes)
	parts := make([]Value, 0, most)
	for part := range strings.SplitSeq(s, separator) {
		parts = append(parts, String(part))
	}
	return parts
}

// splitN returns the first n parts, or the last -n.
func splitN(m *machine, a []Value) Value {
	ints, ok := m.integers(a, 2)
	if !ok {
		return Value{}
	}
	parts, n := m.split(a), ints[0]
	if n < 0 {
		return Array(parts[max(0, len(parts)+n):]...)
	}
	return Array(parts[:min(n, len(parts))]...)
}

func replace(m *machine, a []Value) Value {
	s, old, with := a[0].text(), a[1].text(), a[2].text()
	matches := strings.Count(s, old)
	if matches == 0 {
		return a[0]
	}
	m.spend(matches)
	if old == "" { // OPA inserts between bytes, not characters
		m.allocate((len(s) + 1) * (len(with) + 1))
		return String(strings.NewReplacer("", with).Replace(s))
	}
	m.allocate(len(s) + matches*len(with))
	return String(strings.ReplaceAll(s, old, with))
}

func replaceN(m *machine, a []Value) Value {
	patterns, s := a[0].members(), a[1].text()
	if !allOfKind(patterns.keys, KindString) || !allOfKind(patterns.values, KindString) {
		return m.wrongType(0)
	}
	var pairs []string
	for i, old := range patterns.keys {
		m.walk(a[1])
		if strings.Contains(s, old.text()) {
			pairs = append(pairs, old.text(), patterns.values[i].text())
		}
	}
	if pairs == nil {
		return a[1]
	}
	m.spend(len(s))
	out := meteredText{m: m}
	_, _ = strings.NewReplacer(pairs...).WriteString(&out, s) // out never fails
	return String(out.text.String())
}

// meteredText is an io.Writer that pays for its memory as it grows.
type meteredText struct {
	m    *machine
	text strings.Builder
}

func (t *meteredText) Write(p []byte) (int, error) {
	t.m.allocate(len(p))
	return t.text.Write(p)
}

func reverse(_ *machine, a []Value) Value {
	s := a[0].text()
	reversed := []byte(s)
	for i := 0; i < len(s); {
		size := runeOffset(s[i:], 1)
		slices.Reverse(reversed[i : i+size])
		i += size
	}
	slices.Reverse(reversed)
	return String(string(reversed))
}

// trim pays for a search of the cutset at each character that goes.
func (m *machine) trim(a []Value, trim func(s, cutset string) string) Value {
	const bytesSearchedPerStep = 256
	m.spend(int(a[0].n * a[1].n / bytesSearchedPerStep))
	return String(trim(a[0].text(), a[1].text()))
}
