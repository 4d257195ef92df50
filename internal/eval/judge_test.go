package eval_test

import (
	"os"
	"testing"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// These benchmarks need no OPA, so they also run on V8:
//
//	GOOS=js GOARCH=wasm go test -exec "$(go env GOROOT)/lib/wasm/go_js_wasm_exec" -bench . ./internal/eval

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	file, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func load(t testing.TB, file []byte) *eval.Program {
	t.Helper()
	plan, err := eval.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return plan.Bind("config", eval.Object(nil))
}

func BenchmarkLoad(b *testing.B) {
	file := readFile(b, "../../policy/builtin.plan")
	b.ReportAllocs()
	for b.Loop() {
		load(b, file)
	}
}

// BenchmarkJudge runs the built-in judge stage on refusals that it has seen before,
// and, with a new Program each time, on ones that it has not.
func BenchmarkJudge(b *testing.B) {
	plan, err := eval.Load(readFile(b, "../../policy/builtin.plan"))
	if err != nil {
		b.Fatal(err)
	}
	for class, input := range parse(b, string(readFile(b, "testdata/refusals.json"))).Members() {
		name, _ := class.Text()
		judge := func(b *testing.B, p *eval.Program) {
			result, err := p.Eval("llmlimit/stage/judge", input, eval.Options{})
			if err != nil || !eval.Equal(result.Value.Get("class"), class) {
				b.Fatal(result.Value, err)
			}
		}
		b.Run(name, func(b *testing.B) {
			p := plan.Bind("config", eval.Object(nil))
			b.ReportAllocs()
			for b.Loop() {
				judge(b, p)
			}
		})
		b.Run(name+"-first", func(b *testing.B) {
			for b.Loop() {
				judge(b, plan.Bind("config", eval.Object(nil)))
			}
		})
	}
}
