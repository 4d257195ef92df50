package compile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/eval"
)

const queryEntry = "query"

// compileQuery returns the plan file whose one entry gives a query's set of bindings.
func compileQuery(c *ast.Compiler, query string, data map[string]any) ([]byte, error) {
	body, err := ast.ParseBody(query)
	if err != nil {
		return nil, err
	}
	policy, err := planQuery(c, body)
	if err != nil {
		return nil, err
	}
	return lower(c, policy, map[string]string{queryEntry: "eval"}, data)
}

// program compiles the rules of package p, for the query `x = data.p.x`.
func program(t testing.TB, rules string) *eval.Program {
	t.Helper()
	return load(t, planOf(t, rules)).Bind("config", eval.Value{})
}

func mustParse(t testing.TB, text string) *ast.Module {
	t.Helper()
	module, err := ast.ParseModule("p.rego", text)
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func planOf(t testing.TB, rules string) []byte {
	t.Helper()
	c := newCompiler()
	c.Compile(map[string]*ast.Module{"p.rego": mustParse(t, "package p\n"+rules)})
	if c.Failed() {
		t.Fatal(c.Errors)
	}
	file, err := compileQuery(c, "x = data.p.x", nil)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// evalX returns data.p.x from a program made by program.
func evalX(p *eval.Program, input eval.Value, o eval.Options) (eval.Value, error) {
	result, err := p.Eval(queryEntry, input, o)
	if result.Value.Len() == 0 {
		return eval.Value{}, err
	}
	return result.Value.Items()[0].Get("x"), err
}

func load(t testing.TB, file []byte) *eval.Plan {
	t.Helper()
	plan, err := eval.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func parse(t testing.TB, text string) eval.Value {
	t.Helper()
	v, err := eval.ParseJSON(text)
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return v
}

func directory(files map[string]string) fstest.MapFS {
	dir := fstest.MapFS{}
	for name, text := range files {
		dir[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return dir
}

// fromOPA converts a value of OPA's whose objects have string keys.
func fromOPA(value ast.Value) eval.Value {
	var items []eval.Value
	collect := func(item *ast.Term) { items = append(items, fromOPA(item.Value)) }
	switch v := value.(type) {
	case ast.Boolean:
		return eval.Bool(bool(v))
	case ast.Number:
		return eval.Number(string(v))
	case ast.String:
		return eval.String(string(v))
	case *ast.Array:
		v.Foreach(collect)
		return eval.Array(items...)
	case ast.Set:
		v.Foreach(collect)
		return eval.Set(items...)
	case ast.Object:
		members := map[string]eval.Value{}
		v.Foreach(func(key, member *ast.Term) { members[string(key.Value.(ast.String))] = fromOPA(member.Value) })
		return eval.Object(members)
	}
	return eval.Null()
}

// unsupportedIn names the builtins that the nodes refer to and package eval lacks.
// OPA's own tests add test.sleep.
func unsupportedIn(nodes ...any) (names []string) {
	for _, node := range nodes {
		ast.WalkRefs(node, func(ref ast.Ref) bool {
			name := ref.String()
			if (ast.BuiltinMap[name] != nil || name == "test.sleep") && !slices.Contains(supportedBuiltins, name) && !slices.Contains(compiledAway, name) {
				names = append(names, name)
			}
			return false
		})
	}
	return names
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
