package wire

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
)

// A frameReader reads AWS's binary event stream. A frame is a prelude (its
// length, that of its headers, and a checksum), the headers, a JSON payload and
// another checksum.
type frameReader struct {
	part   framePart
	left   int64 // bytes of the part still to come
	length int64 // of the payload
	buf    []byte

	kind    frameKind
	failure Failure // as far as an error's headers give it

	// Invoke wraps each of the model's own events in {"bytes": base64}.
	wrapper scanner
	answer  *AnswerReader
	encoded []byte // base64 that is yet to be decoded
	decoded [base64Batch / 4 * 3]byte
}

type framePart uint8

const (
	framePrelude framePart = iota
	frameHeaders
	framePayload
	frameChecksum
	frameLost // the stream is damaged, and no later frame can be found
)

type frameKind uint8

const (
	frameEvent frameKind = iota
	frameChunk
	framePiece // SageMaker cuts the model server's own stream into these, at any byte
	frameError
)

const (
	preludeLength  = 12
	checksumLength = 4
	base64Batch    = 512
)

func (f *frameReader) read(p []byte, r *AnswerReader) {
	f.answer = r
	for f.part != frameLost {
		if f.part == framePrelude {
			f.left = int64(preludeLength - len(f.buf))
		}
		piece := p[:min(int64(len(p)), f.left)]
		f.take(piece)
		p, f.left = p[len(piece):], f.left-int64(len(piece))
		if f.left > 0 {
			return
		}
		f.endPart()
		f.buf = f.buf[:0]
	}
	r.media = true // what passes from here on is unreadable, but it is not nothing
}

func (f *frameReader) take(piece []byte) {
	switch {
	case f.part == frameChecksum:
	case f.part != framePayload || f.kind == frameError:
		f.buf = append(f.buf, piece[:min(len(piece), MaxErrorBody-len(f.buf))]...)
	case f.kind == frameChunk:
		f.wrapper.scan(piece, 0, f)
	case f.kind == framePiece:
		f.answer.lines.read(piece, f.answer)
	default:
		f.answer.json.scan(piece, 0, f.answer)
	}
}

func (f *frameReader) endPart() {
	switch f.part {
	case framePrelude:
		total, headers := int64(binary.BigEndian.Uint32(f.buf)), int64(binary.BigEndian.Uint32(f.buf[4:]))
		f.part, f.left, f.length = frameHeaders, headers, total-headers-preludeLength-checksumLength
		if f.length < 0 || crc32.ChecksumIEEE(f.buf[:8]) != binary.BigEndian.Uint32(f.buf[8:]) {
			f.part = frameLost
		}
	case frameHeaders:
		f.readHeaders(f.buf)
		f.part, f.left, f.encoded = framePayload, f.length, f.encoded[:0]
		f.wrapper.start(chunkSchema)
		if f.kind != framePiece {
			f.answer.json.start(eventSchema)
		}
	case framePayload:
		f.part, f.left = frameChecksum, checksumLength
		f.decode()
		if f.kind == frameError {
			f.reportError()
		}
	default:
		f.part = framePrelude
	}
}

// valueLengths is the length of a header's value by its type; -1 where two bytes give it.
var valueLengths = [...]int{0, 0, 1, 2, 4, 8, -1, -1, 8, 16}

func (f *frameReader) readHeaders(p []byte) {
	f.kind, f.failure = frameEvent, Failure{}
	for len(p) > 0 {
		n := 1 + int(p[0])
		if len(p) <= n || int(p[n]) >= len(valueLengths) {
			return
		}
		name, length := p[1:n], valueLengths[p[n]]
		p = p[n+1:]
		if length < 0 && len(p) >= 2 {
			length, p = int(binary.BigEndian.Uint16(p)), p[2:]
		}
		if length < 0 || length > len(p) {
			return
		}
		f.readHeader(unsafeString(name), unsafeString(p[:length]))
		p = p[length:]
	}
}

func (f *frameReader) readHeader(name, value string) {
	switch {
	case name == ":message-type" && value != "event":
		f.kind = frameError
	case name == ":event-type" && value == "chunk" && f.kind == frameEvent:
		f.kind = frameChunk
	case name == ":event-type" && value == "PayloadPart" && f.kind == frameEvent:
		f.kind = framePiece
	case name == ":exception-type", name == ":error-code":
		f.failure.Type = strings.Clone(value)
	case name == ":error-message":
		f.failure.Message = strings.Clone(value)
	}
}

func (f *frameReader) reportError() {
	failure := failureInDocument(string(f.buf))
	if failure == nil {
		failure = new(Failure)
	}
	failure.Type, failure.Message = firstOf(f.failure.Type, failure.Type), firstOf(failure.Message, f.failure.Message)
	if failure.Type != "" || failure.Message != "" {
		f.answer.fail(failure)
	}
}

func (f *frameReader) enter(tag, byte) {}
func (f *frameReader) leave(tag, byte) {}

// value takes a piece of a chunk's base64.
func (f *frameReader) value(_ tag, text []byte, _ bool) {
	for len(text) > 0 {
		n := 0
		for limit := min(len(text), base64Batch-len(f.encoded)); n < limit && text[n] != '\\' && text[n] != '='; {
			n++
		}
		f.encoded, text = append(f.encoded, text[:n]...), text[n:]
		if len(f.encoded) == base64Batch {
			f.decode()
		} else if len(text) > 0 {
			text = text[1:] // padding, or the backslash of "\/"
		}
	}
}

func (f *frameReader) decode() {
	n, _ := base64.RawStdEncoding.Decode(f.decoded[:], f.encoded) // what precedes a fault is still good
	f.encoded = f.encoded[:0]
	f.answer.json.scan(f.decoded[:n], 0, f.answer)
}
