package setup

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/llmlimit/llmlimit/policy/compile"
)

func TestAPolicyMustNameRealUpstreams(t *testing.T) {
	const config = `pools: [{name: p, upstreams: [{name: sweden, url: "https://a.example/v1"}]}]`
	for _, rules := range []string{
		`upstreams := {"NAME"}`,
		`upstreams contains "NAME" if input.route == "r"`,
		`upstreams := [] if { input.route == "r" } else := ["NAME"]`,
		"upstreams := eu\neu := {\"NAME\"}",
		`deny if input.upstream in {"NAME"}`,
	} {
		load := func(name, config string) (*Loaded, error) {
			text := "package llmlimit.custom\n" + strings.ReplaceAll(rules, "NAME", name)
			compiled, err := compile.Policy(fstest.MapFS{"a.rego": {Data: []byte(text)}})
			if err != nil {
				t.Fatal(err)
			}
			return Parse("c.yaml", []byte(config), compiled)
		}
		if loaded, err := load("sweden", config); err != nil || len(loaded.Warnings) > 0 {
			t.Errorf("%s: %v", rules, err)
		}
		if _, err := load("sweeden", config); err == nil || !strings.Contains(err.Error(), `a.rego:2: no pool has an upstream "sweeden"; did you mean "sweden"`) {
			t.Errorf("%s: got %v", rules, err)
		}
		if loaded, err := load("sweden", "{}"); err != nil || len(loaded.Warnings) != 1 {
			t.Errorf("%s: with no pools, want one warning; got the error %v", rules, err)
		}
	}
}
