package wire

import (
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Failure is a provider's error, whatever its envelope.
type Failure struct {
	// Numbers are given as decimal text. Google's status and AWS's exception
	// name are the Type. An error that an aggregator relays ends the Message.
	Code, Type, Message string
	// Words is Message in lower case, with white space folded and every number
	// replaced by "#". It has few distinct values, so rules on it are cached.
	Words string
	// Document is the error's JSON, or "". Inside a 200 it has only the error's
	// members, never generated content.
	Document string
	// The figures in the message, or -1.
	Limit, Used, Requested int64
	// The waits in the message and in the error's other members, or 0.
	MessageWait, DetailWait time.Duration
}

const (
	// MaxErrorBody is the size, before and after decompression, of the largest error that is read.
	MaxErrorBody = 64 << 10

	maxMessage   = 8 << 10
	maxName      = 256     // of a code or a type
	maxPlainText = 4 << 10 // longer text is a page, not a message
	// maxDocumentDepth protects the VM's stack, since checking JSON recurses.
	maxDocumentDepth = 64

	byteOrderMark = "\xef\xbb\xbf"
)

// ParseFailure reads a whole error body: JSON whatever its label, an error
// framed as a server-sent event, or short plain text. It returns nil for a body
// that is empty, HTML, cut off, malformed or over MaxErrorBody.
func ParseFailure(h Headers, body []byte) *Failure {
	text, ok := inflateWhole(h, body)
	if !ok {
		return nil
	}
	text = strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	var f *Failure
	switch {
	case text == "":
	case text[0] == '{' || text[0] == '[' || text[0] == '"':
		f = failureInDocument(text)
	case text[0] == ':' || startsWith(text, "data:") || startsWith(text, "event:") || startsWith(text, "id:"):
		f = failureInEvents(text)
	case isPlainText(text):
		f = &Failure{Message: text}
	}
	if f == nil {
		return nil
	}
	if f.Type == "" {
		f.Type = exceptionName(h.Get("x-amzn-errortype"))
	}
	f.readMessage(h.Get("date"))
	return f
}

func isPlainText(text string) bool {
	return len(text) <= maxPlainText && text[0] != '<' && index(text, "<html") < 0 && utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// failureInEvents returns the first event that gives a reason.
func failureInEvents(text string) *Failure {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for event := range strings.SplitSeq(text, "\n\n") {
		var data strings.Builder
		for line := range strings.Lines(event) {
			if value, ok := strings.CutPrefix(line, "data:"); ok {
				data.WriteString(value)
			}
		}
		if f := failureInDocument(strings.TrimSpace(data.String())); f != nil && (f.Code != "" || f.Message != "") {
			return f
		}
	}
	return nil
}

// failurePaths lead to MiniMax's status, to an error that an aggregator relays, and then to the objects
// that may hold the error. The innermost is the most specific; the outer ones fill its gaps.
var failurePaths = [...]string{
	"base_resp", "error.metadata.raw",
	"error.error", "error", "response.error", "choices.0.error", "errors.0", "detail", "detail.0", "message", "message.detail.0",
}

// failureInDocument reads the envelope. The caller completes the result with readMessage.
func failureInDocument(document string) *Failure {
	if !validDocument(document) {
		return nil
	}
	root := jsonview.Parse(document)
	if root.IsArray() {
		root = root.Get("0")
	}
	if root.Type == jsonview.String {
		return &Failure{Message: root.Str}
	}
	if !root.IsObject() {
		return nil
	}
	f := &Failure{Document: root.Raw, DetailWait: detailWait(root, 0)}
	var found [len(failurePaths)]jsonview.Value
	root.GetEach(failurePaths[:], found[:])
	status, relayed, inners := found[0], found[1].String(), found[2:]
	for _, inner := range inners {
		if inner.IsObject() {
			f.fillFrom(inner)
		}
	}
	if math.Abs(status.Get("status_code").Float()) >= 1 {
		f.Code = firstOf(f.Code, status.Get("status_code").String())
		f.Message = firstOf(f.Message, status.Get("status_msg").Str)
	}
	f.fillFrom(root)
	if relayed != "" {
		f.Message = strings.TrimPrefix(f.Message+": "+relayed, ": ")
	}
	return f
}

// fillFrom takes from an object whichever of the code, type and message f lacks.
func (f *Failure) fillFrom(object jsonview.Value) {
	var code, backupCode, kind, backupKind, message, backupMessage string
	for key, value := range object.ForEach {
		switch strings.ToLower(key.Str) {
		case "code":
			code = scalarText(value)
		case "error_code", "errorcode":
			backupCode = scalarText(value)
		case "details":
			backupCode = firstOf(backupCode, value.Get("error_code").Str)
		case "type":
			// These name the envelope or the event, not the error.
			if value.Str != "error" && !strings.HasPrefix(value.Str, "response.") {
				kind = value.Str
			}
		case "status", "error_type":
			backupKind = firstOf(backupKind, value.Str)
		case "__type":
			backupKind = exceptionName(value.Str)
		case "message":
			message = value.Str
		case "error", "detail", "msg", "error_message", "errormessage", "error_msg", "error_description":
			backupMessage = strings.TrimSpace(backupMessage + " " + value.Str)
		}
	}
	f.Code = firstOf(f.Code, code, backupCode)
	f.Type = firstOf(f.Type, kind, backupKind)
	f.Message = firstOf(f.Message, message, backupMessage)
}

func scalarText(value jsonview.Value) string {
	if value.Type == jsonview.Number {
		return strings.TrimSuffix(value.Raw, ".0")
	}
	return value.Str
}

func firstOf(values ...string) string {
	for _, value := range values {
		if value != "" {
			return value
		}
	}
	return ""
}

// exceptionName takes the name from AWS's "namespace#Name:url".
func exceptionName(value string) string {
	value, _, _ = strings.Cut(value, ":")
	return strings.Clone(strings.TrimSpace(value[strings.LastIndexByte(value, '#')+1:]))
}

var joinWords = strings.NewReplacer("_", "", "-", "")

// detailWait returns the longest wait that a member of value states.
func detailWait(value jsonview.Value, depth int) time.Duration {
	const maxDepth = 4 // error.details[].retryDelay
	var wait time.Duration
	for key, member := range value.ForEach {
		switch strings.ToLower(joinWords.Replace(key.Str)) {
		case "retrydelay", "retryafter", "retryafterseconds", "resetseconds", "resetsinseconds", "quotaresetdelay",
			"retryinseconds", "resetinseconds", "waitseconds", "estimatedtime": // the last is Hugging Face's, for a model that is loading
			wait = max(wait, memberWait(member, time.Second))
		case "retryafterms":
			wait = max(wait, memberWait(member, time.Millisecond))
		default:
			if (member.IsObject() || member.IsArray()) && depth < maxDepth {
				wait = max(wait, detailWait(member, depth+1))
			}
		}
	}
	return wait
}

// memberWait reads a number of units, a duration such as "34s", or protobuf's {seconds, nanos}.
func memberWait(member jsonview.Value, unit time.Duration) time.Duration {
	if member.IsObject() {
		return durationOf(member.Get("seconds").Float()+member.Get("nanos").Float()/1e9, time.Second)
	}
	if duration, _, ok := cutDuration(member.Str); ok {
		return duration
	}
	if member.IsBool() {
		return 0
	}
	return durationOf(member.Float(), unit)
}

// validDocument reports whether document is JSON that is safe to walk.
func validDocument(document string) bool {
	return jsonview.Valid(document, maxDocumentDepth)
}

// NestsDeeper reports whether JSON has more than so many levels. It guards readers that recurse.
func NestsDeeper(document string, levels int) bool { return jsonview.Depth(document) > levels }
