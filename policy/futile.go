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

// firstFutile returns an error for the first of a condition's patterns that can never fit, or nil.
func firstFutile(k *condition, written []writtenPattern) *ConfigError {
	for _, w := range written {
		if reason := whyNeverFits(k, &w); reason != "" {
			return &ConfigError{Field: w.at.Field, Offset: w.at.Offset, Reason: document.Quote(w.text) + " can never fit: " + reason}
		}
	}
	return nil
}

func whyNeverFits(k *condition, w *writtenPattern) string {
	canBeAbsent := k.key == "headers" || k.key == "upstream" || k.key == "endpoint"
	switch {
	case !w.excludes && k.patterns.excludes(w.glob): // only a star of the exclusion's can fit a star of its own
		return "an exclusion in the same list rules out all that it names"
	case w.excludes && w.glob == "*" && !canBeAbsent:
		return "it excludes every call"
	case w.excludes && strings.HasPrefix(w.glob, exclusionMark) && k.key != "headers" && k.key != "tenant":
		return `one "!" excludes, and a second has no meaning`
	case strings.HasPrefix(w.text, literalMark) && k.key != "headers":
		return `only a header's value can start with \!`
	case k.key == "model":
		return whyNeverFitsModel(w.glob)
	case k.key == "path" && strings.ContainsAny(w.glob, "{}"):
		return onlyStars
	}
	return ""
}

const onlyStars = `a pattern's only special characters are "*" and a leading "!"`

// whyNeverFitsModel knows the syntax of other kinds of pattern, which no model's name has.
func whyNeverFitsModel(pattern string) string {
	foreign := []string{`\`, ".+", "[0-9]", "[a-z]", "[^", "[!", "{", "}"}
	switch {
	case strings.HasPrefix(pattern, "not ") || strings.HasPrefix(pattern, "-"):
		return `to exclude, start the pattern with "!"`
	case strings.HasPrefix(pattern, "%") || strings.HasSuffix(pattern, "%") ||
		slices.ContainsFunc(foreign, func(syntax string) bool { return strings.Contains(pattern, syntax) }):
		return onlyStars
	}
	return ""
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
