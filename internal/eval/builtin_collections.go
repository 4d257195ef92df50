package eval

import (
	"math/big"
	"math/bits"
	"slices"
	"sort"
	"unicode/utf8"
)

var comparisonBuiltins = []builtin{
	{"equal", "xx", peeks, func(m *machine, a []Value) Value { return Bool(m.equal(a[0], a[1])) }},
	{"neq", "xx", peeks, func(m *machine, a []Value) Value { return Bool(!m.equal(a[0], a[1])) }},
	{"lt", "xx", peeks, func(m *machine, a []Value) Value { return Bool(m.order(a) < 0) }},
	{"lte", "xx", peeks, func(m *machine, a []Value) Value { return Bool(m.order(a) <= 0) }},
	{"gt", "xx", peeks, func(m *machine, a []Value) Value { return Bool(m.order(a) > 0) }},
	{"gte", "xx", peeks, func(m *machine, a []Value) Value { return Bool(m.order(a) >= 0) }},
	{"is_null", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindNull) }},
	{"is_boolean", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindBool) }},
	{"is_number", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindNumber) }},
	{"is_string", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindString) }},
	{"is_array", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindArray) }},
	{"is_object", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindObject) }},
	{"is_set", "x", peeks, func(_ *machine, a []Value) Value { return Bool(a[0].kind == KindSet) }},
	{"type_name", "x", peeks | shares, func(_ *machine, a []Value) Value { return String(a[0].kind.String()) }},
}

var aggregateBuiltins = []builtin{
	{"count", "x", peeks, count},
	{"sum", "l", 0, func(m *machine, a []Value) Value { return m.fold(a[0].Items(), 0, m.plus, (*big.Float).Add) }},
	{"product", "l", 0, func(m *machine, a []Value) Value { return m.fold(a[0].Items(), 1, m.times, (*big.Float).Mul) }},
	{"max", "l", shares, func(_ *machine, a []Value) Value { return extreme(a[0].Items(), +1) }},
	{"min", "l", shares, func(_ *machine, a []Value) Value { return extreme(a[0].Items(), -1) }},
	{"sort", "l", shares, sorted},
	{"internal.member_2", "xx", peeks, isMember},
	{"internal.member_3", "xxx", peeks, func(m *machine, a []Value) Value {
		m.walk(a[0])
		return Bool(m.equal(a[2].at(a[0]), a[1]))
	}},
}

var collectionBuiltins = []builtin{
	{"array.concat", "aa", peeks | shares, func(m *machine, a []Value) Value { return m.concatenate(a) }},
	{"array.flatten", "a", peeks | shares, func(m *machine, a []Value) Value { return m.concatenate(a[0].Items()) }},
	{"array.slice", "anx", peeks | shares, sliceArray},
	{"array.reverse", "a", peeks | shares, func(m *machine, a []Value) Value {
		reversed := m.concatenate(a)
		slices.Reverse(reversed.Items())
		return reversed
	}},
	{"and", "tt", 0, func(_ *machine, a []Value) Value { return intersect(a[0], a[1]) }},
	{"or", "tt", 0, func(_ *machine, a []Value) Value { return union(a) }},
	{"union", "t", 0, func(m *machine, a []Value) Value {
		if !allOfKind(a[0].Items(), KindSet) {
			return m.wrongType(0)
		}
		return union(a[0].Items())
	}},
	{"intersection", "t", 0, intersection},
	{"graph.reachable", "ol", 0, reachable},
	{"walk", "x", shares, func(m *machine, a []Value) Value { return Array(m.appendNodes(nil, nil, a[0])...) }},
}

func (m *machine) order(a []Value) int {
	if a[0].p != nil || a[1].p != nil {
		m.spend(min(a[0].weigh(), a[1].weigh()) / bytesPerStep)
	}
	return Compare(a[0], a[1])
}

func count(m *machine, a []Value) Value {
	switch v := a[0]; {
	case v.kind == KindString:
		m.walk(v)
		return intValue(utf8.RuneCountInString(v.text()))
	case v.kind >= KindArray:
		return intValue(v.Len())
	}
	return m.wrongType(0)
}

// fold is exact if every item is whole. Otherwise, as in OPA, none is.
func (m *machine) fold(items []Value, start int64, exact func(x, y Value) Value, inexact floatOp) Value {
	if !allOfKind(items, KindNumber) {
		return m.wrongType(0)
	}
	if !slices.ContainsFunc(items, func(v Value) bool { return !v.small() && !v.decimal().whole() }) {
		total := Int(start)
		for _, item := range items {
			total = exact(total, item)
		}
		return total
	}
	total := new(big.Float)
	if start != 0 {
		total.SetFloat64(float64(start)) // so OPA's products have 53 bits, and its sums 64
	}
	for _, item := range items {
		inexact(total, total, m.bigFloat(item))
	}
	return m.fromBigFloat(total)
}

// extreme returns the last of the greatest items if direction is +1, or of the least.
func extreme(items []Value, direction int) (best Value) {
	for i, item := range items {
		if i == 0 || Compare(item, best) != -direction {
			best = item
		}
	}
	return best
}

func sorted(m *machine, a []Value) Value {
	m.spend(a[0].weigh() / bytesPerStep * bits.Len(uint(a[0].Len())) / 2)
	result := m.concatenate([]Value{Array(a[0].Items()...)})
	sort.Sort(byKey{keys: result.Items()})
	return result
}

func isMember(m *machine, a []Value) Value {
	item, in := a[0], a[1]
	switch in.kind {
	case KindSet:
		m.walk(item)
		return Bool(in.collection().has(item))
	case KindArray, KindObject:
		values := in.members().values
		m.spend(len(values))
		for i := range values {
			if m.equal(values[i], item) {
				return Bool(true)
			}
		}
	}
	return Bool(false)
}

// concatenate returns a new array of parts, with those that are arrays spliced in.
func (m *machine) concatenate(parts []Value) Value {
	size := 0
	for _, part := range parts {
		size++
		if part.kind == KindArray {
			size += part.Len()
		}
	}
	m.spend(size)
	m.allocate(collectionBytes + size*valueBytes)
	items := make([]Value, 0, size)
	for _, part := range parts {
		if part.kind == KindArray {
			items = append(items, part.Items()...)
		} else {
			items = append(items, part)
		}
	}
	return Array(items...)
}

func sliceArray(m *machine, a []Value) Value {
	if start, ok := a[1].index(); ok && start >= int64(a[0].Len()) {
		return Array()
	}
	bounds, ok := m.integers(a, 1)
	if !ok {
		return Value{}
	}
	items := a[0].Items()
	stop := max(0, min(bounds[1], len(items)))
	start := max(0, min(bounds[0], stop))
	m.spend(stop - start)
	m.allocate(collectionBytes)
	return Array(items[start:stop:stop]...)
}

// keepItems returns the items of a set that are in other, or those that are not.
func keepItems(set, other Value, present bool) Value {
	c := &collection{}
	for _, item := range set.Items() {
		if other.collection().has(item) == present {
			c.keys = append(c.keys, item)
		}
	}
	return c.as(KindSet)
}

func intersect(x, y Value) Value {
	if y.Len() < x.Len() {
		x, y = y, x
	}
	return keepItems(x, y, true)
}

func union(sets []Value) Value {
	c := &collection{}
	for _, set := range sets {
		for _, item := range set.Items() {
			c.add(item)
		}
	}
	return c.as(KindSet)
}

func intersection(m *machine, a []Value) Value {
	sets := a[0].Items()
	if !allOfKind(sets, KindSet) {
		return m.wrongType(0)
	}
	if len(sets) == 0 {
		return a[0]
	}
	common := sets[0]
	for _, set := range sets[1:] {
		common = intersect(common, set)
	}
	return common
}

func reachable(_ *machine, a []Value) Value {
	reached := &collection{}
	for queue := slices.Clone(a[1].Items()); len(queue) > 0; queue = queue[1:] {
		if edges := a[0].at(queue[0]); edges.Defined() {
			if _, seen := reached.add(queue[0]); !seen {
				queue = append(queue, edges.Items()...)
			}
		}
	}
	return reached.as(KindSet)
}

// eachChild calls visit with every key that v.at accepts, and its value.
func eachChild(v Value, visit func(key, child Value)) {
	for key, child := range v.Members() {
		visit(key, child)
	}
	for i, child := range v.Items() {
		if v.kind == KindSet {
			visit(child, child)
		} else {
			visit(intValue(i), child)
		}
	}
}

// appendNodes appends [path, value] for v and everything within it.
func (m *machine) appendNodes(nodes, path []Value, v Value) []Value {
	m.spend(1 + len(path))
	m.allocate(2*collectionBytes + (3+len(path))*valueBytes)
	nodes = append(nodes, Array(Array(slices.Clone(path)...), v))
	eachChild(v, func(key, child Value) { nodes = m.appendNodes(nodes, append(path, key), child) })
	return nodes
}
