package wire

import (
	"bytes"
	"strings"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// gather returns the whole token so far, up to limit bytes. It copies only a token that comes in pieces.
func (s *scanner) gather(piece []byte, last bool, limit int) []byte {
	piece = piece[:min(len(piece), limit-len(s.buf))]
	if last && len(s.buf) == 0 {
		return piece
	}
	s.buf = append(s.buf, piece...)
	return s.buf
}

func (s *scanner) readLiteral(p []byte, from int, v visitor) int {
	end := from
	for end < len(p) && literalBytes[p[end]] {
		end++
	}
	text := s.gather(p[from:end], end < len(p), maxValue)
	if end == len(p) {
		s.token = tokenLiteral
		return end
	}
	s.token, s.expect = tokenNone, expectComma
	switch {
	case s.node.tag != 0 && string(text) != "null":
		v.value(s.node.tag, text, false)
	case s.template != nil && isDigit(text[0]):
		s.template.note(from, end, gapDigits)
	}
	return end
}

// readName reads a member's name, which starts at p[from].
func (s *scanner) readName(p []byte, from int, v visitor) int {
	for i := from; i+8 <= len(p); i += 8 {
		w := word(p, i)
		n := first((equal(w, '"') | equal(w, '\\') | w) & highs)
		if n == 8 {
			continue
		}
		if p[i+n] != '"' {
			break
		}
		s.label = keep(word(p, from), i+n-from)
		s.beginMember(p[from : i+n])
		return i + n + 1
	}
	s.beginString()
	s.token = tokenName
	return s.readString(p, from, v)
}

// unusualLetters are the two that Go's JSON decoder takes for ASCII ones in a name.
var unusualLetters = strings.NewReplacer("\u017f", "s", "\u212a", "k")

// endName looks up a name that was escaped, not ASCII, or cut in two.
func (s *scanner) endName(name []byte) {
	if bytes.ContainsFunc(name, func(r rune) bool { return r == '\\' || r >= 0x80 }) {
		name = []byte(unusualLetters.Replace(unquote(name)))
	}
	s.label = head(name)
	s.beginMember(name)
}

// beginMember moves to the member whose name has just been read. label must be its head.
func (s *scanner) beginMember(name []byte) {
	s.node, s.expect = s.node.member(name, s.label), expectColon
	s.features |= s.node.proves
}

// unquote returns the string whose contents are written as text. One with escapes
// ends at its first fault, since the scanner does not check strings and may cut one short.
func unquote(text []byte) string {
	if bytes.IndexByte(text, '\\') < 0 {
		return string(text)
	}
	end := 0
	for end < len(text) {
		n := characterLength(text[end:])
		if n == 0 {
			break
		}
		end += n
	}
	return jsonview.Unescape(string(text[:end]))
}

// plainText is unquote for a result that need not outlive text.
func plainText(text []byte) string {
	if bytes.IndexByte(text, '\\') < 0 {
		return unsafeString(text)
	}
	return unquote(text)
}

// characterLength returns the length of the byte or escape that starts text, or 0 if a string may not hold it.
func characterLength(text []byte) int {
	switch {
	case text[0] >= ' ' && text[0] != '\\':
		return 1
	case text[0] < ' ' || len(text) < 2:
		return 0
	case strings.IndexByte(`"\/bfnrt`, text[1]) >= 0:
		return 2
	case text[1] == 'u' && len(text) >= 6 && len(bytes.TrimLeft(text[2:6], "0123456789abcdefABCDEF")) == 0:
		return 6
	}
	return 0
}

// beginString decides what becomes of the string value that has just opened.
func (s *scanner) beginString() {
	s.length, s.escaped, s.head = 0, false, 0
	if s.capturing {
		s.token = tokenSkipped
		return
	}
	s.buf = s.buf[:0]
	switch use := s.node.use; {
	case use.counted() && namesMedia(s.label):
		s.token = tokenProbe
	case use.counted():
		s.token = tokenText
	case use == useValue, use == useRaw:
		s.token = tokenValue
	case use == usePieces:
		s.token = tokenPieces
	default:
		s.token = tokenSkipped
	}
}

// readString reads as much of the string in progress as p holds.
func (s *scanner) readString(p []byte, from int, v visitor) int {
	if from == len(p) {
		return from
	}
	search := from
	if s.escaped {
		search++
	}
	end := stringEnd(p, search)
	last := end < len(p)
	s.escaped = !last && escapes(p, search, end)
	s.takePiece(p[from:end], last, v)
	if !last {
		return end
	}
	if s.skimDepth == 0 && s.token != tokenName {
		s.endValue()
		if s.template != nil {
			s.template.noteString(from, end, s.node.use, s.label)
		}
	}
	s.token = tokenNone
	return end + 1
}

func (s *scanner) takePiece(piece []byte, last bool, v visitor) {
	switch s.token {
	case tokenName:
		if name := s.gather(piece, last, maxValue); last {
			s.endName(name)
		}
	case tokenValue:
		limit := maxValue
		if s.node.use == useRaw {
			limit = MaxErrorBody
		}
		if text := s.gather(piece, last, limit); last {
			v.value(s.node.tag, text, true)
		}
	case tokenPieces:
		v.value(s.node.tag, piece, true)
	case tokenProbe:
		s.probe(piece, last)
	case tokenText:
		s.takeText(piece, last)
	}
}
