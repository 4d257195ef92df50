package policy

import "github.com/llmlimit/llmlimit/internal/eval"

// UnreadableModel is why a call is denied whose model matters, and is in doubt.
const UnreadableModel = "The request's model cannot be read. Name it once, in JSON that is plain or in gzip."

func (s *stage[D]) refuseDoubtfulModel(o *outcome[D], program *eval.Program) {
	switch s.ruleOnDoubtfulModel(program) {
	case "":
	case upstreamsRule:
		s.amendAdmission(o, "", true)
	default:
		s.amendAdmission(o, UnreadableModel, false)
	}
}

// ruleOnDoubtfulModel returns "", or the first access rule that went by the model of a body that
// could name any. A caller could otherwise pass `deny if input.request.model == "a"` by
// naming both "a" and "b". A rule that reads model_doubtful has allowed for that itself.
func (s *stage[D]) ruleOnDoubtfulModel(program *eval.Program) string {
	fields := s.fields.members["request"].members
	model, doubtful := fact{field: fields["model"]}, fact{field: fields["model_doubtful"]}
	if _, wasRead := s.recorder.values[model]; !wasRead || program == s.engine.builtin {
		return ""
	}
	if inDoubt, _ := s.recorder.read(doubtful).Bool(); !inDoubt {
		return ""
	}
	// A file that is sent to an unknown path is unreadable too, and runs no model.
	if !s.recorder.read(model).Defined() && !s.recorder.read(fact{field: fields["endpoint"]}).Defined() {
		return ""
	}
	defer func() { s.recorder.touched = nil }()
	for _, name := range s.engine.accessRules() {
		touched := map[fact]bool{}
		s.recorder.touched = touched
		_, _ = s.eval(program, "llmlimit/"+name, nil)
		if touched[model] && !touched[doubtful] {
			return name
		}
	}
	return ""
}
