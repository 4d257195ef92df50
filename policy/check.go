package policy

import (
	"slices"

	"github.com/llmlimit/llmlimit/internal/document"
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

// failAt fails the document that n is in, at the mention's field.
func (m mention) failAt(n node, reason string) {
	n.Field, n.Offset = m.field, m.offset
	n.Fail("%s", reason)
}

// check refuses names that could never match, and so would silently turn a limit off.
func (e *Engine) check() error {
	for _, l := range e.config.Limits {
		if err := l.checkMemory(e.config); err != nil {
			return err
		}
	}
	mentions := slices.Clone(e.config.pins)
	// Custom Rego can make up any provider or tenant.
	if e.config.Plan == nil {
		for _, l := range e.config.Limits {
			if l.namedTenant.name != "" && e.config.Tenant.Kind == SelectKey && len(e.config.Keys) == 0 {
				return l.namedTenant.fail("this can never match, as tenants are keys here: " +
					"set `tenant`, as in `tenant: header:x-team`, or " + digestAdvice)
			}
			mentions = append(mentions, l.providers...)
		}
		mentions = append(mentions, e.config.Prices.providers...)
	}
	return e.checkProviders(mentions)
}

func (e *Engine) checkProviders(mentions []mention) error {
	if len(mentions) == 0 {
		return nil
	}
	providers, err := e.evalAtStart(e.program, "llmlimit/stage/providers")
	if err != nil {
		return mentions[0].fail("the policy cannot list its providers: " + err.Error())
	}
	known := newDecoder(e, providers, false).each(decoder.text)
	for _, m := range mentions {
		if !fitsAny(m.name, known...) {
			return m.fail("the policy knows no provider " + document.Quote(m.name) + document.Suggest(m.name, known))
		}
	}
	return nil
}
