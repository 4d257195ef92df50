package eval

import (
	"fmt"
	"strconv"
	"strings"
)

var formatBuiltins = []builtin{
	{"sprintf", "sa", 0, sprintf},
	{"format_int", "nn", 0, formatInt},
	{"internal.template_string", "a", 0, templateString},
	// There is nowhere to write notes to, as in OPA without --explain.
	{"trace", "s", peeks, func(*machine, []Value) Value { return Bool(true) }},
}

func sprintf(m *machine, a []Value) Value {
	format, items := a[0].text(), a[1].Items()
	// The result is paid for afterwards. This only checks that it will fit.
	if formattedBound(format, a[1]) > m.bytes {
		outOfMemory()
	}
	operands := make([]any, len(items))
	for i, item := range items {
		operands[i] = m.formatOperand(item)
	}
	text := fmt.Sprintf(format, operands...)
	m.spend(len(text) / bytesPerStep)
	return String(text)
}

// formattedBound is roughly the most that format can produce: widths can be large,
// and an index as in %[1]s can repeat an operand.
func formattedBound(format string, operands Value) int {
	const maxWidth = 1e7 // fmt refuses more
	bound := len(format) + operands.weigh()
	for _, verb := range strings.Split(format, "%")[1:] {
		spec := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# .*[]0123456789"))]
		if strings.Contains(spec, "[") {
			bound += operands.weigh()
		}
		bound += strings.Count(spec, "*") * 1e6
		for digits := range strings.FieldsFuncSeq(spec, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.Atoi(digits) // saturates
			bound += min(width, maxWidth)
		}
	}
	return bound
}

func (m *machine) formatOperand(v Value) any {
	switch {
	case v.kind == KindString:
		return v.text()
	case v.small():
		return v.n
	case v.kind == KindNumber && v.text() == "-0":
		return int64(0)
	case v.kind != KindNumber:
		return v.String()
	case !strings.ContainsAny(v.text(), ".eE"):
		return m.bigInt(v)
	}
	if f, ok := v.Float(); ok {
		return f
	}
	return v.text()
}

func formatInt(m *machine, a []Value) Value {
	v, base := a[0], int(a[1].n)
	switch {
	case !a[1].small() || base != 2 && base != 8 && base != 10 && base != 16:
		return m.wrongType(1)
	case v.small():
		return String(strconv.FormatInt(v.n, base))
	case !strings.ContainsAny(v.text(), ".eE"):
		return String(m.bigInt(v).Text(base))
	}
	whole, _ := m.bigFloat(v).Int(nil)
	return String(whole.Text(base))
}

// templateString joins the parts of $"…". The compiler gives an expression as the
// set of its values.
func templateString(_ *machine, a []Value) Value {
	var text []byte
	for _, part := range a[0].Items() {
		if part.kind == KindSet {
			switch part.Len() {
			case 0:
				part = String("<undefined>")
			case 1:
				part = part.Items()[0]
			default:
				halt(CodeConflict, "template-strings must not produce multiple outputs")
			}
		}
		if part.kind == KindString {
			text = append(text, part.text()...)
		} else {
			text = appendRego(text, part)
		}
	}
	return String(string(text))
}
