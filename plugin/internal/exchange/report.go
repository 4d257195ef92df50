package exchange

import (
	"encoding/binary"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// The filter state in which a reader asks about a request's body, and its holder reports. The two
// can run different releases for a moment, so a change of either format needs new names.
const askState, reportState = "llmlimit_pair_ask1", "llmlimit_pair_report1"

// An ask starts with one of these: whether the holder is to keep none of the body, keep it until it has named its model, or survey it whole.
const askPlain, askSpilling, askCollecting, askWithdrawn = "plain", "spill", "collect", "withdrawn"

// askFields names the line of an ask that has the fields of a gRPC request. The holder has no policy to find them in.
const askFields = "grpc-fields"

// encodeAsk passes on the headers that say how to read the body, since the holder can no longer see them.
func encodeAsk(headers wire.Headers, ask string) string {
	for _, name := range [...]string{"content-length", "content-type", "content-encoding", "x-dashscope-sse"} {
		for _, h := range headers {
			if h[0] == name {
				ask += "\n" + name + ":" + h[1]
			}
		}
	}
	return ask
}

func decodeAsk(ask string) (headers wire.Headers, keep string) {
	lines := strings.Split(ask, "\n")
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		headers = append(headers, [2]string{name, value})
	}
	return headers, lines[0]
}

// report is what a holder has seen of a request's body. It has none of the prompt.
type report struct {
	body            wire.Request
	whole, spilling bool
	survey          wire.Survey
}

func (r *report) fields() (flags [11]*bool, numbers [6]*int64, texts [5]*string) {
	b := &r.body
	return [...]*bool{
			&r.whole, &r.spilling, &b.Doubtful, &b.Stream, &b.ForAgent, &b.Continues, &b.Background, &b.OnlyCancels,
			&b.OptionsDoubtful, &b.Unbounded, &b.Partial,
		},
		[...]*int64{&b.MaxTokens, &b.Choices, &b.InputTokens, &b.AudioSeconds, &b.Pages, &b.Bytes},
		[...]*string{&b.Model, &b.JobModel, &b.ResultID, &b.Speed, &b.ServiceTier}
}

func (r *report) encode() string {
	flags, numbers, texts := r.fields()
	encoded := append(make([]byte, 0, 96), byte(r.body.Reasoning), 0, 0)
	for i, flag := range flags {
		if *flag {
			encoded[1+i/8] |= 1 << (i % 8)
		}
	}
	for _, number := range numbers {
		encoded = binary.AppendUvarint(encoded, uint64(*number))
	}
	for _, text := range texts {
		encoded = append(binary.AppendUvarint(encoded, uint64(len(*text))), *text...)
	}
	// The fallbacks come last, where a release that does not know them looks no further.
	return string(append(append(encoded, state.Bytes(&r.survey)...), r.body.Fallbacks...))
}

func decodeReport(encoded []byte) (r report, found bool) {
	if len(encoded) < 3 {
		return r, false
	}
	flags, numbers, texts := r.fields()
	r.body.Reasoning = wire.Reasoning(encoded[0])
	for i, flag := range flags {
		*flag = encoded[1+i/8]>>(i%8)&1 != 0
	}
	encoded = encoded[3:]
	next := func() uint64 {
		number, size := binary.Uvarint(encoded)
		encoded = encoded[max(size, 0):]
		return number
	}
	for _, number := range numbers {
		*number = int64(next())
	}
	for _, text := range texts {
		size := next()
		size = min(size, uint64(len(encoded)))
		*text, encoded = string(encoded[:size]), encoded[size:]
	}
	r.body.Fallbacks = string(state.Decode(&r.survey, encoded))
	return r, true
}
