package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/e2e/sdk"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// compiled returns what `llmlimit config` prints. Every proxy in these tests loads the same module.
func compiled(t *testing.T, config, policyDir string) string {
	t.Helper()
	var diagnostics strings.Builder
	cmd := exec.CommandContext(t.Context(), rig.Path("build", "llmlimit"), "config", "-", "--policy", policyDir)
	cmd.Stdin, cmd.Stderr = strings.NewReader(config), &diagnostics
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("llmlimit config: %v\n%s", err, &diagnostics)
	}
	return string(out)
}

// asWorkload returns the URL of a hop in front of the proxy that labels each call, as a job's egress might.
func asWorkload(t *testing.T, p *rig.Proxy, workload string) string {
	target, err := url.Parse(p.URL)
	if err != nil {
		t.Fatal(err)
	}
	hop := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("x-workload", workload)
	}})
	t.Cleanup(hop.Close)
	return hop.URL
}

func TestAnOverrideChangesWhatSDKsDo(t *testing.T) {
	t.Parallel()
	override := compiled(t, "", rig.Path("examples", "retry-policy", "policy"))
	overloaded := canned{http.StatusServiceUnavailable, rig.Header{"retry-after-ms": "100"}, `{"error":{"message":"Overloaded"}}`}
	var all []*trial
	stops := map[*trial]bool{}
	for _, target := range rig.InEnvoy(rig.Flag, rig.Pair) {
		for _, setting := range []struct {
			config, workload string
			stops            bool
		}{{"", "nightly", false}, {override, "chat", false}, {override, "nightly", true}} {
			// A second try would succeed, so the outcome shows whether the SDK made one.
			p := rig.Start(t, rig.Setup{Target: target, Config: setting.config, Upstream: &failsFirst{first: overloaded, next: unlimited()}})
			hop := asWorkload(t, p, setting.workload)
			for _, c := range trials(target, p, []sdk.Name{sdk.PythonOpenAI, sdk.NodeAnthropic, sdk.GoOpenAI}, false) {
				c.URL, stops[c] = hop, setting.stops
				all = append(all, c)
			}
		}
	}
	run(t, all, 0, func(t *testing.T, c *trial) {
		if !stops[c] {
			c.wantAnswer(t)
		} else if c.outcome.Status != http.StatusServiceUnavailable {
			t.Errorf("got %+v, want the SDK to give up with the first 503", c.outcome)
		}
	})
}

// failsFirst refuses the first try of an SDK that counts its tries.
type failsFirst struct {
	first canned
	next  *provider.Provider
}

func (u *failsFirst) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("x-stainless-retry-count") == "0" {
		u.first.ServeHTTP(w, r)
		return
	}
	u.next.ServeHTTP(w, r)
}

func TestAPolicyPastItsBudgetOpensNoGate(t *testing.T) {
	const endless = `package llmlimit.custom

endless if count([a | r := numbers.range(1, 500); some a in r; some b in r; some c in r; a + b + c < 0]) == 0

priority := 1 if endless

deny if {
	input.request.headers["x-workload"] == "batch"
	endless
}
`
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "endless.rego"), []byte(endless), 0o600); err != nil {
		t.Fatal(err)
	}
	config := compiled(t, "limits: [{name: plain, rpd: 3}]", dir)
	// The targets take turns, as those in one Envoy share its log.
	for _, target := range rig.InEnvoy(rig.Flag) {
		t.Run(target.String(), func(t *testing.T) {
			p := rig.Start(t, rig.Setup{Target: target, Config: config, Upstream: unlimited()})
			const counter, line, workers = `llmlimit_errors_total.*policy`, "endless.rego:3: eval_budget_error", 2
			counted, logged := p.Stat(counter), strings.Count(p.Log(), line)
			for range 3 {
				wantOK(t, p.Do(hello("sk-test")))
			}
			if got := p.Do(hello("sk-test")); got.Header.Get(headerReason) != "plain:rpd" {
				t.Errorf("the fourth call got %d with %v", got.Status, got.Header)
			}
			rig.Await(func() bool { return strings.Count(p.Log(), line) > logged })
			counted, logged = p.Stat(counter)-counted, strings.Count(p.Log(), line)-logged
			if counted < 4 || logged < 1 || logged > workers {
				t.Errorf("the fault was counted %d times and logged %d", counted, logged)
			}
			batch := hello("sk-batch")
			batch.Header = rig.Header{"x-workload": "batch"}
			if got := p.Do(batch); got.Status != http.StatusForbidden || !strings.Contains(got.Body, line) {
				t.Errorf("a call whose deny rule failed got %d with %s", got.Status, got.Body)
			}
		})
	}
}
