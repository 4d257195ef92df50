package host_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

func TestProxyChangesOnlyHopByHopHeaders(t *testing.T) {
	seen := make(chan *http.Request, 1)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 418 Teapot\r\nConnection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n"+
			"Set-Cookie: a\r\nSet-Cookie: b\r\nContent-Encoding: gzip\r\nContent-Length: 8\r\n\r\nnot gzip")
		_ = conn.Close()
	}))
	defer upstream.Close()
	s := serve(t, host.ProxyConfig{Upstream: upstream.URL + "/ba%2Fse/"}, 0)

	const script = "qh: get qh :authority"
	_, from := s.raw(t, "GET /a%2Fb//../c|d:e?q=%zz;x HTTP/1.1\r\nHost: proxy\r\nConnection: x-hop, Upgrade\r\nUpgrade: h2c\r\nX-Hop: 1\r\n"+
		"Proxy-Authorization: x\r\nTE: gzip, trailers\r\nX-Envoy-Retry-On: 5xx\r\nX-Two: 1\r\nX-Two: 2\r\nX-Script: "+script+"\r\n\r\n")
	response, r := readResponse(t, from), <-seen
	authority := strings.TrimPrefix(upstream.URL, "http://")
	equal(t, "target", r.Host+r.RequestURI, authority+"/ba%2Fse/a%2Fb//../c|d:e?q=%zz;x")
	equal(t, "request headers", fmt.Sprint(r.Header), "map[Te:[trailers] X-Script:["+script+"] X-Two:[1 2]]")
	equal(t, "response", fmt.Sprint(response.StatusCode, response.Header), "418 map[Content-Encoding:[gzip] Content-Length:[8] Set-Cookie:[a b]]")
	equal(t, "body", readAll(t, response.Body), "not gzip")
	s.awaitLog(t, "<"+authority+">")
}

func TestProxyKeepsLengthsOfBodilessResponses(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *served) {
		s := start(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				w.Header().Set("content-length", "42")
			} else {
				w.WriteHeader(http.StatusNoContent)
			}
		})
		r := s.request(t.Context(), "", nil)
		r.Method = http.MethodHead
		equal(t, "HEAD's length", s.send(t, r).ContentLength, 42)
		equal(t, "no content", s.post(t, "", ""), "204 ")
	})
}

func TestProxyPassesTrailers(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(http.HandlerFunc) *served) {
		s := start(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("trailer", "Told")
			flush(w, readAll(t, r.Body))
			w.Header().Set("Told", r.Trailer.Get("Sum"))
			w.Header().Set(http.TrailerPrefix+"Untold", "too")
		})
		r := s.request(t.Context(), "qt: get qt sum; rt: get rt told", io.MultiReader(strings.NewReader("abc")))
		r.Trailer = http.Header{"Sum": {"3"}}
		response := s.send(t, r)
		equal(t, "body", readAll(t, response.Body), "abc")
		equal(t, "trailers", fmt.Sprint(response.Trailer), "map[Told:[3] Untold:[too]]")
		s.awaitLog(t, "qt <3> rh rb(3) rt <3>")
	})
}

func TestProxyPassesUpgrades(t *testing.T) {
	for name, start := range map[string]func(*testing.T, http.HandlerFunc) *served{
		"plain": func(t *testing.T, h http.HandlerFunc) *served { return before(t, h) }, "TLS with HTTP2": beforeHTTP2,
	} {
		t.Run(name, func(t *testing.T) {
			closed := make(chan struct{})
			s := start(t, func(w http.ResponseWriter, r *http.Request) {
				defer close(closed)
				equal(t, "upgrade", r.Header.Get("connection")+" "+r.Header.Get("upgrade"), "upgrade websocket")
				conn, from, _ := http.NewResponseController(w).Hijack()
				_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: a\r\n\r\nhello")
				_, _ = io.Copy(conn, from)
				_ = conn.Close()
			})
			conn, from := s.raw(t, "GET /v1/realtime HTTP/1.1\r\nHost: proxy\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\nX-Script: rh: set rh mark seen\r\n\r\n")
			response := readResponse(t, from)
			equal(t, "response", fmt.Sprint(response.StatusCode, response.Header), "101 map[Connection:[upgrade] Mark:[seen] Sec-Websocket-Accept:[a] Upgrade:[websocket]]")
			readExactly(t, from, "hello")
			_, _ = io.WriteString(conn, "ping")
			readExactly(t, from, "ping")
			_ = conn.Close()
			await(t, "the upstream's side to close", closed)
			s.awaitLog(t, "trace script: qh rh rb")
		})
	}
}

func TestProxyRetriesWithTheWholeBody(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	s := before(t, func(w http.ResponseWriter, r *http.Request) {
		body := readAll(t, r.Body)
		equal(t, "body", body, "abcde")
		if attempts.Add(1) == 1 {
			w.WriteHeader(529)
		}
		_, _ = io.WriteString(w, body)
	})
	// In Envoy, this pause would send the body twice.
	const script = "qh: set qh x-envoy-retry-on retriable-status-codes, set qh x-envoy-retriable-status-codes 529; qe: wait 1, return 2; tick: resume q"
	equal(t, "response", s.post(t, script, "abcde"), "200 abcde")
	equal(t, "attempts", attempts.Load(), 2)
}

func TestProxyFailsOpenAndRebuildsADeadVM(t *testing.T) {
	t.Parallel()
	s := before(t, echo)
	paused := make(chan string)
	go func() { paused <- s.post(t, "qh: store paused yes 0, return 1; qb: return 2", "held") }()
	for !strings.Contains(s.logged(), "<yes>") {
		s.post(t, "qh: load paused", "")
	}
	equal(t, "the call that killed it", s.post(t, "qb: panic", "fatal"), "200 fatal")
	equal(t, "the call that it had paused", await(t, "the paused call", paused), "200 held")
	s.awaitLog(t, "calls pass unfiltered until the VM is rebuilt")
	for end := time.Now().Add(longWait); ; time.Sleep(20 * time.Millisecond) {
		got := s.post(t, "qh: load paused, reply 429", "open")
		if got == "429 local" {
			break
		}
		if got != "200 open" || time.Now().After(end) {
			t.Fatalf("while the VM was dead: %s", got)
		}
	}
	s.awaitLog(t, "<yes> rh rb(5)$") // the shared data has survived
}

func TestProxyExplainsAnUnreachableUpstream(t *testing.T) {
	gone := httptest.NewServer(nil)
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	babbling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, r.RequestURI+"\r\n\r\n")
		_ = conn.Close()
	}))
	defer babbling.Close()
	for upstream, want := range map[string]string{
		gone.URL:      "refused",
		untrusted.URL: "certificate",
		babbling.URL:  "did not answer in HTTP",
		strings.Replace(babbling.URL, "http", "https", 1): "does not speak TLS",
	} {
		s := serve(t, host.ProxyConfig{Upstream: upstream}, 0)
		if upstream == gone.URL {
			gone.Close()
		}
		got := s.post(t, "", "body")
		if !strings.HasPrefix(got, "503 upstream connect error") || !strings.Contains(s.logged(), want) || strings.Contains(got+s.logged(), "secret") {
			t.Errorf("want a 503, %q in the log, and no secret: %s\n%s", want, got, s.logged())
		}
	}
}

func TestProxyRefusesABadUpstreamWithoutQuotingIt(t *testing.T) {
	for upstream, want := range map[string]string{
		"": "https://", "secret.test": "https://", "ftp://secret.test": "https://", "http://": "host", "http://a:secret": "host",
		"http://me:secret@127.0.0.1": "password", "http://127.0.0.1/?key=secret": "query",
	} {
		_, err := host.NewProxy(t.Context(), host.ProxyConfig{Upstream: upstream, Module: puppet(t)})
		contains(t, err, want)
		if strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%v quotes the URL", err)
		}
	}
	_, err := host.NewProxy(t.Context(), host.ProxyConfig{Upstream: "http://127.0.0.1", Module: puppet(t), Plugin: "refuse"})
	contains(t, err, "told to refuse")
}

func TestProxyIsNotAForwardProxy(t *testing.T) {
	s := before(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) })
	_, from := s.raw(t, "GET http://elsewhere.test/a?b HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n")
	equal(t, "an absolute target", readAll(t, readResponse(t, from).Body), "/a?b")
	_, from = s.raw(t, "CONNECT elsewhere.test:443 HTTP/1.1\r\nHost: elsewhere.test\r\n\r\n")
	equal(t, "CONNECT", readResponse(t, from).StatusCode, 405)
}

func TestProxyKeepsConcurrentCallsApart(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(echo))
	defer upstream.Close()
	s := serve(t, host.ProxyConfig{Upstream: upstream.URL, Workers: 3}, 0)
	scripts := []string{"", "qh: return 1; qb: return 2; qe: wait 1, return 2; tick: resume q", "rh: wait 1, return 4; tick: resume r", "qh: reply 429", "qe: reply 429"}
	var clients sync.WaitGroup
	for client := range 16 {
		clients.Go(func() {
			for i := range 25 {
				script, body := scripts[(client+i)%len(scripts)], strings.Repeat(fmt.Sprint(client, ":", i, " "), 1+i*i*40)
				want := "200 " + body
				if strings.Contains(script, "reply") {
					want = "429 local"
				}
				if got := s.post(t, script, body); got != want {
					t.Errorf("%q gave %.40q (%d bytes)", script, got, len(got))
				}
			}
		})
	}
	clients.Wait()
}

func BenchmarkProxy(b *testing.B) {
	s := before(b, echo)
	b.ReportAllocs()
	for b.Loop() {
		response, err := s.client.Do(s.request(b.Context(), "", strings.NewReader("ping")))
		if err != nil || readAll(b, response.Body) != "ping" {
			b.Fatal(err)
		}
		_ = response.Body.Close()
	}
}
