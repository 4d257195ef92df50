package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/llmlimit/llmlimit/internal/provider"
)

// answer is prepared, since the upstream shares the machine with what is measured.
type answer struct {
	header http.Header
	chunks []provider.Chunk
	// tokens is the usage that it states.
	tokens int
	// limited answers carry OpenAI's limit headers, with figures that change.
	limited bool
}

const (
	promptTokens = 250
	envelope     = `"id":"chatcmpl-bench","created":1798761600,"model":"gpt-4o"`
)

func usage(output int) string {
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, promptTokens, output, promptTokens+output)
}

func plainAnswer() answer {
	body := `{` + envelope + `,"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"` +
		strings.Repeat("word ", events) + `"},"finish_reason":"stop"}],` + usage(events) + `}`
	return answer{header: http.Header{"Content-Type": {"application/json"}}, chunks: []provider.Chunk{{Data: []byte(body)}}}
}

func chatAnswer() answer {
	a := plainAnswer()
	a.tokens, a.limited = promptTokens+events, true
	return a
}

// chatStream has one output token in each event.
func chatStream(count int, gap time.Duration) answer {
	const start = `data: {` + envelope + `,"object":"chat.completion.chunk","choices":[`
	text := provider.Chunk{Delay: gap, Data: []byte(start + `{"index":0,"delta":{"content":"word "},"finish_reason":null}],"usage":null}` + "\n\n")}
	last := provider.Chunk{Data: []byte(start + `],` + usage(count) + "}\n\ndata: [DONE]\n\n")}
	return answer{
		header: http.Header{"Content-Type": {"text/event-stream"}}, chunks: append(slices.Repeat([]provider.Chunk{text}, count), last),
		tokens: promptTokens + count, limited: true,
	}
}

func (a answer) body() (body []byte) {
	for _, chunk := range a.chunks {
		body = append(body, chunk.Data...)
	}
	return body
}

// atOnce makes one write of a stream that has no pauses. With a write for each event, a proxy reads more of them
// together the slower it is, and so its CPU varies with the scheduler by more than a filter adds.
func (a answer) atOnce() answer {
	if !slices.ContainsFunc(a.chunks, func(c provider.Chunk) bool { return c.Delay > 0 }) {
		a.chunks = []provider.Chunk{{Data: a.body()}}
	}
	return a
}

// wholeCall is the unit of upstream.served, so that a stream cut off at the end of a run counts in part.
const wholeCall = 1_000_000

type upstream struct{ calls, served atomic.Int64 }

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	n, h, name := u.calls.Add(1), w.Header(), r.Header.Get("x-call")
	c := &calls[slices.IndexFunc(calls, func(c call) bool { return c.name == name })]
	if c.refusedBy == "upstream" {
		u.served.Add(wholeCall)
		refuse(w, n)
		return
	}
	maps.Copy(h, c.answer.header)
	if c.answer.limited {
		const limit = 2_000_000_000
		for _, meter := range []string{"requests", "tokens"} {
			h.Set("x-ratelimit-limit-"+meter, strconv.Itoa(limit))
			h.Set("x-ratelimit-remaining-"+meter, strconv.FormatInt(limit-1-n%5000, 10))
			h.Set("x-ratelimit-reset-"+meter, "1ms")
		}
	}
	flusher, count := http.NewResponseController(w), int64(len(c.answer.chunks))
	for _, chunk := range c.answer.chunks {
		time.Sleep(chunk.Delay)
		u.served.Add((wholeCall + count - 1) / count)
		if _, err := w.Write(chunk.Data); err != nil || count > 1 && flusher.Flush() != nil {
			return
		}
	}
}

// refuse writes OpenAI's throttle, with figures that do not repeat for millions of calls.
func refuse(w http.ResponseWriter, n int64) {
	const limit = 30000
	left, requested := n%1999, 2000+n%2003
	wait := time.Duration(requested-left) * time.Minute / limit
	h := w.Header()
	h.Set("content-type", "application/json")
	h.Set("retry-after", strconv.Itoa(int(wait.Seconds())+1))
	h.Set("retry-after-ms", strconv.FormatInt(wait.Milliseconds(), 10))
	h.Set("x-ratelimit-limit-tokens", strconv.Itoa(limit))
	h.Set("x-ratelimit-remaining-tokens", strconv.FormatInt(left, 10))
	h.Set("x-ratelimit-reset-tokens", (time.Duration(limit-left) * time.Minute / limit).String())
	w.WriteHeader(http.StatusTooManyRequests)
	fmt.Fprintf(w, `{"error":{"message":"Rate limit reached for gpt-4o in organization org-bench on tokens per min (TPM): `+
		`Limit %d, Used %d, Requested %d. Please try again in %v.","type":"tokens","param":null,"code":"rate_limit_exceeded"}}`,
		limit, limit-left, requested, wait)
}
