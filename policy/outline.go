package policy

import "runtime"

// outline takes the place of a document, to learn from the readers what they accept.
// A test makes the JSON Schema with one, so that the schema cannot drift from them.
type outline interface {
	// object, entries and list run the readers on made-up members.
	object(n node, known fields)
	entries(n node, read func(name string, value node))
	list(n node, read func(item node))
	accepts(n node, s scalarKind)
}

// scalarKind is a kind of scalar.
type scalarKind struct {
	// kind is a type of JSON Schema, "duration" or "selector".
	kind        string
	choices     []string
	least, most float64
}

// outlined is constant in the module, which so has none of this code.
func (n node) outlined() bool { return runtime.GOARCH != "wasm" && n.outline != nil }

func (n node) accepts(s scalarKind) {
	if n.outlined() {
		n.outline.accepts(n, s)
	}
}
