// Package crowd sends real SDKs' calls at simulated providers on the real clock, for
// the demo and the tests of pacing. It must not import any part of the filter.
package crowd

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// Lane is one run of a scenario, against a provider of its own.
type Lane struct {
	Scenario
	Upstream *provider.Provider
	// URL is where the calls go: the lane itself, or a proxy in front of it.
	URL string

	// These are set by Run. Tries counts the SDK's requests.
	Start    time.Time
	Outcomes []sdk.Outcome
	Tries    int
	// Late is the furthest behind its time that a call was let go: a measure of the machine's load.
	Late time.Duration
	took time.Duration
}

// NewLane returns a lane that still needs its URL.
func NewLane(s Scenario) *Lane { return &Lane{Scenario: s, Upstream: provider.New(s.Provider)} }

// ServeHTTP is the lane's provider.
func (l *Lane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if l.BeforeAttempt != nil {
		l.BeforeAttempt(l.Upstream)
	}
	l.Upstream.ServeHTTP(w, r)
}

// Run plays lanes side by side, with one driver for each language. Once every call
// has been made, each lane starts a gap after the one before it, so that their bursts
// do not compete for the processor. The drivers are stopped at the limit after that.
func Run(ctx context.Context, gap, limit time.Duration, lanes ...*Lane) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	drivers, ctx := errgroup.WithContext(ctx)
	var gather sync.WaitGroup
	var relays []*relay
	calls, byLanguage := map[string][]sdk.Call{}, map[string][]*Lane{}
	for _, l := range lanes {
		s, err := newRelay(l, &gather)
		if err != nil {
			return err
		}
		front, language := httptest.NewServer(s), l.SDK.Language()
		defer front.Close()
		relays, byLanguage[language] = append(relays, s), append(byLanguage[language], l)
		calls[language] = append(calls[language], l.calls(front.URL)...)
	}
	for language, group := range byLanguage {
		drivers.Go(func() error { return drive(ctx, calls[language], group) })
	}
	gathered := make(chan struct{})
	go func() {
		gather.Wait()
		close(gathered)
	}()
	deadline := time.AfterFunc(gatheringLimit, cancel)
	defer deadline.Stop()
	complete := await(ctx, gathered)
	deadline.Reset(leadIn + limit + gap*time.Duration(len(lanes)))
	first := time.Now().Add(leadIn)
	for i, s := range relays {
		s.start(first.Add(gap * time.Duration(i)))
	}
	if err := drivers.Wait(); err != nil || complete {
		return err
	}
	return errors.New("stopped before the SDKs had made all their calls")
}

// leadIn lets the drivers come to rest before the first call is due.
const gatheringLimit, leadIn = 10 * time.Minute, time.Second

func (l *Lane) calls(url string) (calls []sdk.Call) {
	for i := range l.Arrivals {
		calls = append(calls, sdk.Call{
			SDK: l.SDK, URL: url, Key: l.Keys[i%len(l.Keys)], Model: "simulated",
			Prompt: provider.Prompt(promptTokens - framingTokens), MaxTokens: 16,
		})
	}
	return calls
}

func drive(ctx context.Context, calls []sdk.Call, lanes []*Lane) error {
	outcomes, err := sdk.Run(ctx, calls, nil)
	if err != nil {
		return err
	}
	for _, l := range lanes {
		l.Outcomes, outcomes = outcomes[:len(l.Arrivals)], outcomes[len(l.Arrivals):]
	}
	return nil
}

// Figures are a lane's counts, as its SDK and its provider saw them.
type Figures struct {
	Calls, Succeeded int
	// Received, Refused and AfterFirstWave count attempts at the provider.
	Received, Refused, AfterFirstWave int
	// Took runs from the lane's start to the end of its last call.
	Took time.Duration
}

// firstWave is how long after the provider's first refusal an attempt counts as part of
// the same wave. It is just under the least retry-after, so it takes in no retry.
const firstWave = 900 * time.Millisecond

// Figures counts a lane that has run.
func (l *Lane) Figures() Figures {
	f := Figures{Calls: len(l.Outcomes), Took: l.took}
	for _, o := range l.Outcomes {
		if o.Error == "" {
			f.Succeeded++
		}
	}
	var firstRefusal time.Time
	for _, r := range l.Upstream.Records() {
		f.Received++
		if r.Refusal == "" {
			continue
		}
		f.Refused++
		if f.Refused == 1 {
			firstRefusal = r.Arrived
		} else if r.Arrived.Sub(firstRefusal) > firstWave {
			f.AfterFirstWave++
		}
	}
	return f
}

// Accepted counts the calls that the provider accepted within a span of the lane's
// time: those with one key, or all if it is empty.
func (l *Lane) Accepted(key string, from, to time.Duration) (n int) {
	for _, r := range l.Upstream.Records() {
		if at := r.Arrived.Sub(l.Start); r.Refusal == "" && from <= at && at < to && (key == "" || r.Key == key) {
			n++
		}
	}
	return n
}
