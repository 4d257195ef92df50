package jsonview

import (
	"strings"

	"github.com/valyala/fastjson"
)

// Valid reports whether text is one JSON value of at most so many levels.
// It takes a second library, since jsonparser does not check what it skips.
func Valid(text string, levels int) bool {
	depth, whole := survey(text)
	return whole && depth <= levels && fastjson.Validate(text) == nil
}

// Depth returns the number of levels in text, which need not be valid.
func Depth(text string) int {
	depth, _ := survey(text)
	return depth
}

// survey finds what fastjson must not be given. That library recurses, misses a control character before an
// escape, is slow to refuse text that is cut off, and after a misspelled word copies the rest at each level.
func survey(text string) (deepest int, whole bool) {
	depth, faulty := 0, false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				faulty = faulty || text[i] < ' '
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		case 't', 'f', 'n':
			rest := text[i:]
			faulty = faulty || !strings.HasPrefix(rest, "true") && !strings.HasPrefix(rest, "false") && !strings.HasPrefix(rest, "null")
		}
	}
	return deepest, text != "" && depth == 0 && !faulty
}
