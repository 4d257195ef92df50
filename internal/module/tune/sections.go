package tune

import "encoding/binary"

// A module is a header and then sections.
const headerSize = 8

const customSection, importSection, codeSection, dataSection, dataCountSection = 0, 2, 10, 11, 12

type section struct {
	id      byte
	content []byte
}

// sections reads the rest of a module.
func (r *reader) sections() (all []section) {
	for len(r.rest) > 0 && !r.failed {
		all = append(all, section{r.byte(), r.take(r.number())})
	}
	return all
}

func (s section) appendTo(wasm []byte) []byte { return appendSized(append(wasm, s.id), s.content) }

func appendNumber(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendSized(b, content []byte) []byte { return append(appendNumber(b, len(content)), content...) }
