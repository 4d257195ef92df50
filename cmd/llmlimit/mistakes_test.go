package main

import (
	"strings"
	"testing"
)

func TestMistakesThatWouldDropALimitAreErrors(t *testing.T) {
	const a, b = "http://127.0.0.1:1", "http://127.0.0.1:2"
	futile := dirWith(t, "p.rego", "package llmlimit.custom\n"+`limits contains {"name": "a", "rpm": 1, "match": {"model": "not embed"}}`)
	for _, tc := range []struct {
		stdin, want string
		args        []string
	}{
		{"", "--upstream is given 2 times, but `llmlimit serve` takes only one", []string{"serve", "--upstream", a, "--upstream=" + b}},
		{"", "--upstream is given 2 times", []string{"manifest", "envoy", "--upstream", a, "--upstream", b}},
		{"", "--config is given 2 times", []string{"config", "-c", "a.yaml", "--config", "b.yaml"}},
		{"", "--policy is given 2 times", []string{"test", "--policy", "a", "--policy", "b"}},
		{"limits:\n- {name: a, rpm: 1, match: {model: 'not embed'}}", `standard input:2: limits[0].match.model`, []string{"config", "-"}},
		{"", `p.rego:2: match.model`, []string{"config", "--policy", futile}},
		{"limits:\n- {name: a, rpm: 1, match: {endpoint: '!embedings'}}", `did you mean "embeddings"`, []string{"config", "-"}},
	} {
		if _, _, err := runCommand(t, tc.stdin, tc.args...); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%v: got %v, want %q", tc.args, err, tc.want)
		}
	}
}
