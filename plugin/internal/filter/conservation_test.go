package filter_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// books is a run of random calls, crashes, reloads and steps of the wall clock, with
// its own account of what they should have cost.
type books struct {
	*host.Host
	t      *testing.T
	random *rand.Rand
	open   [bookWorkers][]*entry
	// owed is by key: the usage of answered calls, and the reservations that died with a VM.
	owed [bookKeys]int
	// reservation is what each call takes on arrival.
	reservation int
}

type entry struct {
	*host.Call
	key, tokens int
}

const (
	bookWorkers, bookKeys, bookSlots = 3, 3, 12
	// A month's refill of this is under one token in the time that a run takes.
	bookBudget = 11_000
)

func booksConfig(version int) string {
	return fmt.Sprintf(`{"pacing":false,"limits":[{"name":"l","reserve":"max","meters":[{"unit":"tokens","limit":%d,"window":"month"}]},
		{"name":"slots","per":[],"concurrency":%d,"max_wait":"%dms"}]}`, bookBudget, bookSlots, 1+version%3*200)
}

func bookedCall(key any, worker int) host.Request {
	r := post(chatURL, fmt.Sprint("key", key), prompt("m", 10, `"max_tokens":300,`))
	r.Worker = worker + 1
	return r
}

func (b *books) call() {
	worker, e := b.random.IntN(bookWorkers), &entry{key: b.random.IntN(bookKeys), tokens: 2 + b.random.IntN(120)}
	r, answer := bookedCall(e.key, worker), usage(1, e.tokens-1)
	switch b.random.IntN(8) {
	case 0:
		answer, e.tokens = failure(500, "{}"), 0
	case 1:
		answer, e.tokens = throttle("1s"), 0
	case 2:
		r.Abort, e.tokens = true, 0
	}
	e.Call = b.Start(r, slow(answer, time.Duration(b.random.IntN(400))*time.Millisecond))
	b.open[worker] = append(b.open[worker], e)
}

// close enters a worker's calls in the books. Those that the upstream still has keep their reservations.
func (b *books) close(worker int) {
	for _, e := range b.open[worker] {
		switch {
		case !reached(e.Call):
		case e.Done:
			b.owed[e.key] += e.tokens
		default:
			b.owed[e.key] += b.reservation
		}
	}
	b.open[worker] = nil
}

func (b *books) step(n int) {
	switch dice := b.random.IntN(400); {
	case dice < 2:
		worker := b.random.IntN(bookWorkers)
		b.close(worker)
		b.KillWorker(worker + 1)
	case dice < 3:
		if err := b.Reload(booksConfig(n)); err != nil {
			b.t.Fatal(err)
		}
	case dice < 20:
		b.StepWall(time.Duration(b.random.Int64N(int64(100*24*time.Hour))) - 50*24*time.Hour)
	default:
		b.call()
	}
	b.Advance(time.Duration(b.random.IntN(60)) * time.Millisecond)
}

func TestTokensAreConservedAcrossWorkersCrashesAndClockSteps(t *testing.T) {
	for seed := range uint64(8) {
		h := start(t, host.Config{Plugin: booksConfig(0), Workers: bookWorkers, Contention: 0.3, Seed: seed, OnFailure: host.FailReload})
		b := &books{Host: h, t: t, random: rand.New(rand.NewPCG(seed, 0))}
		b.reservation = bookBudget - number(t, h.Do(bookedCall("spare", 0), nil), "x-ratelimit-remaining-tokens")
		for key := range bookKeys { // a bucket that is full cannot show a refund too many
			h.Do(bookedCall(key, 0), always(usage(1000, 0)))
			b.owed[key] = 1000
		}
		for n := range 500 + 100*int(seed) { // the longer runs use their budgets up
			b.step(n)
		}
		h.Advance(20 * time.Second)
		for worker := range bookWorkers {
			b.close(worker)
		}
		for key, owed := range b.owed {
			c := h.Do(bookedCall(key, 0), always(failure(500, "{}"))) // which is refunded
			left := number(t, c, "x-ratelimit-remaining-tokens")
			if owed > bookBudget || left != bookBudget-owed {
				t.Errorf("seed %d: key %d has %d tokens left, after it spent %d of %d", seed, key, left, owed, bookBudget)
			}
		}
		r := bookedCall("spare", 0)
		if _, passed := together(h, bookSlots+3, r, slow(usage(1, 1), time.Minute)); passed != bookSlots {
			t.Errorf("seed %d: %d slots are left of %d", seed, passed, bookSlots)
		}
	}
}
