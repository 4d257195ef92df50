package eval

import (
	"math"
	"math/big"
	"strings"
)

// shortFloat returns a number of at most 15 digits, which a float64 tells apart from
// every other such number, or else NaN.
func shortFloat(v Value) float64 {
	const maxDigits = 15
	if v.p != nil && (v.n > maxDigits || strings.ContainsAny(v.text(), "eE")) {
		return math.NaN()
	}
	f, _ := v.Float()
	return f
}

// sixteenths returns v if isSixteenths holds for it, and otherwise NaN.
func sixteenths(v Value) float64 {
	if f := shortFloat(v); isSixteenths(f) {
		return f
	}
	return math.NaN()
}

// isSixteenths reports whether f is exact both in binary and in 15 decimal digits, so
// that OPA's longer mantissa would give the same. Zero is left out for its sign.
func isSixteenths(f float64) bool { return f != 0 && math.Abs(f) < 1<<31 && f*16 == math.Trunc(f*16) }

type (
	intOp   func(z, x, y *big.Int) *big.Int
	floatOp func(z, x, y *big.Float) *big.Float
)

// bigSteps is the least that a detour through math/big costs.
const bigSteps = 40

// payForDigits pays for converting a number of that many decimal digits to binary
// or back, which takes quadratic time. It must come first: 1e999999999 is short.
func (m *machine) payForDigits(digits int64) {
	n := int(min(max(digits, -digits), 1<<30))
	m.spend(bigSteps + n + n*n/8192)
}

func (m *machine) payForNumber(v Value) decimal {
	m.walk(v)
	d := v.decimal()
	m.payForDigits(max(d.point, -d.point) + int64(len(d.digits)))
	return d
}

// bigInt returns nil if v is not whole.
func (m *machine) bigInt(v Value) *big.Int {
	d := m.payForNumber(v)
	if !d.whole() {
		return nil
	}
	i, _ := new(big.Int).SetString(d.integerText(), 10)
	return i
}

func (m *machine) bigFloat(v Value) *big.Float {
	m.payForNumber(v)
	f, ok := new(big.Float).SetString(v.numberText())
	if !ok { // zero, with an exponent that math/big refuses
		return big.NewFloat(0).SetPrec(64)
	}
	return f
}

// bitsPerDigit is rounded down, so digits are overestimated.
const bitsPerDigit = 3

func (m *machine) fromBigInt(i *big.Int) Value {
	m.payForDigits(int64(i.BitLen() / bitsPerDigit))
	return number(i.String())
}

func (m *machine) fromBigFloat(f *big.Float) Value {
	m.payForDigits(int64(f.MantExp(nil) / bitsPerDigit))
	if f.IsInt() {
		return number(f.Text('f', -1))
	}
	return number(f.Text('g', -1))
}
