package setup

import (
	"encoding/json"
	"fmt"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// checkLiterals warns of each override whose value is sure to fail, and refuses a limit that can never apply.
func checkLiterals(engine *policy.Engine, compiled *compile.Output) (warnings []string, err error) {
	if compiled == nil {
		return nil, nil
	}
	for _, literal := range compiled.Literals() {
		text, _ := json.Marshal(literal.Value) // it came from JSON's own types
		value, _ := eval.FromJSON(text)
		place := fmt.Sprintf("%s:%d", literal.Location.File, literal.Location.Row)
		if err := engine.CheckOverride(literal.Override, value); err != nil {
			effect := "the built-in decision is used"
			if policy.IsAccessRule(literal.Override) {
				effect = "the call is refused"
			}
			warnings = append(warnings, fmt.Sprintf("%s: %v; where this rule applies, %s", place, err, effect))
		} else if literal.Override == "limits" {
			if err := engine.FutilePatternIn(value); err != nil {
				return nil, fmt.Errorf("%s: %w", place, err)
			}
		}
	}
	return warnings, nil
}
