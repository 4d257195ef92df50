package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// These checks catch what is valid Rego but silently does nothing.

var (
	customRef    = ast.MustParseRef("data.llmlimit.custom")
	configRef    = ast.MustParseRef("data.config")
	decisionsRef = ast.MustParseRef("data.llmlimit")
)

func isBuiltin(file string) bool { return strings.HasPrefix(file, BuiltinPrefix) }

// ownModules returns the user's modules, by name.
func ownModules(all map[string]*ast.Module) []*ast.Module {
	return modulesWhere(all, func(name string) bool { return name != entryPackage && !isBuiltin(name) })
}

func modulesWhere(all map[string]*ast.Module, wanted func(name string) bool) (modules []*ast.Module) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if wanted(name) {
			modules = append(modules, all[name])
		}
	}
	return modules
}

func rulesOf(modules []*ast.Module) (rules []*ast.Rule) {
	for _, module := range modules {
		rules = append(rules, module.Rules...)
	}
	return rules
}

func overrideRef(name string) ast.Ref { return customRef.Append(ast.StringTerm(name)) }

// usedRules returns the rules on which an entry or an override depends.
func usedRules(c *ast.Compiler) map[*ast.Rule]bool {
	roots := slices.Clone(c.Modules[entryPackage].Rules)
	for _, name := range overrides {
		roots = append(roots, c.GetRulesWithPrefix(overrideRef(name))...)
	}
	return dependencies(c, roots)
}

// dependencies returns the rules in queue, and all on which they depend.
func dependencies(c *ast.Compiler, queue []*ast.Rule) map[*ast.Rule]bool {
	used := map[*ast.Rule]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		for rule := queue[0]; rule != nil && !used[rule]; rule = rule.Else {
			used[rule] = true
			for dependency := range c.Graph.Dependencies(rule) {
				if other, ok := dependency.(*ast.Rule); ok {
					queue = append(queue, other)
				}
			}
		}
	}
	return used
}

// unusedRules finds misspelt overrides, and overrides in the wrong package.
func unusedRules(c *ast.Compiler) (faults ast.Errors) {
	used := usedRules(c)
	for _, module := range ownModules(c.Modules) {
		idle := !slices.ContainsFunc(module.Rules, func(rule *ast.Rule) bool { return used[rule] })
		for _, rule := range module.Rules {
			switch name := rule.Head.Ref().GroundPrefix().String(); {
			case slices.Contains(overrides, name) && addsToDecision(c, rule):
				faults = append(faults, ast.NewError(ast.CompileErr, rule.Location,
					"%s would conflict with the built-in rule: overrides belong in package llmlimit.custom", name))
			case used[rule]:
			case rule.Ref().HasPrefix(customRef):
				faults = append(faults, ast.NewError(ast.CompileErr, rule.Location,
					"%s is neither an override nor used by one; the overrides of package llmlimit.custom are %s",
					name, strings.Join(overrides, ", ")))
			case idle && slices.Contains(overrides, name):
				faults = append(faults, ast.NewError(ast.CompileErr, rule.Location,
					"%s has no effect in %s: overrides belong in package llmlimit.custom", name, module.Package))
			}
		}
	}
	return faults
}

// addsToDecision reports whether a rule stands beside a built-in one of package llmlimit.
func addsToDecision(c *ast.Compiler, rule *ast.Rule) bool {
	return rule.Module.Package.Path.Equal(decisionsRef) &&
		slices.ContainsFunc(c.GetRulesExact(rule.Ref()), func(other *ast.Rule) bool { return isBuiltin(other.Location.File) })
}

// unknownData finds references to what no rule or data file defines, which would
// always be undefined. A built-in file has one if a replacement lacks a rule.
func unknownData(c *ast.Compiler, data map[string]any, replaced []string) ast.Errors {
	known := []ast.Ref{configRef}
	for _, name := range overrides {
		known = append(known, overrideRef(name))
	}
	for key := range data {
		known = append(known, ast.DefaultRootRef.Append(ast.StringTerm(key)))
	}
	for _, module := range c.Modules {
		for _, rule := range module.Rules {
			known = append(known, rule.Ref().GroundPrefix())
		}
		ast.WalkWiths(module, func(with *ast.With) bool {
			if target, ok := with.Target.Value.(ast.Ref); ok {
				known = append(known, target)
			}
			return false
		})
	}
	check := func(advice string) func(ast.Ref) string {
		return func(ref ast.Ref) string {
			ref = ref.GroundPrefix()
			if !ref.HasPrefix(ast.DefaultRootRef) || overlaps(ref, known) {
				return ""
			}
			return "no rule or data file defines " + ref.String() + " (" + advice + ")"
		}
	}
	faults := checkRefs(rulesOf(ownModules(c.Modules)), check("a data file must be named data.json or data.yaml"))
	if len(replaced) > 0 {
		advice := "it must be in your " + strings.Join(replaced, " or ") + ", as a file replaces the built-in one of its name"
		faults = append(faults, checkRefs(rulesOf(modulesWhere(c.Modules, isBuiltin)), check(advice))...)
	}
	return faults
}

func overlaps(ref ast.Ref, others []ast.Ref) bool {
	return slices.ContainsFunc(others, func(other ast.Ref) bool { return ref.HasPrefix(other) || other.HasPrefix(ref) })
}

// checkRefs reports each reference of the rules for which check gives a reason.
func checkRefs(rules []*ast.Rule, check func(ast.Ref) string) (faults ast.Errors) {
	for _, rule := range rules {
		ast.WalkTerms(rule, func(term *ast.Term) bool {
			if ref, ok := term.Value.(ast.Ref); ok {
				if reason := check(ref); reason != "" {
					faults = append(faults, ast.NewError(ast.CompileErr, cmp.Or(term.Location, rule.Location), "%s", reason))
				}
			}
			return false
		})
	}
	return faults
}
