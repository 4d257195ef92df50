package document

import (
	"errors"
	"fmt"
	"sort"
	"strconv"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Position is a line of a file. The line is 0 if it is unknown.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Errorf returns an error that starts with the position, if that names a file.
func (p Position) Errorf(format string, args ...any) error {
	if p.File == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%v: %w", p, fmt.Errorf(format, args...))
}

// Document is a file's content as JSON, with the way back to the file's lines.
type Document struct {
	File string
	// JSON is empty if the file holds no value.
	JSON  string
	Marks []Mark // by rising offset
	// start is where JSON begins among the marks' offsets. It is not 0 in a part of a document.
	start int
}

// Mark says on which line the JSON from an offset on was written, and whether it is a YAML scalar with no quotes.
type Mark struct {
	Offset, Line int
	Unquoted     bool
}

func (d *Document) markAt(offset int) Mark {
	i := sort.Search(len(d.Marks), func(i int) bool { return d.Marks[i].Offset > d.start+offset })
	if i == 0 {
		return Mark{}
	}
	return d.Marks[i-1]
}

// Position returns where an offset in the JSON was written.
func (d *Document) Position(offset int) Position { return Position{d.File, d.markAt(offset).Line} }

// Read runs read on the document. Its error starts with the file and the line.
func (d *Document) Read(read func(Node)) error {
	r, root := &reading{source: d}, jsonview.Parse(d.JSON)
	read(Node{Value: root, Offset: root.Index, Keep: func(any) {}, reading: r})
	if r.first == nil {
		return nil
	}
	return d.Position(r.first.Offset).Errorf("%w", r.first)
}

// Locate starts an error about the document's JSON with the file and, where it is known, the line.
func (d *Document) Locate(err error) error {
	if field, ok := errors.AsType[*Error](err); ok && field.Offset > 0 {
		return d.Position(field.Offset).Errorf("%w", err)
	}
	return Position{File: d.File}.Errorf("%w", err)
}

// Position returns where a node of a Document is written.
func (n Node) Position() Position { return n.source.Position(n.Offset) }

// Unquoted reports whether a node of a Document is a YAML scalar with no quotes.
func (n Node) Unquoted() bool { return n.source.markAt(n.Value.Index).Unquoted }

// Part returns a node of a Document as a document of its own, which keeps the file's lines.
func (n Node) Part() *Document {
	return &Document{n.source.File, n.Value.Raw, n.source.Marks, n.source.start + n.Value.Index}
}
