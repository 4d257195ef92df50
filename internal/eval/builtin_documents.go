package eval

import (
	"slices"
	"strconv"
	"strings"
)

// These take paths into a document: JSON Pointers, or arrays of keys.
var documentBuiltins = []builtin{
	{"json.filter", "ol", 0, func(m *machine, a []Value) Value { return m.prune(a, true) }},
	{"json.remove", "ol", 0, func(m *machine, a []Value) Value { return m.prune(a, false) }},
	{"json.patch", "xa", 0, jsonPatch},
	{"json.pointer_escape", "s", 0, func(_ *machine, a []Value) Value {
		return String(strings.ReplaceAll(strings.ReplaceAll(a[0].text(), "~", "~0"), "/", "~1"))
	}},
}

func (m *machine) parsePath(v Value) (path []Value, ok bool) {
	if v.kind != KindString || v.n == 0 {
		return v.Items(), v.kind == KindArray || v.kind == KindString
	}
	for part := range strings.SplitSeq(strings.TrimLeft(v.text(), "/"), "/") {
		m.allocate(valueBytes)
		path = append(path, String(strings.ReplaceAll(strings.ReplaceAll(part, "~1", "/"), "~0", "~")))
	}
	return path, true
}

// prune keeps only the paths a[1] of the document a[0], or all but those.
func (m *machine) prune(a []Value, keep bool) Value {
	var paths [][]Value
	for _, item := range a[1].Items() {
		path, ok := m.parsePath(item)
		if !ok {
			return m.wrongType(1)
		}
		if len(path) > 0 {
			paths = append(paths, path)
		}
	}
	return m.pruned(a[0], paths, keep)
}

func (m *machine) pruned(v Value, paths [][]Value, keep bool) Value {
	if v.kind < KindArray {
		return v
	}
	c := &collection{}
	eachChild(v, func(key, child Value) {
		if v.kind == KindArray {
			key = String(key.numberText())
		}
		switch tails, named := m.pathsUnder(key, paths); {
		case named && !keep, !named && len(tails) == 0 && keep:
			return
		case !named && len(tails) > 0:
			child = m.pruned(child, tails, keep)
		}
		switch v.kind {
		case KindArray:
			c.values = append(c.values, child)
		case KindSet:
			c.add(child)
		default:
			c.put(key, child)
		}
	})
	return c.as(v.kind)
}

// pathsUnder returns the rest of the paths that start with key, and whether one ends there.
func (m *machine) pathsUnder(key Value, paths [][]Value) (tails [][]Value, named bool) {
	m.spend(len(paths))
	for _, path := range paths {
		if m.equal(path[0], key) {
			tails, named = append(tails, path[1:]), named || len(path) == 1
		}
	}
	return tails, named
}

// jsonPatch applies RFC 6902 operations.
func jsonPatch(m *machine, a []Value) Value {
	document := a[0]
	for _, operation := range a[1].Items() {
		document = m.patch(document, operation)
		if !document.Defined() {
			return m.fail("an operation is malformed or does not apply")
		}
		m.walk(document)
	}
	return document
}

// patch is undefined if the operation fails.
func (m *machine) patch(document, operation Value) Value {
	path, hasPath := m.parsePath(operation.Get("path"))
	from, hasFrom := m.parsePath(operation.Get("from"))
	name, _ := operation.Get("op").Text()
	value := operation.Get("value")
	if name == "move" || name == "copy" {
		value = follow(document, from)
		if !hasFrom {
			return Value{}
		}
	}
	switch {
	case !hasPath || !value.Defined() && name != "remove":
		return Value{}
	case name == "remove":
		return m.edit(document, path, Value{})
	case name == "replace":
		return m.edit(m.edit(document, path, Value{}), path, value)
	case name == "move":
		return m.edit(m.edit(document, from, Value{}), path, value)
	case name == "add", name == "copy":
		return m.edit(document, path, value)
	case name == "test" && m.equal(follow(document, path), value):
		return document
	}
	return Value{}
}

// pathKey returns the key of v that a path's segment means: an array takes "0" and
// "-" as well as numbers.
func pathKey(v, segment Value) Value {
	text, ok := segment.Text()
	if v.kind != KindArray || !ok {
		return segment
	}
	if text == "-" {
		return intValue(v.Len())
	}
	if i, err := strconv.Atoi(text); err == nil && strconv.Itoa(i) == text {
		return intValue(i)
	}
	return segment
}

func follow(v Value, path []Value) Value {
	for _, segment := range path {
		v = v.at(pathKey(v, segment))
	}
	return v
}

// edit returns v with value inserted at path, or, if value is undefined, with what
// is there removed. The result is undefined if the path leads nowhere.
func (m *machine) edit(v Value, path []Value, value Value) Value {
	if len(path) == 0 {
		return value
	}
	key := pathKey(v, path[0])
	if len(path) == 1 && value.Defined() {
		return m.inserted(v, key, value)
	}
	child := v.at(key)
	if !child.Defined() {
		return Value{}
	}
	rest := m.removed(v, key)
	if len(path) == 1 {
		return rest
	}
	child = m.edit(child, path[1:], value)
	if !child.Defined() {
		return Value{}
	}
	if v.kind == KindSet {
		key = child
	}
	return m.inserted(rest, key, child)
}

func (m *machine) inserted(v, key, value Value) Value {
	i, isIndex := key.index()
	switch {
	case v.kind == KindObject:
		c := m.copyOf(v)
		c.put(key, value)
		return c.as(KindObject)
	case v.kind == KindSet && Equal(key, value):
		return union([]Value{v, Set(value)})
	case v.kind == KindArray && isIndex && i >= 0 && i <= int64(v.Len()):
		return Array(slices.Insert(slices.Clone(v.Items()), int(i), value)...)
	}
	return Value{}
}

// removed requires v to have key.
func (m *machine) removed(v, key Value) Value {
	m.spend(v.Len())
	c := v.shallowCopy()
	index, _ := key.index()
	i := int(index)
	if v.kind != KindArray {
		i, _ = c.search(key)
		c.keys = slices.Delete(c.keys, i, i+1)
	}
	if v.kind != KindSet {
		c.values = slices.Delete(c.values, i, i+1)
	}
	return c.as(v.kind)
}
