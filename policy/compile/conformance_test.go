package compile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/test/cases"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// unsupportedError names the builtin for which a case is not run.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

// TestOPAConformance runs OPA's own cases from the module cache. Results and error
// codes must match. Error texts are not compared, since ours never quote a value.
func TestOPAConformance(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/open-policy-agent/opa").Output()
	if err != nil {
		t.Fatal(err)
	}
	set, err := cases.Load(filepath.Join(strings.TrimSpace(string(dir)), "v1", "test", "cases", "testdata", "v1"))
	if err != nil {
		t.Fatal(err)
	}
	passed, failed, lacking := 0, 0, map[string]bool{}
	for _, c := range set.Sorted().Cases {
		var builtin unsupportedError
		switch err := runCase(c); {
		case err == nil:
			passed++
		case errors.As(err, &builtin):
			lacking[string(builtin)] = true
		default:
			failed++
			t.Errorf("%s (%s): %v", c.Note, filepath.Base(c.Filename), err)
		}
	}
	total := len(set.Cases)
	fmt.Printf("OPA's cases: %d passed, %d failed, %d unsupported, of %d\n", passed, failed, total-passed-failed, total)
	t.Log("unsupported:", slices.Sorted(maps.Keys(lacking)))
	if total == 0 || (passed+failed)*100 < total*70 {
		t.Error("fewer than 70% of the cases use only supported builtins")
	}
}

func runCase(c cases.TestCase) error {
	file, err := compileCase(c)
	if err != nil {
		return err
	}
	plan, err := eval.Load(file)
	if err != nil {
		return err
	}
	var input eval.Value
	if c.InputTerm != nil {
		input = fromOPA(ast.MustParseTerm(*c.InputTerm).Value)
	} else if c.Input != nil {
		input = fromOPA(ast.MustInterfaceToValue(*c.Input))
	}
	// The second run uses what the first remembered.
	p := plan.Bind("config", eval.Value{})
	for range 2 {
		result, err := p.Eval(queryEntry, input, eval.Options{Strict: c.StrictError})
		if err := checkCase(c, result.Value, err); err != nil {
			return err
		}
	}
	return nil
}

func compileCase(c cases.TestCase) ([]byte, error) {
	capabilities := ast.CapabilitiesForThisVersion(ast.CapabilitiesExperimentalKeywords(c.ExperimentalKeywords))
	modules, nodes := map[string]*ast.Module{}, []any{ast.MustParseBody(c.Query)}
	for i, text := range c.Modules {
		name := fmt.Sprintf("test-%d.rego", i)
		module, err := ast.ParseModuleWithOpts(name, text, ast.ParserOptions{Capabilities: capabilities, ProcessAnnotation: true})
		if err != nil {
			return nil, err
		}
		modules[name], nodes = module, append(nodes, module)
	}
	var data map[string]any
	if c.Data != nil {
		data = *c.Data
	}
	// A case is unsupported only if the compiler refuses it, and it names a missing builtin.
	var file []byte
	var err error
	compiler := newCompiler()
	compiler.Compile(modules)
	if compiler.Failed() {
		err = compiler.Errors
	} else {
		file, err = compileQuery(compiler, c.Query, data)
	}
	if lacking := unsupportedIn(nodes...); err != nil && len(lacking) > 0 {
		return nil, unsupportedError(lacking[0])
	}
	return file, err
}

func checkCase(c cases.TestCase, results eval.Value, err error) error {
	var failure *eval.Error
	switch wantsError := c.WantError != nil || c.WantErrorCode != nil; {
	case wantsError && !errors.As(err, &failure):
		return fmt.Errorf("got %v, want an error", results)
	case c.WantErrorCode != nil && failure.Code != *c.WantErrorCode:
		return fmt.Errorf("got %w, want %s", err, *c.WantErrorCode)
	case wantsError && failure.Code != eval.CodeBudget && failure.Code != eval.CodeInternal:
		return nil
	case err != nil:
		return err
	}
	expected, err := json.Marshal(*c.WantResult)
	if err != nil {
		return err
	}
	if got, want := bindings(eval.ToJSON(results), c.SortBindings), bindings(expected, c.SortBindings); !eval.Equal(got, want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// bindings reads a list of results as a set, without the variables that OPA makes up.
func bindings(text []byte, sortArrays bool) eval.Value {
	list, _ := eval.FromJSON(text) // an undefined value equals no set
	var results []eval.Value
	for _, result := range list.Items() {
		members := map[string]eval.Value{}
		for key, v := range result.Members() {
			if sortArrays && v.Kind() == eval.KindArray {
				v = eval.Array(slices.SortedFunc(slices.Values(v.Items()), eval.Compare)...)
			}
			if name, _ := key.Text(); !strings.HasPrefix(name, "__") && !strings.HasPrefix(name, "^") && !strings.HasPrefix(name, "$") {
				members[name] = v
			}
		}
		results = append(results, eval.Object(members))
	}
	if !list.Defined() {
		return list
	}
	return eval.Set(results...)
}
