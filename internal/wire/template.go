package wire

import "sync"

// An eventTemplate lets a stream's repeated events pass without being parsed.
//
// Nearly every event of a stream is the one before with a different piece of
// text, and perhaps a different sequence number or padding. A template keeps the
// last event that did nothing but add text, with gaps where values vary. An
// event that is the same byte for byte outside the gaps has the same structure,
// so it too can only add text. Any other event is parsed as usual.
type eventTemplate struct {
	event [maxTemplateBytes]byte
	// scalars are all the places in event where a gap could be, and gaps those where one is.
	scalars, gaps byteRanges
	length        int // of event, or 0 if there is none

	// The event that is being parsed.
	start   int // its offset in the piece
	found   byteRanges
	spoiled bool
}

const (
	maxTemplateBytes   = 1024
	maxTemplateScalars = 32
)

type byteRanges struct {
	n    int
	list [maxTemplateScalars]byteRange
}

// A byteRange is a scalar's place in an event, without a string's quotes.
type byteRange struct {
	start, end int
	kind       gapKind
	varies     bool
}

type gapKind uint8

const (
	gapDigits gapKind = iota
	gapSpaces         // Anthropic pads events with them
	gapString
	gapText
)

var eventTemplates = sync.Pool{New: func() any { return new(eventTemplate) }}

func newEventTemplate() *eventTemplate {
	s, _ := eventTemplates.Get().(*eventTemplate)
	s.length, s.scalars.n, s.spoiled = 0, 0, true
	return s
}

// begin starts to record the event at the given offset.
func (s *eventTemplate) begin(offset int) { s.start, s.found.n, s.spoiled = offset, 0, false }

func (s *eventTemplate) spoil() { s.spoiled = true }

// note records a scalar that the visitor was not given.
func (s *eventTemplate) note(start, end int, kind gapKind) {
	if s.found.n == maxTemplateScalars {
		s.spoil()
		return
	}
	s.found.list[s.found.n] = byteRange{start - s.start, end - s.start, kind, kind == gapText}
	s.found.n++
}

func (s *eventTemplate) noteString(start, end int, u use, label uint64) {
	switch {
	case u == useIgnore || u == useNumbers:
		s.note(start, end, gapString)
	case u.counted() && namesMedia(label):
		s.spoil()
	case u.counted():
		s.note(start, end, gapText)
	}
}

// noteSpaces records the spaces, if only none, before p[end].
func (s *eventTemplate) noteSpaces(p []byte, end int) {
	start := end
	for start > 0 && p[start-1] == ' ' {
		start--
	}
	s.note(start, end, gapSpaces)
}

// learn adopts the recorded event, which ends p. A scalar becomes a gap once it
// has been seen to change.
func (s *eventTemplate) learn(p []byte) {
	if s.spoiled || len(p)-s.start > maxTemplateBytes {
		return
	}
	event := p[s.start:]
	s.gaps.n = 0
	for i := range s.found.n {
		now, before := &s.found.list[i], &s.scalars.list[i]
		if s.found.n == s.scalars.n && now.kind == before.kind {
			now.varies = before.varies || string(event[now.start:now.end]) != string(s.event[before.start:before.end])
		}
		*before = *now
		if now.varies {
			s.gaps.list[s.gaps.n] = *now
			s.gaps.n++
		}
	}
	s.scalars.n, s.length = s.found.n, copy(s.event[:], event)
}

// passEvents counts the text of each event from p[i] that has the template, and
// returns the index of the first that does not.
func (s *eventTemplate) passEvents(p []byte, i int, text *tokenEstimator) int {
	for s.length > 0 && i < len(p) {
		end := s.match(p, i)
		// After a CR, a line feed is still part of the event.
		if end < 0 || p[end-1] == '\r' && end < len(p) && p[end] == '\n' {
			break
		}
		for g := range s.found.n {
			text.add(p[s.found.list[g].start:s.found.list[g].end])
		}
		i = end
	}
	return i
}

// match returns the end of the event at p[i], or -1 if it does not have the
// template. It leaves the places of the event's text in s.found.
func (s *eventTemplate) match(p []byte, i int) int {
	s.found.n = 0
	from := 0
	for g := range s.gaps.n {
		gap := &s.gaps.list[g]
		if !hasAt(p, i, s.event[from:gap.start]) {
			return -1
		}
		start := i + gap.start - from
		i = gapEnd(p, start, gap.kind)
		if i < 0 {
			return -1
		}
		if gap.kind == gapText {
			s.found.list[s.found.n].start, s.found.list[s.found.n].end = start, i
			s.found.n++
		}
		from = gap.end
	}
	if !hasAt(p, i, s.event[from:s.length]) {
		return -1
	}
	return i + s.length - from
}

// gapEnd returns the end of the gap that starts at p[i], or -1.
func gapEnd(p []byte, i int, kind gapKind) int {
	switch kind {
	case gapSpaces:
		for i < len(p) && p[i] == ' ' {
			i++
		}
		return i
	case gapDigits:
		start := i
		for i < len(p) && isDigit(p[i]) {
			i++
		}
		if i == start {
			return -1
		}
		return i
	}
	for i < len(p) {
		if i+8 < len(p) {
			w := word(p, i)
			i += first((equal(w, '"') | equal(w, '\\') | below(w, ' ')) & highs)
		}
		switch c := p[i]; {
		case c == '"':
			return i
		case c == '\\' && i+1 < len(p) && p[i+1] >= ' ':
			i += 2
		case c == '\\' || c < ' ':
			return -1
		default:
			i++
		}
	}
	return -1
}

// hasAt reports whether want is at p[i]. In wasm, bytes.Equal compares one byte at a time.
func hasAt(p []byte, i int, want []byte) bool {
	n := len(want)
	if n > len(p)-i {
		return false
	}
	p = p[i : i+n]
	if n < 8 {
		return string(p) == string(want)
	}
	// The last word may overlap the one before it.
	diff := word(p, n-8) ^ word(want, n-8)
	j := 0
	for ; j+32 <= n; j += 32 {
		a, b := p[j:j+32], want[j:j+32]
		diff |= (word(a, 0) ^ word(b, 0)) | (word(a, 8) ^ word(b, 8)) | (word(a, 16) ^ word(b, 16)) | (word(a, 24) ^ word(b, 24))
	}
	for ; j+8 < n; j += 8 {
		diff |= word(p, j) ^ word(want, j)
	}
	return diff == 0
}
