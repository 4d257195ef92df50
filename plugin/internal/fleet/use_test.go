package fleet_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/fleet"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// inPlaceStore is shared data for one worker. Unlike statetest.Store it reuses its memory.
type inPlaceStore map[string]*[]byte

func (s inPlaceStore) Get(key []byte) ([]byte, uint32, bool) {
	if value := s[string(key)]; value != nil {
		return *value, 1, true
	}
	return nil, 0, false
}

func (s inPlaceStore) Swap(key, value []byte, _ uint32) bool {
	if s[string(key)] == nil {
		s[string(key)] = new([]byte)
	}
	stored := s[string(key)]
	*stored = append((*stored)[:0], value...)
	return true
}

type onlyOwner struct{}

func (onlyOwner) Digest([]byte) [16]byte { return [16]byte{1} }
func (onlyOwner) Family() uint64         { return 1 }

func TestACallThatFindsStockAllocatesNothing(t *testing.T) {
	rate := bucket.Rate{Amount: 1e6, Window: time.Minute, Burst: 1e6}
	for name, meter := range map[string]*policy.Meter{
		"rate":   {Unit: policy.UnitRequests, Amount: rate.Amount, Window: rate.Window},
		"budget": {Unit: policy.UnitMoney, Amount: 1e7, Window: 24 * time.Hour},
	} {
		w := newWorld(t, 0, afternoon, limited(`"rpm": 1`))
		f := w.boot(inPlaceStore{}, 0).fleet
		var use fleet.LeaseUse
		f.Open(&use, onlyOwner{}, state.ID{}, meter, rate, w.now)
		use.Look(10, w.now)
		w.advance(time.Second)
		allocations := testing.AllocsPerRun(20, func() {
			f.Open(&use, onlyOwner{}, state.ID{}, meter, rate, w.now)
			if use.Look(10, w.now).Verdict != fleet.Fits || !use.Take(10, false, w.now) {
				t.Fatalf("the %s has no stock", name)
			}
			use.Correct(5, true, w.now)
		})
		within(t, "allocations for a "+name, allocations, 0, 0)
	}
}
