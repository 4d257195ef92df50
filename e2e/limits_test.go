package e2e

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

func TestParallelCallsNeverOvershootRequests(t *testing.T) {
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		upstream := newGate(unlimited())
		p := rig.Start(t, rig.Setup{Target: target, Config: `{"limits":[{"name":"per-key","rpm":50}]}`, Upstream: upstream})
		start := time.Now()
		admitted := upstream.burst(t, 200, func(int) rig.Reply { return p.Do(hello("sk-busy")) })
		if refill := int(50 * time.Since(start).Minutes()); admitted < 50 || admitted > 50+refill {
			t.Errorf("admitted %d calls, want 50 and a refill of up to %d", admitted, refill)
		}
		want(t, p.Do(hello("sk-other")), http.StatusOK, rig.Header{"x-ratelimit-limit-requests": "50", "x-ratelimit-remaining-requests": "49"})
	})
}

func TestParallelCallsNeverOvershootTokens(t *testing.T) {
	const limit, maxTokens = 20000, 500
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		source := provider.New(provider.Config{Shape: provider.Shape{OutputTokens: maxTokens}})
		upstream := newGate(source)
		p := rig.Start(t, rig.Setup{Target: target, Config: fmt.Sprintf(`{"limits":[{"name":"per-key","tpd":%d}]}`, limit), Upstream: upstream})
		request := rig.Request{Key: "sk-busy", Body: chat("gpt-4o", "Hello", maxTokens)}
		upstream.burst(t, 200, func(int) rig.Reply { return p.Do(request) })
		var spent int64
		for _, r := range source.Records() {
			spent += r.PromptTokens + r.OutputTokens
		}
		if spent > limit || spent < limit*9/10 {
			t.Errorf("the calls spent %d tokens, want just under %d", spent, limit)
		}
		request.Key = "sk-other"
		wantOK(t, p.Do(request))
	})
}

func TestUpstreamNeverGetsARefusedRequestWhole(t *testing.T) {
	// The verdict needs the model, which comes last.
	const config = `{"limits":[{"name":"scarce","match":{"model":"gpt-4o"},"rpd":1}]}`
	each(t, envoys, func(t *testing.T, target rig.Target) {
		for _, upstreamHTTP2 := range []bool{false, true} {
			var reading sync.RWMutex
			var whole atomic.Int64
			p := rig.Start(t, rig.Setup{
				Target: target, Config: config, BufferLimit: smallBuffer, UpstreamHTTP2: upstreamHTTP2,
				Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					reading.RLock()
					defer reading.RUnlock()
					if drain(r) {
						whole.Add(1)
						_, _ = io.WriteString(w, "{}")
					}
				}),
			})
			wantOK(t, p.Do(hello("sk-a")))
			for _, words := range []int{1, 5000, 200000} {
				for _, request := range framings(rig.Request{Key: "sk-a", Body: chat("gpt-4o", provider.Prompt(words), 16)}) {
					t.Run(fmt.Sprintf("upstreamHTTP2=%t %s", upstreamHTTP2, describe(request)), func(t *testing.T) {
						got := p.Do(request)
						wantLocal(t, got)
						if reason := got.Header.Get(headerReason); !strings.Contains(reason, "scarce") {
							t.Errorf("the reason %q does not name the limit", reason)
						}
					})
				}
			}
			wantOK(t, p.Do(rig.Request{Key: "sk-a", Body: chat("gpt-4o-mini", "Hello", 16)}))
			reading.Lock() // waits for the requests that the upstream is still reading
			n := whole.Load()
			reading.Unlock()
			if n != 2 {
				t.Errorf("the upstream got %d complete requests, want the 2 that were admitted", n)
			}
		}
	})
}

func TestAbortedStreamsHoldNoSlot(t *testing.T) {
	const slots, aborts, callers = 50, 1000, 4
	each(t, envoys, func(t *testing.T, target rig.Target) {
		final := newGate(unlimited())
		var leave [callers]chan struct{} // tells a caller that its request has arrived
		for i := range leave {
			leave[i] = make(chan struct{}, 1)
		}
		upstream := script{"final": final}
		for caller := range callers {
			for _, stage := range abortStages {
				upstream[fmt.Sprint(stage, caller)] = stalling(stage, leave[caller])
			}
		}
		p := rig.Start(t, rig.Setup{Target: target, Config: fmt.Sprintf(`{"limits":[{"name":"slots","concurrency":%d}]}`, slots), Upstream: upstream})
		request := func(name string, http2 bool) rig.Request {
			r := hello("sk-a")
			r.Header, r.HTTP2 = rig.Header{"x-case": name}, http2
			return r
		}

		together(callers, func(caller int) {
			for n := 0; n < aborts/callers && !t.Failed(); n++ {
				stage := abortStages[n%len(abortStages)]
				abort(t, p, request(fmt.Sprint(stage, caller), caller%2 == 0), stage, leave[caller])
			}
		})
		p.AwaitActive(0)
		if admitted := final.burst(t, slots+5, func(int) rig.Reply { return p.Do(request("final", false)) }); admitted != slots {
			t.Errorf("%d calls ran at once, want %d", admitted, slots)
		}
	})
}

const (
	clientLeavesEarly = "client leaves before the headers"
	clientLeaves      = "client leaves in the stream"
	upstreamResets    = "upstream resets in the stream"
)

var abortStages = []string{clientLeavesEarly, clientLeaves, upstreamResets}

// stalling returns an upstream that takes an answer as far as the stage, and never finishes it.
func stalling(stage string, arrived chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		drain(r)
		if stage == clientLeavesEarly {
			arrived <- struct{}{}
		} else {
			w.Header().Set("content-type", "text/event-stream")
			_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":"wo`)
			flush(w)
		}
		if stage == upstreamResets {
			panic(http.ErrAbortHandler)
		}
		<-r.Context().Done()
	}
}

// abort makes a call that must be admitted, and that ends at the stage.
func abort(t *testing.T, p *rig.Proxy, request rig.Request, stage string, arrived <-chan struct{}) {
	ctx, leave := context.WithTimeout(t.Context(), time.Minute)
	defer leave()
	if stage == clientLeavesEarly {
		go func() {
			select {
			case <-arrived:
				leave()
			case <-ctx.Done():
			}
		}()
	}
	response, err := p.Open(ctx, request, strings.NewReader(request.Body))
	if err != nil {
		if stage == clientLeaves || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", stage, err)
		}
		return
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusTooManyRequests {
		t.Errorf("%s: refused: %v", stage, response.Header)
	}
	if stage == upstreamResets {
		_, _ = io.Copy(io.Discard, response.Body)
	}
}

func TestMaxWaitSpacesCallsInsteadOfRefusing(t *testing.T) {
	const calls, gap = 6, 250 * time.Millisecond
	const config = `{"limits":[{"name":"spaced","match":{"model":"gpt-4o"},"rpm":240,"burst":{"rpm":1},"max_wait":"20s"},
		{"name":"daily","match":{"model":"scarce"},"rpd":1,"max_wait":"20s"}]}`
	each(t, everywhere, func(t *testing.T, target rig.Target) {
		upstream := unlimited()
		p := rig.Start(t, rig.Setup{Target: target, Config: config, Upstream: upstream})
		start := time.Now()
		together(calls, func(int) { wantOK(t, p.Do(hello("sk-a"))) })
		for i, r := range upstream.Records() {
			if after := r.Arrived.Sub(start); after < time.Duration(i)*gap-time.Millisecond {
				t.Errorf("call %d reached the upstream after %v, before its turn", i, after)
			}
		}

		// A wait longer than max_wait is not begun.
		scarce := rig.Request{Key: "sk-a", Body: chat("scarce", "Hello", 16)}
		wantOK(t, p.Do(scarce))
		start = time.Now()
		got := p.Do(scarce)
		wantLocal(t, got)
		if wait, took := number(t, got, headerWait), time.Since(start); wait < 86_000_000 || wait > 86_400_250 || took >= 20*time.Second {
			t.Errorf("refused after %v with a wait of %d ms, want a day's wait at once", took, wait)
		}
	})
}

func TestMaxWaitServesInOrderAndForgetsLeavers(t *testing.T) {
	each(t, envoys, func(t *testing.T, target rig.Target) {
		var mu sync.Mutex
		var served []string
		upstream := newGate(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			served = append(served, r.Header.Get("x-caller"))
		}))
		p := rig.Start(t, rig.Setup{Target: target, Config: `{"limits":[{"name":"one","concurrency":1,"max_wait":"60s"}]}`, Upstream: upstream})

		leaving, leave := context.WithCancel(t.Context())
		defer leave()
		var callers sync.WaitGroup
		for i, name := range []string{"first", "second", "leaver", "third", "fourth"} {
			request := hello("sk-a")
			request.Header, request.HTTP2 = rig.Header{"x-caller": name}, true // one connection, so one worker's queue
			callers.Go(func() {
				if name == "leaver" {
					p.Send(leaving, request)
				} else {
					wantOK(t, p.Do(request))
				}
			})
			p.AwaitActive(i + 1)
			time.Sleep(100 * time.Millisecond) // for the body to follow its headers
		}
		leave()
		p.AwaitActive(4)
		upstream.open()
		callers.Wait()
		if order := []string{"first", "second", "third", "fourth"}; !slices.Equal(served, order) {
			t.Errorf("served %v, want %v", served, order)
		}
	})
}

// The upstream's handler starts as soon as it has a request's headers, so it shows when the first byte came.
func TestAHeldRequestShowsTheUpstreamNothing(t *testing.T) {
	const config = `{"limits":[{"name":"l","match":{"model":"gpt-4o"},"rpm":60,"burst":{"rpm":1},"tpm":1e9,"max_wait":"20s"}]}`
	each(t, rig.InEnvoy(rig.Flag, rig.Pair), func(t *testing.T, target rig.Target) {
		var firstByte sync.Map
		p := rig.Start(t, rig.Setup{Target: target, Config: config, BufferLimit: 32 << 10, RetryOn: "connect-failure", Workers: 1,
			Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				firstByte.Store(r.Header.Get("authorization"), time.Now())
				body, _ := io.ReadAll(r.Body)
				_, _ = fmt.Fprintf(w, "%x", sha256.Sum256(body))
			})})
		wantOK(t, p.Do(hello("sk-warm-up")))
		var requests []rig.Request
		for _, words := range []int{1, 2000, 40_000, 400_000} {
			for _, r := range []rig.Request{{}, {Chunked: true}, {HTTP2: true}, {HTTP2: true, Chunked: true, Trailer: rig.Header{"x-end": "1"}}} {
				r.Key, r.Body = fmt.Sprint("sk-", len(requests)), chat("gpt-4o", strings.Repeat("word ", words), 16)
				requests = append(requests, r)
			}
		}
		together(len(requests), func(i int) {
			r, start := requests[i], time.Now()
			wantOK(t, p.Do(hello(r.Key)))
			got := p.Do(r)
			if got.Status != http.StatusOK || got.Body != fmt.Sprintf("%x", sha256.Sum256([]byte(r.Body))) {
				t.Errorf("request %d of %d bytes did not arrive intact: status %d, %v", i, len(r.Body), got.Status, got.Err)
			} else if at, _ := firstByte.Load("Bearer " + r.Key); at.(time.Time).Sub(start) < time.Second-time.Millisecond {
				t.Errorf("request %d of %d bytes began upstream after %v, before its turn", i, len(r.Body), at.(time.Time).Sub(start))
			}
		})
	})
}
