package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/module"
)

// lines is a log that a test can wait for.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// await returns what follows text in the next line that has it.
func (l lines) await(t *testing.T, text string) string {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case line := <-l:
			if _, rest, found := strings.Cut(line, text); found {
				return strings.TrimSpace(rest)
			}
		case <-timeout:
			t.Fatalf("serve did not log %q", text)
		}
	}
}

// startServe returns the URL in the call that serve prints, and its log.
func startServe(t *testing.T, args ...string) (string, lines) {
	t.Helper()
	return startServeUntil(t.Context(), t, args...)
}

func startServeUntil(ctx context.Context, t *testing.T, args ...string) (string, lines) {
	t.Helper()
	ctx, stop := context.WithCancel(ctx)
	printed, out := io.Pipe()
	root := newRootCommand()
	root.SetArgs(append([]string{"serve", "--listen", "0", "--workers", "1"}, args...))
	root.SetOut(out)
	logged := make(lines, 1000)
	root.SetErr(logged)
	ended := make(chan error, 1)
	go func() {
		ended <- root.ExecuteContext(ctx)
		_ = out.Close()
	}()
	t.Cleanup(func() {
		stop()
		_ = printed.Close()
		if err := <-ended; err != nil {
			t.Errorf("serve returned %v", err)
		}
	})
	call := regexp.MustCompile(`curl -i (http://127\.0\.0\.1:\S+)`)
	for out := bufio.NewScanner(printed); out.Scan(); {
		if match := call.FindStringSubmatch(out.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, printed) }()
			return match[1], logged
		}
	}
	t.Fatal("serve printed no call to try")
	return "", nil
}

func callModel(t *testing.T, url, model string) string {
	t.Helper()
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url,
		strings.NewReader(`{"model":"`+model+`","messages":[{"role":"user","content":"Hello"}]}`))
	r.Header.Set("authorization", "Bearer demo")
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	return strings.TrimSpace(fmt.Sprintln(response.StatusCode, response.Header.Get("x-llmlimit-class"), response.Header.Get("x-llmlimit-source")))
}

func TestServeSimulatesAProvider(t *testing.T) {
	url, _ := startServe(t)
	for model, want := range map[string]string{"gpt-4o": "200", "simulate-quota": "429 quota upstream"} {
		if got := callModel(t, url, model); got != want {
			t.Errorf("%s gave %q, want %q", model, got, want)
		}
	}
}

func TestServeAppliesItsConfiguration(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) }))
	defer upstream.Close()
	url, _ := startServe(t, "--upstream", upstream.URL, "--config", dirWith(t, "c.yaml", "limits: [{name: one, rpm: 1}]")+"/c.yaml")
	for _, want := range []string{"201", "429 throttle local"} {
		if got := callModel(t, url, "gpt-4o"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestServeErrorsNameTheCause(t *testing.T) {
	taken := httptest.NewServer(nil)
	defer taken.Close()
	for want, args := range map[string][]string{
		"already in use":                        {"--listen", taken.Listener.Addr().String()},
		"a host and a port":                     {"--listen", "http://127.0.0.1:1"},
		"--metrics must be":                     {"--listen", "0", "--metrics", ""},
		"must be a URL":                         {"--listen", "0", "--upstream", ""},
		"not have a query":                      {"--listen", "0", "--upstream", taken.URL + "?key=secret"},
		"give the rate limit service's address": {"--listen", "0", "--config", "../../examples/fleet/llmlimit.yaml"},
		"--ratelimit must be":                   {"--listen", "0", "--config", "../../examples/fleet/llmlimit.yaml", "--ratelimit", "8081"},
		"--ratelimit has no use":                {"--listen", "0", "--ratelimit", "127.0.0.1:1"},
		"not be negative":                       {"--listen", "0", "--workers", "-1"},
	} {
		_, diagnostics, err := runCommand(t, "", append([]string{"serve"}, args...)...)
		if text := fmt.Sprint(diagnostics, err); !strings.Contains(text, want) || strings.Contains(text, "secret") {
			t.Errorf("%v gave %s; want %q", args, text, want)
		}
	}
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestServeReloadsAndKeepsItsBalances(t *testing.T) {
	reached, finish := make(chan struct{}), make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "slow") {
			close(reached)
			<-finish
		}
	}))
	defer upstream.Close()
	inFolderWith(t, map[string]string{"c.yaml": "limits: [{name: daily, rpd: 2}]", "policy/a.rego": "package llmlimit.custom\n"})
	url, log := startServe(t, "--upstream", upstream.URL, "--config", "c.yaml", "--policy", "policy", "--workers", "2")
	expect := func(model, want string) {
		t.Helper()
		if got := callModel(t, url, model); !strings.HasPrefix(got, want) {
			t.Errorf("%s got %q, want %s", model, got, want)
		}
	}
	slow := make(chan string)
	go func() { slow <- callModel(t, url, "slow") }()
	<-reached

	writeFiles(t, map[string]string{"c.yaml": "limits: [{name: daily, rpd: 2}, {name: shut, match: {model: old}, rpm: 0}]"})
	log.await(t, "reloaded")
	expect("old", "429")
	expect("old", "429") // on the other worker
	expect("new", "200")
	expect("new", "429") // the call from before the reload still counts

	writeFiles(t, map[string]string{"policy/a.rego": "package llmlimit.custom\n\nretry := \n"})
	if cause := log.await(t, "keeping the old configuration:"); !strings.Contains(cause, "a.rego:") {
		t.Errorf("the log gives the cause as %q", cause)
	}
	expect("new", "429")
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	log.await(t, "keeping the old configuration:")

	writeFiles(t, map[string]string{"c.yaml": "fleet: {cluster: ratelimit}", "policy/a.rego": "package llmlimit.custom\n"})
	log.await(t, "keeping the old configuration: the configuration has fleet")

	writeFiles(t, map[string]string{"c.yaml": "{}"})
	log.await(t, "reloaded")
	expect("old", "200")
	close(finish)
	if got := <-slow; got != "200" {
		t.Errorf("the call that outlived two reloads got %q", got)
	}
}

func TestServeHasMetrics(t *testing.T) {
	url, log := startServe(t)
	callModel(t, url, "simulate-quota")
	page := get(t, log.await(t, "metrics are at"))
	for _, want := range []string{
		`class="quota",source="upstream",reason="`, "# TYPE llmlimit_refusals_total counter\n",
		`llmlimit_errors_total{kind="internal"} 0`, `llmlimit_queue_wait_ms_bucket{le="+Inf"} 0`, `,version="` + module.Version() + `",`,
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s:\n%s", want, page)
		}
	}
}

func TestServeCanKeepItsMetricsFromClients(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the upstream's") }))
	defer upstream.Close()
	url, log := startServe(t, "--upstream", upstream.URL, "--metrics", "0")
	if page := get(t, log.await(t, "metrics are at")); !strings.Contains(page, "llmlimit_info{") {
		t.Errorf("the metrics are %q", page)
	}
	if page := get(t, strings.Replace(url, "/v1/chat/completions", "/metrics", 1)); page != "the upstream's" {
		t.Errorf("clients see %q", page)
	}
}
