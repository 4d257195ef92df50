package simulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func without(t *testing.T, w *Workload) *Run {
	t.Helper()
	run, err := WithoutFilter(t.Context(), w, 1)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func compare(t testing.TB, w *Workload, o Options) *Report {
	t.Helper()
	report, err := Compare(t.Context(), w, o)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s is %g, want %g within %g%%", name, got, want, 100*tolerance)
	}
}

func TestArrivals(t *testing.T) {
	run := without(t, parse(t, `
provider: {latency: 900ms, network: 100ms}
callers:
  - {name: burst, burst: 50, start: 10s, for: 5s}
  - {name: poisson, per_minute: 200, for: 10m}
  - {name: loops, loops: 3, think: 1s, for: 1m}`))
	near(t, "burst", float64(run.Summary("burst").Succeeded), 50, 0)
	near(t, "the burst's time", float64(run.Summary("burst").Finish), 6, 0.05)
	near(t, "poisson", float64(run.Summary("poisson").Succeeded), 2000, 0.07)
	near(t, "loops", float64(run.Summary("loops").Succeeded), 90, 0)
	near(t, "latency", float64(run.Summary().Latency.P99), 1, 0)
}

// The yardsticks are checked on cases that can be worked out on paper.
func TestIdealTime(t *testing.T) {
	const callers = "\ncallers: {sdk: curl, retries: 100, burst: 20, input: 997, output: 100}"
	for provider, want := range map[string]float64{
		"limits: {rpm: 60}":                                                              1,
		"limits: {rpm: 60}, spent: 100%":                                                 21,
		"limits: {tpm: 60k}, spent: 75%":                                                 6,
		"limits: {rpm: 60}, spent: 100%, unseen: 50%":                                    41,
		"limits: {itpm: 30k}, spent: 100%, cached: 50%, dialect: anthropic":              21,
		"limits: {rpm: 60}, spent: 100%, events: {at: 5500ms, limits: {rpm: 120}}":       6.5,
		"limits: {rpm: 60, tpm: 60k}, spent: 100%, events: {limits: {rpm: 600}, at: 1s}": 21,
		"events: {overload: 4s}":                                                         5,
	} {
		run := without(t, parse(t, "provider: {network: 1ms, "+provider+"}"+callers))
		if run.Summary().Failed > 0 {
			t.Errorf("%s: calls failed", provider)
		}
		near(t, provider, float64(run.Ideal()), want, 0.005)
	}
	// The bucket refills from the first call, even if that one never succeeds.
	late := parse(t, `
provider: {network: 1ms, limits: {rpm: 60}, spent: 100%}
callers: [{name: first, sdk: curl, burst: 1}, {sdk: curl, retries: 100, burst: 20, start: 10s}]`)
	near(t, "after a failure", float64(without(t, late).Ideal()), 21, 0.005)
}

func TestCapacityUsed(t *testing.T) {
	// In two minutes each loop makes 60 calls of 1,000 tokens.
	const callers = "\ncallers: {loops: 1, think: 999ms, for: 2m, input: 997, key: [a, b]}"
	for provider, want := range map[string]float64{
		"shared_limits: true, limits: {rpm: 100}":                                       0.2,
		"shared_limits: true, limits: {rpm: 100, tpm: 50k}":                             0.4,
		"shared_limits: true, limits: {rpm: 100}, spent: 50%, unseen: 50%":              0.4,
		"shared_limits: true, limits: {rpm: 100}, events: {at: 1m, limits: {rpm: 200}}": 0.12,
		"limits: {rpm: 100}": 0.1,
		"cached: 0":          0,
	} {
		run := without(t, parse(t, "provider: {network: 1ms, "+provider+"}"+callers))
		near(t, provider, run.CapacityUsed(2*time.Minute), want, 0.01)
	}
}

func TestCounts(t *testing.T) {
	const workload = "provider: {network: 100ms, %s}\ncallers: {burst: 4, %s}"
	for _, c := range []struct {
		provider, callers, config string
		want                      Summary
	}{
		{"events: {quota: spent}", "", "shadow: true", Summary{Failed: 4, SentUpstream: 12, RefusedUpstream: 12, AfterFirstWave: 8}},
		{"events: {overload: 1m}, refuse_in_stream: true", "stream: true", "", Summary{Failed: 4, SentUpstream: 4, RefusedUpstream: 4}},
		{"", "malformed: true", "", Summary{Failed: 4, SentUpstream: 4}},
		{"latency: 1m", "timeout: 1s, retries: 1", "", Summary{Failed: 4, ThrownAway: 8, SentUpstream: 8}},
		{"", "retries: 0", "limits: {name: a, rpm: 1}", Summary{Succeeded: 1, Failed: 3, SentUpstream: 1, RefusedLocally: 3}},
		{"", "retries: 0", "limits: {name: a, rps: 1, max_wait: 10s}", Summary{Succeeded: 4, SentUpstream: 4, Held: 3}},
		{"", "bypass: true", "limits: {name: a, rpm: 0}", Summary{Succeeded: 4, SentUpstream: 4}},
	} {
		w := parse(t, fmt.Sprintf(workload, c.provider, c.callers))
		got := compare(t, w, Options{Plugin: configure(t, c.config, "")}).With.Summary
		got.Calls, got.Finish, got.Latency, got.Wait = 0, 0, Percentiles{}, Percentiles{}
		if got != c.want {
			t.Errorf("%+v:\ngot %+v", c, got)
		}
	}
}

const contended = `
title: "<b> & </title>"
provider: {limits: {rpm: 120}, spent: 95%, latency: [200ms, 20s]}
callers: [{name: a, per_minute: 200, for: 20s, stream: 50%, input: [10, 999]}, {name: b, sdk: vercel-ai, burst: 10}]
workers: 2`

func TestAnIdleFilterChangesNothing(t *testing.T) {
	report := compare(t, parse(t, contended), Options{Plugin: `{"shadow":true}`})
	if report.With.RefusedUpstream == 0 || report.With.Summary != report.Without.Summary {
		t.Errorf("the two worlds differ, or nothing was refused:\n%s", report.Table())
	}
}

func TestTheSeedDecidesEverything(t *testing.T) {
	output := func(seed uint64) string {
		report := compare(t, parse(t, contended), Options{Seed: seed})
		return report.Table() + string(report.SVG())
	}
	if first := output(1); first != output(1) || first == output(2) {
		t.Error("equal seeds must give equal output, and other seeds other output")
	}
}

func TestARunCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := WithoutFilter(ctx, parse(t, "callers: {loops: 1, for: 1d}"), 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestExamplesRun(t *testing.T) {
	files, err := filepath.Glob("../../examples/workloads/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, file := range files {
		w, err := Load(file, nil)
		if err != nil {
			t.Fatal(err)
		}
		for i := range w.Callers {
			w.Callers[i].For = min(w.Callers[i].For, 30*time.Second)
		}
		if groups := compare(t, w, Options{}).With.Groups; slices.ContainsFunc(groups, func(g GroupSummary) bool { return g.Succeeded == 0 }) {
			t.Errorf("%s: a group has no success: %+v", file, groups)
		}
	}
}
