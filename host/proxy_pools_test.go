package host_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

const toEast = "qh: set qh x-llmlimit-upstream east, set qh :authority via.invalid"

func listening(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// named answers with its name, and objects to what only the proxy should see.
func named(t *testing.T, name string) string {
	t.Helper()
	return listening(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "the routing headers", r.Header.Get("x-llmlimit-upstream")+r.Header.Get("x-envoy-attempt-count"), "")
		equal(t, "the host", r.Host, fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)))
		_, _ = io.WriteString(w, name)
	})
}

func poolOf(name, url, variable string) string {
	return fmt.Sprintf(`{"pools":[{"name":"chat","upstreams":[{"name":%q,"url":%q,"key_env":%q,"via":"via.invalid"}]}]}`, name, url+"/v1", variable)
}

func TestProxyGoesOnlyWhereTheFilterChose(t *testing.T) {
	t.Parallel()
	east := named(t, "east")
	for other, want := range map[string][2]string{"": {"404", "503"}, named(t, "other"): {"200 other", "200 other"}} {
		s := serve(t, host.ProxyConfig{Upstream: other, Plugin: poolOf("East", east, "")}, 0)
		call := func(script, want string) {
			t.Helper()
			r := s.request(t.Context(), script, strings.NewReader("body"))
			r.Host = strings.TrimPrefix(east, "http://")
			r.Header.Set("x-llmlimit-upstream", "east")
			r.Header.Set("x-envoy-attempt-count", "7")
			response := s.send(t, r)
			if got := response.Status[:4] + readAll(t, response.Body); !strings.HasPrefix(got, want) {
				t.Errorf("%q got %q, want %s", script, got, want)
			}
		}
		call(toEast, "200 east")
		call("", want[0])
		call("qh: set qh x-llmlimit-upstream unknown", "503")
		call("qh: panic", want[1])
	}
}

func TestProxyReloadsItsUpstreamsAndTheirVariables(t *testing.T) {
	t.Parallel()
	s := serve(t, host.ProxyConfig{Plugin: poolOf("east", named(t, "old"), "OLD"), Getenv: strings.ToLower}, 0)
	s.post(t, "qh: environment", "")
	s.awaitLog(t, "<OLD=old>")

	body, rest := io.Pipe()
	held := make(chan string)
	go func() {
		r := s.request(t.Context(), toEast+", store paused yes 0, return 1; qb: return 1; qe: return 0", body)
		held <- readAll(t, s.send(t, r).Body)
	}()
	for !strings.Contains(s.logged(), "<yes>") {
		s.post(t, "qh: load paused", "")
	}
	equal(t, "the reload's error", s.proxy.Reload(poolOf("east", named(t, "new"), "NEW")), nil)
	_ = rest.Close()
	equal(t, "the call from before the reload", await(t, "the held call", held), "old")
	equal(t, "a later call", s.post(t, toEast+", environment", ""), "200 new")
	s.awaitLog(t, "<NEW=new>")

	for want, plugin := range map[string]string{
		"has no pools":              "{}",
		"pools[1].upstreams[0].url": `{"pools":[{"upstreams":[{"name":"a","url":"https://localhost"}]},{"upstreams":[{"name":"a","url":"http://localhost"}]}]}`,
	} {
		if err := s.proxy.Reload(plugin); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the reload gave %v, want %q", err, want)
		}
	}
	equal(t, "a call after refused reloads", s.post(t, toEast, ""), "200 new")
}

// failing asks for so many failovers, which the puppet passes on as the filter's own. Each answer has its number.
func failing(t *testing.T, times int64, early bool, body string) *served {
	t.Helper()
	var tries atomic.Int64
	url := listening(t, func(w http.ResponseWriter, r *http.Request) {
		try := tries.Add(1)
		if try > times || !early {
			equal(t, "the body's digest", sha256.Sum256([]byte(readAll(t, r.Body))), sha256.Sum256([]byte(body)))
		}
		if try <= times {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header().Set("x-llmlimit-failover", "true")
			w.Header().Set("connection", "close")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		flush(w, fmt.Sprint(try, r.Trailer.Get("x-end")))
	})
	return serve(t, host.ProxyConfig{Plugin: poolOf("east", url, "")}, 0)
}

func TestProxyFailsOverWithinItsBounds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		size     int
		chunked  bool
		failures int64
		want     string
	}{
		"no body":            {0, false, 1, "200 2"},
		"trailers":           {100_000, true, 2, "200 3!"},
		"the last try":       {10, false, host.MaxFailovers, "200 4"},
		"too many":           {10, false, 9, "503 4"},
		"the largest":        {host.MaxFailoverBody, false, 1, "200 2"},
		"too large":          {host.MaxFailoverBody + 1, false, 1, "503 1"},
		"too large, chunked": {host.MaxFailoverBody + 1, true, 1, "503 1!"},
	} {
		t.Run(name, func(t *testing.T) {
			body := strings.Repeat("0123456", c.size/7+1)[:c.size]
			s := failing(t, c.failures, false, body)
			r := s.request(t.Context(), toEast+", get qh x-envoy-attempt-count", strings.NewReader(body))
			if c.chunked {
				r.ContentLength, r.Trailer = -1, http.Header{"X-End": {"!"}}
			}
			response := s.send(t, r)
			equal(t, "the answer", response.Status[:4]+readAll(t, response.Body), c.want)
			equal(t, "the failover header", response.Header.Get("x-llmlimit-failover"), "")
			if c.failures >= host.MaxFailovers { // the last try is promised no other
				for _, count := range []string{"<1>", "<2>", "<3>", "<NotFound>"} {
					s.awaitLog(t, count)
				}
			}
		})
	}
}

func TestProxyFailsOverInTheMiddleOfAnUpload(t *testing.T) {
	t.Parallel()
	s := failing(t, 1, true, "first, second")
	conn, from := s.raw(t, "POST / HTTP/1.1\r\nHost: proxy\r\nContent-Length: 13\r\nX-Script: "+toEast+", get qh x-envoy-attempt-count\r\n\r\nfirst, ")
	s.awaitLog(t, "<1>") // the first try is over
	_, _ = io.WriteString(conn, "second")
	equal(t, "the answer", readAll(t, readResponse(t, from).Body), "2")
}
