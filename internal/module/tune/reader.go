package tune

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// The instructions that are read or written by name.
const (
	opUnreachable  = 0x00
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opI32Const     = 0x41
	opI64Const     = 0x42
	opI32Eqz       = 0x45
	opI64Eqz       = 0x50
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI64Add       = 0x7c
	opWrap         = 0xa7
	opExtend       = 0xad

	noResult = 0x40 // the type of a block
)

// reader takes wasm's binary format apart. After a failure it returns zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) take(n int) (taken []byte) {
	r.failed = r.failed || n < 0 || n > len(r.rest)
	if !r.failed {
		taken, r.rest = r.rest[:n], r.rest[n:]
	}
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// number reads an unsigned LEB128, or a signed one that is not negative.
func (r *reader) number() int {
	n, size := binary.Uvarint(r.rest)
	r.failed = r.failed || size <= 0
	r.take(size)
	return int(n)
}

// constant reads a signed LEB128, and fails if it is negative.
func (r *reader) constant() int {
	const sign = 0x40 // in the last byte
	from := r.rest
	n := r.number()
	r.failed = r.failed || n < 0 || from[len(from)-len(r.rest)-1]&sign != 0
	return n
}

// accept takes the given bytes if they come next.
func (r *reader) accept(code ...byte) (found bool) {
	r.rest, found = bytes.CutPrefix(r.rest, code)
	return found
}

// instruction reads one of the instructions that Go emits, other than br_table,
// and returns its first operand if that is an index or a depth.
func (r *reader) instruction() (op byte, operand int) {
	op = r.byte()
	switch {
	case op == opBr, op == opBrIf, op == opCall, op >= opLocalGet && op <= opGlobalSet:
		operand = r.number()
	case op == opCallIndirect, isLoad(op), isStore(op):
		r.number()
		r.number()
	case op == opI32Const, op == opI64Const:
		r.take(1 + slices.IndexFunc(r.rest, func(b byte) bool { return b < 0x80 }))
	case op >= opBlock && op <= opIf, op == 0x3f, op == 0x40: // memory.size and memory.grow
		r.take(1)
	case op == 0x43: // f32.const
		r.take(4)
	case op == 0x44: // f64.const
		r.take(8)
	case op == 0xfc:
		const lastTruncation, memoryCopy, memoryFill = 7, 10, 11
		switch kind := r.number(); {
		case kind == memoryCopy:
			r.take(2)
		case kind == memoryFill:
			r.take(1)
		case kind > lastTruncation:
			r.failed = true
		}
	case op <= 0x01, op == 0x05, op == opEnd, op == opReturn, op == 0x1a, op == 0x1b, op >= 0x45 && op <= 0xc4: // no operands
	default:
		r.failed = true
	}
	return op, operand
}
