package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	opa "github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/policy/compile"
)

const differentialConfig = `{"tenant":"header:x-team","hosts":{"*.internal":"anthropic"},"limits":[
	{"name":"all","rpm":1}, {"name":"claude","tpm":1,"count":"provider","match":{"provider":["bedrock","anthropic"],"model":"*claude*"}},
	{"name":"batch","rpm":1,"match":{"headers":{"x-workload":"night*"}}}, {"name":"routed","rpm":1,"match":{"route":"llm","host":"*.com"}},
	{"name":"others","rpm":1,"match":{"provider":"openai","model":"!*claude*","endpoint":"chat","headers":{"x-workload":"!night*"}}}]}`

func TestAgainstOPA(t *testing.T) {
	t.Run("built-in", func(t *testing.T) { compareWithOPA(t, nil, differentialConfig, 600) })
	for name, rules := range map[string]string{
		"time": `
			night if time.clock(time.now_ns())[0] < 12
			retry := false if { input.request.headers["x-workload"] == "nightly"; night }
			tenant := "night-shift" if { input.client.attempt > 0; night }
			priority := -1 if input.tenant == "night-shift"`,
		"computed names": `
			chosen := input.request.headers[lower(input.request.headers["x-which"])]
			priority := count(chosen)
			provider := "groq" if chosen == "nightly"
			wait_ms := count(input.response.headers[concat("-", ["retry", input.request.headers["x-team"]])])
			limits contains {"name": "chosen", "rpm": 5, "per": ["header:x-team"]} if chosen in {"", "after", "x-team", "X-Workload"}`,
		"whole objects": `
			deny := concat(",", [name | some name, value in input.request.headers; value == ""])
			priority := count(object.get(input, "claims", {})) + count(input.request.credentials)
			wait_ms := count(json.marshal(input.response))`,
	} {
		t.Run(name, func(t *testing.T) { compareWithOPA(t, customFiles(rules), differentialConfig, 200) })
	}
	examples, err := filepath.Glob("../examples/*")
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range examples {
		if policy, config := examplePolicy(dir), exampleConfig(t, dir); policy != nil || config != "" {
			t.Run(filepath.Base(dir), func(t *testing.T) { compareWithOPA(t, policy, cmp.Or(config, differentialConfig), 150) })
		}
	}
}

// examplePolicy returns the directory of an example that holds Rego, or nil.
func examplePolicy(dir string) fs.FS {
	for _, pattern := range []string{"*.rego", "*/*.rego"} {
		if files, _ := filepath.Glob(filepath.Join(dir, pattern)); files != nil {
			return os.DirFS(filepath.Dir(files[0]))
		}
	}
	return nil
}

// exampleConfig returns the first YAML file of an example that is a configuration, or "".
func exampleConfig(t *testing.T, dir string) string {
	files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	for _, name := range files {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		var document map[string]any
		if yaml.Unmarshal(text, &document) != nil {
			continue
		}
		config, _ := json.Marshal(document)
		if _, err := ParseConfig(config); err == nil {
			return string(config)
		}
	}
	return ""
}

// oracle evaluates the stages with OPA's own evaluator, and with no cache.
type oracle struct {
	t       *testing.T
	host    *testHost
	queries [NumStages]opa.PreparedEvalQuery
}

func newOracle(t *testing.T, policy *compile.Output, config *Config, host *testHost) *oracle {
	compiler := ast.NewCompiler()
	compiler.Compile(policy.Modules)
	if compiler.Failed() {
		t.Fatal(compiler.Errors)
	}
	data := maps.Clone(policy.Data)
	data["config"] = json.RawMessage(eval.ToJSON(toValue(config.regoData())))
	text, err := json.Marshal(data)
	if err != nil {
		t.Fatal(err)
	}
	store := inmem.NewFromReader(bytes.NewReader(text))
	o := &oracle{t: t, host: host}
	for stage := range NumStages {
		query := "data." + strings.ReplaceAll(stage.Entry(), "/", ".")
		if o.queries[stage], err = opa.New(opa.Compiler(compiler), opa.Store(store), opa.Query(query)).PrepareForEval(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return o
}

// ask returns OPA's answer for the stage's whole input, and checks our evaluator's against it.
func (o *oracle) ask(c *Call, stage Stage, r *Response) decoder {
	ours := c.Explain(stage, r)
	input := ast.MustParseTerm(string(eval.ToJSON(ours.Input))).Value
	results, err := o.queries[stage].Eval(o.t.Context(), opa.EvalParsedInput(input), opa.EvalTime(o.host.now))
	if err != nil || ours.Err != nil {
		o.t.Fatalf("%v of %v:\n OPA: %v\nours: %v", stage, input, err, ours.Err)
	}
	var answer eval.Value
	if len(results) > 0 {
		text, _ := json.Marshal(results[0].Expressions[0].Value)
		answer, _ = eval.FromJSON(text)
	}
	o.compare(c, stage, string(eval.ToJSON(ours.Answer)), string(eval.ToJSON(answer)))
	return newDecoder(c.engine, answer, false)
}

func (o *oracle) compare(c *Call, stage Stage, ours, theirs any) {
	if !reflect.DeepEqual(ours, theirs) {
		o.t.Fatalf("%v of %v, model %q:\nours: %+v\n OPA: %+v", stage, c.Headers, c.Model, ours, theirs)
	}
}

// check compares each decision that the filter would get with OPA's.
func (o *oracle) check(e *Engine, x exchange) {
	c := new(Call)
	provider := e.Begin(c, x.request())
	o.compare(c, StageIdentify, provider, decodeProvider(o.ask(c, StageIdentify, nil)))
	if provider == nil {
		return
	}
	c.Model, c.Doubtful, c.Stream = x.model, x.model == "", x.stream
	o.compare(c, StageClient, c.Client(), decodeClient(o.ask(c, StageClient, nil)))

	tenant := decodeTenant(o.ask(c, StageTenant, nil))
	o.compare(c, StageTenant, c.Tenant(), tenant.get(c, (*Call).configuredTenant))

	// OPA cannot say what was read, and does not narrow the list by caller.
	admissions := []Admission{*c.Admit(), decodeAdmission(o.ask(c, StageAdmit, nil)).Admission}
	for i := range admissions {
		a := &admissions[i]
		a.ReadsBody, a.ReadsOptions, a.Limits = false, false, slices.DeleteFunc(append([]*Limit{}, a.Limits...), func(l *Limit) bool { return !l.Applies(c) })
	}
	if c.Doubtful && admissions[0].Deny == UnreadableModel && admissions[1].Deny == "" { // which is not Rego's decision
		admissions[0].Deny = ""
	}
	o.compare(c, StageAdmit, admissions[0], admissions[1])

	r := x.response(provider, o.host.now)
	o.compare(c, StageJudge, c.Judge(r), decodeVerdict(o.ask(c, StageJudge, r)))
}

func compareWithOPA(t *testing.T, dir fs.FS, configText string, rounds int) {
	policy, err := compile.Policy(dir)
	if err != nil {
		t.Fatal(err)
	}
	config, host := mustParse(t, configText), &testHost{properties: map[string]string{}, now: time.Unix(1_800_000_000, 0)}
	if dir != nil {
		config.Plan = policy.Plan
	}
	e, err := NewEngine(config, host)
	if err != nil {
		t.Fatal(err)
	}
	o, g := newOracle(t, policy, config, host), newGenerator(t, policy, rand.New(rand.NewPCG(5, uint64(len(t.Name())))))
	for range rounds {
		x := g.next()
		host.now, host.properties["route_name"] = host.now.Add(5*time.Hour), x.route
		o.check(e, x)
	}
	// Each round asks for up to five decisions. A run that never hit the cache would prove nothing of it.
	summary := fmt.Sprintf("%d rounds, %d evaluations", rounds, e.Evaluations())
	if e.Evaluations() > uint64(3*rounds) || host.errors != nil {
		t.Errorf("%s, errors %v", summary, host.errors)
	}
	t.Log(summary)
}
