package provider

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestUntilFullAgreesWithAWalkThroughTheCharges(t *testing.T) {
	for seed := range uint64(200) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(0, 0)
		config := Config{Window: SlidingWindow, Limits: Limits{TPM: 9000}, Spent: float64(seed%3) * 0.37, Unseen: float64(seed%2) * 0.1}
		a := newAccount(now, OpenAI, config)
		for step := range 300 {
			now = now.Add(time.Duration(random.ExpFloat64() * float64(15*time.Second)))
			a.advance(now)
			switch random.IntN(50) {
			case 0:
				a.setLimits(OpenAI, Limits{TPM: 1 + random.Int64N(9000)})
			case 1:
				a.charge(costs{tokens: -float64(random.IntN(3000))})
			default:
				a.charge(costs{tokens: float64(random.IntN(1000))})
			}
			b := &a.buckets[tokens]
			if got, want := b.untilFull(), b.timeFor(b.used); got != want {
				t.Fatalf("seed %d, step %d: got %v, want %v", seed, step, got, want)
			}
		}
	}
}
