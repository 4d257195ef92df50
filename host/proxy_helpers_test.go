package host_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// longWait bounds what should take moments, so that a fault fails and does not hang.
const longWait = 2 * time.Minute

// TestMain fails if any exchange has left a goroutine behind.
func TestMain(m *testing.M) {
	code := m.Run()
	if left := leftGoroutines(); left != "" {
		log.Fatal("goroutines were left behind:\n", left)
	}
	os.Exit(code)
}

// leftGoroutines gives the proxy's goroutines time to end, and returns every
// stack if they do not.
func leftGoroutines() string {
	buffer := make([]byte, 1<<20)
	for end := time.Now().Add(longWait / 3); ; time.Sleep(10 * time.Millisecond) {
		stacks := string(buffer[:runtime.Stack(buffer, true)])
		if !strings.Contains(stacks, "host.(*exchange)") && !strings.Contains(stacks, "host.(*pipe") {
			return ""
		}
		if time.Now().After(end) {
			return stacks
		}
	}
}

// served is a Proxy with the puppet, listening on loopback.
type served struct {
	proxy  *host.Proxy
	url    string
	client *http.Client
	stop   func() error

	mu   sync.Mutex
	logs []string
}

func protocols(http1, http2 bool) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(http1)
	p.SetUnencryptedHTTP2(http2)
	return &p
}

func serve(t testing.TB, c host.ProxyConfig, grace time.Duration) *served {
	t.Helper()
	s := &served{}
	c.Module, c.Workers = puppet(t), max(c.Workers, 1)
	c.OnLog = func(line host.Log) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.logs = append(s.logs, line.String())
	}
	proxy, err := host.NewProxy(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- proxy.Serve(ctx, listener, grace) }()
	s.stop = sync.OnceValue(func() error {
		cancel()
		defer proxy.Close()
		return <-stopped
	})
	s.proxy, s.url = proxy, "http://"+listener.Addr().String()
	s.client = &http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: longWait}
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		if err := s.stop(); err != nil || strings.Contains(s.logged(), "internal error") || strings.Contains(s.logged(), "panic serving") {
			t.Errorf("%v\n%s", err, s.logged())
		}
	})
	return s
}

// before serves in front of a plain HTTP/1 upstream.
func before(t testing.TB, upstream http.HandlerFunc) *served {
	t.Helper()
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	return serve(t, host.ProxyConfig{Upstream: server.URL}, 0)
}

// beforeHTTP2 serves in front of a TLS upstream that prefers HTTP/2.
func beforeHTTP2(t *testing.T, upstream http.HandlerFunc) *served {
	t.Helper()
	server := httptest.NewUnstartedServer(upstream)
	server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return serve(t, host.ProxyConfig{Upstream: server.URL, TLS: &tls.Config{RootCAs: roots}}, 0)
}

// eachProtocol runs a test over HTTP/1 on both sides, and over HTTP/2 on both.
func eachProtocol(t *testing.T, test func(t *testing.T, start func(http.HandlerFunc) *served)) {
	t.Run("HTTP1", func(t *testing.T) {
		test(t, func(upstream http.HandlerFunc) *served { return before(t, upstream) })
	})
	t.Run("HTTP2", func(t *testing.T) {
		test(t, func(upstream http.HandlerFunc) *served {
			s := beforeHTTP2(t, func(w http.ResponseWriter, r *http.Request) {
				equal(t, "the upstream's protocol", r.ProtoMajor, 2)
				upstream(w, r)
			})
			s.client.Transport = &http.Transport{DisableCompression: true, Protocols: protocols(false, true)}
			return s
		})
	})
}

func (s *served) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.logs, "\n")
}

func (s *served) awaitLog(t *testing.T, text string) {
	t.Helper()
	for end := time.Now().Add(longWait); !strings.Contains(s.logged(), text); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("%q was never logged:\n%s", text, s.logged())
		}
	}
}

func (s *served) request(ctx context.Context, script string, body io.Reader) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/v1?key=secret", body)
	r.Header.Set("authorization", "Bearer secret")
	if script != "" {
		r.Header.Set("x-script", script)
	}
	return r
}

func (s *served) send(t testing.TB, r *http.Request) *http.Response {
	t.Helper()
	response, err := s.client.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// post returns the status and the body, as in "200 ok".
func (s *served) post(t *testing.T, script, body string) string {
	t.Helper()
	response := s.send(t, s.request(t.Context(), script, strings.NewReader(body)))
	return response.Status[:4] + readAll(t, response.Body)
}

// raw sends bytes as they are.
func (s *served) raw(t *testing.T, text string) (net.Conn, *bufio.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(longWait))
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return conn, bufio.NewReader(conn)
}

func readResponse(t *testing.T, from *bufio.Reader) *http.Response {
	t.Helper()
	response, err := http.ReadResponse(from, nil)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func readAll(t testing.TB, from io.Reader) string {
	t.Helper()
	all, err := io.ReadAll(from)
	if err != nil {
		t.Error(err)
	}
	return string(all)
}

func readExactly(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(longWait):
		t.Fatal("gave up waiting for " + what)
		panic("unreachable")
	}
}

// echo answers with the request's body, once it has it all.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}
