package eval

import (
	"math"
	"math/big"
)

// OPA computes with exact integers where it can, and otherwise with 64-bit binary
// mantissas. These builtins do the same, after fast paths for small integers and for
// fractions such as 1.5.
var arithmeticBuiltins = []builtin{
	{"plus", "nn", peeks, func(m *machine, a []Value) Value { return m.plus(a[0], a[1]) }},
	{"minus", "xx", peeks, minus},
	{"mul", "nn", peeks, func(m *machine, a []Value) Value { return m.times(a[0], a[1]) }},
	{"div", "nn", peeks, divide},
	{"rem", "nn", peeks, remainder},
	{"abs", "n", peeks, absolute},
	{"ceil", "n", peeks, func(m *machine, a []Value) Value { return m.roundTowards(a[0], +1) }},
	{"floor", "n", peeks, func(m *machine, a []Value) Value { return m.roundTowards(a[0], -1) }},
	{"round", "n", peeks, round},
	{"to_number", "x", 0, toNumber},
	{"numbers.range", "nn", shares, func(m *machine, a []Value) Value { return m.numberRange(a[0], a[1], Int(1)) }},
	{"numbers.range_step", "nnn", shares, func(m *machine, a []Value) Value { return m.numberRange(a[0], a[1], a[2]) }},
}

var bitBuiltins = []builtin{
	{"bits.and", "nn", 0, func(m *machine, a []Value) Value { return m.bitwise(a[0], a[1], (*big.Int).And) }},
	{"bits.or", "nn", 0, func(m *machine, a []Value) Value { return m.bitwise(a[0], a[1], (*big.Int).Or) }},
	{"bits.xor", "nn", 0, func(m *machine, a []Value) Value { return m.bitwise(a[0], a[1], (*big.Int).Xor) }},
	{"bits.negate", "n", 0, func(m *machine, a []Value) Value { return m.bitwise(a[0], Int(-1), (*big.Int).Xor) }},
	{"bits.lsh", "nn", 0, func(m *machine, a []Value) Value { return m.shift(a[0], a[1], true) }},
	{"bits.rsh", "nn", 0, func(m *machine, a []Value) Value { return m.shift(a[0], a[1], false) }},
}

func (m *machine) compute(x, y Value, exact intOp, inexact floatOp) Value {
	if i := m.bigInt(x); i != nil {
		if j := m.bigInt(y); j != nil {
			return m.fromBigInt(exact(i, i, j))
		}
	}
	return m.fromBigFloat(inexact(new(big.Float), m.bigFloat(x), m.bigFloat(y)))
}

func (m *machine) plus(x, y Value) Value {
	if sum := x.n + y.n; x.small() && y.small() && (sum > x.n) == (y.n > 0) {
		return Int(sum)
	}
	if sum := sixteenths(x) + sixteenths(y); isSixteenths(sum) {
		return Float(sum)
	}
	return m.compute(x, y, (*big.Int).Add, (*big.Float).Add)
}

func minus(m *machine, a []Value) Value {
	x, y := a[0], a[1]
	switch difference := x.n - y.n; {
	case x.small() && y.small() && (difference < x.n) == (y.n > 0):
		return Int(difference)
	case x.kind != KindNumber && x.kind != KindSet:
		return m.wrongType(0)
	case y.kind != x.kind:
		return m.wrongType(1)
	case x.kind == KindSet:
		m.walk(x)
		return keepItems(x, y, false)
	}
	if difference := sixteenths(x) - sixteenths(y); isSixteenths(difference) {
		return Float(difference)
	}
	return m.compute(x, y, (*big.Int).Sub, (*big.Float).Sub)
}

func (m *machine) times(x, y Value) Value {
	if x.small() && y.small() && math.Abs(float64(x.n)*float64(y.n)) < 1<<62 {
		return Int(x.n * y.n)
	}
	if product := sixteenths(x) * sixteenths(y); isSixteenths(product) {
		return Float(product)
	}
	return m.compute(x, y, (*big.Int).Mul, (*big.Float).Mul)
}

func divide(m *machine, a []Value) Value {
	x, y := a[0], a[1]
	if x.small() && y.small() && y.n > 0 && x.n%y.n == 0 {
		return Int(x.n / y.n)
	}
	if f, g := sixteenths(x), sixteenths(y); isSixteenths(f/g) && f/g*g == f {
		return Float(f / g)
	}
	divisor := m.bigFloat(y)
	if divisor.Sign() == 0 {
		return m.fail("divide by zero")
	}
	return m.fromBigFloat(new(big.Float).Quo(m.bigFloat(x), divisor))
}

func remainder(m *machine, a []Value) Value {
	if a[0].small() && a[1].small() && a[1].n > 0 {
		return Int(a[0].n % a[1].n)
	}
	x, y := m.bigInt(a[0]), m.bigInt(a[1])
	switch {
	case x == nil || y == nil:
		return m.fail("modulo on floating-point number")
	case y.Sign() == 0:
		return m.fail("modulo by zero")
	}
	return m.fromBigInt(x.Rem(x, y))
}

func absolute(m *machine, a []Value) Value {
	if x := a[0]; x.small() && x.n != math.MinInt64 {
		return Int(max(x.n, -x.n))
	}
	return m.fromBigFloat(new(big.Float).Abs(m.bigFloat(a[0])))
}

// roundTowards rounds up if direction is +1, and down if it is -1.
func (m *machine) roundTowards(x Value, direction int64) Value {
	if x.small() {
		return x
	}
	if f := shortFloat(x); !math.IsNaN(f) {
		return Int(direction * int64(math.Ceil(float64(direction)*f)))
	}
	i, accuracy := m.bigFloat(x).Int(nil)
	if int64(accuracy) == -direction {
		i.Add(i, big.NewInt(direction))
	}
	return m.fromBigInt(i)
}

func round(m *machine, a []Value) Value {
	if a[0].small() {
		return a[0]
	}
	if f := shortFloat(a[0]); !math.IsNaN(f) {
		return Int(int64(math.Round(f)))
	}
	f := m.bigFloat(a[0])
	i, _ := f.Add(f, big.NewFloat(0.5*float64(f.Sign()))).Int(nil)
	return m.fromBigInt(i)
}

func (m *machine) numberRange(from, to, step Value) Value {
	var bounds [3]Value
	for i, v := range [...]Value{from, to, step} {
		bounds[i] = v
		if !v.small() {
			whole := m.bigInt(v)
			if whole == nil {
				return m.wrongType(i)
			}
			bounds[i] = m.fromBigInt(whole)
		}
	}
	from, to, step = bounds[0], bounds[1], bounds[2]
	if Compare(step, Int(0)) <= 0 {
		return m.fail("step must be a positive integer")
	}
	beyond := 1
	if Compare(from, to) > 0 {
		beyond, step = -1, m.times(step, Int(-1))
	}
	var items []Value
	for n := from; Compare(n, to) != beyond; n = m.plus(n, step) {
		m.spend(1)
		m.allocate(n.scalarWeight())
		items = append(items, n)
	}
	return Array(items...)
}

func (m *machine) bitwise(x, y Value, op intOp) Value {
	i, j := m.bigInt(x), m.bigInt(y)
	switch {
	case i == nil:
		return m.wrongType(0)
	case j == nil:
		return m.wrongType(1)
	}
	return m.fromBigInt(op(i, i, j))
}

func (m *machine) shift(x, by Value, left bool) Value {
	if Compare(by, Int(0)) < 0 {
		return m.wrongType(1)
	}
	return m.bitwise(x, by, func(z, i, count *big.Int) *big.Int {
		bits := int64(min(count.Uint64(), math.MaxInt32)) // OPA also keeps only 64 bits of it
		if !left {
			return z.Rsh(i, uint(bits))
		}
		m.payForDigits(bits / bitsPerDigit)
		return z.Lsh(i, uint(bits))
	})
}
