// Package e2e tests the built filter in real Envoy and behind real SDKs. Run it with
// `make e2e`, which builds the filter and installs the rest.
//
// Tests that measure time or memory run alone. The others are parallel.
package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

func TestMain(m *testing.M) {
	defer rig.StopShared()
	m.Run()
}

const (
	headerClass  = "x-llmlimit-class"
	headerSource = "x-llmlimit-source"
	headerReason = "x-llmlimit-reason"
	headerWait   = "x-llmlimit-wait-ms"
	headerRetry  = "x-should-retry"

	quotaBody = `{"error":{"message":"You exceeded your current quota, please check your plan and billing details.","type":"insufficient_quota","param":null,"code":"insufficient_quota"}}`
)

var (
	envoys     = rig.InEnvoy()
	everywhere = append(rig.InEnvoy(), rig.Serve)
	// exact holds the targets whose headers can depend on the body.
	exact = append(rig.InEnvoy(rig.Flag, rig.Pair), rig.Serve)
)

// each runs the test on every target, in parallel with other tests.
func each(t *testing.T, targets []rig.Target, test func(t *testing.T, target rig.Target)) {
	t.Parallel()
	for _, target := range targets {
		t.Run(target.String(), func(t *testing.T) {
			t.Parallel()
			test(t, target)
		})
	}
}

// protocols holds whether to use HTTP/2.
var protocols = []bool{false, true}

// together runs n functions at once, and waits for them.
func together(n int, f func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { f(i) })
	}
	group.Wait()
}

// chat returns a request body that, like the Python SDKs', names its model last.
func chat(model, prompt string, maxTokens int) string {
	return fmt.Sprintf(`{"messages":[{"role":"user","content":%q}],"max_tokens":%d,"model":%q}`, prompt, maxTokens, model)
}

// hello returns a small chat call.
func hello(key string) rig.Request { return rig.Request{Key: key, Body: chat("gpt-4o", "Hello", 16)} }

// unlimited returns a provider that answers every call at once.
func unlimited() *provider.Provider { return provider.New(provider.Config{}) }

// canned is an upstream that gives one fixed response.
type canned struct {
	status int
	header rig.Header
	body   string
}

func (c canned) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !drain(r) {
		return
	}
	w.Header().Set("content-type", "application/json")
	for name, value := range c.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(c.status)
	_, _ = io.WriteString(w, c.body)
}

// drain reads a request's body, and reports whether it was complete.
func drain(r *http.Request) bool {
	_, err := io.Copy(io.Discard, r.Body)
	return err == nil
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// script is an upstream that lets each request choose its handler by name.
type script map[string]http.Handler

func (s script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s[r.Header.Get("x-case")].ServeHTTP(w, r)
}

// scripted returns a call for the named handler. It has a key of its own, so that no other test's refusals pace it.
func scripted(name string, http2 bool) rig.Request {
	r := hello(fmt.Sprintf("sk-%d", keys.Add(1)))
	r.Header, r.HTTP2 = rig.Header{"x-case": name}, http2
	return r
}

var keys atomic.Int64

// gate is an upstream that keeps complete requests waiting until it is opened.
type gate struct {
	next    http.Handler
	arrived atomic.Int64
	opened  chan struct{}
	open    func()
}

func newGate(next http.Handler) *gate {
	g := &gate{next: next, opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	g.arrived.Add(1)
	select {
	case <-g.opened:
		g.next.ServeHTTP(w, r)
	case <-r.Context().Done():
	}
}

// burst makes n calls at once, and opens the gate only when each has reached it or
// been answered. So no call is settled before the last is decided.
func (g *gate) burst(t *testing.T, n int, call func(i int) rig.Reply) (admitted int) {
	t.Helper()
	var answered, ok atomic.Int64
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer g.open()
		if !rig.Await(func() bool { return g.arrived.Load()+answered.Load() >= int64(n) }) {
			t.Errorf("of %d calls, only %d were admitted and %d answered", n, g.arrived.Load(), answered.Load())
		}
	})
	together(n, func(i int) {
		reply := call(i)
		answered.Add(1)
		if reply.Status == http.StatusOK {
			ok.Add(1)
		} else {
			wantLocal(t, reply)
		}
	})
	watcher.Wait()
	if g.arrived.Load() != ok.Load() {
		t.Errorf("the upstream got %d complete requests, but %d calls succeeded", g.arrived.Load(), ok.Load())
	}
	return int(ok.Load())
}

// want checks a reply's status and headers. A header wanted as "" must be absent.
func want(t *testing.T, got rig.Reply, status int, header rig.Header) {
	t.Helper()
	if got.Status != status {
		t.Errorf("status %d, want %d\n%v\n%.300q", got.Status, status, got.Header, got.Body)
		return
	}
	for name, value := range header {
		if got.Header.Get(name) != value {
			t.Errorf("%s is %q, want %q\n%v", name, got.Header.Get(name), value, got.Header)
		}
	}
}

func wantOK(t *testing.T, got rig.Reply) {
	t.Helper()
	want(t, got, http.StatusOK, rig.Header{headerClass: "", headerSource: ""})
}

func wantLocal(t *testing.T, got rig.Reply) {
	t.Helper()
	want(t, got, http.StatusTooManyRequests, rig.Header{headerSource: "local"})
}

func wantBody(t *testing.T, got rig.Reply, body string) {
	t.Helper()
	if got.Body != body {
		t.Errorf("the body is %d bytes, %.200q; want %d bytes, %.200q", len(got.Body), got.Body, len(body), body)
	}
}

// number returns a header that must be an integer.
func number(t *testing.T, got rig.Reply, name string) int {
	t.Helper()
	n, err := strconv.Atoi(got.Header.Get(name))
	if err != nil {
		t.Errorf("%s is not an integer: status %d, %v", name, got.Status, got.Header)
	}
	return n
}

// builtModule returns the module that Envoy is given.
func builtModule(t *testing.T) []byte {
	t.Helper()
	wasm, err := os.ReadFile(rig.Path("build", "llmlimit.wasm"))
	if err != nil {
		t.Fatal(err)
	}
	return wasm
}
