package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// A generator writes random JSON that is dense in the names and characters that could mislead a scanner.
type generator struct{ *rand.Rand }

func seeded(seed int) generator { return generator{rand.New(rand.NewPCG(uint64(seed), 7))} }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) space() string { return g.pick("", "", "", " ", "\t ") }

func (g generator) text() string {
	var text strings.Builder
	for range g.IntN(1 << g.IntN(7)) {
		text.WriteString(g.pick(`\"`, `\\`, `\\\\`, `\n`, `\u0022`, `\ud55c`, "{", "}", "[", "]", ",", ":", "#", " ", "model", "한", "abcdefghijklmnopq", "12"))
	}
	return `"` + text.String() + `"`
}

func (g generator) value(depth int, names []string) string {
	switch kind := g.IntN(8); {
	case kind < 2 && depth > 0:
		return g.object(depth-1, names)
	case kind == 2 && depth > 0:
		return "[" + g.list(func() string { return g.value(depth-1, names) }) + "]"
	case kind == 3:
		return g.pick("true", "null", "-1.5e3", "0", "41", `"`+strings.Repeat("QUJD", 20)+`"`)
	}
	return g.text()
}

func (g generator) list(item func() string) string {
	items := make([]string, g.IntN(4))
	for i := range items {
		items[i] = g.space() + item() + g.space()
	}
	return strings.Join(items, ",")
}

func (g generator) member(name, value string) string {
	if i := g.IntN(8 * len(name)); i < len(name) {
		name = fmt.Sprintf(`%s\u%04x%s`, name[:i], name[i], name[i+1:])
	}
	return `"` + name + `"` + g.space() + ":" + g.space() + value
}

func (g generator) object(depth int, names []string) string {
	return "{" + g.list(func() string { return g.member(g.pick(names...), g.value(depth, names)) }) + "}"
}

// document shuffles the real members among random ones whose values are full of decoys.
func (g generator) document(wanted, outer, inner []string) []byte {
	for range g.IntN(5) {
		wanted = append(wanted, g.member(g.pick(outer...), g.value(4, inner)))
	}
	g.Shuffle(len(wanted), func(i, j int) { wanted[i], wanted[j] = wanted[j], wanted[i] })
	return []byte("{" + strings.Join(wanted, ",") + "}")
}

func (g generator) cut(body []byte) (pieces [][]byte) {
	for most := 1 << g.IntN(9); len(body) > 0; {
		n := min(1+g.IntN(most), len(body))
		pieces, body = append(pieces, body[:n]), body[n:]
	}
	return pieces
}

func TestRequestsAgreeWithEncodingJSON(t *testing.T) {
	for seed := range 4000 {
		g := seeded(seed)
		body := g.document([]string{
			g.member(g.pick("model", "Model"), g.pick(`"a"`, `"gpt\/4"`, `"\ud83d\ude00\\"`)),
			g.member("max_tokens", fmt.Sprint(g.IntN(5000))),
			g.member("stream", g.pick("true", "false")),
		}, []string{"messages", "tools", "metadata", "data", "x"}, []string{"model", "max_tokens", "stream", "data", "url", "content"})
		var want struct {
			Model     string `json:"model"`
			MaxTokens int64  `json:"max_tokens"`
			Stream    bool   `json:"stream"`
		}
		if err := json.Unmarshal(body, &want); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		got := skimRequest(nil, body)
		if got.Model != want.Model || got.MaxTokens != want.MaxTokens || got.Stream != want.Stream || got.Doubtful {
			t.Fatalf("seed %d: %s\n got %+v\nwant %+v", seed, body, got, want)
		}
		if cut := skimRequest(nil, g.cut(body)...); cut != got {
			t.Fatalf("seed %d: %s\n  cut %+v\nwhole %+v", seed, body, cut, got)
		}
		if !skimRequest(nil, body[:1+g.IntN(len(body)-1)]).Doubtful {
			t.Fatalf("seed %d: a part of %s passed for whole", seed, body)
		}
	}
}

func TestAnswersAgreeWithEncodingJSON(t *testing.T) {
	for seed := range 4000 {
		g := seeded(seed)
		usage := fmt.Sprintf("{%s,%s}", g.member("prompt_tokens", fmt.Sprint(1+g.IntN(999))), g.member("completion_tokens", fmt.Sprint(1+g.IntN(999))))
		body := g.document([]string{g.member("usage", usage)}, []string{"content", "output", "candidates", "metadata", "data", "x"},
			[]string{"usage", "error", "prompt_tokens", "message", "code", "text", "content", "input", "data"})
		var want struct {
			Usage struct {
				Input  int64 `json:"prompt_tokens"`
				Output int64 `json:"completion_tokens"`
			} `json:"usage"`
		}
		if err := json.Unmarshal(body, &want); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, framed := range []string{string(body), sse(string(body), "[DONE]"), chunkFrame(string(body))} {
			got := readAnswer(nil, g.cut([]byte(framed))...)
			if got.Input != want.Usage.Input || got.Output != want.Usage.Output || got.failed {
				t.Fatalf("seed %d: %q\n got %+v\nwant %+v", seed, framed, got, want)
			}
		}
	}
}

func TestStringEndAgreesWithEncodingJSON(t *testing.T) {
	for seed := range 20_000 {
		g := seeded(seed)
		before, text := g.pick("", `\`, `\\`, "abc"), g.text()[1:]
		p := []byte(before + text + g.text() + g.text())
		if !json.Valid([]byte(`"` + text)) {
			t.Fatalf("seed %d: not a string: %s", seed, text)
		}
		if got, want := stringEnd(p, len(before)), len(before)+len(text)-1; got != want {
			t.Fatalf("seed %d: got %d, want %d in %s", seed, got, want, p)
		}
	}
}

// Byte by byte no event is ever whole, so every one is parsed. That is the measure for the shapes' short cut.
func TestShapesChangeNothing(t *testing.T) {
	for seed := range 1500 {
		g := seeded(seed)
		var stream bytes.Buffer
		end := g.pick("\n", "\r\n", "\r")
		for i := range 12 {
			event := fmt.Appendf(nil, `event: delta%sdata: {"n":%d,"choices":[{"delta":{"content":%s},"finish_reason":null}],"usage":null,"pad":%s%s}%[1]s%[1]s`,
				end, i*i, g.text(), g.text(), g.pick("", " ", "   "))
			switch g.IntN(12) {
			case 0:
				event = bytes.Replace(event, []byte(`"usage":null`), []byte(chatUsage), 1)
			case 1:
				event = bytes.Replace(event, []byte(`"pad"`), []byte(g.pick(`"error"`, `"delta"`, `"type"`)), 1)
			case 2:
				event = slices.Insert(event, g.IntN(len(event)), g.pick("\n", "\r", `"`, `\`, " ", "x", "{")[0])
			}
			stream.Write(event)
		}
		want := readAnswer(eventHeaders, slices.Collect(slices.Chunk(stream.Bytes(), 1))...)
		for _, pieces := range [][][]byte{{stream.Bytes()}, g.cut(stream.Bytes())} {
			if got := readAnswer(eventHeaders, pieces...); got != want {
				t.Fatalf("seed %d: %q\n got %+v\nwant %+v", seed, &stream, got, want)
			}
		}
	}
}

func TestRepeatedEventsAreNotParsed(t *testing.T) {
	var r AnswerReader
	r.Reset(eventHeaders)
	defer r.Finish()
	event := func(n int, text string) []byte {
		return fmt.Appendf(nil, "event: delta\ndata: {\"sequence_number\":%d,\"delta\":%q%*s}\n\n", n, text, n%5, "")
	}
	for n := range 3 {
		r.Write(event(n, "a"))
	}
	if next := event(1234, "say \"hi\"\n"); r.lines.template.match(next, 0) != len(next) {
		t.Errorf("%q does not have the shape", next)
	}
}

func FuzzRequest(f *testing.F) {
	_, upload := form("file", wave(100, 50, 50), "model", "m")
	for _, seed := range [][]byte{chatRequest(700, func(int) string { return benchLine }), upload, compress("gzip", []byte(`{"model":"m"}`)),
		[]byte(`{"MODEL":"a","mod\u0065l":"b","pages":[1],"parameters":{"n":2},"x":[{"data":"` + strings.Repeat("A", 70) + `"},1]}`)} {
		f.Add(seed, uint8(3))
	}
	h := Headers{{"content-type", "multipart/form-data; boundary=edge"}, {"content-encoding", "gzip"}}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		got := skimRequest(h, body)
		if cut := skimRequest(h, slices.Collect(slices.Chunk(body, 1+int(size)))...); cut != got {
			t.Fatalf("  cut %+v\nwhole %+v", cut, got)
		}
		if min(got.InputTokens, got.MaxTokens, got.Choices-1, got.Pages, got.AudioSeconds) < 0 || len(got.Model) > maxModel {
			t.Fatalf("out of range: %+v", got)
		}
		var want struct {
			Model string `json:"model"`
		}
		// encoding/json mends broken characters, which no model's name has.
		if json.Unmarshal(body, &want) == nil && !got.Doubtful && got.Model != want.Model && !strings.ContainsRune(want.Model, '\ufffd') {
			t.Fatalf("got %q, want %q", got.Model, want.Model)
		}
	})
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		sse(messageStart, messageText, messageText, messageText, `error {"error":{"message":"no"}}`),
		sse(chatDelta("a"), chatDelta("b"), chatDelta("c"), chatDelta("d"), "{"+chatUsage+"}", "[DONE]"),
		"[" + geminiChunk("a", geminiStop, 3) + "," + decoy + "]",
		chunkFrame(decoy) + frame(`{"message":"no"}`, ":message-type", "exception"),
		string(compress("gzip", []byte(decoy))),
	} {
		f.Add([]byte(seed), uint8(0))
	}
	h := encoded("gzip", nil)
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		got := readAnswer(h, body)
		pieces := slices.Collect(slices.Chunk(body, 1+int(size)))
		if cut, lazy := readAnswer(h, pieces...), readLazily(h, pieces...); cut != got || lazy != got {
			t.Fatalf("  cut %+v\n lazy %+v\nwhole %+v", cut, lazy, got)
		}
		for _, n := range []int64{got.Input, got.CacheRead, got.CacheWrite, got.Output, got.Reasoning, got.Images, got.AudioSeconds, got.Pages} {
			if n < 0 || n > maxCount {
				t.Fatalf("out of range: %+v", got)
			}
		}
	})
}
