package eval

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxNesting bounds the depth of a parsed value, and so the recursion over it.
const maxNesting = 200

var (
	errJSONSyntax  = errors.New("not valid JSON")
	errJSONNesting = errors.New("JSON is nested more than 200 deep")
)

// FromJSON parses one JSON document. Of repeated keys the last wins. Errors never
// quote the text.
func FromJSON(data []byte) (Value, error) { return ParseJSON(string(data)) }

// ParseJSON is FromJSON without the copy: the value's strings share text's bytes.
func ParseJSON(text string) (Value, error) {
	p := jsonParser{rest: text}
	v := p.value(0)
	p.skipSpace()
	if p.rest != "" {
		p.fail(errJSONSyntax)
	}
	if p.err != nil {
		return Value{}, p.err
	}
	return v, nil
}

type jsonParser struct {
	rest string
	err  error
}

// fail keeps the first error and drops the rest of the text, which ends every loop.
func (p *jsonParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.rest = ""
}

func (p *jsonParser) skipSpace() {
	for p.rest != "" && (p.rest[0] == ' ' || p.rest[0] == '\n' || p.rest[0] == '\t' || p.rest[0] == '\r') {
		p.rest = p.rest[1:]
	}
}

func (p *jsonParser) take(c byte) bool {
	p.skipSpace()
	if p.rest == "" || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *jsonParser) expect(c byte) {
	if !p.take(c) {
		p.fail(errJSONSyntax)
	}
}

func (p *jsonParser) word(w string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, w)
	return found
}

func (p *jsonParser) value(depth int) Value {
	switch {
	case depth > maxNesting:
		p.fail(errJSONNesting)
		return Null()
	case p.take('"'):
		return String(p.quoted())
	case p.take('{'):
		return p.object(depth)
	case p.take('['):
		return p.array(depth)
	case p.word("null"):
		return Null()
	case p.word("true"):
		return Bool(true)
	case p.word("false"):
		return Bool(false)
	}
	n := numberLength(p.rest)
	if n == 0 {
		p.fail(errJSONSyntax)
		return Null()
	}
	v := number(p.rest[:n])
	p.rest = p.rest[n:]
	return v
}

func (p *jsonParser) object(depth int) Value {
	c := &collection{}
	if p.take('}') {
		return c.as(KindObject)
	}
	for more := true; more; more = p.take(',') {
		p.expect('"')
		key := p.quoted()
		p.expect(':')
		c.put(String(key), p.value(depth+1))
	}
	p.expect('}')
	return c.settled().as(KindObject)
}

func (p *jsonParser) array(depth int) Value {
	if p.take(']') {
		return Array()
	}
	var items []Value
	for more := true; more; more = p.take(',') {
		items = append(items, p.value(depth+1))
	}
	p.expect(']')
	return Array(items...)
}

// quoted reads a string whose opening quote has been taken.
func (p *jsonParser) quoted() string {
	s, plain := p.rest, 0
	for plain < len(s) && s[plain] >= ' ' && s[plain] < utf8.RuneSelf && s[plain] != '"' && s[plain] != '\\' {
		plain++
	}
	p.rest = s[plain:]
	if p.word(`"`) {
		return s[:plain]
	}
	text := []byte(s[:plain])
	for p.rest != "" && p.rest[0] >= ' ' {
		r, size := utf8.DecodeRuneInString(p.rest)
		p.rest = p.rest[size:]
		switch r {
		case '"':
			return string(text)
		case '\\':
			r = p.escape()
		}
		text = utf8.AppendRune(text, r)
	}
	p.fail(errJSONSyntax)
	return ""
}

// The characters with a short escape, and their letters. The slash is only read.
const (
	escapedChars  = "\"\\\b\f\n\r\t/"
	escapeLetters = `"\bfnrt/`
)

// escape reads what follows a backslash. A lone surrogate becomes U+FFFD.
func (p *jsonParser) escape() rune {
	if r, ok := hexEscape(p.rest, "u"); ok {
		p.rest = p.rest[len("u0000"):]
		if low, ok := hexEscape(p.rest, `\u`); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
			p.rest = p.rest[len(`\u0000`):]
			return utf16.DecodeRune(r, low)
		}
		return r
	}
	if p.rest != "" {
		if i := strings.IndexByte(escapeLetters, p.rest[0]); i >= 0 {
			p.rest = p.rest[1:]
			return rune(escapedChars[i])
		}
	}
	p.fail(errJSONSyntax)
	return 0
}

func hexEscape(s, prefix string) (rune, bool) {
	s, ok := strings.CutPrefix(s, prefix)
	if !ok || len(s) < 4 {
		return 0, false
	}
	code, err := strconv.ParseUint(s[:4], 16, 16)
	return rune(code), err == nil
}
