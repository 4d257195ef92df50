package wire

// protoAnswer passes on what a protoReader finds in an answer, each message as a document.
type protoAnswer struct {
	reader protoReader
	answer *AnswerReader
	// sums means that each message's figures are those of one turn, and not of all the answer so far.
	sums bool
	// succeeded means that the answer has ended with the status OK.
	succeeded bool
}

// ExpectGRPC follows Reset for a call to a gRPC method.
func (r *AnswerReader) ExpectGRPC(t *Target) {
	r.format, r.proto = answerProto, &protoAnswer{answer: r, sums: t.Duplex}
	r.proto.reader = protoReader{root: t.GRPC.Answer.fields, json: &r.json}
}

// EndGRPC takes in a gRPC answer's trailers. It must come before Finish.
func (r *AnswerReader) EndGRPC(trailers Headers) {
	r.catchUp()
	if status, body := GRPCError(trailers); status != 0 {
		r.fail(failureInDocument(string(body)))
		return
	}
	r.proto.succeeded = true
	r.finished = r.finished || r.reported.seen != 0
}

// Unreadable reports a gRPC answer with a message that is compressed or malformed.
func (r *AnswerReader) Unreadable() bool { return r.proto != nil && r.proto.reader.unread > 0 }

func (p *protoAnswer) enter(tag, byte) {
	if p.answer.lines.documents == 0 && !p.answer.lines.hasData { // JSON inside has documents of its own, which span messages
		p.answer.enter(tagDocument, '{')
	}
}

func (p *protoAnswer) leave(tag, byte) {
	r := p.answer
	if r.lines.documents > 0 || r.lines.hasData {
		return
	}
	if p.sums {
		r.takeItem()
	}
	r.leave(tagDocument, '}')
}

func (p *protoAnswer) value(t tag, text []byte, quoted bool) {
	if t == tagAnswerJSON {
		p.answer.lines.read(text, p.answer)
	} else {
		p.answer.value(t, text, quoted)
	}
}
