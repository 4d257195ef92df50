package host

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/statefile"
	report "github.com/llmlimit/llmlimit/internal/status"
)

// Users keep their state file, and upgrade llmlimit under it. If this fails, fix the code: the files never change.
func TestAStoredStateFileOpensWhole(t *testing.T) {
	dir := t.TempDir() // opening makes a lock beside the file
	if err := os.CopyFS(dir, os.DirFS("testdata/stored/state-1")); err != nil {
		t.Fatal(err)
	}
	config, _ := os.ReadFile(filepath.Join(dir, "config.json"))
	file, err := statefile.Open(filepath.Join(dir, "state"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	h, err := New(t.Context(), Config{Start: file.Contents.Wall.Add(-file.Contents.Uptime), Properties: Properties{report.ServedProperty: true}})
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	h.Advance(file.Contents.Uptime)
	for key, value := range file.Contents.Data {
		h.process.shared.set([]byte(key), value, 0, false)
	}
	if err := h.Reload(string(config)); err != nil {
		t.Fatal(err)
	}
	// This must find the buckets by their hashes. It costs nothing but a request.
	h.Do(Request{URL: "https://api.openai.com/v1/chat/completions", Headers: Headers{{"x-team", "support"}}, Body: `{"model":"gpt-4o"}`},
		func(*Received) Response { return Response{Status: 400} })

	var status report.Report
	_ = json.Unmarshal([]byte(h.Do(Request{URL: "http://any" + StatusPath, Properties: Properties{report.OperatorProperty: true}}, nil).Body), &status)
	var got []string
	for _, b := range status.Buckets {
		got = append(got, fmt.Sprint(b.Limit, " ", b.Tenant, " ", b.Meters[0].Used, " ", b.Meters[1].Used))
	}
	slices.Sort(got)
	// One of search's 40 tokens had refilled when the file was saved.
	if want := []string{"spend search 40000 40000", "spend support 20000 20000", "use search 2 39", "use support 2 20"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func proxyWithState(t *testing.T, file, limit string) *Proxy {
	t.Helper()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"usage":{"prompt_tokens":1,"completion_tokens":1}}`)
	}))
	t.Cleanup(upstream.Close)
	p, err := NewProxy(t.Context(), ProxyConfig{
		Upstream: upstream.URL + "/base", Workers: 1, StateFile: file, MetricsPath: "/metrics",
		Plugin: `{"prices":{"m":{"request":1}},"limits":[{"name":"l",` + limit + `}]}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func callThrough(p *Proxy) int {
	r, w := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"m","messages":[{"role":"user","content":"a private word"}]}`)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer a-private-key")
	p.ServeHTTP(w, r)
	return w.Code
}

func TestProxyKeepsItsCountsAcrossARestart(t *testing.T) {
	for limit, want := range map[string][]int{
		`"budget":{"month":2}`:      {200, 200, 429},
		`"rpd":2`:                   {200, 200, 429},
		`"rps":2,"burst":{"rps":1}`: {200, 200, 200}, // it refills while the proxy is down
	} {
		file := filepath.Join(t.TempDir(), "state")
		var got []int
		for range want {
			p := proxyWithState(t, file, limit)
			got = append(got, callThrough(p))
			p.Close()
			if strings.Contains(limit, "rps") {
				time.Sleep(500 * time.Millisecond)
			}
		}
		if saved, _ := os.ReadFile(file); !slices.Equal(got, want) || strings.Contains(string(saved), "private") {
			t.Errorf("%s: got %v, want %v; the file has %q", limit, got, want, saved)
		}
	}
}

func TestProxyShowsSpendOnlyToItsOwnMachine(t *testing.T) {
	p := proxyWithState(t, "", `"rpm":9`)
	defer p.Close()
	for _, path := range []string{"/metrics", StatusPath} {
		for from, want := range map[[2]string]int{
			{"127.0.0.1:1"}: 200, {"[::1]:1"}: 200, {"192.0.2.1:1"}: 404, {"127.0.0.1:1", "X-Forwarded-For"}: 404, {"192.0.2.1:1", "X-Forwarded-For"}: 404,
		} {
			r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
			r.RemoteAddr = from[0]
			if from[1] != "" {
				r.Header.Set(from[1], "127.0.0.1")
			}
			p.ServeHTTP(w, r)
			if w.Code != want {
				t.Errorf("%s from %v: status %d, want %d", path, from, w.Code, want)
			}
		}
	}
}

func TestCallsThatDiedWithTheProxyAreNoLongerInFlight(t *testing.T) {
	file := filepath.Join(t.TempDir(), "state")
	var copied []byte
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		time.Sleep(3 * saveInterval)
		copied, _ = os.ReadFile(file) // as a kill would leave it
	}))
	defer upstream.Close()
	const plugin = `{"prices":{"m":{"request":1}},"limits":[{"name":"l","budget":{"month":1}}]}`
	var class string
	for range 2 {
		p, err := NewProxy(t.Context(), ProxyConfig{Upstream: upstream.URL, Workers: 1, StateFile: file, Plugin: plugin})
		if err != nil {
			t.Fatal(err)
		}
		w := httptest.NewRecorder()
		p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"m"}`)))
		p.Close()
		class = w.Header().Get("x-llmlimit-class")
		if err := os.WriteFile(file, copied, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if class != "quota" {
		t.Errorf("after the restart, the class is %q", class)
	}
}
