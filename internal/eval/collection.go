package eval

import (
	"slices"
	"sort"
	"strconv"
	"unsafe"
)

const (
	// scanLimit is the size up to which comparing lengths beats a binary search.
	scanLimit = 24
	// shiftLimit is the most entries that an insertion moves. Beyond it the entry
	// is appended and indexed, which keeps building a large collection O(n log n).
	shiftLimit = 64
)

// collection holds an array (values), a set (keys) or an object (both).
type collection struct {
	keys, values []Value
	// unsorted indexes, by identity, the last len(unsorted) keys. The rest are in order.
	unsorted map[string]int
	lazy     Lazy
	// weight and depth are zero while the collection is being built: see measure.
	weight, depth int32
}

func newObject(capacity int) *collection {
	both := make([]Value, 2*capacity)
	return &collection{keys: both[:0:capacity], values: both[capacity:capacity]}
}

func (c *collection) as(kind Kind) Value { return Value{kind: kind, p: unsafe.Pointer(c)} }

// member returns the value under a string key.
func (c *collection) member(key string) Value {
	if c.lazy != nil {
		return c.lazy.Get(key)
	}
	if len(c.keys) > scanLimit {
		return c.get(String(key))
	}
	for i := range c.keys {
		if k := &c.keys[i]; k.n == int64(len(key)) && k.kind == KindString && sameBytes(k.text(), key) {
			return c.values[i]
		}
	}
	return Value{}
}

// sameBytes compares strings of one length. It mostly avoids a call: a plan holds each
// constant once, and different keys seldom end alike.
func sameBytes(a, b string) bool {
	return a == "" || unsafe.StringData(a) == unsafe.StringData(b) || a[len(a)-1] == b[len(a)-1] && a == b
}

// get returns the value under any key.
func (c *collection) get(key Value) Value {
	if c.lazy != nil && key.kind == KindString {
		return c.lazy.Get(key.text())
	}
	if i, found := c.search(key); found {
		return c.values[i]
	}
	return Value{}
}

// has reports whether key is in a set.
func (c *collection) has(key Value) bool {
	if len(c.keys) > scanLimit || !key.hasOneForm() {
		_, found := c.search(key)
		return found
	}
	for i := range c.keys {
		k := &c.keys[i]
		if k.kind == key.kind && (k.n == key.n || k.kind == KindNumber && k.p != nil) && Equal(*k, key) {
			return true
		}
	}
	return false
}

// hasOneForm reports whether equal values have the same n, numbers as text apart.
func (v Value) hasOneForm() bool { return v.kind == KindString || v.p == nil }

// search returns where key is, or where it belongs among the sorted keys.
func (c *collection) search(key Value) (int, bool) {
	low, high := 0, len(c.keys)
	if c.unsorted != nil {
		if i, found := c.unsorted[identity(key)]; found {
			return i, true
		}
		high -= len(c.unsorted)
	}
	// Keys mostly arrive in order, so the last is tried first.
	for middle := high - 1; low < high; middle = (low + high) / 2 {
		switch order := Compare(c.keys[middle], key); {
		case order == 0:
			return middle, true
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, false
}

// add puts key in a set. It returns the key's index, and whether it was there.
func (c *collection) add(key Value) (int, bool) {
	i, found := c.search(key)
	if found {
		return i, true
	}
	if c.unsorted != nil || len(c.keys)-i > shiftLimit {
		if c.unsorted == nil {
			c.unsorted = map[string]int{}
		}
		i = len(c.keys)
		c.unsorted[identity(key)] = i
	}
	c.keys = insertAt(c.keys, i, key)
	return i, false
}

// put sets a member of an object, and returns the value that it replaced.
func (c *collection) put(key, value Value) (old Value) {
	i, found := c.add(key)
	if found {
		old, c.values[i] = c.values[i], value
		return old
	}
	c.values = insertAt(c.values, i, value)
	return Value{}
}

func insertAt(values []Value, i int, v Value) []Value {
	values = append(values, v)
	if i < len(values)-1 {
		copy(values[i+1:], values[i:])
		values[i] = v
	}
	return values
}

// settled sorts c in place, or reads a lazy object into a new collection.
func (c *collection) settled() *collection {
	if c.lazy != nil {
		keys := c.lazy.Keys()
		whole := newObject(len(keys))
		for _, key := range keys {
			if member := c.lazy.Get(key); member.Defined() {
				whole.put(String(key), member)
			}
		}
		c = whole
	}
	if c.unsorted != nil {
		c.unsorted = nil
		sort.Sort(byKey{c.keys, c.values})
	}
	return c
}

// byKey sorts keys, and values with them if there are any. Each use of the generic
// sorts would add some 40 KB to the module.
type byKey struct{ keys, values []Value }

func (s byKey) Len() int           { return len(s.keys) }
func (s byKey) Less(i, j int) bool { return Compare(s.keys[i], s.keys[j]) < 0 }

func (s byKey) Swap(i, j int) {
	s.keys[i], s.keys[j] = s.keys[j], s.keys[i]
	if len(s.values) > 0 {
		s.values[i], s.values[j] = s.values[j], s.values[i]
	}
}

// shallowCopy returns a collection that can be changed without changing v.
func (v Value) shallowCopy() *collection {
	c := v.members()
	return &collection{keys: slices.Clone(c.keys), values: slices.Clone(c.values)}
}

// identity returns text that two values share exactly if they are equal.
func identity(v Value) string { return string(appendIdentity(nil, v)) }

func appendIdentity(b []byte, v Value) []byte {
	b = append(b, byte(v.kind))
	switch v.kind {
	case KindString:
		return append(append(strconv.AppendInt(b, v.n, 10), ':'), v.text()...)
	case KindNumber:
		return v.decimal().appendTo(b)
	case KindArray, KindObject, KindSet:
		c := v.members()
		for _, key := range c.keys {
			b = appendIdentity(b, key)
		}
		for _, value := range c.values {
			b = appendIdentity(b, value)
		}
		return append(b, ';')
	}
	return append(b, byte(v.n))
}
