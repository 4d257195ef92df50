package eval

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// maxExponent caps a parsed exponent, far beyond what arithmetic accepts.
const maxExponent = 1 << 40

// Float returns a number. It is undefined for NaN and the infinities.
func Float(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Value{}
	}
	if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return Int(int64(f))
	}
	return number(strconv.FormatFloat(f, 'g', -1, 64))
}

// Number returns the number that text spells in JSON, or the zero Value.
func Number(text string) Value {
	if text == "" || numberLength(text) != len(text) {
		return Value{}
	}
	return number(text)
}

// number trusts text to be a JSON number.
func number(text string) Value {
	if len(text) <= 20 && text != "-0" && !strings.ContainsAny(text, ".eE") {
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			return Int(i)
		}
	}
	v := String(text)
	v.kind = KindNumber
	return v
}

// numberLength returns the length of the JSON number that s starts with, or 0.
func numberLength(s string) int {
	i := 0
	if strings.HasPrefix(s, "-") {
		i++
	}
	end := skipDigits(s, i)
	if end == i {
		return 0
	}
	if s[i] == '0' {
		end = i + 1
	}
	if end < len(s) && s[end] == '.' && skipDigits(s, end+1) > end+1 {
		end = skipDigits(s, end+1)
	}
	if end < len(s) && s[end]|0x20 == 'e' {
		i = end + 1
		if i < len(s) && (s[i] == '+' || s[i] == '-') {
			i++
		}
		if skipDigits(s, i) > i {
			end = skipDigits(s, i)
		}
	}
	return end
}

func skipDigits(s string, i int) int {
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return i
}

// Int returns a number's value, and whether v is a whole number that fits.
func (v Value) Int() (int64, bool) {
	if v.small() {
		return v.n, true
	}
	if v.kind != KindNumber {
		return 0, false
	}
	d := v.decimal()
	if d.digits == "" {
		return 0, true
	}
	if !d.whole() || d.point > 19 {
		return 0, false
	}
	i, err := strconv.ParseInt(d.integerText(), 10, 64)
	if err != nil {
		return 0, false
	}
	return i, true
}

// index is Int as OPA's indexes and counts take it: 1.0 is one, but 1e3 is not.
func (v Value) index() (int64, bool) {
	if v.kind == KindNumber && v.p != nil && strings.ContainsAny(v.text(), "eE") {
		return 0, false
	}
	return v.Int()
}

// Float returns the nearest float64, and whether v is a number within its range.
func (v Value) Float() (float64, bool) {
	if v.small() {
		return float64(v.n), true
	}
	if v.kind != KindNumber {
		return 0, false
	}
	f, err := strconv.ParseFloat(v.text(), 64)
	return f, err == nil
}

// small reports whether v is an integer held in n.
func (v Value) small() bool { return v.kind == KindNumber && v.p == nil }

// numberText returns a number as it is written.
func (v Value) numberText() string {
	if v.p == nil {
		return strconv.FormatInt(v.n, 10)
	}
	return v.text()
}

// decimal is the one form that equal numbers share: ±0.digits × 10^point. It lets
// numbers be compared exactly without expanding an exponent.
type decimal struct {
	digits   string // no leading or trailing zeros; empty for zero
	point    int64
	negative bool
}

func (v Value) decimal() decimal {
	text, negative := strings.CutPrefix(v.numberText(), "-")
	var exponent int64
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, _ = strconv.ParseInt(text[i+1:], 10, 64) // saturates
		exponent = max(-maxExponent, min(exponent, maxExponent))
		text = text[:i]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}
	}
	return decimal{strings.TrimRight(digits, "0"), exponent + int64(len(digits)-len(fraction)), negative}
}

func (d decimal) whole() bool { return d.point >= int64(len(d.digits)) }

// integerText spells a whole number in full. The caller bounds d.point.
func (d decimal) integerText() string {
	if d.digits == "" {
		return "0"
	}
	text := d.digits + strings.Repeat("0", int(d.point)-len(d.digits))
	if d.negative {
		return "-" + text
	}
	return text
}

func (d decimal) sign() int {
	switch {
	case d.digits == "":
		return 0
	case d.negative:
		return -1
	}
	return 1
}

func (d decimal) compare(other decimal) int {
	if d.sign() != other.sign() {
		return cmp.Compare(d.sign(), other.sign())
	}
	return d.sign() * cmp.Or(cmp.Compare(d.point, other.point), strings.Compare(d.digits, other.digits))
}

func (d decimal) appendTo(b []byte) []byte {
	if d.negative {
		b = append(b, '-')
	}
	b = append(append(b, d.digits...), 'e')
	return append(strconv.AppendInt(b, d.point, 10), ';')
}
