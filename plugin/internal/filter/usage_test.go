package filter_test

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/host"
)

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// bedrockEvent is one frame of AWS's binary event stream.
func bedrockEvent(name, payload string) string {
	const stringType, overhead = 7, 16
	var headers []byte
	for _, h := range pairs(":message-type", "event", ":event-type", name) {
		headers = append(append(headers, byte(len(h[0]))), h[0]...)
		headers = append(append(headers, stringType, 0, byte(len(h[1]))), h[1]...)
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(overhead+len(headers)+len(payload)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(headers)))
	frame = binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
	frame = append(append(frame, headers...), payload...)
	return string(binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame)))
}

func bedrockChunk(event string) string {
	return bedrockEvent("chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`)
}

// Every answer has 1,000 tokens of fresh input, 400 of cache reads and 230 of output.
func TestUsageIsExactWhereverAnAnswerIsSplit(t *testing.T) {
	const (
		want = 1230

		document, stream, frames = "application/json", "text/event-stream", "application/vnd.amazon.eventstream"

		gemini  = "https://generativelanguage.googleapis.com/v1beta/models/m:"
		bedrock = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/"

		chatDelta = `{"choices":[{"delta":{"content":"é"}}],"usage":null}`
		chat      = `"usage":{"prompt_tokens":1400,"completion_tokens":230,"prompt_tokens_details":{"cached_tokens":400}}`
		responses = `"usage":{"input_tokens":1400,"output_tokens":230,"input_tokens_details":{"cached_tokens":400}}`
		cache     = `"input_tokens":900,"cache_creation_input_tokens":100,"cache_read_input_tokens":400`
		opening   = `{"type":"message_start","message":{"usage":{` + cache + `,"output_tokens":1}}}`
		closing   = `{"type":"message_delta","usage":{"output_tokens":230}}`
		thinking  = `{"usageMetadata":{"promptTokenCount":1400,"candidatesTokenCount":2}}`
		thought   = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1400,` +
			`"cachedContentTokenCount":400,"candidatesTokenCount":200,"thoughtsTokenCount":30}}`
		converse = `{"usage":{"inputTokens":1000,"cacheReadInputTokens":400,"outputTokens":230,"totalTokens":1630}}`
	)
	h := start(t, host.Config{Plugin: `{"limits":[{"name":"l","tpd":1000000000}]}`})
	for name, shape := range map[string]struct{ url, contentType, body string }{
		"chat":             {chatURL, document, "{" + chat + "}"},
		"chat stream":      {chatURL, stream, events(chatDelta, "{"+chat+"}", "[DONE]")},
		"Groq's stream":    {chatURL, stream, events(chatDelta, `{"x_groq":{`+chat+`},`+chat+"}")},
		"Kimi's stream":    {chatURL, stream, events(chatDelta, `{"choices":[{`+chat+"}]}")},
		"responses":        {responsesURL, document, "{" + responses + "}"},
		"responses stream": {responsesURL, stream, events(`{"type":"response.completed","response":{` + responses + "}}")},
		"messages":         {messagesURL, document, `{"usage":{` + cache + `,"output_tokens":230}}`},
		"messages stream":  {messagesURL, stream, events(opening, closing)},
		"Gemini":           {gemini + "generateContent", document, thought},
		"Gemini's stream":  {gemini + "streamGenerateContent?alt=sse", stream, events(thinking, thought)},
		"Gemini's array":   {gemini + "streamGenerateContent", document, "[" + thinking + ",\r\n" + thought + "]"},
		"Converse":         {bedrock + "converse", document, converse},
		"Converse stream":  {bedrock + "converse-stream", frames, bedrockEvent("messageStop", "{}") + bedrockEvent("metadata", converse)},
		"Invoke stream":    {bedrock + "invoke-with-response-stream", frames, bedrockChunk(opening) + bedrockChunk(closing)},
		"DashScope's stream": {
			"https://dashscope.aliyuncs.com/api/v1/services/aigc/text-generation/generation", stream,
			"id:1\nevent:result\n:HTTP_STATUS/200\ndata:{" + responses + "}\n\n",
		},
	} {
		request := post(shape.url, "k", prompt("m", 1, ""))
		for coding, body := range map[string]string{"identity": shape.body, "gzip": gzipped(shape.body)} {
			answer := host.Response{Headers: pairs("content-type", shape.contentType, "content-encoding", coding), Chunked: true}
			for cut := 1; cut < len(body); cut++ {
				answer.Chunks = []string{body[:cut], body[cut:]}
				before := h.Metric("llmlimit_used_total", "meter=tokens")
				c := h.Do(request, always(answer))
				if got := h.Metric("llmlimit_used_total", "meter=tokens") - before; got != want || c.Body != body {
					t.Errorf("%s, %s, cut at %d: charged %d, want %d; body intact: %t", name, coding, cut, got, want, c.Body == body)
					break
				}
			}
		}
	}
}
