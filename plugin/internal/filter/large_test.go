package filter_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

const smallBuffer = 32 << 10

// large is a call that outgrows a small buffer, and names its model last.
func large(key, model string, tokens int, chunked bool) host.Request {
	r := post(chatURL, key, prompt(model, tokens, ""), "x-envoy-retry-on", "connect-failure")
	r.Chunked = chunked
	return r
}

func expectIntact(t *testing.T, c *host.Call, r host.Request, wait, tolerance time.Duration) {
	t.Helper()
	expect(t, c, 200)
	if !reached(c) || c.Upstream[0].Body != r.Body {
		t.Errorf("the body of %d bytes did not arrive intact", len(r.Body))
	}
	near(t, fmt.Sprintf("the wait of %d bytes, chunked=%t,", len(r.Body), r.Chunked), c.Took, wait, tolerance)
}

const everySecond = `"rpm":60,"burst":{"rpm":1},"max_wait":"10s"`

func TestALargeBodyWaitsForTheModelThatItNamesLast(t *testing.T) {
	config := limits(`{"name":"closed","match":{"model":"closed"},"rpm":0,"max_wait":"10s"},
		{"name":"hasty","match":{"model":"hasty"},"rpd":1},{"name":"l","match":{"model":"m"},` + everySecond + `}`)
	config.BufferLimit = smallBuffer
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		for _, tokens := range []int{5000, 50_000, 1_000_000} {
			for _, chunked := range []bool{false, true} {
				key := fmt.Sprint(tokens, chunked)
				h.Do(post(chatURL, key, prompt("hasty", 1, "")), nil)
				// The first takes the only turn, and must keep it when the others queue behind it.
				r := large(key, "m", tokens, chunked)
				calls, _ := together(h, 3, r, nil)
				slices.SortFunc(calls, func(a, b *host.Call) int { return cmp.Compare(a.Took, b.Took) })
				for i, c := range calls {
					expectIntact(t, c, r, time.Duration(i)*time.Second+60*time.Millisecond, 61*time.Millisecond)
				}
			}
		}
	})
}

func TestALargeBodyWaitsForNoOtherModel(t *testing.T) {
	for _, limit := range []string{`"match":{"model":"m"}`, `"per":["model"]`} {
		config := limits(`{"name":"l",` + limit + `,` + everySecond + `}`)
		config.BufferLimit = smallBuffer
		inEachInstall(t, config, func(t *testing.T, h *host.Host, install host.Install) {
			h.Do(post(chatURL, "k", prompt("m", 1, "")), nil)
			other, same := large("k", "other", 50_000, false), large("k", "m", 50_000, false)
			expectIntact(t, h.Do(other, nil), other, tickIn(install), 0)
			expectIntact(t, h.Do(same, nil), same, time.Second, time.Millisecond)
		})
	}
}

func TestAWrongGuessAtTheModelIsRefunded(t *testing.T) {
	config := limits(`{"name":"l","match":{"model":"m"},"rpd":1,"concurrency":1,"max_wait":"10s"}`)
	config.BufferLimit = smallBuffer
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		expect(t, h.Do(large("k", "other", 50_000, true), nil), 200, "x-ratelimit-limit-requests", "")
		expect(t, h.Do(large("k", "m", 50_000, true), nil), 200, "x-ratelimit-remaining-requests", "0")
		expect(t, h.Do(large("k", "m", 50_000, true), nil), 429, "x-llmlimit-reason", "l:rpd")
	})
}

func TestSpillsEndWithTheirCalls(t *testing.T) {
	h := start(t, host.Config{BufferLimit: smallBuffer, Plugin: `{"limits":[{"name":"l","per":["key","model"],` + everySecond + `}]}`})
	r := large("slow", "m", 700_000, false)
	trickle := r
	trickle.Body, trickle.Chunks, trickle.Gap = "", host.Split(r.Body, 100_000), time.Second
	c := h.Do(trickle, nil)
	expectIntact(t, c, r, 36*time.Second, time.Second)
	if c.Upstream[0].At > 7*time.Second {
		t.Errorf("a slow body was kept from the upstream for %v", c.Upstream[0].At)
	}
	trickle.Timeout = 3 * time.Second
	h.Do(trickle, nil)

	// Only a spill can show which model's bucket this is, so the room must be free again.
	r = large("k", "m", 700_000, false)
	h.Do(r, nil)
	expectIntact(t, h.Do(r, nil), r, time.Second, time.Millisecond)
}

func TestALimitWithSharesBesideOthers(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","limits":[{"name":"a","per":[],"shares":{"*":1},"rpd":2},{"name":"b","rpm":60},{"name":"c","tpm":9000}]}`})
	if n := untilRefused(t, h, chat("k", "x-team", "search"), nil); n != 2 {
		t.Errorf("%d calls passed, want 2", n)
	}
}
