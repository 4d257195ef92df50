package wire

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"
)

var testNow = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func fixedNow() time.Time { return testNow }

const (
	ms = time.Millisecond
	// earlierDate is a server's clock, ten seconds behind ours.
	earlierDate = "Fri, 01 Jan 2027 11:59:50 GMT"
)

func TestResetSpellings(t *testing.T) {
	epoch := strconv.FormatInt(testNow.Unix()+30, 10)
	for _, c := range []struct {
		reset, date     string
		want, precision time.Duration
	}{
		{"12ms", "", 12 * ms, ms},
		{"6m0s", "", 6 * time.Minute, ms},
		{"2m59.56s", "", 179560 * ms, ms},
		{"1d2h", "", 26 * time.Hour, ms},
		{"0", "", 0, time.Second},
		{" 55 ", earlierDate, 55 * time.Second, time.Second},
		{"0.25", "", 250 * ms, ms},
		{epoch, "", 30 * time.Second, time.Second},
		{epoch + "250", "", 30250 * ms, ms},
		{epoch + "250", earlierDate, 40250 * ms, time.Second},
		{"2027-01-01T12:00:05Z", "", 5 * time.Second, time.Second},
		{"2027-01-01T21:00:05.5+09:00", "nonsense", 5500 * ms, ms},
		{"2027-01-01T12:00:05Z", earlierDate, 15 * time.Second, time.Second},
		{"2020-01-01T00:00:00Z", "", 0, time.Second},
		{"99999999999999999999999h", "", maxDuration, ms},
		{"99999999999999999999999", "", maxDuration, ms},
		{"-1", "", -1, 0},
		{"soon", "", -1, 0},
		{"5 apples", "", -1, 0},
	} {
		got := ParseLimits(Headers{{"x-ratelimit-reset-tokens", c.reset}, {"date", c.date}}, testSpellings, fixedNow)[MeterTokens]
		if got.Reset != c.want || got.ResetPrecision != c.precision {
			t.Errorf("%+v: got %v within %v", c, got.Reset, got.ResetPrecision)
		}
	}
}

func TestSpansAgreeWithPackageTime(t *testing.T) {
	g := seeded(1)
	for range 5000 {
		want := time.Duration(g.Int64N(1 << g.IntN(54)))
		if got, rest, ok := cutDuration(want.String()); got != want || rest != "" || !ok {
			t.Fatalf("%v: got %v, %q, %v", want, got, rest, ok)
		}
	}
}

func TestLimitsAreNormalised(t *testing.T) {
	const prefix = "x-ratelimit-"
	for name, c := range map[string]struct {
		headers Headers
		want    map[string]string // changes, by what follows the prefix; "" is a removal
	}{
		"already normal": {Headers{{prefix + "limit-tokens", "100"}, {prefix + "remaining-tokens", "0"}, {prefix + "reset-tokens", "6m0s"}}, map[string]string{}},
		"never invented": {Headers{{prefix + "limit-tokens", "100"}}, map[string]string{}},
		"not covered":    {Headers{{prefix + "limit-output-tokens", "100"}}, map[string]string{}},
		"azure": {Headers{{prefix + "limit-requests", "10.0"}, {prefix + "reset-requests", "1"}, {prefix + "renewalperiod-requests", "10"}},
			map[string]string{"limit-requests": "10", "reset-requests": "1s", "window-requests": "10s"}},
		"azure, no figures": {Headers{{prefix + "limit-tokens", "-1"}, {prefix + "remaining-tokens", "-1"}, {prefix + "reset-tokens", "0"}},
			map[string]string{"limit-tokens": "", "remaining-tokens": "", "reset-tokens": ""}},
		"a reset apart": {Headers{{prefix + "remaining-tokens", "5"}, {"x-rate-limit-reset-tokens", "55"}}, map[string]string{"reset-tokens": "55s"}},
		"below a ms":    {Headers{{prefix + "reset-tokens", "500µs"}}, map[string]string{"reset-tokens": "1ms"}},
		"anthropic": {Headers{{"anthropic-ratelimit-input-tokens-limit", "9000"}, {"anthropic-ratelimit-input-tokens-remaining", "1000"}, {"anthropic-ratelimit-input-tokens-reset", "2027-01-01T12:01:30Z"}},
			map[string]string{"limit-input-tokens": "9000", "remaining-input-tokens": "1000", "reset-input-tokens": "1m30s"}},
		"the project is tighter": {Headers{{prefix + "limit-tokens", "100"}, {prefix + "remaining-tokens", "90"}, {prefix + "reset-tokens", "6s"},
			{prefix + "limit-project-tokens", "20"}, {prefix + "remaining-project-tokens", "10"}},
			map[string]string{"limit-tokens": "20", "remaining-tokens": "10", "reset-tokens": ""}},
	} {
		got := map[string]string{}
		// More headers than the index can number.
		h := append(slices.Repeat(Headers{{"x-filler", "1"}, {"", ""}}, 200), c.headers...)
		limits := ParseLimits(h, testSpellings, fixedNow)
		set := func(name, value string) { got[name[len(prefix):]] = value }
		limits.Spell(h, set, func(name string) { set(name, "") })
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTighten(t *testing.T) {
	// From the loosest to the tightest.
	readings := []Reading{
		NoLimits()[0], {Limit: -1, Remaining: -1, Reset: 5}, {Limit: 50, Remaining: -1, Reset: -1}, {Limit: 5, Remaining: 4, Reset: 9},
		{Limit: 900, Remaining: 0, Reset: 1}, {Limit: 900, Remaining: 0, Reset: 2}, {Limit: 800, Remaining: 0, Reset: 2},
	}
	for i, a := range readings {
		for j, b := range readings {
			limits := Limits{a}
			limits.Tighten(0, b)
			if limits[0] != readings[max(i, j)] {
				t.Errorf("%+v and %+v gave %+v", a, b, limits[0])
			}
		}
	}
}

func TestParseWaits(t *testing.T) {
	for _, c := range []struct {
		headers Headers
		want    Waits
	}{
		{Headers{{"retry-after", "1"}, {"retry-after-ms", "0"}}, Waits{RetryAfter: time.Second}},
		{Headers{{"retry-after", "0.5"}, {"retry-after-ms", "12.5"}, {"x-amz-retry-after", "80"}}, Waits{RetryAfterMs: 12500 * time.Microsecond, RetryAfter: 500 * ms, AmzRetryAfter: 80 * ms}},
		{Headers{{"x-ms-retry-after-ms", "7"}, {"retry-after", "3, 3"}}, Waits{RetryAfterMs: 7 * ms, RetryAfter: 3 * time.Second}},
		{Headers{{"retry-after", "Fri, 01 Jan 2027 12:00:20 GMT"}}, Waits{RetryAfter: 20 * time.Second}},
		{Headers{{"retry-after", "Friday, 01-Jan-27 12:00:20 GMT"}, {"date", earlierDate}}, Waits{RetryAfter: 30 * time.Second}},
		{Headers{{"retry-after", earlierDate}, {"retry-after-ms", "-5"}, {"x-amz-retry-after", "NaN"}}, Waits{}},
	} {
		if got := ParseWaits(c.headers, testNow); got != c.want {
			t.Errorf("%q: got %+v, want %+v", c.headers, got, c.want)
		}
	}
}

func TestUsualHeadersAllocateNothing(t *testing.T) {
	h := Headers{{":path", "/v1/models/g:generateContent?key=k"}, {"accept-encoding", "gzip, deflate"}, {"date", earlierDate},
		{"x-ratelimit-limit-tokens", "2000000"}, {"x-ratelimit-remaining-tokens", "1999000"}, {"x-ratelimit-reset-tokens", "1.5s"}}
	dated := Headers{{"date", earlierDate}, {"anthropic-ratelimit-input-tokens-reset", "2027-01-01T12:01:30Z"}}
	if n := testing.AllocsPerRun(10, func() {
		testPaths.Target("POST", h[0][1])
		Credential(h, nil)
		Signed(h)
		NarrowAcceptEncoding(h[1][1])
		ParseLimits(dated, testSpellings, fixedNow)
		limits := ParseLimits(h, testSpellings, fixedNow)
		limits.Spell(h, nil, nil)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzLimits(f *testing.F) {
	f.Add("100", "2m59.56s", earlierDate)
	f.Add("-1", "1777420800000", "")
	f.Fuzz(func(t *testing.T, remaining, reset, date string) {
		h := Headers{{"x-ratelimit-remaining-tokens", remaining}, {"x-ratelimit-reset-tokens", reset}, {"retry-after", reset}, {"date", date}}
		r, wait := ParseLimits(h, testSpellings, fixedNow)[MeterTokens], ParseWaits(h, testNow).RetryAfter
		if r.Remaining < -1 || r.Reset < -1 || r.Reset > maxDuration || wait < 0 || wait > maxDuration {
			t.Errorf("got %+v and %v", r, wait)
		}
	})
}

func TestAFractionalLimitIsNotZero(t *testing.T) {
	h := Headers{{"limit", "0.3"}, {"remaining", "0.3"}}
	got := ParseLimits(h, []Spelling{{Limit: "limit", Remaining: "remaining"}}, time.Now)[MeterRequests]
	if got.Limit != 1 || got.Remaining != 0 {
		t.Errorf("got %+v", got)
	}
}
