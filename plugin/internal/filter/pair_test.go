package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// tickIn is what a call that might be held pays in an install, while its body is reported to the reader.
func tickIn(install host.Install) time.Duration {
	if install == host.Pair || install == host.PairInOneVM {
		return time.Millisecond
	}
	return 0
}

func inEachPair(t *testing.T, c host.Config, test func(*testing.T, *host.Host)) {
	for _, c.Install = range []host.Install{host.Pair, host.PairInOneVM} {
		t.Run(c.Install.String(), func(t *testing.T) { test(t, start(t, c)) })
	}
}

func TestAPairHoldsARequestBeforeTheUpstreamSeesAnyOfIt(t *testing.T) {
	for _, limit := range []string{everySecond, everySecond + `,"tpm":1e9`, everySecond + `,"match":{"model":"m"}`} {
		config := limits(`{"name":"l",` + limit + `}`)
		config.BufferLimit = smallBuffer
		inEachPair(t, config, func(t *testing.T, h *host.Host) {
			for _, tokens := range []int{1, 5000, 300_000} {
				for _, framing := range []string{"length", "chunked", "trailers", "slow"} {
					key := fmt.Sprint(tokens, framing)
					r := large(key, "m", tokens, framing == "chunked")
					body := r.Body
					switch framing {
					case "trailers":
						r.HTTP2, r.Trailers = true, pairs("x-end", "1")
					case "slow":
						r.Body, r.Chunks, r.Gap = "", host.Split(body, 1+len(body)/4), 20*time.Millisecond
					}
					h.Do(post(chatURL, key, prompt("m", 1, "")), nil)
					c := h.Do(r, nil)
					expect(t, c, 200)
					if !reached(c) || c.Upstream[0].Body != body {
						t.Fatalf("%s, %s: the body did not arrive intact", limit, key)
					}
					near(t, limit+", "+key+": the time of the first byte upstream", c.Upstream[0].At, time.Second, 10*time.Millisecond)
				}
			}
		})
	}
}

func TestAPairsWaitersOccupyNoConnection(t *testing.T) {
	h := start(t, host.Config{Install: host.Pair, Workers: 4, Plugin: `{"limits":[{"name":"l","concurrency":1,"tpm":1000000,"max_wait":"5s"}]}`})
	var calls []*host.Call
	for range 2000 {
		calls = append(calls, h.Start(chat("k"), slow(usage(1, 1), time.Minute)))
	}
	h.Advance(time.Second)
	seen := 0
	for _, c := range calls {
		seen += len(c.Upstream)
	}
	if waiting := h.Metric("llmlimit_queue_depth"); waiting != 1999 || seen != 1 {
		t.Errorf("%d calls wait and the upstream has seen %d, want 1999 and 1", waiting, seen)
	}
}

func TestAPairPacesBeforeTheUpstreamSeesAnythingOnEveryWorker(t *testing.T) {
	inEachPair(t, host.Config{Workers: 2}, func(t *testing.T, h *host.Host) {
		try := func(worker int, attempt string) host.Request {
			r := chat("k", "user-agent", "OpenAI/Python 2.0.0", "x-stainless-retry-count", attempt)
			r.Worker = worker
			return r
		}
		expect(t, h.Do(try(1, "0"), always(throttle("70s"))), 429, "x-should-retry", "true")
		h.Advance(65 * time.Second)
		c := h.Do(try(2, "1"), nil)
		expect(t, c, 200)
		near(t, "the time of the first byte upstream", c.Upstream[0].At, 5*time.Second, 100*time.Millisecond)
	})
}

func TestACallThatCannotBeHeldPaysNoTickInAPair(t *testing.T) {
	for _, limit := range []string{
		``,
		`{"name":"l","tpm":1e6,"per":["model"]}`,
		`{"name":"l","rpm":1000,"max_wait":"5s"}`, // its headers decide
		`{"name":"l","tpm":1e6,"max_wait":"5s","shadow":true}`,
		`{"name":"l","tpm":1e6,"max_wait":"5s","match":{"provider":"anthropic"}}`,
	} {
		inEachPair(t, limits(limit), func(t *testing.T, h *host.Host) {
			h.Do(chat("another key"), always(throttle("1s")))
			h.Do(chat("k"), always(failure(429, quotaBody)))
			c := h.Do(chat("k"), nil)
			expect(t, c, 200)
			near(t, limit+": the call's time", c.Took, 0, 0)
		})
	}
}

func TestAReaderWithNoHolderStillHolds(t *testing.T) {
	h := start(t, host.Config{Install: host.Single, Plugin: `{"role":"reader","limits":[{"name":"l","tpm":1e6,` + everySecond + `}]}`})
	expectIntact(t, h.Do(chat("k"), nil), chat("k"), 0, 2*time.Millisecond)
	expectIntact(t, h.Do(chat("k"), nil), chat("k"), time.Second, 10*time.Millisecond)
}

func TestAPairHoldsABodyThatComesLateOrPauses(t *testing.T) {
	// send returns when the upstream had the whole call, whose pieces come 150 ms apart after its headers.
	send := func(h *host.Host, pieces ...string) (arrived time.Duration) {
		began, body := h.Elapsed(), strings.Join(pieces, "")
		received := 0
		s := h.Open(host.StreamConfig{Client: func(host.Frame) {}, Upstream: func(_ *host.Attempt, f host.Frame) {
			received += len(f.Data)
			if len(f.Data) > 0 && received == len(body) {
				arrived = h.Elapsed() - began
			}
		}})
		s.Send(host.Frame{Headers: pairs(":method", "POST", ":authority", "api.openai.com", ":path", "/v1/chat/completions",
			"authorization", "Bearer k", "content-length", fmt.Sprint(len(body)))})
		for i, piece := range pieces {
			if piece != "" {
				s.Send(host.Frame{Data: []byte(piece), End: i == len(pieces)-1})
			}
			h.Advance(150 * time.Millisecond)
		}
		h.Advance(2 * time.Second)
		return arrived
	}
	inEachPair(t, limits(`{"name":"l","match":{"model":"m"},`+everySecond+`}`), func(t *testing.T, h *host.Host) {
		same, other := prompt("m", 100, ""), prompt("other", 100, "")
		h.Do(post(chatURL, "k", same), nil)
		near(t, "a late body's wait", send(h, "", same), time.Second, 10*time.Millisecond)
		h.Do(post(chatURL, "k", same), nil)
		near(t, "the wait of another model's call", send(h, other[:50], other[50:]), 175*time.Millisecond, 25*time.Millisecond)
	})
}

func TestSlowUploadsDoNotDelayAPairsWaiters(t *testing.T) {
	h := start(t, host.Config{Install: host.Pair, Plugin: `{"limits":[{"name":"l","tpm":1e9,` + everySecond + `}]}`})
	for i := range 300 {
		r := chat(fmt.Sprint("uploader-", i))
		r.Body, r.Chunks, r.Gap = "", host.Split(r.Body, 2), 50*time.Millisecond
		h.Start(r, nil)
	}
	h.Do(chat("k"), nil)
	expectIntact(t, h.Do(chat("k"), nil), chat("k"), time.Second, 20*time.Millisecond)
}
