package compile

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// This check catches a comparison with a class, provider or endpoint that does not exist.

// namesEntry gives the names of each kind from the policy's own tables, to which a user can add.
const (
	namesEntry = "llmlimit/names"
	namesValue = `{
	"class": {row.class | some row in data.llmlimit.tables.reasons},
	"provider": {row.name | some row in data.llmlimit.tables.providers} | {"none"},
	"endpoint": {name | some name, _ in data.llmlimit.tables.endpoints},
}`
)

// kindOfName has the documents whose value is one of those names.
var kindOfName = map[string]string{
	"data.llmlimit.class":            "class",
	"data.llmlimit.builtin.class":    "class",
	"data.llmlimit.custom.class":     "class",
	"input.response.local.class":     "class",
	"input.provider":                 "provider",
	"data.llmlimit.provider":         "provider",
	"data.llmlimit.builtin.provider": "provider",
	"data.llmlimit.custom.provider":  "provider",
	"input.request.endpoint":         "endpoint",
	"input.upstream":                 upstreamKind,
}

// comparison is a place where a rule compares a name of some kind with literal text.
type comparison struct {
	kind, text string
	at         *ast.Location
}

// comparisons lists those in the user's rules. It must run before the planner rewrites them.
func comparisons(c *ast.Compiler) (found []comparison) {
	madeUp, isComputed := providersOfOverride(c)
	for _, rule := range rulesOf(ownModules(c.Modules)) {
		if rule.Ref().HasPrefix(decisionsRef) && !rule.Ref().HasPrefix(customRef) || replacesInput(rule) {
			continue // a copy of a built-in file may name what the user has removed from a table
		}
		values := valuesIn(c, rule)
		compare := func(subject, sought *ast.Term, at *ast.Location) {
			kind := kindOfName[values.of(subject).String()]
			for _, text := range values.texts(sought) {
				if kind != "" && text != "" && (kind != "provider" || !isComputed && !slices.Contains(madeUp, text)) {
					found = append(found, comparison{kind, text, at})
				}
			}
		}
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			if expr.IsCall() && len(expr.Operands()) >= 2 && comparesValues(expr.Operator().String()) {
				compare(expr.Operand(0), expr.Operand(1), expr.Location)
				compare(expr.Operand(1), expr.Operand(0), expr.Location)
			}
			return false
		})
		ast.WalkRefs(rule, func(ref ast.Ref) bool { // as in {"a", "b"}[input.provider]
			if last := len(ref) - 1; last > 0 {
				if set := values.of(ast.NewTerm(ref[:last])); ast.ValueName(set.Value) == "set" {
					compare(ref[last], set, set.Location)
				}
			}
			return false
		})
	}
	return found
}

func comparesValues(operator string) bool {
	return slices.Contains([]string{ast.Equality.Name, ast.Equal.Name, ast.NotEqual.Name, ast.Member.Name}, operator)
}

// providersOfOverride returns the names that the provider override writes out, and whether it computes any.
func providersOfOverride(c *ast.Compiler) (names []string, isComputed bool) {
	for _, first := range c.GetRulesWithPrefix(overrideRef("provider")) {
		for rule := first; rule != nil; rule = rule.Else {
			texts := valuesIn(c, first).texts(rule.Head.Value)
			names, isComputed = append(names, texts...), isComputed || len(texts) == 0
		}
	}
	return names, isComputed
}

// ruleValues says what the variables of a rule stand for.
type ruleValues struct {
	compiler *ast.Compiler
	bound    map[ast.Var]*ast.Term
}

func valuesIn(c *ast.Compiler, rule *ast.Rule) ruleValues {
	v := ruleValues{c, map[ast.Var]*ast.Term{}}
	ast.WalkExprs(rule, func(expr *ast.Expr) bool {
		if !expr.IsEquality() || expr.Negated {
			return false
		}
		if name, ok := expr.Operand(0).Value.(ast.Var); ok && v.bound[name] == nil && !rule.Head.Args.Vars().Contains(name) {
			v.bound[name] = expr.Operand(1)
		}
		return false
	})
	return v
}

// of follows variables, and references to a rule that is a constant.
func (v ruleValues) of(term *ast.Term) *ast.Term {
	for range len(v.bound) + 2 {
		var next *ast.Term
		switch value := term.Value.(type) {
		case ast.Var:
			next = v.bound[value]
		case ast.Ref:
			next = v.ofRef(value)
		}
		if next == nil {
			break
		}
		term = next
	}
	return term
}

func (v ruleValues) ofRef(ref ast.Ref) *ast.Term {
	if !ref.HasPrefix(ast.DefaultRootRef) {
		if name, ok := ref[0].Value.(ast.Var); ok && len(ref) == 1 {
			return v.bound[name]
		}
		return nil
	}
	rules := v.compiler.GetRulesExact(ref)
	if len(rules) != 1 || kindOfName[ref.String()] != "" || isBuiltin(rules[0].Location.File) ||
		rules[0].Head.Value == nil || !ast.IsConstant(rules[0].Head.Value.Value) {
		return nil
	}
	return rules[0].Head.Value
}

// texts returns the literal text that a term is, or that it holds as an array or a set.
func (v ruleValues) texts(term *ast.Term) (texts []string) {
	if term == nil {
		return nil
	}
	add := func(item *ast.Term) {
		if text, ok := v.of(item).Value.(ast.String); ok {
			texts = append(texts, string(text))
		}
	}
	if items, ok := v.of(term).Value.(interface{ Foreach(func(*ast.Term)) }); ok {
		items.Foreach(add)
	}
	add(term)
	return texts
}

// unknownNames checks comparisons against the tables of the compiled policy.
func unknownNames(plan []byte, found []comparison) (faults ast.Errors) {
	loaded, err := eval.Load(plan)
	if err != nil || len(found) == 0 {
		return nil
	}
	// Tables that cannot be read without a call give no names, and nothing is checked.
	names, _ := loaded.Bind("config", eval.Object(nil)).Eval(namesEntry, eval.Value{}, eval.Options{})
	for _, c := range found {
		known := map[string]bool{}
		for _, item := range names.Value.Get(c.kind).Items() {
			name, _ := item.Text()
			known[name] = true
		}
		if len(known) > 0 && !known[c.text] {
			faults = append(faults, ast.NewError(ast.CompileErr, c.at, "there is no %s %q; the choices are %s",
				c.kind, c.text, strings.Join(slices.Sorted(maps.Keys(known)), ", ")))
		}
	}
	return faults
}
