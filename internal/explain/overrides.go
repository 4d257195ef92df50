package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/override"
	"github.com/llmlimit/llmlimit/policy"
)

// This file finds the override that gave a caller its figures.

type overrideID struct {
	// caller is a tenant in lower case, or a key's digest.
	limit, caller string
	// until is in seconds since 1970, or 0 for the one that lasts.
	until int64
}

// readOverrides notes the line of each of a limit's overrides. They have been checked.
func (s *sources) readOverrides(limit string, overrides document.Node) {
	overrides.Entries(document.AnyText, func(name string, entries document.Node) {
		caller, _ := policy.ParseTenant(name)
		entries.List(func(entry document.Node) {
			id, until := overrideID{limit: limit, caller: caller}, under(entry, "until")
			if until.Given() {
				end, _ := override.ParseTime(until.Verbatim())
				id.until = end.Unix()
			}
			s.overrides[id] = cmp.Or(s.overrides[id], entry.Position().String()) // of two that end together, the first applies
		})
	})
}

// overrideRule returns "" unless an override in the configuration applies. A key's comes before a tenant's.
func (e *explainer) overrideRule(limit *policy.Limit) string {
	until := limit.FiguresFor(&e.call).Until
	return cmp.Or(e.overrides[overrideID{limit.Name, e.call.Key(), until}], e.overrides[overrideID{limit.Name, e.call.FoldedTenant(), until}])
}

// describeOverride ends the description of a limit.
func (e *explainer) describeOverride(limit *policy.Limit) string {
	figures := limit.FiguresFor(&e.call)
	switch {
	case figures.Until != 0:
		return ", by an override until " + time.Unix(figures.Until, 0).UTC().Format(time.RFC3339)
	case e.overrideRule(limit) != "" || !slices.Equal(figures.Meters, limit.Meters): // a limit in Rego has no such line
		return ", by an override with no end"
	}
	return ""
}
