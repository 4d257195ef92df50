package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestWaitingIsFirstComeFirstServed(t *testing.T) {
	for _, meter := range []string{`"rpm":60,"burst":{"rpm":1}`, `"rpm":60,"burst":{"rpm":1},"tpm":1000000`, `"concurrency":1`} {
		inEachInstall(t, limits(`{"name":"l","max_wait":"8.5s",`+meter+`}`), func(t *testing.T, h *host.Host, _ host.Install) {
			var calls []*host.Call
			for i := range 11 {
				r := chat("k")
				r.Worker = 1 + i/3%2
				calls = append(calls, h.Start(r, slow(usage(1, 1), time.Second)))
				h.Advance(time.Millisecond)
			}
			calls[2].Abort()
			for place, i := range []int{0, 1, 3, 4, 5, 6, 7, 8} {
				expect(t, calls[i], 200)
				if reached(calls[i]) {
					near(t, fmt.Sprint("call ", i, "'s wait"), calls[i].Upstream[0].CompleteAt, time.Duration(place)*time.Second, 100*time.Millisecond)
				}
			}
			expect(t, calls[10], 429, "x-llmlimit-source", "local")
			if reached(calls[2]) || calls[10].Took > 8510*time.Millisecond || h.Metric("llmlimit_queue_depth") != 0 {
				t.Errorf("the call that left was sent: %v; the last took %v; %d still wait", reached(calls[2]), calls[10].Took, h.Metric("llmlimit_queue_depth"))
			}
		})
	}
}

// On a route with a retry policy, a request that is resumed after some of it has gone is sent twice over.
func TestAWaitingBodyArrivesIntact(t *testing.T) {
	for _, bufferLimit := range []int{32 << 10, 1 << 20} {
		config := limits(`{"name":"l","match":{"model":"m"},"rpm":60,"burst":{"rpm":1},"tpm":100000000,"max_wait":"10s"}`)
		config.BufferLimit = bufferLimit
		inEachInstall(t, config, func(t *testing.T, h *host.Host, _ host.Install) {
			for _, tokens := range []int{400, 40_000, 600_000} {
				for _, framing := range []string{"length", "chunked", "trailers"} {
					key, body := fmt.Sprint(tokens, framing), prompt("m", tokens, "")
					r := post(chatURL, key, "", "x-envoy-retry-on", "connect-failure")
					r.Chunks, r.Chunked, r.Worker = host.Split(body, 1+len(body)/150), framing != "length", 1
					if framing == "trailers" {
						r.HTTP2, r.Trailers = true, pairs("x-end", "1")
					}
					// A small call shows which model the key is waiting for.
					small := post(chatURL, key, prompt("m", 1, ""))
					small.Worker = 1
					together(h, 2, small, nil)
					c := h.Do(r, nil)
					expect(t, c, 200)
					if !reached(c) || c.Upstream[0].Body != body {
						t.Fatalf("%s: the body did not arrive intact", key)
					}
					near(t, key+"'s wait", c.Took, time.Second, 50*time.Millisecond)
				}
			}
		})
	}
}

func TestThousandsOfWaitersDoNotOverflowTheVM(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"queue":{"calls":3000},"limits":[{"name":"l","concurrency":1,"max_wait":"5s"}]}`})
	h.Start(chat("k"), slow(usage(1, 1), time.Minute))
	calls, passed := together(h, 3100, chat("k"), nil)
	expect(t, calls[3099], 429, "x-llmlimit-reason", "queue_full")
	expect(t, calls[2999], 429, "x-llmlimit-reason", "l:concurrency")
	near(t, "the last wait", calls[2999].Took, 5*time.Second, 200*time.Millisecond)
	if passed != 0 {
		t.Errorf("%d calls passed", passed)
	}
}

func TestWaitersLeaveUpstreamConnectionsForOthers(t *testing.T) {
	h := start(t, host.Config{Install: host.Single, Workers: 4, Plugin: `{"limits":[{"name":"l","concurrency":1,"tpm":1000000,"max_wait":"5s"}]}`})
	for range 4 {
		h.Do(chat("warm-up"), nil)
	}
	for range 2000 {
		h.Start(chat("k"), slow(usage(1, 1), time.Minute))
	}
	h.Advance(time.Second)
	if h.Metric("llmlimit_queue_depth") != 768 {
		t.Errorf("%d calls wait on open connections, want 768", h.Metric("llmlimit_queue_depth"))
	}
}

func TestAHoldStaysInsideTheCallersTimeout(t *testing.T) {
	h := start(t, limits(`{"name":"l","rpm":10,"burst":{"rpm":1},"max_wait":"30s"}`))
	h.Do(chat("k"), nil)
	c := h.Do(chat("k", "user-agent", "Anthropic/JS 1.25.0", "x-stainless-timeout", "5"), nil)
	expect(t, c, 429, "x-llmlimit-wait-ms", "6000")
	near(t, "the hold", c.Took, 0, 0)
}

func TestAFullQueueIsFairAmongTenants(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","queue":{"calls":40},"limits":[{"name":"l","per":[],"rps":1,"max_wait":"5m"}]}`})
	for range 100 {
		h.Start(chat("k", "x-team", "batch"), nil)
	}
	h.Advance(100 * time.Millisecond)
	c := h.Do(chat("k", "x-team", "interactive"), nil)
	expect(t, c, 200)
	near(t, "the newcomer's wait", c.Took, time.Second, time.Second)
}

func TestShares(t *testing.T) {
	for _, limit := range []string{`"rpm":600`, `"rpm":600,"max_wait":"5s"`, `"tpm":60000`, `"concurrency":10`} {
		for _, teams := range []string{"search other", "other", "search"} {
			t.Run(limit+" "+teams, func(t *testing.T) {
				h := start(t, host.Config{Workers: 2, Plugin: `{"tenant":"header:x-team","limits":[{"name":"l","per":[],"shares":{"search":4,"*":1},` + limit + `}]}`})
				passed := map[string]int{}
				// The second tenant joins late, when the first has had everything.
				for step := range 3600 {
					for i, team := range strings.Fields(teams) {
						if i == 0 || step > 400 {
							h.Start(post(chatURL, "k", prompt("m", 10, `"max_tokens":80,`), "x-team", team), func(*host.Received) host.Response {
								if elapsed := h.Elapsed(); elapsed > 30*time.Second && elapsed <= 90*time.Second {
									passed[team]++
								}
								answer := usage(20, 80)
								answer.Delay = 990 * time.Millisecond
								return answer
							})
						}
					}
					h.Advance(25 * time.Millisecond)
				}
				total := passed["search"] + passed["other"]
				if share := 100 * passed["search"] / total; total < 570 || teams == "search other" && (share < 75 || share > 85) {
					t.Errorf("of 600 calls a minute, the tenants got %v", passed)
				}
			})
		}
	}
}

func TestManyHeldAnswersAreAllLetGoOnTime(t *testing.T) {
	const event = "data: {\"choices\":[{\"delta\":{\"content\":\"word\"}}]}\n\n"
	answer := host.Response{Headers: pairs("content-type", "text/event-stream"), Chunks: []string{": ping\n\n", event, "data: [DONE]\n\n"}, Gap: time.Second}
	inEachInstall(t, host.Config{Workers: 1, Plugin: `{"stream_errors":"status","pacing":false}`}, func(t *testing.T, h *host.Host, _ host.Install) {
		var calls []*host.Call
		for range 800 {
			calls = append(calls, h.Start(post(chatURL, "k", prompt("m", 10, `"stream":true,`)), always(answer)))
			h.Advance(10 * time.Millisecond)
		}
		for _, c := range calls {
			near(t, "a call", c.Wait().Took, 3*time.Second, 50*time.Millisecond)
		}
	})
}

func TestATenantThatHadTheWholeLimitKeepsItsShareWhenAnotherComes(t *testing.T) {
	h := start(t, host.Config{Plugin: `{"tenant":"header:x-team","limits":[{"name":"l","per":[],"rpm":60,"shares":{"*":1}}]}`})
	untilRefused(t, h, chat("k", "x-team", "b"), nil)
	passed := map[string]int{}
	for range 300 {
		for _, team := range []string{"a", "b"} {
			if h.Do(chat("k", "x-team", team), nil).Status == 200 {
				passed[team]++
			}
		}
		h.Advance(100 * time.Millisecond)
	}
	if passed["a"] < 12 || passed["b"] < 12 {
		t.Errorf("of 30 calls that the limit allowed, the tenants got %v", passed)
	}
}
