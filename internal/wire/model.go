package wire

import "strings"

// datePatterns are how providers end the name of a model's snapshot. A 0 stands for any digit.
var datePatterns = [...]string{"-0000-00-00", "-00000000", "@00000000"}

// WithoutDate returns the name by which a snapshot is usually asked for: gpt-5 for gpt-5-2025-08-07.
func WithoutDate(model string) string {
	const longest = len("-0000-00-00")
	end := strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return '0'
		}
		return r
	}, model[max(len(model)-longest, 0):])
	for _, pattern := range datePatterns {
		if strings.HasSuffix(end, pattern) {
			return model[:len(model)-len(pattern)]
		}
	}
	return model
}

// SameModel reports whether two names differ in no more than letter case and a date.
func SameModel(a, b string) bool { return strings.EqualFold(WithoutDate(a), WithoutDate(b)) }
