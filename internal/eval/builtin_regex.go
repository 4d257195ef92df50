package eval

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

var regexBuiltins = []builtin{
	{"regex.match", "ss", 0, func(m *machine, a []Value) Value { return m.regexMatch(a[0].text(), a[1].text()) }},
	{"regex.is_valid", "x", 0, func(m *machine, a []Value) Value {
		return Bool(a[0].kind == KindString && m.compileRegex(a[0].text()).regex != nil)
	}},
	{"regex.split", "ss", 0, regexSplit},
	{"regex.find_n", "ssn", shares, func(m *machine, a []Value) Value { return m.regexFind(a, false) }},
	{"regex.find_all_string_submatch_n", "ssn", shares, func(m *machine, a []Value) Value { return m.regexFind(a, true) }},
	{"regex.replace", "sss", shares, regexReplace},
	{"regex.template_match", "ssss", 0, templateMatch},
}

// pattern is a compiled regex.
type pattern struct {
	regex *regexp.Regexp // nil if the text was invalid
	size  int            // about how many states a match may have to try at each byte
}

// Compiling costs so many steps and bytes for each unit of a pattern's size. Matching
// costs a step for each sizeBytesPerStep of its size times the text's length.
const (
	compileSteps     = 16
	compileBytes     = 128
	sizeBytesPerStep = 16
)

func (m *machine) compileRegex(text string) pattern {
	p, ok := m.program.patterns.entries[text]
	if ok {
		return p
	}
	text = strings.Clone(text)
	m.spend(len(text) * compileSteps)
	if tree, err := syntax.Parse(text, syntax.Perl); err == nil {
		p.size = regexSize(tree)
		m.spend(p.size * compileSteps)
		m.allocate(p.size * compileBytes)
		p.regex, _ = regexp.Compile(text) // it parsed
	}
	m.program.patterns.put(text, p, p.size*compileBytes)
	return p
}

// regexSize estimates a regex's instructions without expanding its repeats.
func regexSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += regexSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}

// regexFor pays for a pass over s, and returns nil if the builtin has failed.
func (m *machine) regexFor(text, s string) *regexp.Regexp {
	p := m.compileRegex(text)
	if p.regex == nil {
		m.fail("not a valid regular expression")
		return nil
	}
	// costlySteps makes the calling function one whose results are remembered.
	m.spend(costlySteps + len(s) + len(s)*p.size/sizeBytesPerStep)
	return p.regex
}

func (m *machine) regexMatch(text, s string) Value {
	if re := m.regexFor(text, s); re != nil {
		return Bool(re.MatchString(s))
	}
	return Value{}
}

// regexMatches returns the offsets of up to n matches, or of all if n is negative.
func (m *machine) regexMatches(re *regexp.Regexp, s string, n int) [][]int {
	matchBytes := collectionBytes + (re.NumSubexp()+2)*valueBytes
	if affordable := m.bytes/matchBytes + 1; n < 0 || n > affordable {
		n = affordable
	}
	matches := re.FindAllStringSubmatchIndex(s, n)
	m.allocate(len(matches) * matchBytes)
	return matches
}

func regexSplit(m *machine, a []Value) Value {
	re := m.regexFor(a[0].text(), a[1].text())
	if re == nil {
		return Value{}
	}
	// More parts than this exceed the budget when the result is paid for.
	return arrayOf(re.Split(a[1].text(), m.bytes/valueBytes+1), String)
}

func (m *machine) regexFind(a []Value, withGroups bool) Value {
	ints, ok := m.integers(a, 2)
	if !ok {
		return Value{}
	}
	s := a[1].text()
	re := m.regexFor(a[0].text(), s)
	if re == nil {
		return Value{}
	}
	return arrayOf(m.regexMatches(re, s, ints[0]), func(offsets []int) Value {
		if !withGroups {
			return String(s[offsets[0]:offsets[1]])
		}
		groups := make([]Value, len(offsets)/2)
		for i := range groups { // an unmatched group is at -1
			groups[i] = String(s[max(0, offsets[2*i]):max(0, offsets[2*i+1])])
		}
		return Array(groups...)
	})
}

func regexReplace(m *machine, a []Value) Value {
	s, template := a[0].text(), a[2].text()
	re := m.regexFor(a[1].text(), s)
	if re == nil {
		return Value{}
	}
	m.allocate(len(s))
	var text []byte
	done, references := 0, strings.Count(template, "$")
	for _, offsets := range m.regexMatches(re, s, -1) {
		m.allocate(len(template) + references*(offsets[1]-offsets[0]))
		text = re.ExpandString(append(text, s[done:offsets[0]]...), template, s, offsets)
		done = offsets[1]
	}
	return String(string(text) + s[done:])
}

// templateMatch takes literal text with regexes between delimiters, which may nest.
func templateMatch(m *machine, a []Value) Value {
	template, opening, closing := a[0].text(), a[2].text(), a[3].text()
	if len(opening) != 1 || len(closing) != 1 {
		return m.fail("a delimiter must be one character")
	}
	expression := []string{"^"}
	depth, done := 0, 0
	for i := 0; i < len(template) && depth >= 0; i++ {
		switch template[i] {
		case opening[0]:
			depth++
			if depth == 1 {
				expression, done = append(expression, regexp.QuoteMeta(template[done:i])), i+1
			}
		case closing[0]:
			depth--
			if depth == 0 {
				if m.regexFor("^"+template[done:i]+"$", "") == nil {
					return Value{}
				}
				expression, done = append(expression, "(", template[done:i], ")"), i+1
			}
		}
	}
	if depth != 0 {
		return m.fail("unbalanced delimiters")
	}
	return m.regexMatch(strings.Join(expression, "")+regexp.QuoteMeta(template[done:])+"$", a[1].text())
}
