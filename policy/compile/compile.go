// Package compile turns Rego into the plan that package eval runs. OPA parses,
// checks and plans the policy, and this package lowers OPA's plan IR to bytecode.
//
// Nothing that is linked into the wasm module may import it.
//
// [Policy] goes through four steps:
//
//	read   the Rego and data files (source.go, data.go)
//	check  for what OPA accepts but can have no effect (checks.go, reads.go, names.go)
//	plan   with OPA's planner (planner.go)
//	lower  each function of the plan (lower.go, and from there statements.go,
//	       control.go, locals.go and heads.go), then tidy its jumps (assemble.go)
package compile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

var (
	stages = []string{"identify", "tenant", "client", "admit", "judge", "providers"}
	// overrides are the rules of package llmlimit.custom that replace a decision.
	overrides = []string{"provider", "tenant", "limits", "priority", "deny", "upstreams", "class", "retry", "wait_ms", "status"}
)

// Output is a compiled policy.
type Output struct {
	// Plan is for eval.Load. Its entries are llmlimit/stage/NAME for each stage, and
	// llmlimit/NAME for each decision that can be overridden. llmlimit/names is for the compiler.
	Plan []byte
	// Replaced names the built-in files that the directory replaced, in order.
	Replaced []string
	// Modules is the policy as parsed, and the directory's _test.rego files, by name.
	// A built-in file's name starts with BuiltinPrefix.
	Modules map[string]*ast.Module
	// Data is the directory's data files as one document. It is never nil.
	Data map[string]any
	// Upstreams are the names of upstreams that the directory's rules write out.
	Upstreams []NamedUpstream
}

// Policy compiles the built-in policy overlaid with dir, which may be nil. The same
// files always give the same bytes. An error has a line for each fault, in the form
// "file:line: reason".
func Policy(dir fs.FS) (*Output, error) {
	out, err := readPolicy(dir)
	if err != nil {
		return nil, err
	}
	schemas, err := inputSchema()
	if err != nil {
		return nil, err
	}
	modules := maps.Clone(out.Modules)
	maps.DeleteFunc(modules, func(name string, _ *ast.Module) bool { return isTest(name) })
	modules[entryPackage] = entryModule()

	compiler := newCompiler().WithSchemas(schemas).WithUseTypeCheckAnnotations(true).WithPathConflictsCheck(inData(out.Data))
	compiler.Compile(modules)
	if compiler.Failed() {
		return nil, explain(blameOverrides(compiler.Errors, modules))
	}
	faults := slices.Concat(unusedRules(compiler), unknownData(compiler, out.Data, out.Replaced), absentHeaders(compiler), earlyReads(compiler), futileMatches(modules), ignoredUpstreams(compiler))
	if len(faults) > 0 {
		return nil, explain(faults)
	}
	compared := comparisons(compiler)
	out.Upstreams = namedUpstreams(compiler, compared)
	policy, err := planQuery(compiler, ast.MustParseBody("x = data."+entryPackage))
	if err != nil {
		return nil, explain(err)
	}
	entries := map[string]string{}
	for _, name := range append(entryNames(), namesEntry) {
		entries[name] = "g0.data." + entryPackage + "." + entryRule(name)
	}
	out.Plan, err = lower(compiler, policy, entries, out.Data)
	if err != nil {
		return nil, explain(err)
	}
	faults = unknownNames(out.Plan, compared)
	if len(faults) > 0 {
		return nil, explain(faults)
	}
	return out, nil
}

func newCompiler() *ast.Compiler {
	return ast.NewCompiler().WithCapabilities(Capabilities()).WithEvalMode(ast.EvalModeIR)
}

// entryPackage has a rule for each entry, so that an entry is one function of the
// plan however the policy defines it, and one query plans them all.
const entryPackage = "llmlimit_entries"

func entryNames() []string {
	names := []string{"llmlimit/reading/rules"}
	for _, stage := range stages {
		names = append(names, "llmlimit/stage/"+stage)
	}
	for _, decision := range overrides {
		names = append(names, "llmlimit/"+decision)
	}
	return names
}

func entryRule(name string) string { return strings.ReplaceAll(name, "/", "_") }

func entryModule() *ast.Module {
	source := "package " + entryPackage + "\n" + entryRule(namesEntry) + " := " + namesValue + "\n"
	for _, name := range entryNames() {
		source += entryRule(name) + " := data." + strings.ReplaceAll(name, "/", ".") + "\n"
	}
	return ast.MustParseModule(source)
}

// explain rewrites OPA's errors as "file:line: reason".
func explain(err error) error {
	var faults ast.Errors
	if !errors.As(err, &faults) {
		return err
	}
	lines := make([]string, len(faults))
	for i, fault := range faults {
		lines[i] = fault.Message
		if name, ok := strings.CutPrefix(fault.Message, "undefined function "); ok && ast.BuiltinMap[name] != nil {
			lines[i] = "the builtin " + name + " is not available in llmlimit: capabilities.json lists those that are"
		}
		if at := fault.Location; at != nil && at.File != "" {
			lines[i] = fmt.Sprintf("%s:%d: %s", at.File, at.Row, lines[i])
		}
		if fault.Details != nil {
			lines[i] += "\n\t" + strings.Join(fault.Details.Lines(), "\n\t")
		}
	}
	return errors.New(strings.Join(slices.Compact(lines), "\n"))
}
