package bytecode

import (
	"encoding/binary"
	"hash/crc32"
)

// A file is the magic, a version byte, the plan as varints and counted strings, and
// a CRC-32 of all that. Jumps and lines are relative, so most take one byte.
const magic = "LLMP"

// An instruction's first byte is its Op, with these flags if its position changes.
const (
	newFile = 1 << 7
	newLine = 1 << 6
)

// Encode returns the plan's file. Equal plans give equal bytes.
func (p *Plan) Encode() []byte {
	w := writer{bytes: append([]byte(magic), Version)}
	writeAll(&w, p.Constants, w.constant)
	w.number(p.Data)
	writeAll(&w, p.Builtins, w.text)
	writeAll(&w, p.Files, w.text)
	writeAll(&w, p.Funcs, w.function)
	writeAll(&w, p.Entries, func(e Entry) {
		w.text(e.Name)
		w.number(e.Func)
	})
	return Seal(w.bytes)
}

// Seal appends the checksum that ends a file.
func Seal(file []byte) []byte {
	return binary.LittleEndian.AppendUint32(file, crc32.ChecksumIEEE(file))
}

type writer struct {
	bytes      []byte
	file, line int
}

func writeAll[T any](w *writer, items []T, write func(T)) {
	w.number(len(items))
	for _, item := range items {
		write(item)
	}
}

func (w *writer) number(n int) { w.bytes = binary.AppendUvarint(w.bytes, uint64(n)) }

func (w *writer) offset(n int) { w.bytes = binary.AppendVarint(w.bytes, int64(n)) }

func (w *writer) text(s string) {
	w.number(len(s))
	w.bytes = append(w.bytes, s...)
}

func (w *writer) constant(c Constant) {
	w.number(int(c.Kind))
	switch {
	case c.Kind >= Array:
		writeAll(w, c.Items, w.number)
	case c.Kind >= Bool:
		w.text(c.Text)
	}
}

func (w *writer) function(f Func) {
	w.text(f.Name)
	w.number(f.Params)
	w.number(f.Locals)
	w.number(len(f.Code))
	for at, in := range f.Code {
		w.instruction(in, at)
	}
}

func (w *writer) instruction(in Instruction, at int) {
	first := len(w.bytes)
	w.bytes = append(w.bytes, byte(in.Op))
	if in.File != w.file {
		w.bytes[first] |= newFile
		w.number(in.File)
	}
	if in.Line != w.line {
		w.bytes[first] |= newLine
		w.offset(in.Line - w.line)
	}
	w.file, w.line = in.File, in.Line

	shape := in.Op.Shape()
	for i, role := range shape.Args {
		if role != Unused {
			w.number(in.Args[i])
		}
	}
	if shape.List {
		writeAll(w, in.List, w.number)
	}
	if shape.Branches {
		w.offset(in.Jump - at)
	}
}
