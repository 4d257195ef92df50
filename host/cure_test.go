package host_test

import (
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/module"
)

// A plain build dies at the first collection after any timer has existed. The
// filter sets none, and the runtime's scavenger sets one only on the rare
// occasion that the scheduler runs it, so both builds here are given one.
func TestOnlyTheCuredFilterSurvives(t *testing.T) {
	request := host.Request{
		URL:     "https://api.openai.com/v1/chat/completions",
		Headers: host.Headers{{"authorization", "Bearer key"}, {"baggage", strings.Repeat("x", 30_000)}},
		Body:    `{"model":"gpt-4o","messages":[{"role":"user","content":"Hello"}]}`,
	}
	survive := func(uncured bool) (calls int, err error) {
		wasm, err := module.Build(t.Context(), module.Options{Package: "../plugin/internal/filter/testdata/timed", Uncured: uncured})
		if err != nil {
			t.Fatal(err)
		}
		h, err := host.New(t.Context(), host.Config{Module: wasm})
		if err != nil {
			return 0, err
		}
		defer h.Close()
		for calls < 5000 && h.Do(request, nil).Status == 200 {
			calls++
		}
		return calls, h.Err()
	}

	calls, err := survive(true)
	t.Logf("the plain build died after %d calls", calls)
	contains(t, err, "poll_oneoff")

	calls, err = survive(false)
	equal(t, "the cured build's calls", calls, 5000)
	equal(t, "its failure", err, nil)
}
