package eval

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ToJSON spells v as OPA's json.marshal does: compactly, with sorted keys, sets as
// arrays, and other keys than strings as their JSON text. Undefined becomes null.
func ToJSON(v Value) []byte { return appendJSON(nil, v) }

func appendJSON(b []byte, v Value) []byte {
	switch v.kind {
	case KindBool:
		return strconv.AppendBool(b, v.n != 0)
	case KindNumber:
		return append(b, v.numberText()...)
	case KindString:
		return appendJSONString(b, v.text())
	case KindArray, KindSet:
		b = append(b, '[')
		for i, item := range v.Items() {
			b = appendJSON(appendSeparator(b, i, ","), item)
		}
		return append(b, ']')
	case KindObject:
		c := withStringKeys(v.members())
		b = append(b, '{')
		for i, key := range c.keys {
			b = appendJSONString(appendSeparator(b, i, ","), key.text())
			b = appendJSON(append(b, ':'), c.values[i])
		}
		return append(b, '}')
	}
	return append(b, "null"...)
}

func appendSeparator(b []byte, index int, separator string) []byte {
	if index == 0 {
		return b
	}
	return append(b, separator...)
}

func withStringKeys(c *collection) *collection {
	if !slices.ContainsFunc(c.keys, func(key Value) bool { return key.kind != KindString }) {
		return c
	}
	result := newObject(len(c.keys))
	for i, key := range c.keys {
		if key.kind != KindString {
			key = String(string(ToJSON(key)))
		}
		result.put(key, c.values[i])
	}
	return result.settled()
}

func appendJSONString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for i, r := range s {
		switch {
		case r < ' ' || r == '"' || r == '\\':
			if short := strings.IndexRune(escapedChars, r); short >= 0 {
				b = append(b, '\\', escapeLetters[short])
				continue
			}
			fallthrough
		case r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029',
			r == utf8.RuneError && !strings.HasPrefix(s[i:], "\uFFFD"):
			b = append(b, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}

// String spells v as Rego does.
func (v Value) String() string { return string(appendRego(nil, v)) }

func appendRego(b []byte, v Value) []byte {
	switch v.kind {
	case KindUndefined:
		return append(b, "undefined"...)
	case KindString:
		return strconv.AppendQuote(b, v.text())
	case KindArray:
		return append(appendRegoItems(append(b, '['), v.Items()), ']')
	case KindSet:
		if v.Len() == 0 {
			return append(b, "set()"...)
		}
		return append(appendRegoItems(append(b, '{'), v.Items()), '}')
	case KindObject:
		c := v.members()
		b = append(b, '{')
		for i, key := range c.keys {
			b = appendRego(appendSeparator(b, i, ", "), key)
			b = appendRego(append(b, ": "...), c.values[i])
		}
		return append(b, '}')
	}
	return appendJSON(b, v)
}

func appendRegoItems(b []byte, items []Value) []byte {
	for i, item := range items {
		b = appendRego(appendSeparator(b, i, ", "), item)
	}
	return b
}
