// Package yamledit changes a few bytes of a YAML or JSON file, and leaves the rest as its author wrote it.
//
// It knows the usual layouts only. Callers must check that the result means what they wanted.
package yamledit

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/internal/document/textfile"
)

const byteOrderMark = "\ufeff"

// lineEnd matches what the YAML library counts as one.
var lineEnd = regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`)

// ErrLayout means that a node is written in a way that this package cannot change.
var ErrLayout = errors.New("it has an unusual layout there")

// File is a text with its nodes. An edit replaces Root, and so ends the use of every node.
type File struct {
	Root *yaml.Node

	text, newline string
	isJSON        bool
	lineStarts    []int
}

// Parse reads a file's first document that is not empty.
func Parse(text []byte) (*File, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not saved as UTF-8")
	}
	f := &File{newline: "\n", isJSON: json.Valid(textfile.Decode(text))}
	first := lineEnd.Find(text)
	if len(first) > 0 && first[0] == '\r' {
		f.newline = string(first)
	}
	return f, f.read(string(text))
}

// Bytes returns the file's text.
func (f *File) Bytes() []byte { return []byte(f.text) }

func (f *File) read(text string) error {
	bare := strings.TrimPrefix(text, byteOrderMark)
	if f.isJSON && !json.Valid([]byte(bare)) {
		return ErrLayout
	}
	f.text, f.Root, f.lineStarts = text, nil, []int{len(text) - len(bare)}
	for _, at := range lineEnd.FindAllStringIndex(text, -1) {
		f.lineStarts = append(f.lineStarts, at[1])
	}
	decoder := yaml.NewDecoder(strings.NewReader(bare))
	for f.Root == nil || f.Root.Tag == "!!null" {
		var document yaml.Node
		err := decoder.Decode(&document)
		if err != nil {
			return ErrLayout
		}
		f.Root = document.Content[0]
	}
	return nil
}

// change puts text in place of the bytes from start up to end.
type change struct {
	start, end int
	text       string
}

func insert(at int, text string) change { return change{at, at, text} }

// apply takes changes in the order of the file.
func (f *File) apply(changes ...change) error {
	var out strings.Builder
	done := 0
	for _, c := range changes {
		if c.start < done || c.end < c.start || c.end > len(f.text) {
			return ErrLayout
		}
		out.WriteString(f.text[done:c.start] + c.text)
		done = c.end
	}
	return f.read(out.String() + f.text[done:])
}

// Member is a key with its value: a string, a Number, a Map or a List.
type Member struct {
	Key   string
	Value any
}

// Map keeps the order of its members.
type Map []Member

// List holds values as a Member does.
type List []any

// Number has a spelling for each syntax, such as 800k and 800000.
type Number struct{ YAML, JSON string }

// format writes a value on one line.
func (f *File) format(value any) string {
	var parts []string
	switch v := value.(type) {
	case Member:
		return f.format(v.Key) + ": " + f.format(v.Value)
	case Map:
		for _, member := range v {
			parts = append(parts, f.format(member))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case List:
		for _, item := range v {
			parts = append(parts, f.format(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Number:
		if f.isJSON {
			return v.JSON
		}
		return v.YAML
	}
	if f.isJSON {
		return strconv.Quote(value.(string))
	}
	return textfile.QuoteYAML(value.(string))
}
