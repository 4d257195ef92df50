package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// heard is all that a SocketReader has found in a stream.
type heard struct {
	messages, controls []string
	lostBytes          bool
}

func listen(t testing.TB, pieces ...[]byte) (h heard) {
	var r SocketReader
	var message []byte
	feed(func(p []byte) {
		for len(p) > 0 {
			piece := r.Next(p)
			if piece.Size <= 0 || piece.Size > len(p) {
				t.Fatalf("a piece of %d bytes out of %d", piece.Size, len(p))
			}
			p, h.lostBytes = p[piece.Size:], piece.Lost
			switch {
			case piece.Opcode.IsControl() && piece.Ends:
				h.controls = append(h.controls, string(r.Control()))
			case piece.Opcode.IsControl():
			case piece.Starts:
				message = piece.AppendPayload(nil)
			default:
				message = piece.AppendPayload(message)
			}
			if piece.Ends && !piece.Opcode.IsControl() {
				h.messages = append(h.messages, string(message))
			}
		}
	}, pieces)
	return h
}

// These are the examples in section 5.7 of RFC 6455.
func TestTheRFCsFrames(t *testing.T) {
	for frames, want := range map[string]heard{
		"\x81\x05Hello": {messages: []string{"Hello"}},
		"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58": {messages: []string{"Hello"}},
		"\x01\x03Hel\x89\x05Hello\x80\x02lo":           {messages: []string{"Hello"}, controls: []string{"Hello"}},
		"\x8a\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58": {controls: []string{"Hello"}},
		"\x82\x7e\x01\x00" + strings.Repeat("a", 256):  {messages: []string{strings.Repeat("a", 256)}},
	} {
		for pieces := range splits([]byte(frames)) {
			if got := listen(t, pieces...); !reflect.DeepEqual(got, want) {
				t.Fatalf("%q in %d pieces: got %+v", frames, len(pieces), got)
			}
		}
	}
}

func TestFramesThatBreakTheProtocolAreLost(t *testing.T) {
	for name, frames := range map[string]string{
		"an unknown opcode": "\x83\x00", "an unknown bit": "\xa1\x00", "a lone continuation": "\x80\x00", "a message inside another": "\x01\x00\x81\x00",
		"a fragment of a ping": "\x09\x00", "a long ping": "\x89\x7e\x00\x7e", "a length with its top bit": "\x81\x7f\x80\x00\x00\x00\x00\x00\x00\x00",
	} {
		for pieces := range splits([]byte(frames + "\x81\x01a")) {
			if got := listen(t, pieces...); !got.lostBytes || got.messages != nil {
				t.Fatalf("%s: got %+v", name, got)
			}
		}
	}
}

func TestFramesSurviveAnyCuts(t *testing.T) {
	for seed := range 1500 {
		g := seeded(seed)
		var stream []byte
		var want heard
		for range g.IntN(4) {
			message := strings.Repeat(g.text(), 1+g.IntN(1<<g.IntN(10)))
			fragments, masked := append(g.cut([]byte(message)), nil), g.IntN(2) == 0
			if g.IntN(3) == 0 {
				fragments = [][]byte{[]byte(message)}
			}
			for i, fragment := range fragments {
				op, at := OpContinuation, len(stream)
				if i == 0 {
					op = OpText
				}
				if stream = AppendFrame(stream, op, fragment, masked); i < len(fragments)-1 {
					stream[at] &^= finalBit
				}
				if g.IntN(8) == 0 {
					ping := fmt.Sprint(i)
					stream, want.controls = AppendFrame(stream, OpPing, []byte(ping), masked), append(want.controls, ping)
				}
			}
			want.messages = append(want.messages, message)
		}
		if got := listen(t, g.cut(stream)...); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %.200q, want %.200q", seed, got.messages, want.messages)
		}
	}
}

func readClient(p Protocol, pieces ...[]byte) ClientMessage {
	var r ClientReader
	r.Reset(p)
	feed(r.Write, pieces)
	return r.Finish()
}

func readServer(p Protocol, pieces ...[]byte) *Event {
	var r ServerReader
	r.Reset(p)
	feed(r.Write, pieces)
	return r.Finish()
}

var clientMessages = []struct {
	protocol Protocol
	text     string
	kind     ClientKind
	model    string
}{
	{ProtocolResponses, `{"input":[{"type":"message","model":"a"}],"model":"m","type":"response.create"}`, ClientTurn, "m"},
	{ProtocolResponses, `{"type":"response.create","generate":false,"model":"m"}`, ClientWarmUp, "m"},
	{ProtocolResponses, `{"type":"response.steer","input":{"type":"response.create"}}`, ClientOther, ""},
	{ProtocolResponses, `{"type":"response.create"`, ClientUnreadable, ""},
	{ProtocolRealtime, `{"audio":"QUJD","type":"input_audio_buffer.append"}`, ClientAudio, ""},
	{ProtocolRealtime, `{"audio":"","type":"response.create","response":{"model":"a","max_output_tokens":"inf"}}`, ClientTurn, ""},
	{ProtocolGeminiLive, `{"setup":{"model":"models/m"}}`, ClientSetup, "models/m"},
	{ProtocolGeminiLive, `{"clientContent":{"turnComplete":true}}`, ClientTurn, ""},
	{ProtocolGeminiLive, `{"client_content":{"turns":[{"turn_complete":true}],"turn_complete":false}}`, ClientOther, ""},
	{ProtocolGeminiLive, `{"realtimeInput":{"audio":{"data":"QUJD"}}}`, ClientAudio, ""},
}

func TestClientMessages(t *testing.T) {
	for _, c := range clientMessages {
		for pieces := range splits([]byte(c.text)) {
			if got := readClient(c.protocol, pieces...); got.Kind != c.kind || got.Request.Model != c.model || got.Request.MaxTokens != 0 {
				t.Fatalf("%s in %d pieces: got %+v", c.text, len(pieces), got)
			}
		}
	}
}

var serverMessages = []struct {
	protocol Protocol
	text     string
	kind     EventKind
	usage    Usage
}{
	{ProtocolResponses, `{"response":{"output":[{"usage":{"output_tokens":9}}],"usage":{"input_tokens":5,"output_tokens":3,"output_tokens_details":{"reasoning_tokens":1}}},"type":"response.incomplete"}`,
		EventEnd, Usage{Input: 5, Output: 2, Reasoning: 1, HasInput: true, HasOutput: true}},
	{ProtocolResponses, `{"type":"response.output_text.done","text":"Hello"}`, EventOther, Usage{}},
	{ProtocolRealtime, `{"delta":"` + strings.Repeat("QUJD", 1500) + `","type":"response.output_audio.delta"}`, EventOutput, Usage{Output: 2}},
	{ProtocolGeminiLive, `{"serverContent":{"modelTurn":{"parts":[{"inlineData":{"data":"` + strings.Repeat("QUJD", 1500) + `"}}]}}}`, EventOutput, Usage{Output: 2}},
	{ProtocolGeminiLive, `{"usageMetadata":{"promptTokenCount":9,"cachedContentTokenCount":4,"responseTokenCount":3,"thoughtsTokenCount":2,"totalTokenCount":14}}`,
		EventUsage, Usage{Input: 5, CacheRead: 4, Output: 3, Reasoning: 2, HasInput: true, HasOutput: true}},
}

func TestServerMessages(t *testing.T) {
	for _, c := range serverMessages {
		for pieces := range splits([]byte(c.text)) {
			if got := readServer(c.protocol, pieces...); got.Kind != c.kind || got.Output.Usage() != c.usage || got.Unread != 0 {
				t.Fatalf("%.80s in %d pieces: got %+v with %+v", c.text, len(pieces), got, got.Output.Usage())
			}
		}
	}
}

func TestACallersTextStaysTextInARefusal(t *testing.T) {
	const nasty = `"},"type":"x` + "\n\xff"
	refusal := Refusal{Status: 429, Class: "throttle", Message: strings.Repeat("é", 200) + nasty + ". Please try again in 2s."}
	turn := &ClientMessage{Lane: nasty, Metadata: `{"cut":`}
	for _, p := range []Protocol{ProtocolResponses, ProtocolRealtime} {
		events := listen(t, refusal.Events(p, turn, Headers{{nasty, nasty}})).messages
		last := events[len(events)-1]
		if e := readServer(p, []byte(last)); !validDocument(last) || e.Failure == nil || e.Failure.Code != "rate_limit_exceeded" {
			t.Errorf("got %s", last)
		}
	}
	if reason := listen(t, refusal.Closing(ProtocolRealtime, true)).controls[0][2:]; !strings.HasSuffix(reason, "é... Please try again in 2s.") {
		t.Errorf("the reason is %q", reason)
	}
}

func FuzzSocket(f *testing.F) {
	for i, c := range clientMessages {
		f.Add(AppendFrame(nil, OpText, []byte(c.text), true), i)
	}
	for i, c := range serverMessages {
		f.Add(AppendFrame(AppendFrame(nil, OpText, []byte(c.text), false), OpPing, nil, false), i)
	}
	f.Add(Refusal{Status: 429}.Events(ProtocolResponses, &ClientMessage{}, Headers{{"a", "b"}}), 0)
	f.Fuzz(func(t *testing.T, stream []byte, seed int) {
		g, whole := seeded(seed), listen(t, stream)
		if split := listen(t, g.cut(stream)...); !reflect.DeepEqual(split, whole) {
			t.Fatalf("whole it gives %+v, and split %+v", whole, split)
		}
		for _, text := range append(whole.messages, string(stream)) {
			p, message := ProtocolResponses+Protocol(g.IntN(3)), []byte(text)
			if a, b := readClient(p, message), readClient(p, g.cut(message)...); a != b {
				t.Fatalf("from a client, whole it gives %+v, and split %+v", a, b)
			}
			if a, b := readServer(p, message), readServer(p, g.cut(message)...); !reflect.DeepEqual(a, b) {
				t.Fatalf("from a server, whole it gives %+v, and split %+v", a, b)
			}
			if edited := WithHeaders(text, Headers{{"a", "b"}}); edited != nil && (!validDocument(string(edited)) || !bytes.Contains(edited, []byte(`"a":"b"`))) {
				t.Fatalf("with headers it is %s", edited)
			}
		}
	})
}
