// Package estimate checks the filter's token estimate against a real tokenizer,
// o200k_base. With -v it prints each ratio.
//
// The weights in internal/wire were tuned on the texts marked "tuned", among
// others. Those marked "unseen" played no part in that, and should stay so.
package estimate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/tiktoken-go/tokenizer"

	"github.com/llmlimit/llmlimit/internal/wire"
)

const tolerance = 0.25

// framing is what OpenAI's chat format adds to each message's text.
const framing = 4

// goFiles are English and code from the Go distribution.
var goFiles = map[string][]string{
	"tuned": {"LICENSE", "src/syscall/zerrors_linux_amd64.go",
		"src/testdata/Isaac.Newton-Opticks.txt", "src/net/http/server.go", "src/go/parser/parser.go", "src/runtime/cgo/gcc_libinit.c", "lib/wasm/wasm_exec.js"},
	"unseen": {"src/compress/testdata/gettysburg.txt", "src/runtime/HACKING.md", "src/cmd/compile/README.md",
		"src/encoding/json/decode.go", "src/time/format_test.go", "src/sort/sort.go", "src/runtime/runtime-gdb.py", "src/make.bash"},
}

type sample struct{ name, text string }

func samples(t *testing.T) (all []sample) {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, set := range []string{"tuned", "unseen"} {
		paths, err := filepath.Glob(filepath.Join("testdata", set, "*.txt"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no %s texts: %v", set, err)
		}
		for _, file := range goFiles[set] {
			paths = append(paths, filepath.Join(strings.TrimSpace(string(root)), file))
		}
		for _, path := range paths {
			all = append(all, sample{set + "/" + filepath.Base(path), read(t, path)})
		}
	}
	return all
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var codec, codecErr = tokenizer.Get(tokenizer.O200kBase)

func count(t *testing.T, text string) int {
	t.Helper()
	if codecErr != nil {
		t.Fatal(codecErr)
	}
	n, err := codec.Count(text)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// spellings returns v as JSON in raw UTF-8, and with \u escapes as Python writes it.
func spellings(t *testing.T, v any) map[string][]byte {
	t.Helper()
	var raw bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		t.Fatal(err)
	}
	var escaped []byte
	for _, c := range utf16.Encode([]rune(raw.String())) {
		if c < 0x80 {
			escaped = append(escaped, byte(c))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, c)
		}
	}
	return map[string][]byte{"raw": raw.Bytes(), "escaped": escaped}
}

func within(t *testing.T, what string, got int64, want int) {
	t.Helper()
	ratio := float64(got) / float64(want)
	t.Logf("%-16s %7d for %7d: %.2f", what, got, want, ratio)
	if ratio < 1-tolerance || ratio > 1+tolerance {
		t.Errorf("%s: estimated %d tokens for %d", what, got, want)
	}
}

func checkRequest(t *testing.T, what string, request any, want int) {
	t.Helper()
	for spelling, body := range spellings(t, request) {
		var s wire.RequestSkimmer
		s.Reset(nil)
		s.Write(body)
		within(t, what+" "+spelling, s.Finish().InputTokens, want)
	}
}

type object = map[string]any

func chat(t *testing.T, texts ...string) (request object, tokens int) {
	t.Helper()
	var messages []object
	for i, text := range texts {
		messages = append(messages, object{"role": []string{"user", "assistant"}[i%2], "content": text})
		tokens += count(t, text) + framing
	}
	return object{"model": "gpt-4o", "max_tokens": 200, "temperature": 0.2, "messages": messages}, tokens
}

func TestPrompts(t *testing.T) {
	for _, s := range samples(t) {
		t.Run(s.name, func(t *testing.T) {
			whole, tokens := chat(t, s.text)
			checkRequest(t, "whole", whole, tokens)

			short, tokens := chat(t, strings.ToValidUTF8(s.text[len(s.text)/4:][:min(len(s.text)/2, 1000)], ""))
			checkRequest(t, "short", short, tokens)

			// A long conversation, which is sampled thinly.
			turns := cut(s.text, 400)
			long, tokens := chat(t, slices.Repeat(turns, 1+300/len(turns))[:300]...)
			checkRequest(t, "long", long, tokens)
		})
	}
}

// cut splits text into pieces of n characters.
func cut(text string, n int) (pieces []string) {
	for piece := range slices.Chunk([]rune(text), n) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// Providers do not say how they show tools to a model, so the tools' own JSON is the measure.
func TestSystemPromptsAndTools(t *testing.T) {
	var tools bytes.Buffer
	if err := json.Compact(&tools, []byte(read(t, "testdata/unseen/tools.json"))); err != nil {
		t.Fatal(err)
	}
	list := json.RawMessage(tools.Bytes())
	system, question := read(t, "testdata/unseen/english-report.txt"), read(t, "testdata/unseen/korean-news.txt")
	want := count(t, tools.String()) + count(t, system) + count(t, question) + 2*framing
	parts := func(text string) []object { return []object{{"text": text}} }
	for name, request := range map[string]object{
		"chat":      {"tools": list, "messages": []object{{"role": "system", "content": system}, {"role": "user", "content": question}}},
		"responses": {"tools": list, "instructions": system, "input": question},
		"messages":  {"tools": list, "system": system, "messages": []object{{"role": "user", "content": []object{{"type": "text", "text": question}}}}},
		"gemini":    {"tools": list, "systemInstruction": object{"parts": parts(system)}, "contents": []object{{"role": "user", "parts": parts(question)}}},
		"converse":  {"toolConfig": object{"tools": list}, "system": parts(system), "messages": []object{{"role": "user", "content": parts(question)}}},
	} {
		checkRequest(t, name, request, want)
	}
	checkRequest(t, "tools", object{"tools": list}, count(t, tools.String()))
}

func TestStreamsWithNoUsage(t *testing.T) {
	for _, s := range samples(t) {
		t.Run(s.name, func(t *testing.T) {
			pieces := cut(s.text, 4)
			pieces = pieces[:min(len(pieces), 2000)]
			var r wire.AnswerReader
			r.Reset(wire.Headers{{"content-type", "text/event-stream"}})
			for _, piece := range pieces {
				chunk := object{"id": "chatcmpl-1", "model": "gpt-4o", "choices": []object{{"index": 0, "delta": object{"content": piece}}}}
				r.Write(fmt.Appendf(nil, "data: %s\n", spellings(t, chunk)["raw"]))
			}
			within(t, "stream", r.Finish().Output, count(t, strings.Join(pieces, "")))
		})
	}
}
