package compile

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/llmlimit/llmlimit/internal/eval"
)

var policies = flag.Int("policies", 300, "how many random policies to compare with OPA")

// author writes random Rego. In a form, T is a term, C a collection, E an expression,
// B a body, N a new variable, K a key, and R and F an earlier rule and function.
type author struct {
	*rand.Rand
	rules, funcs, bound []string
	names               int
}

var (
	leafForms       = []string{"1", "2", `"a"`, `"b"`, "true", "false", "null", "input.n", "input.s", "input.flag", "input.list", "data.q.k"}
	termForms       = []string{"[T, T]", "{T, T}", `{"a": T, "b": T}`, "C[K]", "C", "R", "R", "F(T)", "count(C)", "(T == T)", "(T in C)"}
	collectionForms = []string{
		"input.list", "input.map", "input.map.a", "data.q", "data.q.map", "R", "[T, T]", "{T}", "data.r",
		"[T | B]", "{T | B}", `{"a": T | B}`,
	}
	expressionForms = []string{
		"T", "T == T", "T != T", "T < T", "T = T", "not T", "not T == T", "not F(T)", "N := T", "N := T", "[N, N] := C", "[N, T] = C",
		`{"a": N, "b": N} := C`, "some N in C", "some N in C", "some N, N in C", "N := C[N]", "C[_] == T", "every N in C { B }",
		"every N, N in C { B }", "N := data.r[K]", "not data.r[K]", "N := data.q[K][K]", "N := data[K][K]", "N := data.r[N]", "N := R W", "not R W", "R W W",
		"not { B }", "N := F(T) W", "N := C[_] W",
	}
	withForms = []string{"with input.n as T", "with input as T", "with input.map.a as T", "with data.q.k as T", "with data.r.a as T", "with count as 1"}
	ruleForms = []string{
		"@ := T", "@ := T if { B }", "@ if { B }\n@ if { B }", "default @ := 2\n@ := T if { B }", "@ := T if { B } else := T if { B } else := T",
		"@ := 1 if { B }\n@ := T if { B } else := 1", "@ contains T if { B }\n@ contains T", "@[K] := T if { B }", "@.a := T\n@.b := T if { B }",
		"@[input.s].a contains T if { B }", "@[input.t][K] := T if { B }\n@.c.c := 1", "@[0] contains T if { B }\n@[1].a := T if { B }",
	}
	funcForms = []string{"@(A) := T if { B }", "@(A) := T if { B } else := T", "@(1) := T\n@([A]) := T", "default @(_) := 1\n@(A) := T if { B }"}
)

func (a *author) pick(from []string) string { return from[a.IntN(len(from))] }

func (a *author) fresh() string {
	a.names++
	return fmt.Sprint("v", a.names)
}

// expand fills a form. Bodies go first, so that a head can use their variables.
func (a *author) expand(form string, depth int) string {
	var declared []string
	parts := strings.Split(form, "")
	for _, letters := range []string{"A", "N", "B", "TCKRFW"} {
		for i, part := range parts {
			switch {
			case len(part) != 1 || !strings.Contains(letters, part):
			case part == "A" || part == "N" && strings.HasPrefix(form, "every"):
				parts[i] = a.fresh()
				a.bound = append(a.bound, parts[i])
			case part == "N":
				parts[i] = a.fresh()
				declared = append(declared, parts[i])
			default:
				parts[i] = a.part(part, depth+1)
			}
		}
	}
	a.bound = append(a.bound, declared...)
	return strings.Join(parts, "")
}

// scoped expands a form whose variables end with it.
func (a *author) scoped(form string, depth int) string {
	defer func(outer int) { a.bound = a.bound[:outer] }(len(a.bound))
	return a.expand(form, depth)
}

func (a *author) part(letter string, depth int) string {
	switch leaf := depth > 1+a.IntN(4); {
	case letter == "B":
		var body []string
		for range 1 + a.IntN(max(1, 4-depth)) {
			if form := a.pick(expressionForms); strings.HasSuffix(form, "}") {
				body = append(body, strings.Replace(a.scoped(strings.Replace(form, "C", "#", 1), depth), "#", a.part("C", depth+1), 1))
			} else {
				body = append(body, a.expand(form, depth))
			}
		}
		return strings.Join(body, "; ")
	case letter == "W":
		return a.expand(a.pick(withForms), depth+2)
	case letter == "R":
		return a.pick(a.rules)
	case letter == "F":
		return a.pick(a.funcs)
	case letter == "C" && leaf:
		return a.expand(a.pick(collectionForms[:6]), depth)
	case letter == "C":
		return a.scoped(a.pick(collectionForms), depth)
	case len(a.bound) > 0 && a.IntN(2) == 0:
		return a.pick(a.bound)
	case letter == "K":
		return a.pick([]string{"0", `"a"`, `"b"`, "input.s", "input.t"})
	case leaf:
		return a.pick(leafForms)
	}
	return a.expand(a.pick(termForms), depth)
}

// module adds rules one at a time, and keeps those that OPA accepts.
func (a *author) module(library *ast.Module) string {
	a.rules, a.funcs = []string{"r0"}, []string{"f0"}
	text := "package p\n" + a.pick([]string{"", "import future.keywords.not\n"}) + "r0 := input.list\nf0(v) := v if v != 2\n"
	for i := 1; i <= 6; i++ {
		name, forms, list := fmt.Sprint("r", i), ruleForms, &a.rules
		if a.IntN(4) == 0 {
			name, forms, list = fmt.Sprint("f", i), funcForms, &a.funcs
		}
		longer := text
		for line := range strings.SplitSeq(a.pick(forms), "\n") {
			longer += strings.ReplaceAll(a.scoped(line, 0), "@", name) + "\n"
		}
		if module, err := ast.ParseModule("p.rego", longer); err == nil {
			c := newCompiler()
			c.Compile(map[string]*ast.Module{"p.rego": module, "r.rego": library})
			if !c.Failed() {
				text, *list = longer, append(*list, name)
			}
		}
	}
	return text + "x := " + a.rules[len(a.rules)-1]
}

// TestRandomPoliciesAgreeWithOPA compares seeded random policies with OPA's interpreter.
func TestRandomPoliciesAgreeWithOPA(t *testing.T) {
	library := ast.MustParseModule("package r\na := input.n\nb := [1, data.q.k] if input.flag\nc.a := 2")
	data := map[string]any{"q": map[string]any{"k": "a", "map": map[string]any{"a": true, "b": []any{"a", "b"}, "1": false}}}
	inputs := []string{
		`{"n": 1, "s": "a", "t": "r", "flag": true, "list": [1, 2], "map": {"a": [1, "a"], "b": 2}}`,
		`{"n": 2, "s": "b", "t": "map", "flag": false, "list": [[1], "a"], "map": {"a": {"a": 1, "b": false}}}`,
		`{"s": "c", "t": "q", "list": []}`,
	}
	defined, eager := 0, 0
	for seed := range *policies {
		text := (&author{Rand: rand.New(rand.NewPCG(uint64(seed), 3))}).module(library)
		modules := map[string]*ast.Module{"p.rego": mustParse(t, text), "r.rego": library}
		ours, theirs := newCompiler(), ast.NewCompiler()
		ours.Compile(modules)
		theirs.Compile(modules)
		file, err := compileQuery(ours, "x = data.p.x", data)
		if err != nil {
			t.Errorf("seed %d: %v\n%s", seed, err, text)
			continue
		}
		p := load(t, file).Bind("config", eval.Value{})
		for _, input := range inputs {
			got, err := evalX(p, parse(t, input), eval.Options{})
			want, wantErr := interpret(t, input, rego.Compiler(theirs), rego.Store(inmem.NewFromObject(data)))
			if errors.Is(wantErr, errCrashed) { // as on an `every` in a negated body
				continue
			}
			if got.Defined() {
				defined++
			}
			if wantErr == nil && strings.Contains(fmt.Sprint(err), eval.CodeConflict) {
				eager++ // a real conflict, in a rule that the interpreter left unfinished
			} else if (err == nil) != (wantErr == nil) || got.String() != want {
				t.Errorf("seed %d, input %s: got %v, %v; want %v, %v\n%s", seed, input, got, err, want, wantErr, text)
				break
			}
		}
	}
	t.Logf("%d policies: %d defined results, %d conflicts that the interpreter does not reach", *policies, defined, eager)
	if defined < *policies || eager > *policies/100 {
		t.Error("too few results were defined, or there are too many such conflicts")
	}
}
