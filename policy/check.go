package policy

import (
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
)

// noProvider exempts a host, or every call.
const noProvider = "none"

// mention is a name in the configuration that only the policy can confirm.
type mention struct {
	name, field string
	offset      int
}

func mentionAt(n node, name string) mention { return mention{name, n.Field, n.Offset} }

func (m mention) fail(reason string) error {
	return &ConfigError{Field: m.field, Reason: reason, Offset: m.offset}
}

// check refuses names that could never match, and so would silently turn a limit off.
func (e *Engine) check() error {
	mentions := slices.Clone(e.config.pins)
	// Custom Rego can make up any provider or tenant.
	if e.config.Plan == nil {
		for _, l := range e.config.Limits {
			if l.namedTenant.name != "" && e.config.Tenant.Kind == SelectKey {
				return l.namedTenant.fail("this can never match, as tenants are keys here: " +
					"set `tenant`, as in `tenant: header:x-team`, or " + digestAdvice)
			}
			mentions = append(mentions, l.providers...)
		}
	}
	return e.checkProviders(mentions)
}

func (e *Engine) checkProviders(mentions []mention) error {
	if len(mentions) == 0 {
		return nil
	}
	known, err := e.knownProviders()
	if err != nil {
		return mentions[0].fail("the policy cannot list its providers: " + err.Error())
	}
	for _, m := range mentions {
		var pattern patterns
		pattern.add(m.name)
		if !slices.ContainsFunc(known, pattern.match) {
			return m.fail("the policy knows no provider " + document.Quote(m.name) + document.Suggest(m.name, known))
		}
	}
	return nil
}

func (e *Engine) knownProviders() ([]string, error) {
	options := e.budget
	options.Now = func() time.Time { return time.Time{} }
	result, err := e.program.Eval("llmlimit/stage/providers", eval.Value{}, options)
	var names []string
	for _, item := range result.Value.Items() {
		if name, ok := item.Text(); ok {
			names = append(names, name)
		}
	}
	return names, err
}
