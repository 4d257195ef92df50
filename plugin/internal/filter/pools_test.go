package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	teamKey    = "llmlimit-team-key-of-search"
	gatewayURL = "http://llm.internal/v1"
	pythonSDK  = "OpenAI/Python 2.0.0"

	threeUpstreams = `{"name":"reserved","url":"https://ptu.openai.azure.com/openai/v1","key_env":"PTU_KEY","model":"prod-chat"},
		{"name":"east","url":"https://east.openai.azure.com/openai/v1","key_env":"EAST_KEY","tier":2,"weight":2},
		{"name":"openai","url":"https://api.openai.com/v1","key_env":"OPENAI_KEY","tier":2}`
)

var vendorKeys = map[string]string{
	"PTU_KEY": "0123456789abcdef0123456789ABCDEF", "EAST_KEY": "east/key+0123456789abcdef0123456789==\n", "OPENAI_KEY": "sk-proj-vendor-0123456789abcdef0123456789",
}

// pooled is a configuration with a pool for the model m. more holds other settings, each after a comma.
func pooled(upstreams, more string) host.Config {
	return host.Config{Env: vendorKeys, BufferLimit: smallBuffer, Plugin: `{"keys":{"` + policy.Digest(teamKey) + `":"search"},
		"pools":[{"name":"chat","match":{"model":"m"},"upstreams":[` + upstreams + `]}]` + more + `}`}
}

// inEditingInstalls leaves out the single install, which cannot change a request by its body.
func inEditingInstalls(t *testing.T, c host.Config, test func(*testing.T, *host.Host)) {
	for _, c.Install = range []host.Install{host.Flag, host.Pair, host.PairInOneVM} {
		t.Run(c.Install.String(), func(t *testing.T) { test(t, start(t, c)) })
	}
}

func teamChat(headers ...string) host.Request {
	return post(gatewayURL+"/chat/completions", teamKey, prompt("m", 10, ""), headers...)
}

// byHost answers as given for the hosts that start with each name, and with a success for any other.
func byHost(answers map[string]host.Response) host.Upstream {
	return func(r *host.Received) host.Response {
		name, _, _ := strings.Cut(r.Host, ".")
		if answer, found := answers[name]; found {
			return answer
		}
		return usage(10, 10)
	}
}

func sentHeaders(c *host.Call) host.Headers {
	sent := c.Upstream[0]
	return append(pairs(":authority", sent.Host, ":path", sent.Path), sent.Headers...)
}

func upstreamOf(c *host.Call) string { return c.Wait().Headers.Get("x-llmlimit-upstream") }

func TestAPoolAddressesACallAsItsUpstreamWants(t *testing.T) {
	inEditingInstalls(t, pooled(threeUpstreams, ""), func(t *testing.T, h *host.Host) {
		for _, tokens := range []int{1, 5000, 1_500_000} {
			for _, framing := range []string{"length", "chunked", "trailers", "slow"} {
				body := prompt("m", tokens, "")
				r := post(gatewayURL+"/chat/completions?key="+teamKey+"&trace=1", teamKey, body,
					"openai-organization", "org-callers", "cookie", "a=b", "x-llmlimit-upstream", "east", "x-envoy-retry-on", "connect-failure")
				r.Chunked = framing == "chunked"
				switch framing {
				case "trailers":
					r.HTTP2, r.Trailers = true, pairs("x-end", "1")
				case "slow":
					r.Body, r.Chunks, r.Gap = "", host.Split(body, 1+len(body)/4), 300*time.Millisecond
				}
				c := h.Do(r, nil)
				expect(t, c, 200, "x-llmlimit-upstream", "reserved")
				want := prompt("prod-chat", tokens, "")
				if !reached(c) || c.Upstream[0].Body != want {
					t.Fatalf("%d tokens, %s: the body did not arrive with the upstream's model", tokens, framing)
				}
				got := sentHeaders(c)
				expectHeaders(t, got, ":authority", "ptu.openai.azure.com", ":path", "/openai/v1/chat/completions?trace=1", "api-key", vendorKeys["PTU_KEY"],
					"authorization", "", "openai-organization", "", "cookie", "", "x-llmlimit-upstream", "reserved")
				if length := got.Get("content-length"); length != "" && length != fmt.Sprint(len(want)) || length == "" && framing == "length" {
					t.Errorf("%d tokens, %s: content-length is %q, want %d", tokens, framing, length, len(want))
				}
			}
		}
		if n := h.Metric("llmlimit_upstream_calls_total", "upstream=reserved", "outcome=ok"); n != 12 || h.Metric("llmlimit_calls_total", "provider=azure") != 12 {
			t.Errorf("%d calls were counted for the upstream, want 12 there and for its provider", n)
		}
	})
}

func TestACallThatNoPoolTakesKeepsItsWayButNotATeamKey(t *testing.T) {
	inEachInstall(t, pooled(threeUpstreams, ""), func(t *testing.T, h *host.Host, _ host.Install) {
		for key, want := range map[string]string{"sk-own": "Bearer sk-own", teamKey: ""} {
			for _, body := range []string{prompt("other", 1, ""), prompt("other", 50_000, ""), `{"model":"other","input":"` + strings.Repeat("a ", 50_000) + `"}`} {
				r := post(chatURL, key, body)
				c := h.Do(r, nil)
				expectIntact(t, c, r, 0, 110*time.Millisecond)
				expectHeaders(t, sentHeaders(c), ":authority", "api.openai.com", "authorization", want, "x-llmlimit-upstream", "")
			}
			other := h.Do(post("https://shop.example/cart", key, "{}", "x-llmlimit-upstream", "east"), nil)
			expectHeaders(t, sentHeaders(other), "authorization", want, "x-llmlimit-upstream", "")
		}
	})
}

func TestAStrangerGets401(t *testing.T) {
	inEditingInstalls(t, pooled(threeUpstreams, `,"tenant":"header:x-team"`), func(t *testing.T, h *host.Host) {
		for _, key := range []string{"", "sk-guess", vendorKeys["OPENAI_KEY"]} {
			c := h.Do(post(chatURL, key, prompt("m", 1, ""), "x-team", "search"), nil)
			expect(t, c, 401, "x-should-retry", "false", "x-llmlimit-reason", "unknown_caller")
			if len(c.Upstream) > 0 || !strings.Contains(c.Body, "invalid_api_key") {
				t.Errorf("the upstream saw %d attempts; body %s", len(c.Upstream), c.Body)
			}
		}
		if n := h.Metric("llmlimit_tenant_refusals_total", "tenant=search"); n != 0 {
			t.Errorf("strangers passed for the team %d times", n)
		}
	})
}

func TestAFailureSendsTheRetryElsewhere(t *testing.T) {
	for name, c := range map[string]struct {
		answer host.Response
		status int
	}{
		"a throttle":    {throttle("20s"), 429},
		"a spent quota": {failure(429, quotaBody, "x-should-retry", "false"), 429},
		"no credit":     {failure(402, `{"error":{"message":"Insufficient Balance"}}`), 429},
		"an overload":   {failure(529, `{"error":{"type":"overloaded_error"}}`), 503},
		"an error":      {failure(500, `{}`), 500},
		"a revoked key": {failure(401, `{"error":{"code":"invalid_api_key"}}`), 503},
		"no connection": {host.Response{Abort: true}, 503},
	} {
		t.Run(name, func(t *testing.T) {
			const two = `{"name":"first","url":"https://api.openai.com/v1","key_env":"OPENAI_KEY"},{"name":"east","url":"https://east.openai.azure.com","key_env":"EAST_KEY","tier":2}`
			inEditingInstalls(t, pooled(two, ""), func(t *testing.T, h *host.Host) {
				upstream := byHost(map[string]host.Response{"api": c.answer})
				for _, client := range []struct{ agent, inProxy string }{{pythonSDK, ""}, {"curl/8", "true"}} {
					first := h.Do(teamChat("user-agent", client.agent), upstream)
					expect(t, first, c.status, "x-llmlimit-upstream", "first", "x-should-retry", "true", "retry-after-ms", "1", "x-llmlimit-failover", client.inProxy)
					if strings.Contains(first.Body, "quota") {
						t.Errorf("the body would stop some clients: %s", first.Body)
					}
					expect(t, h.Do(teamChat("user-agent", client.agent), upstream), 200, "x-llmlimit-upstream", "east")
					h.Advance(10 * time.Minute)
				}
				if n := h.Metric("llmlimit_failovers_total", "upstream=first"); n != 2 {
					t.Errorf("%d failovers were counted, want 2", n)
				}
			})
		})
	}
}

func TestWhenEveryUpstreamIsOutOfMoneyTheCallerIsToldSo(t *testing.T) {
	const two = `{"name":"a","url":"https://api.openai.com/v1","key_env":"OPENAI_KEY"},{"name":"b","url":"https://eu.api.openai.com/v1","key_env":"EAST_KEY"}`
	inEditingInstalls(t, pooled(two, ""), func(t *testing.T, h *host.Host) {
		spent := always(failure(429, quotaBody))
		expect(t, h.Do(teamChat("user-agent", pythonSDK), spent), 429, "x-should-retry", "true")
		for range 3 {
			c := h.Do(teamChat("user-agent", pythonSDK), spent)
			expect(t, c, 429, "x-should-retry", "false", "x-llmlimit-class", "quota", "x-llmlimit-source", "upstream")
			if c.Body != quotaBody {
				t.Errorf("the provider's error became %s", c.Body)
			}
		}
	})
}

func TestTheCallersOwnMistakeIsNotFailedOver(t *testing.T) {
	inEditingInstalls(t, pooled(threeUpstreams, ""), func(t *testing.T, h *host.Host) {
		for range 5 {
			expect(t, h.Do(teamChat(), always(failure(400, `{"error":{"message":"No."}}`))), 400, "x-llmlimit-upstream", "reserved", "x-should-retry", "")
		}
	})
}

func TestAFailedUpstreamIsProbedAndRefills(t *testing.T) {
	h := start(t, pooled(threeUpstreams, ""))
	count := func(d time.Duration, upstream host.Upstream) (got map[string]int) {
		got = map[string]int{}
		for range d / (20 * time.Millisecond) {
			got[upstreamOf(h.Do(teamChat("user-agent", pythonSDK), upstream))]++
			h.Advance(20 * time.Millisecond)
		}
		return got
	}
	during := count(30*time.Second, byHost(map[string]host.Response{"ptu": failure(500, "{}")}))
	if during["reserved"] < 6 || during["reserved"] > 12 || during["east"] < 900 || during["east"] > 1100 {
		t.Errorf("in 30 s of failure the calls went to %v, want some nine probes, and the rest two to one", during)
	}
	var seconds []int
	for range 9 {
		seconds = append(seconds, count(time.Second, nil)["reserved"])
	}
	gradual := false
	for _, n := range seconds {
		gradual = gradual || n > 10 && n < 40
	}
	if seconds[8] != 50 || !gradual {
		t.Errorf("after it recovered, it got %v of 50 calls in each second", seconds)
	}
}

func TestASilentUpstreamStopsGettingCalls(t *testing.T) {
	h := start(t, pooled(threeUpstreams, ""))
	answer, silent := usage(1, 1), usage(1, 1)
	answer.Delay, silent.Delay = 100*time.Millisecond, time.Hour
	h.Do(teamChat(), always(answer))
	hung := 0
	for range 200 {
		h.Start(teamChat("user-agent", pythonSDK), func(r *host.Received) host.Response {
			if r.Host != "ptu.openai.azure.com" {
				return answer
			}
			hung++
			return silent
		})
		h.Advance(100 * time.Millisecond)
	}
	if hung > 10 {
		t.Errorf("%d of 200 calls in 20 s went to it, want those of half a second and a probe every 4 s", hung)
	}
}

func TestLimitsAreChargedWhereACallGoesAndMoveIt(t *testing.T) {
	const limits = `,"limits":[{"name":"ptu","match":{"upstream":"reserved"},"per":[],"rpd":2},{"name":"each","per":["upstream"],"rpm":60,"burst":{"rpm":3},"max_wait":"5s"}]`
	inEditingInstalls(t, pooled(threeUpstreams, limits), func(t *testing.T, h *host.Host) {
		got := map[string]int{}
		for range 8 {
			c := h.Do(teamChat(), nil)
			near(t, "the wait while an upstream has room", c.Took, 0, time.Millisecond)
			got[upstreamOf(c)]++
		}
		if got["reserved"] != 2 || got["east"] != 3 || got["openai"] != 3 {
			t.Errorf("the calls went to %v", got)
		}
		c := h.Do(teamChat(), nil)
		expect(t, c, 200)
		near(t, "the wait for the first that has room again", c.Took, time.Second, 20*time.Millisecond)
		if !reached(c) || c.Upstream[0].Headers.Get("api-key")+c.Upstream[0].Headers.Get("authorization") == "" {
			t.Error("the call that waited had no key")
		}
	})
}

func TestAVendorKeyNeverComesBack(t *testing.T) {
	key := strings.TrimSpace(vendorKeys["EAST_KEY"])
	const one = `{"name":"east","url":"https://east.openai.azure.com","key_env":"EAST_KEY"}`
	for _, more := range []string{"", `,"errors":"openai"`} {
		inEditingInstalls(t, pooled(one, more), func(t *testing.T, h *host.Host) {
			for _, quoted := range []string{key, strings.ReplaceAll(key, "/", `\/`), key[:30] + "..."} {
				body := `{"error":{"message":"Rate limit reached for the key ` + quoted + `"}}`
				for _, status := range []int{200, 401, 429} {
					for _, size := range []int{len(body), 1, 50} {
						answer := failure(status, "", "www-authenticate", "key "+key)
						answer.Chunks = host.Split(body, size)
						c := h.Do(teamChat(), always(answer))
						if all := fmt.Sprint(c.Headers, c.Body); c.Status != status || strings.Contains(all, key[5:27]) || !strings.Contains(c.Body, "for the key") {
							t.Fatalf("status %d in pieces of %d: got %d %s", status, size, c.Status, all)
						}
						h.Advance(10 * time.Minute)
					}
				}
			}
			c := h.Do(teamChat(), always(failure(400, "pretend gzip "+key, "content-encoding", "gzip")))
			expect(t, c, 400, "content-encoding", "")
			if !strings.Contains(c.Body, "withheld") || strings.Contains(fmt.Sprint(h.Logs()), key[5:27]) {
				t.Errorf("a compressed error came as %s; log %v", c.Body, h.Logs())
			}
		})
	}
}

func TestAMissingKeyFailsTheLoad(t *testing.T) {
	config := pooled(threeUpstreams, "")
	config.Env = map[string]string{"PTU_KEY": "a", "OPENAI_KEY": "b"}
	if _, err := host.New(t.Context(), config); err == nil || !strings.Contains(err.Error(), "pools[0].upstreams[1].key_env: the environment variable EAST_KEY is missing") {
		t.Errorf("got %v", err)
	}
}

func TestTheSingleInstallRoutesOnlyByAModelInThePath(t *testing.T) {
	config := pooled(`{"name":"eu","url":"https://generativelanguage.googleapis.com","key_env":"PTU_KEY","model":"gemini-x"}`, "")
	config.Install = host.Single
	h := start(t, config)
	for range 2 { // the first finds out the install
		r := post("http://llm.internal/v1beta/models/m:generateContent?alt=sse&key="+teamKey, teamKey, `{"contents":[]}`)
		c := h.Do(r, nil)
		expectIntact(t, c, r, 0, 3*time.Millisecond)
		expectHeaders(t, sentHeaders(c), ":path", "/v1beta/models/gemini-x:generateContent?alt=sse", "x-goog-api-key", vendorKeys["PTU_KEY"])
	}
	config = pooled(threeUpstreams, "")
	config.Install = host.Single
	h = start(t, config)
	for range 2 {
		c := h.Do(teamChat(), nil)
		if c.Status < 400 || reached(c) || !strings.Contains(c.Body, "flag or pair install") || strings.Contains(fmt.Sprint(c.Upstream), "0123456789") {
			t.Errorf("got %d %s", c.Status, c.Body)
		}
	}
}

func TestABodyTooLargeToHoldIsNeverCorrupted(t *testing.T) {
	padding := strings.Repeat("a", 33<<20)
	modelFirst, modelLast := `{"model":"m","input":"`+padding+`"}`, `{"input":"`+padding+`","model":"m"}`
	config := pooled(threeUpstreams, "")
	config.BufferLimit = 0
	inEditingInstalls(t, config, func(t *testing.T, h *host.Host) {
		c := h.Do(post(gatewayURL+"/embeddings", teamKey, modelFirst), nil)
		if name := upstreamOf(c); !reached(c) || c.Upstream[0].Body != modelFirst || name != "east" && name != "openai" {
			t.Errorf("a body that needs no change got %d from %q: %.200s", c.Status, name, c.Body)
		}
		c = h.Do(post(gatewayURL+"/embeddings", teamKey, modelLast), nil)
		expect(t, c, 413, "x-llmlimit-reason", "too_large")
		if reached(c) {
			t.Error("the upstream got the refused request")
		}
	})
}

func TestASecondModelCannotRideOnAPoolsKey(t *testing.T) {
	inEditingInstalls(t, pooled(threeUpstreams, ""), func(t *testing.T, h *host.Host) {
		for _, gap := range []time.Duration{0, 61 * time.Second} { // the second is too slow to be held whole
			r := post(gatewayURL+"/chat/completions", teamKey, "")
			r.Chunks, r.Gap = []string{`{"model":"dear",`, `"n":1,`, `"model":"m"}`}, gap
			forwards := r
			forwards.Chunks = []string{`{"model":"m",`, `"n":1,`, `"model":"dear"}`}
			for _, r := range []host.Request{r, forwards} {
				if c := h.Do(r, nil); reached(c) && strings.Contains(fmt.Sprint(c.Upstream[0].Headers), "0123456789") {
					t.Errorf("%v went upstream with a vendor's key", r.Chunks)
				}
			}
		}
	})
}
