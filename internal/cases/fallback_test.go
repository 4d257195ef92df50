package cases

import (
	"fmt"
	"strings"
	"testing"
)

// faultyPolicies has, for each fault, rules that start on line 3, and a part of what must be logged.
var faultyPolicies = map[string][2]string{
	"conflict in identify": {"provider := name if some name in [input.request.host, \"b\"]", "eval_conflict_error"},
	"conflict in admit":    {"priority := n if some n in [1, count(input.request.host)]", "eval_conflict_error"},
	"conflict in judge":    {"retry := b if some b in [true, input.response.status == 200]", "eval_conflict_error"},
	"tenant's type":        {"tenant := [input.request.host]", "tenant"},
	"priority's type":      {"priority := input.request.host", "priority"},
	"limits' type":         {`limits := json.unmarshal("5")`, "limits: expected an array or a set"},
	"deny's type":          {"deny := count(input.request.host)", "deny: expected a string"},
	"deny's items":         {"deny contains count(input.request.host)", "deny: expected a string"},
	"a bad limit":          {`limits := [{"name": "more", "rmp": 1}]`, `did you mean "rpm"`},
	"retry's type":         {`retry := "false"`, "retry"},
	"an unknown class":     {`class := "busy"`, "class"},
	"a negative wait":      {"wait_ms := -1", "wait_ms"},
	"steps":                {"deny if count([1 | r := numbers.range(1, 200); some a in r; some b in r; some c in r; a + b + c < 0]) == 0", "step budget"},
	"memory":               {"deny if count(numbers.range(1, 900000 + count(input.request.host))) > 0", "budget"},
}

// TestAFaultyPolicyFallsBackOrRefuses runs on the real module.
func TestAFaultyPolicyFallsBackOrRefuses(t *testing.T) {
	const text = `
config: {limits: {name: plain, rpm: 3}}
install: [flag, pair]
steps:
  - upstream: {refuse: overload, headers: {retry-after: 1}}
    expect: {class: overload, headers: {x-should-retry: true, retry-after-ms: 1000}}
  - wait: 1m
  - repeat: 6
    expect:
      - {count: 3, status: 200}
      - {count: 3, status: 429, class: throttle, reason: "plain:rpm", headers: {x-should-retry: true}}
  - expect:
      metrics: {"llmlimit_errors_total{kind=policy}": 4.., "llmlimit_errors_total{kind=internal}": 0}
      log: {matches: '^[^\n]*mine\.rego:3: [^\n]*$', contains: %q, lacks: test-key}`
	const refused = `
install: [flag, pair]
expect: {status: 403, upstream_calls: 0, body: {contains: "mine.rego:3: "}, log: {contains: %q, lacks: test-key}}`
	for name, fault := range faultyPolicies {
		text := text
		if strings.HasPrefix(fault[0], "deny") || strings.HasPrefix(fault[0], "limits") {
			text = refused
		}
		t.Run(name, func(t *testing.T) { wantPass(t, fmt.Sprintf(text, fault[1]), policyOf(t, fault[0])) })
	}
}

func TestAFallbackFailsACaseThatDoesNotExpectIt(t *testing.T) {
	j := jobsIn(t, "c.yaml", "expect: {status: 200}", policyOf(t, faultyPolicies["priority's type"][0]))[0]
	if got := mismatchesOf(t, j); len(got) != 1 || got[0].Subject != errorsMetric || !strings.Contains(got[0].Note, "mine.rego:3") {
		t.Errorf("got %+v", got)
	}
}
