package rego_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/format"
	"github.com/open-policy-agent/opa/v1/tester"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
	"github.com/llmlimit/llmlimit/rego"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// TestRego is `opa test rego/`.
func TestRego(t *testing.T) {
	modules, store, err := tester.Load([]string{"."}, nil)
	if err != nil {
		t.Fatal(err)
	}
	// OPA's 5 s is wall time, which a loaded machine can use up.
	runner := tester.NewRunner().SetStore(store).SetModules(modules).SetTimeout(time.Minute)
	ran := 0
	for result := range must(runner.RunTests(t.Context(), nil))(t) {
		t.Log(result.Name, result.Duration)
		ran++
		if !result.Pass() {
			t.Errorf("%v %v", result, result.Error)
		}
	}
	if ran == 0 {
		t.Fatal("no Rego test ran")
	}
}

// TestFormat is `opa fmt --fail rego/`.
func TestFormat(t *testing.T) {
	for _, name := range must(fs.Glob(rego.Files, "*.rego"))(t) {
		source := must(rego.Files.ReadFile(name))(t)
		if !bytes.Equal(source, must(format.Source(name, source))(t)) {
			t.Errorf("%s needs opa fmt", name)
		}
	}
}

// TestSchema is `opa check --strict --schema rego/schema/input.json rego/`.
func TestSchema(t *testing.T) {
	var schema any
	if err := json.Unmarshal(must(os.ReadFile("schema/input.json"))(t), &schema); err != nil {
		t.Fatal(err)
	}
	check := func(extra string) ast.Errors {
		modules, _, err := tester.Load([]string{"."}, nil)
		if err != nil {
			t.Fatal(err)
		}
		modules["extra.rego"] = ast.MustParseModule("package llmlimit.custom\n" + extra)
		schemas := ast.NewSchemaSet()
		schemas.Put(ast.SchemaRootRef, schema)
		compiler := ast.NewCompiler().WithSchemas(schemas).WithStrict(true)
		compiler.Compile(modules)
		return compiler.Errors
	}
	if errs := check(`deny if input.request.headers["x-any"]`); len(errs) > 0 {
		t.Error(errs)
	}
	if errs := check(`deny if input.request.modle`); len(errs) == 0 {
		t.Error("the schema let a misspelt field through")
	}
}

// exampleUnder returns the first Rego after a heading of docs/providers.md.
func exampleUnder(t *testing.T, heading string) string {
	_, section, _ := strings.Cut(string(must(os.ReadFile(providersPage))(t)), heading)
	_, example, _ := strings.Cut(section, "```rego\n")
	example, _, _ = strings.Cut(example, "```")
	return example
}

func engineWith(t *testing.T, source string) (*policy.Engine, error) {
	config := must(policy.ParseConfig(nil))(t)
	config.Plan = must(compile.Policy(fstest.MapFS{"mine.rego": {Data: []byte(source)}}))(t).Plan
	return policy.NewEngine(config, environment{t})
}

// TestAddedProvider compiles the example in docs/providers.md.
func TestAddedProvider(t *testing.T) {
	engine := must(engineWith(t, exampleUnder(t, "## Adding a provider")))(t)

	provider, verdict := judge(t, engine, refusal{
		Host: "api.acme.example", Path: "/v1/chat/completions", Status: 429,
		Headers: map[string]string{"acme-calls-remaining": "0", "acme-calls-reset": "3s"},
		Body:    `{"error":{"code":"E42","message":"No."}}`,
	})
	if provider != "acme" || verdict.Class != policy.ClassAcceleration || verdict.Wait.Seconds() != 3 {
		t.Errorf("got %s and %+v", provider, verdict)
	}
	var call policy.Call
	if got := engine.Begin(&call, post("api.openai.com", "/v1/responses")); got == nil || got.Name != "openai" {
		t.Errorf("the added row displaced a built-in one: %+v", got)
	}
}

// TestOtherTrafficReadsLittle guards the cache: each input read multiplies its entries.
func TestOtherTrafficReadsLittle(t *testing.T) {
	engine := builtinEngine(t)
	var call policy.Call
	begin := func(path, agent string) {
		headers := append(post("shop.example", path), wire.Headers{{"user-agent", agent}, {"api-key", agent}}...)
		if got := engine.Begin(&call, headers); got != nil {
			t.Fatalf("%s was taken for %s", path, got.Name)
		}
	}
	begin("/cart", "curl/8.9.1")
	before := engine.Evaluations()
	begin("/orders/7", "OpenAI/Python 3.77.0")
	if engine.Evaluations() != before {
		t.Error("the policy read more than the host and the endpoint")
	}
}
