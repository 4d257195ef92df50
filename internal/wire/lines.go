package wire

// A lineReader reads an answer made of text. Servers mix forms, such as comment
// lines before a JSON document or a bare JSON error in an event stream, so it
// decides line by line: a field of a server-sent event, the start of a JSON
// document, or plain text. No line is ever held, so none is too long.
type lineReader struct {
	state lineState
	// labelled means that the answer is known to be an event stream.
	labelled bool
	hasData  bool
	afterCR  bool // a line feed now would be the rest of a CRLF
	// buf holds the start of a field's name, or of an event's.
	buf    [8]byte
	length int

	inEvent    bool // a line has come since the last blank one
	data       dataState
	errorEvent bool // this event is named "error"
	documents  int  // how many have begun outside events

	// template is that of the last event, and is borrowed when the first one ends.
	template *eventTemplate
}

type lineState uint8

const (
	lineStart lineState = iota
	lineField
	lineData
	lineEventName
	lineText
	lineIgnored
	lineDocument // inside a bare JSON document, where lines mean nothing
)

// dataState is what an event's data has turned out to be.
type dataState uint8

const (
	dataUnknown dataState = iota
	dataJSON
	dataText
)

var lineFeed = []byte{'\n'}

func (l *lineReader) read(p []byte, r *AnswerReader) {
	for i := 0; i < len(p); {
		switch l.state {
		case lineStart:
			i = l.startLine(p, i, r)
		case lineField:
			i = l.readField(p, i, r)
		case lineDocument:
			i = r.json.scan(p, i, r)
			if r.json.expect == expectNothing {
				l.state = lineStart
			} else if r.json.stopped() {
				l.state = lineIgnored
				r.reportError()
			}
		default:
			end := lineEnd(p, i)
			l.readRest(p[:end], i, r)
			i = end
			if end < len(p) {
				l.endLine(r)
				l.afterCR = p[end] == '\r'
				i++
			}
		}
	}
	// Offsets in one piece mean nothing in the next.
	l.spoil()
	r.json.template = nil
}

func (l *lineReader) startLine(p []byte, i int, r *AnswerReader) int {
	c := p[i]
	if l.afterCR {
		l.afterCR = false
		if c == '\n' {
			return i + 1
		}
	}
	if !l.inEvent && l.template != nil {
		if end := l.template.passEvents(p, i, &r.json.text); end > i {
			l.afterCR = p[end-1] == '\r'
			return end
		}
		l.template.begin(i)
		r.json.template = l.template
	}
	switch {
	case c == '\n' || c == '\r':
		i++
		if c == '\r' && i < len(p) && p[i] == '\n' {
			i++
		} else {
			l.afterCR = c == '\r'
		}
		l.endEvent(p[:i], r)
		return i
	case isSpace(c) || inByteOrderMark(c) && l.data == dataUnknown && r.json.text.mark() == 0:
		l.spoil()
		return i + 1
	case c == '{' || c == '[':
		l.spoil()
		l.state, l.data = lineDocument, dataUnknown
		l.documents++
		r.json.start(documentSchema)
	default:
		l.state, l.length, l.inEvent = lineField, 0, true
	}
	return i
}

func (l *lineReader) readField(p []byte, i int, r *AnswerReader) int {
	for ; i < len(p) && l.length < len(l.buf) && p[i] != ':' && p[i] != '\n' && p[i] != '\r'; i++ {
		l.buf[l.length] = p[i]
		l.length++
	}
	if i == len(p) {
		return i
	}
	name := l.buf[:l.length]
	l.state, l.length = lineIgnored, 0
	if p[i] == ':' {
		switch string(name) {
		case "data":
			l.state, l.labelled, l.hasData = lineData, true, true
			return i + 1
		case "event":
			l.state, l.labelled = lineEventName, true
			return i + 1
		case "", "id", "retry":
			return i + 1
		}
	}
	if !l.labelled && l.documents == 0 {
		l.state = lineText
		l.addText(name, r)
	}
	return i
}

// readRest reads p[i:], a piece of a line that is past its field's name.
func (l *lineReader) readRest(p []byte, i int, r *AnswerReader) {
	switch l.state {
	case lineData:
		l.readData(p, i, r)
	case lineText:
		l.addText(p[i:], r)
	case lineEventName:
		for ; i < len(p) && l.length < len(l.buf); i++ {
			if p[i] != ' ' {
				l.buf[l.length] = p[i]
				l.length++
			}
		}
	}
}

func (l *lineReader) readData(p []byte, i int, r *AnswerReader) {
	if l.data == dataUnknown {
		for i < len(p) && isSpace(p[i]) {
			i++
		}
		if i == len(p) {
			return
		}
		l.data = dataText
		if p[i] == '{' || p[i] == '[' {
			l.data = dataJSON
			r.json.start(eventSchema)
		}
	}
	switch {
	case l.data == dataJSON:
		r.json.scan(p, i, r)
	case l.errorEvent:
		l.spoil()
		r.document.errors.noteText(p[i:])
	default:
		l.addText(p[i:], r)
	}
}

func (l *lineReader) addText(text []byte, r *AnswerReader) {
	l.spoil()
	r.json.text.add(text)
}

func (l *lineReader) endLine(r *AnswerReader) {
	switch {
	case l.state == lineEventName:
		l.errorEvent = string(l.buf[:l.length]) == "error"
	case l.state == lineText:
		l.addText(lineFeed, r)
	case l.state != lineData || l.data != dataJSON:
	case r.json.expect == expectNothing:
		// Some servers put no blank line between one document and the next.
		l.data = dataUnknown
	default:
		l.spoil()
		r.json.scan(lineFeed, 0, r)
	}
	l.state = lineStart
}

// endEvent ends the event that p ends in.
func (l *lineReader) endEvent(p []byte, r *AnswerReader) {
	if l.errorEvent || l.data != dataUnknown {
		l.spoil()
		r.reportError()
	}
	switch {
	case !l.inEvent || !l.labelled:
	case l.template == nil:
		l.template = newEventTemplate()
	default:
		l.template.learn(p)
	}
	l.inEvent, l.data, l.errorEvent = false, dataUnknown, false
}

// wholeDocument reports whether the answer was one JSON document, and came to its end.
func (l *lineReader) wholeDocument(r *AnswerReader) bool {
	return l.documents == 1 && !l.hasData && r.json.expect == expectNothing
}

// spoil says that the event in progress does more than add text, so others like it must be read too.
func (l *lineReader) spoil() {
	if l.template != nil {
		l.template.spoil()
	}
}

// finish counts a last line that is too short to have been told from a field.
func (l *lineReader) finish(r *AnswerReader) {
	if l.state == lineField && !l.labelled && l.documents == 0 {
		l.addText(l.buf[:l.length], r)
	}
	l.release()
}

func (l *lineReader) release() {
	if l.template != nil {
		eventTemplates.Put(l.template)
		l.template = nil
	}
}
