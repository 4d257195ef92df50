package cases

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
)

// counting is how a client numbers its tries.
type counting uint8

const (
	countsNothing counting = iota
	countsAsStainless
	countsAsAWS
)

// sdk is what a client says of itself. In agent, V in braces stands for the version.
type sdk struct {
	agent, version string
	counting       counting
}

// sdks has a row for each client in rego/sdks.rego, with a recent version.
var sdks = map[string]sdk{
	"openai-python":     {"OpenAI/Python {V}", "3.77.0", countsAsStainless},
	"openai-node":       {"OpenAI/JS {V}", "7.83.0", countsAsStainless},
	"openai-go":         {"OpenAI/Go {V}", "3.111.0", countsAsStainless},
	"openai-java":       {"OpenAIClientImpl/Java {V}", "4.52.0", countsAsStainless},
	"openai-ruby":       {"OpenAI::Client/Ruby {V}", "0.80.0", countsAsStainless},
	"openai-dotnet":     {"OpenAI/{V} (.NET 9.0; Linux)", "2.13.0", countsNothing},
	"anthropic-python":  {"Anthropic/Python {V}", "2.25.0", countsAsStainless},
	"anthropic-node":    {"Anthropic/JS {V}", "1.25.0", countsAsStainless},
	"anthropic-go":      {"Anthropic/Go {V}", "2.27.0", countsAsStainless},
	"anthropic-java":    {"AnthropicClientImpl/Java {V}", "2.57.0", countsAsStainless},
	"groq-python":       {"Groq/Python {V}", "1.7.0", countsAsStainless},
	"groq-node":         {"Groq/JS {V}", "1.6.0", countsAsStainless},
	"google-genai":      {"google-genai-sdk/{V} gl-python/3.13.1", "3.12.0", countsNothing},
	"mistral-node":      {"mistral-client-typescript/{V}", "2.7.0", countsNothing},
	"mistral-python":    {"mistral-client-python/{V}", "3.14.0", countsNothing},
	"xai":               {"XaiSdk/{V}", "1.19.0", countsNothing},
	"dashscope":         {"dashscope/{V}; python/3.13.1", "1.26.2", countsNothing},
	"boto3":             {"Boto3/{V} md/Botocore#{V} ua/2.1 cfg/retry-mode#standard", "1.45.11", countsAsAWS},
	"aws-node":          {"aws-sdk-js/{V} ua/2.1", "3.1199.0", countsAsAWS},
	"aws-go":            {"aws-sdk-go-v2/{V} ua/2.1", "1.49.0", countsAsAWS},
	"azure-node":        {"core-rest-pipeline/{V} Node/26.0.0", "1.25.1", countsNothing},
	"azure-go":          {"azsdk-go-azopenai/v{V}", "0.9.0", countsNothing},
	"azure-python":      {"azsdk-python-ai-inference/{V}", "1.0.0", countsNothing},
	"claude-code":       {"claude-cli/{V} (external, cli)", "2.1.358", countsNothing},
	"codex":             {"codex_exec/{V}", "0.177.4", countsNothing},
	"langchain-js":      {"langchainjs-openai/{V}", "1.0.0", countsNothing},
	"vercel-ai":         {"ai/{V}", "7.1.5", countsNothing},
	"openai-agents":     {"Agents/Python {V}", "0.30.0", countsAsStainless},
	"together-python":   {"Together/Python {V}", "3.7.0", countsAsStainless},
	"fireworks-python":  {"Fireworks/Python {V}", "1.2.49", countsAsStainless},
	"cerebras-python":   {"Cerebras/Python {V}", "2.0.0", countsAsStainless},
	"cohere-python":     {"cohere/{V}", "7.4.0", countsNothing},
	"ollama-python":     {"ollama-python/{V} (x86_64 linux) Python/3.13.1", "0.6.5", countsNothing},
	"openrouter-python": {"speakeasy-sdk/python {V} 2.950.13 1.0.0 openrouter", "1.3.277", countsNothing},
	"litellm":           {"litellm/{V}", "1.90.0", countsNothing},
}

// findSDK reads a name, and perhaps a version after a space, "/" or "@".
func findSDK(text string) (sdk, error) {
	name, version, _ := strings.Cut(strings.NewReplacer("/", " ", "@", " ").Replace(strings.TrimSpace(text)), " ")
	names := slices.Sorted(maps.Keys(sdks))
	known, ok := document.FindName(name, names)
	if !ok {
		return sdk{}, fmt.Errorf("unknown SDK %s%s", document.Quote(name), document.Suggest(name, names))
	}
	found := sdks[known]
	version = strings.TrimLeft(version, " v")
	if version != "" {
		if known == "dashscope" && version[0] >= '2' {
			found.agent = "dashscope-sdk-python/{V}"
		}
		found.version = version
		if version[0] == '.' || strings.Trim(version, "0123456789.") != "" {
			return sdk{}, fmt.Errorf("%s is not a version such as %s", document.Quote(version), sdks[known].version)
		}
	}
	return found, nil
}

func (s sdk) headers(attempt int) host.Headers {
	if s.agent == "" {
		return nil
	}
	h := host.Headers{{"user-agent", strings.ReplaceAll(s.agent, "{V}", s.version)}}
	switch s.counting {
	case countsAsStainless:
		h = append(h, [2]string{"x-stainless-retry-count", strconv.Itoa(attempt)})
	case countsAsAWS:
		h = append(h, [2]string{"amz-sdk-request", "attempt=" + strconv.Itoa(attempt+1)})
	}
	return h
}
