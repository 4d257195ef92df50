package pooled

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// Flaky is any number of conversations at three equal accounts, of which the first fails now and then.
// The caller serves the accounts, which have no ports of their own.
type Flaky struct {
	// Handlers has the accounts by name.
	Handlers map[string]http.Handler

	// These are the first account's. movable counts the calls that another could have taken.
	memory                    *memory
	movable, refusals, resets atomic.Int64
}

// NewFlaky makes the run's accounts.
func NewFlaky() *Flaky {
	f := &Flaky{Handlers: map[string]http.Handler{}, memory: newMemory()}
	for i, handler := range []http.Handler{http.HandlerFunc(f.serveOrFail), newMemory(), newMemory()} {
		f.Handlers[rig.Vendors[i]] = &Account{Name: rig.Vendors[i], handler: handler}
	}
	return f
}

// Faults counts the attempts that the first account has refused or reset.
func (f *Flaky) Faults() int { return int(f.refusals.Load()) + f.Resets() }

// Resets counts the attempts that it has read whole, and then reset.
func (f *Flaky) Resets() int { return int(f.resets.Load()) }

// Converse holds one conversation, each turn through the next replica, and returns the tokens that it used.
// Every other conversation is stored.
func (f *Flaky) Converse(ctx context.Context, number int, replicas ...string) (tokens int, err error) {
	c := Conversations{stored: number%2 == 0}
	for turn, o := range c.converse(ctx, number, replicas) {
		if o.Error != "" {
			return tokens, fmt.Errorf("conversation %d, turn %d: %+v", number, turn, o)
		}
		tokens += openingTokens + 3
	}
	return tokens, nil
}

// serveOrFail spares a call that names a stored response, since no other account could take it.
func (f *Flaky) serveOrFail(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if bytes.Contains(body, []byte("previous_response_id")) {
		f.memory.ServeHTTP(w, r)
		return
	}
	// Faults come in runs, and are counted in calls so that a slow machine meets as many.
	const cycle, run = 24, 8
	n := f.movable.Add(1)
	if n%cycle < cycle-run {
		f.memory.ServeHTTP(w, r)
		return
	}
	models := []string{provider.Overload.Model(), provider.Quota.Model(), provider.Throttle.Model()}
	kind := int(n/cycle) % (len(models) + 1)
	if kind == len(models) {
		f.resets.Add(1)
		panic(http.ErrAbortHandler)
	}
	f.refusals.Add(1)
	// A simulated provider refuses a call for one of these models.
	r.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(Model), []byte(models[kind]), 1)))
	provider.New(provider.Config{Dialect: provider.OpenAI}).ServeHTTP(w, r)
}
