package sockets

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
)

// Every response of the mock's uses so many tokens.
const inputTokens, outputTokens, totalTokens = 4900, 100, 5000

// mock plays the providers. It takes up an offer of compression, as a real one may.
type mock struct {
	// responses counts those that it has generated, and overHTTP the calls that used no socket.
	responses, overHTTP, handshakes atomic.Int64
	// callsTool makes the first response a call of a tool, so that an agent asks for a second.
	callsTool bool
	// refuse, if set, can give a gRPC status and message in place of an answer.
	refuse func() (status, message string)
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.Header.Get("content-type"), "application/grpc") {
		m.serveGRPC(w, r)
		return
	}
	if r.Header.Get("upgrade") == "" {
		m.overHTTP.Add(1)
		http.NotFound(w, r)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
	if err != nil {
		return
	}
	defer conn.CloseNow()
	m.handshakes.Add(1)
	conn.SetReadLimit(1 << 20)
	send := func(events ...string) {
		for _, event := range events {
			_ = conn.Write(context.Background(), websocket.MessageText, []byte(event)) // the next read fails too
		}
	}
	isRealtime := strings.HasSuffix(r.URL.Path, "/realtime")
	if isRealtime {
		send(`{"type":"session.created","event_id":"e","session":{"type":"realtime"}}`)
	}
	for {
		_, text, err := conn.Read(context.Background())
		if err != nil {
			return
		}
		switch message := gjson.ParseBytes(text); {
		case message.Get("setup").Exists():
			send(`{"setupComplete":{}}`)
		case message.Get("client_content").Exists(), message.Get("clientContent").Exists():
			m.responses.Add(1)
			send(`{"serverContent":{"modelTurn":{"parts":[{"text":"Hi"}]}}}`, fmt.Sprintf(`{"serverContent":{"turnComplete":true},`+
				`"usageMetadata":{"promptTokenCount":%d,"responseTokenCount":%d,"totalTokenCount":%d}}`, inputTokens, outputTokens, totalTokens))
		case isRealtime:
			send(m.respond("", "response.done")...)
		case message.Get("generate").Raw == "false":
			send(`{"type":"response.created","response":{"id":"warm"}}`,
				`{"type":"response.completed","response":{"id":"warm","usage":{"input_tokens":0,"output_tokens":0,"total_tokens":0}}}`)
		case message.Get("type").Str == "response.create":
			send(m.respond(message.Get("stream_id").Str, "response.completed")...)
		}
	}
}

// respond returns the events of one response.
func (m *mock) respond(lane, endType string) []string {
	number := m.responses.Add(1)
	item := `{"type":"message","role":"assistant","id":"msg_1","content":[{"type":"output_text","text":"All done."}]}`
	if m.callsTool && number == 1 {
		item = `{"type":"function_call","call_id":"call_1","name":"no_such_tool","arguments":"{}"}`
	}
	if lane != "" {
		lane = fmt.Sprintf(`"stream_id":%q,`, lane)
	}
	return []string{
		fmt.Sprintf(`{"type":"response.created",%s"response":{"id":"resp_%d"}}`, lane, number),
		fmt.Sprintf(`{"type":"response.output_item.done",%s"item":%s}`, lane, item),
		fmt.Sprintf(`{"type":%q,%s"response":{"id":"resp_%d","status":"completed","usage":{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}}}`,
			endType, lane, number, inputTokens, outputTokens, totalTokens),
	}
}

func field(number protowire.Number, parts ...[]byte) []byte {
	var value []byte
	for _, part := range parts {
		value = append(value, part...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

func count(number protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), n)
}

// The SDKs decode these answers with their own descriptors, which checks the numbers.
func (m *mock) serveGRPC(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	w.Header().Set("content-type", "application/grpc")
	if m.refuse != nil {
		if status, message := m.refuse(); status != "" {
			w.Header().Set("grpc-status", status)
			w.Header().Set("grpc-message", message)
			return
		}
	}
	m.responses.Add(1)
	const assistant = 2
	text := append(field(1, []byte("Hi")), count(2, assistant)...)
	xaiUsage := [][]byte{count(1, outputTokens), count(2, inputTokens), count(3, totalTokens)}
	messages := [][]byte{field(3, count(1, inputTokens), count(2, outputTokens), count(3, totalTokens))}
	switch r.URL.Path {
	case "/xai_api.Chat/GetCompletion":
		messages = [][]byte{append(field(2, field(3, text)), field(9, xaiUsage...)...)}
	case "/xai_api.Chat/GetCompletionChunk":
		messages = [][]byte{field(2, field(1, text)), append(field(2, field(1, text)), field(6, xaiUsage...)...)}
	}
	for _, message := range messages {
		_, _ = w.Write(append([]byte{0, 0, 0, 0, byte(len(message))}, message...))
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set(http.TrailerPrefix+"grpc-status", "0")
}
