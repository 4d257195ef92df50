package compile

import (
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

const upstreamKind = "upstream"

// NamedUpstream is a place where a rule writes out an upstream's name. Only a configuration can confirm it.
type NamedUpstream struct {
	Name     string
	Location *ast.Location
}

// namedUpstreams lists the names that the override gives, and those that input.upstream is compared with.
func namedUpstreams(c *ast.Compiler, compared []comparison) (named []NamedUpstream) {
	for _, first := range c.GetRulesWithPrefix(overrideRef("upstreams")) {
		values := valuesIn(c, first)
		for rule := first; rule != nil; rule = rule.Else {
			for _, name := range append(values.texts(rule.Head.Value), values.texts(rule.Head.Key)...) {
				named = append(named, NamedUpstream{strings.ToLower(name), rule.Location})
			}
		}
	}
	for _, found := range compared {
		if found.kind == upstreamKind {
			named = append(named, NamedUpstream{found.text, found.at})
		}
	}
	return named
}

// ignoredUpstreams finds an override that a copy of an older stage.rego would silently leave out.
func ignoredUpstreams(c *ast.Compiler) ast.Errors {
	rules := c.GetRulesWithPrefix(overrideRef("upstreams"))
	if len(rules) == 0 || dependencies(c, c.GetRulesWithPrefix(ast.MustParseRef("data.llmlimit.stage.admit")))[rules[0]] {
		return nil
	}
	return ast.Errors{ast.NewError(ast.CompileErr, rules[0].Location,
		"upstreams would have no effect, as a file of yours replaces the built-in stage.rego or upstreams.rego and does not read it")}
}
