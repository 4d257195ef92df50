package wire

type answerFormat uint8

const (
	answerUnknown answerFormat = iota
	answerLines                // JSON documents, server-sent events or plain text
	answerFrames               // AWS's binary event stream
	answerProto                // gRPC
	answerMedia                // audio or an image
	answerOpaque               // in a coding that cannot be undone here
)

// AnswerReader reads a 2xx answer as it passes, in constant memory: JSON of any
// size, server-sent events, Gemini's array stream or Bedrock's event stream,
// plain or in gzip or deflate, or gRPC. Call Reset first.
type AnswerReader struct {
	body   bodyDecoder
	format answerFormat
	binary bool // the content type is not one of text
	json   scanner
	lines  lineReader
	frames *frameReader
	proto  *protoAnswer
	// backlog is pieces that have come, but are not read yet.
	backlog []byte

	document documentState
	reported figures
	// endedItems is the sum for the prompts of a batch that have ended.
	endedItems figures
	progress   progress
	bill       billReader
	// headerOutput means that the headers gave the final output.
	headerOutput bool
	// running means that the figures came with more output to follow.
	running  bool
	finished bool // a finish reason or [DONE] was seen
	// The text's marks when figures last came, and when the output figure last grew.
	figuresMark, outputMark int64

	images         int64
	instanceTokens int64
	media          bool // something other than text was generated
	embedded       bool

	failure *Failure
	// failedEarly means that no content came before the failure.
	failedEarly bool
}

// Reset readies r for the body of an answer with headers h.
func (r *AnswerReader) Reset(h Headers) {
	r.body.abandon()
	r.lines.release()
	backlog := r.backlog[:0]
	*r = AnswerReader{}
	r.backlog = backlog
	r.body.coding = codingOf(h)
	for i := range h {
		name, value := h[i][0], h[i][1]
		switch name {
		case "content-type":
			r.readContentType(value)
		case ":status":
			r.progress.accepted = value == "202"
		case "x-amzn-bedrock-input-token-count", "x-prompt-tokens": // the second is TGI's
			r.reported.set(tagInput, figure(value))
		case "x-amzn-bedrock-output-token-count", "x-generated-tokens":
			r.reported.set(tagOutput, figure(value))
			r.headerOutput = r.reported.has(tagOutput)
		case "x-ms-served-model":
			r.bill.servedModel = intern(truncate(value, maxModel))
		case "x-amzn-bedrock-service-tier", "x-gemini-service-tier":
			r.bill.bill.Tier = intern(truncate(value, maxModel))
		case "x-amzn-bedrock-cache-read-input-token-count":
			r.reported.set(tagReadBeside, figure(value))
		case "x-amzn-bedrock-cache-write-input-token-count":
			r.reported.set(tagWriteBeside, figure(value))
		}
	}
}

func (r *AnswerReader) readContentType(value string) {
	switch {
	case value == "application/json":
	case startsWith(value, "text/event-stream"):
		r.lines.labelled = true
	case startsWith(value, "audio/"), startsWith(value, "video/"):
		r.format = answerMedia
	case startsWith(value, "image/"):
		r.format = answerMedia
		r.reported.set(tagImages, 1)
	default:
		r.binary = startsWith(value, "application/octet-stream")
	}
}

// Write reads the next piece of the body. It does not keep p.
func (r *AnswerReader) Write(p []byte) {
	r.catchUp()
	r.body.write(p, &answerAllowance, r)
}

// maxBacklog holds about ten events.
const maxBacklog = 2 << 10

// CanPostpone reports whether a piece of the given size may go to Postpone. A failure
// that follows content replaces no response, so it can wait until the answer ends.
func (r *AnswerReader) CanPostpone(size int) bool {
	return len(r.backlog)+size <= maxBacklog && r.HasContent()
}

// Postpone copies a piece, to be read at the next Write or Finish. Each event of a
// slow stream finds the processor's caches cold, so ten cost little more than one.
func (r *AnswerReader) Postpone(p []byte) {
	if r.backlog == nil {
		r.backlog = make([]byte, 0, maxBacklog)
	}
	r.backlog = append(r.backlog, p...)
}

func (r *AnswerReader) catchUp() {
	if backlog := r.backlog; len(backlog) > 0 {
		r.backlog = backlog[:0]
		r.body.write(backlog, &answerAllowance, r)
	}
}

func (r *AnswerReader) read(p []byte) {
	if r.format == answerUnknown {
		r.sniff(p[0])
	}
	switch r.format {
	case answerLines:
		r.lines.read(p, r)
	case answerFrames:
		r.frames.read(p, r)
	case answerProto:
		r.proto.reader.read(p, r.proto)
	default:
		r.media = true
	}
}

// sniff goes by the first byte, since content types are often wrong.
func (r *AnswerReader) sniff(c byte) {
	switch {
	case r.body.coding == codingOther:
		r.format = answerOpaque
	case c <= 1: // a frame starts with its length, which is under 32 MiB
		r.format, r.frames = answerFrames, new(frameReader)
	case r.binary && !isSpace(c) && !inByteOrderMark(c) && c != '{' && c != '[' && c != ':' && c != 'd' && c != 'e':
		r.format = answerMedia
	default:
		r.format = answerLines
	}
}

// Failure returns the first error inside the answer that gave a reason, or nil.
func (r *AnswerReader) Failure() *Failure { return r.failure }

// HasContent reports whether generated content has come, before any failure.
// Events that only open a stream or keep it alive are not content.
func (r *AnswerReader) HasContent() bool {
	return !r.failedEarly && (r.json.text.mark() > 0 || r.media || r.embedded)
}

// Finish returns what the call used, and releases what r has borrowed. It is
// safe on an answer that was cut off, and can be called again.
func (r *AnswerReader) Finish() Usage {
	if !r.body.finished {
		r.catchUp()
		r.body.finish(r)
		r.lines.finish(r)
		r.reportError()
	}
	estimate, mark := r.estimate(), r.json.text.mark()
	figures := r.reported
	figures.set(tagImages, max(figures.get(tagImages), r.images))
	if !figures.has(tagPrompt) {
		figures.set(tagPrompt, r.instanceTokens)
	}
	u := figures.usage(estimate)
	// Figures are final if no text followed them, and nothing says that more was to come.
	complete := r.headerOutput || mark == r.figuresMark && (!r.running || r.finished) || r.wholeDocument()
	current := u.Output > 0 && mark == r.outputMark && mark > 0
	u.HasOutput = u.HasOutput && complete
	if !u.HasOutput && !current {
		u.Output = max(u.Output, estimate)
	}
	r.bill.addToolTokens(&u)
	return u
}

// wholeDocument reports whether the answer was one document or one gRPC message, and came to its end.
func (r *AnswerReader) wholeDocument() bool {
	return r.lines.wholeDocument(r) || r.proto != nil && r.proto.succeeded && r.proto.reader.messages == 1
}

// estimate returns the tokens in what was generated.
func (r *AnswerReader) estimate() int64 {
	tokens, unread := r.json.text.tokens(), r.body.unread
	if r.format == answerOpaque {
		unread = r.body.bytes
	}
	if r.proto != nil {
		unread += r.proto.reader.unread
	}
	// A compressed stream spends most of its bytes on framing.
	if r.lines.labelled {
		tokens += unread / 16
	} else {
		tokens += unread / 3
	}
	if r.media {
		tokens = max(tokens, 1)
	}
	return min(tokens, maxCount)
}
