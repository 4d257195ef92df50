package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/explain"
	"github.com/llmlimit/llmlimit/rego"
)

func explanations(t *testing.T, stdin string, args ...string) (all []explain.Explanation) {
	t.Helper()
	out, _, err := runCommand(t, stdin, append([]string{"explain", "--json"}, args...)...)
	if err != nil || json.Unmarshal([]byte(out), &all) != nil {
		t.Fatalf("%v printed %q and returned %v", args, out, err)
	}
	return all
}

// sourceOf returns the text at a rule's file and line.
func sourceOf(t *testing.T, rule string) string {
	t.Helper()
	name, isBuiltin := strings.CutPrefix(rule, "builtin:")
	name, number, _ := strings.Cut(name, ":")
	text, err := os.ReadFile(name)
	if isBuiltin {
		text, err = rego.Files.ReadFile(name)
	}
	line, _ := strconv.Atoi(number)
	if err != nil || line == 0 {
		return rule
	}
	return strings.Split(string(text), "\n")[line-1]
}

// wantLines takes, for each name, the start of its value and a part of the line that its rule points to.
func wantLines(t *testing.T, x explain.Explanation, want map[string][2]string) {
	t.Helper()
	for _, line := range append(x.Decisions, x.Headers...) {
		if w, ok := want[line.Name]; ok && strings.HasPrefix(line.Value, w[0]) && strings.Contains(sourceOf(t, line.Rule), w[1]) {
			delete(want, line.Name)
		}
	}
	if len(want) > 0 {
		t.Errorf("%v is not in:\n%v", want, &x)
	}
}

func TestExplainsASavedResponse(t *testing.T) {
	inFolderWith(t, nil)
	const saved = "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 429 \r\nContent-Type: application/json\r\nRetry-After: 7\r\n" +
		"anthropic-ratelimit-requests-limit: 50\r\nanthropic-ratelimit-requests-remaining: 0\r\n\r\n" +
		`{"type":"error","error":{"type":"rate_limit_error","message":"This would exceed the maximum usage increase rate."}}`
	x := explanations(t, saved, "-", "--url", "https://api.anthropic.com/v1/messages", "-A", "Anthropic/JS 0.78.0", "-H", "X-Stainless-Retry-Count: 1")[0]
	wantLines(t, x, map[string][2]string{
		"provider":                   {"anthropic", `"name": "anthropic"`},
		"client":                     {"anthropic-node 0.78.0: try 2 of 3, waits up to 59.999s", `"sdk": "anthropic-node"`},
		"class":                      {"acceleration", "tables.reasons"},
		"evidence":                   {`the phrase "usage increase rate"`, "usage increase rate"},
		"wait":                       {"7s", "ms"},
		"x-should-retry":             {"true", "retry :="},
		"x-ratelimit-limit-requests": {"50", `"name": "anthropic"`},
		"retry-after":                {"7", "unchanged"},
	})
	wantLines(t, explanations(t, "HTTP/1.1 503 Busy\n\n", "-")[0], map[string][2]string{
		"provider": {"openai-compatible", "openai-compatible"}, "evidence": {"the status 503", "503"},
	})
	if out, _, _ := runCommand(t, "HTTP/2 429\n\n{\"error\":\u00a0{}}", "explain", "-"); !strings.Contains(out, "Note: The body is") {
		t.Errorf("an unreadable body gives:\n%s", out)
	}
	wantLines(t, explanations(t, "HTTP/1.1 429\n\n", "-", "--url", "https://shop.example/cart")[0], map[string][2]string{"provider": {"none", ""}})
}

func TestExplainsCases(t *testing.T) {
	t.Chdir("../../examples")
	of := func(example, name string) []explain.Explanation {
		return explanations(t, "", filepath.Join(example, "cases.yaml"), "--run", name)
	}
	wantLines(t, of("retry-policy", "gives up")[0], map[string][2]string{
		"retry": {"false", "retry := false"}, "x-should-retry": {"false", "retry := false"}, "retry-after": {"(removed)", "retry := false"},
	})
	gold := of("tiers", "gold")
	if len(gold) != 2 || gold[1].Call != 601 {
		t.Fatalf("got %v", gold)
	}
	wantLines(t, gold[1], map[string][2]string{
		"tenant": {"user-1", "claim:sub"}, "limit": {"tier: rpm 600", "limits contains"}, "reason": {"tier:rpm", "limits contains"},
	})
	wantLines(t, of("new-provider", "ramp")[0], map[string][2]string{"provider": {"acme", `"name": "acme"`}, "evidence": {`the code "e42"`, "e42"}})
	wantLines(t, of("new-provider", "costs four")[0], map[string][2]string{"limit": {"acme-quota", "name: acme-quota"}})
	wantLines(t, of("runaway-agent", "nearly")[1], map[string][2]string{"class": {"quota", `class := "quota"`}, "reason": {"session:", "name: session"}})
	wantLines(t, of("interactive-first", "at the back")[0], map[string][2]string{"priority": {"-1", "priority := -1"}})
}

func TestExplainGivesLimitsAsConfigured(t *testing.T) {
	inFolderWith(t, nil)
	const fleet = `fleet: {cluster: ratelimit}, prices: {"*": {input: 1, output: 1}}, `
	for config, want := range map[string]string{
		`limits: [{name: all, per: [], rpm: 60}]`:                       "all: rpm 60 per proxy",
		fleet + `limits: [{name: all, per: [], rpm: 60}]`:               "all: rpm 60 per fleet",
		fleet + `limits: [{name: all, per: [], rpm: 60, scope: proxy}]`: "all: rpm 60 per proxy",
		fleet + `limits: [{name: spend, budget: {day: 12.5}}]`:          "spend: budget/day 12.5 per tenant",
	} {
		x := explanations(t, "{config: {"+config+"}, expect: {status: 200}}", "-")[0]
		wantLines(t, x, map[string][2]string{"limit": {want, ""}})
	}
}

func TestExplainNeverPrintsACredential(t *testing.T) {
	const saved = "HTTP/2 429\nset-cookie: id=PRIVATE-1\nx-echo: PRIVATE-2\nx-ratelimit-key: PRIVATE-3\nlocation: /?key=PRIVATE-4\nx-ratelimit-scope: sk-PRIVATE-header\n\n" +
		`{"error":{"message":"Rate limit for sk-PRIVATE-5","code":"PRIVATE-6","type":"PRIVATE-7"}}`
	inFolderWith(t, map[string]string{
		"llmlimit.yaml": "tenant: header:x-team", "saved.txt": saved, "verbose.txt": "> authorization: Bearer PRIVATE\n< " + saved,
		"joined.txt": "HTTP/2 429\nPRIVATE words: 1\n", "key.yaml": "{request: {key: sk-PRIVATE-8, headers: {x-team: sk-PRIVATE-8}}, expect: {status: 200}}",
	})
	request := []string{"--url", "https://me:PRIVATE@api.openai.com/v1/responses?key=PRIVATE", "-H", "authorization: Bearer sk-PRIVATE-header", "-H", "x-team: sk-PRIVATE-header"}
	for _, tc := range []struct {
		want string
		args []string
	}{
		{"throttle", append([]string{"saved.txt"}, request...)},
		{"throttle", append([]string{"saved.txt", "--json"}, request...)},
		{"[redacted]", []string{"key.yaml"}},
		{"does not start with a status line", []string{"verbose.txt"}},
		{"line 2 is not a header", []string{"joined.txt"}},
		{"header 1 is not of the form", []string{"saved.txt", "-H", "Bearer PRIVATE"}},
		{"expected a whole URL", []string{"saved.txt", "--url", "api.openai.com/?key=PRIVATE"}},
		{"name one file", []string{"saved.txt", "PRIVATE"}},
		{"describes its own request", []string{"key.yaml", "-A", "PRIVATE"}},
	} {
		out, diagnostics, err := runCommand(t, "", append([]string{"explain"}, tc.args...)...)
		out += diagnostics
		if err != nil {
			out += err.Error()
		}
		wantParts(t, out, tc.want)
		if strings.Contains(strings.ToLower(out), "private") {
			t.Errorf("%v printed:\n%s", tc.args, out)
		}
	}
}

func TestExplainNamesTheOverrideThatAppliesNow(t *testing.T) {
	inFolderWith(t, map[string]string{"llmlimit.yaml": `tenant: header:x-team
limits:
- name: team
  rpm: 10
  tpm: 5000
  overrides:
    expired: {rpm: 20, until: 2026-01-02T00:00Z}
    Live:
    - {rpm: 30, until: 2026-01-02T00:00Z}
    - {rpm: 40, until: 2199-01-01 01:00 +01:00}
    - {rpm: 50}
    lasting:
    - {rpm: 60, until: 2026-01-02T00:00Z}
    - {rpm: 70}
`})
	for team, want := range map[string]struct{ rpm, ending, line string }{
		"expired": {"10", "", "name: team"},
		"live":    {"40", ", by an override until 2199-01-01T00:00:00Z", "rpm: 40"},
		"lasting": {"70", ", by an override with no end", "rpm: 70"},
	} {
		x := explanations(t, "HTTP/1.1 200 OK\n\n{}", "-", "--config", "llmlimit.yaml", "--url", "https://api.openai.com/v1/chat/completions", "-H", "x-team: "+team)[0]
		wantLines(t, x, map[string][2]string{
			"limit":                      {"team: rpm " + want.rpm + ", tpm 5000 per tenant" + want.ending, want.line},
			"x-ratelimit-limit-requests": {want.rpm, want.line},
			"x-ratelimit-limit-tokens":   {"5000", "name: team"},
		})
	}
	x := explanations(t, "request: {headers: {x-team: expired}}\ncases:\n- {name: c, expect: {status: 200}}\n", "-", "--config", "llmlimit.yaml")[0]
	wantLines(t, x, map[string][2]string{"limit": {"team: rpm 20, tpm 5000 per tenant, by an override until 2026-01-02T00:00:00Z", "rpm: 20"}})
}
