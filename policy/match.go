package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
)

// This file divides a limit's match between Go and Rego. Go checks the keys that differ from caller to
// caller, and all that the Rego of release 0.1 does not know, so that stored plans honour those too.

// regoKeys are the keys that Rego checks, unless one of their patterns is marked.
var regoKeys = []string{"provider", "model", "route", "host", "headers"}

// readMatch keeps the conditions that Go checks. Rego finds the others in the canonical document.
func (l *Limit) readMatch(n node, c *Config) {
	n.Object(matchFields(func(k condition, written []writtenPattern) {
		if l.futile == nil {
			l.futile = firstFutile(&k, written)
		}
		l.noteNames(&k, written, c)
		if slices.Contains(regoKeys, k.key) && !slices.ContainsFunc(written, func(w writtenPattern) bool { return isMarked(w.text) }) {
			l.regoPatterns += len(written)
			return
		}
		l.conditions = append(l.conditions, k)
		l.checksModel = l.checksModel || k.key == "model"
	}))
}

// noteNames remembers what the engine must know of a condition, or is yet to confirm.
func (l *Limit) noteNames(k *condition, written []writtenPattern, c *Config) {
	switch k.key {
	case "tenant":
		l.tenants = k.patterns
		for _, w := range written {
			l.noteTenant(strings.TrimPrefix(w.text, exclusionMark), w.at)
		}
	case "key":
		l.keys = k.patterns
	case "upstream":
		l.upstreams = k.patterns
		requireKnown(written, c.UpstreamNames(), "no pool has an upstream")
	case "model":
		l.namesLongModels = k.patterns.namesLongModels
	case "provider":
		for _, w := range written {
			l.providers = append(l.providers, mentionAt(w.at, w.glob))
		}
	}
}

// noteTenant remembers that the limit names a tenant otherwise than by a digest.
// It returns the name without any literalPrefix.
func (l *Limit) noteTenant(name string, at node) string {
	if l.namedTenant.name == "" && !document.IsDigest(name) && name != "*" {
		l.namedTenant = mentionAt(at, name)
	}
	return strings.TrimPrefix(name, literalPrefix)
}

// Applies checks the parts of the limit's match that Admit leaves open.
func (l *Limit) Applies(c *Call) bool {
	for i := range l.conditions {
		if !l.conditions[i].holds(c) {
			return false
		}
	}
	return true
}

// ChecksModel reports whether Applies needs the call's model.
func (l *Limit) ChecksModel() bool { return l.checksModel }

// regoData returns data.config: the canonical document, less the keys of a match that have a marked pattern.
func (c *Config) regoData() map[string]any {
	limits, _ := c.data["limits"].([]any)
	if limits == nil {
		return c.data
	}
	data, stripped := maps.Clone(c.data), make([]any, len(limits))
	for i, item := range limits {
		limit := item.(map[string]any)
		if match, given := limit["match"].(map[string]any); given && c.Limits[i].conditions != nil {
			limit = maps.Clone(limit)
			limit["match"] = withoutMarked(match)
		}
		stripped[i] = limit
	}
	data["limits"] = stripped
	return data
}

// withoutMarked takes a match, or its headers.
func withoutMarked(match map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range match {
		switch value := value.(type) {
		case map[string]any:
			kept[key] = withoutMarked(value)
		case []any:
			kept[key] = value
			for _, pattern := range value {
				if isMarked(pattern.(string)) {
					delete(kept, key)
				}
			}
		}
	}
	return kept
}

// Misfit is a part of a match that rules a call out.
type Misfit struct {
	// Field is a path such as "match.model".
	Field string
	// Excluded means that the call would fit but for an exclusion.
	Excluded bool
}

// Misfits compares the call with every key of a match, given as JSON. It is for tools.
func (c *Call) Misfits(match string) (all []Misfit) {
	_, _ = document.Read(match, func(n node) {
		n.Field = "match"
		n.Object(matchFields(func(k condition, _ []writtenPattern) {
			if !k.holds(c) {
				k.patterns.except = nil
				all = append(all, Misfit{k.field, k.holds(c)})
			}
		}))
	})
	return all
}
