package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// ConfigError says which field of a configuration is wrong, and why.
type ConfigError struct {
	// Field is a path such as "limits[0].rpm", or "" for the whole document.
	Field  string
	Reason string
	// Offset is the field's position in the JSON text, in bytes.
	Offset int
}

func (e *ConfigError) Error() string {
	if e.Field == "" {
		return e.Reason
	}
	return e.Field + ": " + e.Reason
}

// node is one JSON value being read. Reading never stops: a bad value yields
// zero, and the document keeps its first error.
type node struct {
	value gjson.Result
	field string
	// offset is that of the value's key, if it has one: a value may start on a later line.
	offset int
	*reading
	// keep files the value's canonical form in its parent's.
	keep func(canonical any)
}

// reading is what the nodes of one document share.
type reading struct {
	first *ConfigError
	// whole keeps overrides in the canonical form. There can be 100,000, which Rego has no use for.
	whole bool
	// outline is nil when a real document is read.
	outline outline
}

// readDocument runs read on valid JSON, and returns its canonical form.
func readDocument(json string, whole bool, read func(node)) (canonical any, err error) {
	r := &reading{whole: whole}
	read(node{value: gjson.Parse(json), reading: r, keep: func(v any) { canonical = v }})
	if r.first != nil {
		return nil, r.first
	}
	return canonical, nil
}

func (n node) fail(format string, args ...any) {
	if !n.failed() {
		n.first = &ConfigError{Field: n.field, Reason: fmt.Sprintf(format, args...), Offset: n.offset}
	}
}

func (n node) failed() bool { return n.first != nil }

// given tells a node that was read from the zero node of an absent field.
func (n node) given() bool { return n.reading != nil }

func (n node) expected(what string) {
	n.fail("expected %s, found %s", what, describe(n.value))
}

func describe(v gjson.Result) string {
	switch {
	case v.IsObject():
		return "a mapping"
	case v.IsArray():
		return "a list"
	case v.Type == gjson.Null:
		return "no value"
	case v.Type == gjson.String:
		return quote(v.Str)
	}
	return quote(v.Raw)
}

// quote shows a user's text in a message, unless it may be a credential.
func quote(text string) string {
	const longest = 64
	if looksLikeCredential(text) {
		return "(hidden, as it looks like a credential)"
	}
	if len(text) > longest {
		return strconv.Quote(text[:longest]) + "..."
	}
	return strconv.Quote(text)
}

// entries reads a mapping. For each key, name returns the canonical spelling,
// or fails the node that it is given; two keys with one spelling are an error.
func (n node) entries(name func(key string, at node) string, read func(name string, value node)) {
	if n.outlined() {
		n.outline.entries(n, read)
		return
	}
	if !n.value.IsObject() {
		n.expected("a mapping")
		return
	}
	canonical := map[string]any{}
	n.keep(canonical)
	n.value.ForEach(func(key, value gjson.Result) bool {
		at := node{value: key, field: n.field, offset: key.Index, reading: n.reading}
		spelling := name(key.Str, at)
		if _, seen := canonical[spelling]; seen {
			at.fail("%s is given twice", quote(spelling))
		}
		if n.failed() {
			return false
		}
		read(spelling, node{value, joinField(n.field, spelling), key.Index, n.reading, func(v any) { canonical[spelling] = v }})
		return !n.failed()
	})
}

func joinField(parent, name string) string {
	if isDigest(name) {
		return parent + "[" + name + "]"
	}
	if !isSafeName(name) || looksLikeCredential(name) {
		return parent + "[" + quote(name) + "]"
	}
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// fields maps each key that a mapping may have to its reader.
type fields map[string]func(node)

// object reads a mapping with fixed keys. max_wait, max-wait and MaxWait are one key.
func (n node) object(known fields) {
	if n.outlined() {
		n.outline.object(n, known)
		return
	}
	n.entries(func(key string, at node) string {
		if known[key] != nil {
			return key
		}
		names := slices.Sorted(maps.Keys(known))
		if name, ok := FindName(key, names); ok {
			return name
		}
		if key != "" && allDigits(key) {
			at.fail("unknown key %s: inside braces a comma splits a number, so write it without commas", quote(key))
		}
		at.fail("unknown key %s%s", quote(key), Suggest(key, names))
		return ""
	}, func(name string, value node) { known[name](value) })
}

// list reads a list, or a lone item as a list of one.
func (n node) list(read func(item node)) {
	if n.outlined() {
		n.outline.list(n, read)
		return
	}
	canonical := []any{}
	add := func(v any) { canonical = append(canonical, v) }
	switch {
	case n.value.IsArray():
		n.value.ForEach(func(index, item gjson.Result) bool {
			read(node{item, n.field + "[" + strconv.Itoa(int(index.Num)) + "]", item.Index, n.reading, add})
			return !n.failed()
		})
	case n.value.Type == gjson.Null:
		n.expected("a list")
	default:
		read(node{n.value, n.field, n.offset, n.reading, add})
	}
	n.keep(canonical)
}

// scalar returns a string or a number as it was written.
func (n node) scalar(what string) string {
	if n.value.Type == gjson.String {
		return strings.TrimSpace(n.value.Str)
	}
	if n.value.Type != gjson.Number {
		n.expected(what)
		return ""
	}
	return n.value.Raw
}

// parse reads a scalar with a function whose error completes a sentence about it.
func parse[T any](n node, what string, from func(string) (T, error)) T {
	text := n.scalar(what)
	v, err := from(text)
	if errors.As(err, &secretError{}) {
		n.fail("%v", err)
	} else if err != nil {
		n.fail("%s %v", quote(text), err)
	}
	return v
}

// text reads a string and keeps the form that clean gives it.
func (n node) text(clean func(string) (string, error)) string {
	n.accepts(scalarKind{kind: "string"})
	// On their way here 4.10 may have become 4.1, and a long id may have been rounded.
	const exactDigits = 15
	if raw := n.value.Raw; n.value.Type == gjson.Number && (!allDigits(raw) || len(raw) > exactDigits) {
		n.fail("%s was read as a number: put it in quotes", quote(raw))
	}
	if n.value.IsBool() {
		n.value = gjson.Result{Type: gjson.String, Str: n.value.Raw}
	}
	text := parse(n, "text", clean)
	n.keep(text)
	return text
}

// choice reads one of names, and returns its index.
func (n node) choice(names ...string) int {
	n.accepts(scalarKind{kind: "string", choices: names})
	text := n.scalar("one of " + strings.Join(names, ", "))
	name, ok := FindName(text, names)
	if !ok {
		n.fail("unknown value %s%s", quote(text), Suggest(text, names))
		return 0
	}
	n.keep(name)
	return slices.Index(names, name)
}

func (n node) boolean() bool {
	n.accepts(scalarKind{kind: "boolean"})
	on := false
	switch strings.ToLower(strings.TrimSpace(n.value.String())) {
	case "true", "yes", "on":
		on = true
	case "false", "no", "off":
	default:
		n.expected("true or false")
	}
	n.keep(on)
	return on
}
