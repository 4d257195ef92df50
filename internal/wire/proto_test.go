package wire

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

var testMethod = func() *Method {
	request, _ := ParseRequestFields("model=2 max_tokens=4.5 text=1.1.1 media=1.1.2 json=9.2")
	answer, _ := ParseAnswerFields("prompt=300.1 output=300.2 text=2.3 image=5 json=7")
	return &Method{request, answer}
}()

func skimProto(pieces ...[]byte) Request {
	var s RequestSkimmer
	s.Reset(nil)
	s.ExpectGRPC(&testMethod.Request)
	feed(s.Write, pieces)
	return s.Finish()
}

func readProto(pieces ...[]byte) (u Usage, unreadable bool) {
	var r AnswerReader
	r.Reset(nil)
	r.ExpectGRPC(&Target{GRPC: testMethod})
	feed(r.Write, pieces)
	r.EndGRPC(nil)
	return r.Finish(), r.Unreadable()
}

// decoys are fields of every type, whose bytes look like the ones that matter.
func (g generator) decoys() (fields []byte) {
	for range g.IntN(4) {
		number := protowire.Number(10 + g.IntN(200))
		switch g.IntN(4) {
		case 0:
			fields = protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), g.Uint64())
		case 1:
			fields = protowire.AppendFixed32(protowire.AppendTag(fields, number, protowire.Fixed32Type), g.Uint32())
		case 2:
			fields = protowire.AppendFixed64(protowire.AppendTag(fields, number, protowire.Fixed64Type), g.Uint64())
		default:
			fields = protowire.AppendBytes(protowire.AppendTag(fields, number, protowire.BytesType), testMethod.Request.AppendField(nil, "model", g.text()))
		}
	}
	return fields
}

func (g generator) protoMessage(f *Fields, values map[string]any) []byte {
	message := g.decoys()
	for _, entry := range strings.Fields(f.Text) {
		if meaning, _, _ := strings.Cut(entry, "="); values[meaning] != nil {
			message = append(f.AppendField(message, meaning, values[meaning]), g.decoys()...)
		}
	}
	return AppendGRPCMessage(nil, message)
}

func TestFieldsAreFoundAtAnyCuts(t *testing.T) {
	for seed := range 2000 {
		g := seeded(seed)
		words, limit := g.IntN(300), g.IntN(1<<g.IntN(26))
		body := g.protoMessage(&testMethod.Request, map[string]any{"model": "m", "max_tokens": limit, "text": strings.Repeat("word ", words), "media": strings.Repeat("x", g.IntN(9000))})
		got := skimProto(g.cut(body)...)
		if text := int(got.InputTokens - mediaTokens); got != skimProto(body) || got.Model != "m" || got.MaxTokens != int64(limit) || got.Doubtful || text < words*3/4 || text > words*3/2+3 {
			t.Fatalf("seed %d: for %d words and a limit of %d, got %+v", seed, words, limit, got)
		}
		if cut := skimProto(body[:1+g.IntN(len(body)-1)]); !cut.Doubtful {
			t.Fatalf("seed %d: a part gives %+v", seed, cut)
		}
		stream := slices.Concat(g.protoMessage(&testMethod.Answer, map[string]any{"text": g.text(), "prompt": 7, "output": 1}), g.protoMessage(&testMethod.Answer, nil),
			g.protoMessage(&testMethod.Answer, map[string]any{"text": g.text(), "prompt": 7, "output": limit + 1}))
		if u, unreadable := readProto(g.cut(stream)...); u != (Usage{Input: 7, Output: int64(limit + 1), HasInput: true, HasOutput: true}) || unreadable {
			t.Fatalf("seed %d: got %+v, want an output of %d", seed, u, limit+1)
		}
	}
}

func TestAMalformedMessageSpoilsNoOther(t *testing.T) {
	good := seeded(1).protoMessage(&testMethod.Answer, map[string]any{"prompt": 7, "output": 5})
	for name, message := range map[string]string{
		"a field past the end": "\x12\x05a", "a field past its parent's end": "\x12\x02\x1a\x05aaaaa", "a tag cut short": "\x80", "no value": "\x08",
		"a group": "\x0b\x0c", "field 0": "\x00\x00" + strings.Repeat("a", 40), "an endless varint": "\x08" + strings.Repeat("\xff", 40),
	} {
		bad := AppendGRPCMessage(nil, []byte(message))
		for pieces := range splits(slices.Concat(bad, good)) {
			if u, unreadable := readProto(pieces...); u.Input != 7 || u.Output != 5 || !unreadable {
				t.Fatalf("%s in %d pieces: got %+v, unreadable: %v", name, len(pieces), u, unreadable)
			}
		}
	}
}

func TestTwoModelsInAMessageAreDoubtful(t *testing.T) {
	fields := &testMethod.Request
	if got := skimProto(AppendGRPCMessage(nil, fields.AppendField(fields.AppendField(nil, "model", "a"), "model", "b"))); !got.Doubtful || got.Model != "b" {
		t.Errorf("got %+v", got)
	}
}

func TestWrongFieldsAreRefused(t *testing.T) {
	for _, text := range []string{"mode=1", "model", "model=0", "model=a", "model=1 text=1.2", "text=1.2 model=1", "text=1.1.1.1.1.1.1.1.1", "prompt=1"} {
		if _, err := ParseRequestFields(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func FuzzGRPC(f *testing.F) {
	for seed := range 4 {
		f.Add(seeded(seed).protoMessage(&testMethod.Request, map[string]any{"model": "m", "text": "Hello", "max_tokens": 5, "json": `{"n":2}`}), seed)
		f.Add(seeded(seed).protoMessage(&testMethod.Answer, map[string]any{"text": "Hello", "prompt": 5, "image": "a"}), seed)
	}
	f.Fuzz(func(t *testing.T, body []byte, seed int) {
		pieces := seeded(seed).cut(body)
		if whole, split := skimProto(body), skimProto(pieces...); whole != split {
			t.Fatalf("as a request, whole it gives %+v, and split %+v", whole, split)
		}
		whole, _ := readProto(body)
		if split, _ := readProto(pieces...); whole != split {
			t.Fatalf("as an answer, whole it gives %+v, and split %+v", whole, split)
		}
		trailers := Headers{{"grpc-status", "8"}, {"grpc-message", string(body)}, {"grpc-status-details-bin", base64.StdEncoding.EncodeToString(body)}}
		if _, document := GRPCError(trailers); !validDocument(string(document)) {
			t.Fatalf("as an error it is %s", document)
		}
	})
}
