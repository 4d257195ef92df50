package filter_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// answerEarly starts a call whose upstream answers without waiting for the request's end, as
// providers do to a bad key. Both ends send their parts at random times.
func answerEarly(h *host.Host, random *rand.Rand, key string) (ended *bool) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	sendInTurn := func(send func(host.Frame), frames ...host.Frame) {
		var at time.Duration
		for _, f := range frames {
			at += []time.Duration{0, 1, 3, 60, 110, 1100}[random.IntN(6)] * time.Millisecond
			h.After(at, func() { send(f) })
		}
	}
	ended = new(bool)
	status, answer := pick("200", "401", "429"), pick(quotaBody, strings.Repeat("x", 70_000))
	s := h.Open(host.StreamConfig{
		HTTP2:  random.IntN(2) == 0,
		Client: func(f host.Frame) { *ended = *ended || f.End || f.Reset },
		Upstream: func(a *host.Attempt, f host.Frame) {
			if f.Headers != nil {
				sendInTurn(a.Send, host.Frame{Headers: pairs(":status", status)}, host.Frame{Data: []byte(answer)}, host.Frame{End: true})
			}
		},
	})
	body := prompt(pick("m", "m", "closed"), []int{5, 10_000}[random.IntN(2)], "")
	headers := pairs(":method", "POST", ":authority", pick("api.openai.com", "llm.internal"), ":path", pick("/v1/chat/completions", "/v1/messages"), "authorization", "Bearer "+key)
	if random.IntN(2) == 0 {
		headers = append(headers, [2]string{"content-length", fmt.Sprint(len(body))})
	}
	s.Send(host.Frame{Headers: headers})
	sendInTurn(s.Send, host.Frame{Data: []byte(body[:len(body)-5])}, host.Frame{Data: []byte(body[len(body)-5:]), End: true})
	return ended
}

func TestAnAnswerBeforeTheRequestsEndLeavesNothingBehind(t *testing.T) {
	for _, wait := range []string{"0s", "500ms"} {
		config := limits(`{"name":"closed","match":{"model":"closed"},"rpm":0},{"name":"l","concurrency":2,"tpd":"1B","max_wait":"` + wait + `"}`)
		config.BufferLimit = smallBuffer
		inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
			for seed := range uint64(150) {
				random, key := rand.New(rand.NewPCG(seed, 3)), fmt.Sprint("k", seed)
				calls := []*bool{answerEarly(h, random, key), answerEarly(h, random, key), answerEarly(h, random, key), answerEarly(h, random, key)}
				h.Advance(time.Minute)
				for _, ended := range calls {
					if !*ended {
						t.Fatalf("seed %d: a call hangs", seed)
					}
				}
				if _, passed := together(h, 3, post(chatURL, key, prompt("other", 1, "")), slow(usage(1, 1), time.Second)); passed != 2 {
					t.Fatalf("seed %d: %d of 2 slots are left", seed, passed)
				}
			}
		})
	}
}

// Envoy loses a body that it replays after paused headers, if that is then held in front of trailers.
func TestAReplayedBodyIsNeverLost(t *testing.T) {
	h := start(t, host.Config{Install: host.Single, Workers: 2, Plugin: `{"limits":[{"name":"l","match":{"model":"m"},` + everySecond + `}]}`})
	r := post(chatURL, "k", prompt("m", 1, ""))
	h.Do(r, nil)
	r.HTTP2, r.Trailers, r.Headers = true, pairs("x-end", "1"), append(r.Headers, [2]string{"content-length", fmt.Sprint(len(r.Body))})
	c := h.Do(r, nil) // the other worker's first, whose headers it pauses to learn the install
	expect(t, c, 429, "x-llmlimit-reason", "l:rpm", "x-should-retry", "true")
	if reached(c) {
		t.Error("the upstream got the refused request")
	}
	expectIntact(t, h.Do(r, nil), r, time.Second, 10*time.Millisecond)
}
