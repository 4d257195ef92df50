package eval

import (
	"iter"
	"strings"
	"unsafe"
)

// Kind is the type of a Value. Kinds are declared in Rego's sort order, and have
// the numbers of bytecode's. The three collections come last.
type Kind uint8

// The kinds of value.
const (
	KindUndefined Kind = iota
	KindNull
	KindBool
	KindNumber
	KindString
	KindArray
	KindObject
	KindSet
)

var kindNames = [...]string{"undefined", "null", "boolean", "number", "string", "array", "object", "set"}

// String returns the name that Rego's type_name gives.
func (k Kind) String() string { return kindNames[k] }

// Value is an immutable Rego value. The zero Value is undefined.
//
// It is a tagged union rather than an interface so that making a string or an
// integer allocates nothing:
//
//	bool                n is 0 or 1
//	number, p == nil    n is the integer
//	number, p != nil    p and n are its JSON text, which OPA also preserves
//	string              p and n are the bytes and their count
//	array, object, set  p is a *collection
type Value struct {
	_    [0]func() // == would compare addresses: use Equal
	p    unsafe.Pointer
	n    int64
	kind Kind
}

// Lazy is an object whose members are found on demand.
type Lazy interface {
	// Get returns a member, or the zero Value. It is called on every read.
	Get(key string) Value
	// Keys lists the members in any order; those that Get leaves undefined are
	// ignored. It is called only when a policy uses the object as a whole.
	Keys() []string
}

// Null returns null.
func Null() Value { return Value{kind: KindNull} }

// Bool returns true or false.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, n: 1}
	}
	return Value{kind: KindBool}
}

// Int returns an integer.
func Int(i int64) Value { return Value{kind: KindNumber, n: i} }

// String returns a string that shares the bytes of s.
func String(s string) Value {
	return Value{kind: KindString, p: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s))}
}

// Array returns an array that takes ownership of items.
func Array(items ...Value) Value { return (&collection{values: items}).as(KindArray) }

// Set returns the set of items.
func Set(items ...Value) Value {
	c := &collection{keys: make([]Value, 0, len(items))}
	for _, item := range items {
		c.add(item)
	}
	return c.as(KindSet)
}

// Object returns an object of the defined members.
func Object(members map[string]Value) Value {
	c := newObject(len(members))
	for key, member := range members {
		if member.Defined() {
			c.put(String(key), member)
		}
	}
	return c.as(KindObject)
}

// LazyObject returns an object backed by l. It allocates, and remembers nothing
// that l returns, so make it once and reuse it for every evaluation.
func LazyObject(l Lazy) Value { return (&collection{lazy: l}).as(KindObject) }

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.kind }

// Defined reports whether v is not the zero Value.
func (v Value) Defined() bool { return v.kind != KindUndefined }

// Bool returns the value of a boolean, and whether v is one.
func (v Value) Bool() (value, ok bool) { return v.kind == KindBool && v.n != 0, v.kind == KindBool }

// Text returns the value of a string, and whether v is one.
func (v Value) Text() (string, bool) {
	if v.kind != KindString {
		return "", false
	}
	return v.text(), true
}

// Len returns the size of an array, object or set, and 0 for anything else.
func (v Value) Len() int {
	switch v.kind {
	case KindArray:
		return len(v.collection().values)
	case KindObject, KindSet:
		return len(v.members().keys)
	}
	return 0
}

// Get returns an object's member. It is undefined if v has none, or is no object.
func (v Value) Get(key string) Value {
	if v.kind != KindObject {
		return Value{}
	}
	return v.collection().member(key)
}

// Items returns the elements of an array, or those of a set in order, and nil for
// anything else. The caller must not change them.
func (v Value) Items() []Value {
	switch v.kind {
	case KindArray:
		return v.collection().values
	case KindSet:
		return v.members().keys
	}
	return nil
}

// Members yields an object's keys and values in key order, and nothing for
// anything else.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		if v.kind != KindObject {
			return
		}
		c := v.members()
		for i, key := range c.keys {
			if !yield(key, c.values[i]) {
				return
			}
		}
	}
}

// Clone returns a deep copy that shares no memory with v and has no lazy parts.
// A result may hold slices of the input's strings: clone it to keep it.
func (v Value) Clone() Value {
	switch {
	case v.kind >= KindArray:
		c := v.members()
		return (&collection{keys: cloneAll(c.keys), values: cloneAll(c.values)}).as(v.kind)
	case v.p != nil:
		v.p = unsafe.Pointer(unsafe.StringData(strings.Clone(v.text())))
	}
	return v
}

func cloneAll(values []Value) []Value {
	clones := make([]Value, len(values))
	for i, v := range values {
		clones[i] = v.Clone()
	}
	return clones
}

// text is valid for a string, and for a number that is not small.
func (v Value) text() string { return unsafe.String((*byte)(v.p), int(v.n)) }

// collection is valid for an array, object or set. It may be lazy or unsorted.
func (v Value) collection() *collection { return (*collection)(v.p) }

// members returns the collection whole and in order.
func (v Value) members() *collection {
	c := v.collection()
	if c.lazy != nil || c.unsorted != nil {
		return c.settled()
	}
	return c
}

func (v Value) isFalse() bool { return v.kind == KindBool && v.n == 0 }

// identical reports whether two values of one kind are the same in memory.
func (v Value) identical(other Value) bool { return v.p == other.p && v.n == other.n }

// at returns v[key].
func (v Value) at(key Value) Value {
	switch v.kind {
	case KindObject:
		if key.kind == KindString {
			return v.collection().member(key.text())
		}
		return v.collection().get(key)
	case KindArray:
		if i, ok := key.index(); ok && i >= 0 && i < int64(len(v.collection().values)) {
			return v.collection().values[i]
		}
	case KindSet:
		if v.collection().has(key) {
			return key
		}
	}
	return Value{}
}
