package wire

// Endpoint is a kind of API call, or "" for an unknown one.
type Endpoint string

// Endpoints that spend tokens.
const (
	EndpointChat            Endpoint = "chat"
	EndpointCompletions     Endpoint = "completions"
	EndpointResponses       Endpoint = "responses"
	EndpointMessages        Endpoint = "messages"
	EndpointEmbeddings      Endpoint = "embeddings"
	EndpointGenerateContent Endpoint = "generate_content"
	EndpointEmbedContent    Endpoint = "embed_content"
	EndpointPredict         Endpoint = "predict"
	EndpointInteractions    Endpoint = "interactions"
	EndpointConverse        Endpoint = "converse"
	EndpointInvoke          Endpoint = "invoke"
	EndpointImages          Endpoint = "images"
	EndpointSpeech          Endpoint = "speech"
	EndpointTranscriptions  Endpoint = "transcriptions"
	EndpointOCR             Endpoint = "ocr"
	EndpointRerank          Endpoint = "rerank"
	EndpointDashScope       Endpoint = "dashscope"
	EndpointMiniMax         Endpoint = "minimax"
	EndpointNativeChat      Endpoint = "native_chat"
	EndpointGenerate        Endpoint = "generate"
	EndpointEmbed           Endpoint = "embed"
	EndpointInvocations     Endpoint = "invocations"
	EndpointDecisions       Endpoint = "decisions"
	EndpointCaches          Endpoint = "caches"
	EndpointAgent           Endpoint = "agent"
)

// Endpoints that spend tokens if the body gives them a model or an agent to run, as an unknown one does.
const (
	EndpointConversations Endpoint = "conversations"
	EndpointJobs          Endpoint = "jobs"
	EndpointSessions      Endpoint = "sessions"
)

// Endpoints that spend no tokens.
const (
	EndpointCountTokens Endpoint = "count_tokens"
	EndpointModels      Endpoint = "models"
	EndpointFiles       Endpoint = "files"
	EndpointBatches     Endpoint = "batches"
	EndpointModerations Endpoint = "moderations"
	EndpointStored      Endpoint = "stored"
	EndpointResources   Endpoint = "resources"
)

// Endpoints lists every kind that a path can name.
var Endpoints = []Endpoint{
	EndpointChat, EndpointCompletions, EndpointResponses, EndpointMessages, EndpointEmbeddings, EndpointGenerateContent,
	EndpointEmbedContent, EndpointPredict, EndpointInteractions, EndpointConverse, EndpointInvoke, EndpointImages,
	EndpointSpeech, EndpointTranscriptions, EndpointOCR, EndpointRerank, EndpointDashScope, EndpointMiniMax,
	EndpointNativeChat, EndpointGenerate, EndpointEmbed, EndpointInvocations, EndpointDecisions, EndpointCaches, EndpointAgent,
	EndpointConversations, EndpointJobs, EndpointSessions,
	EndpointCountTokens, EndpointModels, EndpointFiles, EndpointBatches, EndpointModerations, EndpointStored, EndpointResources,
}

// Free reports whether the endpoint is known to spend no tokens.
func (e Endpoint) Free() bool {
	switch e {
	case EndpointCountTokens, EndpointModels, EndpointFiles, EndpointBatches, EndpointModerations, EndpointStored, EndpointResources:
		return true
	}
	return false
}

// Spends reports whether a call with the given body uses tokens.
func (e Endpoint) Spends(r *Request) bool {
	switch e {
	case "", EndpointConversations, EndpointJobs, EndpointSessions:
		return r.Model != "" || r.ForAgent
	}
	return !e.Free()
}

// Envelope returns the error format that clients of the endpoint parse.
func (e Endpoint) Envelope() Envelope {
	switch e {
	case EndpointMessages:
		return EnvelopeAnthropic
	case EndpointGenerateContent, EndpointEmbedContent, EndpointPredict, EndpointInteractions, EndpointCaches:
		return EnvelopeGoogle
	case EndpointConverse, EndpointInvoke:
		return EnvelopeAWS
	case EndpointDashScope:
		return EnvelopeDashScope
	case EndpointOCR:
		return EnvelopeMistral
	}
	return EnvelopeOpenAI
}
