package wire

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// readEveryWay returns what body says, having checked that no cut, compression,
// line ending or wrong label changes it.
func readEveryWay(t *testing.T, h Headers, body string) outcome {
	t.Helper()
	want := readAnswer(h, []byte(body))
	check := func(how string, h Headers, pieces ...[]byte) {
		t.Helper()
		if got, lazy := readAnswer(h, pieces...), readLazily(h, pieces...); got != want || lazy != want {
			t.Fatalf("%s, first piece %q:\n got %+v\nlazy %+v\nwant %+v", how, pieces[0], got, lazy, want)
		}
	}
	variants := []string{body}
	if slices.Equal(h, eventHeaders) {
		variants = append(variants, strings.ReplaceAll(body, "\n", "\r\n"), strings.ReplaceAll(body, "\n", "\r"),
			byteOrderMark+strings.ReplaceAll(body, "data: ", "data:"))
		check("mislabelled", jsonHeaders, []byte(body))
	}
	for _, variant := range variants {
		for pieces := range splits([]byte(variant)) {
			check("cut", h, pieces...)
		}
	}
	for _, form := range []string{"gzip", "zlib", "raw"} {
		for _, size := range []int{1, 13, 1 << 20} {
			check(form, encoded(form, h), slices.Collect(slices.Chunk(compress(form, []byte(body)), size))...)
		}
	}
	return want
}

func chatDelta(text string) string {
	return `{"id":"c","choices":[{"index":0,"delta":{"content":"` + text + `"},"finish_reason":null}],"usage":null}`
}

func geminiChunk(text, finish string, output int) string {
	return fmt.Sprintf(`{"candidates":[{"content":{"parts":[{"text":%q}],"role":"model"}%s}],`+
		`"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":%d,"totalTokenCount":%d}}`, text, finish, output, 10+output)
}

const (
	geminiStop   = `,"finishReason":"STOP"`
	chatUsage    = `"usage":{"prompt_tokens":10,"completion_tokens":7,"total_tokens":17}`
	messageStart = `message_start {"type":"message_start","message":{"role":"assistant","content":[],"usage":{"input_tokens":10,"cache_read_input_tokens":100,"output_tokens":1}}}`
	messageText  = `content_block_delta {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":" one two six"}  }`
	created      = `response.created {"type":"response.created","response":{"instructions":"be brief","error":null,"output":[],"usage":null}}`
	// decoy is what a model could be asked to write.
	decoy = `{"usage":{"prompt_tokens":1,"input_tokens":1,"completion_tokens":99999},"error":{"message":"no","code":429},"usageMetadata":{"totalTokenCount":5}}`
)

var quotedDecoy = string(fill("?", "\n\ndata: "+decoy+"\n\n"))

func TestUsageFigures(t *testing.T) {
	for name, c := range map[string]struct {
		members string
		want    Usage
	}{
		"chat": {`"usage":{"prompt_tokens":100,"completion_tokens":50,"total_tokens":150,"prompt_tokens_details":{"cached_tokens":60,"audio_tokens":3},"completion_tokens_details":{"reasoning_tokens":20}}`,
			Usage{Input: 40, CacheRead: 60, Output: 30, Reasoning: 20}},
		"responses": {`"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":10},"output_tokens":50,"output_tokens_details":{"reasoning_tokens":20},"total_tokens":150}`,
			Usage{Input: 30, CacheRead: 60, CacheWrite: 10, Output: 30, Reasoning: 20}},
		"messages": {`"usage":{"input_tokens":100,"cache_creation_input_tokens":10,"cache_read_input_tokens":60,"cache_creation":{"ephemeral_5m_input_tokens":10},"output_tokens":50,"output_tokens_details":{"thinking_tokens":20},"iterations":[{"input_tokens":7}]}`,
			Usage{Input: 100, CacheRead: 60, CacheWrite: 10, Output: 30, Reasoning: 20}},
		"gemini": {`"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":50,"thoughtsTokenCount":20,"toolUsePromptTokenCount":5,"totalTokenCount":175,"promptTokensDetails":[{"modality":"TEXT","tokenCount":100}]}`,
			Usage{Input: 45, CacheRead: 60, Output: 50, Reasoning: 20}},
		"compaction": {`"usage":{"iterations":[{"input_tokens":5000,"cache_read_input_tokens":60,"output_tokens":80},{"input_tokens":200,"output_tokens":8}],"input_tokens":200,"output_tokens":8}`,
			Usage{Input: 5200, CacheRead: 60, Output: 88}},
		"gemini, thoughts inside": {`"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":50,"thoughtsTokenCount":20,"totalTokenCount":150}`, Usage{Input: 100, Output: 30, Reasoning: 20}},
		"gemini, only thoughts":   {`"usageMetadata":{"promptTokenCount":100,"thoughtsTokenCount":20,"totalTokenCount":120}`, Usage{Input: 100, Reasoning: 20}},
		"gemini, no total":        {`"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":50,"thoughtsTokenCount":20}`, Usage{Input: 100, Output: 50, Reasoning: 20}},
		"gemini as chat":          {`"usage":{"prompt_tokens":35,"completion_tokens":12,"total_tokens":109}`, Usage{Input: 35, Output: 12, Reasoning: 62}},
		"interactions":            {`"usage":{"total_input_tokens":100,"total_cached_tokens":60,"total_output_tokens":50,"total_thought_tokens":20,"total_tokens":170}`, Usage{Input: 40, CacheRead: 60, Output: 50, Reasoning: 20}},
		"converse": {`"usage":{"inputTokens":100,"outputTokens":50,"totalTokens":220,"cacheReadInputTokens":60,"cacheReadInputTokenCount":60,"cacheWriteInputTokens":10,"cacheWriteInputTokenCount":10}`,
			Usage{Input: 100, CacheRead: 60, CacheWrite: 10, Output: 50}},
		"converse, cache not in total": {`"usage":{"inputTokens":100,"outputTokens":50,"totalTokens":150,"cacheReadInputTokens":60}`, Usage{Input: 100, CacheRead: 60, Output: 50}},
		"converse, all cached":         {`"usage":{"inputTokens":0,"outputTokens":50,"totalTokens":110,"cacheReadInputTokens":60}`, Usage{CacheRead: 60, Output: 50}},
		"xai":                          {`"usage":{"prompt_tokens":100,"completion_tokens":50,"total_tokens":170,"completion_tokens_details":{"reasoning_tokens":20}}`, Usage{Input: 100, Output: 50, Reasoning: 20}},
		"reasoning above output":       {`"usage":{"prompt_tokens":100,"completion_tokens":5,"completion_tokens_details":{"reasoning_tokens":20}}`, Usage{Input: 100, Output: 5, Reasoning: 20}},
		"reasoning above total":        {`"usage":{"prompt_tokens":43,"completion_tokens":10,"total_tokens":53,"completion_tokens_details":{"reasoning_tokens":11}}`, Usage{Input: 43, Reasoning: 10}},
		"cache above prompt":           {`"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":15,"prompt_tokens_details":{"cached_tokens":600}}`, Usage{Input: 10, CacheRead: 600, Output: 5}},
		"deepseek": {`"usage":{"prompt_tokens":100,"completion_tokens":50,"total_tokens":150,"prompt_cache_hit_tokens":64,"prompt_cache_miss_tokens":36,"prompt_tokens_details":{"cached_tokens":64}}`,
			Usage{Input: 36, CacheRead: 64, Output: 50}},
		"gateway, cache inside": {`"usage":{"prompt_tokens":100,"completion_tokens":50,"total_tokens":150,"cache_read_input_tokens":60}`, Usage{Input: 40, CacheRead: 60, Output: 50}},
		"gateway, cache beside": {`"usage":{"prompt_tokens":100,"completion_tokens":50,"total_tokens":210,"cache_read_input_tokens":60}`, Usage{Input: 100, CacheRead: 60, Output: 50}},
		"embeddings":            {`"data":[{"embedding":[0.25,-1e-05,3],"index":0},{"embedding":"AAAA"}],"usage":{"prompt_tokens":8,"total_tokens":8}`, Usage{Input: 8}},
		"only a total":          {`"usage":{"total_tokens":8}`, Usage{Input: 8}},
		"vertex embeddings":     {`"predictions":[{"embeddings":{"values":[0.5],"statistics":{"token_count":4}}},{"embeddings":{"statistics":{"token_count":6}}}]`, Usage{Input: 10}},
		"titan":                 {`"inputTextTokenCount":9,"results":[{"tokenCount":4,"outputText":"hi"}]`, Usage{Input: 9, Output: 4}},
		"llama":                 {`"generation":"hi","prompt_token_count":9,"generation_token_count":4`, Usage{Input: 9, Output: 4}},
		"cohere":                {`"usage":{"billed_units":{"input_tokens":9,"output_tokens":4},"tokens":{"input_tokens":200}}`, Usage{Input: 9, Output: 4}},
		"images":                {`"data":[{"b64_json":"AAAA"},{"url":"https://example.com/a.png"}],"usage":{"input_tokens":9,"output_tokens":400,"total_tokens":409}`, Usage{Input: 9, Output: 400, Images: 2}},
		"gemini image":          {`"candidates":[{"content":{"parts":[{"inlineData":{"mimeType":"image/png","data":"AAAA"}}]}}],` + chatUsage, Usage{Input: 10, Output: 7, Images: 1}},
		"image tool":            {`"output":[{"result":"42"},{"result":"` + strings.Repeat("AAAA", 20) + `"}],` + chatUsage, Usage{Input: 10, Output: 7, Images: 1}},
		"audio seconds":         {`"text":"hi","usage":{"prompt_audio_seconds":8.2,"prompt_tokens":4,"completion_tokens":7,"total_tokens":11}`, Usage{Input: 4, Output: 7, AudioSeconds: 9}},

		"fractions and strings": {`"usage":{"prompt_tokens":"10","completion_tokens":6.2}`, Usage{Input: 10, Output: 7}},
		"huge":                  {`"usage":{"prompt_tokens":1e400,"completion_tokens":99999999999999999999}`, Usage{Input: maxCount, Output: maxCount}},
		"negative details":      {`"usage":{"prompt_tokens":10,"completion_tokens":7,"total_tokens":-1,"prompt_tokens_details":{"cached_tokens":-50}}`, Usage{Input: 10, Output: 7}},
		"total too small":       {`"usage":{"prompt_tokens":10,"completion_tokens":7,"total_tokens":3}`, Usage{Input: 10, Output: 7}},
		"decoys": {chatUsage + `,"metadata":` + decoy + `,"content":[{"text":` + quotedDecoy + `,"input":` + decoy + `}],"output":[` + decoy + `],"tools":[` + decoy + `],` +
			`"candidates":[{"content":{"parts":[{"functionCall":{"args":` + decoy + `}}]}}],"choices":[{"message":` + decoy + `}],"response":{"metadata":` + decoy + `}`, Usage{Input: 10, Output: 7}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.HasInput, c.want.HasOutput = true, true
			if got := readEveryWay(t, jsonHeaders, "{"+c.members+"}"); got.Usage != c.want || got.failed {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestStreams(t *testing.T) {
	words := sse(chatDelta("one"), chatDelta(" two"), chatDelta(` \"3\"\n`), chatDelta(" four"))
	plain := Usage{Input: 10, Output: 7}
	for name, c := range map[string]struct {
		headers Headers
		body    string
		want    Usage
	}{
		"chat":          {eventHeaders, words + sse(`{"choices":[],`+chatUsage+`}`, "[DONE]"), plain},
		"no last blank": {eventHeaders, words + `data: {` + chatUsage + `}`, plain},
		"no blanks":     {eventHeaders, "data: " + chatDelta("a") + "\ndata: {" + chatUsage + "}\n", plain},
		"several lines": {eventHeaders, ": hello\nid: 4\nretry: 9\ndata: {\ndata: " + chatUsage + "\nunknown: x\ndata: }\n\n", plain},
		"a broken one":  {eventHeaders, words + sse(`{"choices":[{"delta":{"content":"cut`, `{`+chatUsage+`}`), plain},
		"groq":          {eventHeaders, words + sse(`{"x_groq":{`+chatUsage+`},`+chatUsage+`}`), plain},
		"kimi":          {eventHeaders, words + sse(`{"choices":[{"delta":{},"finish_reason":"stop",`+chatUsage+`}]}`), plain},
		"mistral":       {eventHeaders, words + sse(`{`+chatUsage+`,"choices":[{"delta":{"content":"."},"finish_reason":"stop"}]}`), plain},
		"decoy":         {eventHeaders, sse(`{"choices":[{"delta":{"content":`+quotedDecoy+`}}]}`, `{`+chatUsage+`}`), plain},
		"responses": {eventHeaders, sse(created, `response.output_text.delta {"delta":"hi"}`,
			`response.completed {"type":"response.completed","response":{"error":null,"usage":{"input_tokens":10,"output_tokens":7},"metadata":`+decoy+`}}`), plain},
		"messages": {eventHeaders, sse(messageStart, `ping {"type": "ping"}`, messageText, messageText, messageText,
			`message_delta {"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":0,"cache_read_input_tokens":100,"output_tokens":7}}`), Usage{Input: 10, CacheRead: 100, Output: 7}},
		"gemini":       {eventHeaders, sse(geminiChunk("a", "", 3), geminiChunk("b", geminiStop, 7)), plain},
		"gemini array": {jsonHeaders, "[" + geminiChunk("a", "", 3) + "\r\n,\r\n" + geminiChunk("b", geminiStop, 7) + "\n]", plain},
		"interactions": {eventHeaders, sse(`{"event_type":"interaction.complete","interaction":{"usage":{"total_input_tokens":10,"total_output_tokens":7}}}`), plain},
		"dashscope": {eventHeaders, "id:1\nevent:result\n:HTTP_STATUS/200\n" + sse(`{"output":{"text":"a","finish_reason":"null"},"usage":{"input_tokens":10,"output_tokens":3}}`,
			`{"output":{"text":"a b","finish_reason":"stop"},"usage":{"input_tokens":10,"output_tokens":7,"total_tokens":17}}`), plain},
		"minimax":     {jsonHeaders, `{"choices":[{"message":{"content":"a"}}],` + chatUsage + `,"base_resp":{"status_code":0,"status_msg":"success"}}`, plain},
		"kept alive":  {jsonHeaders, "\n\n: keep-alive\n\n\n{" + chatUsage + "}", plain},
		"as binary":   {Headers{{"content-type", "application/octet-stream"}}, "{" + chatUsage + "}", plain},
		"JSON a line": {Headers{{"content-type", "application/x-ndjson"}}, `{"response":"a"}` + "\n" + `{"done":true,"prompt_eval_count":10,"eval_count":7}` + "\n", plain},
		"converse": {awsHeaders, eventFrame("messageStart", `{"role":"assistant"}`) + eventFrame("contentBlockDelta", `{"delta":{"text":"hi"}}`) + frame("") +
			eventFrame("metadata", `{"usage":{"inputTokens":10,"outputTokens":7,"totalTokens":17},"metrics":{"latencyMs":9}}`), plain},
		"invoke": {awsHeaders, chunkFrame(messageStart[len("message_start "):]) + chunkFrame(`{"delta":{"text":"`+strings.Repeat("???>", 200)+`"}}`) +
			chunkFrame(`{"type":"message_stop","amazon-bedrock-invocationMetrics":{"inputTokenCount":10,"outputTokenCount":7,"cacheWriteInputTokenCount":2}}`),
			Usage{Input: 10, CacheRead: 100, CacheWrite: 2, Output: 7}},
		"invoke headers": {Headers{{"x-amzn-bedrock-input-token-count", "10"}, {"x-amzn-bedrock-output-token-count", "7"},
			{"x-amzn-bedrock-cache-read-input-token-count", "4"}, {"x-amzn-bedrock-cache-write-input-token-count", "2"}},
			`{"outputs":[{"text":"hello"}]}`, Usage{Input: 10, CacheRead: 4, CacheWrite: 2, Output: 7}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.HasInput, c.want.HasOutput = true, true
			if got := readEveryWay(t, c.headers, c.body); got.Usage != c.want || got.failed {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestAnswersWithNoFinalOutput(t *testing.T) {
	repeat := func(event string) string { return strings.Repeat(sse(event), 4) }
	for name, c := range map[string]struct {
		headers Headers
		body    string
		want    Usage
	}{
		"not asked for": {eventHeaders, repeat(chatDelta(" one two six")) + sse("[DONE]"), Usage{Output: 12}},
		"one space":     {eventHeaders, sse(chatDelta(" ")), Usage{Output: 1}},
		"tool call":     {eventHeaders, repeat(`{"choices":[{"delta":{"tool_calls":[{"id":"call_0123456789","function":{"arguments":" one two"}}]}}]}`), Usage{Output: 8}},
		"reasoning":     {eventHeaders, repeat(`{"choices":[{"delta":{"content":null,"reasoning_content":" one two"}}]}`), Usage{Output: 8}},
		"responses":     {eventHeaders, sse(created) + repeat(`{"delta":" one two"}`) + sse(`{"type":"response.output_text.done","text":" one two one two"}`), Usage{Output: 8}},
		"zeros":         {eventHeaders, repeat(chatDelta(" one")) + sse(`{"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}}`), Usage{Output: 4}},
		"negative":      {eventHeaders, repeat(chatDelta(" one")) + sse(`{"usage":{"prompt_tokens":-9,"completion_tokens":-9}}`), Usage{Output: 4}},
		"cut in usage":  {eventHeaders, repeat(chatDelta(" one")) + `data: {"usage":{"prompt_tokens":10,"completion_tokens":7`, Usage{Output: 4}},
		"messages cut":  {eventHeaders, sse(messageStart) + repeat(messageText), Usage{Input: 10, CacheRead: 100, Output: 12, HasInput: true}},
		"only a start":  {eventHeaders, sse(messageStart), Usage{Input: 10, CacheRead: 100, Output: 1, HasInput: true}},
		"gemini cut":    {eventHeaders, sse(geminiChunk("a", "", 3), geminiChunk(" b", "", 40)), Usage{Input: 10, Output: 40, HasInput: true}},
		"array cut":     {jsonHeaders, "[" + geminiChunk("a", "", 3) + ",", Usage{Input: 10, Output: 3, HasInput: true}},
		"repeated text": {eventHeaders, sse(`{"output":{"text":"a b"},"usage":{"output_tokens":2}}`, `{"output":{"text":"a b c"},"usage":{"output_tokens":3}}`), Usage{Output: 3}},
		"converse cut":  {awsHeaders, strings.Repeat(eventFrame("contentBlockDelta", `{"delta":{"text":" one two"},"p":"abc def"}`), 3), Usage{Output: 6}},
		"damaged frame": {awsHeaders, "\x00\x00\x00\x20\x00\x00\x00\x00 not the checksum", Usage{Output: 1}},
		"document cut":  {jsonHeaders, `{"choices":[{"message":{"content":"one two three`, Usage{Output: 3}},
		"plain data":    {eventHeaders, "data: one two\n\n", Usage{Output: 2}},
		"transcript":    {Headers{{"content-type", "text/plain"}}, "every word: is text\nok", Usage{Output: 7}},
		"with duration": {jsonHeaders, `{"duration":61.5,"text":"one two"}`, Usage{Output: 2, AudioSeconds: 62}},
		"with seconds":  {jsonHeaders, `{"text":"one two","usage":{"type":"duration","seconds":9}}`, Usage{Output: 2, AudioSeconds: 9}},
		"pages":         {jsonHeaders, `{"pages":[{"markdown":"one two"}],"usage_info":{"pages_processed":3}}`, Usage{Output: 2, Pages: 3}},
		"imagen":        {jsonHeaders, `{"predictions":[{"bytesBase64Encoded":"AAAA"},{"bytesBase64Encoded":"AAAA"}]}`, Usage{Output: 1, Images: 2}},
		"speech":        {Headers{{"content-type", "audio/mpeg"}}, "ID3 " + decoy, Usage{Output: 1}},
		"nothing":       {eventHeaders, ": keep-alive\n\n" + sse(created, chatDelta("")), Usage{}},
	} {
		t.Run(name, func(t *testing.T) {
			got := readEveryWay(t, c.headers, c.body)
			if content := c.want.Output > 0 && name != "only a start"; got.Usage != c.want || got.failed || got.content != content {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
		})
	}
	if got := readAnswer(Headers{{"content-encoding", "br"}}, make([]byte, 300)); got.Output != 100 || got.HasOutput {
		t.Errorf("an unreadable coding gave %+v", got)
	}
}

func TestEmbeddingsAreContentButNotOutput(t *testing.T) {
	for _, body := range []string{`{"data":[{"embedding":"AAAA`, `{"data":[{"embedding":[0.5,`, `{"embeddings":[{"values":[0.5]}]}`} {
		if got := readEveryWay(t, jsonHeaders, body); !got.content || got.Usage != (Usage{}) {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestErrorsAfterA200(t *testing.T) {
	const reason = `{"type":"tokens","code":"rate_limit_exceeded","message":"Slow down."}`
	slow := [3]string{"rate_limit_exceeded", "tokens", "Slow down."}
	for name, c := range map[string]struct {
		headers Headers
		body    string
		want    [3]string // code, type, message
		content bool
	}{
		"responses":     {eventHeaders, sse(created, `error {"type":"error","error":`+reason+`}`, `response.failed {"response":{"error":{"code":"other"}}}`), slow, false},
		"reason later":  {eventHeaders, sse(`response.failed {"type":"response.failed","response":{"error":null}}`, `error {"error":`+reason+`}`), slow, false},
		"only failed":   {eventHeaders, sse(created, `response.failed {"response":{"output":[{"content":[{"text":"SECRET"}]}],"error":`+reason+`}}`), slow, false},
		"no wrapper":    {eventHeaders, sse(`{"type":"error","code":null,"message":"Slow \"down\"."}`), [3]string{"", "", `Slow "down".`}, false},
		"after content": {eventHeaders, sse(chatDelta("a"), chatDelta("b"), chatDelta("SECRET"), `{"error":`+reason+`}`), slow, true},
		"content after": {eventHeaders, sse(`{"error":`+reason+`}`, chatDelta("a")), slow, false},
		"anthropic":     {eventHeaders, sse(messageStart, `error {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`), [3]string{"", "overloaded_error", "Overloaded"}, false},
		"gemini, bare":  {eventHeaders, sse(geminiChunk("a", "", 1)) + `{"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}}`, [3]string{"503", "UNAVAILABLE", "Busy"}, true},
		"gemini array":  {jsonHeaders, `[{"error":{"code":429,"status":"RESOURCE_EXHAUSTED"}}`, [3]string{"429", "RESOURCE_EXHAUSTED", ""}, false},
		"interactions":  {eventHeaders, sse(`{"event_type":"error","error":{"code":"quota_exceeded"}}`), [3]string{"quota_exceeded", "", ""}, false},
		"alibaba":       {eventHeaders, "id:1\nevent:error\n:HTTP_STATUS/429\n" + sse(`{"code":"Throttling","message":"Too fast","request_id":"1"}`), [3]string{"Throttling", "", "Too fast"}, false},
		"plain text":    {eventHeaders, "event: error\ndata: Too fast\n\n", [3]string{"", "", "Too fast"}, false},
		"a string":      {eventHeaders, sse(`{"error":"Too fast"}`), [3]string{"", "", "Too fast"}, false},
		"minimax":       {jsonHeaders, `{"choices":null,"base_resp":{"status_code":1002,"status_msg":"rate limit"}}`, [3]string{"1002", "", "rate limit"}, false},
		"in a choice":   {jsonHeaders, `{"choices":[{"message":{"content":"SECRET"},"error":` + reason + `}]}`, slow, true},
		"bedrock": {awsHeaders, eventFrame("messageStart", `{"role":"assistant"}`) + frame(`{"message":"Too many"}`, ":exception-type", "throttlingException", ":message-type", "exception"),
			[3]string{"", "throttlingException", "Too many"}, false},
		"bedrock error": {awsHeaders, frame("", ":message-type", "error", ":error-code", "InternalFailure", ":error-message", "Oh"), [3]string{"", "InternalFailure", "Oh"}, false},
		"in a chunk":    {awsHeaders, chunkFrame(`{"error":` + reason + `}`), slow, false},
	} {
		t.Run(name, func(t *testing.T) {
			got := readEveryWay(t, c.headers, c.body)
			if f := got.failure; [3]string{f.Code, f.Type, f.Message} != c.want || got.content != c.content || strings.Contains(f.Document, "SECRET") {
				t.Errorf("got %+v", got)
			}
		})
	}
	for _, members := range []string{`"error":null`, `"error":{}`, `"error":""`, `"error":false`, `"error":{"code":0,"message":""}`,
		`"code":200,"message":"done"`, `"code":"","message":""`, `"message":"hello"`, `"base_resp":{"status_code":0,"status_msg":"fine"}`} {
		if got := readEveryWay(t, jsonHeaders, "{"+members+"}"); got.failed {
			t.Errorf("%s: got %+v", members, got.failure)
		}
	}
}

func TestCompressedStreamIsReadAsItComes(t *testing.T) {
	var sent bytes.Buffer
	w := gzip.NewWriter(&sent)
	var r AnswerReader
	r.Reset(encoded("gzip", eventHeaders))
	defer r.Finish()
	send := func(event string, flush func() error) {
		_, _ = w.Write([]byte(sse(event)))
		_ = flush()
		r.Write(sent.Next(sent.Len()))
	}
	send(created, w.Flush)
	if r.HasContent() {
		t.Error("content before any came")
	}
	send(chatDelta("a"), w.Flush)
	if !r.HasContent() {
		t.Error("content was held back")
	}
	send(`{"error":{"message":"Try again in 2s"}}`, w.Close)
	if r.Failure() == nil || r.Failure().MessageWait.Seconds() != 2 {
		t.Errorf("got %+v before Finish", r.Failure())
	}
}

func TestLargeAnswersAllocateNothing(t *testing.T) {
	const size = 50 << 20
	for name, c := range map[string][3]string{
		"embeddings": {`{"data":[`, `{"embedding":[` + strings.Repeat("-0.0069292834,", 1000) + `0]},`, `{}],` + chatUsage + `}`},
		"one event":  {`data: {"choices":[{"delta":{"content":"`, strings.Repeat(`say \"hi\"\n`, 1000), `"},"finish_reason":"stop"}],` + chatUsage + "}\n\n"},
	} {
		start, middle, end := []byte(c[0]), []byte(c[1]), []byte(c[2])
		r := new(AnswerReader)
		var got Usage
		allocations := testing.AllocsPerRun(1, func() {
			r.Reset(nil)
			r.Write(start)
			for range size / len(middle) {
				r.Write(middle)
			}
			r.Write(end)
			got = r.Finish()
		})
		// The pool of shapes may have been emptied by a collection.
		if want := (Usage{Input: 10, Output: 7, HasInput: true, HasOutput: true}); got != want || allocations > 3 {
			t.Errorf("%s: got %+v with %v allocations", name, got, allocations)
		}
	}
}

func TestAnswerBombStopsEarly(t *testing.T) {
	member := compress("gzip", bytes.Repeat([]byte("a"), 1<<20))
	var r AnswerReader
	r.Reset(encoded("gzip", nil))
	r.Write(bytes.Repeat(member, 2000))
	if got := r.Finish(); got.Output == 0 || r.json.text.bytes > answerAllowance.bytes*11/10 {
		t.Errorf("got %+v after %d bytes", got, r.json.text.bytes)
	}
}
