package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// These checks catch reads that fit the input's schema, but can never find what they look for.

var (
	headerRefs    = []ast.Ref{ast.MustParseRef("input.request.headers"), ast.MustParseRef("input.response.headers")}
	lowerCaseRefs = []ast.Ref{
		ast.MustParseRef("input.request.model"), ast.MustParseRef("input.request.service_tier"),
		ast.MustParseRef("input.request.host"), ast.MustParseRef("input.upstream"),
	}
)

// absentHeaders finds references to headers that the input never has.
func absentHeaders(c *ast.Compiler) ast.Errors {
	return checkRefs(rulesOf(ownModules(c.Modules)), func(ref ast.Ref) string {
		if len(ref) < 4 || !slices.ContainsFunc(headerRefs, ref.HasPrefix) {
			return ""
		}
		return whyAbsent(ref[3])
	})
}

func whyAbsent(header *ast.Term) string {
	switch name, ok := header.Value.(ast.String); {
	case !ok:
		return ""
	case wire.IsSecretHeader(string(name)):
		return fmt.Sprintf("a policy never sees the header %s, whose name suggests a secret: "+
			"read input.key, input.claims or input.request.credentials, or use another name", name)
	case strings.HasPrefix(string(name), ":"):
		return fmt.Sprintf("%s is not among the headers: read input.request.method, host or path, or input.response.status", name)
	case strings.ToLower(string(name)) != string(name):
		return "header names are in lower case: write " + strings.ToLower(name.String())
	}
	return ""
}

// futileMatches finds calls that look for a header that is absent, or for capitals in text
// that has none. It takes the modules as parsed, where a call still holds its arguments.
func futileMatches(modules map[string]*ast.Module) (faults ast.Errors) {
	check := func(call []*ast.Term) {
		if len(call) < 3 {
			return
		}
		if reason := whyNoMatch(call[0].String(), call[1], call[2]); reason != "" {
			faults = append(faults, ast.NewError(ast.CompileErr, call[1].Location, "%s", reason))
		}
	}
	for _, module := range ownModules(modules) {
		ast.NewGenericVisitor(func(node any) bool {
			if call, ok := node.(ast.Call); ok {
				check(call)
			} else if expr, ok := node.(*ast.Expr); ok && expr.IsCall() {
				check(append([]*ast.Term{expr.OperatorTerm()}, expr.Operands()...))
			}
			return false
		}).Walk(module)
	}
	return faults
}

func whyNoMatch(function string, a, b *ast.Term) string {
	switch function {
	case ast.ObjectGet.Name:
		if isOneOf(a, headerRefs) {
			return whyAbsent(b)
		}
	case ast.Equal.Name, ast.Equality.Name, ast.NotEqual.Name:
		return whyNoCapitals(a, b) + whyNoCapitals(b, a)
	case ast.Member.Name, ast.Contains.Name, ast.StartsWith.Name, ast.EndsWith.Name, ast.AnyPrefixMatch.Name, ast.AnySuffixMatch.Name:
		return whyNoCapitals(a, b)
	}
	return ""
}

func isOneOf(term *ast.Term, refs []ast.Ref) bool {
	return slices.ContainsFunc(refs, func(ref ast.Ref) bool { return ref.Equal(term.Value) })
}

func whyNoCapitals(subject, sought *ast.Term) (reason string) {
	check := func(term *ast.Term) {
		if text, ok := term.Value.(ast.String); ok && strings.ToLower(string(text)) != string(text) {
			reason = fmt.Sprintf("%v is in lower case: write %s", subject, strings.ToLower(text.String()))
		}
	}
	if !isOneOf(subject, lowerCaseRefs) {
		return ""
	}
	if items, ok := sought.Value.(interface{ Foreach(func(*ast.Term)) }); ok {
		items.Foreach(check)
	}
	check(sought)
	return reason
}

// timeline gives the overrides in the order in which they are decided, and the parts
// of the input that become known only after each group.
var timeline = []struct{ overrides, thenKnown []string }{
	{[]string{"provider"}, []string{"input.provider", "input.tenant", "input.client"}},
	{[]string{"tenant"}, []string{
		"input.request.model", "input.request.model_doubtful", "input.request.stream",
		"input.request.max_tokens", "input.request.input_tokens", "input.request.service_tier", "input.request.body_doubtful",
	}},
	{[]string{"upstreams"}, []string{"input.upstream"}},
	{[]string{"limits", "priority", "deny"}, []string{"input.response"}},
	{[]string{"class", "retry", "wait_ms", "status"}, nil},
}

// earlyReads finds rules that read a field which is not yet known to any override that uses them.
func earlyReads(c *ast.Compiler) (faults ast.Errors) {
	own := rulesOf(ownModules(c.Modules))
	if slices.ContainsFunc(own, replacesInput) {
		return nil
	}
	// The built-in policy's own rules are written for every stage, copied or not.
	own = slices.DeleteFunc(own, func(rule *ast.Rule) bool {
		return rule.Ref().HasPrefix(decisionsRef) && !rule.Ref().HasPrefix(customRef)
	})
	var unknown []ast.Ref
	for _, stage := range slices.Backward(timeline) {
		for _, field := range stage.thenKnown {
			unknown = append(unknown, ast.MustParseRef(field))
		}
		for _, name := range stage.overrides {
			used := dependencies(c, c.GetRulesWithPrefix(overrideRef(name)))
			rules := slices.DeleteFunc(slices.Clone(own), func(rule *ast.Rule) bool { return !used[rule] })
			own = slices.DeleteFunc(own, func(rule *ast.Rule) bool { return used[rule] })
			faults = append(faults, checkRefs(rules, func(ref ast.Ref) string {
				if i := slices.IndexFunc(unknown, ref.HasPrefix); i >= 0 {
					return fmt.Sprintf("%v is always absent here, since %s is decided before it is known", unknown[i], name)
				}
				return ""
			})...)
		}
	}
	return faults
}

func replacesInput(rule *ast.Rule) (found bool) {
	ast.WalkWiths(rule, func(with *ast.With) bool {
		target, _ := with.Target.Value.(ast.Ref)
		found = found || target.HasPrefix(ast.InputRootRef)
		return found
	})
	return found
}
