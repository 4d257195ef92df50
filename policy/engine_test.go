package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/rego"
)

func TestBuiltinDecisions(t *testing.T) {
	e, host := newEngine(t, "", "")
	var c Call
	if p := e.Begin(&c, headers(":method", "GET", ":authority", "shop.example", ":path", "/cart")); p != nil {
		t.Errorf("a shop is the provider %q", p.Name)
	}
	equal(t, "provider", e.Begin(&c, chat(":authority", "API.OpenAI.com.:443", "x-stainless-retry-count", "1")).Name, "openai")
	equal(t, "client", []any{c.Client().Version, c.Client().Attempt, c.Client().Timeout}, []any{"2.8.1", 1, 10 * time.Minute})
	equal(t, "reads the body", c.Admit().ReadsBody, false)
	equal(t, "cache reads", []float64{c.Admit().Counts[CountUsage].CacheRead, c.Admit().Counts[CountTotal].CacheRead}, []float64{0, 1})

	quota, throttle := c.Judge(refusal(429, quotaBody)), c.Judge(refusal(429, throttleBody))
	equal(t, "quota", []any{quota.Class, quota.Retry}, []any{ClassQuota, false})
	equal(t, "throttle", []any{throttle.Class, throttle.Retry, throttle.Wait}, []any{ClassThrottle, true, 644 * time.Millisecond})
	local := c.Judge(&Response{Status: 429, Limits: wire.NoLimits(), Local: &Local{ClassThrottle, "a rpm", 1500 * time.Microsecond}})
	equal(t, "local", []any{local.Class, local.Reason, local.Wait}, []any{ClassThrottle, "a rpm", 2 * time.Millisecond})
	equal(t, "errors", host.errors, nil)
}

func TestTenants(t *testing.T) {
	const spiffe = "spiffe://cluster.local/ns/search/sa/api"
	token := bearerJWT(`{"sub":"ann","n":7,"none":null,"org":{"id":"acme"},"https://x.example/team":"red","kubernetes.io":{"namespace":"ml"}}`)
	for _, tc := range []struct {
		selector, want string
		headers        []string
	}{
		{"key", "sha256:ba7816bf8f01cfea", []string{"authorization", "bearer  abc"}},
		{"key", "sha256:ba7816bf8f01cfea", []string{"authorization", "", ":path", "/v1/chat/completions?key=abc"}},
		{"key", "", []string{"authorization", ""}},
		{"header:x-team", "Search", []string{"x-team", "forged", "x-team", "Search"}},
		{"header:x-team", "", nil},
		{"claim:sub", "ann", []string{"authorization", token}},
		{"claim:sub", "ann", []string{":authority", "api.anthropic.com", "x-api-key", testKey, "authorization", token}},
		{"claim:sub", "", nil},
		{"claim:n", "7", []string{"authorization", token}},
		{"claim:none", "", []string{"authorization", token}},
		{"claim:org.id", "acme", []string{"authorization", token}},
		{"claim:org.other", "", []string{"authorization", token}},
		{"claim:https://x.example/team", "red", []string{"authorization", token}},
		{"claim:kubernetes.io.namespace", "ml", []string{"authorization", token}},
		{"principal", spiffe, nil},
		{"namespace", "search", nil},
		{"host", "[::1]", []string{":authority", "[::1]:8080"}},
	} {
		e, host := newEngine(t, `{"tenant":"`+tc.selector+`"}`, "")
		host.properties["uri_san_peer_certificate"] = spiffe
		equal(t, tc.selector, begin(e, tc.headers...).Tenant(), tc.want)
	}
}

func TestAWaypointNamesTheCaller(t *testing.T) {
	e, host := newEngine(t, `{"tenant":"namespace"}`, "")
	host.properties["io.istio.peer_principal"] = "spiffe://cluster.local/ns/search/sa/default"
	equal(t, "the tenant", begin(e).Tenant(), "search")
}

func TestTenantOverrideReachesLaterStages(t *testing.T) {
	e, host := newEngine(t, `{"tenant":"header:x-team"}`, `
tenant := "batch" if startswith(data.llmlimit.builtin.tenant, "job-")
priority := -1 if input.tenant == "batch"`)
	for range 2 {
		job, web := begin(e, "x-team", "job-7"), begin(e, "x-team", "web")
		equal(t, "priorities", []int{job.Admit().Priority, web.Admit().Priority}, []int{-1, 0})
		equal(t, "tenants", []string{job.Tenant(), web.Tenant()}, []string{"batch", "web"})
	}
	equal(t, "errors", host.errors, nil)
}

func TestMatch(t *testing.T) {
	e, _ := newEngine(t, `{"tenant":"header:x-team","limits":[
		{"name":"model","rpm":1,"match":{"model":"GPT-*"}}, {"name":"tenant","rpm":1,"match":{"tenant":["ml-*","Search"]}},
		{"name":"anonymous","rpm":1,"match":{"tenant":""}}, {"name":"key","rpm":1,"match":{"key":"`+Digest("abc")+`"}},
		{"name":"path","rpm":1,"match":{"path":"*/embeddings"}}, {"name":"provider","rpm":1,"match":{"provider":"groq"}}]}`, "")
	for want, pairs := range map[string][]string{
		"":          {"x-team", "web"},
		"anonymous": nil,
		"tenant":    {"x-team", "SEARCH"},
		"key":       {"x-team", "web", "authorization", "Bearer abc"},
		"path":      {"x-team", "web", ":path", "/v1/.//%45mbeddings/?a=b"},
		"provider":  {"x-team", "web", ":authority", "api.groq.com"},
	} {
		equal(t, fmt.Sprint(pairs), applying(begin(e, pairs...)), want)
	}
	for _, path := range []string{"/v1/embeddings;x", `/v1\embeddings`, "/v1/embeddings#x", "/%zz/v1/%65mbeddings"} {
		equal(t, path, applying(begin(e, "x-team", "web", ":path", path)), "path")
	}
	c := begin(e, "x-team", "web")
	equal(t, "reads the body", c.Admit().ReadsBody, true)
	c.Model = "gpt-5"
	equal(t, "by model", applying(c), "model")
	c.Model, c.Doubtful = "o3", true
	equal(t, "doubtful", applying(c), "model")
}

func TestGlobsAgreeWithRegexp(t *testing.T) {
	words := []string{""}
	for i := 0; len(words[i]) < 5; i++ {
		words = append(words, words[i]+"a", words[i]+"b", words[i]+"*")
	}
	for _, glob := range words {
		var p patterns
		p.add(glob)
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(glob, "*", ".*") + "$")
		for _, text := range words {
			if p.match(text) != oracle.MatchString(text) {
				t.Fatalf("%q against %q: got %v", glob, text, p.match(text))
			}
		}
	}
}

func TestOverridesAndShares(t *testing.T) {
	e, _ := newEngine(t, `{"tenant":"header:x-team","limits":[
		{"name":"a","per":"key","rpm":10,"tpm":20,"burst":{"rpm":2},"overrides":{
			"Search":{"tpm":80}, "blocked":{"rpm":0}, "`+Digest("abc")+`":{"burst":{"tpm":5}}}},
		{"name":"b","per":[],"rpm":1,"shares":{"search":4}}]}`, "")
	a, b := e.config.Limits[0], e.config.Limits[1]
	for want, pairs := range map[string][]string{
		"10/2 20/0, share 1": {"x-team", "web"},
		"10/2 80/0, share 4": {"x-team", "search"},
		"0/0 20/0, share 1":  {"x-team", "blocked"},
		"10/2 20/5, share 4": {"x-team", "search", "authorization", "Bearer abc"},
	} {
		c := begin(e, pairs...)
		m := a.FiguresFor(c).Meters
		equal(t, fmt.Sprint(pairs), fmt.Sprintf("%d/%d %d/%d, share %v", m[0].Amount, m[0].Burst, m[1].Amount, m[1].Burst, b.Share(c)), want)
		equal(t, "no shares", a.Share(c), 0)
	}
}

func TestCustomLimitsAddToThePlainOnes(t *testing.T) {
	e, host := newEngine(t, oneLimit(`"rpm":1`), `
limits contains {"name": "free", "tpm": "20k", "max_wait": "2s"} if input.claims.tier == "free"
limits contains {"name": "other", "rpm": 1, "Match": {"Provider": "groq"}}`)
	c := begin(e, "authorization", bearerJWT(`{"tier":"free"}`))
	equal(t, "free", applying(c), "a free")
	equal(t, "meters", c.Admit().Limits[1].FiguresFor(c).Meters, []Meter{{"tpm", UnitTokens, 20_000, 0, time.Minute}})
	equal(t, "no token", applying(begin(e)), "a")
	equal(t, "errors", host.errors, nil)
}

func TestAFailingPolicyFallsBack(t *testing.T) {
	const word = `input.request.headers["x-word"]`
	const anything = `json.unmarshal(input.request.headers["x-number"])` // passes the type checker
	for rules, want := range map[string]string{
		"priority := 1 if " + word + "\npriority := 2 if " + word:                        "eval_conflict_error",
		"priority := count([1 | some _ in r; some _ in r])\nr := numbers.range(1, 9000)": "eval_budget_error",
		"priority := " + anything:             "priority: expected a whole number",
		"deny := " + anything:                 "deny rule failed",
		"tenant := " + anything:               "tenant: expected a string",
		"provider := " + word:                 "provider: expected at most 63",
		"class := " + word:                    "class: expected one of",
		"retry := " + anything:                "retry: expected true or false",
		"wait_ms := 0 - " + anything:          "wait_ms: expected a number that is not negative",
		"status := floor(" + anything + ")":   "status: expected a status",
		`limits := [{"name": "b", "rmp": 1}]`: `did you mean "rpm"?`,
		`limits := [{"name": "A", "rpm": 1}]`: `already named "A"`,
	} {
		e, host := newEngine(t, oneLimit(`"rpm":1`), rules)
		for round := 1; round <= 2; round++ {
			c := begin(e, "x-word", "private word", "x-number", "1.5")
			v := c.Judge(refusal(429, throttleBody))
			equal(t, rules, []any{c.ProviderName(), c.Tenant(), applying(c), v.Class, v.Retry, v.Wait, v.Status},
				[]any{"openai", Digest(testKey), "a", ClassThrottle, true, 644 * time.Millisecond, 0})
			if len(host.errors) < round {
				t.Fatalf("%s: %d errors in %d calls", rules, len(host.errors), round)
			}
		}
		got := host.errors[0].Error()
		if !strings.Contains(got, want) || !regexp.MustCompile(`custom.rego:[23]:`).MatchString(got) || strings.Contains(got, "private") {
			t.Errorf("%s:\n got %s\nwant %s, with its line and no input", rules, got, want)
		}
	}
}

func TestEveryPlainLimitAppliesWhenNoPolicyAnswers(t *testing.T) {
	e, host := newEngine(t, oneLimit(`"rpm":1,"match":{"provider":"groq"}`), "")
	c := begin(e)
	e.budget.MaxSteps = 1
	equal(t, "limits", applying(c), "a")
	equal(t, "upstream", c.Judge(refusal(429, quotaBody)).Class, ClassNone)
	equal(t, "local", c.Judge(&Response{Local: &Local{ClassThrottle, "a", time.Second}}),
		Verdict{Class: ClassThrottle, Reason: "a", Retry: true, Wait: time.Second})
	equal(t, "errors", len(host.errors), 3)
}

func TestLoadErrors(t *testing.T) {
	damaged := slices.Clone(builtinPlan)
	damaged[len(damaged)/2]++
	for _, tc := range []struct {
		config string
		plan   []byte
		want   string
	}{
		{`{"provider":"antropic"}`, nil, `provider: the policy knows no provider "antropic"; did you mean "anthropic"?`},
		{`{"hosts":{"a":"nobody"}}`, builtinPlan, `hosts.a: the policy knows no provider`},
		{oneLimit(`"rpm":1,"match":{"provider":["open*","bedrok"]}`), nil, `limits[0].match.provider[1]: the policy knows no provider`},
		{oneLimit(`"rpm":1,"overrides":{"search":{"rpm":2}}`), nil, `tenants are keys here`},
		{"", damaged, "policy: "},
		{"", builtinPlan[:100], "policy: "},
	} {
		c := mustParse(t, tc.config)
		c.Plan = tc.plan
		if _, err := NewEngine(c, nil); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s:\n got %v\nwant %s", tc.config, err, tc.want)
		}
	}
}

func TestInputHoldsNoCredential(t *testing.T) {
	e, _ := newEngine(t, "", "")
	c := begin(e, ":path", "/v1/chat/completions?key=query-secret", ":authority", "me:userinfo-secret@api.openai.com",
		"x-api-key", "second-secret", "cookie", "id=cookie-secret", "referer", "https://a.example/?key=referer-secret",
		"x-envoy-original-path", "/?key=query-secret", "x-empty", "", "x-twice", "a", "x-twice", "b")
	r := refusal(401, `{"error":{"code":"query-secret","message":"Bad key `+strings.ReplaceAll(testKey, "/", `\/`)+` or second-secret"}}`,
		"x-echo", "got "+testKey, "set-cookie", "id=cookie-secret")
	for stage := range NumStages {
		if input := c.Explain(stage, r).Input.String(); strings.Contains(strings.ToLower(input), "secret") {
			t.Errorf("%v sees %s", stage, input)
		}
	}
	input := c.Explain(StageJudge, r).Input
	request, response := input.Get("request"), input.Get("response")
	equal(t, "error", response.Get("error").String(),
		`{"code": "[redacted]", "message": "Bad key [redacted] or [redacted]", "words": "bad key [redacted] or [redacted]"}`)
	equal(t, "credentials", request.Get("credentials").Get("query").String(), "true")
	equal(t, "headers", request.Get("headers").Get("x-empty").String()+request.Get("headers").Get("x-twice").String(), `"""a,b"`)
}

func TestOverridesAndHash(t *testing.T) {
	plain, _ := newEngine(t, `{"shadow":true,"role":"holder"}`, "")
	same, _ := newEngine(t, `{"role":"reader","Shadow":"yes"}`, "")
	other, _ := newEngine(t, `{"shadow":false}`, "")
	custom, _ := newEngine(t, `{"shadow":true}`, "status := 503 if input.response.replaceable\nlimits contains {} if false")
	equal(t, "overrides", []bool{plain.Overrides("status"), custom.Overrides("status"), custom.Overrides("limits"), custom.Overrides("retry")},
		[]bool{false, true, true, false})
	one, _ := newEngine(t, oneLimit(`"rpm":1,"overrides":{"`+Digest("a")+`":{"rpm":2}}`), "")
	two, _ := newEngine(t, oneLimit(`"rpm":1,"overrides":{"`+Digest("a")+`":{"rpm":3}}`), "")
	equal(t, "overrides change the hash", one.PolicyHash() != two.PolicyHash(), true)
	hash := plain.PolicyHash()
	equal(t, "equal hashes", []bool{same.PolicyHash() == hash, other.PolicyHash() == hash, custom.PolicyHash() == hash}, []bool{true, false, false})
}

func TestExplainNamesTheRule(t *testing.T) {
	e, _ := newEngine(t, "", `retry := false if input.client.attempt == 0`)
	x := begin(e).Explain(StageJudge, refusal(429, throttleBody))
	equal(t, "retry", x.Answer.Get("retry").String(), "false")
	for _, step := range x.Steps {
		if step.Rule == "data.llmlimit.custom.retry" && step.File == "custom.rego" && step.Line == 2 {
			return
		}
	}
	t.Errorf("no step of %v is the override", x.Steps)
}

type schema struct{ Properties map[string]schema }

func TestInputFollowsItsSchema(t *testing.T) {
	text, err := rego.Files.ReadFile("schema/input.json")
	if err != nil {
		t.Fatal(err)
	}
	var root schema
	if err := json.Unmarshal(text, &root); err != nil {
		t.Fatal(err)
	}
	var compare func(path string, f *field, s schema)
	compare = func(path string, f *field, s schema) {
		equal(t, path, slices.Sorted(maps.Keys(f.members)), slices.Sorted(maps.Keys(s.Properties)))
		for name, member := range f.members {
			compare(path+"."+name, member, s.Properties[name])
		}
	}
	compare("input", inputTree(), root)
}
