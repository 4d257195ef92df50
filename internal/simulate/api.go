package simulate

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/llmlimit/llmlimit/internal/provider"
)

// api is how a provider is called. Its host is only a header: nothing leaves the process.
type api struct {
	host string
	// basePath follows the host in a pool's url.
	basePath string
	// model is the default.
	model string
	// path and streamPath may hold {model}. streamPath is path if empty.
	path, streamPath string
	// credential holds {key}.
	credentialHeader, credential string
	body                         func(prompt, model string, maxTokens int64, stream bool) []byte
}

var apis = map[provider.Dialect]api{
	provider.OpenAI: {
		host: "api.openai.com", basePath: "/v1", model: "gpt-4o", path: "/v1/chat/completions",
		credentialHeader: "authorization", credential: "Bearer {key}", body: chatBody,
	},
	provider.Azure: {
		host: "example.openai.azure.com", model: "gpt-4o",
		path:             "/openai/deployments/{model}/chat/completions?api-version=2024-10-21",
		credentialHeader: "api-key", credential: "{key}", body: chatBody,
	},
	provider.Anthropic: {
		host: "api.anthropic.com", model: "claude-sonnet-4-5", path: "/v1/messages",
		credentialHeader: "x-api-key", credential: "{key}", body: chatBody,
	},
	provider.Groq: {
		host: "api.groq.com", basePath: "/openai/v1", model: "llama-3.3-70b-versatile", path: "/openai/v1/chat/completions",
		credentialHeader: "authorization", credential: "Bearer {key}", body: chatBody,
	},
	provider.Mistral: {
		host: "api.mistral.ai", basePath: "/v1", model: "mistral-large-latest", path: "/v1/chat/completions",
		credentialHeader: "authorization", credential: "Bearer {key}", body: chatBody,
	},
	provider.Gemini: {
		host: "generativelanguage.googleapis.com", model: "gemini-2.5-flash",
		path: "/v1beta/models/{model}:generateContent", streamPath: "/v1beta/models/{model}:streamGenerateContent?alt=sse",
		credentialHeader: "x-goog-api-key", credential: "{key}", body: geminiBody,
	},
	provider.Bedrock: {
		host: "bedrock-runtime.us-east-1.amazonaws.com", model: "amazon.nova-pro-v1",
		path: "/model/{model}/converse", streamPath: "/model/{model}/converse-stream",
		credentialHeader: "authorization", body: converseBody,
		credential: "AWS4-HMAC-SHA256 Credential={key}/20260101/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature=00",
	},
}

func (a *api) pathFor(model string, stream bool) string {
	path := a.path
	if stream && a.streamPath != "" {
		path = a.streamPath
	}
	return strings.Replace(path, "{model}", url.PathEscape(model), 1)
}

// chatBody puts the model after the messages, as several Python SDKs do.
func chatBody(prompt, model string, maxTokens int64, stream bool) []byte {
	quoted, _ := json.Marshal(model) // a string always encodes
	return fmt.Appendf(nil, `{"max_tokens":%d,"messages":[{"role":"user","content":"%s"}],"model":%s,"stream":%t}`, maxTokens, prompt, quoted, stream)
}

func geminiBody(prompt, _ string, maxTokens int64, _ bool) []byte {
	return fmt.Appendf(nil, `{"contents":[{"role":"user","parts":[{"text":"%s"}]}],"generationConfig":{"maxOutputTokens":%d}}`, prompt, maxTokens)
}

func converseBody(prompt, _ string, maxTokens int64, _ bool) []byte {
	return fmt.Appendf(nil, `{"messages":[{"role":"user","content":[{"text":"%s"}]}],"inferenceConfig":{"maxTokens":%d}}`, prompt, maxTokens)
}
