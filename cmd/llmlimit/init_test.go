package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/tester"
)

func TestInitWritesAllOrNothing(t *testing.T) {
	for _, taken := range []string{"policy/custom_test.rego", "llmlimit.yaml", "ci"} {
		inFolderWith(t, map[string]string{taken: "mine"})
		if _, _, err := runCommand(t, "", "init"); err == nil || !strings.Contains(err.Error(), taken) {
			t.Errorf("with %s there, got %v", taken, err)
		}
		_ = filepath.WalkDir(".", func(name string, _ fs.DirEntry, _ error) error {
			if name != "." && !strings.HasPrefix(taken, name) {
				t.Errorf("with %s there, it wrote %s", taken, name)
			}
			return nil
		})
		if text, _ := os.ReadFile(taken); string(text) != "mine" {
			t.Errorf("%s became %q", taken, text)
		}
	}

	inFolderWith(t, nil)
	if err := os.Symlink("elsewhere", "llmlimit.yaml"); err != nil {
		t.Fatal(err)
	}
	if _, _, err := runCommand(t, "", "init"); err == nil {
		t.Error("it wrote through a broken link")
	}
}

func TestStarterCI(t *testing.T) {
	inFolderWith(t, nil)
	if _, _, err := runCommand(t, "", "init"); err != nil {
		t.Fatal(err)
	}
	script, _ := os.ReadFile("ci/llmlimit.sh")
	writeFiles(t, map[string]string{"build/.keep": ""})
	commands := strings.Split(string(script), "\nllmlimit ")[1:]
	for _, command := range commands {
		command, _, _ = strings.Cut(command, "\n")
		command, _, _ = strings.Cut(command, ">")
		if out, _, err := runCommand(t, "", strings.Fields(command)...); err != nil {
			t.Errorf("llmlimit %s: %v\n%s", command, err, out)
		}
	}
	if len(commands) != 2 {
		t.Errorf("the script has %d commands", len(commands))
	}
}

// TestBuiltinSuitsOPA does what `opa test` and `opa check` do, in a project that asks for the built-in policy later.
func TestBuiltinSuitsOPA(t *testing.T) {
	inFolderWith(t, nil)
	for _, args := range [][]string{{"init"}, {"init", "--builtin"}} {
		if _, _, err := runCommand(t, "", args...); err != nil {
			t.Fatal(err)
		}
	}
	modules, store, err := tester.Load([]string{"policy"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	// OPA's 5 s is wall time, which a loaded machine can use up.
	results, err := tester.NewRunner().SetStore(store).SetModules(modules).SetTimeout(2*time.Minute).RunTests(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	ran := 0
	for r := range results {
		ran++
		if !r.Pass() {
			t.Error(r)
		}
	}
	if ran < 10 {
		t.Fatalf("only %d tests ran", ran)
	}

	var schema any
	text, _ := os.ReadFile("schema/input.json")
	if err := json.Unmarshal(text, &schema); err != nil {
		t.Fatal(err)
	}
	schemas := ast.NewSchemaSet()
	schemas.Put(ast.SchemaRootRef, schema)
	capabilities, err := ast.LoadCapabilitiesFile("schema/capabilities.json")
	if err != nil {
		t.Fatal(err)
	}
	modules, _, _ = tester.Load([]string{"policy"}, nil)
	compiler := ast.NewCompiler().WithStrict(true).WithSchemas(schemas).WithCapabilities(capabilities)
	compiler.Compile(modules)
	if compiler.Failed() {
		t.Error(compiler.Errors)
	}
}
