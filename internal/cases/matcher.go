package cases

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
)

// observed is something that the module did, as text.
type observed struct {
	text    string
	present bool
}

func present(text string) observed { return observed{text, true} }

func presentUnlessEmpty(text string) observed { return observed{text, text != ""} }

func (o observed) String() string {
	if !o.present {
		return "absent"
	}
	return show(o.text)
}

// show quotes all but a plain word or figure, so that nothing can pass for the report's own text.
func show(text string) string {
	const longest = 500
	if len(text) > longest {
		return strconv.Quote(strings.ToValidUTF8(text[:longest], "")) + "..."
	}
	if plainWord.MatchString(text) && text != "absent" && text != "present" {
		return text
	}
	if strconv.CanBackquote(text) && strings.Contains(text, `"`) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

var plainWord = regexp.MustCompile(`^[\w.:/-]+$`)

// matcher is one condition on a value.
type matcher struct {
	description string
	matches     func(observed) bool
}

var absent = matcher{"absent", func(o observed) bool { return !o.present }}

func equals(text string) matcher {
	return matcher{show(text), func(o observed) bool { return o == present(text) }}
}

func contains(text string) matcher {
	return matcher{"text with " + show(text), func(o observed) bool { return strings.Contains(o.text, text) }}
}

func lacks(text string) matcher {
	return matcher{"no " + show(text), func(o observed) bool { return !strings.Contains(o.text, text) }}
}

// scale is a kind of figure: how a case writes one, and how the module does.
type scale struct{ written, seen func(string) (int64, error) }

var (
	counts    = scale{document.ParseCount, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }}
	durations = scale{nanoseconds(document.ParseDuration), nanoseconds(time.ParseDuration)}
)

func nanoseconds(parse func(string) (time.Duration, error)) func(string) (int64, error) {
	return func(text string) (int64, error) {
		d, err := parse(text)
		return int64(d), err
	}
}

func (s scale) between(description string, least, most int64) matcher {
	return matcher{description, func(o observed) bool {
		v, err := s.seen(o.text)
		return err == nil && least <= v && v <= most
	}}
}

// read takes a figure, or a range such as 1..5 of which either end may be left out.
func (s scale) read(text string) (matcher, error) {
	if strings.Contains(text, "...") {
		return matcher{}, errors.New("a range has two dots, as in 1..5")
	}
	low, high, isRange := strings.Cut(text, "..")
	low, high = strings.TrimSpace(low), strings.TrimSpace(high)
	if !isRange {
		high = low
	}
	ends := []int64{0, math.MaxInt64}
	for i, end := range []string{low, high} {
		var err error
		if end != "" {
			if ends[i], err = s.written(end); err != nil {
				return matcher{}, errors.New(document.Quote(end) + " " + err.Error())
			}
		}
	}
	switch {
	case ends[0] == 0 && ends[1] == math.MaxInt64:
		return matcher{}, errors.New("any figure would do, so it could not fail")
	case ends[0] > ends[1]:
		return matcher{}, errors.New("the range is backwards")
	}
	return s.between(text, ends[0], ends[1]), nil
}

func readFigure(n node, s scale) []matcher {
	m, err := s.read(strings.TrimSpace(n.Verbatim()))
	if err != nil {
		n.Fail("%v", err)
	}
	return []matcher{m}
}

// isWord reports whether n is the given keyword. In quotes it is only text.
func isWord(n node, word string) bool {
	return n.Unquoted() && strings.EqualFold(n.Value.Str, word)
}

var rangeForm = regexp.MustCompile(`^(\d[\w.,]*? ?\.\.+ ?(\d[\w.,]*)?|\.\. ?\d[\w.,]*)$`)

// readText reads the conditions on a header or another text.
func readText(n node) []matcher {
	switch {
	case n.Value.IsObject():
		return readConditions(n)
	case n.IsNull():
		n.Fail("has no value: write absent, or the value to expect")
	case isWord(n, "absent"):
		return []matcher{absent}
	case isWord(n, "present"):
		return []matcher{{"present", func(o observed) bool { return o.present }}}
	case rangeForm.MatchString(n.Verbatim()):
		// An "m" is taken for minutes, since limit headers hold durations more often than millions.
		if _, err := durations.read(n.Verbatim()); err == nil && strings.ContainsAny(n.Verbatim(), "smhd") {
			return readFigure(n, durations)
		}
		return readFigure(n, counts)
	}
	return []matcher{equalsAsWritten(n.Verbatim())}
}

// equalsAsWritten also lets 200k stand for 200000, and 1m for 1m0s.
func equalsAsWritten(text string) matcher {
	m := equals(text)
	forms := []matcher{m}
	for _, s := range []scale{counts, durations} {
		if v, err := s.written(text); err == nil && text != "" && '0' <= text[0] && text[0] <= '9' {
			forms = append(forms, s.between("", v, v))
		}
	}
	m.matches = func(o observed) bool { return slices.ContainsFunc(forms, func(f matcher) bool { return f.matches(o) }) }
	return m
}

func readConditions(n node) (matchers []matcher) {
	keys := []string{"equals", "contains", "lacks", "matches"}
	f := n.Members(keys...)
	for _, key := range keys {
		for _, item := range someItems(f[key]) {
			if item.Verbatim() == "" && key != "equals" {
				item.Fail("is empty")
			}
			pattern := func(text string) matcher { return readPattern(item, text) }
			read := map[string]func(string) matcher{"equals": equals, "contains": contains, "lacks": lacks, "matches": pattern}
			matchers = append(matchers, read[key](item.Verbatim()))
		}
	}
	if len(matchers) == 0 {
		n.Fail("expects nothing: give one of %s", strings.Join(keys, ", "))
	}
	return matchers
}

func readPattern(n node, text string) matcher {
	re, err := regexp.Compile(text)
	if err != nil {
		n.Fail("%v", err)
	}
	return matcher{"a match for " + show(text), func(o observed) bool { return o.present && re.MatchString(o.text) }}
}
