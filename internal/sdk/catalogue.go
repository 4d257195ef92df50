// Package sdk names the clients that cases, workloads and `llmlimit explain` can play,
// and gives their request headers.
//
// It says nothing of how they retry. The filter has that in rego/sdks.rego and the
// simulator in its own models, so that each is a check on the other.
package sdk

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/provider"
)

// SDK is one version of a client.
type SDK struct {
	Name    string
	Version Version
	// Provider is the simulated provider that it is made for, or "".
	Provider provider.Dialect
	// In agent, {V} stands for the version.
	agent    string
	counting counting
}

// counting is how a client numbers its tries.
type counting uint8

const (
	countsNothing counting = iota
	countsAsStainless
	countsAsAWS
	countsAsGRPC
	// wrapsStainless retries around a Stainless SDK, whose count therefore stays 0.
	wrapsStainless
)

// catalogue has a row for each client in rego/sdks.rego, with a recent version. A provider's first row is its default.
var catalogue = []SDK{
	{"openai-python", Version{3, 77, 0}, provider.OpenAI, "OpenAI/Python {V}", countsAsStainless},
	{"openai-node", Version{7, 83, 0}, provider.OpenAI, "OpenAI/JS {V}", countsAsStainless},
	{"openai-go", Version{3, 111, 0}, provider.OpenAI, "OpenAI/Go {V}", countsAsStainless},
	{"openai-java", Version{4, 52, 0}, provider.OpenAI, "OpenAIClientImpl/Java {V}", countsAsStainless},
	{"openai-ruby", Version{0, 80, 0}, provider.OpenAI, "OpenAI::Client/Ruby {V}", countsAsStainless},
	{"openai-dotnet", Version{2, 13, 0}, provider.OpenAI, "OpenAI/{V} (.NET 9.0; Linux)", countsNothing},
	{"anthropic-python", Version{2, 25, 0}, provider.Anthropic, "Anthropic/Python {V}", countsAsStainless},
	{"anthropic-node", Version{1, 25, 0}, provider.Anthropic, "Anthropic/JS {V}", countsAsStainless},
	{"anthropic-go", Version{2, 27, 0}, provider.Anthropic, "Anthropic/Go {V}", countsAsStainless},
	{"anthropic-java", Version{2, 57, 0}, provider.Anthropic, "AnthropicClientImpl/Java {V}", countsAsStainless},
	{"groq-python", Version{1, 7, 0}, provider.Groq, "Groq/Python {V}", countsAsStainless},
	{"groq-node", Version{1, 6, 0}, provider.Groq, "Groq/JS {V}", countsAsStainless},
	{"google-genai", Version{3, 12, 0}, provider.Gemini, "google-genai-sdk/{V} gl-python/3.13.1", countsNothing},
	{"mistralai", Version{3, 14, 0}, provider.Mistral, "mistral-client-python/{V}", countsNothing}, // mistral-python, by the name of its package
	{"mistral-node", Version{2, 7, 0}, provider.Mistral, "mistral-client-typescript/{V}", countsNothing},
	{"mistral-python", Version{3, 14, 0}, provider.Mistral, "mistral-client-python/{V}", countsNothing},
	{"xai", Version{1, 21, 0}, "", "XaiSdk/{V}", countsAsGRPC},
	{"dashscope", Version{1, 26, 2}, "", "dashscope/{V}; python/3.13.1", countsNothing},
	{"boto3", Version{1, 45, 11}, provider.Bedrock, "Boto3/{V} md/Botocore#{V} ua/2.1 cfg/retry-mode#standard", countsAsAWS},
	{"aws-node", Version{3, 1199, 0}, provider.Bedrock, "aws-sdk-js/{V} ua/2.1", countsAsAWS},
	{"aws-go", Version{1, 49, 0}, provider.Bedrock, "aws-sdk-go-v2/{V} ua/2.1", countsAsAWS},
	{"azure-node", Version{1, 25, 1}, "", "core-rest-pipeline/{V} Node/26.0.0", countsNothing},
	{"azure-go", Version{0, 9, 0}, "", "azsdk-go-azopenai/v{V}", countsNothing},
	{"azure-python", Version{1, 0, 0}, "", "azsdk-python-ai-inference/{V}", countsNothing},
	{"claude-code", Version{2, 1, 358}, provider.Anthropic, "claude-cli/{V} (external, sdk-cli)", wrapsStainless},
	{"codex", Version{0, 177, 4}, provider.OpenAI, "codex_exec/{V}", countsNothing},
	{"langchain-js", Version{1, 0, 0}, "", "langchainjs-openai/{V} (node/v26.0.0; linux; x64)", wrapsStainless},
	{"vercel-ai", Version{7, 1, 5}, "", "ai/{V} ai-sdk-provider-utils/5.0.91 node.js/26", countsNothing},
	{"openai-agents", Version{0, 30, 0}, provider.OpenAI, "Agents/Python {V}", countsAsStainless},
	{"together-python", Version{3, 7, 0}, "", "Together/Python {V}", countsAsStainless},
	{"fireworks-python", Version{1, 2, 49}, "", "Fireworks/Python {V}", countsAsStainless},
	{"cerebras-python", Version{2, 0, 0}, "", "Cerebras/Python {V}", countsAsStainless},
	{"cohere-python", Version{7, 4, 0}, "", "cohere/{V}", countsNothing},
	{"ollama-python", Version{0, 6, 5}, "", "ollama-python/{V} (x86_64 linux) Python/3.13.1", countsNothing},
	{"openrouter-python", Version{1, 3, 277}, "", "speakeasy-sdk/python {V} 2.950.13 1.0.0 openrouter", countsNothing},
	{"litellm", Version{1, 90, 0}, "", "litellm/{V}", countsNothing},
	{"curl", Version{8, 14, 1}, "", "curl/{V}", countsNothing},
}

// Names lists the catalogue in alphabetical order.
func Names() (names []string) {
	for _, s := range catalogue {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

// For returns the name of a provider's default SDK. One with none of its own is called with OpenAI's.
func For(d provider.Dialect) string {
	i := slices.IndexFunc(catalogue, func(s SDK) bool { return s.Provider == d && d != "" })
	return catalogue[max(i, 0)].Name
}

// Find reads a name, and perhaps a version after a space, "/" or "@".
// Its error completes a sentence that starts with the text.
func Find(text string) (s SDK, err error) {
	written, version, _ := strings.Cut(strings.NewReplacer("/", " ", "@", " ").Replace(strings.TrimSpace(text)), " ")
	name, ok := document.FindName(written, Names())
	if !ok {
		return s, errors.New("is not a known SDK" + document.Suggest(written, Names()))
	}
	s = catalogue[slices.IndexFunc(catalogue, func(s SDK) bool { return s.Name == name })]
	if version != "" {
		s.Version, err = ParseVersion(strings.TrimSpace(version))
	}
	return s, err
}

// Version is a major, a minor and a patch number.
type Version [3]int

// ParseVersion reads 2.52 or v2.52.0. Its error is like that of Find.
func ParseVersion(text string) (v Version, err error) {
	for i, part := range strings.SplitN(strings.TrimPrefix(text, "v"), ".", len(v)) {
		v[i], err = strconv.Atoi(part)
		if err != nil || v[i] < 0 {
			return v, errors.New("is not a version such as 2.52.0")
		}
	}
	return v, nil
}

// Before reports whether v is the older.
func (v Version) Before(other Version) bool { return slices.Compare(v[:], other[:]) < 0 }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }
