package cases

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/policy"
)

// expectsEveryFault reports whether the only errors were those of access rules, in a case that expects
// a denial. Such a rule refuses its call, so no expectation was met by a fallback.
func (c *Case) expectsEveryFault(h *host.Host) bool {
	if h.Metric(errorsMetric) != h.Metric(errorsMetric, "kind=policy") || strings.Contains(observeLog(h).text, policy.FellBack) {
		return false
	}
	isDenial := func(check callCheck) bool {
		return check.subject == "status" && check.matches(present("403")) && !check.matches(present("200")) ||
			check.subject == "class" && check.matches(present("denied"))
	}
	return slices.ContainsFunc(c.steps, func(s *step) bool {
		return slices.ContainsFunc(s.groups, func(g group) bool { return slices.ContainsFunc(g.checks, isDenial) })
	})
}
