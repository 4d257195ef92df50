package wire

import (
	"strconv"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// Envelope is the error format that an SDK parses.
type Envelope string

// The envelopes. Any other value is written as EnvelopeOpenAI.
const (
	EnvelopeOpenAI    Envelope = "openai"
	EnvelopeAnthropic Envelope = "anthropic"
	EnvelopeGoogle    Envelope = "google"
	EnvelopeAWS       Envelope = "aws"
	EnvelopeDashScope Envelope = "dashscope"
	EnvelopeMistral   Envelope = "mistral"
	// EnvelopeGRPC is a status and a message, of which Envoy makes an answer that has only trailers.
	EnvelopeGRPC Envelope = "grpc"
)

// Refusal is an error that the filter itself sends.
type Refusal struct {
	Status int
	// Class is a refusal's class, or "denied".
	Class   string
	Message string
}

// errorNames is what each provider calls one class of error.
type errorNames struct{ openAIType, openAICode, anthropic, google, aws, dashScope, mistral string }

func namesFor(class string) errorNames {
	switch class {
	case "throttle":
		return errorNames{"rate_limit_error", "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException", "Throttling.RateQuota", "rate_limited"}
	case "acceleration":
		return errorNames{"rate_limit_error", "slow_down", "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException", "Throttling.BurstRate", "rate_limited"}
	case "quota":
		// Bedrock's own spent day is a ThrottlingException too, and Converse has no other type for it.
		return errorNames{"insufficient_quota", "insufficient_quota", "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException", "Throttling.AllocationQuota", "insufficient_quota"}
	case "overload":
		return errorNames{"service_unavailable_error", "server_is_overloaded", "overloaded_error", "UNAVAILABLE", "ServiceUnavailableException", "ServiceUnavailable", "service_unavailable"}
	case "oversize":
		return errorNames{"invalid_request_error", "request_too_large", "request_too_large", "RESOURCE_EXHAUSTED", "ValidationException", "InvalidParameter", "invalid_request_error"}
	case "denied":
		return errorNames{"permission_error", "access_denied", "permission_error", "PERMISSION_DENIED", "AccessDeniedException", "AccessDenied", "permission_error"}
	}
	return errorNames{"api_error", "", "api_error", "UNKNOWN", "InternalServerException", "InternalError", "api_error"}
}

var (
	unknownCaller = errorNames{"invalid_request_error", "invalid_api_key", "authentication_error", "UNAUTHENTICATED", "UnrecognizedClientException", "InvalidApiKey", "authentication_error"}
	wrongRequest  = errorNames{"invalid_request_error", "invalid_request", "invalid_request_error", "INVALID_ARGUMENT", "ValidationException", "InvalidParameter", "invalid_request_error"}
)

// Encode returns the headers and body that make an SDK raise its typed error.
func (r Refusal) Encode(e Envelope) (Headers, []byte) {
	names, message := namesFor(r.Class), r.Message
	if r.Class == "denied" && r.Status == 401 {
		names = unknownCaller
	} else if r.Class == "denied" && r.Status != 403 {
		names = wrongRequest
	}
	// LangChain stops on these words, and outside OpenAI's envelope on nothing else.
	if r.Class == "quota" && index(message, "usage quota") < 0 {
		message += " (usage quota exhausted)"
	}
	h := Headers{{"content-type", "application/json"}}
	switch e {
	case EnvelopeGRPC:
		return Headers{{"grpc-status", GRPCCode(r.Status)}}, []byte(message)
	case EnvelopeAnthropic:
		return h, fill(`{"type":"error","error":{"type":?,"message":?}}`, names.anthropic, message)
	case EnvelopeGoogle:
		return h, fill(`{"error":{"code":`+strconv.Itoa(r.Status)+`,"message":?,"status":?}}`, message, names.google)
	case EnvelopeAWS:
		return append(h, [2]string{"x-amzn-errortype", names.aws}), fill(`{"__type":?,"message":?}`, names.aws, message)
	case EnvelopeDashScope:
		return h, fill(`{"code":?,"message":?,"request_id":""}`, names.dashScope, message)
	case EnvelopeMistral:
		return h, fill(`{"object":"error","message":?,"type":?,"param":null,"code":?}`, message, names.mistral, names.openAICode)
	}
	return h, fill(openAIError, message, names.openAIType, names.openAICode)
}

const openAIError = `{"error":{"message":?,"type":?,"param":null,"code":?}}`

// RewriteFailure returns a provider's error in OpenAI's envelope. The type is
// OpenAI's for the class; the message and code stay the provider's. f may be nil.
func RewriteFailure(f *Failure, class string) []byte {
	if f == nil {
		f = &Failure{}
	}
	names := namesFor(class)
	message := firstOf(f.Message, "The provider refused the request ("+class+").")
	return fill(openAIError, message, names.openAIType, firstOf(f.Code, f.Type, names.openAICode))
}

// fill replaces each ? in template with the next value, as a JSON string.
func fill(template string, values ...string) []byte {
	out := make([]byte, 0, 256)
	for i := range len(template) {
		if template[i] == '?' {
			out, values = append(out, eval.ToJSON(eval.String(values[0]))...), values[1:]
		} else {
			out = append(out, template[i])
		}
	}
	return out
}
