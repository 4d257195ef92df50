package wire

import (
	"bytes"
	"encoding/binary"
	"mime/multipart"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// skimEveryWay returns what body says, having checked that no cut and no compression changes it.
func skimEveryWay(t *testing.T, h Headers, body []byte) Request {
	t.Helper()
	want := skimRequest(h, body)
	for pieces := range splits(body) {
		if got := skimRequest(h, pieces...); got != want {
			t.Fatalf("cut after %q:\n got %+v\nwant %+v", pieces[0], got, want)
		}
	}
	for _, form := range []string{"gzip", "zlib", "raw"} {
		packed := compress(form, body)
		for _, size := range []int{1, 13, len(packed)} {
			got := skimRequest(encoded(form, h), slices.Collect(slices.Chunk(packed, size))...)
			got.Bytes = want.Bytes
			if got != want {
				t.Fatalf("%s in pieces of %d:\n got %+v\nwant %+v", form, size, got, want)
			}
		}
	}
	return want
}

func TestRequestFacts(t *testing.T) {
	deep := strings.Repeat(`[{"model":`, 100) + `"x"` + strings.Repeat("}]", 100)
	for name, c := range map[string]struct {
		body string
		want Request
	}{
		"chat":          {`{"messages":[{"role":"user","content":"hi"}],"max_tokens":200,"stream":true,"n":2,"model":"gpt-4o"}`, Request{Model: "gpt-4o", MaxTokens: 200, Stream: true, Choices: 2}},
		"pretty":        {"\r\n{\r\n\t\"model\" : \"m\" ,\r\n\t\"max_completion_tokens\" : 7 , \"stream\" : false\r\n}\r\n", Request{Model: "m", MaxTokens: 7}},
		"BOM":           {byteOrderMark + `{"model":"m"}`, Request{Model: "m"}},
		"largest limit": {`{"max_tokens":5,"max_output_tokens":90,"max_tokens":1,"best_of":3,"n":2}`, Request{MaxTokens: 90, Choices: 3}},
		"gemini":        {`{"contents":[],"generationConfig":{"maxOutputTokens":64,"candidateCount":2}}`, Request{MaxTokens: 64, Choices: 2}},
		"gemini snake":  {`{"generation_config":{"max_output_tokens":"64"}}`, Request{MaxTokens: 64}},
		"converse":      {`{"inferenceConfig":{"maxTokens":512}}`, Request{MaxTokens: 512}},
		"titan":         {`{"inputText":"a","textGenerationConfig":{"maxTokenCount":30}}`, Request{MaxTokens: 30}},
		"dashscope":     {`{"model":"qwen","input":{"messages":[]},"parameters":{"max_tokens":99}}`, Request{Model: "qwen", MaxTokens: 99}},
		"imagen":        {`{"instances":[{"prompt":"a cat"}],"parameters":{"sampleCount":4}}`, Request{Choices: 4}},
		"ocr":           {`{"model":"ocr","pages":[0,1,5]}`, Request{Model: "ocr", Pages: 3}},
		"agent":         {`{"agent_id":"a"}`, Request{ForAgent: true}},
		"agent's text":  {`{"inputs":"a \"word\""}`, Request{ForAgent: true}},
		"agent's turns": {`{"inputs":[{"model":"x"}]}`, Request{ForAgent: true}},
		"no limit":      {`{"max_tokens":5,"options":{"num_predict":-1}}`, Request{MaxTokens: 5, Unbounded: true}},
		"odd limit":     {`{"max_tokens":"lots"}`, Request{Unbounded: true}},
		"long limit":    {`{"max_tokens":"` + strings.Repeat("0", 2000) + `9"}`, Request{Unbounded: true}},
		"nulls":         {`{"max_tokens":null,"service_tier":null}`, Request{}},
		"tier":          {`{"service_tier":"flex","service_tier":"flex"}`, Request{ServiceTier: "flex"}},
		"converse tier": {`{"serviceTier":{"type":"priority"}}`, Request{ServiceTier: "priority"}},
		"two tiers":     {`{"service_tier":"priority","serviceTier":"flex"}`, Request{ServiceTier: "flex", OptionsDoubtful: true}},
		"ocr ranges":    {`{"pages":"0,2-4"}`, Request{Pages: 4}},

		"decoys": {`{"model":"real","metadata":{"model":"a","max_tokens":9,"stream":true},"tools":[{"parameters":{"model":"b","n":4}}],` +
			`"messages":[{"model":"c","content":"\"},\"model\":\"d\",\\"}],"x":"model","parameters":{"model":"e"}}`, Request{Model: "real"}},
		"deep":           {`{"a":` + deep + `,"parameters":` + deep + `,"model":"m"}`, Request{Model: "m"}},
		"deep arrays":    {`{"parameters":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + `,"model":"m"}`, Request{Model: "m"}},
		"escaped key":    {`{"mod\u0065l":"gpt\u002d4o\/x","\u006dax_tokens":3}`, Request{Model: "gpt-4o/x", MaxTokens: 3}},
		"other case":     {`{"MODEL":"m","Max_To` + "\u212a" + `en\u017f":3}`, Request{Model: "m", MaxTokens: 3}},
		"near misses":    {`{"modelz":"a","mode":"b","model ":"c","":"d","max_tokens_":4}`, Request{}},
		"repeated alike": {`{"model":"m","model":"\u006d"}`, Request{Model: "m"}},
		"repeated":       {`{"model":"cheap","model":"dear"}`, Request{Model: "dear", Doubtful: true}},
		"repeated case":  {`{"model":"dear","Model":"cheap"}`, Request{Model: "cheap", Doubtful: true}},
		"model a list":   {`{"model":["m"]}`, Request{Model: "m", Doubtful: true}},
		"model a number": {`{"model":4}`, Request{Model: "4", Doubtful: true}},
		"model too long": {`{"model":"` + strings.Repeat("é", 900) + `"}`, Request{Model: strings.Repeat("é", 128), Doubtful: true}},

		"negative":   {`{"max_tokens":-5,"n":-1}`, Request{Unbounded: true}},
		"null":       {`{"model":null,"max_tokens":null,"n":null,"stream":null}`, Request{}},
		"huge":       {`{"max_tokens":1e999,"n":99999999999999999999999}`, Request{MaxTokens: maxCount, Choices: maxChoices}},
		"fractional": {`{"max_tokens":1.5e2,"n":1.2,"temperature":NaN}`, Request{MaxTokens: 150, Choices: 2}},

		"cut off":       {`{"model":"m","messages":[{"content":"hel`, Request{Model: "m", Doubtful: true}},
		"two documents": {`{"model":"a"} {"model":"b"}`, Request{Model: "a", Doubtful: true}},
		"array":         {`[{"model":"m"}]`, Request{Doubtful: true}},
		"bare key":      {`{"model":"a",model:"b"}`, Request{Model: "a", Doubtful: true}},
		"comment":       {`{"model":"a","x":[/*"*/],"model":"b","y":[/*"*/]}`, Request{Model: "a", Doubtful: true}},
		"URL-encoded":   {`model=m&prompt=hello`, Request{Doubtful: true}},
		"UTF-16":        {"{\x00\"\x00m\x00", Request{Doubtful: true}},
	} {
		t.Run(name, func(t *testing.T) {
			got := skimEveryWay(t, jsonHeaders, []byte(c.body))
			c.want.InputTokens, c.want.Bytes, c.want.Choices = got.InputTokens, int64(len(c.body)), max(c.want.Choices, 1)
			c.want.OptionsDoubtful = c.want.OptionsDoubtful || c.want.Doubtful
			if got != c.want {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestRequestEstimate(t *testing.T) {
	words := strings.Repeat("the quick brown fox jumps ", 40) // 200 tokens
	blob := strings.Repeat("iVBORw0KGgoAAAANSUhEUg+/", 60)    // about 900 as text
	for name, c := range map[string]struct {
		body      string
		low, high int64
	}{
		"text":            {`{"messages":[{"role":"user","content":"` + words + `"}]}`, 190, 230},
		"unknown member":  {`{"new_field":"` + words + `"}`, 190, 230},
		"not JSON":        {words, 190, 230},
		"broken JSON":     {`{"model":"m",,"prompt":"` + words + `"}`, 190, 230},
		"after the end":   {`{}` + words, 190, 230},
		"deep":            {`{"a":` + strings.Repeat("[", 200) + `"` + words + `"` + strings.Repeat("]", 200) + `}`, 190, 230},
		"metadata":        {`{"input":"hi","metadata":{"note":"` + words + `"}}`, 1, 2},
		"token ids":       {`{"input":[[` + strings.Repeat("50256, ", 99) + `13]]}`, 100, 100},
		"data URL":        {`{"messages":[{"image_url":{"url":"data:image/png;base64,` + blob + `"}}]}`, mediaTokens, mediaTokens + 10},
		"base64":          {`{"messages":[{"source":{"data":"` + blob + `"}}]}`, mediaTokens, mediaTokens + 10},
		"list of images":  {`{"images":["` + blob + `","` + blob + `"]}`, 2 * mediaTokens, 2 * mediaTokens},
		"signature":       {`{"contents":[{"thoughtSignature":"` + blob + `"}]}`, signatureTokens, signatureTokens + 10},
		"text as data":    {`{"messages":[{"source":{"data":"` + words + `"}}]}`, 190, 230},
		"base64 as text":  {`{"messages":[{"content":"` + blob + `"}]}`, 700, 1100},
		"feigned as data": {`{"messages":[{"content":"data:image/png;base64,` + words + `"}]}`, 190, 240},
	} {
		t.Run(name, func(t *testing.T) {
			if got := skimEveryWay(t, jsonHeaders, []byte(c.body)).InputTokens; got < c.low || got > c.high {
				t.Errorf("got %d tokens, want %d to %d", got, c.low, c.high)
			}
		})
	}
}

func TestRequestCodings(t *testing.T) {
	body := []byte(`{"prompt":"` + shuffled(1, 400, "one ", "two ", "three ") + `","model":"m"}`)
	packed := compress("gzip", body)
	damaged := slices.Clone(packed)
	damaged[len(damaged)-6]++ // the checksum
	for name, c := range map[string]struct {
		coding   string
		body     []byte
		model    string
		doubtful bool
	}{
		"two members":     {"GZip", append(compress("gzip", body[:50]), compress("gzip", body[50:])...), "m", false},
		"labelled plain":  {"gzip", body, "m", false},
		"not labelled":    {"", packed, "", true},
		"cut off":         {"gzip", packed[:len(packed)-30], "", true},
		"damaged":         {"gzip", damaged, "m", true},
		"not deflate":     {"deflate", body, "", true},
		"unknown coding":  {"br", packed, "", true},
		"several codings": {"gzip, gzip", compress("gzip", packed), "", true},
	} {
		got := skimRequest(Headers{{"content-encoding", c.coding}}, c.body)
		if got.Model != c.model || got.Doubtful != c.doubtful || got.InputTokens < 50 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRequestBombStopsEarly(t *testing.T) {
	bomb := compress("gzip", []byte(`{"prompt":"`+strings.Repeat("a ", 16<<20)+`","model":"m"}`))
	var s RequestSkimmer
	s.Reset(encoded("gzip", nil))
	s.Write(bomb)
	if got := s.Finish(); !got.Doubtful || got.InputTokens < 1_000_000 {
		t.Errorf("got %+v", got)
	}
	if read := s.json.text.bytes; read > requestAllowance.bytes*11/10 {
		t.Errorf("decompressed %d bytes", read)
	}
}

func TestDecompressorsAreReleased(t *testing.T) {
	before := runtime.NumGoroutine()
	start := compress("gzip", []byte(`{"model":"m"}`))[:15]
	var s RequestSkimmer
	var r AnswerReader
	for i := range 100 {
		s.Reset(encoded("gzip", nil))
		r.Reset(encoded("gzip", nil))
		s.Write(start)
		r.Write(start)
		if i%2 == 1 && (!s.Finish().Doubtful || r.Finish() != (Usage{})) {
			t.Fatal("a body that was cut off passed for whole")
		}
	}
	if after := runtime.NumGoroutine(); after > before {
		t.Errorf("%d goroutines became %d", before, after)
	}
}

func TestFinishTwice(t *testing.T) {
	var s RequestSkimmer
	s.Reset(encoded("gzip", nil))
	s.Write(compress("gzip", []byte(`{"model":"m","prompt":"hello there"}`)))
	early, first := s.SoFar(), s.Finish()
	s.Write([]byte("late"))
	if again := s.Finish(); again != first || early != first || first.Model != "m" {
		t.Errorf("got %+v, %+v, then %+v", early, first, again)
	}
	s.Reset(Headers{{"x-dashscope-sse", "enable"}})
	if !s.Finish().Stream {
		t.Error("DashScope's header did not ask for a stream")
	}
	s.Reset(nil)
	if s.Finish() != (Request{Choices: 1}) {
		t.Errorf("an empty body gave %+v", s.Finish())
	}
}

func TestLargeRequestAllocatesNothing(t *testing.T) {
	body := chatRequest(20<<20, func(int) string { return strings.Repeat(benchLine, 50) })
	s := new(RequestSkimmer)
	var got Request
	allocations := testing.AllocsPerRun(1, func() {
		s.Reset(jsonHeaders)
		for piece := range slices.Chunk(body, 16<<10) {
			s.Write(piece)
		}
		got = s.Finish()
	})
	if allocations > 0 || got.Model != "gpt-4o" || got.Doubtful || got.InputTokens < 4_000_000 || got.InputTokens > 5_500_000 {
		t.Errorf("got %+v with %v allocations", got, allocations)
	}
}

func wave(bytesPerSecond, size, stated uint32) string {
	le := binary.LittleEndian
	file := le.AppendUint32([]byte("RIFF\x00\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x00\x00\x00\x00"), bytesPerSecond)
	file = le.AppendUint32(append(file, "\x01\x00\x08\x00LIST\x03\x00\x00\x00abc\x00data"...), stated)
	return string(file) + strings.Repeat("\r\n--edg\n\n-", int(size/10))
}

// form builds a form from name, value, name, value. The one named "file" is a file.
func form(fields ...string) (Headers, []byte) {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	_ = w.SetBoundary("edge")
	for field := range slices.Chunk(fields, 2) {
		if field[0] == "file" {
			part, _ := w.CreateFormFile("file", `a"; name="model`)
			_, _ = part.Write([]byte(field[1]))
		} else {
			_ = w.WriteField(field[0], field[1])
		}
	}
	_ = w.Close()
	return Headers{{"content-type", w.FormDataContentType()}}, body.Bytes()
}

func TestForms(t *testing.T) {
	for name, c := range map[string]struct {
		fields []string
		want   Request
	}{
		"recording": {[]string{"file", wave(100, 250, 250), "model", "whisper-1", "stream", "true"}, Request{Model: "whisper-1", Stream: true, AudioSeconds: 3, InputTokens: mediaTokens}},
		"streamed":  {[]string{"file", wave(100, 400, 0xffffffff)}, Request{AudioSeconds: 4, InputTokens: mediaTokens}},
		"image":     {[]string{"file", "\x89PNG", "prompt", "add a red hat", "n", "3", "model", `a\n`}, Request{Model: `a\n`, Choices: 3, InputTokens: mediaTokens + 5}},
		"repeated":  {[]string{"model", "a", "model", "b"}, Request{Model: "b", Doubtful: true, OptionsDoubtful: true}},
	} {
		h, body := form(c.fields...)
		c.want.Bytes, c.want.Choices = int64(len(body)), max(c.want.Choices, 1)
		if got := skimEveryWay(t, h, body); got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
	h, body := form("model", "m")
	for name, c := range map[string]struct {
		body     string
		doubtful bool
	}{
		"bare line feeds": {strings.ReplaceAll(string(body), "\r", ""), false},
		"really JSON":     {`{"model":"m"}`, false},
		"cut off":         {string(body[:len(body)-4]), true},
		"named twice":     {strings.Replace(string(body), `name="model"`, `name=x; NAME="mod\el"`, 1), true},
		"false end":       {string(body[:len(body)-2]) + "x", true},
		"epilogue":        {string(body) + string(body), true},
	} {
		if got := skimEveryWay(t, h, []byte(c.body)); got.Model != "m" || got.Doubtful != c.doubtful {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
