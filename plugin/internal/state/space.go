// Package state keeps what workers share, in fixed tables over the host's
// shared data. That data can never be deleted, so the set of keys is bounded
// and entries expire inside their values.
//
// Its users store numbers, keyed hashes and the names of models that a provider has accepted. For
// the status they also store what names a bucket or an account, and never a credential or a prompt.
package state

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"unsafe"

	"github.com/dchest/siphash"
)

// layout is part of every key. Shared data outlives the module, so any change
// to a stored record needs a new layout; the old one's data is then ignored.
const layout = "llmlimit/1/"

const (
	// missing is the version with which to create a key: of two workers that
	// race, the second gets a mismatch. Zero would overwrite.
	missing = math.MaxUint32
	// maxSwaps is far above what contention can cause, since each failed swap is another's success.
	maxSwaps = 1000
)

// Store is the host's shared data.
type Store interface {
	// Get returns a value, which is valid until the next call, and its version.
	Get(key []byte) (value []byte, version uint32, found bool)
	// Swap writes a value if the key is absent or still has the given version.
	Swap(key, value []byte, version uint32) bool
}

// Event is something that an operator should be able to count.
type Event uint8

// The events.
const (
	// Evicted means that a live entry made way for another.
	Evicted Event = iota
	// WriteFailed means that the host refused a write until we gave up.
	WriteFailed
)

// ID names an entry. It is a keyed hash, so a caller can neither choose where
// an entry falls nor be recognised from shared data.
type ID [2]uint64

// Space is one worker's view of the state that plugins of one name share.
type Space struct {
	// Worker is unique among all who ever shared this state, and never 0.
	Worker uint64

	store  Store
	prefix string
	secret [2]uint64
	notify func(Event)
	buffer []byte
}

// Open joins the named state, creating it if need be.
func Open(store Store, name string, notify func(Event)) *Space {
	s := &Space{store: store, prefix: layout + name + "/", notify: notify}
	var root struct {
		secret  [2]uint64
		workers uint64
	}
	key := []byte(s.prefix)
	s.swap(func() bool {
		value, version, found := store.Get(key)
		if found {
			Decode(&root, value)
		} else {
			// The runtime seeds this ChaCha8 generator from the host's entropy.
			root.secret, version = [2]uint64{rand.Uint64(), rand.Uint64()}, missing
		}
		root.workers++
		return store.Swap(key, Bytes(&root), version)
	})
	s.secret, s.Worker = root.secret, root.workers
	return s
}

func (s *Space) swap(try func() bool) {
	for range maxSwaps {
		if try() {
			return
		}
	}
	s.notify(WriteFailed)
}

// Hash starts an ID under a parent, which may be zero. Finish it before starting another.
func (s *Space) Hash(parent ID) Hasher {
	s.buffer = s.buffer[:0]
	return Hasher{s}.Number(int64(parent[0])).Number(int64(parent[1]))
}

// Hasher builds an ID from parts. Different sequences of parts give different IDs.
type Hasher struct{ space *Space }

// Number adds a number.
func (h Hasher) Number(n int64) Hasher {
	h.space.buffer = binary.LittleEndian.AppendUint64(h.space.buffer, uint64(n))
	return h
}

// Text adds a string.
func (h Hasher) Text(text string) Hasher {
	h.space.buffer = append(binary.LittleEndian.AppendUint32(h.space.buffer, uint32(len(text))), text...)
	return h
}

// ID finishes the hash.
func (h Hasher) ID() ID {
	low, high := siphash.Hash128(h.space.secret[0], h.space.secret[1], h.space.buffer)
	return ID{low, high}
}

// Bytes returns the memory of a record, which must hold no pointers. Copying
// memory is several times cheaper in wasm than encoding each field.
func Bytes[T any](record *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(record)), unsafe.Sizeof(*record))
}

// Decode fills a record from stored bytes, and zeroes what they do not cover. It returns the bytes after the record.
func Decode[T any](record *T, stored []byte) (rest []byte) {
	memory := Bytes(record)
	size := copy(memory, stored)
	clear(memory[size:])
	return stored[size:]
}

// DecodeList replaces a list's records with stored ones.
func DecodeList[T any](list []T, stored []byte) []T {
	var record T
	list = list[:0]
	for size := int(unsafe.Sizeof(record)); len(stored) >= size; stored = stored[size:] {
		list = append(list, record)
		copy(Bytes(&list[len(list)-1]), stored)
	}
	return list
}

// ListBytes returns the memory of a list of records.
func ListBytes[T any](list []T) []byte {
	var record T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(list))), len(list)*int(unsafe.Sizeof(record)))
}
