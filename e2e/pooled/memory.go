package pooled

import (
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// memory is an account that stores its responses and caches its prompts. No other account knows either.
type memory struct {
	mu        sync.Mutex
	responses map[string]bool
	prompts   map[[sha256.Size]byte]bool
	// hits counts the calls whose previous turn was in the cache.
	served, hits, refused int
}

func newMemory() *memory {
	return &memory{responses: map[string]bool{}, prompts: map[[sha256.Size]byte]bool{}}
}

func (m *memory) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	answer := m.chat
	if strings.HasSuffix(r.URL.Path, "/responses") {
		answer = m.respond
	}
	m.mu.Lock()
	status, object := answer(gjson.ParseBytes(body))
	m.mu.Unlock()
	w.Header().Set("content-type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, rig.JSON(object))
}

const said = "I see."

func (m *memory) respond(request gjson.Result) (int, any) {
	switch previous := request.Get("previous_response_id").Str; {
	case m.responses[previous]:
		m.hits++
	case previous != "":
		m.refused++
		return http.StatusBadRequest, rig.Object{"error": rig.Object{
			"message": "Previous response with id '" + previous + "' not found.", "type": "invalid_request_error", "code": "previous_response_not_found",
		}}
	}
	id := "resp_" + rand.Text()
	m.responses[id] = true
	m.served++
	return http.StatusOK, rig.Object{
		"id": id, "object": "response", "created_at": 1, "status": "completed", "model": Model,
		"output": []rig.Object{{
			"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "status": "completed",
			"content": []rig.Object{{"type": "output_text", "text": said, "annotations": []string{}}},
		}},
		"usage": rig.Object{"input_tokens": openingTokens, "output_tokens": 3, "total_tokens": openingTokens + 3},
	}
}

func (m *memory) chat(request gjson.Result) (int, any) {
	const turn = 2 // an answer, and the next question
	messages := request.Get("messages.#.content").Array()
	if len(messages) > turn && m.prompts[digest(messages[:len(messages)-turn])] {
		m.hits++
	}
	m.prompts[digest(messages)] = true
	m.served++
	return http.StatusOK, rig.Object{
		"id": "chatcmpl-" + rand.Text(), "object": "chat.completion", "created": 1, "model": Model,
		"choices": []rig.Object{{"index": 0, "finish_reason": "stop", "message": rig.Object{"role": "assistant", "content": said}}},
		"usage":   rig.Object{"prompt_tokens": openingTokens, "completion_tokens": 3, "total_tokens": openingTokens + 3},
	}
}

func digest(messages []gjson.Result) [sha256.Size]byte {
	var text []byte
	for _, m := range messages {
		text = append(append(text, m.String()...), 0)
	}
	return sha256.Sum256(text)
}
