package eval

import "slices"

var objectBuiltins = []builtin{
	{"object.get", "oxx", peeks | shares, objectGet},
	{"object.keys", "o", peeks | shares, objectKeys},
	{"object.filter", "oc", peeks | shares, objectFilter},
	{"object.remove", "oc", peeks | shares, objectRemove},
	{"object.union", "oo", peeks | shares, func(m *machine, a []Value) Value { return m.merge(a[0], a[1]) }},
	{"object.union_n", "a", peeks | shares, objectUnionN},
	{"object.subset", "cc", 0, objectSubset},
}

func objectGet(m *machine, a []Value) Value {
	m.walk(a[1])
	v, path := a[0], a[1:2]
	if a[1].kind == KindArray {
		path = a[1].Items()
	}
	for _, key := range path {
		v = v.at(key)
		if !v.Defined() {
			return a[2]
		}
	}
	return v
}

func objectKeys(m *machine, a []Value) Value {
	keys := a[0].members().keys
	m.spend(len(keys))
	m.allocate(collectionBytes)
	return (&collection{keys: slices.Clip(keys)}).as(KindSet)
}

// namedKeys returns the keys that an array, set or object names.
func (m *machine) namedKeys(v Value) []Value {
	m.walk(v)
	if v.kind == KindArray {
		return v.Items()
	}
	return v.members().keys
}

// objectFilter reads only the named members, so the rest of a lazy object stays unread.
func objectFilter(m *machine, a []Value) Value {
	result := m.empty(KindObject)
	for _, key := range m.namedKeys(a[1]) {
		if v := a[0].at(key); v.Defined() {
			m.open(result, key).put(key, v)
		}
	}
	return result
}

func objectRemove(m *machine, a []Value) Value {
	removed, result := Set(m.namedKeys(a[1])...), m.empty(KindObject)
	for key, v := range a[0].Members() {
		if !removed.collection().has(key) {
			m.open(result, key).put(key, v)
		}
	}
	return result
}

func objectUnionN(m *machine, a []Value) Value {
	if !allOfKind(a[0].Items(), KindObject) {
		return m.wrongType(0)
	}
	m.spend(a[0].Len())
	result := m.empty(KindObject)
	for _, object := range a[0].Items() {
		for key, v := range object.Members() {
			c := m.open(result, key)
			c.put(key, m.merge(c.get(key), v))
		}
	}
	return result
}

func objectSubset(m *machine, a []Value) Value {
	super, sub := a[0], a[1]
	if super.kind == KindArray && sub.kind == KindSet {
		super = Set(super.Items()...)
	}
	if super.kind != sub.kind {
		return m.wrongType(1)
	}
	return Bool(m.includes(super, sub))
}

// includes reports whether sub is a subset, a run of an array, or an object whose
// members are each included.
func (m *machine) includes(super, sub Value) bool {
	switch {
	case super.kind != sub.kind || sub.kind < KindArray:
		return Equal(super, sub)
	case sub.kind == KindSet:
		return keepItems(sub, super, false).Len() == 0
	case sub.kind == KindArray:
		for rest, run := super.Items(), sub.Items(); len(rest) >= len(run); rest = rest[1:] {
			if slices.EqualFunc(rest[:len(run)], run, m.equal) {
				return true
			}
		}
		return false
	}
	for key, v := range sub.Members() {
		if !m.includes(super.at(key), v) {
			return false
		}
	}
	return true
}
