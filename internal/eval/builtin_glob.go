package eval

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A glob is run as a regex, which is already linked and never backtracks for long.
var globBuiltins = []builtin{
	{"glob.match", "sxs", 0, globMatch},
	{"glob.quote_meta", "s", 0, func(_ *machine, a []Value) Value {
		var quoted []byte
		for _, c := range []byte(a[0].text()) {
			if strings.IndexByte(`*?\[]{}`, c) >= 0 {
				quoted = append(quoted, '\\')
			}
			quoted = append(quoted, c)
		}
		return String(string(quoted))
	}},
}

func globMatch(m *machine, a []Value) Value {
	if a[1].kind != KindNull && a[1].kind != KindArray {
		return m.wrongType(1)
	}
	var delimiters []byte
	for _, delimiter := range a[1].Items() {
		text, _ := delimiter.Text()
		r, size := utf8.DecodeRuneInString(text)
		if text == "" || size != len(text) {
			return m.wrongType(1)
		}
		delimiters = appendClassRune(delimiters, r)
	}
	single := "."
	if len(delimiters) > 0 {
		single = "[^" + string(delimiters) + "]"
	} else if a[1].kind == KindArray {
		single = "[^.]"
	}
	m.allocate(int(a[0].n) * len(single))
	expression, ok := globToRegex(a[0].text(), single)
	if !ok {
		return m.fail("not a valid glob")
	}
	m.spend(len(expression))
	return m.regexMatch(expression, a[2].text())
}

// globToRegex translates the syntax of github.com/gobwas/glob, which OPA uses. single
// matches a character that is no delimiter.
func globToRegex(glob, single string) (expression string, ok bool) {
	out, depth := []byte(`(?s)^`), 0
	for ok = utf8.ValidString(glob); ok && glob != ""; {
		switch c := takeRune(&glob); {
		case c == '*' && strings.HasPrefix(glob, "*"):
			out, glob = append(out, ".*"...), glob[1:]
		case c == '*':
			out = append(append(out, single...), '*')
		case c == '?':
			out = append(out, single...)
		case c == '[':
			out, ok = appendClass(out, &glob)
		case c == '{':
			out, depth = append(out, "(?:"...), depth+1
		case c == ',' && depth > 0:
			out = append(out, '|')
		case c == '}' && depth > 0:
			out, depth = append(out, ')'), depth-1
		case c == '\\':
			c = takeRune(&glob)
			ok = c >= 0
			fallthrough
		default:
			out = append(out, regexp.QuoteMeta(string(c))...)
		}
	}
	return string(out) + "$", ok && depth == 0
}

// takeRune returns -1 at the end of s.
func takeRune(s *string) rune {
	if *s == "" {
		return -1
	}
	r, size := utf8.DecodeRuneInString(*s)
	*s = (*s)[size:]
	return r
}

// appendClass translates what follows a "[": one range, or a list of characters.
func appendClass(out []byte, glob *string) (_ []byte, ok bool) {
	out = append(out, '[')
	*glob, ok = strings.CutPrefix(*glob, "!")
	if ok {
		out = append(out, '^')
	}
	c := takeRune(glob)
	*glob, ok = strings.CutPrefix(*glob, "-")
	if ok {
		high := takeRune(glob)
		out = appendClassRune(append(appendClassRune(out, c), '-'), high)
		return append(out, ']'), takeRune(glob) == ']' && c <= high
	}
	for ; c != ']' && c >= 0; c, ok = takeRune(glob), true {
		if c == '\\' {
			c = takeRune(glob)
		}
		out = appendClassRune(out, c)
	}
	return append(out, ']'), ok && c == ']'
}

func appendClassRune(out []byte, r rune) []byte {
	return append(strconv.AppendInt(append(out, `\x{`...), int64(r), 16), '}')
}
