package eval

import "github.com/llmlimit/llmlimit/internal/eval/bytecode"

// build executes an instruction that makes or fills a collection.
func (m *machine) build(in *instruction) {
	r := m.registers
	switch in.op {
	case bytecode.Make:
		r[in.a] = m.empty(Kind(in.b))
	case bytecode.MakeArray:
		r[in.a] = m.gather(in).as(KindArray)
	case bytecode.MakeObject:
		c, keys := m.gather(in), r[in.b].collection().keys
		c.keys = keys[:len(keys):len(keys)]
		r[in.a] = c.as(KindObject)
	case bytecode.Append:
		m.append(r[in.a], r[in.b])
	case bytecode.Insert, bytecode.InsertOnce:
		r[in.c].weigh()
		old := m.open(r[in.a], r[in.b]).put(r[in.b], r[in.c])
		if in.op == bytecode.InsertOnce && old.Defined() && !m.equal(old, r[in.c]) {
			keyConflict()
		}
	case bytecode.OpenObject:
		r[in.a] = m.descend(r[in.b], r[in.c], KindObject)
	case bytecode.OpenSet:
		r[in.a] = m.descend(r[in.b], r[in.c], KindSet)
	}
}

func keyConflict() { halt(CodeConflict, "object keys must be unique") }

func (m *machine) empty(kind Kind) Value {
	m.allocate(collectionBytes)
	return new(collection).as(kind)
}

// gather returns a collection whose values are those of in's list.
func (m *machine) gather(in *instruction) *collection {
	list := m.plan.list(in)
	m.allocate(collectionBytes + len(list)*valueBytes)
	c := newValues(len(list))
	for i, register := range list {
		v := &m.registers[register]
		c.values[i] = *v
		if v.kind >= KindArray {
			v.collection().weigh()
		}
	}
	return c
}

// newValues makes a short collection and its values in one allocation.
func newValues(n int) *collection {
	const short = 3
	if n > short {
		return &collection{values: make([]Value, n)}
	}
	both := new(struct {
		collection
		room [short]Value
	})
	both.values = both.room[:n:n]
	return &both.collection
}

func (m *machine) append(to, item Value) {
	weight := item.weigh()
	require((to.kind == KindArray || to.kind == KindSet) && to.collection().weight == 0)
	c := to.collection()
	if to.kind == KindArray {
		m.allocate(valueBytes)
		c.values = append(c.values, item)
		return
	}
	m.spend(weight / bytesPerStep)
	if _, found := c.add(item); !found {
		m.allocate(valueBytes + c.indexBytes(weight))
	}
}

// open pays for adding key to an object that is being built, and returns the object.
func (m *machine) open(object, key Value) *collection {
	weight := key.weigh()
	require(object.kind == KindObject && object.collection().weight == 0 && object.collection().lazy == nil)
	m.spend(weight / bytesPerStep)
	m.allocate(2*valueBytes + object.collection().indexBytes(weight))
	return object.collection()
}

// indexBytes is what the index of unsorted keys takes for a key of this weight.
func (c *collection) indexBytes(weight int) int {
	if c.unsorted == nil {
		return 0
	}
	return weight
}

// descend finds or starts the collection that a rule head such as p[a][b] fills. A
// finished value in its place came from another rule.
func (m *machine) descend(object, key Value, kind Kind) Value {
	c := m.open(object, key)
	inner := c.get(key)
	if !inner.Defined() {
		inner = m.empty(kind)
		c.put(key, inner)
	}
	if inner.kind != kind || inner.collection().weight != 0 {
		keyConflict()
	}
	return inner
}

// replace returns root with v at path, making objects on the way as `with` does.
func (m *machine) replace(root Value, path []int32, v Value) Value {
	if len(path) == 0 {
		return v
	}
	c, key := &collection{}, m.registers[path[0]]
	if root.kind == KindObject {
		c = m.copyOf(root)
	}
	m.walk(key)
	c.put(key, m.replace(c.get(key), path[1:], v))
	c.weigh()
	return c.as(KindObject)
}

// merge returns b laid over a, object within object.
func (m *machine) merge(a, b Value) Value {
	if a.kind != KindObject || b.kind != KindObject {
		return b
	}
	b.weigh() // bounds the recursion
	over := b.members()
	c := m.copyWithRoom(a, len(over.keys))
	for i, key := range over.keys {
		if old := c.put(key, over.values[i]); old.kind == KindObject {
			c.put(key, m.merge(old, over.values[i]))
		}
	}
	return c.as(KindObject)
}

func (m *machine) copyOf(object Value) *collection { return m.copyWithRoom(object, 1) }

func (m *machine) copyWithRoom(object Value, room int) *collection {
	source := object.members()
	size := len(source.keys) + room
	m.spend(size)
	m.allocate(collectionBytes + 2*size*valueBytes)
	c := newObject(size)
	c.keys, c.values = append(c.keys, source.keys...), append(c.values, source.values...)
	return c
}
