package host_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// run returns what the puppet noted for the steps, taken at the request's headers.
func run(h *host.Host, worker int, steps string) string {
	r := scripted("qh: " + steps)
	r.Worker = worker
	h.Do(r, nil)
	return strings.TrimSuffix(strings.TrimPrefix(lastTrace(h), "qh$ "), " rh$")
}

func countLogs(h *host.Host, text string) int {
	return strings.Count(fmt.Sprint(h.Logs()), text)
}

func TestWorkersShareDataButNotMemory(t *testing.T) {
	h := start(t, host.Config{Workers: 2})
	equal(t, "worker 1", run(h, 1, "count, count, store k a 0"), "<1> <2> Ok")
	equal(t, "worker 2", run(h, 2, "count, load k"), "<1> <a>")
	equal(t, "taking turns", run(h, 0, "count")+run(h, 0, "count"), "<3><2>")
	equal(t, "shared data", fmt.Sprint(h.SharedData()), "map[k:a]")
}

func TestContentionFailsSomeSwaps(t *testing.T) {
	h := start(t, host.Config{Contention: 0.5})
	run(h, 0, "store k a 0")
	swaps := run(h, 0, strings.Repeat("load k, store k b loaded, ", 100)+"count")
	if lost := strings.Count(swaps, "CasMismatch"); lost < 30 || lost > 70 {
		t.Errorf("%d of 100 swaps failed", lost)
	}
	equal(t, "plain stores", run(h, 0, strings.Repeat("store k b 0, ", 9)+"store k b 0"), strings.Repeat("Ok ", 9)+"Ok")
}

func TestPairsGetRolesAndVMs(t *testing.T) {
	for install, count := range map[host.Install]string{host.Pair: "<1>", host.PairInOneVM: "<2>"} {
		h := start(t, host.Config{Install: install, Plugin: `{"n": 12345678901234567890}`})
		h.Do(host.Request{Headers: host.Headers{{"x-holder", "qh: count"}, {"x-reader", "qh: count, configuration"}}}, nil)
		equal(t, install.String(), lastTrace(h), `trace reader: qh$ `+count+` <{"n":12345678901234567890,"role":"reader"}> rh$`)
	}
}

func TestMainThreadConfiguresTwoMoreVMs(t *testing.T) {
	equal(t, "configurations", countLogs(start(t, host.Config{Workers: 2, MainThread: true}), "configured"), 4)
}

func TestReload(t *testing.T) {
	h := start(t, host.Config{Plugin: "old"})
	run(h, 0, "store k a 0, increment counter c 1")
	waiting := h.Start(scripted("qh: wait 1000, return 1; tick: configuration, resume q"), nil)
	contains(t, h.Reload("refuse"), "refused its configuration", "told to refuse")
	equal(t, "after a refusal", run(h, 0, "configuration"), "<old>")
	equal(t, "reload", h.Reload("new"), nil)
	equal(t, "a new stream", run(h, 0, "configuration, load k, increment counter c 1"), "<new> <a> Ok")
	equal(t, "metric", h.Metric("c"), 2)
	equal(t, "shutdowns while draining", countLogs(h, "shut down"), 0)
	equal(t, "the old stream", waiting.Wait().Status, 200)
	equal(t, "its configuration", countLogs(h, "tick <old>"), 1)
	equal(t, "shutdowns", countLogs(h, "shut down"), 1)
}

func TestFailurePolicies(t *testing.T) {
	for policy, want := range map[host.FailurePolicy][2]int{host.FailClosed: {503, 503}, host.FailOpen: {200, 200}, host.FailReload: {503, 429}} {
		h := start(t, host.Config{Workers: 2, OnFailure: policy})
		on := func(worker int, script string) *host.Call {
			r := scripted(script)
			r.Worker, r.Timeout = worker, time.Minute
			return h.Start(r, answer(host.Response{Delay: time.Millisecond}))
		}
		inFlight, paused := on(1, ""), on(1, "qh: wait 5, return 1; tick: resume q")
		h.KillWorker(1)
		equal(t, "in flight", inFlight.Wait().Details(), "wasm_fail_stream")
		equal(t, "at once", on(1, "qh: reply 429").Wait().Status, want[0])
		equal(t, "the other worker", on(2, "qh: reply 429").Wait().Status, 429)
		equal(t, "paused", paused.Wait().Err, host.ErrAborted)
		equal(t, "later", on(1, "qh: reply 429").Wait().Status, want[1])
		equal(t, "Err", h.Err(), nil)
	}
}

func TestWhatKillsAVM(t *testing.T) {
	for script, want := range map[string]string{
		"qh: panic":                       "panic: told to panic",
		"qh: misallocate, get qh :method": "proxy_set_tick_period_milliseconds may not be called during proxy_on_memory_allocate",
		"log: reply 429":                  "had ended",
		"qh: resume r":                    "had not reached it",
		"qh: resume q":                    "both resumed and continued",
		`qh: set qh mark a\nb`:            "HTTP forbids",
	} {
		h := start(t, host.Config{})
		h.Do(scripted(script), answer(host.Response{Delay: time.Millisecond}))
		contains(t, h.Err(), want)
		equal(t, "the next call", h.Do(host.Request{}, nil).Status, 503)
	}
}

func TestTooManyActionsFromOneCallback(t *testing.T) {
	for _, c := range []struct {
		action  string
		streams int
		dies    bool
	}{{"reply 429", 290, false}, {"reply 429", 310, true}, {"resume q", 1340, false}, {"resume q", 1360, true}} {
		h := start(t, host.Config{Install: host.Single})
		r := scripted("qh: wait 1, return 1; tick: " + c.action)
		r.Body = "body"
		var last *host.Call
		for range c.streams {
			last = h.Start(r, nil)
		}
		last.Wait()
		if c.dies {
			contains(t, h.Err(), "stack overflow")
		} else if h.Err() != nil || last.Status == 503 || last.Err != nil {
			t.Errorf("%+v: %d, %v, %v", c, last.Status, last.Err, h.Err())
		}
	}
}

func TestBackPressureHidesOnlyAnHTTP1Disconnect(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		h := start(t, host.Config{BufferLimit: smallBuffer})
		r := scripted("qb: wait 1000, return 2; qe: return 0; tick: resume q")
		r.Body, r.Timeout, r.HTTP2 = large, time.Millisecond, http2
		c := h.Do(r, nil)
		h.Advance(time.Minute)
		equal(t, "the request went up whole", c.Upstream[0].Complete, !http2)
	}
}

func TestClocks(t *testing.T) {
	h := start(t, host.Config{Start: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)})
	h.Advance(90 * time.Second)
	h.StepWall(-time.Hour)
	equal(t, "the module's clocks", run(h, 0, "clocks"), "<11:01:30 1m30s>")
	equal(t, "the host's", h.Now().Format(time.TimeOnly)+" "+h.Elapsed().String(), "11:01:30 1m30s")
	equal(t, "a tick", h.Do(scripted("qh: wait 250, return 1; tick: resume q"), nil).Took, 250*time.Millisecond)
}

func TestTimersRunInOrder(t *testing.T) {
	h := start(t, host.Config{})
	var order string
	note := func(text string) func() { return func() { order += text + h.Elapsed().String() + " " } }
	h.After(2*time.Second, note("a"))
	moved := h.After(time.Second, note("b"))
	h.After(2*time.Second, note("c"))
	h.After(time.Second, note("never")).Stop()
	h.After(-time.Second, note("d"))
	h.After(1<<63-1, note("never"))
	moved.Reset(2 * time.Second)
	equal(t, "done", h.RunUntil(func() bool { return false }, 3*time.Second), false)
	equal(t, "order", order, "d0s a2s c2s b2s ")
	equal(t, "time", h.Elapsed(), 3*time.Second)
}

func TestSeedDecidesRandomness(t *testing.T) {
	draw := func(seed uint64, worker int) string {
		return run(start(t, host.Config{Seed: seed, Workers: 2}), worker, "random")
	}
	if first := draw(1, 1); first != draw(1, 1) || first == draw(2, 1) || first == draw(1, 2) {
		t.Error("want equal draws for an equal seed and worker, and only then")
	}
}

func TestProperties(t *testing.T) {
	h := start(t, host.Config{Properties: host.Properties{"xds.route_name": "all", "upstream.request_attempt_count": 7}})
	r := scripted("qh: property xds/route_name, property xds.route_name, property connection/uri_san_peer_certificate, integer upstream/request_attempt_count, keep k v")
	r.Properties = host.Properties{"connection.uri_san_peer_certificate": "spiffe://a"}
	equal(t, "filter state", h.Do(r, nil).FilterState("k"), "v")
	equal(t, "trace", lastTrace(h), "qh$ <all> <NotFound> <spiffe://a> <7> rh$")
}

func TestMetrics(t *testing.T) {
	h := start(t, host.Config{Workers: 2})
	run(h, 1, "increment counter m_totala=1|b=x| 2, increment counter m_total_more 9, record gauge g 5, record histogram h 10")
	run(h, 2, "increment counter m_totala=1|b=xy| 3, increment gauge g -2, record histogram h 20")
	got := fmt.Sprint(h.Metric("m_total"), h.Metric("m_total", "a=1"), h.Metric("m_total", "b=x", "a=1"), h.Metric("m_total", "a=2"),
		h.Metric("m"), h.Metric("g"), h.Metric("h"), h.Metric("sum:h"))
	equal(t, "values", got, "5 5 2 0 0 3 2 30")
}

func TestRetryWaits(t *testing.T) {
	h := start(t, host.Config{})
	r := host.Request{Headers: host.Headers{{"x-envoy-retry-on", "5xx"}, {"x-envoy-max-retries", "5"}}}
	const s = time.Second
	for retryAfter, want := range map[string][5][2]time.Duration{
		"4":   {{4 * s, 6 * s}, {4 * s, 6 * s}, {4 * s, 6 * s}, {4 * s, 6 * s}, {4 * s, 6 * s}},
		"1.5": {{0, s}, {0, 2 * s}, {0, 4 * s}, {0, 8 * s}, {0, 8 * s}},
		"301": {{0, s}, {0, 2 * s}, {0, 4 * s}, {0, 8 * s}, {0, 8 * s}},
	} {
		var longest [5]time.Duration
		for range 100 {
			c := h.Do(r, answer(host.Response{Status: 503, Headers: host.Headers{{"retry-after", retryAfter}}}))
			equal(t, "attempts", len(c.Upstream), 6)
			for i, bounds := range want {
				wait := c.Upstream[i+1].At - c.Upstream[i].At
				longest[i] = max(longest[i], wait)
				if wait < bounds[0] || wait >= bounds[1] {
					t.Fatalf("retry-after %s: wait %d was %v", retryAfter, i+1, wait)
				}
			}
		}
		for i, bounds := range want {
			equal(t, "the range is used", longest[i] > bounds[1]*9/10, true)
		}
	}
}

func TestCallRecordsWhatWentWrong(t *testing.T) {
	h := start(t, host.Config{})
	equal(t, "hung", h.Do(scripted("qh: return 1"), nil).Err, host.ErrHung)
	equal(t, "length", errors.Is(h.Do(scripted("rb1: return 3"), answer(host.Response{Body: "lost"})).Err, host.ErrLength), true)
	equal(t, "reset", errors.Is(h.Do(host.Request{}, answer(host.Response{Body: "cut", Abort: true})).Err, host.ErrReset), true)
	cut := h.Do(host.Request{Body: "cut", Abort: true}, nil)
	equal(t, "aborted", fmt.Sprint(errors.Is(cut.Err, host.ErrAborted), cut.Upstream[0].Complete, cut.Upstream[0].Reset), "true false true")
	contains(t, h.Do(host.Request{URL: "example.test/v1"}, nil).Err, "absolute")
}

func TestCallRecordsAddressesAndTimes(t *testing.T) {
	h := start(t, host.Config{})
	h.Advance(time.Hour)
	c := h.Do(host.Request{URL: "https://a.test:8?q=%zz", Chunks: host.Split("abc", 2), Gap: time.Second},
		answer(host.Response{Delay: 10 * time.Second, Body: "x", Chunks: []string{"y"}, Gap: time.Minute}))
	r := c.Upstream[0]
	equal(t, "upstream", fmt.Sprintln(r.Method, r.Host, r.Path, r.Headers, r.At, r.CompleteAt, r.Reset), "POST a.test:8 /?q=%zz [[content-length 3]] 0s 2s false\n")
	equal(t, "client", fmt.Sprintln(c.HeadersAt, c.Chunks, c.Took, c.Err), "12s [{x 1m12s} {y 2m12s}] 2m12s <nil>\n")
}

func TestBadConfigurations(t *testing.T) {
	wasm := puppet(t)
	for want, c := range map[string]host.Config{
		"magic number":           {Module: []byte("not a module")},
		"not a proxy-wasm":       {Module: []byte("\x00asm\x01\x00\x00\x00")},
		"fd_fdstat_set_flagz":    {Module: bytes.Replace(wasm, []byte("fd_fdstat_set_flags"), []byte("fd_fdstat_set_flagz"), 1)},
		"told to refuse":         {Module: wasm, Plugin: "refuse"},
		"must be a JSON object":  {Module: wasm, Plugin: "[]", Install: host.Pair},
		"unknown install":        {Install: 9},
		"negative":               {Workers: -1},
		"contention":             {Contention: 1},
		"property a is a float6": {Properties: host.Properties{"a": 1.5}},
	} {
		_, err := host.New(t.Context(), c)
		contains(t, err, want)
	}
}
