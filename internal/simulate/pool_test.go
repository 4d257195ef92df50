package simulate

import (
	"fmt"
	"strings"
	"testing"
)

const configuredPool = `
keys: {"sha256:f2d4b279b82ad928": search}
pools:
  name: chat
  match: {model: gpt-4o, tenant: search}
  upstreams:
  - {name: dear, url: "https://api.openai.com/v1", key_env: DEAR_KEY, tier: 2}
  - {name: Cheap, url: "https://a.openai.azure.com/openai/v1", key_env: CHEAP_KEY, model: a-longer-name}`

func TestAConfiguredPoolNeedsNoKeys(t *testing.T) {
	t.Setenv("CHEAP_KEY", "a value that the module would refuse")
	report := compare(t, parse(t, `
upstreams: {name: cheap, events: {unreachable: 1h}}
proxy_retries: 1
callers: [{name: pooled, sdk: curl, burst: 1}, {name: other, sdk: curl, burst: 2, team: other}]`), Options{Plugin: configure(t, configuredPool, "")})
	got := fmt.Sprint(report.Without.Upstreams, report.With.Upstreams, report.With.Unpooled, report.With.Succeeded)
	if want := "[{cheap 3 0 0 3 0} {dear 0 0 0 0 0}] [{cheap 3 0 0 3 0} {dear 1 1 0 0 0}] 2 1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if table := report.Table(); !strings.Contains(table, "[upstream dear]") || !strings.Contains(table, "no pool took") {
		t.Error(table)
	}
}

func TestUpstreamsMustFitTheConfiguration(t *testing.T) {
	for upstreams, want := range map[string]string{
		"{name: third}":          `called "third"`,
		"{name: dear, tier: 1}":  "cannot have a tier",
		"{tier: 1}":              "needs a name",
		"[{name: a}, {name: A}]": "two upstreams",
	} {
		w, err := Parse("", []byte("callers: {burst: 1}\nupstreams: "+upstreams))
		if err == nil {
			_, err = Compare(t.Context(), w, Options{Plugin: configure(t, configuredPool, "")})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", upstreams, err, want)
		}
	}
}
