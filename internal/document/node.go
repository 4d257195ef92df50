// Package document reads every file that a user writes: configurations, cases, workloads
// and a policy's data. So they all spell values alike, and their errors look alike.
//
// The module reads its configuration with it too. It must not link YAML or encoding/json,
// so package textfile turns a file into the JSON that is read here.
package document

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Error says which field of a document is wrong, and why. It never holds a credential.
type Error struct {
	// Field is a path such as "limits[0].rpm", or "" for the whole document.
	Field  string
	Reason string
	// Offset is the field's position in the JSON text, in bytes.
	Offset int
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Reason
	}
	return e.Field + ": " + e.Reason
}

// Node is one JSON value being read. Reading never stops: a bad value yields
// zero, and the document keeps its first error. The zero Node is that of an absent key.
type Node struct {
	Value jsonview.Value
	Field string
	// Offset is that of the value's key, if it has one: a value may start on a later line.
	Offset int
	// Keep files the value's canonical form in its parent's.
	Keep func(canonical any)
	*reading
}

// reading is what the nodes of one document share.
type reading struct {
	first *Error
	// source is nil if the text did not come from a file.
	source *Document
	// outline is nil when a real document is read.
	outline Outline
}

// Read runs read on valid JSON, and returns its canonical form. Its error is an *Error.
func Read(json string, read func(Node)) (canonical any, err error) {
	r := &reading{}
	read(Node{Value: jsonview.Parse(json), reading: r, Keep: func(v any) { canonical = v }})
	if r.first != nil {
		return nil, r.first
	}
	return canonical, nil
}

// Fail records an error at this value, unless the document has one already.
func (n Node) Fail(format string, args ...any) {
	if !n.Failed() {
		n.first = &Error{Field: n.Field, Reason: fmt.Sprintf(format, args...), Offset: n.Offset}
	}
}

// Failed reports whether the document has an error.
func (n Node) Failed() bool { return n.first != nil }

// Given tells a node that was read from that of an absent key.
func (n Node) Given() bool { return n.reading != nil }

// IsNull reports whether the node has no value, as after "key:".
func (n Node) IsNull() bool { return n.Value.IsNull() }

// Expected fails a value of the wrong kind.
func (n Node) Expected(what string) {
	found := Quote(n.Value.Raw)
	switch {
	case n.Value.IsObject():
		found = "a mapping"
	case n.Value.IsArray():
		found = "a list"
	case n.IsNull():
		found = "no value"
	case n.Value.Type == jsonview.String:
		found = Quote(n.Value.Str)
	}
	n.Fail("expected %s, found %s", what, found)
}

// Entries reads a mapping with any keys, in the form that clean gives them.
func (n Node) Entries(clean func(string) (string, error), read func(key string, value Node)) {
	n.entries(func(key Node) string { return Scalar(key, "text", clean) }, read)
}

// entries reads a mapping. For each key, name returns the canonical spelling,
// or fails the key; two keys with one spelling are an error.
func (n Node) entries(name func(key Node) string, read func(name string, value Node)) {
	switch {
	case !n.Given():
		return
	case n.outlined():
		n.outline.Entries(n, read)
		return
	case !n.Value.IsObject():
		n.Expected("a mapping")
		return
	}
	canonical := map[string]any{}
	n.Keep(canonical)
	n.Value.ForEach(func(key, value jsonview.Value) bool {
		at := Node{Value: key, Field: n.Field, Offset: key.Index, reading: n.reading}
		spelling := name(at)
		if _, seen := canonical[spelling]; seen {
			at.Fail("%s is given twice", Quote(spelling))
		}
		if n.Failed() {
			return false
		}
		canonical[spelling] = nil // its reader may put the value off until later
		read(spelling, Node{value, joinField(n.Field, spelling), key.Index, func(v any) { canonical[spelling] = v }, n.reading})
		return !n.Failed()
	})
}

func joinField(parent, name string) string {
	switch {
	case IsDigest(name):
		return parent + "[" + name + "]"
	case !IsSafeName(name) || LooksLikeCredential(name):
		return parent + "[" + Quote(name) + "]"
	case parent == "":
		return name
	}
	return parent + "." + name
}

// Fields maps each key that a mapping may have to its reader.
type Fields map[string]func(Node)

// Object reads a mapping with fixed keys. max_wait, max-wait and MaxWait are one key.
func (n Node) Object(known Fields) {
	if n.outlined() {
		n.outline.Object(n, known)
		return
	}
	n.entries(func(at Node) string {
		key := at.Value.Str
		if known[key] != nil {
			return key
		}
		names := slices.Sorted(maps.Keys(known))
		if name, ok := FindName(key, names); ok {
			return name
		}
		if key != "" && allDigits(key) {
			at.Fail("unknown key %s: inside braces a comma splits a number, so write it without commas", Quote(key))
		}
		at.Fail("unknown key %s%s", Quote(key), Suggest(key, names))
		return ""
	}, func(name string, value Node) { known[name](value) })
}

// Members is Object for keys that must be looked at together. It returns those that are given.
func (n Node) Members(names ...string) map[string]Node {
	members, known := map[string]Node{}, Fields{}
	for _, name := range names {
		known[name] = func(value Node) { members[name] = value }
	}
	n.Object(known)
	return members
}

// List reads a list, or a lone item as a list of one.
func (n Node) List(read func(item Node)) {
	if !n.Given() {
		return
	}
	if n.outlined() {
		n.outline.List(n, read)
		return
	}
	canonical := []any{}
	add := func(v any) { canonical = append(canonical, v) }
	switch {
	case n.Value.IsArray():
		index := 0
		n.Value.ForEach(func(_, item jsonview.Value) bool {
			read(Node{item, n.Field + "[" + strconv.Itoa(index) + "]", item.Index, add, n.reading})
			index++
			return !n.Failed()
		})
	case n.IsNull():
		n.Expected("a list")
	default:
		read(Node{n.Value, n.Field, n.Offset, add, n.reading})
	}
	n.Keep(canonical)
}

// Any reads a value of any shape, as maps, slices and what leaf makes of each scalar. Keys stay as they were written.
func (n Node) Any(leaf func(Node) any) any {
	switch {
	case n.Value.IsObject():
		members := map[string]any{}
		n.entries(func(key Node) string { return key.Value.Str }, func(key string, value Node) { members[key] = value.Any(leaf) })
		return members
	case n.Value.IsArray():
		items := []any{}
		n.List(func(item Node) { items = append(items, item.Any(leaf)) })
		return items
	}
	return leaf(n)
}
