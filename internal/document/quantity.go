package document

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// The units of time that Go lacks.
const (
	Day   = 24 * time.Hour
	Month = 30 * Day
)

var (
	countSuffixes = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "b": 1e9}
	sizeSuffixes  = map[string]float64{
		"": 1, "b": 1, "k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "g": 1e9, "gb": 1e9,
		"ki": 1 << 10, "kib": 1 << 10, "mi": 1 << 20, "mib": 1 << 20, "gi": 1 << 30, "gib": 1 << 30,
	}
	timeUnits = map[string]time.Duration{
		"ms": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": Day, "day": Day, "w": 7 * Day, "week": 7 * Day, "mo": Month, "month": Month,
	}
	// groupMarks are the ways to write the comma of 200,000.
	groupMarks = strings.NewReplacer("_", ",", " ", ",", "'", ",", "\u2019", ",", "\u00a0", ",", "\u202f", ",")
)

// parseDecimal reads 60, 60.5, 6e1 and 200,000.
func parseDecimal(text string) (float64, error) {
	text = groupMarks.Replace(strings.TrimPrefix(text, "+"))
	if strings.HasPrefix(text, "-") {
		return 0, errors.New("is negative")
	}
	if text == "" || strings.Trim(text, "0123456789,.eE+-") != "" {
		return 0, errors.New("is not a number")
	}
	whole, _, _ := strings.Cut(text, ".")
	if groups := strings.Split(whole, ","); len(groups) > 1 {
		for i, group := range groups {
			if len(group) != 3 && i > 0 || i == 0 && (len(group) > 3 || group == "" || group[0] == '0') {
				return 0, errors.New("has a separator that does not mark thousands; decimals take a point")
			}
		}
		text = strings.Join(groups, "") + text[len(whole):]
	}
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New("is not a number")
	}
	return v, nil
}

// parseWhole reads a whole number with an optional suffix, such as 200k.
func parseWhole(text string, suffixes map[string]float64) (float64, error) {
	digits := strings.TrimRightFunc(text, isLetter)
	scale, ok := suffixes[strings.ToLower(text[len(digits):])]
	if !strings.ContainsFunc(digits, isDigit) {
		return 0, errors.New("is not a number")
	}
	if !ok {
		return 0, errors.New("has an unknown suffix")
	}
	digits = strings.TrimSpace(digits)
	if whole, fraction, _ := strings.Cut(digits, "."); scale == 1 && len(whole) <= 3 && len(fraction) == 3 && allDigits(fraction) {
		return 0, errors.New("is ambiguous, as the point may mark thousands: write it without one")
	}
	v, err := parseDecimal(digits)
	if err != nil {
		return 0, err
	}
	// 1.1 * 1000 is not quite 1100 in binary.
	v *= scale
	if math.Abs(v-math.Round(v)) > v*1e-15 {
		return 0, errors.New("is not a whole number")
	}
	return math.Round(v), nil
}

// ParseCount reads a whole number from 0 to 10^15, such as 60, 6e1, 200k or 200,000.
// Like ParseDuration, its error completes a sentence that starts with the text.
func ParseCount(text string) (int64, error) {
	const most = 1e15 // below this a float64 is exact
	v, err := parseWhole(text, countSuffixes)
	if v > most {
		return 0, errors.New("is too large")
	}
	return int64(v), err
}

func (n Node) integer(suffixes map[string]float64, least, most int64) int64 {
	n.Accepts(ScalarKind{Kind: "integer", Least: float64(least), Most: float64(most)})
	v := Scalar(n, "a number", func(text string) (float64, error) { return parseWhole(text, suffixes) })
	if v < float64(least) || v > float64(most) {
		n.Fail("must be from %d to %d", least, most)
		return 0
	}
	n.Keep(int64(v))
	return int64(v)
}

// Count reads a whole number, such as 200k.
func (n Node) Count(least, most int64) int64 { return n.integer(countSuffixes, least, most) }

// Size reads a number of bytes, such as 64MiB.
func (n Node) Size(least, most int64) int64 { return n.integer(sizeSuffixes, least, most) }

// Ratio reads a number that may be a fraction or a percentage.
func (n Node) Ratio(least, most float64) float64 {
	n.Accepts(ScalarKind{Kind: "number", Least: least, Most: most})
	v := Scalar(n, "a number", func(text string) (float64, error) {
		if percent, ok := strings.CutSuffix(text, "%"); ok {
			v, err := parseDecimal(strings.TrimSpace(percent))
			return v / 100, err
		}
		return parseDecimal(text)
	})
	if v < least || v > most {
		n.Fail("must be from %s to %s", strconv.FormatFloat(least, 'f', -1, 64), strconv.FormatFloat(most, 'f', -1, 64))
	}
	n.Keep(v)
	return v
}

// ParseDuration reads 10s, 1m30s, "2 hours" and a bare unit such as "month".
func ParseDuration(text string) (time.Duration, error) {
	if v, err := parseDecimal(text); err == nil {
		if v == 0 {
			return 0, nil
		}
		return 0, errors.New("needs a unit, as in 500ms, 10s, 5m, 1h or 1d")
	}
	if text == "" || IsWord(text, "") && !strings.ContainsFunc(text, isDigit) {
		text = "1" + text
	}
	total := 0.0
	for text != "" {
		unitAndRest := strings.TrimLeftFunc(text, func(r rune) bool { return !isLetter(r) })
		rest := strings.TrimLeftFunc(unitAndRest, isLetter)
		unit, err := parseTimeUnit(unitAndRest[:len(unitAndRest)-len(rest)])
		if err != nil {
			return 0, err
		}
		v, err := parseDecimal(strings.TrimSpace(text[:len(text)-len(unitAndRest)]))
		if err != nil {
			return 0, err
		}
		total, text = total+v*float64(unit), rest
	}
	// Whatever is this long fails every range check, and does not overflow.
	d := time.Duration(math.Round(min(total, float64(1000*Month))))
	if d%time.Millisecond != 0 {
		return 0, errors.New("is not a whole number of milliseconds")
	}
	return d, nil
}

func parseTimeUnit(name string) (time.Duration, error) {
	if name == "M" {
		return 0, errors.New(`is ambiguous: write "m" for minutes or "month"`)
	}
	name = strings.ToLower(name)
	if len(name) > 2 {
		name = strings.TrimSuffix(name, "s")
	}
	unit, ok := timeUnits[name]
	if !ok {
		return 0, errors.New("is not a duration such as 500ms, 10s, 5m, 1h, 1d or month")
	}
	return unit, nil
}

// Duration is a length of time in a canonical document. Rego sees it in milliseconds.
type Duration time.Duration

// String uses the largest unit that keeps the figure whole.
func (d Duration) String() string {
	for _, unit := range []string{"d", "h", "m", "s"} {
		if size := Duration(timeUnits[unit]); d%size == 0 && d != 0 {
			return strconv.FormatInt(int64(d/size), 10) + unit
		}
	}
	return strconv.FormatInt(time.Duration(d).Milliseconds(), 10) + "ms"
}

// MarshalText writes the form that ParseDuration reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Duration reads a duration with its unit.
func (n Node) Duration(least, most time.Duration) time.Duration {
	n.Accepts(ScalarKind{Kind: "duration"})
	d := Scalar(n, "a duration such as 10s", ParseDuration)
	if d < least || d > most {
		n.Fail("must be from %v to %v", Duration(least), Duration(most))
	}
	n.Keep(Duration(d))
	return d
}

// Money reads an amount such as 2.5, "1,000" or "$50". All amounts are in one currency, whatever their signs.
func (n Node) Money() float64 {
	const maxMoney = 1e8
	n.Accepts(ScalarKind{Kind: "number", Most: maxMoney})
	v := Scalar(n, "an amount of money such as 2.5", func(text string) (float64, error) {
		text = strings.Trim(text, "$€£¥ ")
		if whole, err := parseWhole(text, countSuffixes); err == nil {
			return whole, nil
		}
		return parseDecimal(text)
	})
	if v > maxMoney {
		n.Fail("must be at most %d", int64(maxMoney))
		return 0
	}
	n.Keep(v)
	return v
}
