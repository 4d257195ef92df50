package wire

import "strings"

// errorParts collects the members of a document in a 200 that may tell of an error.
type errorParts struct {
	members *errorMembers // nil until there is one, so that other documents allocate nothing
	// declared means that the document's type is "error".
	declared bool
}

// errorMembers are kept as JSON.
type errorMembers struct {
	wrapped, code, message, statusCode, statusMessage string
	// text is an error event's data, where that is not JSON.
	text []byte
}

func (e *errorParts) noteText(piece []byte) {
	if e.members == nil {
		e.members = new(errorMembers)
	}
	m := e.members
	m.text = append(m.text, piece[:min(len(piece), maxPlainText-len(m.text))]...)
}

// note takes a member, and reports whether it may tell of an error.
func (e *errorParts) note(t tag, text []byte, quoted bool) bool {
	switch word := unsafeString(text); {
	case t < tagError || t > tagStatusMessage, word == "0", word == "200", word == "false", is(word, "success"), is(word, "ok"):
		return false
	case e.members == nil:
		e.members = new(errorMembers)
	}
	member := string(text)
	if quoted {
		member = string(fill("?", unquote(text)))
	}
	m := e.members
	switch t {
	case tagError:
		m.wrapped = firstOf(m.wrapped, member)
	case tagCode:
		m.code = member
	case tagMessage:
		m.message = member
	case tagStatusCode:
		m.statusCode = member
	case tagStatusMessage:
		m.statusMessage = member
	}
	return true
}

// failure returns the error that the members tell of, or nil if they give no
// reason. errorEvent means that the document came in an event named "error".
func (e *errorParts) failure(errorEvent bool) *Failure {
	m := e.members
	if len(m.text) > 0 {
		return &Failure{Message: string(m.text)}
	}
	// Alone, a code or a message is no proof of an error.
	if m.wrapped == "" && m.statusCode == "" && !e.declared && !errorEvent && (m.code == "" || m.message == "") {
		return nil
	}
	var parts []string
	for _, part := range [...][2]string{{"error", m.wrapped}, {"code", m.code}, {"message", m.message}} {
		if part[1] != "" {
			parts = append(parts, `"`+part[0]+`":`+part[1])
		}
	}
	if m.statusCode != "" {
		parts = append(parts, `"base_resp":{"status_code":`+m.statusCode+`,"status_msg":`+firstOf(m.statusMessage, `""`)+`}`)
	}
	f := failureInDocument("{" + strings.Join(parts, ",") + "}")
	if f == nil || f.Message == "" && f.Type == "" && (f.Code == "" || f.Code == "0") {
		return nil
	}
	return f
}

// reportError records the error, if any, in the document that has just ended.
func (r *AnswerReader) reportError() {
	if r.failure == nil && r.document.errors.members != nil {
		r.fail(r.document.errors.failure(r.lines.errorEvent))
	}
	r.document.errors = errorParts{}
}

func (r *AnswerReader) fail(f *Failure) {
	if f != nil && r.failure == nil {
		f.readMessage("")
		r.failure, r.failedEarly = f, !r.HasContent()
	}
}
