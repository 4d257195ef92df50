package wire

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// A formReader reads multipart/form-data as it passes. mime/multipart pulls its
// input, and would need a coroutine for each upload.
type formReader struct {
	delimiter []byte // a line feed, two hyphens and the boundary
	matched   int    // how much of the delimiter the input so far ends in
	state     formState

	// The part in progress.
	node  *node // nil until the part is named
	file  bool
	bytes int64
	buf   []byte // a header line, or the start of the content
}

type formState uint8

const (
	formPreamble formState = iota
	formDelimiterLine
	formHeaders
	formContent
	formEnded
)

// newFormReader returns nil if the content type does not have exactly one boundary.
func newFormReader(contentType string) *formReader {
	boundary, n := parameter(contentType, "boundary")
	if n != 1 || boundary == "" {
		return nil
	}
	// The first delimiter needs no line before it.
	return &formReader{delimiter: []byte("\n--" + boundary), matched: 1}
}

// parameter returns the last value of a header's parameter, and how many it has.
// Package mime would do, but it imports file calls that older Envoys lack.
func parameter(header, name string) (value string, n int) {
	var item []byte
	quoted := false
	for i := 0; i <= len(header); i++ {
		switch {
		case i == len(header) || header[i] == ';' && !quoted:
			if key, rest, ok := strings.Cut(string(item), "="); ok && is(strings.TrimSpace(key), name) {
				value, n = strings.TrimSpace(rest), n+1
			}
			item = item[:0]
		case header[i] == '"':
			quoted = !quoted
		case header[i] == '\\' && quoted && i+1 < len(header):
			i++
			fallthrough
		default:
			item = append(item, header[i])
		}
	}
	return value, n
}

func (f *formReader) read(p []byte, s *RequestSkimmer) {
	for len(p) > 0 {
		switch f.state {
		case formPreamble, formContent:
			p = f.readContent(p, s)
		case formEnded:
			if blankLength(p) < len(p) {
				s.request.Doubtful = true
			}
			return
		default:
			if p[0] == '\n' {
				f.endLine(s)
			} else if f.hold(p[:1]); f.state == formDelimiterLine && string(f.buf) == "--" {
				f.state = formEnded
			}
			p = p[1:]
		}
	}
}

func (f *formReader) hold(p []byte) {
	f.buf = append(f.buf, p[:min(len(p), maxValue-len(f.buf))]...)
}

func (f *formReader) endLine(s *RequestSkimmer) {
	line := bytes.TrimSpace(f.buf)
	name, value, _ := bytes.Cut(line, []byte(":"))
	switch {
	case f.state == formDelimiterLine:
		// Servers disagree on whether a boundary with more after it is one.
		s.request.Doubtful = s.request.Doubtful || len(line) > 0
		f.state, f.node, f.file, f.bytes = formHeaders, nil, false, 0
	case len(line) == 0:
		f.state = formContent
		if f.node == nil {
			f.node, s.request.Doubtful = anyText, true
		}
	case is(unsafeString(name), "content-disposition"):
		field, names := parameter(unsafeString(value), "name")
		_, encodedNames := parameter(unsafeString(value), "name*")
		_, files := parameter(unsafeString(value), "filename")
		// Servers also disagree on a part that is named twice, or whose name is encoded.
		s.request.Doubtful = s.request.Doubtful || f.node != nil || names != 1 || encodedNames > 0 || len(f.buf) == maxValue
		f.node, f.file = requestSchema.member([]byte(field), head([]byte(field))), files > 0
		s.json.features |= f.node.proves
	}
	f.buf = f.buf[:0]
}

// readContent reads up to the next delimiter, and returns what follows it.
func (f *formReader) readContent(p []byte, s *RequestSkimmer) []byte {
	if f.matched == 0 {
		i := bytes.IndexByte(p, '\n')
		if i < 0 {
			f.take(p, s)
			return nil
		}
		f.take(p[:i], s)
		p = p[i:]
	}
	for len(p) > 0 && f.matched < len(f.delimiter) {
		if p[0] != f.delimiter[f.matched] {
			// Only its first byte is a line feed, so no delimiter starts inside this one.
			f.take(f.delimiter[:f.matched], s)
			f.matched = 0
			return p
		}
		f.matched++
		p = p[1:]
	}
	if f.matched == len(f.delimiter) {
		if f.state == formContent {
			f.endPart(s)
		}
		f.state, f.matched, f.buf = formDelimiterLine, 0, f.buf[:0]
	}
	return p
}

func (f *formReader) take(content []byte, s *RequestSkimmer) {
	if f.state == formPreamble || f.node.use.counted() && !f.file {
		s.json.text.add(content)
		return
	}
	f.bytes += int64(len(content))
	f.hold(content)
}

func (f *formReader) endPart(s *RequestSkimmer) {
	switch {
	case f.node.tag != 0:
		// A form has no escapes, so a backslash must not be read as one.
		s.value(f.node.tag, bytes.ReplaceAll(bytes.TrimSuffix(f.buf, []byte("\r")), []byte(`\`), []byte(`\\`)), true)
	case f.file:
		s.json.text.addTokens(mediaTokens)
		s.request.AudioSeconds = min(s.request.AudioSeconds+waveSeconds(f.buf, f.bytes), maxCount)
	}
}

// waveSeconds returns the length, rounded up, of a WAV file with the given start
// and size, or 0 for any other file.
func waveSeconds(start []byte, size int64) int64 {
	if len(start) < 12 || string(start[:4]) != "RIFF" || string(start[8:12]) != "WAVE" {
		return 0
	}
	var rate int64 // bytes a second
	for i := int64(12); i+8 <= int64(len(start)); {
		name, length := string(start[i:i+4]), int64(binary.LittleEndian.Uint32(start[i+4:]))
		i += 8
		switch {
		case name == "fmt " && i+12 <= int64(len(start)):
			rate = int64(binary.LittleEndian.Uint32(start[i+8:]))
		case name == "data" && rate > 0:
			// A recorder that streams cannot go back to write the length.
			if length == 0 || length > size-i {
				length = size - i - 1 // less the delimiter's CR
			}
			return (length + rate - 1) / rate
		}
		i += length + length&1
	}
	return 0
}
