package wire

// A visitor is told about the places that a schema tags.
type visitor interface {
	// enter and leave bracket an object or an array.
	enter(t tag, bracket byte)
	leave(t tag, bracket byte)
	// value gives a value other than null, as written but without a string's
	// quotes. text is valid only during the call.
	value(t tag, text []byte, quoted bool)
}

// A scanner reads one JSON document that arrives in pieces, in constant memory.
// The result never depends on where the pieces were cut.
//
// It walks the parts that its schema describes token by token, checking the
// grammar, and skims the rest, following only strings and brackets.
type scanner struct {
	text tokenEstimator

	expect expectation
	node   *node // of the value in progress, or else the next one
	depth  int   // of the containers being walked
	stack  [maxWalkDepth]*node
	arrays uint16 // bit d is set if stack[d] is an array

	skimDepth  int  // of the containers being skimmed
	skimNumber bool // the skim has passed a number or a boolean that it has yet to count
	capturing  bool // the container being skimmed is kept in buf

	// The string or literal in progress.
	token   token
	length  int    // of the string so far
	escaped bool   // its last byte escapes the next one
	head    uint64 // its first bytes
	buf     []byte // its earlier pieces, if it is wanted whole

	// label is the head of the string before, which for a member's value is its name.
	label uint64
	// features are those of the members that have been walked.
	features features
	// sawRole means that skimmed text had the name "role", as a conversation's messages do.
	sawRole bool
	// template, if not nil, is told where the scalars are.
	template *eventTemplate
}

const (
	maxWalkDepth = 10
	// maxValue has room for a model's name of which every byte is escaped.
	maxValue = 6*maxModel + 1
	// probeLength is how much of a string tells base64 from text.
	probeLength = 64
)

type expectation uint8

const (
	expectValue expectation = iota
	expectFirstValue
	expectName
	expectFirstName
	expectColon
	expectComma
	expectNothing // the document is complete
	expectBroken  // it is not JSON
)

type token uint8

const (
	tokenNone token = iota
	tokenLiteral
	tokenName
	tokenValue
	tokenPieces
	tokenText
	tokenProbe // text or base64, as its first bytes will tell
	tokenSkipped
)

// start readies s for a document. The estimator carries on.
func (s *scanner) start(root *node) {
	s.expect, s.node, s.depth, s.label = expectValue, root, 0, 0
	s.skimDepth, s.skimNumber, s.capturing, s.token = 0, false, false, tokenNone
}

// stopped reports whether the document is complete or broken.
func (s *scanner) stopped() bool { return s.expect >= expectNothing }

// scan reads from p[i] until p ends or the scanner stops, and returns the index reached.
func (s *scanner) scan(p []byte, i int, v visitor) int {
	for i < len(p) && !s.stopped() {
		switch {
		case s.skimDepth > 0:
			i = s.skimValue(p, i, v)
		case s.token == tokenLiteral:
			i = s.readLiteral(p, i, v)
		case s.token != tokenNone:
			i = s.readString(p, i, v)
		default:
			i = s.walk(p, i, v)
		}
	}
	return i
}

// walk reads tokens until one needs a skim or runs past the end of p.
func (s *scanner) walk(p []byte, i int, v visitor) int {
	for i < len(p) && s.skimDepth == 0 && !s.stopped() {
		c := p[i]
		wantsValue := s.expect <= expectFirstValue
		switch {
		case c == '"' && (s.expect == expectName || s.expect == expectFirstName):
			i = s.readName(p, i+1, v)
		case c == '"' && wantsValue:
			s.beginString()
			i = s.readString(p, i+1, v)
		case c == ':' && s.expect == expectColon:
			s.expect = expectValue
			i++
		case c == ',' && s.expect == expectComma:
			s.node, s.expect = s.stack[s.depth-1], expectName
			if s.inArray() {
				s.expect = expectValue
			}
			i++
		case isSpace(c):
			i++
		case (c == '{' || c == '[') && wantsValue:
			s.open(c, v)
			i++
		case c == '}' && (s.expect == expectFirstName || s.expect == expectComma && !s.inArray()),
			c == ']' && (s.expect == expectFirstValue || s.expect == expectComma && s.inArray()):
			s.close(p, i, v)
			i++
		case literalBytes[c] && wantsValue && s.depth > 0:
			s.buf = s.buf[:0]
			i = s.readLiteral(p, i, v)
		default:
			s.expect = expectBroken
		}
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// literalBytes admits more than JSON does, since Python's parser takes NaN and Infinity.
var literalBytes = func() (set [256]bool) {
	for c := range byte(0x80) {
		set[c] = isDigit(c) || isLetter(c) || c == '-' || c == '+' || c == '.'
	}
	return set
}()

func (s *scanner) inArray() bool { return s.arrays>>(s.depth-1)&1 == 1 }

func (s *scanner) endValue() {
	s.expect = expectComma
	if s.depth == 0 {
		s.expect = expectNothing
	}
}

func (s *scanner) open(bracket byte, v visitor) {
	n := s.node
	if n.use == useRaw && n.members == nil {
		s.skimDepth, s.capturing, s.buf = 1, true, append(s.buf[:0], bracket)
		return
	}
	if n.tag != 0 {
		v.enter(n.tag, bracket)
	}
	if s.depth == maxWalkDepth || n.members == nil && (bracket == '{' || n.use != useValue) {
		s.skimDepth, s.node = 1, n.rest
		if s.template != nil && n.rest.use.counted() {
			s.template.spoil()
		}
		return
	}
	s.stack[s.depth] = n
	s.arrays &^= 1 << s.depth
	s.expect = expectFirstName
	if bracket == '[' {
		s.arrays |= 1 << s.depth
		s.expect = expectFirstValue
	}
	s.depth++
}

// close ends the container whose bracket is p[i].
func (s *scanner) close(p []byte, i int, v visitor) {
	s.depth--
	s.endValue()
	if s.template != nil && s.depth < 2 {
		s.template.noteSpaces(p, i)
	}
	if t := s.stack[s.depth].tag; t != 0 {
		v.leave(t, p[i])
	}
}
