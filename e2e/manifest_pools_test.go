package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const (
	manifestTeamKey   = "sk-team-of-the-manifest"
	manifestVendorKey = "sk-vendor-of-the-manifest"
)

// poolsOf is a configuration with a pool for each model. KEY in an upstream stands for a vendor's key.
func poolsOf(t *testing.T, upstreamsByModel map[string]string) string {
	t.Setenv("MANIFEST_VENDOR_KEY", manifestVendorKey)
	digest := sha256.Sum256([]byte(manifestTeamKey))
	config := fmt.Sprintf("keys: {'sha256:%x': search}\npools:\n", digest[:8])
	for model, upstreams := range upstreamsByModel {
		config += fmt.Sprintf("- {name: %s, match: {model: %[1]s}, upstreams: [%s]}\n", model, strings.ReplaceAll(upstreams, "KEY", "key_env: MANIFEST_VENDOR_KEY"))
	}
	return config
}

// curlCall is from a client that never retries.
func curlCall(model, prompt string) rig.Request {
	return rig.Request{Host: "llm.example.com", Key: manifestTeamKey, Body: chat(model, prompt, 16), Header: rig.Header{"user-agent": "curl/8.0.0"}}
}

// headerLog keeps the headers of the requests that a mock has had.
type headerLog struct {
	mu   sync.Mutex
	seen []http.Header
}

func (l *headerLog) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		l.seen = append(l.seen, r.Header.Clone())
		l.mu.Unlock()
		if r.Header.Get("upgrade") != "" {
			echoAfterUpgrade(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (l *headerLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.ToLower(fmt.Sprint(l.seen))
}

func serveForTest(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// spentAccount refuses every call for its quota.
func spentAccount(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	r.Body = io.NopCloser(strings.NewReader(chat(provider.Quota.Model(), "Hello", 16)))
	unlimited().ServeHTTP(w, r)
}

// onLoopback keeps a bootstrap's names for TLS, and sends its calls to this machine.
func onLoopback(bootstrap rig.Object) rig.Object {
	return gjson.Parse(strings.ReplaceAll(rig.JSON(bootstrap), `"address":"api.openai.com"`, `"address":"127.0.0.1"`)).Value().(rig.Object)
}

func TestManifestEnvoyFrontsPools(t *testing.T) {
	for install, binary := range map[string]rig.Binary{"flag": rig.Oldest(), "pair": rig.Newest()} {
		t.Run(install, func(t *testing.T) {
			var funded headerLog
			secure := startTLSProviders(t, funded.before(unlimited()))
			second := fmt.Sprintf("{name: funded, url: 'https://api.openai.com:%d/v1', KEY, tier: 2}", secure.port)
			spent := serveForTest(t, http.HandlerFunc(spentAccount))
			config := poolsOf(t, map[string]string{
				"spent": "{name: spent, url: '" + spent + "/v1', KEY}, " + second,
				"large": "{name: spent-too, url: '" + spent + "/v1', KEY}, " + second,
				"dark":  "{name: dark, url: 'http://" + refusingAddress(t) + "/v1', KEY}, " + second,
				"alone": second,
			})
			envoy, client := runBootstrap(t, binary, onLoopback(printedBootstrap(t, config, "--install", install, "--roots", secure.roots)))
			fromFunded := rig.Header{
				"x-llmlimit-upstream": "funded", "x-llmlimit-failover": "", "x-sni": "api.openai.com", "x-host": fmt.Sprint("api.openai.com:", secure.port),
			}
			want(t, client.Do(curlCall("spent", "Hello")), http.StatusOK, fromFunded)
			want(t, client.Do(curlCall("dark", "Hello")), http.StatusOK, fromFunded)
			want(t, client.Do(curlCall("large", strings.Repeat("word ", 600_000))), http.StatusOK, fromFunded)
			for _, name := range []string{"spent", "dark", "spent-too"} {
				series := fmt.Sprintf(`llmlimit_failovers_total{upstream=%q} 1`, name)
				if !rig.Await(func() bool { page, _ := envoy.Admin("/stats/prometheus"); return strings.Contains(page, series) }) {
					t.Fatalf("the metrics lack %s", series)
				}
			}
			if seen := funded.String(); strings.Count(seen, manifestVendorKey) != 3 || regexp.MustCompile(`llmlimit|x-envoy|sk-team`).MatchString(seen) {
				t.Errorf("the provider got %s", seen)
			}

			want(t, client.Do(curlCall("in-no-pool", "Hello")), http.StatusNotFound, nil)
			via := regexp.MustCompile(`funded-[\w.]+\.llmlimit\.invalid`).FindString(rig.JSON(printedBootstrap(t, config)))
			forged := rig.Request{Host: via, Method: http.MethodGet, Path: "/anything", Header: rig.Header{"x-llmlimit-upstream": "funded"}}
			want(t, client.Do(forged), http.StatusServiceUnavailable, rig.Header{"x-host": ""})
			secure.impostor.Store(secure.wrongName)
			want(t, client.Do(curlCall("alone", "Hello")), http.StatusServiceUnavailable, rig.Header{"x-host": ""})

			if sockets, _ := envoy.Admin("/listeners"); strings.Count(sockets, "127.0.0.1") != 1 {
				t.Errorf("Envoy listens on %s", sockets)
			}
			logged := regexp.MustCompile(`"tenant":"search".*"upstream":"funded"`)
			if !rig.Await(func() bool { return logged.MatchString(envoy.Log()) }) || strings.Contains(envoy.Log(), manifestVendorKey) {
				t.Errorf("the log is\n%s", envoy.Log())
			}
		})
	}
}

func checkWebSocketPasses(t *testing.T, client *rig.Client) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	response, err := client.Open(ctx, rig.Request{
		Method: http.MethodGet, Path: "/v1/realtime?model=m", Key: "sk-a", Header: rig.Header{"connection": "upgrade", "upgrade": "websocket"},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	socket, upgraded := response.Body.(io.ReadWriter)
	if !upgraded {
		t.Fatalf("the handshake got %d", response.StatusCode)
	}
	converse(t, socket, socket)
}

func TestAWatchedFileCannotAddAnUpstreamThatHasNoRoute(t *testing.T) {
	var others headerLog
	catchAll, pooled := serveForTest(t, others.before(unlimited())), serveForTest(t, unlimited())
	first := poolsOf(t, map[string]string{"chat": "{name: a, url: '" + pooled + "/v1', KEY}"})
	moved := poolsOf(t, map[string]string{"chat": "{name: a, url: '" + catchAll + "/v1', KEY}"})
	for name, tc := range map[string]struct{ before, after, upstream string }{"a first pool": {"hints: true", first, ""}, "another host": {first, moved, "a"}} {
		t.Run(name, func(t *testing.T) {
			args := []string{"--upstream", catchAll, "--watch", filepath.Join(t.TempDir(), "filter.yaml")}
			envoy, client := runBootstrap(t, rig.Newest(), printedBootstrap(t, tc.before, args...))
			await := func(stat string, want int) {
				t.Helper()
				if !rig.Await(func() bool { n, _ := envoy.Stat(`^extension_config_discovery\..*\.` + stat + `$`); return n >= want }) {
					t.Fatalf("%s did not reach %d:\n%s", stat, want, envoy.Log())
				}
			}
			printedBootstrap(t, tc.before+"\nlimits: [{name: new, rpm: 100}]", args...)
			await("config_reload", 2)
			printedBootstrap(t, tc.after, args...)
			await("config_fail", 1)
			want(t, client.Do(curlCall("chat", "Hello")), http.StatusOK, rig.Header{"x-llmlimit-upstream": tc.upstream})
			want(t, client.Do(curlCall("in-no-pool", "Hello")), http.StatusOK, rig.Header{"x-llmlimit-upstream": ""})
			checkWebSocketPasses(t, client)
			if strings.Contains(others.String(), manifestVendorKey) {
				t.Errorf("the catch-all got %s", &others)
			}
		})
	}
}

func TestFragmentsKeepAVendorsKeyFromACatchAll(t *testing.T) {
	var others headerLog
	config := poolsOf(t, map[string]string{"chat": "{name: a, url: '" + serveForTest(t, unlimited()) + "/v1', KEY}"})
	whole := gjson.Parse(rig.JSON(printedBootstrap(t, "{}", "--upstream", serveForTest(t, others.before(unlimited())))))
	parts := gjson.Parse(rig.JSON(printedEnvoy(t, config, "--fragments")))
	list := func(from gjson.Result, path string) []any { return from.Get(path).Value().([]any) }
	const inListener = "filter_chains.0.filters.0.typed_config"
	listener := func(name string, hosts ...any) any {
		l := whole.Get("static_resources.listeners.0").Value().(rig.Object)
		manager := whole.Get("static_resources.listeners.0." + inListener)
		filters := list(manager, "http_filters")
		l["name"], l["filter_chains"] = name, []rig.Object{{"filters": []rig.Object{{"name": "manager", "typed_config": rig.With(manager.Value().(rig.Object), rig.Object{
			"http_filters": append(list(parts, "http_filters"), filters[len(filters)-1]),
			"route_config": rig.Object{"virtual_hosts": append(list(manager, "route_config.virtual_hosts"), hosts...)},
		})}}}}
		return l
	}
	envoy, client := runBootstrap(t, rig.Oldest(), rig.With(whole.Value().(rig.Object), rig.Object{"static_resources": rig.Object{
		"listeners": []any{listener("llm", list(parts, "virtual_hosts")...), listener("forgetful")},
		"clusters":  slices.Concat(list(whole, "static_resources.clusters"), list(parts, "clusters")),
	}}))
	want(t, client.Do(curlCall("chat", "Hello")), http.StatusOK, rig.Header{"x-llmlimit-upstream": "a"})
	forgetful, err := envoy.URL("forgetful")
	if err != nil {
		t.Fatal(err)
	}
	want(t, rig.NewClient(t, forgetful).Do(curlCall("chat", "Hello")), http.StatusServiceUnavailable, nil)
	if seen := others.String(); seen != "[]" {
		t.Errorf("the catch-all got %s", seen)
	}
}

// refusingAddress is a port that is bound, so that no other test can take it, and does not listen.
func refusingAddress(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(socket) })
	err = syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, nameErr := syscall.Getsockname(socket)
	if err != nil || nameErr != nil {
		t.Fatal(err, nameErr)
	}
	return rig.Loopback(bound.(*syscall.SockaddrInet4).Port)
}
