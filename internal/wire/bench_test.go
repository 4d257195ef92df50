package wire

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const benchLine = `Explain why \"retry(n)\" waits twice here, and how the caller should handle a timeout.\n`

// chatRequest is a conversation of about size bytes, with the model last.
func chatRequest(size int, text func(i int) string) []byte {
	body := []byte(`{"messages":[{"role":"system","content":"You are a careful assistant."}`)
	for i := 0; len(body) < size-100; i++ {
		body = fmt.Appendf(body, `,{"role":%q,"content":"%s"}`, []string{"user", "assistant"}[i%2], text(i))
	}
	return append(body, `],"max_tokens":200,"model":"gpt-4o"}`...)
}

// shuffled joins n pieces in a seeded order, which the branch predictor cannot learn.
func shuffled(seed, n int, pieces ...string) string {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	var text strings.Builder
	for range n {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func BenchmarkRequest(b *testing.B) {
	prose := func(int) string { return strings.Repeat(benchLine, 3) }
	code := func(i int) string {
		return shuffled(i, 150, `\tif err != nil {\n`, `\t\treturn fmt.Errorf(\"open %q: %w\", name, err)\n`, `\t}\n`,
			`m[\"key\"] = \"a\\n\"\n`, `// reads the next line\n`, `for i := range items {\n`)
	}
	korean := func(i int) string { return shuffled(i, 100, `\uc548\ub155 `, `\uc694\uccad\uc744 `, `\ub2e4\uc2dc. `) }
	image := `{"model":"gpt-4o","messages":[{"content":[{"image_url":{"url":"data:image/png;base64,` + strings.Repeat("iVBORw0KGg", 20_000) + `"}}]}]}`
	for _, c := range []struct {
		name string
		body []byte
	}{
		{"small", chatRequest(1000, prose)},
		{"large", chatRequest(200_000, prose)},
		{"code", chatRequest(200_000, code)},
		{"korean", chatRequest(200_000, korean)},
		{"short-turns", chatRequest(200_000, func(i int) string { return shuffled(i, 1+i%9, "yes ", "thanks ", "go on ") })},
		{"image", []byte(image)},
	} {
		b.Run(c.name, func(b *testing.B) {
			var s RequestSkimmer
			b.SetBytes(int64(len(c.body)))
			b.ReportAllocs()
			for b.Loop() {
				s.Reset(jsonHeaders)
				for p := c.body; len(p) > 0; p = p[min(len(p), 16<<10):] {
					s.Write(p[:min(len(p), 16<<10)])
				}
				if r := s.Finish(); r.Model != "gpt-4o" {
					b.Fatalf("got %+v", r)
				}
			}
		})
	}
}

// events returns 200 pieces that each carry a word, and then last.
func events(event func(i int, word string) string, last string) (pieces [][]byte) {
	for i := range 200 {
		pieces = append(pieces, []byte(event(i, shuffled(i, 1, " the", " request", ",", " waits", `.\n`, " acknowledgement"))))
	}
	return append(pieces, []byte(last))
}

func BenchmarkAnswer(b *testing.B) {
	const chunk = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"gpt-4o",`
	const usage = `"usage":{"prompt_tokens":250,"completion_tokens":200,"total_tokens":450}}`
	const tokens = `"usage":{"input_tokens":250,"output_tokens":200}`
	chat := events(func(_ int, word string) string {
		return chunk + `"choices":[{"index":0,"delta":{"content":"` + word + `"},"finish_reason":null}],"usage":null}` + "\n\n"
	}, chunk+`"choices":[],`+usage+"\n\ndata: [DONE]\n\n")
	vector := shuffled(1, 1536, "-0.006929283,", "0.024047503,", "-4.547132e-05,", "0.0112,", "0.03160941,", "-0.01873,", "0.00912377,", "0.05,") + "0"
	for _, c := range []struct {
		name    string
		headers Headers
		pieces  [][]byte
	}{
		{"small", jsonHeaders, [][]byte{[]byte(chunk[6:] + `"choices":[{"index":0,"message":{"role":"assistant","content":"` +
			strings.Repeat("word ", 200) + `"},"finish_reason":"stop"}],` + usage)}},
		{"chat", eventHeaders, chat},
		{"chat-in-one-piece", eventHeaders, [][]byte{bytes.Join(chat, nil)}},
		{"chat-gzip", append(Headers{{"content-encoding", "gzip"}}, eventHeaders...), [][]byte{compress("gzip", bytes.Join(chat, nil))}},
		{"chat-padded", eventHeaders, events(func(i int, word string) string {
			return chunk + `"service_tier":"default","system_fingerprint":"fp_0123456789","choices":[{"index":0,"delta":{"content":"` + word +
				`"},"logprobs":null,"finish_reason":null}],"usage":null,"obfuscation":"` + shuffled(i, i%13, "a", "Z", "7") + `"}` + "\n\n"
		}, chunk+`"choices":[],`+usage+"\n\n")},
		{"messages", eventHeaders, events(func(i int, word string) string {
			return "event: content_block_delta\n" + `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + word + `"}` +
				strings.Repeat(" ", i*7%15) + "}\n\n"
		}, `data: {"type":"message_delta",`+tokens+"}\n\n")},
		{"responses", eventHeaders, events(func(i int, word string) string {
			return fmt.Sprintf("event: response.output_text.delta\n"+`data: {"type":"response.output_text.delta","sequence_number":%d,"item_id":"msg_0123456789abcdef0123456789abcdef",`+
				`"output_index":0,"content_index":0,"delta":"%s","logprobs":[],"obfuscation":"%s"}`+"\n\n", i, word, shuffled(i, i%13, "a", "Z", "7"))
		}, `data: {"type":"response.completed","response":{`+tokens+"}}\n\n")},
		{"gemini", eventHeaders, events(func(i int, word string) string {
			return fmt.Sprintf(`data: {"candidates": [{"content": {"parts": [{"text": "%s"}],"role": "model"}}],`+
				`"usageMetadata": {"promptTokenCount": 250,"candidatesTokenCount": %d,"totalTokenCount": %d},"modelVersion": "gemini"}`+"\r\n\r\n", word, i+1, i+251)
		}, "")},
		{"converse", awsHeaders, events(func(_ int, word string) string {
			return eventFrame("contentBlockDelta", `{"contentBlockIndex":0,"delta":{"text":"`+word+`"},"p":"abcdefghijklmnop"}`)
		}, eventFrame("metadata", "{"+tokens+"}"))},
		{"invoke", awsHeaders, events(func(_ int, word string) string {
			return chunkFrame(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"` + word + `"}}`)
		}, chunkFrame("{"+tokens+"}"))},
		{"embeddings", jsonHeaders, [][]byte{[]byte(`{"data":[` + strings.Repeat(`{"index":0,"embedding":[`+vector+`]},`, 10) + `{}],` + usage)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var r AnswerReader
			b.SetBytes(int64(len(bytes.Join(c.pieces, nil))))
			b.ReportAllocs()
			for b.Loop() {
				r.Reset(c.headers)
				for _, p := range c.pieces {
					r.Write(p)
				}
				if u := r.Finish(); u.Input != 250 || u.Output != 200 {
					b.Fatalf("got %+v", u)
				}
			}
		})
	}
}

func BenchmarkHeaders(b *testing.B) {
	request := Headers{{":path", "/v1/chat/completions"}, {"content-type", "application/json"}, {"authorization", "Bearer sk-" + base64.RawURLEncoding.EncodeToString(make([]byte, 36))}}
	response := Headers{{":status", "200"}, {"content-type", "application/json"}, {"date", "Mon, 02 Jun 2025 15:14:45 GMT"}}
	for _, meter := range []string{"requests", "tokens"} {
		response = append(response, Headers{{"x-ratelimit-limit-" + meter, "2000000000"}, {"x-ratelimit-remaining-" + meter, "1999999000"}, {"x-ratelimit-reset-" + meter, "1ms"}}...)
	}
	b.ReportAllocs()
	for b.Loop() {
		testPaths.Target("POST", request[0][1])
		Credential(request, nil)
		limits := ParseLimits(response, testSpellings, time.Now)
		limits.Spell(response, func(string, string) {}, func(string) {})
	}
}
