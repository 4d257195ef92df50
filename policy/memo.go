package policy

const (
	memoBytes     = 1 << 20 // for each of the two generations
	memoEntrySize = 64
)

// memo is a map of bounded size. When it is full it forgets what has not been
// used since the time before. The zero value is ready.
type memo[K comparable, V any] struct {
	young, old map[K]memoEntry[K, V]
	bytes      int
}

type memoEntry[K comparable, V any] struct {
	key   K // the memo's own copy, where a caller's may be a slice of a header block
	value V
	size  int
}

func (m *memo[K, V]) get(key K) (V, bool) {
	entry, ok := m.young[key]
	if !ok {
		entry, ok = m.old[key]
		if ok {
			m.put(entry.key, entry.value, entry.size)
		}
	}
	return entry.value, ok
}

// put takes the bytes that key and value refer to.
func (m *memo[K, V]) put(key K, value V, size int) {
	m.bytes += memoEntrySize + size
	if m.young == nil || m.bytes > memoBytes {
		m.young, m.old, m.bytes = map[K]memoEntry[K, V]{}, m.young, memoEntrySize+size
	}
	m.young[key] = memoEntry[K, V]{key, value, size}
}
