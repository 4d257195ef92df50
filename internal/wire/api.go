package wire

import "strings"

// API is a wire format. A call in one cannot be sent to a server of another.
type API string

// The APIs that a pool can speak. Any call that is of no other counts as OpenAI's.
const (
	APIOpenAI    API = "openai"
	APIAnthropic API = "anthropic"
	APIGoogle    API = "google"
	APIBedrock   API = "bedrock"
)

// googleMethods end the paths of Google's whose endpoints other APIs have too.
var googleMethods = []string{":countTokens", ":computeTokens", ":rawPredict", ":batchGenerateContent", ":asyncBatchEmbedContent"}

// APIOf returns the format of a call.
func APIOf(endpoint Endpoint, h Headers) API {
	path, _, _ := strings.Cut(h.Get(":path"), "?")
	switch envelope := endpoint.Envelope(); {
	case envelope == EnvelopeAWS || strings.HasSuffix(path, "/count-tokens"):
		return APIBedrock
	case envelope == EnvelopeGoogle || containsAny(path, googleMethods...):
		return APIGoogle
	case envelope == EnvelopeAnthropic || strings.Contains(path, "/v1/messages/"):
		return APIAnthropic
	case endpoint == EndpointChat:
	case h.Get("anthropic-version") != "":
		return APIAnthropic
	case strings.Contains(path, "/openai/"):
	case h.Get("x-goog-api-key") != "" || containsAny(path, "/v1beta/", "/v1beta1/") && !strings.Contains(path, "/openapi/"):
		return APIGoogle
	}
	return APIOpenAI
}

// MakesState reports whether a call's answer can name something that its provider has stored.
func (t *Target) MakesState() bool {
	switch t.Endpoint {
	case EndpointResponses, EndpointConversations, EndpointInteractions, EndpointFiles, EndpointBatches,
		EndpointStored, EndpointResources, EndpointJobs, EndpointCaches:
		return true
	}
	return t.StartsJob
}
