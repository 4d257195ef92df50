package wire

// Protocol is what a WebSocket's messages speak.
type Protocol uint8

// The protocols. Of ProtocolOther, nothing is read.
const (
	ProtocolOther Protocol = iota
	ProtocolResponses
	ProtocolRealtime
	ProtocolGeminiLive
)

// Endpoint returns that of the protocol's turns.
func (p Protocol) Endpoint() Endpoint {
	if p == ProtocolResponses {
		return EndpointResponses
	}
	return EndpointSessions
}

// ClientKind is what a client's message does.
type ClientKind uint8

// The kinds.
const (
	// ClientOther starts no work, though it may add to the conversation.
	ClientOther ClientKind = iota
	ClientAudio
	// ClientSetup names the model for the whole socket.
	ClientSetup
	// ClientTurn asks for a response, and ClientWarmUp for one with no output.
	ClientTurn
	ClientWarmUp
	ClientUnreadable
)

// ClientMessage is what a client's message says.
type ClientMessage struct {
	Kind    ClientKind
	Request Request
	// Lane names the order in which a Responses turn runs, and EventID a Realtime message. Both are "" if there is none.
	Lane, EventID string
	// Metadata is the JSON by which a Realtime client knows its response, or "".
	Metadata string
}

const (
	tagMessageType = numRequestTags + iota
	tagLane
	tagEventID
	tagGenerate
	tagAudio
	tagSetup
	tagTurnComplete
	tagMetadata
	tagRealtimeLimit
)

var clientSchemas = func() [ProtocolGeminiLive + 1]*node {
	text := func(known ...members) *node { return (&node{use: useText, rest: anyText}).with(known...) }
	audio := &node{use: usePieces, tag: tagAudio, rest: ignored}
	return [...]*node{
		ProtocolResponses: (&node{rest: anyText}).with(requestMembers, members{
			"type": value(tagMessageType), "stream_id": value(tagLane), "generate": value(tagGenerate), "client_metadata": ignored,
		}),
		ProtocolRealtime: object(members{
			"type": value(tagMessageType), "event_id": value(tagEventID), "audio": audio, "item session": anyText,
			"response": text(members{
				"max_output_tokens max_response_output_tokens": value(tagRealtimeLimit),
				"metadata": {use: useRaw, tag: tagMetadata, rest: ignored},
			}),
		}),
		ProtocolGeminiLive: object(members{
			"setup":          (&node{tag: tagSetup, rest: anyText}).with(optionGroups, members{"model": value(tagModel)}),
			"client_content": text(members{"turn_complete": value(tagTurnComplete)}),
			"realtime_input": audio,
			"tool_response":  anyText,
		}),
	}
}()

// ClientReader reads a client's messages as they pass, in constant memory. Call Reset before each.
type ClientReader struct {
	skimmer RequestSkimmer
	message ClientMessage
	// known means that the message has shown its kind. A member that is repeated can still change that.
	known, noOutput, hasAudio bool
}

// Reset readies r for a message.
func (r *ClientReader) Reset(p Protocol) {
	buf := r.skimmer.json.buf
	*r = ClientReader{}
	r.skimmer.json.buf = buf
	r.skimmer.json.start(clientSchemas[p])
}

// Write reads the next piece of the message. It does not keep p.
func (r *ClientReader) Write(p []byte) {
	r.skimmer.body.bytes += int64(len(p))
	r.skimmer.readFor(p, r)
}

// Skip takes the place of Write for so many bytes that are compressed, or in no frame.
func (r *ClientReader) Skip(size int) {
	body := &r.skimmer.body
	body.bytes, body.unread, r.skimmer.format = body.bytes+int64(size), body.unread+int64(size), requestText
}

// MayStartWork reports whether the message, as far as it has come, is worth keeping from the server until it has been decided.
func (r *ClientReader) MayStartWork() bool {
	return r.skimmer.format != requestText && (r.message.Kind >= ClientSetup || !r.known && !r.hasAudio)
}

// Finish returns what the message said.
func (r *ClientReader) Finish() ClientMessage {
	m, s := r.message, &r.skimmer
	m.Request = s.Finish()
	switch {
	case s.format != requestJSON || s.json.expect != expectNothing:
		m.Kind, m.Request.Doubtful, m.Request.OptionsDoubtful = ClientUnreadable, true, true
	case m.Kind == ClientTurn && r.noOutput:
		m.Kind = ClientWarmUp
	case m.Kind == ClientOther && r.hasAudio:
		m.Kind = ClientAudio
	}
	return m
}

func (r *ClientReader) enter(t tag, bracket byte) {
	switch t {
	case tagSetup:
		r.message.Kind = ClientSetup
	case tagAudio:
		r.hasAudio = true
	default:
		r.skimmer.enter(t, bracket)
	}
}

func (r *ClientReader) leave(tag, byte) {}

func (r *ClientReader) value(t tag, text []byte, quoted bool) {
	m := &r.message
	switch t {
	case tagAudio:
		r.hasAudio = true
	case tagMessageType:
		r.known = true
		// Of repeated types a server could take any.
		if is(plainText(text), "response.create") {
			m.Kind = ClientTurn
		}
	case tagTurnComplete:
		if isTrue(text) {
			m.Kind = max(m.Kind, ClientTurn)
		}
	case tagLane:
		m.Lane = unquote(text)
	case tagEventID:
		m.EventID = unquote(text)
	case tagGenerate:
		r.noOutput = string(text) == "false"
	case tagMetadata:
		if !quoted {
			m.Metadata = string(text)
		}
	case tagRealtimeLimit:
		if quoted { // its one word is "inf"
			r.skimmer.request.Unbounded = true
		} else {
			r.skimmer.value(tagMaxTokens, text, quoted)
		}
	default:
		r.skimmer.value(t, text, quoted)
	}
}
