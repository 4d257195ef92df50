package compile

import (
	"encoding/json"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// compiledAway are the builtins that OPA's compiler replaces or removes.
var compiledAway = []string{"assign", "eq", "print", "internal.print", "rego.metadata.chain", "rego.metadata.rule"}

// Capabilities describes the Rego that package eval can run.
func Capabilities() *ast.Capabilities {
	supported := slices.Concat(eval.Builtins(), compiledAway)
	c := ast.CapabilitiesForThisVersion()
	c.Builtins = slices.DeleteFunc(c.Builtins, func(b *ast.Builtin) bool { return !slices.Contains(supported, b.Name) })
	c.WasmABIVersions = nil
	c.AllowNet = []string{} // a schema may not be fetched
	return c
}

// CapabilitiesJSON returns the file for `opa check --capabilities` and for editors,
// with one builtin to a line.
func CapabilitiesJSON() ([]byte, error) {
	c := Capabilities()
	file := []byte("{\n\"builtins\": [\n")
	for i, b := range c.Builtins {
		line, err := json.Marshal(b.Minimal())
		if err != nil {
			return nil, err
		}
		if i > 0 {
			file = append(file, ",\n"...)
		}
		file = append(file, line...)
	}
	c.Builtins = nil
	rest, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return slices.Concat(file, []byte("\n],\n"), rest[1:len(rest)-1], []byte("\n}\n")), nil
}
