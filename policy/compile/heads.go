package compile

import (
	"cmp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// openFixedKeys makes the collections that heads such as p[0][k] name. OPA's interpreter
// has them even if no body holds, but its planner only where each key is a string.
func (f *funcLowering) openFixedKeys() {
	path := ast.DefaultRootRef
	for _, segment := range f.source.Path[1:] { // the first is the generation
		path = path.Append(ast.StringTerm(segment))
	}
	rules := f.compiler.GetRulesWithPrefix(path)
	slices.SortFunc(rules, func(a, b *ast.Rule) int {
		return cmp.Or(a.Ref().GroundPrefix().Compare(b.Ref().GroundPrefix()), a.Ref().Compare(b.Ref()))
	})
	var outer ast.Ref
	for _, rule := range rules {
		fixed := rule.Ref().GroundPrefix()
		if outer != nil && fixed.HasPrefix(outer) {
			continue // the interpreter builds all that lies under a computed key from what holds
		}
		outer = fixed
		keys, last := fixed[len(path):], bytecode.OpenObject
		if rule.Ref().IsGround() && rule.Head.RuleKind() == ast.MultiValue {
			last = bytecode.OpenSet
		} else if rule.Ref().IsGround() && len(keys) > 0 {
			keys = keys[:len(keys)-1] // a single value
		}
		f.open(keys, last)
	}
}

// open makes nested objects in the result, and ends with the given operation.
func (f *funcLowering) open(keys ast.Ref, last bytecode.Op) {
	parent := result
	for i, key := range keys {
		value, err := ast.JSON(key.Value)
		if err != nil || !ast.IsScalar(key.Value) {
			return
		}
		op, child := bytecode.OpenObject, f.temporary()
		if i == len(keys)-1 {
			op = last
		}
		f.emit(op, child, parent, bytecode.Const(f.pool.document(value)))
		parent = child
	}
}
