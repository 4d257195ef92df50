// Package statetest is shared data in memory, for testing the packages that build on state.
package statetest

import "slices"

// Store follows Envoy's rules for compare-and-swap. The zero Store is empty.
type Store struct {
	// BeforeSwap, if set, runs between a reading and its swap, as another worker might.
	BeforeSwap func()

	values  map[string]versioned
	version uint32
	nested  bool
}

type versioned struct {
	value   []byte
	version uint32
}

// Get implements state.Store.
func (s *Store) Get(key []byte) (value []byte, version uint32, found bool) {
	v, found := s.values[string(key)]
	return v.value, v.version, found
}

// Swap implements state.Store.
func (s *Store) Swap(key, value []byte, version uint32) bool {
	if s.BeforeSwap != nil && !s.nested {
		s.nested = true
		s.BeforeSwap()
		s.nested = false
	}
	if old, found := s.values[string(key)]; found && version != 0 && version != old.version {
		return false
	}
	if s.values == nil {
		s.values = map[string]versioned{}
	}
	s.version++
	s.values[string(key)] = versioned{slices.Clone(value), s.version}
	return true
}

// Size returns the number of keys, and the bytes in their values.
func (s *Store) Size() (keys, bytes int) {
	for _, v := range s.values {
		bytes += len(v.value)
	}
	return len(s.values), bytes
}
