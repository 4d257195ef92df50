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

	"github.com/llmlimit/llmlimit/e2e/traffic"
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
	defer func() { _ = conn.CloseNow() }()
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
	response := traffic.Response{ID: fmt.Sprint("resp_", number), Lane: lane, EndType: endType, Input: inputTokens, Output: outputTokens}
	return response.Events(`"type":"response.output_item.done","item":` + item)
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
	messages := []string{traffic.GRPCMessage(traffic.Field(3, traffic.Count(1, inputTokens), traffic.Count(2, outputTokens), traffic.Count(3, totalTokens)))}
	if r.URL.Path == traffic.XAIUnary || r.URL.Path == traffic.XAIStream {
		messages = traffic.XAIAnswer(r.URL.Path, inputTokens, outputTokens, "Hi", "Hi")
	}
	for _, message := range messages {
		_, _ = io.WriteString(w, message)
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set(http.TrailerPrefix+"grpc-status", "0")
}
