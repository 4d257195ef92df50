package traffic

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// The chat methods of xAI's gRPC API.
const (
	XAIUnary  = "/xai_api.Chat/GetCompletion"
	XAIStream = "/xai_api.Chat/GetCompletionChunk"
)

// Field returns a protobuf field that holds text, or other fields.
func Field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// Count returns a protobuf field that holds a number.
func Count(number protowire.Number, n int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(n))
}

// GRPCMessage returns the fields as one uncompressed message of a gRPC body.
func GRPCMessage(fields ...[]byte) string {
	message := slices.Concat(fields...)
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + string(message)
}

// XAIAnswer returns the messages with which one of xAI's methods says the pieces of a text.
func XAIAnswer(method string, input, output int, pieces ...string) (messages []string) {
	const assistant = 2
	said := func(text string) []byte { return slices.Concat(Field(1, []byte(text)), Count(2, assistant)) }
	usage := slices.Concat(Count(1, output), Count(2, input), Count(3, input+output))
	if method == XAIUnary {
		return []string{GRPCMessage(Field(2, Field(3, said(strings.Join(pieces, "")))), Field(9, usage))}
	}
	last := len(pieces) - 1
	for _, piece := range pieces[:last] {
		messages = append(messages, GRPCMessage(Field(2, Field(1, said(piece)))))
	}
	return append(messages, GRPCMessage(Field(2, Field(1, said(pieces[last]))), Field(6, usage)))
}

// GRPCExchange is Exchange for a call to xAI. Only Sockets can play it, with HTTP/2 to the upstream.
func (s Source) GRPCExchange(number int) *Exchange {
	d := s.dice(number, grpcDraws)
	e := &Exchange{
		Number: number, Host: "api.x.ai", Path: pick(d, XAIUnary, XAIStream), Model: GRPCModel,
		HTTP2: true, GRPC: true, Status: http.StatusOK, Tokens: d.tokens(),
	}
	if d.rarely(100) {
		e.Model, e.Ending = DroppedModel, pick(d, endings...)
	}
	if e.Ending == LeavesInAnswer && e.Path == XAIUnary {
		e.Ending = ResetInAnswer // the client would sit out the filter's wait for a whole message
	}
	e.Model = d.sometimesLimited(e.Model)

	e.Request.Header = map[string]string{
		"content-type": "application/grpc", "te": "trailers", "authorization": "Bearer " + s.key(d), numberHeader: fmt.Sprint(number),
	}
	e.Request.Body = GRPCMessage(Field(1, Field(1, Field(1, []byte(d.text())))), Field(2, []byte(e.Model)), Count(7, MaxTokens))
	e.Answer.Header = map[string]string{"content-type": "application/grpc"}
	e.Answer.Body = strings.Join(XAIAnswer(e.Path, promptTokens, e.Tokens-promptTokens, slices.Repeat([]string{"word "}, 6+d.IntN(20))...), "")
	e.Request.frame(d)
	e.Answer.frame(d)
	e.Request.Chunked, e.Request.Trailers, e.Answer.Chunked, e.Answer.Trailers = true, false, true, false
	return e
}
