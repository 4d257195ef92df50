package host

import (
	"slices"
	"sync"
)

// sharedData is the store behind proxy_get_shared_data. Nothing is ever deleted.
type sharedData struct {
	mu      sync.Mutex
	entries map[string]*sharedEntry
	lastCAS uint32
	// follows, if not nil, says of which keys changed is to have the entries, until they are taken.
	follows func(key []byte) bool
	changed []*sharedEntry
}

type sharedEntry struct {
	value []byte
	cas   uint32
	// followedKey is "" unless the key is followed.
	followedKey string
	isChanged   bool
}

// get appends the value to out. The cas is 0 if there is none.
func (d *sharedData) get(key, out []byte) ([]byte, uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[string(key)]; e != nil {
		return append(out, e.value...), e.cas
	}
	return out, 0
}

// set follows Envoy: cas 0 always overwrites, and any cas creates a missing key.
// If raced, it is as though another worker had just stored the old value again.
func (d *sharedData) set(key, value []byte, cas uint32, raced bool) status {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.entries[string(key)]
	switch {
	case e == nil:
		if d.entries == nil {
			d.entries = map[string]*sharedEntry{}
		}
		e = &sharedEntry{}
		d.entries[string(key)] = e
		if d.follows != nil && d.follows(key) {
			e.followedKey = string(key)
		}
	case cas != 0 && raced:
		e.cas = d.nextCAS()
		return casMismatch
	case cas != 0 && cas != e.cas:
		return casMismatch
	}
	e.value, e.cas = append(e.value[:0], value...), d.nextCAS()
	if e.followedKey != "" && !e.isChanged {
		e.isChanged, d.changed = true, append(d.changed, e)
	}
	return ok
}

// takeChanges returns the followed keys that have been set since it was last called, with copies of their values.
func (d *sharedData) takeChanges() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	values := make(map[string][]byte, len(d.changed))
	for _, e := range d.changed {
		values[e.followedKey], e.isChanged = slices.Clone(e.value), false
	}
	d.changed = d.changed[:0]
	return values
}

func (d *sharedData) nextCAS() uint32 {
	d.lastCAS = max(d.lastCAS+1, 1)
	return d.lastCAS
}

func (d *sharedData) snapshot() map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	values := make(map[string]string, len(d.entries))
	for key, e := range d.entries {
		values[key] = string(e.value)
	}
	return values
}

func getSharedData(v *vm, args []uint64) status {
	key, valid := v.bytes(args[0], args[1])
	if !valid {
		return invalidMemoryAccess
	}
	var cas uint32
	v.scratch, cas = v.worker.process.shared.get(key, v.scratch[:0])
	if cas == 0 {
		return notFound
	}
	return max(v.give(v.scratch, args[2], args[3]), v.putWord(args[4], cas))
}

func setSharedData(v *vm, args []uint64) status {
	key, value, valid := v.keyAndValue(args)
	if !valid {
		return invalidMemoryAccess
	}
	p := v.worker.process
	raced := p.config.Contention > 0 && v.worker.random.Float64() < p.config.Contention
	return p.shared.set(key, value, uint32(args[4]), raced)
}
