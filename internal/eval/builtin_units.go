package eval

import (
	"math/big"
	"strings"
)

var unitBuiltins = []builtin{
	{"units.parse", "s", 0, parseUnits},
	{"units.parse_bytes", "s", 0, parseBytes},
}

const notQuantity = "not an amount followed by a known unit"

// splitQuantity cuts "1.5e3Ki" into its amount and its unit. The amount is empty
// if it is malformed.
func (m *machine) splitQuantity(v Value) (amount, unit string) {
	const maxExponentDigits = 6
	s := strings.ReplaceAll(v.text(), `"`, "")
	end := len(s) - len(strings.TrimLeft(s, "+-.0123456789"))
	if end+1 < len(s) && s[end]|0x20 == 'e' && strings.IndexByte("+-0123456789", s[end+1]) >= 0 {
		digits := len(s) - len(strings.TrimLeft(s[end+1:], "+-"))
		end = skipDigits(s, digits)
		if end-digits > maxExponentDigits {
			return "", ""
		}
	}
	amount, unit = s[:end], s[end:]
	size := respell(strings.TrimLeft(amount, "+-"), false)
	if !size.Defined() || !size.decimal().inRange() {
		return "", ""
	}
	m.payForNumber(size)
	return amount, unit
}

// unitScale returns the multiplier of a lower-case unit such as "k" or "gi", or 0.
func unitScale(unit string) uint64 {
	if unit == "" {
		return 1
	}
	power := strings.IndexByte("kmgtpe", unit[0]) + 1
	if power == 0 || unit[1:] != "" && unit[1:] != "i" {
		return 0
	}
	if unit[1:] == "i" {
		return 1 << (10 * power)
	}
	scale := uint64(1)
	for range power {
		scale *= 1000
	}
	return scale
}

func parseUnits(m *machine, a []Value) Value {
	amount, unit := m.splitQuantity(a[0])
	scale := new(big.Rat).SetUint64(unitScale(strings.ToLower(unit)))
	if unit == "m" {
		scale.SetFloat64(0.001) // inexact, as in OPA
	}
	total, ok := new(big.Rat).SetString(amount)
	if !ok || scale.Sign() == 0 {
		return m.fail(notQuantity)
	}
	total.Mul(total, scale)
	if total.IsInt() {
		return m.fromBigInt(total.Num())
	}
	return number(total.FloatString(10))
}

func parseBytes(m *machine, a []Value) Value {
	amount, unit := m.splitQuantity(a[0])
	unit = strings.ToLower(unit)
	if unit != "b" {
		unit = strings.TrimSuffix(unit, "b")
	}
	total, ok := new(big.Float).SetString(amount)
	if !ok || unitScale(unit) == 0 {
		return m.fail(notQuantity)
	}
	whole, _ := total.Mul(total, new(big.Float).SetUint64(unitScale(unit))).Int(nil)
	return m.fromBigInt(whole)
}
