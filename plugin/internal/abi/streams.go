package abi

import "github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

// unknown stands in for a stream that the plugin declined or never saw created.
var unknown types.HttpContext = &types.DefaultHttpContext{}

// streamTable holds the open streams by their ids, which are never 0. The host counts ids
// up, so a slot for each recent one spares all but long streams the cost of a map.
type streamTable struct {
	recent [recentStreams]streamSlot
	older  map[uint32]types.HttpContext
}

const recentStreams = 256

type streamSlot struct {
	id     uint32
	stream types.HttpContext
}

func (t *streamTable) add(id uint32, stream types.HttpContext) {
	slot := &t.recent[id%recentStreams]
	if slot.id != 0 {
		if t.older == nil {
			t.older = map[uint32]types.HttpContext{}
		}
		t.older[slot.id] = slot.stream
	}
	slot.id, slot.stream = id, stream
}

func (t *streamTable) get(id uint32) types.HttpContext {
	if slot := &t.recent[id%recentStreams]; slot.id == id && id != 0 {
		return slot.stream
	}
	if stream := t.older[id]; stream != nil {
		return stream
	}
	return unknown
}

// remove reports whether the id was a stream's.
func (t *streamTable) remove(id uint32) bool {
	if slot := &t.recent[id%recentStreams]; slot.id == id {
		slot.id, slot.stream = 0, nil
		return true
	}
	_, found := t.older[id]
	delete(t.older, id)
	return found
}
