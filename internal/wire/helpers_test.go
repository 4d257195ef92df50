package wire

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"io"
	"iter"
	"slices"
	"strings"
	"time"
)

var (
	jsonHeaders  = Headers{{"content-type", "application/json"}}
	eventHeaders = Headers{{"content-type", "text/event-stream; charset=utf-8"}}
	awsHeaders   = Headers{{"content-type", "application/vnd.amazon.eventstream"}}

	testSpellings = []Spelling{
		{Meter: MeterRequests, Limit: "x-ratelimit-limit-requests", Remaining: "x-ratelimit-remaining-requests", Reset: "x-ratelimit-reset-requests",
			WindowHeader: "x-ratelimit-renewalperiod-requests", Window: time.Minute},
		{Meter: MeterTokens, Limit: "x-ratelimit-limit-tokens", Remaining: "x-ratelimit-remaining-tokens", Reset: "x-ratelimit-reset-tokens", Window: time.Minute},
		{Meter: MeterTokens, Limit: "x-ratelimit-limit-project-tokens", Remaining: "x-ratelimit-remaining-project-tokens", Window: time.Minute},
		{Meter: MeterTokens, Reset: "x-rate-limit-reset-tokens", Window: time.Minute},
		{Meter: MeterInputTokens, Limit: "anthropic-ratelimit-input-tokens-limit", Remaining: "anthropic-ratelimit-input-tokens-remaining",
			Reset: "anthropic-ratelimit-input-tokens-reset", Window: time.Minute, Rounding: 1000, Refills: true},
	}
)

// compress encodes body as "gzip", "zlib" or "raw" deflate.
func compress(form string, body []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch form {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "zlib":
		w = zlib.NewWriter(&out)
	default:
		w, _ = flate.NewWriter(&out, flate.BestSpeed)
	}
	_, _ = w.Write(body)
	_ = w.Close()
	return out.Bytes()
}

// encoded labels h as being in one of compress's forms.
func encoded(form string, h Headers) Headers {
	if form != "gzip" {
		form = "deflate"
	}
	return append(Headers{{"content-encoding", form}}, h...)
}

// frame is one message of AWS's event stream, with headers given as name, value, name, value.
func frame(payload string, headers ...string) string {
	block := []byte{4, 'f', 'l', 'a', 'g', 0, 1, 'n', 4, 0, 0, 0, 7} // a boolean and an integer, to be passed over
	for pair := range slices.Chunk(headers, 2) {
		block = append(append(block, byte(len(pair[0]))), pair[0]...)
		block = append(binary.BigEndian.AppendUint16(append(block, 7), uint16(len(pair[1]))), pair[1]...)
	}
	out := binary.BigEndian.AppendUint32(nil, uint32(16+len(block)+len(payload)))
	out = binary.BigEndian.AppendUint32(out, uint32(len(block)))
	out = binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
	out = append(append(out, block...), payload...)
	return string(binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out)))
}

func eventFrame(name, payload string) string {
	return frame(payload, ":event-type", name, ":content-type", "application/json", ":message-type", "event")
}

func chunkFrame(event string) string {
	return eventFrame("chunk", `{"bytes":"`+strings.ReplaceAll(base64.StdEncoding.EncodeToString([]byte(event)), "/", `\/`)+`","p":"abcd"}`)
}

// sse frames each item as an event. An item that starts with a name and a space is a named event.
func sse(items ...string) string {
	var out strings.Builder
	for _, data := range items {
		if isLetter(data[0]) {
			var name string
			name, data, _ = strings.Cut(data, " ")
			out.WriteString("event: " + name + "\n")
		}
		out.WriteString("data: " + data + "\n\n")
	}
	return out.String()
}

// splits yields body in two pieces cut at every byte, and then in pieces of a few fixed sizes.
func splits(body []byte) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		for i := range len(body) {
			if !yield([][]byte{body[:i], body[i:]}) {
				return
			}
		}
		for _, size := range []int{1, 2, 7, 33, 200} {
			if !yield(slices.Collect(slices.Chunk(body, size))) {
				return
			}
		}
	}
}

// feed writes each piece from a buffer that is then overwritten, as the filter's is.
func feed(write func([]byte), pieces [][]byte) {
	var buf []byte
	for _, piece := range pieces {
		buf = append(buf[:0], piece...)
		write(buf[:len(buf):len(buf)])
		for i := range buf {
			buf[i] = '"'
		}
	}
}

func skimRequest(h Headers, pieces ...[]byte) Request {
	var s RequestSkimmer
	s.Reset(h)
	feed(s.Write, pieces)
	return s.Finish()
}

// outcome is all that an AnswerReader says, in a form that == compares.
type outcome struct {
	Usage
	failure Failure
	failed  bool
	content bool
}

func readAnswer(h Headers, pieces ...[]byte) outcome {
	var r AnswerReader
	r.Reset(h)
	feed(r.Write, pieces)
	return outcomeOf(&r)
}

// readLazily is readAnswer with every piece postponed that can be.
func readLazily(h Headers, pieces ...[]byte) outcome {
	var r AnswerReader
	r.Reset(h)
	feed(func(p []byte) {
		if r.CanPostpone(len(p)) {
			r.Postpone(p)
		} else {
			r.Write(p)
		}
	}, pieces)
	return outcomeOf(&r)
}

func outcomeOf(r *AnswerReader) outcome {
	o := outcome{Usage: r.Finish(), content: r.HasContent()}
	if f := r.Failure(); f != nil {
		o.failure, o.failed = *f, true
	}
	return o
}
