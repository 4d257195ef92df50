package abi

import (
	"math/rand/v2"
	"testing"

	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"
)

type numbered struct {
	types.DefaultHttpContext
	id uint32
}

func TestStreamTableActsAsAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var table streamTable
	open := map[uint32]bool{}
	for next := uint32(1); next < 20*recentStreams; next++ {
		table.add(next, &numbered{id: next})
		open[next] = true
		id := next - r.Uint32N(min(next, 3*recentStreams))
		if s, found := table.get(id).(*numbered); found != open[id] || found && s.id != id || table.get(0) != unknown {
			t.Fatalf("stream %d, open %t, gave %v", id, open[id], s)
		}
		if table.remove(id) != open[id] {
			t.Fatalf("stream %d was open %t", id, open[id])
		}
		delete(open, id)
	}
	for id := range open {
		table.remove(id)
	}
	if len(table.older) > 0 || table.recent != [recentStreams]streamSlot{} {
		t.Error("a stream was kept")
	}
}
