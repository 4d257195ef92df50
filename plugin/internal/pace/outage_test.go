package pace

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

// outage sends batches of first tries, and refuses each batch 20 ms later in a random order. Of each
// batch, so many are accepted instead. It reports whether calls are still being paced at the end.
func outage(random *rand.Rand, batches []int, accepted int) bool {
	pacer, now := New(state.Open(&statetest.Store{}, "test", func(state.Event) {}), 30*time.Second), start
	client, limits := &caller{policy.Client{SDK: "sdk", Retries: 2, MaxWait: time.Minute}}, wire.NoLimits()
	var last *Permit
	for _, size := range batches {
		now += time.Duration(size) * 100 * time.Millisecond
		permits := make([]Permit, size)
		for i := range permits {
			pacer.Open(&permits[i], &Call{Account: state.ID{1}, Reserved: Amounts{1}, Arrived: now, Caller: client}, now)
			permits[i].Take(now)
		}
		now += 20 * time.Millisecond
		for _, i := range random.Perm(size)[min(accepted, size-1):] {
			last = &permits[i]
			last.Refused(&policy.Verdict{Class: policy.ClassOverload, Retry: true}, &limits, now)
		}
	}
	return last.capacity.pacing(now)
}

// A pause of the proxy or the provider lets several calls leave together. Those whose refusals are still on their way are not accepted.
func TestAnOutageIsWaitedOutInWhateverOrderItsRefusalsComeBack(t *testing.T) {
	batches := slices.Concat([]int{1, 1, 1, 1, 5, 1, 1, 4, 5, 1, 1, 1, 5}, slices.Repeat([]int{1}, 15))
	for seed := range uint64(50) {
		if !outage(rand.New(rand.NewPCG(seed, 0)), batches, 0) {
			t.Fatalf("seed %d: pacing has stopped, though no call was accepted", seed)
		}
		if outage(rand.New(rand.NewPCG(seed, 0)), batches, 2) {
			t.Fatalf("seed %d: pacing goes on, though calls get through and the demand is steady", seed)
		}
	}
}
