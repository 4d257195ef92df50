package eval

import "strconv"

// The codes of an Error. Those that OPA also has are spelt as it spells them.
const (
	CodeConflict = "eval_conflict_error" // a rule, function or key has two values
	CodeType     = "eval_type_error"     // only with Options.Strict
	CodeBuiltin  = "eval_builtin_error"  // only with Options.Strict
	CodeBudget   = "eval_budget_error"
	CodeInternal = "eval_internal_error"
)

// Error is why an evaluation stopped. It never holds a value from the input.
type Error struct {
	Code    string
	Message string
	File    string // empty if no line of the policy is at fault
	Line    int
}

func (e *Error) Error() string {
	if e.File == "" {
		return e.Code + ": " + e.Message
	}
	return e.File + ":" + strconv.Itoa(e.Line) + ": " + e.Code + ": " + e.Message
}

// halt ends the evaluation. Program.Eval recovers the panic and adds the position.
func halt(code, message string) {
	panic(&Error{Code: code, Message: message})
}

// require halts on what only a damaged plan can do.
func require(ok bool) {
	if !ok {
		halt(CodeInternal, "the compiled policy is inconsistent")
	}
}
