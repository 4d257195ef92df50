package mesh

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/manual"
	"github.com/llmlimit/llmlimit/internal/module"
)

// scraped is what Prometheus has of one proxy, every 15 seconds, in promtool's notation.
// A failed scrape is "stale" and then "_". Prometheus's own absence is only "_".
type scraped struct{ info, counter, uptime string }

// history is 14 minutes of a counter, and what each kind of query must make of it.
type history struct {
	name    string
	proxies []scraped
	// total is the sum of the events, graph the area under their rate, and peak the most in a minute.
	total, graph, peak float64
	// increase and bornWhole are what the two obvious queries give for the total.
	increase, bornWhole float64
}

const always = "1x60"

var histories = []history{
	{"a first burst", []scraped{{info: always, counter: "_x22 30x38"}}, 30, 30, 30, 0, 30},
	{"a first burst and a second", []scraped{{info: always, counter: "_x22 30x19 42x18"}}, 42, 42, 30, 12.176, 42},
	{"an old counter grows", []scraped{{info: always, counter: "900x21 930x38"}}, 30, 30, 30, 30, 30},
	{"replicas", []scraped{
		{info: always, counter: "_x22 30x38"}, {info: always, counter: "_x22 5x38"}, {info: always, counter: "900x21 907x38"},
	}, 42, 42, 42, 7, 42},
	{"a restart, and a smaller burst", []scraped{{info: "1x17 stale _ 1x40", counter: "900x17 stale _x15 30x26"}}, 30, 30, 30, 30, 30},
	{"a restart, and an equal burst", []scraped{{info: "1x17 stale _ 1x40", counter: "30x17 stale _x15 30x26"}}, 30, 30, 30, 0, 0},
	{"a restart between two scrapes", []scraped{{info: always, counter: "900x21 30x38"}}, 30, 30, 30, 30, 30},
	{"a burst on a pod that then goes", []scraped{{info: "1x29 stale", counter: "_x22 30x7 stale"}}, 30, 30, 30, 0, 0},
	{"a burst before a new pod's first scrape", []scraped{{info: "_x22 1x38", counter: "_x22 30x38", uptime: "_x22 20+15x38"}}, 30, 30, 0, 0, 30},
	{"a missed scrape where the range starts", []scraped{{info: "1x7 stale 1x51", counter: "900x7 stale 900x51"}}, 0, 0, 0, 0, 900},
	{"a missed scrape", []scraped{{info: "1x19 stale 1x39", counter: "900x19 stale 900x39"}}, 0, 0, 0, 0, 0},
	{"a first burst in a missed scrape", []scraped{{info: "1x19 stale 1x39", counter: "_x21 30x39"}}, 30, 30, 30, 0, 30},
	{"Prometheus starts after the proxy", []scraped{{info: "_x22 1x38", counter: "_x22 900x38", uptime: "_x22 9000+15x38"}}, 0, 0, 0, 0, 900},
	{"it starts after serve, and then sees a burst", []scraped{{info: "_x22 1x38", counter: "_x22 900x19 930x18"}}, 30, 30, 30, 30.441, 930},
	{"scrapes a minute apart", []scraped{{info: strings.Repeat("_ 1 _ _ ", 15), counter: "_x20 " + strings.Repeat("_ 30 _ _ ", 10)}}, 30, 30, 30, 0, 30},
	// A graph has a gap where nothing was scraped.
	{"it is away for 3 minutes of 4 a minute", []scraped{{info: "1x20 _x11 1x28", counter: "900x20 _x11 912x28"}}, 12, 0, 4, 12, 12},
	{"it is away for 7 minutes", []scraped{{info: "1x12 _x27 1x20", counter: "900x12 _x27 930x20"}}, 30, 0, 0, 30, 30},
}

var (
	// someLabels pass every query's filters, once otherLabels has changed those that conflict.
	someLabels  = map[string]string{"tenant": "search", "source": "local", "outcome": "error", "limit": "per-team", "meter": "requests", "kind": "input"}
	otherLabels = strings.NewReplacer(`source="shadow"`, `source="local"`, `meter="money"`, `meter="requests"`, `meter=~".*tokens"`, `meter="requests"`)
	// The filter defines these at 0 when it starts.
	startsAtZero = regexp.MustCompile(`rate\(llmlimit_(errors|evictions|proxy_retries|fleet|queue)_`)
	counterName  = regexp.MustCompile(`llmlimit_(\w+_total)`)
	outerRange   = regexp.MustCompile(`\[\w+:`)
	factor       = regexp.MustCompile(`(60|3600 / 1e6) \* sum`)
)

// counterQueries returns the queries over counters, of the dashboard and of the manual, with a range of 12 minutes.
func counterQueries(t *testing.T) (expressions []string) {
	all := queries(t, ".*", "$__rate_interval_ms", "60000", "$__rate_interval", "1m", "$__interval", "1m")
	for _, block := range manual.Pages(t, rig.Path())["examples/monitoring/README.md"].Blocks {
		if block.Language == "promql" {
			all = append(all, strings.NewReplacer("5m", "1m", "/ 300", "/ 60").Replace(block.Text))
		}
	}
	for _, expression := range all {
		if counterName.MatchString(expression) && !startsAtZero.MatchString(expression) {
			expressions = append(expressions, outerRange.ReplaceAllString(otherLabels.Replace(expression), "[12m:"))
		}
	}
	return expressions
}

// expect is promtool's case for the sum of a query's series, where no series is 0.
func expect(expression string, want float64) rig.Object {
	return rig.Object{
		"expr": "round(sum(" + expression + ") * 1000) / 1000 or vector(0)", "eval_time": "14m",
		"exp_samples": []rig.Object{{"labels": "{}", "value": want}},
	}
}

// expectOf undoes a query's unit, so that all give a number of events.
func (h *history) expectOf(expression string) rig.Object {
	switch {
	case strings.HasPrefix(expression, "max_over_time"):
		return expect(expression, h.peak)
	case strings.Contains(expression, "refused_.*"): // a share, here of all calls
		return expect("("+strings.ReplaceAll(expression, "refused_.*", "error")+") > 0", min(h.total, 1))
	case strings.HasPrefix(expression, "sum_over_time"):
		return expect(strings.ReplaceAll(expression, " / 1e6", ""), h.total)
	default:
		return expect("60 * sum_over_time(("+factor.ReplaceAllString(expression, "sum")+")[12m:1m])", h.graph)
	}
}

func (h *history) series() (all []rig.Object) {
	for i, proxy := range h.proxies {
		add := func(name, labels, values string) {
			if values != "" {
				all = append(all, rig.Object{"series": fmt.Sprintf(`%s{job="envoy", instance="%d"%s}`, name, i, labels), "values": values})
			}
		}
		add("envoy_server_uptime", "", proxy.uptime)
		add("llmlimit_info", `, plugin="one"`, proxy.info)
		add("llmlimit_info", `, plugin="two"`, proxy.info)
		add("llmlimit_tenant_tokens_total", `, tenant="search", kind="cache_read"`, proxy.counter) // which no peak may count
		for name, labels := range module.Metrics {
			if strings.HasSuffix(name, "_total") {
				var text strings.Builder
				for _, label := range labels {
					fmt.Fprintf(&text, ", %s=%q", label, someLabels[label])
				}
				add("llmlimit_"+name, text.String(), proxy.counter)
			}
		}
	}
	return all
}

func TestQueriesCountEachEventOnce(t *testing.T) {
	expressions := counterQueries(t)
	for _, h := range histories {
		t.Run(h.name, func(t *testing.T) {
			cases := []rig.Object{
				expect("increase(llmlimit_calls_total[12m])", h.increase),
				expect("llmlimit_calls_total unless llmlimit_calls_total offset 12m or increase(llmlimit_calls_total[12m])", h.bornWhole),
			}
			for _, expression := range expressions {
				cases = append(cases, h.expectOf(expression))
			}
			file, err := json.Marshal(rig.Object{"tests": []rig.Object{{"interval": "15s", "input_series": h.series(), "promql_expr_test": cases}}})
			must(t, err)
			run(t, debian("promtool", "test", "rules", write(t, filepath.Join(t.TempDir(), "cases.yaml"), string(file))), "")
		})
	}
	t.Logf("%d queries met %d histories", len(expressions), len(histories))
}

// Grafana would otherwise take the step from the panel's width, and a total lags by up to a step.
func TestTotalsAskForShortSteps(t *testing.T) {
	for _, panel := range gjson.Get(read(t, monitoring("dashboard.json")), "panels").Array() {
		sums := slices.ContainsFunc(panel.Get("targets.#.expr").Array(), func(e gjson.Result) bool { return strings.Contains(e.Str, ":$__interval]") })
		if sums && panel.Get("maxDataPoints").Int() != 5000 {
			t.Errorf("%s lacks maxDataPoints", panel.Get("title"))
		}
	}
}
