// Package textfile turns a user's YAML or JSON, however it was saved, into a document.
// The module must not import it.
package textfile

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// DisplayName is how messages name a file.
func DisplayName(name string) string {
	if name == "-" {
		return "standard input"
	}
	return name
}

// Read returns a file, or stdin for "-", unless it has more than most bytes.
func Read(name string, stdin io.Reader, most int) ([]byte, error) {
	if name == "-" {
		return ReadAll(DisplayName(name), stdin, most)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return ReadAll(name, file, most)
}

// ReadAll is Read for a file that is open.
func ReadAll(name string, from io.Reader, most int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, int64(most)+1))
	if len(text) > most {
		return nil, document.Position{File: name}.Errorf("the file is larger than %d MiB", most>>20)
	}
	return text, err
}

// Decode removes a byte order mark, and turns the UTF-16 that follows one into UTF-8.
func Decode(text []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text) // it replaces what it cannot read
	return decoded
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Normalize is Decode, with Unix line ends.
func Normalize(text []byte) string { return lineEnds.Replace(string(Decode(text))) }

// Parse reads a file of YAML or JSON that holds one document at most.
func Parse(name string, text []byte) (*document.Document, error) {
	all, err := ParseAll(name, text)
	switch {
	case err != nil:
		return nil, err
	case len(all) == 0:
		return &document.Document{File: name}, nil
	case len(all) > 1:
		return nil, all[1].Position(-1).Errorf("a second YAML document starts here, but the file must hold only one")
	}
	return all[0], nil
}

// ParseAll reads a file of YAML or JSON, and leaves out its empty documents.
func ParseAll(name string, text []byte) ([]*document.Document, error) {
	normal := Normalize(text)
	if !json.Valid([]byte(normal)) {
		return parseYAML(name, normal)
	}
	d, err := ParseJSON(document.Position{File: name, Line: 1}, normal)
	return []*document.Document{d}, err
}

// ParseJSON reads normalized text that must be JSON, and that starts at the given line of its file.
func ParseJSON(at document.Position, text string) (*document.Document, error) {
	d, offset := &document.Document{File: at.File, JSON: text, Marks: []document.Mark{{Line: at.Line}}}, 0
	for line := range strings.Lines(text) {
		d.Marks = append(d.Marks, document.Mark{Offset: offset, Line: at.Line + len(d.Marks) - 1})
		if !utf8.ValidString(line) {
			return nil, d.Position(offset).Errorf("the file is not UTF-8: save it as UTF-8")
		}
		offset += len(line)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return nil, d.Position(max(0, int(syntax.Offset)-1)).Errorf("not valid JSON: %w", syntax)
	}
	if wire.NestsDeeper(text, maxNesting) {
		return nil, at.Errorf("the file nests too deeply")
	}
	return d, nil
}
