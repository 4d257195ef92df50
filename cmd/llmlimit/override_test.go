package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestOverride(t *testing.T) {
	// Only `serve --state` accepts this budget.
	const config = "tenant: header:x-team\nprices: {m: {request: 1}}\nlimits: {name: a, tpm: 1, budget: {month: 5}}\n"
	file := filepath.Join(dirWith(t, "c.yaml", config), "c.yaml")
	run := func(args string) string {
		out, _, err := runCommand(t, "", append([]string{"override", "--config", file, "a", "s"}, strings.Fields(args)...)...)
		if err != nil {
			return "error: " + err.Error()
		}
		return out
	}
	for _, step := range [][2]string{
		{"tpm=2k --until 2999-01-01T01:00+01:00", "a: s has tpm=2k budget/month=5 until 2999-01-01T00:00:00Z, then tpm=1 budget/month=5. `llmlimit serve` picks"},
		{"--remove", "a: s has tpm=1 budget/month=5. `llmlimit serve`"},
		{"--remove", "needed no change"},
		{"tpm=2", "either --for or --until"},
		{"tpm=2 --for 1h --until 2999-01-01T00:00Z", "either --for or --until"},
		{"tpm=2 --for 2", "needs a unit"},
		{"tpm=2 --until 2999-01-01T00:00", "with a time and a zone"},
		{"tpm=2 --until 2001-01-01T00:00Z", "not in the future"},
		{"tpm=2 --remove", "no figures"},
		{"--for 1h", "a figure such as"},
	} {
		got := run(step[0])
		if !strings.Contains(got, step[1]) {
			t.Errorf("%s gives %q; want %q", step[0], got, step[1])
		}
	}
	out := run("tpm=2 --for 1d")
	until, err := time.Parse(time.RFC3339, regexp.MustCompile(`\d{4}-\S+Z`).FindString(out))
	if err != nil || time.Until(until).Round(time.Hour) != 24*time.Hour {
		t.Errorf("a day gives %q", out)
	}
}
