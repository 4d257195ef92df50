package policy

import (
	"slices"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// This file keeps a body that cannot be read from being a way round an access rule. A caller could otherwise pass
// `deny if input.request.model == "a"` by naming both "a" and "b", or a rule on max_tokens by compressing with zstd.

// UnreadableModel is why a call is denied whose model matters, and is in doubt.
const UnreadableModel = "The request's model cannot be read. Name it once, in JSON that is plain or in gzip."

// UnreadableOptions is the same for the size and the tier that a call asks for.
const UnreadableOptions = "The request's size and service tier cannot be read. Give each once, in JSON that is plain or in gzip."

// doubt names the members of input.request that cannot be trusted while another is true.
type doubt struct {
	members      []string
	flag, denial string
}

var (
	modelDoubt   = doubt{[]string{"model"}, "model_doubtful", UnreadableModel}
	optionsDoubt = doubt{[]string{"max_tokens", "input_tokens", "service_tier"}, "body_doubtful", UnreadableOptions}
)

func (s *stage[D]) requestFact(name string) fact {
	return fact{field: s.fields.members["request"].members[name]}
}

// hasRead reports whether the evaluation has read one of the members.
func (s *stage[D]) hasRead(members []string) bool {
	return slices.ContainsFunc(members, func(name string) bool {
		_, wasRead := s.recorder.values[s.requestFact(name)]
		return wasRead
	})
}

func (s *stage[D]) refuseInDoubt(o *outcome[D], program *eval.Program, d *doubt) {
	switch s.ruleInDoubt(program, d) {
	case "":
	case upstreamsRule:
		s.amendAdmission(o, "", true)
	default:
		s.amendAdmission(o, d.denial, false)
	}
}

// ruleInDoubt returns "", or the first access rule that went by a value that could
// be any. A rule that reads the doubt's flag has allowed for that itself.
func (s *stage[D]) ruleInDoubt(program *eval.Program, d *doubt) string {
	if program == s.engine.builtin || !s.hasRead(d.members) {
		return ""
	}
	flag := s.requestFact(d.flag)
	if inDoubt, _ := s.recorder.read(flag).Bool(); !inDoubt {
		return ""
	}
	// A file that is sent to an unknown path is unreadable too, and runs no model.
	if !s.recorder.read(s.requestFact("model")).Defined() && !s.recorder.read(s.requestFact("endpoint")).Defined() {
		return ""
	}
	defer func() { s.recorder.touched = nil }()
	for _, rule := range s.engine.accessRules() {
		touched := map[fact]bool{}
		s.recorder.touched = touched
		_, _ = s.eval(program, "llmlimit/"+rule, nil)
		if !touched[flag] && slices.ContainsFunc(d.members, func(name string) bool { return touched[s.requestFact(name)] }) {
			return rule
		}
	}
	return ""
}
