package policy

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/llmlimit/llmlimit/policy/compile"
	"github.com/llmlimit/llmlimit/rego"
)

const twoUpstreams = `{"pools":[{"name":"p","upstreams":[{"name":"eu","url":"https://eu.example/v1"},{"name":"us","url":"https://us.example/v1"}]}]}`

func TestUpstreamsRestrictsAndFailsClosed(t *testing.T) {
	none := []string{}
	for rules, want := range map[string]struct {
		allowed []string
		fails   bool
	}{
		`priority := 1`: {nil, false},
		`upstreams := {"eu"} if input.route == "r"`:         {nil, false},
		`upstreams := {"EU"}`:                               {[]string{"eu"}, false},
		`upstreams := ["us", "eu"]`:                         {[]string{"us", "eu"}, false},
		`upstreams := []`:                                   {none, false},
		`upstreams contains "eu" if input.route == "r"`:     {none, false},
		`upstreams := "eu"`:                                 {none, true},
		`upstreams := null`:                                 {none, true},
		`upstreams := false`:                                {none, true},
		`upstreams := [1]`:                                  {none, true},
		`upstreams := [name] if some name in ["eu", "us"]`:  {none, true},
		"upstreams := [\"eu\"]\npriority := input.provider": {[]string{"eu"}, true},
		"upstreams := [\"eu\"] if data.llmlimit.priority > 0\npriority := n if some n in [1, 2]": {none, true},
		"upstreams := [] if data.llmlimit.priority != 0\npriority := input.provider":             {none, true},
	} {
		e, host := newEngine(t, twoUpstreams, rules)
		for range 2 { // the second comes from the cache
			a := begin(e).Admit()
			equal(t, rules, []any{a.Upstreams, a.Deny, len(host.errors) > 0}, []any{want.allowed, "", want.fails})
		}
	}
}

func TestUpstreamsIsIdleWithoutPools(t *testing.T) {
	e, host := newEngine(t, `{}`, `upstreams := input.request.model`)
	a := begin(e).Admit()
	equal(t, "admission", []any{a.Upstreams == nil, a.ReadsBody, len(host.errors)}, []any{true, false, 0})
}

func TestUpstreamsOnADoubtfulModel(t *testing.T) {
	const byModel = `upstreams := {"eu"} if input.request.model == "a"`
	for rules, want := range map[string][]string{
		byModel:               {},
		`upstreams := {"eu"}`: {"eu"},
		`upstreams := {"us"} if { input.request.model_doubtful } else := {"eu"} if input.request.model == "a"`: {"us"},
	} {
		e, _ := newEngine(t, twoUpstreams, rules)
		c := begin(e)
		c.Model, c.Doubtful = "b", true
		equal(t, rules, []any{c.Admit().Upstreams, c.Admit().Deny}, []any{want, ""})
	}
}

func TestRulesSeeTheChosenUpstreamThroughTheCache(t *testing.T) {
	e, host := newEngine(t, twoUpstreams, `
upstreams := {"eu", "us"} if input.request.host == "api.openai.com"
priority := 7 if input.upstream == "eu"
retry := false if input.upstream == "us"
limits contains {"name": "dear", "match": {"upstream": "U*"}, "rpm": 1}`)
	var warm uint64
	for round := range 3 {
		named := begin(e)
		eu, us := named.Via(e.config.Upstream("eu")), named.Via(e.config.Upstream("us"))
		for c, want := range map[*Call][]any{named: {0, "", true}, &eu: {7, "", true}, &us: {0, "dear", false}} {
			equal(t, c.UpstreamName(), []any{c.Admit().Priority, applying(c), c.Judge(refusal(429, throttleBody)).Retry}, want)
		}
		if round == 0 {
			warm = e.Evaluations()
		}
	}
	equal(t, "evaluations and errors", []any{e.Evaluations(), len(host.errors)}, []any{warm, 0})
}

func TestEarlierPlansServePools(t *testing.T) {
	faultyEngines(t, func(t *testing.T, old *Engine, host *testHost) {
		config := mustParse(t, twoUpstreams[:len(twoUpstreams)-1]+`,"limits":[{"name":"a","match":{"upstream":"eu"},"rpm":1}]}`)
		config.Plan = old.config.Plan
		e, err := NewEngine(config, host)
		if err != nil {
			t.Fatal(err)
		}
		for _, broken := range []string{"", "priority"} {
			named := begin(e, "x-break", broken)
			routed := named.Via(config.Upstream("eu"))
			equal(t, broken, []any{named.Admit().Upstreams == nil, named.Admit().Deny, applying(named), applying(&routed)}, []any{true, "", "extra", "a extra"})
		}
	})
}

func TestUpstreamMistakesDoNotCompile(t *testing.T) {
	stage, _ := rego.Files.ReadFile("stage.rego")
	stale := customFiles(`upstreams := {"eu"}`)
	stale["stage.rego"] = &fstest.MapFile{Data: []byte(strings.Replace(string(stage), "object.union(restriction,", "object.union({},", 1))}
	for want, files := range map[string]fstest.MapFS{
		"input.upstream is always absent here, since upstreams": customFiles(`upstreams := {input.upstream}`),
		"input.upstream is always absent here, since tenant":    customFiles(`tenant := input.upstream`),
		"input.upstream is in lower case":                       customFiles(`deny if input.upstream == "EU"`),
		"custom.rego:2: upstreams would have no effect":         stale,
	} {
		if _, err := compile.Policy(files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
