package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

type stoppedClock time.Time

func (c stoppedClock) Now() time.Time { return time.Time(c) }

func withOverride(text string) string {
	return `{"tenant":"header:x-team","limits":[{"name":"l","rpm":1,"tpm":10,"overrides":{"a":` + text + `}}]}`
}

func TestOverridesExpire(t *testing.T) {
	const raise = `{"tpm":80,"until":"2027-01-31T18:00Z"}`
	for text, want := range map[string][2]string{
		raise:                                 {"1 80 false", "1 10 true"},
		`[` + raise + `, {"rpm":2,"tpm":20}]`: {"2 80 false", "2 20 true"},
		`[{"rpm":2}, ` + raise + `]`:          {"2 80 false", "2 10 true"},
		`[` + raise + `, {"tpm":40,"until":"2028-01-01T00:00Z"}]`: {"1 80 false", "1 40 true"},
	} {
		l, end := mustParse(t, withOverride(text)).Limits[0], time.Date(2027, 1, 31, 18, 0, 0, 0, time.UTC)
		for i, at := range []time.Time{end.Add(-time.Second), end} {
			f := l.FiguresOf("a", "", stoppedClock(at))
			equal(t, text, fmt.Sprint(f.Meters[0].Amount, f.Meters[1].Amount, f.AfterExpiry), want[i])
		}
	}
}

func TestSpellingsOfAnExpiry(t *testing.T) {
	for _, text := range []string{"2027-01-31T18:00:00Z", "2027-01-31t18:00z", "2027-01-31 18:00 UTC", "2027-01-31 19:00:00 +01:00", "2027-01-31T18:00:00.000Z", "2027-01-31T19:00:00+0100"} {
		l := mustParse(t, withOverride(`{"tpm":80,"until":"`+text+`"}`)).Limits[0]
		equal(t, text, l.FiguresOf("a", "", stoppedClock{}).Until, time.Date(2027, 1, 31, 18, 0, 0, 0, time.UTC).Unix())
	}
	for text, want := range map[string]string{
		`{"tpm":1,"until":"2027-01-31"}`: "with a time and a zone", `{"tpm":1,"until":"2027-01-31T18:00"}`: "with a time and a zone",
		`{"tpm":1,"until":"2h"}`: "with a time and a zone", `{"until":"2027-01-31T18:00Z"}`: "overrides nothing", `[]`: "overrides nothing",
		`[{"tpm":1},{"tpm":2}]`: "only one",
	} {
		if _, err := ParseConfig([]byte(withOverride(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q in the error", text, err, want)
		}
	}
}
