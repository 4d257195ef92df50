package filter_test

import (
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestAnExcludedModelIsKnownOnlyFromTheWholeBody(t *testing.T) {
	config := limits(`{"name":"closed","match":{"model":"!free"},"rpm":0},{"name":"named","match":{"model":["x*","!xs"]},"rpm":0}`)
	config.BufferLimit = smallBuffer
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		for _, tokens := range []int{1, 50_000} {
			expect(t, h.Do(post(chatURL, "k", prompt("free", tokens, "")), nil), 200)
			for _, body := range []string{prompt("dear", tokens, ""), prompt("free", tokens, `"model":"dear",`)} {
				if c := h.Do(post(chatURL, "k", body), nil); reached(c) || c.Status != 429 {
					t.Errorf("a body that ends in %s got %d", body[len(body)-35:], c.Status)
				}
			}
		}
	})
}

func TestALargeBodyWaitsUnderALimitWithAnExclusion(t *testing.T) {
	config := limits(`{"name":"l","match":{"model":["m*","!mini"]},` + everySecond + `}`)
	config.BufferLimit = smallBuffer
	inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
		r := large("k", "m", 50_000, false)
		h.Do(r, nil)
		expectIntact(t, h.Do(r, nil), r, time.Second, 150*time.Millisecond)
	})
}

func TestATurnHasItsOwnEndpoint(t *testing.T) {
	h := start(t, limits(`{"name":"closed","match":{"endpoint":"responses"},"rpm":0}`))
	s := dial(h, responsesSocket)
	say(h, s.Client, create("m", "a"))
	same(t, "the reason", lastSeen(s.Client, "headers.x-llmlimit-reason"), "closed:rpm")
	expect(t, h.Do(chat("k"), nil), 200)
}
