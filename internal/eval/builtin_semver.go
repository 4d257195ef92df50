package eval

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

var semverBuiltins = []builtin{
	{"semver.is_valid", "x", 0, func(_ *machine, a []Value) Value {
		text, _ := a[0].Text()
		_, ok := parseVersion(text)
		return Bool(ok)
	}},
	{"semver.compare", "ss", 0, func(m *machine, a []Value) Value {
		x, xValid := parseVersion(a[0].text())
		y, yValid := parseVersion(a[1].text())
		if !xValid || !yValid {
			return m.fail("not a valid SemVer")
		}
		return intValue(x.compare(y))
	}},
}

type version struct {
	numbers    [3]int64
	preRelease []string
}

func parseVersion(text string) (v version, ok bool) {
	text, build, hasBuild := strings.Cut(strings.TrimPrefix(text, "v"), "+")
	if hasBuild && slices.ContainsFunc(strings.Split(build, "."), badIdentifier) {
		return v, false
	}
	text, preRelease, hasPreRelease := strings.Cut(text, "-")
	if hasPreRelease {
		v.preRelease = strings.Split(preRelease, ".")
	}
	if slices.ContainsFunc(v.preRelease, badIdentifier) || slices.ContainsFunc(v.preRelease, zeroPadded) {
		return v, false
	}
	more := false
	for i := range v.numbers {
		var digits string
		digits, text, more = strings.Cut(text, ".")
		n, err := strconv.ParseInt(digits, 10, 64) // signs were cut off above
		if err != nil || zeroPadded(digits) {
			return v, false
		}
		v.numbers[i] = n
	}
	return v, !more
}

func badIdentifier(s string) bool {
	return s == "" || strings.ContainsFunc(s, func(r rune) bool {
		return r != '-' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	})
}

func numeric(s string) bool { return skipDigits(s, 0) == len(s) }

func zeroPadded(s string) bool { return len(s) > 1 && s[0] == '0' && numeric(s) }

func (v version) compare(other version) int {
	if order := slices.Compare(v.numbers[:], other.numbers[:]); order != 0 {
		return order
	}
	if len(v.preRelease) == 0 || len(other.preRelease) == 0 { // a release is the later
		return cmp.Compare(len(other.preRelease), len(v.preRelease))
	}
	return slices.CompareFunc(v.preRelease, other.preRelease, func(x, y string) int {
		switch {
		case numeric(x) && numeric(y):
			return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
		case numeric(x):
			return -1
		case numeric(y):
			return 1
		}
		return strings.Compare(x, y)
	})
}
