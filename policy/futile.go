package policy

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
)

// This file finds patterns that can never fit, and so turn their limit off. Earlier
// releases accepted them, and what they printed must still load. So the tools refuse
// such a pattern, and the module only warns.

// notePattern remembers the limit's first pattern that can never fit.
func (l *Limit) notePattern(pattern string, at node, whyNever func(string) string) {
	if reason := whyNever(pattern); reason != "" && l.futile == nil {
		l.futile = mentionAt(at, pattern).fail(document.Quote(pattern) + " can never fit: " + reason)
	}
}

const noNegation = "a pattern cannot exclude. Name what the limit is for, or return the limit from Rego"

func whyNeverFits(pattern string) string {
	if strings.HasPrefix(pattern, "!") {
		return noNegation
	}
	return ""
}

// whyNeverFitsModel also knows the syntax of other kinds of pattern, which no model's name has.
func whyNeverFitsModel(pattern string) string {
	foreign := []string{`\`, ".+", "[0-9]", "[a-z]", "[^", "[!", "{", "}"}
	switch {
	case strings.HasPrefix(pattern, "not ") || strings.HasPrefix(pattern, "-"):
		return noNegation
	case strings.HasPrefix(pattern, "%") || strings.HasSuffix(pattern, "%") ||
		slices.ContainsFunc(foreign, func(syntax string) bool { return strings.Contains(pattern, syntax) }):
		return `a pattern's only special character is "*"`
	}
	return whyNeverFits(pattern)
}

func whyNeverFitsPath(pattern string) string {
	if strings.ContainsAny(pattern, "{}") {
		return `a pattern's only special character is "*"`
	}
	return whyNeverFits(pattern)
}

// FutilePattern returns an error for the first pattern of the configuration that can never fit, or nil.
func (e *Engine) FutilePattern() error { return e.futilePatternIn(e.config.Limits) }

// FutilePatternIn is FutilePattern for a value of the limits override. It is for tools.
func (e *Engine) FutilePatternIn(limits eval.Value) error {
	return e.futilePatternIn(decodeCustomLimits(newDecoder(e, listOfLimits(limits), false)))
}

func (e *Engine) futilePatternIn(limits []*Limit) error {
	var providers []mention
	for _, l := range limits {
		if l.futile != nil {
			return l.futile
		}
		providers = append(providers, l.providers...)
	}
	if e.program.Defines(customPackage + "provider") { // which can make up any name
		return nil
	}
	return e.checkProviders(providers)
}
