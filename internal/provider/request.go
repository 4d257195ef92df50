package provider

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"
)

// call is a spending request, as the provider understands it.
type call struct {
	at                  time.Time
	dialect             Dialect
	format              *format
	key, account, model string
	stream, streamUsage bool
	refusesInStream     bool
	hideWait            bool
	seed                uint64
	body                []byte
	shape               Shape
	burndown            float64
	// prompt includes cached. maxTokens is 0 if absent.
	prompt, cached, maxTokens, output int64
}

// requestBody holds the members that matter, in every format.
type requestBody struct {
	Model         string
	Stream        bool
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	MaxTokens           int64 `json:"max_tokens"`
	MaxCompletionTokens int64 `json:"max_completion_tokens"`
	MaxOutputTokens     int64 `json:"max_output_tokens"`
	GenerationConfig    struct{ MaxOutputTokens int64 }
	InferenceConfig     struct{ MaxTokens int64 }

	System, Messages, Contents, Input, Tools any
}

// readCall returns the call, or the response to a request that spends nothing.
func readCall(r Request, shape *Shape) (*call, *Response) {
	target, err := url.ParseRequestURI(r.Path)
	if err != nil {
		return nil, plainError(http.StatusBadRequest, "The path is not valid.")
	}
	if r.Method == http.MethodGet && strings.HasSuffix(target.Path, "/models") {
		list := whole(http.StatusOK, http.Header{}, object{"object": "list", "data": []object{{"id": "simulated", "object": "model"}}})
		return nil, &list
	}
	c := route(target.Path)
	if c == nil || r.Method != http.MethodPost {
		return nil, plainError(http.StatusNotFound, "The simulated provider has no such endpoint.")
	}
	var body requestBody
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return nil, plainError(http.StatusBadRequest, "The body is not a valid JSON request.")
	}
	c.model = cmp.Or(c.model, body.Model)
	if c.model == "" {
		return nil, plainError(http.StatusBadRequest, "You must provide a model parameter.")
	}
	c.key = apiKey(r.Header, target)
	c.stream = c.format.events != nil && (c.stream || body.Stream)
	c.streamUsage = body.StreamOptions.IncludeUsage
	c.shape = *shape
	c.prompt = countTokens([]any{body.System, body.Messages, body.Contents, body.Input, body.Tools}) + shape.ExtraPrompt
	c.cached = int64(float64(c.prompt) * shape.Cached)
	c.maxTokens = max(0, body.MaxTokens, body.MaxCompletionTokens, body.MaxOutputTokens, body.GenerationConfig.MaxOutputTokens, body.InferenceConfig.MaxTokens)
	if c.format != embeddingsFormat {
		c.output = cmp.Or(shape.OutputTokens, 16)
		c.output = min(c.output, cmp.Or(c.maxTokens, c.output))
	}
	return c, nil
}

// route returns what the path says of a call, or nil for an unknown endpoint.
func route(path string) *call {
	between := func(before, after string) string {
		_, rest, _ := strings.Cut(path, before)
		return rest[:max(0, strings.LastIndex(rest, after))]
	}
	ends := func(suffix string) bool { return strings.HasSuffix(path, suffix) }
	c := &call{dialect: OpenAI}
	switch {
	case ends("/messages"):
		return &call{dialect: Anthropic, format: messagesFormat}
	case ends(":generateContent"), ends(":streamGenerateContent"):
		return &call{dialect: Gemini, format: geminiFormat, model: between("/models/", ":"), stream: ends(":streamGenerateContent")}
	case ends("/converse"), ends("/converse-stream"):
		return &call{dialect: Bedrock, format: converseFormat, model: between("/model/", "/"), stream: ends("-stream")}
	case ends("/chat/completions"):
		c.format = chatFormat
	case ends("/responses"):
		c.format = responsesFormat
	case ends("/embeddings"):
		c.format = embeddingsFormat
	default:
		return nil
	}
	if deployment, ok := strings.CutPrefix(path, "/openai/deployments/"); ok {
		c.dialect = Azure
		c.model, _, _ = strings.Cut(deployment, "/")
	} else if path == "/openai/v1/chat/completions" {
		c.dialect = Groq
	}
	return c
}

func apiKey(h http.Header, target *url.URL) string {
	authorization := h.Get("Authorization")
	if _, scope, signed := strings.Cut(authorization, "Credential="); signed {
		id, _, _ := strings.Cut(scope, "/")
		return id
	}
	return cmp.Or(strings.TrimPrefix(authorization, "Bearer "), h.Get("X-Api-Key"), h.Get("Api-Key"), h.Get("X-Goog-Api-Key"), target.Query().Get("key"))
}

// countTokens is a stand-in for a tokenizer, and differs from the filter's estimate
// as a real one does. An ASCII word is a token for each 7 bytes or part of them, any
// other character is one, and each object adds 2 for its framing.
func countTokens(value any) (n int64) {
	switch v := value.(type) {
	case string:
		for word := range strings.FieldsSeq(v) {
			var ascii int64
			for _, r := range word {
				if r < utf8.RuneSelf {
					ascii++
				} else {
					n++
				}
			}
			n += (ascii + 6) / 7
		}
	case []any:
		for _, element := range v {
			n += countTokens(element)
		}
	case map[string]any:
		n = 2
		for _, member := range v {
			n += countTokens(member)
		}
	}
	return n
}

// Prompt returns English text that the provider counts as n tokens. A message adds 3 more.
func Prompt(n int) string {
	words := strings.Fields("we ask the model to read this note and say in a few plain words what it is for")
	var text strings.Builder
	for i := range n {
		text.WriteString(words[i%len(words)] + " ")
	}
	return text.String()
}
