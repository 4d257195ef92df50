package wire

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// Events returns the frames that refuse a turn, in the form that the protocol's own server uses. headers are the advice.
// Gemini Live has no such form: its refusal is the end of the socket.
func (r Refusal) Events(p Protocol, turn *ClientMessage, headers Headers) (frames []byte) {
	_, body := r.Encode(EnvelopeOpenAI)
	failure := string(body[1 : len(body)-1]) // the member "error"
	send := func(event string) { frames = AppendFrame(frames, OpText, []byte(event), false) }
	switch p {
	case ProtocolResponses:
		event := `{"type":"error","status":` + strconv.Itoa(r.Status) + `,` + failure + `,"headers":` + headersObject(headers)
		if turn.Lane != "" {
			event += string(fill(`,"stream_id":?`, turn.Lane))
		}
		send(event + "}")
	case ProtocolRealtime: // a response that starts, and fails
		id, metadata := "llmlimit_"+strconv.FormatUint(rand.Uint64(), 36), "null"
		if validDocument(turn.Metadata) {
			metadata = turn.Metadata
		}
		response := `"response":{"object":"realtime.response","id":"resp_` + id + `","output":[],"metadata":` + metadata
		send(`{"type":"response.created","event_id":"event_` + id + `a",` + response + `,"status":"in_progress"}}`)
		send(`{"type":"response.done","event_id":"event_` + id + `b",` + response + `,"status":"failed","status_details":{"type":"failed",` + failure + `}}}`)
	}
	return frames
}

// The codes of a close frame.
const (
	closePolicyViolation = 1008
	closeInternalError   = 1011
	closeTryAgainLater   = 1013
)

// Closing returns the frame that ends a socket. retry says that a new one could pass after a wait.
func (r Refusal) Closing(p Protocol, retry bool) []byte {
	code, name := closePolicyViolation, namesFor(r.Class).openAICode
	if retry {
		code = closeTryAgainLater // which OpenAI's SDK reconnects after
	}
	if p == ProtocolGeminiLive {
		name = namesFor(r.Class).google
		if r.Class != "denied" {
			code = closeInternalError // as Google's own refusals have
		}
	}
	reason := name + ": " + r.Message
	// The last sentence has the wait, so the cut comes before it.
	if last := strings.LastIndex(reason, ". "); len(reason) > maxCloseReason && last > 0 && len(reason)-last < maxCloseReason/2 {
		reason = truncate(reason, maxCloseReason-len(reason[last:])-2) + ".." + reason[last:]
	}
	return AppendFrame(nil, OpClose, ClosePayload(code, reason), false)
}

// WithHeaders returns an error event whose member "headers" has the given ones, or nil if the event is not a JSON object.
func WithHeaders(event string, headers Headers) []byte {
	if !validDocument(event) || !jsonview.Parse(event).IsObject() {
		return nil
	}
	edited := []byte{'{'}
	for name, value := range jsonview.Parse(event).ForEach {
		if name.Str != "headers" {
			edited = append(edited, name.Raw+":"+value.Raw+","...)
		}
	}
	return append(edited, `"headers":`+headersObject(headers)+"}"...)
}

func headersObject(headers Headers) string {
	var members []string
	for i, h := range headers {
		if _, repeated := headers[:i].Lookup(h[0]); !repeated {
			members = append(members, string(fill("?:?", h[0], h[1])))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}
