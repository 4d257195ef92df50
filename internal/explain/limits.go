package explain

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/policy"
)

// mostMisfits bounds the lines about limits that do not apply, of which there may be thousands.
const mostMisfits = 8

// configuredLimits returns a configuration's limits as a policy would write them.
func configuredLimits(config *policy.Config) []eval.Value {
	text, _ := json.Marshal(config.Document()["limits"])
	limits, _ := eval.FromJSON(text)
	return limits.Items()
}

// explainMisfits says what rules the call out of each limit, be it the configuration's or the policy's.
func (e *explainer) explainMisfits() {
	custom := e.step(policy.StageAdmit, "custom.limits").Value
	limits := slices.Concat(e.configured, custom.Items())
	for _, limit := range custom.Members() {
		limits = append(limits, limit)
	}
	count := 0
	for _, limit := range limits {
		misfits := e.call.Misfits(string(eval.ToJSON(memberInAnyCase(limit, "match"))))
		if misfits == nil {
			continue
		}
		count++
		if count <= mostMisfits {
			name := text(memberInAnyCase(limit, "name"))
			e.decide("limit", "not "+name+": "+describeMisfits(misfits), e.limitRule(name))
		}
	}
	if count > mostMisfits {
		e.decide("limit", fmt.Sprintf("nor %d more, whose match the call does not fit", count-mostMisfits), "")
	}
}

func describeMisfits(misfits []policy.Misfit) string {
	var parts []string
	for _, m := range misfits {
		if m.Excluded {
			parts = append(parts, m.Field+" excludes the call")
		} else {
			parts = append(parts, "the call does not fit "+m.Field)
		}
	}
	return strings.Join(parts, ", and ")
}

// memberInAnyCase gives an empty object for a member that is absent.
func memberInAnyCase(object eval.Value, name string) eval.Value {
	for key, value := range object.Members() {
		if strings.EqualFold(text(key), name) {
			return value
		}
	}
	return eval.Object(nil)
}
