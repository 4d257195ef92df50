package bucket

import (
	"math/rand/v2"
	"testing"
	"time"
)

const start = time.Hour

var perMinute = Rate{Amount: 60, Window: time.Minute, Burst: 60}

func TestTimelines(t *testing.T) {
	// A step takes units at a time (or refunds those taken at the start), then asks for one wait.
	type step struct {
		at                time.Duration
		take, refund, ask int64
		wait              time.Duration
	}
	for name, test := range map[string]struct {
		rate  Rate
		steps []step
	}{
		"refills continuously": {perMinute, []step{
			{ask: 1, wait: -59 * time.Second},
			{take: 60, ask: 1, wait: time.Second},
			{at: 250 * time.Millisecond, ask: 1, wait: 750 * time.Millisecond},
			{at: time.Second, ask: 1},
			{at: time.Hour, ask: 60},
		}},
		"a cost above the burst fits a full bucket": {Rate{Amount: 60, Window: time.Minute, Burst: 2}, []step{
			{ask: 50},
			{take: 50, ask: 50, wait: 50 * time.Second},
		}},
		"debt is carried":  {perMinute, []step{{take: 180, ask: 1, wait: 121 * time.Second}}},
		"debt has an end":  {perMinute, []step{{take: 1 << 62, ask: 1, wait: 601 * time.Second}}},
		"a day's debt":     {Rate{Amount: 24, Window: 24 * time.Hour, Burst: 24}, []step{{take: 1 << 40, ask: 1, wait: 25 * time.Hour}}},
		"negative is none": {perMinute, []step{{take: 60}, {take: -60, ask: 1, wait: time.Second}}},
		"a refund returns what refill has not": {perMinute, []step{
			{take: 60},
			{at: 10 * time.Second, refund: 30, ask: 40},
			{at: 10 * time.Second, refund: 1000, ask: 60},
		}},
		"a late refund takes nothing from later calls": {perMinute, []step{
			{take: 30},
			{at: 40 * time.Second, take: 60},
			{at: 40 * time.Second, refund: 30, ask: 1, wait: time.Second},
		}},
		"a lagging worker refills nothing twice": {perMinute, []step{
			{take: 60},
			{at: -time.Millisecond, take: 1},
			{ask: 1, wait: 2 * time.Second},
		}},
		"the clock steps back": {perMinute, []step{
			{take: 60},
			{at: -30 * time.Minute, take: 1, ask: 1, wait: 2 * time.Second},
			{at: -30*time.Minute + 2*time.Second, ask: 1},
		}},
		"the largest figures": {Rate{Amount: MaxUnits, Window: 30 * 24 * time.Hour, Burst: MaxUnits}, []step{
			{take: MaxUnits},
			{take: MaxUnits},
			{take: MaxUnits, ask: MaxUnits, wait: 60 * 24 * time.Hour},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var b Bucket
			for i, s := range test.steps {
				now := start + s.at
				if s.take != 0 {
					b.Take(test.rate, now, s.take)
				}
				if s.refund != 0 {
					b.Refund(test.rate, now, start, s.refund)
				}
				if got := b.Wait(test.rate, now, s.ask); s.ask != 0 && got != s.wait {
					t.Errorf("step %d: %d units wait %v, want %v", i, s.ask, got, s.wait)
				}
			}
		})
	}
}

func TestUseFollowsAChangedRate(t *testing.T) {
	var b Bucket
	b.Take(perMinute, start, 50)
	if got := b.Remaining(Rate{Amount: 120, Window: time.Minute, Burst: 120}, start); got != 70 {
		t.Errorf("%d remain under a doubled limit, want 70", got)
	}
}

// A greedy caller gets the burst plus the refill, never more and hardly less,
// and the wait that it is told is exact.
func checkGreedyCaller(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	r := Rate{Amount: 1 + random.Int64N(1<<random.IntN(32)), Window: time.Second << random.IntN(17)}
	r.Burst = 2 + random.Int64N(2*r.Amount)
	var b Bucket
	var taken int64
	now := start
	for range 300 {
		cost := 1 + random.Int64N(r.Burst/2)
		if wait := b.Wait(r, now, cost); wait > 0 {
			if b.Wait(r, now+wait-1, cost) <= 0 {
				t.Fatalf("%+v: %d fits before its wait of %v", r, cost, wait)
			}
			now += wait
			if b.Wait(r, now, cost) > 0 {
				t.Fatalf("%+v: %d does not fit after its wait of %v", r, cost, wait)
			}
		}
		b.Take(r, now, cost)
		taken += cost
		allowed := float64(r.Burst) + float64(r.Amount)*float64(now-start)/float64(r.Window)
		if left := allowed - float64(taken); left < -1e-3 || left > float64(b.Remaining(r, now))+1.01 {
			t.Fatalf("%+v: took %d of %.3f, with %d remaining", r, taken, allowed, b.Remaining(r, now))
		}
	}
}

func TestGreedyCallers(t *testing.T) {
	for seed := range uint64(500) {
		checkGreedyCaller(t, seed)
	}
}

func FuzzGreedyCaller(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(checkGreedyCaller)
}

// Only time that moves forwards refills, and no step leaves a caller locked out.
func TestAClockThatStepsEitherWay(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 2))
		r := Rate{Amount: 1 + random.Int64N(1<<random.IntN(24)), Window: time.Second << random.IntN(12)}
		r.Burst = r.Amount
		var b Bucket
		var kept int64
		var forwards time.Duration
		now := 1000 * r.Window
		for range 200 {
			step := time.Duration(random.Int64N(int64(r.Window)>>random.IntN(10))) * time.Duration(1-2*random.IntN(2))
			now, forwards = now+step, forwards+max(step, 0)
			cost := 1 + random.Int64N(r.Burst)
			if wait := b.Wait(r, now, cost); wait > r.Window {
				t.Fatalf("seed %d: %+v asks for a wait of %v", seed, r, wait)
			} else if wait <= 0 {
				refund := random.Int64N(cost)
				b.Refund(r, now, b.Take(r, now, cost), refund)
				kept += cost - refund
			}
			if allowed := float64(r.Burst) + float64(r.Amount)*float64(forwards)/float64(r.Window); float64(kept) > allowed {
				t.Fatalf("seed %d: %+v gave %d, of %.1f", seed, r, kept, allowed)
			}
		}
		b.Take(r, now, 0)
		if b.Remaining(r, now+r.Window+skew) != r.Burst {
			t.Errorf("seed %d: %+v is not full after a window", seed, r)
		}
	}
}
