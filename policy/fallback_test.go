package policy

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/policy/compile"
)

// faultyEngines runs testdata/faulty as it compiles now, and as release 0.1 compiled it.
func faultyEngines(t *testing.T, test func(*testing.T, *Engine, *testHost)) {
	stored, err := os.ReadFile("testdata/faulty-0.1.json")
	if err != nil {
		t.Fatal(err)
	}
	out, err := compile.Policy(os.DirFS("testdata/faulty"))
	if err != nil {
		t.Fatal(err)
	}
	for name, plan := range map[string][]byte{"now": out.Plan, "0.1": mustParse(t, string(stored)).Plan} {
		t.Run(name, func(t *testing.T) {
			c, host := mustParse(t, oneLimit(`"rpm":1`)), &testHost{}
			c.Plan = plan
			e, err := NewEngine(c, host)
			if err != nil {
				t.Fatal(err)
			}
			test(t, e, host)
		})
	}
}

func either[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func TestOverridesFailApartInEveryCombination(t *testing.T) {
	names := []string{"deny", "limits", "priority", "class", "retry", "wait_ms", "status"}
	faultyEngines(t, func(t *testing.T, e *Engine, host *testHost) {
		for round := range 2 << len(names) { // the second half comes from the cache
			broken := map[string]bool{}
			for i, name := range names {
				if round>>i&1 == 1 {
					broken[name] = true
				}
			}
			host.errors = nil
			c := begin(e, "x-break", fmt.Sprint(broken))
			a, v := c.Admit(), c.Judge(refusal(429, throttleBody))
			equal(t, fmt.Sprint(broken),
				[]any{a.Deny != "", applying(c), a.Priority, v.Class, v.Retry, v.Wait, v.Status},
				[]any{
					broken["deny"] || broken["limits"], either(broken["limits"], "a", "a extra"), either(broken["priority"], 0, 3),
					either(broken["class"], ClassThrottle, ClassOverload), broken["retry"],
					either(broken["wait_ms"], 644*time.Millisecond, 7*time.Second), either(broken["status"], 0, 503),
				})
			for _, name := range names {
				named := "policy's " + name + " rule failed"
				equal(t, fmt.Sprint(broken, " reports ", name), strings.Contains(fmt.Sprint(host.errors), named), broken[name])
				equal(t, fmt.Sprint(broken, " tells the caller of ", name), strings.Contains(a.Deny, named), broken[name] && IsAccessRule(name))
			}
		}
	})
}

func TestARefusalNamesThePolicysError(t *testing.T) {
	faultyEngines(t, func(t *testing.T, e *Engine, _ *testHost) {
		for broken, want := range map[string]string{
			"deny":   "custom.rego:12: eval_conflict_error",
			"steps":  "custom.rego:6: eval_budget_error",
			"limits": `did you mean "rpm"?`,
		} {
			if got := begin(e, "x-break", broken).Admit().Deny; !strings.Contains(got, want) {
				t.Errorf("%s: got %q, want %q in it", broken, got, want)
			}
		}
		equal(t, "a denial outlasts another fault", begin(e, "x-break", "priority limits", "x-workload", "batch").Admit().Deny, "No batches.")
	})
}

func TestAnAccessRuleThatRestsOnAFailedOverrideRefuses(t *testing.T) {
	const conflict, wrongType = "priority := n if some n in [6, count(input.request.host)]\n", "priority := input.request.host\n"
	for rules, refused := range map[string]bool{
		conflict + "deny if priority > 5":                                          true,
		conflict + "deny if data.llmlimit.priority > 5":                            true,
		conflict + `limits contains {"name": "b", "rpm": 1} if priority > 5`:       true,
		wrongType + `deny if priority == "api.openai.com"`:                         true,
		wrongType + `deny if priority == "other"`:                                  false,
		conflict + `deny contains "no" if input.route == "x"`:                      false,
		conflict + `limits.b := {"name": "b", "rpm": 1}`:                           false,
		`limits.b := {"name": "b", "rpm": n} if some n in [1, count(input.key)]`:   true,
		"deny := n if some n in [false, count(input.request.host) > 0]":            true,
		"deny if count(numbers.range(1, 900000 + count(input.request.host))) == 0": true,
	} {
		e, host := newEngine(t, "", rules)
		if a := begin(e).Admit(); (a.Deny != "") != refused || len(host.errors) != 1 {
			t.Errorf("%s: the denial is %q, with errors %v", rules, a.Deny, host.errors)
		}
	}
}

func TestAFaultOutsideTheOverridesDoesNotLiftADenial(t *testing.T) {
	files := customFiles(`deny contains "no" if input.request.headers["x-workload"]`)
	files["acme.rego"] = customFiles("")["custom.rego"]
	files["acme.rego"].Data = []byte("package llmlimit.tables\n" +
		`providers contains {"name": "acme", "hosts": ["acme.example"], "counting": {"output": "four"}}`)
	out, err := compile.Policy(files)
	if err != nil {
		t.Fatal(err)
	}
	c, host := mustParse(t, ""), &testHost{}
	c.Plan = out.Plan
	e, err := NewEngine(c, host)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "denied", begin(e, ":authority", "acme.example", "x-workload", "batch").Admit().Deny != "", true)
	equal(t, "not denied", begin(e, ":authority", "acme.example").Admit().Deny, "")
	equal(t, "errors", len(host.errors), 2)
}

func TestARuleThatFailsWithoutTheModelWaitsForIt(t *testing.T) {
	e, _ := newEngine(t, "", "deny := \"a\" if not input.request.model\ndeny := \"b\" if not input.request.model")
	c := begin(e)
	equal(t, "reads the body", c.Admit().ReadsBody, true)
	c.Model = "gpt-5"
	equal(t, "with the model", c.Admit().Deny, "")
}

func TestADoubtfulModelCannotPassAnAccessRule(t *testing.T) {
	for rules, want := range map[string]string{
		`deny if input.request.model == "dear"`:                                       UnreadableModel,
		`limits contains {"name": "b", "rpm": 1} if input.request.model == "dear"`:    UnreadableModel,
		`deny := "Not that." if input.request.model == "cheap"`:                       "Not that.",
		`deny if { input.request.model == "dear"; input.request.headers["x-batch"] }`: UnreadableModel,
		`deny if { input.request.headers["x-batch"]; input.request.model == "dear" }`: "",
		`deny if { not input.request.model_doubtful; input.request.model == "dear" }`: "",
		`limits contains {"name": "b", "rpm": 1, "match": {"model": "dear"}}`:         "",
		`priority := 1 if input.request.model == "dear"`:                              "",
	} {
		e, host := newEngine(t, "", rules)
		for range 2 {
			c := begin(e)
			c.Model = "cheap"
			if c.Admit().Deny == UnreadableModel {
				t.Errorf("%s: a plain model is denied", rules)
			}
			c.Doubtful = true
			equal(t, rules, c.Admit().Deny, want)
			upload := begin(e, ":path", "/v1/some/upload")
			upload.Doubtful = true
			equal(t, rules+" on an upload", upload.Admit().Deny, "")
		}
		equal(t, "errors", host.errors, nil)
	}
}

func TestPatternsThatCanNeverFit(t *testing.T) {
	for match, want := range map[string]string{
		`"model":["gpt-5*","!gpt-*"]`:   `match.model[0]: "gpt-5*" can never fit: an exclusion in the same list`,
		`"model":["gpt-*","!gpt-5*"]`:   "",
		`"model":["gpt-*","not o3"]`:    `match.model[1]: "not o3" can never fit: to exclude, start`,
		`"model":"gpt-[0-9]*"`:          "only special character",
		`"model":"!gpt-%"`:              "only special character",
		`"model":"!!o3"`:                "a second has no meaning",
		`"tenant":"!*"`:                 "excludes every call",
		`"route":"\\!internal"`:         "only a header's value",
		`"provider":"!opnai"`:           `did you mean "openai"`,
		`"provider":"opnai"`:            `did you mean "openai"`,
		`"headers":{"x-env":"!*"}`:      "",
		`"path":"/v1/threads/{id}"`:     "only special character",
		`"model":["*[1m]","~a/b","@c"]`: "",
		`"headers":{"x-a":"not now!"}`:  "",
	} {
		// The module still loads these, as earlier releases printed them.
		e, _ := newEngine(t, `{"tenant":"header:x-team","limits":[{"name":"a","rpm":1,"match":{`+match+`}}]}`, "priority := 1")
		if err := e.FutilePattern(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", match, err, want)
		}
	}
}
