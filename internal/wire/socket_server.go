package wire

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// EventKind is what a server's message tells.
type EventKind uint8

// The kinds.
const (
	EventOther EventKind = iota
	// EventSession names the socket's models.
	EventSession
	EventLimits
	// EventTranscript has the usage of a transcription, which is billed apart from the responses.
	EventTranscript
	// EventUsage has a response's usage, and nothing else.
	EventUsage
	// EventStart, EventOutput and EventEnd are of a response.
	EventStart
	EventOutput
	EventEnd
	EventError
)

// Name stands for an id or a lane, so that an event needs no memory of its own. 0 is none.
type Name uint64

// NameOf returns the FNV-1a hash of a text.
func NameOf(text string) Name {
	if text == "" {
		return 0
	}
	hash := Name(14695981039346656037)
	for i := range len(text) {
		hash = (hash ^ Name(text[i])) * 1099511628211
	}
	return hash
}

// Event is what a server's message says.
type Event struct {
	Kind EventKind
	// Response is the id of the response, and Cause that of the client's message which an error is about.
	Response, Lane, Cause Name
	// Model and Transcriber are set where a session or a response starts.
	Model, Transcriber string
	Output             Output
	// Failure is set in an EventError, and in the EventEnd of a response that failed. Status and Headers come with some.
	Failure *Failure
	Status  int
	Headers Headers
	// Limits is set in an EventLimits.
	Limits *Limits
	// Unread is the size of a message that is not JSON, or 0. The rest is what came before the fault.
	Unread int64
}

// Output is what some events have shown of a response.
type Output struct {
	figures            figures
	tokens, audioBytes int64
	bill               billReader
}

// audioBytesPerToken is about 50 ms of 24 kHz PCM in base64, for which OpenAI and Google both charge a token or so.
const audioBytesPerToken = 3000

// Add takes in a later event's.
func (o *Output) Add(later *Output) {
	o.tokens, o.audioBytes = o.tokens+later.tokens, o.audioBytes+later.audioBytes
	if later.figures.seen != 0 {
		o.figures.merge(&later.figures)
		o.bill = later.bill
	}
}

// HasContent reports whether anything has been generated.
func (o *Output) HasContent() bool { return o.tokens+o.audioBytes > 0 }

// HasFigures reports whether the server has reported any usage.
func (o *Output) HasFigures() bool { return o.figures.seen != 0 }

// Usage returns the reported usage, or else an estimate.
func (o *Output) Usage() Usage {
	estimate := min(o.tokens+(o.audioBytes+audioBytesPerToken-1)/audioBytesPerToken, maxCount)
	u := o.figures.usage(estimate)
	if !u.HasOutput {
		u.Output = max(u.Output, estimate)
	}
	o.bill.addToolTokens(&u)
	return u
}

// Bill returns what came with the latest usage.
func (o *Output) Bill() Bill { return o.bill.finish() }

const (
	tagEventName = numAnswerTags + iota
	tagResponseID
	tagEventLane
	tagTranscriber
	tagDelta
	tagAudioData
	tagModelTurn
	tagTurnEnd
	tagEventHeaders
	tagRateLimits
)

var serverSchemas = func() [ProtocolGeminiLive + 1]*node {
	raw := func(t tag) *node { return &node{use: useRaw, tag: t, rest: ignored} }
	transcription := object(members{"model": value(tagTranscriber)})
	openAI := object(members{
		"type": value(tagEventName), "stream_id": value(tagEventLane), "response_id": value(tagResponseID),
		"delta": {use: usePieces, tag: tagDelta, rest: ignored},
		"response": object(billedAnswerMembers, members{
			"id": value(tagResponseID), "usage": usageNode, "output": outputItems,
			"error": errorNode, "status_details": object(members{"error": errorNode}),
		}),
		"session": object(members{
			"model": value(tagBillModel), "input_audio_transcription": transcription,
			"audio": object(members{"input": object(members{"transcription": transcription})}),
		}),
		"usage": usageNode, "rate_limits": raw(tagRateLimits),
		"error": errorNode, "status status_code": value(tagStatusCode), "headers": raw(tagEventHeaders),
	})
	part := object(members{"text": anyText, "inline_data": object(members{"data": {use: usePieces, tag: tagAudioData, rest: ignored}})})
	return [...]*node{ProtocolResponses: openAI, ProtocolRealtime: openAI, ProtocolGeminiLive: object(members{
		"server_content": object(members{
			"model_turn":    (&node{tag: tagModelTurn, rest: ignored}).with(members{"parts": part}),
			"turn_complete": value(tagTurnEnd),
		}),
		// The model stops at a call of a tool, and reads the whole conversation again once it has the result.
		"tool_call":      {tag: tagTurnEnd, rest: anyText},
		"usage_metadata": usageNode,
	})}
}()

// ServerReader reads a server's messages as they pass, in constant memory. Call Reset before each.
type ServerReader struct {
	json  scanner
	event Event
	size  int64
	// deltaIsAudio goes by the event's type, and deltaBytes is the size of its delta.
	deltaIsAudio bool
	deltaBytes   int64
	// These are kept as JSON until the message has ended.
	failure, headers, limits string
}

// Reset readies r for a message.
func (r *ServerReader) Reset(p Protocol) {
	buf := r.json.buf
	*r = ServerReader{}
	r.json.buf = buf
	r.json.start(serverSchemas[p])
}

// Write reads the next piece of the message. It does not keep p.
func (r *ServerReader) Write(p []byte) {
	r.size += int64(len(p))
	r.json.scan(p, 0, r)
}

// Skip is as in ClientReader.
func (r *ServerReader) Skip(size int) { r.size, r.json.expect = r.size+int64(size), expectBroken }

// Finish returns what the message said. That is valid until the next Reset.
func (r *ServerReader) Finish() *Event {
	e := &r.event
	if r.json.expect != expectNothing {
		e.Unread = r.size
	}
	e.Model = e.Output.bill.bill.Model
	if r.deltaIsAudio {
		e.Output.audioBytes = r.deltaBytes
	} else {
		e.Output.tokens = r.json.text.tokens()
	}
	switch {
	case e.Kind == EventOther && e.Output.HasFigures():
		e.Kind = EventUsage
	case e.Kind == EventLimits:
		e.Limits = readSocketLimits(r.limits)
	case e.Kind >= EventEnd && r.failure != "":
		r.readFailure()
	}
	return e
}

func (r *ServerReader) enter(t tag, bracket byte) {
	switch t {
	case tagInputDetails, tagCacheDetails, tagOutputDetails, tagOutputItem:
		r.event.Output.bill.enter(t, bracket)
	case tagModelTurn:
		r.event.Kind = max(r.event.Kind, EventOutput)
	case tagTurnEnd:
		r.event.Kind = EventEnd
	}
}

func (r *ServerReader) leave(t tag, bracket byte) {
	if (t >= tagInputDetails && t <= tagOutputDetails || t == tagOutputItem) && bracket == '}' {
		r.event.Output.bill.leave(t)
	}
}

func (r *ServerReader) value(t tag, text []byte, quoted bool) {
	e := &r.event
	switch t {
	case tagEventName:
		e.Kind, r.deltaIsAudio = kindOfEvent(unsafeString(text)), strings.HasSuffix(unsafeString(text), "audio.delta")
	case tagDelta:
		r.deltaBytes += int64(len(text))
		if !r.deltaIsAudio {
			r.json.text.add(text)
		}
	case tagAudioData:
		e.Output.audioBytes += int64(len(text))
	case tagResponseID:
		e.Response = NameOf(plainText(text))
	case tagEventLane:
		e.Lane = NameOf(plainText(text))
	case tagTranscriber:
		e.Transcriber = nameIn(text, "")
	case tagTurnEnd:
		if isTrue(text) {
			e.Kind = EventEnd
		}
	case tagStatusCode:
		e.Status = int(max(parseCount(text), 0))
	case tagError:
		r.failure = string(text)
		if quoted {
			r.failure = `"` + r.failure + `"`
		}
	case tagEventHeaders:
		r.headers = string(text)
	case tagRateLimits:
		r.limits = string(text)
	default:
		if t < numFigures {
			e.Output.figures.set(t, parseCount(text))
		} else if t >= numPlainAnswerTags && t < numAnswerTags {
			e.Output.bill.value(t, text)
		}
	}
}

// kindOfEvent goes by the type of an event of OpenAI's.
func kindOfEvent(name string) EventKind {
	switch name {
	case "response.created":
		return EventStart
	case "response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done":
		return EventEnd
	case "error":
		return EventError
	case "rate_limits.updated":
		return EventLimits
	case "conversation.item.input_audio_transcription.completed":
		return EventTranscript
	case "session.created", "session.updated", "transcription_session.created", "transcription_session.updated":
		return EventSession
	}
	if strings.HasPrefix(name, "response.") && strings.HasSuffix(name, ".delta") {
		return EventOutput
	}
	return EventOther
}

func (r *ServerReader) readFailure() {
	e := &r.event
	e.Failure = failureInDocument(`{"error":` + r.failure + `}`)
	if e.Failure == nil {
		return
	}
	e.Failure.readMessage("")
	details := jsonview.Parse(r.failure)
	e.Cause, e.Headers = NameOf(details.Get("event_id").Str), appendHeaders(nil, details.Get("headers"))
	if validDocument(r.headers) {
		e.Headers = appendHeaders(e.Headers, jsonview.Parse(r.headers))
	}
}

func appendHeaders(h Headers, object jsonview.Value) Headers {
	for name, value := range object.ForEach {
		h = append(h, [2]string{strings.ToLower(name.Str), scalarText(value)})
	}
	return h
}

// readSocketLimits reads Realtime's list, whose figures are those of OpenAI's headers.
func readSocketLimits(list string) *Limits {
	limits := NoLimits()
	if !validDocument(list) {
		return &limits
	}
	for _, item := range jsonview.Parse(list).ForEach {
		r := Reading{
			Limit: limitFigure(scalarText(item.Get("limit"))), Remaining: figure(scalarText(item.Get("remaining"))),
			Reset: -1, ResetPrecision: time.Millisecond, Window: time.Minute, Refills: true,
		}
		if reset := item.Get("reset_seconds"); !reset.IsNull() {
			r.Reset = durationOf(reset.Float(), time.Second)
		}
		for meter := range NumMeters {
			if is(item.Get("name").Str, meter.String()) {
				limits.Tighten(meter, r)
			}
		}
	}
	return &limits
}
