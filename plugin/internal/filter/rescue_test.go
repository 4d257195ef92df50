package filter_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/module"
)

var buildFaulty = sync.OnceValues(func() ([]byte, error) {
	return module.Build(context.Background(), module.Options{Package: "./testdata/faulty"})
})

// faultyHost runs the filter with a fuse, and notes each step at which that blows.
type faultyHost struct {
	*host.Host
	blown []string
}

func startFaulty(t *testing.T, install host.Install) *faultyHost {
	return startFaultyWith(t, install, `{"stream_errors":"status","limits":[{"name":"slots","concurrency":1,"max_wait":"10s"},
		{"name":"l","match":{"model":"m"},`+everySecond+`},{"name":"closed","match":{"model":"closed"},"rpm":0}]}`)
}

func startFaultyWith(t *testing.T, install host.Install, plugin string) *faultyHost {
	wasm, err := buildFaulty()
	if err != nil {
		t.Fatal(err)
	}
	h := &faultyHost{}
	h.Host, err = host.New(t.Context(), host.Config{
		Module: wasm, Install: install, BufferLimit: smallBuffer,
		Plugin: plugin, Env: vendorKeys,
		OnLog: func(line host.Log) {
			if step, found := strings.CutPrefix(line.Text, "blown at "); found {
				h.blown = append(h.blown, step)
			} else if strings.Contains(line.Text, "secret") {
				t.Errorf("a panic's value was logged: %v", line)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	h.Do(chat("warm-up"), nil)
	return h
}

// A journey is a way through the filter. If queued, the call finds its limit just spent.
type journey struct {
	name    string
	request host.Request
	answer  host.Response
	queued  bool
}

func journeys() []journey {
	small, quota := post(chatURL, "", prompt("m", 10, "")), failure(429, quotaBody)
	http2, slowRequest := small, small
	http2.HTTP2, slowRequest.Gap, slowRequest.Chunked = true, 150*time.Millisecond, true
	slowQuota, slowStream := quota, failure(200, "")
	slowQuota.Gap = 2 * time.Second
	slowStream.Chunks, slowStream.Gap = []string{": hello\n\n", "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n"}, 3*time.Second
	return []journey{
		{"a success", small, usage(5, 5), false},
		{"a success over HTTP/2", http2, usage(5, 5), false},
		{"a slow request", slowRequest, usage(5, 5), false},
		{"a slow stream", small, slowStream, false},
		{"a refusal", small, quota, false},
		{"a refusal over HTTP/2", http2, quota, false},
		{"a slow refusal", small, slowQuota, false},
		{"a local refusal", post(chatURL, "", prompt("closed", 10, "")), usage(5, 5), false},
		{"a wait", small, usage(5, 5), true},
		{"a wait with a spill", large("", "m", 20_000, false), usage(5, 5), true},
		{"a wait on an estimate", large("", "m", 20_000, true), usage(5, 5), true},
	}
}

// as gives a request a key and a fuse.
func as(r host.Request, key string, fuse any) host.Request {
	r.Headers = append(pairs("authorization", "Bearer "+key, "x-fuse", fmt.Sprint(fuse)), r.Headers...)
	return r
}

func (h *faultyHost) expectUnharmed(t *testing.T, j journey, c *host.Call) {
	t.Helper()
	where := fmt.Sprintf("%s, blown at %v", j.name, h.blown)
	c.Wait()
	switch {
	case h.Err() != nil:
		t.Fatalf("%s: %v", where, h.Err())
	case c.Err != nil || c.Took > 7*time.Second:
		t.Fatalf("%s: it ended after %v with %v", where, c.Took, c.Err)
	case c.Headers.Get("x-llmlimit-source") == "local" && j.name == "a local refusal":
	case !reached(c) || c.Upstream[0].Body != j.request.Body:
		t.Fatalf("%s: status %d, and the request did not arrive intact", where, c.Status)
	case c.Status != j.answer.Status || c.Body != j.answer.Body+strings.Join(j.answer.Chunks, ""):
		t.Fatalf("%s: got %d %q", where, c.Status, c.Body)
	}
}

func TestAPanicAnywhereLetsTheCallPassAndIsCounted(t *testing.T) {
	for _, install := range installs {
		t.Run(install.String(), func(t *testing.T) {
			h := startFaulty(t, install)
			for _, j := range journeys() {
				for fuse := 1; ; fuse++ {
					key, before := fmt.Sprint(j.name, fuse), h.Metric("llmlimit_errors_total", "kind=internal")
					if j.queued {
						h.Do(as(post(chatURL, "", prompt("m", 1, "")), key, 0), nil)
						h.Advance(950 * time.Millisecond)
					}
					h.blown = nil
					h.expectUnharmed(t, j, h.Start(as(j.request, key, fuse), always(j.answer)))
					if h.blown == nil {
						if fuse < 8 {
							t.Errorf("%s has only %d steps", j.name, fuse)
						}
						break
					}
					if counted := h.Metric("llmlimit_errors_total", "kind=internal") - before; counted != 1 {
						t.Fatalf("%s, blown at %v: %d errors were counted", j.name, h.blown, counted)
					}
					// Only a fault in the store itself may keep a slot from being freed.
					if next := h.Do(as(chat(""), key, 0), nil); next.Took > tickIn(install) && h.blown[0] != "Store" {
						t.Fatalf("%s, blown at %v: the key's next call waited %v", j.name, h.blown, next.Took)
					}
				}
			}
		})
	}
}

func TestAFaultThatPersistsStrandsNobody(t *testing.T) {
	h, j := startFaulty(t, host.Flag), journeys()[0]
	h.Start(as(j.request, "k", 0), slow(j.answer, time.Minute))
	var calls []*host.Call
	for range 500 {
		calls = append(calls, h.Start(as(j.request, "k", 0), always(j.answer)))
	}
	h.Advance(time.Second)
	if h.Metric("llmlimit_queue_depth") < 5 {
		t.Fatalf("only %d calls wait", h.Metric("llmlimit_queue_depth"))
	}
	h.expectUnharmed(t, j, h.Start(as(j.request, "k", "Store"), always(j.answer)))
	for _, c := range calls {
		if c.Headers.Get("x-llmlimit-source") != "local" {
			h.expectUnharmed(t, j, c)
		}
	}
}

func TestACallThatPassesUncheckedHasNoVendorKey(t *testing.T) {
	const key = "0123456789abcdef"
	for _, install := range []host.Install{host.Flag, host.Pair} {
		h := startFaultyWith(t, install, pooled(threeUpstreams, `,"limits":[{"name":"closed","match":{"headers":{"x-closed":"*"}},"rpm":0}]`).Plugin)
		for _, headers := range [][]string{nil, {"x-closed", "1"}} {
			for _, tokens := range []int{1, 20_000} {
				for fuse := 1; fuse == 1 || h.blown != nil; fuse++ {
					h.blown = nil
					r := post(chatURL, teamKey, prompt("m", tokens, ""), append(headers, "x-fuse", fmt.Sprint(fuse))...)
					r.Timeout = 10 * time.Second
					c := h.Do(r, nil)
					h.Advance(10 * time.Minute)
					where := fmt.Sprintf("%v, %d tokens, blown at step %d, %v", install, tokens, fuse, h.blown)
					if h.Err() != nil || c.Err != nil {
						t.Fatalf("%s: %v, %v", where, h.Err(), c.Err)
					}
					if !reached(c) || !strings.Contains(fmt.Sprint(c.Upstream[0].Headers), key) {
						continue
					}
					if sent := c.Upstream[0]; headers != nil || sent.Host != "ptu.openai.azure.com" || sent.Body != prompt("prod-chat", tokens, "") {
						t.Fatalf("%s: the key went to %s, with %d bytes", where, sent.Host, len(sent.Body))
					}
				}
			}
		}
	}
}
