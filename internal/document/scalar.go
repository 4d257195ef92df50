package document

import (
	"errors"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Verbatim returns a scalar as it was written, with its spaces. An absent key gives "".
func (n Node) Verbatim() string { return n.written("a single value") }

func (n Node) written(what string) string {
	if n.Value.Type == jsonview.String || !n.Given() {
		return n.Value.Str
	}
	if n.Value.IsObject() || n.Value.IsArray() || n.IsNull() {
		n.Expected(what)
		return ""
	}
	return n.Value.Raw
}

// Scalar reads a scalar with a function whose error completes a sentence about it, or is a SecretError.
func Scalar[T any](n Node, what string, from func(string) (T, error)) T {
	if n.Value.IsBool() {
		n.Expected(what)
	}
	text := strings.TrimSpace(n.written(what))
	v, err := from(text)
	if _, secret := errors.AsType[SecretError](err); secret {
		n.Fail("%v", err)
	} else if err != nil {
		n.Fail("%s %v", Quote(text), err)
	}
	return v
}

// AnyText is the check, for Text and Entries, that refuses nothing.
func AnyText(text string) (string, error) { return text, nil }

// Text reads a string and keeps the form that clean gives it.
func (n Node) Text(clean func(string) (string, error)) string {
	n.Accepts(ScalarKind{Kind: "string"})
	// On their way here 4.10 may have become 4.1, and a long id may have been rounded.
	const exactDigits = 15
	if raw := n.Value.Raw; n.Value.Type == jsonview.Number && (!allDigits(raw) || len(raw) > exactDigits) {
		n.Fail("%s was read as a number: put it in quotes", Quote(raw))
	}
	if n.Value.IsBool() {
		n.Value = jsonview.Value{Type: jsonview.String, Str: n.Value.Raw}
	}
	text := Scalar(n, "text", clean)
	n.Keep(text)
	return text
}

// Choice reads one of names, and returns its index.
func (n Node) Choice(names ...string) int {
	n.Accepts(ScalarKind{Kind: "string", Choices: names})
	text := strings.TrimSpace(n.written("one of " + strings.Join(names, ", ")))
	name, ok := FindName(text, names)
	if !ok {
		n.Fail("unknown value %s%s", Quote(text), Suggest(text, names))
		return 0
	}
	n.Keep(name)
	return slices.Index(names, name)
}

// Bool reads true or false, yes or no, on or off.
func (n Node) Bool() bool {
	n.Accepts(ScalarKind{Kind: "boolean"})
	on := false
	switch strings.ToLower(strings.TrimSpace(n.Value.String())) {
	case "true", "yes", "on":
		on = true
	case "false", "no", "off":
	default:
		n.Expected("true or false")
	}
	n.Keep(on)
	return on
}
