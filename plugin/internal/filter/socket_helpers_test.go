package filter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const (
	responsesSocket = "https://api.openai.com/v1/responses"
	realtimeSocket  = "https://api.openai.com/v1/realtime?model=voice"
	liveSocket      = "https://generativelanguage.googleapis.com/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"

	codexAgent = "codex_exec/0.177.4 (Debian 12.0.0; x86_64)"
	moment     = 10 * time.Millisecond
)

var audioAppend = `{"type":"input_audio_buffer.append","audio":"` + strings.Repeat("AAAA", 500) + `"}`

// dial returns a socket whose handshake has been answered.
func dial(h *host.Host, url string, headers ...string) *host.Socket {
	s := h.Dial(host.Request{URL: url, Headers: pairs(append(headers, "authorization", "Bearer k")...)}, nil)
	h.Advance(moment)
	return s
}

func create(model, lane string) string {
	return fmt.Sprintf(`{"input":"Hello","type":"response.create","stream_id":%q,"model":%q}`, lane, model)
}

func created(id, lane string) string {
	return fmt.Sprintf(`{"type":"response.created","stream_id":%q,"response":{"id":%q,"usage":null}}`, lane, id)
}

func delta(lane string) string {
	return fmt.Sprintf(`{"type":"response.output_text.delta","delta":"one two three four","stream_id":%q}`, lane)
}

// completed serves Realtime too, but for its type.
func completed(id, lane string, input, output int) string {
	return fmt.Sprintf(`{"type":"response.completed","stream_id":%q,"response":{"id":%q,"error":null,"output":[{"usage":{"input_tokens":7}}],`+
		`"usage":{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d}}}`, lane, id, input, output, input+output)
}

func liveEnd(input, output int) string {
	return fmt.Sprintf(`{"serverContent":{"turnComplete":true},"usageMetadata":{"promptTokenCount":%d,"responseTokenCount":%d,"totalTokenCount":%d}}`, input, output, input+output)
}

const (
	liveSetup  = `{"setup":{"model":"models/gemini-live"}}`
	liveTurn   = `{"client_content":{"turns":[{"parts":[{"text":"Hello"}]}],"turnComplete":true}}`
	liveOutput = `{"serverContent":{"modelTurn":{"parts":[{"text":"Hi"}]}}}`
)

// answerEach has the server answer every turn at once, with so many tokens.
func answerEach(s *host.Socket, input, output int) {
	responses := 0
	s.Server.OnMessage = func(text string) {
		responses++
		id, lane := fmt.Sprint("resp_", responses), gjson.Get(text, "stream_id").Str
		switch {
		case strings.Contains(text, "turnComplete"):
			s.Server.Send(liveOutput)
			s.Server.Send(liveEnd(input, output))
		case strings.Contains(text, "response.create"):
			for _, event := range []string{created(id, lane), delta(lane), completed(id, lane, input, output)} {
				s.Server.Send(event)
			}
		}
	}
}

// say sends messages from one end, and lets them have their effect.
func say(h *host.Host, from *host.SocketEnd, messages ...string) {
	for _, text := range messages {
		from.Send(text)
	}
	h.Advance(moment)
}

func frames(masked bool, messages ...string) (all []byte) {
	for _, text := range messages {
		all = wire.AppendFrame(all, wire.OpText, []byte(text), masked)
	}
	return all
}

// lastSeen returns a member of the last message that has reached an end.
func lastSeen(e *host.SocketEnd, path string) string {
	if len(e.Messages) == 0 {
		return "no message"
	}
	return gjson.Get(e.Messages[len(e.Messages)-1], path).String()
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// tokensOf leaves out the call with which inEachInstall warms up.
func tokensOf(h *host.Host, model string) int {
	return int(h.Metric("llmlimit_tokens_total", "model="+model))
}

func callsOf(h *host.Host, model, outcome string) int {
	return int(h.Metric("llmlimit_calls_total", "model="+model, "outcome="+outcome))
}
