package document

import "runtime"

// Outline takes the place of a document, to learn from the readers what they accept.
// A test makes the JSON Schema with one, so that the schema cannot drift from them.
type Outline interface {
	// Object, Entries and List run the readers on made-up members.
	Object(n Node, known Fields)
	Entries(n Node, read func(name string, value Node))
	List(n Node, read func(item Node))
	Accepts(n Node, s ScalarKind)
}

// ScalarKind is what a reader of a scalar accepts.
type ScalarKind struct {
	// Kind is a type of JSON Schema, "duration" or "selector".
	Kind        string
	Choices     []string
	Least, Most float64
}

// Outlined returns a node whose readers report to o.
func Outlined(o Outline) Node { return Node{Keep: func(any) {}, reading: &reading{outline: o}} }

// outlined is constant in the module, which so has none of this code.
func (n Node) outlined() bool { return runtime.GOARCH != "wasm" && n.Given() && n.outline != nil }

// Accepts tells the outline, if there is one, what the node's reader takes.
func (n Node) Accepts(s ScalarKind) {
	if n.outlined() {
		n.outline.Accepts(n, s)
	}
}
