// Package tune rewrites the branches of a Go wasm module, for the engine that compiles it.
//
// Go's compiler cuts each function into segments, and reaches them all through one
// jump table, so that a goroutine can resume after any call. Every if and every
// turn of a loop is then an indirect jump, across which the engine can keep little
// in registers, and the code for panics lies among the code that runs. This package
// nests the same segments in blocks and loops, keeps the table for resuming only,
// and marks the rare branches with WebAssembly's branch hints. On the way it shortens
// a few sequences that Go repeats everywhere.
//
// It imports nothing of this module.
package tune

import (
	"encoding/binary"
	"errors"
)

const (
	headerSize                                = 8
	customSection, importSection, codeSection = 0, 2, 10
	hintSection, nameSection                  = "metadata.code.branch_hint", "name"
)

// Module returns a module that behaves as the given one, which Go has built, and how many
// of its functions changed. One of any other form stays as it is. The functions' names are dropped.
func Module(wasm []byte) (tuned []byte, changed int, err error) {
	r := reader{rest: wasm}
	tuned = append(tuned, r.take(headerSize)...)
	var sections []section
	var names map[int]string
	for len(r.rest) > 0 && !r.failed {
		s := section{r.byte(), r.take(r.number())}
		if custom := (reader{rest: s.content}); s.id == customSection && string(custom.take(custom.number())) == nameSection {
			names = functionNames(&custom)
		} else {
			sections = append(sections, s)
		}
	}
	imports := 0
	for _, s := range sections {
		content := reader{rest: s.content}
		switch s.id {
		case importSection:
			imports = content.number() // Go imports only functions
		case codeSection:
			var hints []byte
			s.content, hints, changed = tuneCode(&content, imports, names)
			if changed > 0 {
				tuned = appendSized(append(tuned, customSection), append(appendSized(nil, []byte(hintSection)), hints...))
			}
		}
		r.failed = r.failed || content.failed
		tuned = appendSized(append(tuned, s.id), s.content)
	}
	if r.failed {
		return nil, 0, errors.New("the module is cut off")
	}
	return tuned, changed, nil
}

type section struct {
	id      byte
	content []byte
}

// tuneCode returns the contents of the code section and of the section of hints.
func tuneCode(r *reader, imports int, names map[int]string) (code, hints []byte, changed int) {
	var bodies [][]byte
	callees := map[int]callee{}
	for count := r.number(); len(bodies) < count && !r.failed; {
		index, body := imports+len(bodies), r.take(r.number())
		callees[index], bodies = classify(names[index], body), append(bodies, body)
	}
	code = appendNumber(nil, len(bodies))
	for i, body := range bodies {
		if f, ok := parse(body, callees); ok {
			w := f.write(f.nest())
			body, hints = w.code, append(appendNumber(appendNumber(hints, imports+i), w.hintCount), w.hints...)
			changed++
		}
		code = appendSized(code, body)
	}
	return code, append(appendNumber(nil, changed), hints...), changed
}

func appendNumber(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendSized(b, content []byte) []byte { return append(appendNumber(b, len(content)), content...) }
