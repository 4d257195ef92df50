package mesh

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/manual"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/ratelimit"
)

func monitoring(file string) string { return rig.Path("examples", "monitoring", file) }

func TestAlertsPassTheirCases(t *testing.T) {
	run(t, debian("promtool", "test", "rules", monitoring("alerts_test.yaml")), "")
	cases, page := read(t, monitoring("alerts_test.yaml")), read(t, rig.Path("docs", "operating.md"))
	for _, alert := range fromYAML(t, read(t, monitoring("alerts.yaml"))).Get("groups.0.rules.#.alert").Array() {
		if !strings.Contains(cases, "alertname: "+alert.Str+"\n") || !strings.Contains(page, "| `"+alert.Str+"` |") {
			t.Errorf("%s lacks a case in which it fires, or a row in docs/operating.md", alert)
		}
	}
}

const watchedConfig = `
provider: openai
tenant: header:x-team
fleet: {cluster: ratelimit}
pools:
  - name: pooled
    match: {model: pooled}
    upstreams: [{name: east, url: UPSTREAM/v1}, {name: west, url: UPSTREAM/v1}]
prices: {gpt-4o: {input: 2.5, output: 10}}
limits:
  - {name: per-team, rpm: 1M, tpm: 1B, scope: proxy}
  - {name: spend, match: {model: gpt-4o}, budget: {month: 1000}}
  - {name: shut, match: {model: forbidden}, rpm: 0}
  - {name: trial, match: {model: gpt-4o}, rpm: 0, shadow: true}
  - {name: slow, match: {model: scarce}, rps: 10, burst: {rps: 1}, max_wait: 1m, scope: proxy}
`

// watchedCalls are one round of a load that has every kind of call.
func watchedCalls(round int) []rig.Request {
	// A refused account is not asked again for a while, so each round has new ones.
	refused := func(class provider.Class) rig.Request {
		r := chat("batch", class.Model())
		r.Key += fmt.Sprint(round)
		return r
	}
	return []rig.Request{
		chat("search", "gpt-4o"), chat("search", "forbidden"), chat("search", "scarce"), chat("search", "scarce"),
		refused(provider.Quota), refused(provider.Overload), chat("search", "pooled"),
	}
}

// startService imitates the rate limit service, since only its metrics matter here.
func startService(t *testing.T) (address string) {
	var service ratelimit.Service
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		frame, _ := io.ReadAll(r.Body) // a broken one gets no answer
		answer, _ := service.Answer(time.Now(), frame)
		w.Header().Set("content-type", "application/grpc")
		_, _ = w.Write(answer)
		w.Header().Set(http.TrailerPrefix+"grpc-status", "0")
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// startWatchedEnvoy runs what `manifest envoy` prints, and returns its admin address too.
func startWatchedEnvoy(t *testing.T, config string, places []string) (envoy *rig.Envoy, admin string) {
	port, err := rig.FreePort()
	must(t, err)
	admin = rig.Loopback(port)
	bootstrap := fromYAML(t, manifest(t, config, append([]string{"envoy", "--admin", admin}, places...)...)).Value().(rig.Object)
	bootstrap["stats_flush_interval"] = "0.25s" // histograms show only after a flush
	return startEnvoy(t, rig.Newest(), bootstrap), admin
}

func startWatchedServe(t *testing.T, config string, places []string) (address string) {
	file := write(t, filepath.Join(t.TempDir(), "limits.yaml"), config)
	return startServe(t, llmlimit(append([]string{"serve", "--workers=1", "--config", file}, places...)...))
}

type prometheus string

func startPrometheus(t *testing.T, envoy, serve string) prometheus {
	dir := t.TempDir()
	config := write(t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 500ms, scrape_timeout: 500ms}
scrape_configs:
  - {job_name: envoy, metrics_path: /stats/prometheus, static_configs: [{targets: [%q]}]}
  - {job_name: serve, static_configs: [{targets: [%q]}]}`, envoy, serve))
	port, err := rig.FreePort()
	must(t, err)
	process, err := rig.Run(debian("prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", rig.Loopback(port)), dir)
	must(t, err)
	t.Cleanup(process.Stop)
	must(t, process.AwaitPort(port))
	return prometheus("http://" + rig.Loopback(port))
}

// query returns the series that have a number for a value, or else why there are none.
func (p prometheus) query(expression string) ([]gjson.Result, error) {
	response, err := http.PostForm(string(p)+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	answer := rig.Read(response).Body
	series := gjson.Get(answer, `data.result.#(value.1!="NaN")#`).Array()
	if len(series) == 0 {
		return nil, fmt.Errorf("%s gives %s", expression, answer)
	}
	return series, nil
}

// queries returns the dashboard's for one job, as Grafana would fill them in. intervals are variables and their values.
func queries(t *testing.T, job string, intervals ...string) (expressions []string) {
	fill := strings.NewReplacer(append(intervals, "$job", job, "$namespace", ".*", "$tenant", ".*", "$__range", "1h")...)
	dashboard := gjson.Parse(read(t, monitoring("dashboard.json")))
	for _, expression := range dashboard.Get("panels.#.targets.#.expr|@flatten").Array() {
		expressions = append(expressions, fill.Replace(expression.Str))
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Get(`templating.list.#(type=="query")#.query`).Array() {
		expressions = append(expressions, labelValues.ReplaceAllString(variable.Str, "count by ($2) ($1)"))
	}
	if len(expressions) < 20 {
		t.Fatalf("the dashboard has only %d queries", len(expressions))
	}
	return expressions
}

var metricName = regexp.MustCompile(`\bllmlimit_[a-z_]+[a-z]\b`)

func TestPrometheus(t *testing.T) {
	// It serves any model, as some gateways do, which is the worst case for labels.
	upstream := startUpstream(t, provider.New(provider.Config{Limits: provider.Limits{RPM: 1e9, TPM: 1e12}})).URL
	places := []string{"--listen=0", "--upstream", upstream, "--ratelimit", startService(t)}
	config := strings.ReplaceAll(watchedConfig, "UPSTREAM", upstream)
	envoy, admin := startWatchedEnvoy(t, config, places)
	serve := startWatchedServe(t, config, places)
	p := startPrometheus(t, admin, serve)
	clients := []*rig.Client{clientOf(t, envoy, "llm"), rig.NewClient(t, "http://"+serve)}

	intervals := []string{"$__rate_interval_ms", "120000", "$__rate_interval", "2m", "$__interval", "1s"}
	pending := slices.Concat(queries(t, "envoy", intervals...), queries(t, "serve", intervals...))
	for _, page := range manual.Pages(t, rig.Path()) {
		for _, block := range page.Blocks {
			if block.Language == "promql" {
				pending = append(pending, block.Text)
			}
		}
	}
	// The test does not last for a step of a minute.
	steps := regexp.MustCompile(`\[\w+:\w+\]`)
	for i, expression := range pending {
		pending[i] = strings.ReplaceAll(steps.ReplaceAllString(expression, "[5m:1s]"), "offset 1m", "offset 2s")
	}
	// The cases of the alerts have made-up series. These show that real ones have those names.
	alerts := fromYAML(t, read(t, monitoring("alerts.yaml"))).Get("groups.0.rules")
	pending = append(pending, metricName.FindAllString(alerts.Raw, -1)...)
	pending = append(pending, `envoy_cluster_upstream_rq_total{envoy_cluster_name="llm"}`, "envoy_server_uptime",
		alerts.Get(`#(alert=="LlmlimitQuotaSpent").expr`).Str, alerts.Get(`#(alert=="LlmlimitSustainedOverload").expr`).Str)
	asked, round := len(pending), 0
	var lastErr error
	rig.Await(func() bool {
		round++
		for _, client := range clients {
			for _, call := range watchedCalls(round) {
				client.Do(call)
			}
		}
		// Under load the first that has no data stands for the rest.
		for len(pending) > 0 {
			_, lastErr = p.query(pending[0])
			if lastErr != nil {
				return t.Failed()
			}
			pending = pending[1:]
		}
		return true
	})
	must(t, lastErr)
	t.Logf("%d queries returned data", asked)

	t.Run("the manual has every metric", func(t *testing.T) {
		exported, err := p.query(`count by (__name__, job) ({__name__=~"llmlimit_.*", __name__!~".*_(sum|count)"})`)
		must(t, err)
		page := read(t, rig.Path("docs", "operating.md"))
		for _, series := range exported {
			if name := strings.TrimSuffix(series.Get("metric.__name__").Str, "_bucket"); !strings.Contains(page, "| `"+name+"` |") {
				t.Errorf("docs/operating.md lacks %s, from %s", name, series.Get("metric.job"))
			}
		}
	})
	t.Run("a first burst", func(t *testing.T) { checkFirstBurst(t, p, clients) })
	t.Run("the access log", func(t *testing.T) { checkAccessLog(t, envoy) })
	t.Run("made-up names", func(t *testing.T) { checkSeriesAreBounded(t, envoy, clients[0]) })
}

// checkFirstBurst has a new tenant call each proxy a few times at once, and reads the dashboard's tables.
func checkFirstBurst(t *testing.T, p prometheus, clients []*rig.Client) {
	for _, client := range clients {
		for range 7 {
			client.Do(chat("newcomer", "forbidden"))
		}
		client.Do(chat("newcomer", "gpt-4o"))
		client.Do(chat("newcomer", "unlisted"))
	}
	fill := strings.NewReplacer("$job", ".*", "$namespace", ".*", "$tenant", "newcomer", "$__range", "5m", "$__interval", "1s")
	panel := func(title string) string {
		return fill.Replace(gjson.Get(read(t, monitoring("dashboard.json")), fmt.Sprintf(`panels.#(title==%q).targets.0.expr`, title)).Str)
	}
	runbook := manual.Pages(t, rig.Path())["examples/monitoring/README.md"].Blocks
	refusals := runbook[slices.IndexFunc(runbook, func(b manual.Block) bool { return b.Language == "promql" })].Text
	refusals = strings.NewReplacer(`"search"`, `"newcomer", source="local"`, "15s", "1s").Replace(refusals)
	for _, check := range []string{
		refusals + " == 14",
		panel("Calls with no price") + " == 2",
		panel("Spend by team") + ` == sum by (tenant) (llmlimit_spend_micros_total) / 1e6 > 0`,
	} {
		var err error
		rig.Await(func() bool {
			_, err = p.query(check)
			return err == nil
		})
		must(t, err)
	}
	if missed, err := p.query(`sum(increase(llmlimit_tenant_refusals_total{tenant="newcomer", source="local"}[5m]))`); err == nil {
		t.Logf("increase sees %s of the 14 refusals", missed[0].Get("value.1"))
	}
}

func checkAccessLog(t *testing.T, envoy *rig.Envoy) {
	for _, want := range []string{
		`#(tenant=="search")#|#(class=="quota")#|#(reason=="shut:rpm")#|#(status==429)`,
		`#(tenant=="search")#|#(tokens>16)#|#(held_ms>0)#|#(status==200)`,
		`#(tenant=="batch")#|#(class=="overload")#|#(wait_ms>0)`,
		`#(provider=="openai")#|#(model=="gpt-4o")#|#(input_tokens>0)#|#(output_tokens>0)#|#(cost_micros>0)`,
		`#(upstream=="east")#|#(status==200)`,
	} {
		found := rig.Await(func() bool {
			entries := slices.DeleteFunc(strings.Split(envoy.Log(), "\n"), func(line string) bool { return !gjson.Valid(line) })
			return gjson.Get("["+strings.Join(entries, ",")+"]", want).Exists()
		})
		if !found {
			t.Fatalf("no entry fits %s", want)
		}
	}
}

func checkSeriesAreBounded(t *testing.T, envoy *rig.Envoy, client *rig.Client) {
	// Each call has a tenant of its own too, and the filter refuses every tenth.
	flood := func(from, to int) int {
		must(t, client.Flood(from, to, func(n int) (string, int) {
			r := chat(fmt.Sprintf(`team "%d";.;kind=.=x`, n), fmt.Sprintf("made.up\n%d}.", n))
			r.Header["authorization"] = "Bearer flood"
			if n%10 == 9 {
				return rig.Raw("llm", "/v1/chat/completions", r.Header, chat("", "forbidden").Body), http.StatusTooManyRequests
			}
			return rig.Raw("llm", "/v1/chat/completions", r.Header, r.Body), http.StatusOK
		}))
		return len(samples(envoy))
	}
	const calls = 11_112 // of which 10,000 have a made-up model
	half, whole := flood(0, calls/2), flood(calls/2, calls)
	t.Logf("%d series after half of the names, and %d after all", half, whole)
	// On each of two workers: 100 models with 14 series, 500 tenants with 2 meters and 3 series of their own,
	// 500 refused ones, 2,000 series of spend with one more for each tenant, and 200 accounts with 2 meters.
	if bound := 2*(100*14+500*(2+3)+500+2000+500+200*2) + 100; whole > bound {
		t.Errorf("there are %d series, want at most %d", whole, bound)
	}
	if !slices.ContainsFunc(samples(envoy), func(line string) bool { return strings.Contains(line, `model="other",outcome="ok"`) }) {
		t.Error("no call was counted under other")
	}
	page, err := envoy.Admin("/stats/prometheus?filter=llmlimit_")
	must(t, err)
	check := debian("promtool", "check", "metrics")
	check.Stdin, check.Stdout = strings.NewReader(page), io.Discard
	// Status 3 is for matters of style, such as the HELP lines that Envoy never writes.
	if err := check.Run(); err != nil && check.ProcessState.ExitCode() != 3 {
		t.Errorf("Prometheus cannot parse the page: %v", err)
	}
}
