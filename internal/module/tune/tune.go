// Package tune rewrites a Go wasm module, chiefly its branches, for the engine that compiles it.
//
// Go's compiler cuts each function into segments, and reaches them all through one
// jump table, so that a goroutine can resume after any call. Every if and every
// turn of a loop is then an indirect jump, across which the engine can keep little
// in registers, and the code for panics lies among the code that runs. This package
// nests the same segments in blocks and loops, keeps the table for resuming only,
// and marks the rare branches with WebAssembly's branch hints. On the way it shortens
// a few sequences that Go repeats everywhere, and drops data that is never read.
//
// It imports nothing of this module.
package tune

import (
	"errors"
	"slices"
)

const hintSection, nameSection = "metadata.code.branch_hint", "name"

// Result is a rewritten module.
type Result struct {
	// Wasm has no names for its functions. Names is the section that gives them, which may be
	// appended to it, since every function keeps its index.
	Wasm, Names []byte
	// Changed counts the functions that were rewritten, and Share is their part of the original code, from 0 to 1.
	Changed int
	Share   float64
}

// Module returns a module that behaves as the given one, which Go has built.
// A function of any other form stays as it is.
func Module(wasm []byte) (Result, error) {
	r := reader{rest: wasm}
	tuned := Result{Wasm: slices.Clone(r.take(headerSize))}
	var sections []section
	var names map[int]string
	for _, s := range r.sections() {
		if custom := (reader{rest: s.content}); s.id == customSection && string(custom.take(custom.number())) == nameSection {
			names, tuned.Names = functionNames(&custom), s.appendTo(nil)
		} else {
			sections = append(sections, s)
		}
	}
	var imports, functions int
	for _, s := range sections {
		content := reader{rest: s.content}
		switch s.id {
		case importSection:
			imports = content.number() // Go imports only functions
			tuned.Wasm = s.appendTo(tuned.Wasm)
		case codeSection:
			functions = tuned.appendCode(&content, imports, names)
		case dataSection:
			if segments := dataSegments(content); segments != nil {
				s.content = encodeData(thinLookupTable(segments, functions))
			}
			tuned.Wasm = s.appendTo(tuned.Wasm)
		default:
			tuned.Wasm = s.appendTo(tuned.Wasm)
		}
		r.failed = r.failed || content.failed
	}
	if r.failed {
		return Result{}, errors.New("the module is cut off")
	}
	return tuned, nil
}

// appendCode rewrites the code section, and appends it after a section of hints. It returns how many functions there are.
func (t *Result) appendCode(r *reader, imports int, names map[int]string) int {
	size := float64(len(r.rest))
	var bodies [][]byte
	callees := map[int]callee{}
	for count := r.number(); len(bodies) < count && !r.failed; {
		index, body := imports+len(bodies), r.take(r.number())
		callees[index], bodies = classify(names[index], body), append(bodies, body)
	}
	code := appendNumber(nil, len(bodies))
	var hints []byte
	for i, body := range bodies {
		if f, ok := parse(body, callees); ok {
			t.Changed++
			t.Share += float64(len(body)) / size
			w := f.write(f.nest())
			body, hints = w.code, append(appendNumber(appendNumber(hints, imports+i), w.hintCount), w.hints...)
		}
		code = appendSized(code, body)
	}
	if t.Changed > 0 {
		content := slices.Concat(appendSized(nil, []byte(hintSection)), appendNumber(nil, t.Changed), hints)
		t.Wasm = section{customSection, content}.appendTo(t.Wasm)
	}
	t.Wasm = section{codeSection, code}.appendTo(t.Wasm)
	return len(bodies)
}
