package bytecode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrCorrupt is the cause of every error about a damaged plan.
var ErrCorrupt = errors.New("the compiled policy is corrupt")

// maxNumber is above every count, index and line of a real plan, and keeps sums of
// them within 32 bits.
const maxNumber = 1 << 24

// Decode reads a file. It checks the framing; what the indexes refer to is checked
// as package eval links them.
func Decode(file []byte) (*Plan, error) {
	const header = len(magic) + 1
	if len(file) < header+crc32.Size || !bytes.HasPrefix(file, []byte(magic)) {
		return nil, errors.New("this is not a compiled policy: make one with `llmlimit config`")
	}
	if version := file[len(magic)]; version > Version {
		return nil, fmt.Errorf("the compiled policy has format %d, newer than this module's %d: "+
			"upgrade the module, or compile the policy with the matching llmlimit", version, Version)
	}
	end := len(file) - crc32.Size
	if crc32.ChecksumIEEE(file[:end]) != binary.LittleEndian.Uint32(file[end:]) {
		return nil, fmt.Errorf("%w: its checksum does not match, so it was cut short or changed", ErrCorrupt)
	}
	r := &reader{bytes: file[:end], texts: string(file[:end]), at: header}
	p := &Plan{
		Constants: readAll(r, r.constant),
		Data:      r.number(),
		Builtins:  readAll(r, r.text),
		Files:     readAll(r, r.text),
		Funcs:     readAll(r, r.function),
		Entries:   readAll(r, func() Entry { return Entry{r.text(), r.number()} }),
	}
	if r.broken || r.at != end {
		return nil, fmt.Errorf("%w: its contents are malformed", ErrCorrupt)
	}
	return p, nil
}

// reader gives zeros once it is broken, so that only Decode checks for errors.
type reader struct {
	bytes      []byte
	texts      string // a copy of bytes that all the plan's strings share
	at         int
	broken     bool
	file, line int
}

func (r *reader) require(ok bool) bool {
	if !ok {
		r.broken, r.at = true, len(r.bytes)
	}
	return ok
}

func readAll[T any](r *reader, read func() T) []T {
	items := make([]T, r.count())
	for i := range items {
		items[i] = read()
	}
	return items
}

func (r *reader) number() int {
	n, size := binary.Uvarint(r.bytes[r.at:])
	if !r.require(size > 0 && n < maxNumber) {
		return 0
	}
	r.at += size
	return int(n)
}

func (r *reader) offset() int {
	n := r.number()
	return n>>1 ^ -(n & 1)
}

// count reads how many items follow. Each takes a byte or more.
func (r *reader) count() int {
	if n := r.number(); r.require(n <= len(r.bytes)-r.at) {
		return n
	}
	return 0
}

func (r *reader) text() string {
	n := r.count()
	r.at += n
	return r.texts[r.at-n : r.at]
}

func (r *reader) constant() Constant {
	kind := r.number()
	r.require(kind <= int(Set))
	c := Constant{Kind: Kind(kind)}
	switch {
	case c.Kind >= Array:
		c.Items = readAll(r, r.number)
	case c.Kind >= Bool:
		c.Text = r.text()
	}
	return c
}

func (r *reader) function() Func {
	f := Func{Name: r.text(), Params: r.number(), Locals: r.number(), Code: make([]Instruction, r.count())}
	for at := range f.Code {
		r.instruction(&f.Code[at], at)
	}
	return f
}

func (r *reader) instruction(in *Instruction, at int) {
	if !r.require(r.at < len(r.bytes) && Op(r.bytes[r.at]&^(newFile|newLine)) < numOps) {
		return
	}
	first := r.bytes[r.at]
	r.at++
	if first&newFile != 0 {
		r.file = r.number()
	}
	if first&newLine != 0 {
		r.line += r.offset()
	}
	in.Op, in.File, in.Line = Op(first&^(newFile|newLine)), r.file, r.line

	shape := in.Op.Shape()
	for i, role := range shape.Args {
		if role != Unused {
			in.Args[i] = r.number()
		}
	}
	if shape.List {
		in.List = readAll(r, r.number)
	}
	if shape.Branches {
		in.Jump = at + r.offset()
	}
}
