package wire

import (
	"math"
	"strings"
	"time"
)

const (
	// maxDuration caps every wait and reset, so that sums of them cannot overflow.
	maxDuration = 400 * 24 * time.Hour
	// maxFigure caps every figure read from a header or a message.
	maxFigure = 1e15
)

// cutNumber reads an unsigned decimal from the start of s.
func cutNumber(s string) (n float64, rest string, ok bool) {
	i := 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		n = n*10 + float64(s[i]-'0')
		if n > maxFigure { // in wasm, min of floats is a call
			n = maxFigure
		}
	}
	if i+1 < len(s) && s[i] == '.' && isDigit(s[i+1]) {
		fraction, scale := 0.0, 1.0
		for i++; i < len(s) && isDigit(s[i]); i++ {
			if scale < 1e12 {
				fraction, scale = fraction*10+float64(s[i]-'0'), scale*10
			}
		}
		n += fraction / scale
	}
	return n, s[i:], i > 0
}

// headerNumber reads a header that holds one number. Of a list it takes the first.
func headerNumber(value string) (float64, bool) {
	n, rest, ok := cutNumber(strings.TrimSpace(value))
	return n, ok && (rest == "" || rest[0] == ',' || rest[0] == ';')
}

func durationOf(n float64, unit time.Duration) time.Duration {
	if n <= 0 || math.IsNaN(n) {
		return 0
	}
	return time.Duration(math.Round(min(n*float64(unit), float64(maxDuration))))
}

// cutDuration reads a length of time from the start of s, written as Go does
// ("1m2.5s") or in words ("1 minute and 5 seconds"). s must be in lower case.
func cutDuration(s string) (duration time.Duration, rest string, ok bool) {
	rest = s
	for {
		n, tail, found := cutNumber(s)
		unit, tail := cutUnit(strings.TrimPrefix(tail, " "))
		if !found || unit == 0 {
			return duration, rest, ok
		}
		duration, rest, ok = min(duration+durationOf(n, unit), maxDuration), tail, true
		if rest == "" {
			return duration, rest, ok
		}
		s = strings.TrimPrefix(strings.TrimLeft(rest, ", "), "and ")
	}
}

func cutLetters(s string) (word, rest string) {
	end := 0
	for end < len(s) && isLetter(s[end]) {
		end++
	}
	return s[:end], s[end:]
}

// wideUnits are not in ASCII, and need no space after them.
var wideUnits = [...]struct {
	name string
	unit time.Duration
}{
	{"µs", time.Microsecond},
	{"μs", time.Microsecond},
	{"毫秒", time.Millisecond},
	{"秒钟", time.Second},
	{"秒", time.Second},
	{"分钟", time.Minute},
	{"分", time.Minute},
	{"小时", time.Hour},
	{"天", 24 * time.Hour},
}

// cutUnit returns the unit that starts s, or 0.
func cutUnit(s string) (unit time.Duration, rest string) {
	if name, rest := cutLetters(s); name != "" {
		return unitNamed(name), rest
	}
	for _, wide := range wideUnits {
		if rest, ok := strings.CutPrefix(s, wide.name); ok {
			return wide.unit, rest
		}
	}
	return 0, s
}

func unitNamed(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

// dateLayouts are RFC 3339 and HTTP's three forms.
var dateLayouts = [...]string{
	time.RFC3339,
	"Mon, _2 Jan 2006 15:04:05 GMT",
	"Monday, 02-Jan-06 15:04:05 GMT",
	time.ANSIC,
	"Mon, _2 Jan 2006 15:04:05 UTC",
	time.RFC1123Z,
}

func parseDate(value string) (time.Time, bool) {
	if value == "" {
		return time.Time{}, false
	}
	layouts := dateLayouts[:]
	if !isDigit(value[0]) {
		layouts = layouts[1:] // a failed parse allocates
	}
	for _, layout := range layouts {
		// Plain Parse would load the local zone, which the module cannot.
		if t, err := time.ParseInLocation(layout, value, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// A responseClock turns the moments that a response names into waits. It counts
// from the response's own date where it can, so that clock skew does not matter.
type responseClock struct {
	headers Headers
	origin  time.Time
	dated   bool
}

// until reads a wait in any form: a duration, bare seconds, epoch seconds or
// milliseconds, or a date. The true wait is within precision of the result.
func (c *responseClock) until(value string, now func() time.Time) (wait, precision time.Duration, ok bool) {
	const epochSeconds, epochMilliseconds = 1e9, 1e12 // September 2001: no wait is so long
	value = strings.TrimSpace(value)
	if value == "" {
		return 0, 0, false
	}
	precision = time.Second
	if strings.IndexByte(value, '.') >= 0 {
		precision = time.Millisecond
	}
	var moment time.Time
	switch n, bare := headerNumber(value); {
	case bare && n >= epochMilliseconds:
		moment, precision = time.UnixMilli(int64(n)), time.Millisecond
	case bare && n >= epochSeconds:
		moment = time.UnixMilli(int64(math.Round(n * 1000)))
	case bare:
		return durationOf(n, time.Second), precision, true
	default:
		if duration, rest, isDuration := cutDuration(value); isDuration && rest == "" {
			return duration, time.Millisecond, true
		}
		moment, ok = parseDate(value)
		if !ok {
			return 0, 0, false
		}
	}
	if c.origin.IsZero() {
		c.origin, c.dated = parseDate(c.headers.Get("date"))
		if !c.dated {
			c.origin = now()
		}
	}
	if c.dated {
		precision = time.Second
	}
	return min(max(moment.Sub(c.origin), 0), maxDuration), precision, true
}

// Waits holds the waits that a response's headers state. Each is 0 where absent.
type Waits struct {
	RetryAfterMs  time.Duration //nolint:staticcheck // named after its header, retry-after-ms (or x-ms-retry-after-ms)
	RetryAfter    time.Duration // seconds, fractions or a date
	AmzRetryAfter time.Duration // x-amz-retry-after, in milliseconds
	PlanReset     time.Duration // anthropic-ratelimit-unified-reset
}

// ParseWaits reads a response's wait headers. A date counts from the response's
// own date header where there is one, and otherwise from now.
func ParseWaits(h Headers, now time.Time) Waits {
	milliseconds := func(name string) time.Duration {
		if n, ok := headerNumber(h.Get(name)); ok {
			return durationOf(n, time.Millisecond)
		}
		return 0
	}
	w := Waits{RetryAfterMs: milliseconds("retry-after-ms"), AmzRetryAfter: milliseconds("x-amz-retry-after")}
	if w.RetryAfterMs == 0 {
		w.RetryAfterMs = milliseconds("x-ms-retry-after-ms")
	}
	clock := responseClock{headers: h}
	w.RetryAfter, _, _ = clock.until(h.Get("retry-after"), func() time.Time { return now })
	w.PlanReset, _, _ = clock.until(h.Get("anthropic-ratelimit-unified-reset"), func() time.Time { return now })
	return w
}
