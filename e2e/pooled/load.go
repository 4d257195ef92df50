package pooled

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// answerTime is how long an account takes over a call that it serves.
const answerTime = 50 * time.Millisecond

// patience bounds a call, with its retries.
const patience = 2 * time.Minute

// Figures are common to all runs.
type Figures struct {
	// Calls and Failed are as the SDK's caller saw them. FirstFailure is one of the latter.
	Calls, Failed int
	FirstFailure  sdk.Outcome
	// Refused counts the attempts that an account refused or reset. It cannot count refused connections.
	Refused int
	// Late is the furthest behind its time that a call began: a measure of the machine's load.
	Late time.Duration
}

func (f *Figures) count(o sdk.Outcome) {
	f.Calls++
	if o.Error == "" {
		return
	}
	f.Failed++
	if f.Failed == 1 {
		f.FirstFailure = o
	}
}

// simulated is three accounts with a simulated provider each.
type simulated struct {
	Accounts
	providers []*provider.Provider
}

// openSimulated gives the first account a configuration. The others have no limits.
func openSimulated(first provider.Config) (s simulated, err error) {
	var handlers []http.Handler
	for _, c := range []provider.Config{first, {}, {}} {
		c.Dialect, c.Shape.Latency = provider.OpenAI, answerTime
		p := provider.New(c)
		s.providers, handlers = append(s.providers, p), append(handlers, p)
	}
	s.Accounts, err = openAccounts(handlers...)
	return s, err
}

// steadily makes calls at an even rate, whether or not earlier ones have ended. added is the
// 99th percentile of what the calls took beyond answerTime.
func (s simulated) steadily(ctx context.Context, url string, perSecond int, duration time.Duration) (f Figures, added time.Duration) {
	var (
		mu      sync.Mutex
		calling sync.WaitGroup
		took    []time.Duration
	)
	start, gap := time.Now(), time.Second/time.Duration(perSecond)
	for at := time.Duration(0); at < duration; at += gap {
		time.Sleep(at - time.Since(start))
		calling.Go(func() {
			began := time.Since(start)
			o := call(ctx, url)
			mu.Lock()
			defer mu.Unlock()
			f.count(o)
			f.Late, took = max(f.Late, began-at), append(took, time.Since(start)-began)
		})
	}
	calling.Wait()
	for i, p := range s.providers {
		f.Refused += p.Stats(time.Now()).Refused + int(s.Accounts[i].resets.Load())
	}
	slices.Sort(took)
	return f, took[(len(took)*99+99)/100-1] - answerTime
}

func call(ctx context.Context, url string) sdk.Outcome {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return (&sdk.Conversation{Key: rig.TeamKey, Model: Model}).Say(ctx, url, "Hello")
}
