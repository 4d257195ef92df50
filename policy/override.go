package policy

import "github.com/llmlimit/llmlimit/internal/eval"

// CheckOverride returns why the named override would fail if it had the
// given value, or nil. It is for tools.
func (e *Engine) CheckOverride(name string, value eval.Value) error {
	d := newDecoder(e, eval.Object(map[string]eval.Value{"class": eval.String(string(ClassNone)), name: value}), false)
	switch member := d.get(name); name {
	case "provider":
		member.label()
	case "tenant":
		decodeTenant(member)
	case "limits":
		member.value = listOfLimits(value)
		decodeCustomLimits(member)
	case upstreamsRule:
		decodeUpstreams(member)
	case "priority":
		decodePriority(member)
	case "deny": // the policy makes text of a switch or a list
		for _, message := range newDecoder(e, value, false).items() {
			member.value = message.value
			member.text()
		}
		if kind := value.Kind(); kind != eval.KindBool && kind != eval.KindArray {
			member.text()
		}
	default:
		decodeVerdict(d)
	}
	return d.err()
}

// listOfLimits returns the values of an object, as the policy does, and anything else as it is.
func listOfLimits(value eval.Value) eval.Value {
	if value.Kind() != eval.KindObject {
		return value
	}
	var limits []eval.Value
	for _, limit := range value.Members() {
		limits = append(limits, limit)
	}
	return eval.Array(limits...)
}
