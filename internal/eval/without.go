package eval

import (
	"slices"
	"strings"
)

// Defines reports whether the plan has a rule at or under a path such as "data.llmlimit.custom.deny".
func (p *Program) Defines(path string) bool {
	return slices.ContainsFunc(p.plan.funcs, func(f function) bool { return f.isUnder(path) })
}

// Without returns a Program over the same plan and data, in which the rules at or
// under the given paths are undefined. It remembers values apart from p.
func (p *Program) Without(paths ...string) *Program {
	plan := *p.plan
	plan.funcs = slices.Clone(plan.funcs)
	for i := range plan.funcs {
		if f := &plan.funcs[i]; slices.ContainsFunc(paths, f.isUnder) {
			f.start = f.last
		}
	}
	return &Program{plan: &plan, data: p.data}
}

func (f *function) isUnder(path string) bool {
	rest, ok := strings.CutPrefix(f.name, path)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
