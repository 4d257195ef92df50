package wire

import (
	"strings"
	"unicode/utf8"
)

// maxModel is the longest model name that is kept, in bytes.
const maxModel = 256

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return lower(c)-'a' < 26 }

// is reports whether s is word, which must be in lower case, ignoring ASCII case.
func is(s, word string) bool {
	return len(s) == len(word) && startsWith(s, word)
}

// startsWith reports whether s starts with word, which must be in lower case, ignoring ASCII case.
func startsWith(s, word string) bool {
	if len(s) < len(word) {
		return false
	}
	for i := range len(word) {
		if lower(s[i]) != word[i] {
			return false
		}
	}
	return true
}

// truncate cuts s to at most n bytes, between characters.
func truncate(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

func containsAny(s string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(s, part) {
			return true
		}
	}
	return false
}
