package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// This file decides a call for which a stage has failed. Each override that fails gives
// way to the built-in decision, and the others still apply. The access rules, deny, limits
// and upstreams, never give way: a call for which one cannot be evaluated is refused. For
// upstreams that is done by allowing none, so a call that no pool takes goes on.

// stageOverrides lists each stage's overrides. If they pass their budget only together, the last gives way.
var stageOverrides = [NumStages][]string{
	StageIdentify: {"provider"},
	StageTenant:   {"tenant"},
	StageAdmit:    {"deny", "limits", upstreamsRule, "priority"},
	StageJudge:    {"class", "retry", "wait_ms", "status"},
}

// accessRules ends with the one that needs pools.
var accessRules = []string{"deny", "limits", upstreamsRule}

// IsAccessRule reports whether a call is refused when the named override fails.
func IsAccessRule(name string) bool { return slices.Contains(accessRules, name) }

// FellBack is in the text of each error after which a call went on.
const FellBack = "so the built-in decision applies"

// fault is why a part of the policy was set aside.
type fault struct {
	// override is "" if the stage fails whichever overrides are left out.
	override string
	cause    error
}

// fallBack decides with as much of the policy as still works. It also returns the
// decision's size in bytes, and the program that made it.
func (s *stage[D]) fallBack(cause error) (outcome[D], int, *eval.Program) {
	program, faults := s.isolate(cause)
	decision, size, err := s.run(program)
	result := outcome[D]{decision: decision, undecided: err != nil}
	if s.id == StageAdmit {
		faults = s.addAccessFaults(faults, program)
	}
	var all, refusals []string
	noUpstream := false
	for _, f := range faults {
		all = append(all, f.describe(s.id))
		if f.override == upstreamsRule {
			noUpstream = true
		} else if IsAccessRule(f.override) {
			refusals = append(refusals, f.describe(s.id))
		}
	}
	result.err = errors.New(strings.Join(all, "; "))
	if s.id == StageAdmit {
		s.amendAdmission(&result, strings.Replace(strings.Join(refusals, "; "), "the", "The", 1), noUpstream)
	}
	return result, size + 2*len(result.err.Error()), program
}

func (f fault) describe(stage Stage) string {
	part, effect := f.override+" rule", FellBack
	switch {
	case f.override == "":
		part = stage.String() + " stage"
	case f.override == upstreamsRule:
		effect = "so a pool's call is refused"
	case IsAccessRule(f.override):
		effect = "so the call is refused"
	}
	return fmt.Sprintf("the policy's %s failed, %s: %v", part, effect, f.cause)
}

// isolate leaves out all of the stage's overrides, and puts back in turn each with which it still works.
func (s *stage[D]) isolate(cause error) (working *eval.Program, faults []fault) {
	e := s.engine
	omitted := slices.DeleteFunc(slices.Clone(stageOverrides[s.id]), func(name string) bool {
		return !e.program.Defines(customPackage+name) || name == upstreamsRule && !slices.Contains(e.accessRules(), name)
	})
	try := func(omitted []string) (err error) {
		if len(omitted) == 0 {
			return cause
		}
		_, _, err = s.run(s.without(omitted))
		return err
	}
	if err := try(omitted); err != nil {
		return e.builtin, []fault{{cause: err}}
	}
	for _, name := range slices.Clone(omitted) {
		others := slices.DeleteFunc(slices.Clone(omitted), func(other string) bool { return other == name })
		if err := try(others); err != nil {
			faults = append(faults, fault{name, err})
		} else {
			omitted = others
		}
	}
	return s.without(omitted), faults
}

// without returns the policy less some overrides. A stage has at most 15 such programs.
func (s *stage[D]) without(overrides []string) *eval.Program {
	key := strings.Join(overrides, " ")
	if s.reduced[key] == nil {
		paths := make([]string, len(overrides))
		for i, name := range overrides {
			paths[i] = customPackage + name
		}
		s.reduced[key] = s.engine.program.Without(paths...)
	}
	return s.reduced[key]
}

// addAccessFaults finds the access rules that rest on something that was set aside,
// such as `deny if priority > 5` where priority has failed.
func (s *stage[D]) addAccessFaults(faults []fault, deciding *eval.Program) []fault {
	if s.engine.program == s.engine.builtin {
		return faults
	}
	for _, name := range s.engine.accessRules() {
		if slices.ContainsFunc(faults, func(f fault) bool { return f.override == name }) {
			continue
		}
		intended, err := s.eval(s.engine.program, "llmlimit/"+name, nil)
		applied, _ := s.eval(deciding, "llmlimit/"+name, nil)
		restricts := !isEmpty(intended)
		if name == upstreamsRule {
			restricts = intended.Defined()
		}
		if err != nil || restricts && !eval.Equal(intended, applied) {
			faults = append(faults, fault{name, cmp.Or(err, faults[0].cause)})
		}
	}
	return faults
}

// isEmpty reports whether a value of deny or limits restricts nothing.
func isEmpty(v eval.Value) bool {
	switch v.Kind() {
	case eval.KindArray, eval.KindSet:
		return v.Len() == 0
	default:
		return eval.Equal(v, eval.Bool(false)) || eval.Equal(v, eval.String(""))
	}
}

// amendAdmission adds a denial, which may be "", to an outcome of the admit stage that has none.
// With noUpstream it also keeps every pool from serving the call.
func (s *stage[D]) amendAdmission(o *outcome[D], denial string, noUpstream bool) {
	if o.undecided {
		o.decision, o.undecided = s.lastResort(), false
	}
	if decision, ok := any(&o.decision).(**admission); ok {
		amended := (*decision).Admission
		// A rule that was set aside may have failed only because the model is not yet known.
		amended.ReadsBody = amended.ReadsBody || s.recorder.readBody
		amended.Deny = cmp.Or(amended.Deny, denial)
		if noUpstream {
			amended.Upstreams = []string{}
		}
		*decision = s.engine.newAdmission(amended)
	}
}
