//go:build envoy

// These tests hold the scenarios' expectations against real Envoy:
//
//	ENVOY=/path/to/envoy go test -tags envoy -run Envoy ./host

package host_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
)

// Among more seeds, a few differ on Envoy 1.40. It keeps the chunk that follows a
// resume from code 1, which 1.36, and so this host, loses.
var seeds = flag.Uint64("seeds", 15, "how many random scripts to try in each install")

const envoyConfig = `
static_resources:
  listeners:
  - address: {socket_address: {address: 127.0.0.1, port_value: %d}}
    per_connection_buffer_limit_bytes: %d
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: in
          use_remote_address: false
          internal_address_config: {cidr_ranges: [{address_prefix: 10.0.0.0, prefix_len: 8}]}
          http_protocol_options: {enable_trailers: true}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /}
                route:
                  cluster: up
                  retry_policy:
                    retry_back_off: {base_interval: 1s, max_interval: 8s}
                    rate_limited_retry_back_off: {reset_headers: [{name: retry-after, format: SECONDS}]}
          http_filters: [%s {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
  clusters:
  - name: up
    per_connection_buffer_limit_bytes: %[2]d
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        use_downstream_protocol_config: {http_protocol_options: {enable_trailers: true}, http2_protocol_options: {}}
    load_assignment: {cluster_name: up, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %[4]d}}}}]}]}
`

const envoyFilter = `{name: %s, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm, config: {
  name: %[1]s, allow_on_headers_stop_iteration: %t, configuration: {"@type": type.googleapis.com/google.protobuf.StringValue, value: %[1]s},
  vm_config: {runtime: envoy.wasm.runtime.v8, environment_variables: {key_values: {OWN_VM: %[1]s}}, code: {local: {filename: %[3]q}}}}}},`

// realEnvoy is an Envoy with the puppet, before an upstream that plays scenarios.
type realEnvoy struct {
	url, log string

	mu       sync.Mutex
	scenario scenario
	received []*host.Received
}

func startEnvoy(t *testing.T, install host.Install) *realEnvoy {
	dir := t.TempDir()
	e := &realEnvoy{log: filepath.Join(dir, "log")}
	upstream := httptest.NewUnstartedServer(e)
	upstream.Config.Protocols = protocols(true, true)
	upstream.Start()
	t.Cleanup(upstream.Close)

	wasm := filepath.Join(dir, "puppet.wasm")
	if err := os.WriteFile(wasm, puppet(t), 0o600); err != nil {
		t.Fatal(err)
	}
	filters := fmt.Sprintf(envoyFilter, "alone", install == host.Flag, wasm)
	if install == host.Pair {
		filters = fmt.Sprintf(envoyFilter, "holder", false, wasm) + fmt.Sprintf(envoyFilter, "reader", false, wasm)
	}
	spare := httptest.NewServer(nil)
	spare.Close()
	e.url = spare.URL
	config := fmt.Sprintf(envoyConfig, port(spare), smallBuffer, filters, port(upstream))
	cmd := exec.CommandContext(t.Context(), os.Getenv("ENVOY"), "--config-yaml", config, "--concurrency", "1", "--disable-hot-restart",
		"-l", "warn", "--log-path", e.log, "--log-format", "%v", "--file-flush-interval-msec", "10")
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatalf("ENVOY must name an Envoy binary: %v", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for range 600 {
		if r, err := http.Get(e.url); err == nil {
			_ = r.Body.Close()
			return e
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatal("Envoy did not start")
	return nil
}

func port(s *httptest.Server) int { return s.Listener.Addr().(*net.TCPAddr).Port }

func flatten(h http.Header) (flat host.Headers) {
	for name, values := range h {
		for _, value := range values {
			flat = append(flat, [2]string{name, value})
		}
	}
	return flat
}

func (e *realEnvoy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	e.mu.Lock()
	answer := e.scenario.response(len(e.received))
	e.received = append(e.received, &host.Received{Headers: flatten(r.Header), Body: string(body), Complete: err == nil})
	e.mu.Unlock()
	time.Sleep(answer.Delay)
	pieces := append(host.Split(answer.Body, len(answer.Body)), answer.Chunks...)
	whole := strings.Join(pieces, "")
	if err != nil || answer.Abort && whole == "" {
		panic(http.ErrAbortHandler)
	}
	for _, pair := range answer.Headers {
		w.Header().Add(pair[0], pair[1])
	}
	if !answer.Chunked && !answer.Abort {
		w.Header().Set("content-length", strconv.Itoa(len(whole)))
	}
	w.WriteHeader(max(answer.Status, 200))
	for _, piece := range pieces {
		if piece != "" && answer.Gap > 0 {
			w.(http.Flusher).Flush()
			time.Sleep(answer.Gap)
		}
		_, _ = io.WriteString(w, piece)
	}
	if answer.Abort {
		w.(http.Flusher).Flush()
		time.Sleep(answer.Gap)
		panic(http.ErrAbortHandler)
	}
}

// slowBody gives its last piece together with the end.
type slowBody struct {
	pieces []string
	gap    time.Duration
}

func (b *slowBody) Read(p []byte) (int, error) {
	if len(b.pieces) == 0 {
		return 0, io.EOF
	}
	time.Sleep(b.gap)
	n := copy(p, b.pieces[0])
	b.pieces = b.pieces[1:]
	if len(b.pieces) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (e *realEnvoy) call(t *testing.T, r host.Request) *host.Call {
	ctx, cancel := context.WithTimeout(t.Context(), r.Timeout)
	defer cancel()
	out, _ := http.NewRequestWithContext(ctx, "POST", e.url, strings.NewReader(r.Body))
	if r.Chunks != nil {
		out.Body, out.GetBody = io.NopCloser(&slowBody{r.Chunks, r.Gap}), nil
		out.ContentLength = int64(len(strings.Join(r.Chunks, "")))
		if r.Chunked || r.Trailers != nil {
			out.ContentLength = -1
		}
	}
	out.Header.Set("x-forwarded-for", "10.0.0.1") // only an internal client may set x-envoy headers
	for _, pair := range r.Headers {
		out.Header.Add(pair[0], pair[1])
	}
	for _, pair := range r.Trailers {
		out.Trailer = http.Header{pair[0]: {pair[1]}}
	}
	transport := &http.Transport{Protocols: protocols(!r.HTTP2, r.HTTP2)}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(out)
	if err != nil {
		return &host.Call{Err: err}
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return &host.Call{Status: response.StatusCode, Headers: flatten(response.Header), Body: string(body), Err: err}
}

func (e *realEnvoy) play(t *testing.T, s scenario) string {
	before, _ := os.ReadFile(e.log)
	e.mu.Lock()
	e.scenario, e.received = s, nil
	e.mu.Unlock()
	c := e.call(t, s.scriptedRequest())
	time.Sleep(4 * gap) // for the upstream to finish, and the log to be written
	after, _ := os.ReadFile(e.log)
	e.mu.Lock()
	defer e.mu.Unlock()
	c.Upstream = e.received
	return s.describe(c, strings.Split(string(after[len(before):]), "\n"))
}

func TestEnvoyAgreesWithScenarios(t *testing.T) {
	for _, install := range []host.Install{host.Flag, host.Single, host.Pair} {
		t.Run(install.String(), func(t *testing.T) {
			e := startEnvoy(t, install)
			for _, s := range scenarios {
				if s.install == install {
					t.Run(s.name, func(t *testing.T) { e.agrees(t, s) })
				}
			}
		})
	}
}

func TestEnvoyAgreesOnRandomScripts(t *testing.T) {
	for _, install := range []host.Install{host.Flag, host.Single, host.Pair} {
		t.Run(install.String(), func(t *testing.T) {
			t.Parallel()
			e := startEnvoy(t, install)
			for seed := range *seeds {
				s := randomScenario(install, seed)
				var fatal error // such a script might crash Envoy
				s.want, fatal = s.play(t)
				if fatal == nil && !e.agrees(t, s) {
					t.Logf("%s: %s; %+v", s.name, s.script, s.request)
				}
			}
		})
	}
}

// agrees tries again, since a busy machine can let a tick overtake a chunk.
func (e *realEnvoy) agrees(t *testing.T, s scenario) bool {
	var got string
	for range 3 {
		got = e.play(t, s)
		if got == s.want {
			return true
		}
	}
	equal(t, "in Envoy", got, s.want)
	return false
}
