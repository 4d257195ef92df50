package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

func TestSimulateUsesTheConfigurationAndPolicy(t *testing.T) {
	const workload = "callers: [{name: a, sdk: curl, burst: 5}, {name: b, sdk: curl, burst: 2, headers: {x-team: b}}]"
	config := filepath.Join(dirWith(t, "c.yaml", "limits: [{name: few, rpm: 3}]"), "c.yaml")
	rules := dirWith(t, "p.rego", "package llmlimit.custom\n\ndeny := \"no\" if input.request.headers[\"x-team\"] == \"b\"\n")
	out, _, err := runCommand(t, workload, "simulate", "-", "--config", config, "--policy", rules, "--seed", "7", "--json")
	if err != nil {
		t.Fatal(err)
	}
	var report struct {
		Seed    int
		Without struct{ Succeeded int }                    `json:"without_filter"`
		With    struct{ Groups []struct{ Succeeded int } } `json:"with_filter"`
	}
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.Seed != 7 || report.Without.Succeeded != 7 ||
		len(report.With.Groups) != 2 || report.With.Groups[0].Succeeded != 3 || report.With.Groups[1].Succeeded != 0 {
		t.Errorf("got %s (%v)", out, err)
	}
}

func TestSimulateSaysWhatIsWrong(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for want, args := range map[string][]string{
		"one workload file":             {},
		"reading the workload":          {missing},
		"cannot both be standard input": {"-", "--config", "-"},
		"--svg needs":                   {"-", "--svg", ""},
		"no such file":                  {"-", "--svg", filepath.Join(missing, "a.svg")},
		"--seed":                        {"-", "--seed", "-1"},
	} {
		if _, _, err := runCommand(t, "callers: {burst: 1}", append([]string{"simulate"}, args...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", args, err, want)
		}
	}
}
