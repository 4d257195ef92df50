package compile

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/llmlimit/llmlimit/internal/eval"
	source "github.com/llmlimit/llmlimit/rego"
)

// BenchmarkJudge runs the built-in judge stage here and as OPA's prepared query. Each
// is given an input that is already parsed, and they must agree.
func BenchmarkJudge(b *testing.B) {
	out := mustCompile(b, nil)
	options := []func(*rego.Rego){
		rego.Query("data.llmlimit.stage.judge"),
		rego.Store(inmem.NewFromObjectWithOpts(map[string]any{"config": map[string]any{}}, inmem.OptReturnASTValuesOnRead(true))),
	}
	for _, module := range out.Modules {
		options = append(options, rego.ParsedModule(module))
	}
	query, err := rego.New(options...).PrepareForEval(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	var refusals map[string]json.RawMessage
	if text, err := os.ReadFile("../eval/testdata/refusals.json"); err != nil || json.Unmarshal(text, &refusals) != nil {
		b.Fatal("cannot read the refusals: ", err)
	}
	p := load(b, out.Plan).Bind("config", eval.Object(nil))
	for _, name := range slices.Sorted(maps.Keys(refusals)) {
		ours, theirs := parse(b, string(refusals[name])), rego.EvalParsedInput(ast.MustParseTerm(string(refusals[name])).Value)
		got, err := p.Eval("llmlimit/stage/judge", ours, eval.Options{})
		want, wantErr := query.Eval(b.Context(), theirs)
		if err != nil || len(want) != 1 || !eval.Equal(got.Value, fromOPA(ast.MustInterfaceToValue(want[0].Expressions[0].Value))) {
			b.Fatalf("got %v, %v; want %v, %v", got.Value, err, want, wantErr)
		}
		b.Run(name+"/eval", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Eval("llmlimit/stage/judge", ours, eval.Options{}); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/opa", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := query.Eval(b.Context(), theirs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// The built-in policy's own tests lean on `with`, and must come out as in OPA.
func TestBuiltInPolicysTestsAgreeWithOPA(t *testing.T) {
	out := mustCompile(t, nil)
	names, err := fs.Glob(source.Files, "*_test.rego")
	if err != nil {
		t.Fatal(err)
	}
	var tests []string
	for _, name := range names {
		if err := out.readModule(source.Files, name, name); err != nil {
			t.Fatal(err)
		}
		for _, rule := range out.Modules[name].Rules {
			if ref := rule.Ref().GroundPrefix().String(); strings.Contains(ref, ".test_") {
				tests = append(tests, fmt.Sprintf("%q: [v | v := %s]", ref, ref))
			}
		}
	}
	out.Modules["p.rego"] = mustParse(t, "package p\nx := {"+strings.Join(tests, ",")+"}")
	ours, theirs := newCompiler(), ast.NewCompiler()
	theirs.Compile(out.Modules)
	ours.Compile(out.Modules)
	if ours.Failed() {
		t.Fatal(ours.Errors)
	}
	file, err := compileQuery(ours, "x = data.p.x", nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := evalX(load(t, file).Bind("config", eval.Value{}), parse(t, "{}"), eval.Options{MaxSteps: 1 << 26, MaxBytes: 1 << 26})
	want, wantErr := interpret(t, "{}", rego.Compiler(theirs))
	if err != nil || wantErr != nil || got.Len() == 0 || got.String() != want {
		t.Errorf("got %v, %v\nwant %v, %v", got, err, want, wantErr)
	}
}
