package wire

import "strings"

// datePatterns are how providers end the name of a model's snapshot. A 0 stands for any digit.
var datePatterns = [...]string{"-0000-00-00", "-00000000", "@00000000"}

// WithoutDate returns the name by which a snapshot is usually asked for: gpt-5 for gpt-5-2025-08-07.
func WithoutDate(model string) string {
	for _, pattern := range datePatterns {
		start, matched := len(model)-len(pattern), 0
		for start >= 0 && matched < len(pattern) && fitsDate(model[start+matched], pattern[matched]) {
			matched++
		}
		if matched == len(pattern) {
			return model[:start]
		}
	}
	return model
}

func fitsDate(c, pattern byte) bool { return c == pattern || pattern == '0' && isDigit(c) }

// SameModel reports whether two names differ in no more than letter case and a date.
func SameModel(a, b string) bool { return strings.EqualFold(WithoutDate(a), WithoutDate(b)) }

// ResellsModel reports whether a name is a platform's for a vendor's model, as us.anthropic.claude-x-v1:0 is for claude-x.
// Both are in lower case.
func ResellsModel(name, model string) bool {
	if version := strings.LastIndex(name, "-v"); version > 0 && strings.Trim(name[version+2:], "0123456789:") == "" {
		name = name[:version]
	}
	prefix, found := strings.CutSuffix(WithoutDate(name), WithoutDate(model))
	return found && (strings.HasSuffix(prefix, "/") || strings.HasSuffix(prefix, "."))
}
