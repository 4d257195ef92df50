package wire

// features are the kinds of member that a document has. A request's tell an LLM
// call from another service's request to the same path.
type features uint32

const (
	hasModel features = 1 << iota
	hasOutputLimit
	hasMessages
	hasRole // at any depth
	hasPrompt
	hasInput
	hasInputs
	hasText
	hasDocuments
	hasMedia
	hasHistory // a conversation that the provider has stored
	hasAgent
	hasMessage // Cohere's one new turn
	hasTokenIDs
	hasSampling
	hasQuestions
	hasJobInput
	hasRequests
	hasAgentID
	hasInstructions

	// These are features of an answer.
	showsChoices
	showsReasoning
	showsGeneration
)

// promptMembers count towards the estimate as any other member does.
var promptMembers = members{
	"messages": anyText.proving(hasMessages),
	"message":  anyText.proving(hasMessage),
	"prompt prompt_embeds input_prefix input_suffix": anyText.proving(hasPrompt),
	"instructions":                                 anyText.proving(hasInstructions),
	"input contents":                               anyText.proving(hasInput),
	"text texts content text_1 text_input":         anyText.proving(hasText),
	"input_ids input_embeds token_ids":             anyText.proving(hasTokenIDs),
	"document documents query queries":             anyText.proving(hasDocuments),
	"image images file file_id file_url url audio": anyText.proving(hasMedia),
	"requests":     anyText.proving(hasRequests),
	"questions":    anyText.proving(hasQuestions),
	"conversation": anyText.proving(hasHistory),
	"previous_response_id previous_interaction_id": ignored.proving(hasHistory),
	"agent": anyText.proving(hasAgent),
	"input_file_id input_files training_file model_input tool_outputs": anyText.proving(hasJobInput),
}

// proving returns a copy of n whose presence shows a feature.
func (n *node) proving(f features) *node {
	proof := *n
	proof.proves = f
	return &proof
}

// bodyShapes lists, for each endpoint, the sets of features that make a call. Each
// is the least that some server accepts, so leaving a member out is no way round a limit.
var bodyShapes = map[Endpoint][]features{
	EndpointMessages:       {hasMessages | hasOutputLimit, hasModel | conversation},
	EndpointCompletions:    {hasPrompt, hasModel | hasOutputLimit},
	EndpointResponses:      {hasModel | hasInput, hasModel | hasInstructions, hasModel | hasHistory, hasPrompt, hasInput | hasOutputLimit},
	EndpointInteractions:   {hasModel | hasInput, hasAgent | hasInput},
	EndpointEmbeddings:     {hasInput, hasModel | hasInputs, hasModel | hasPrompt, hasModel | hasText},
	EndpointImages:         {hasPrompt, hasModel | hasMedia},
	EndpointSpeech:         {hasModel | hasInput, hasModel | hasText},
	EndpointTranscriptions: {hasModel | hasMedia},
	EndpointOCR:            {hasModel | hasDocuments},
	EndpointRerank:         {hasModel | hasDocuments},
	EndpointDashScope:      {hasModel | hasInput},
	EndpointCountTokens:    {hasModel | hasInput, hasModel | hasMessages, hasModel | hasText},
	EndpointNativeChat:     {hasModel | hasMessages, hasModel | hasMessage},
	EndpointGenerate:       {hasModel | hasPrompt, hasModel | hasDocuments, hasInputs, hasTokenIDs, hasSampling, hasPrompt | hasOutputLimit, hasText | hasOutputLimit},
	EndpointEmbed:          {hasModel | hasInput, hasModel | hasText, hasModel | hasInputs, hasModel | hasPrompt, hasTokenIDs},
	EndpointInvocations:    hostedModelShapes,
	EndpointPredict:        hostedModelShapes,
	EndpointDecisions:      {hasModel | hasInput, hasInput | hasQuestions},
	EndpointConversations:  {hasInputs},
	EndpointBatches:        {hasJobInput, hasRequests | hasRole},
	EndpointJobs:           {hasJobInput, hasAgentID, hasModel | hasPrompt},
}

// A platform that hosts any kind of model gives "inputs" to all of them.
var hostedModelShapes = []features{hasPrompt, hasOutputLimit, hasSampling, hasModel | hasInput, hasModel | hasDocuments}

// anyPrompt is the features of which some server needs no more than one.
const anyPrompt = hasMessages | hasMessage | hasPrompt | hasInput | hasInputs | hasText | hasDocuments

// conversation is an LLM call on any path but that of messages, where a chat app's users have roles too.
const conversation = hasMessages | hasRole

func (f features) has(all features) bool { return f&all == all }

func (f features) fit(e Endpoint) bool {
	for _, shape := range bodyShapes[e] {
		if f.has(shape) {
			return true
		}
	}
	return e != EndpointMessages && f.has(conversation)
}

// mightFit reports a body that some LLM server runs at such a path, and other services take too.
func (f features) mightFit(e Endpoint) bool {
	switch e {
	case EndpointNativeChat, EndpointGenerate, EndpointEmbed, EndpointEmbeddings, EndpointRerank, EndpointInvocations, EndpointPredict:
		return f&anyPrompt != 0
	case EndpointMessages:
		return f.has(conversation)
	}
	return false
}

// mayBeRole reports whether a string that starts with the bytes of w is "role" in any letter case.
// An escape can stand for any of its letters.
func mayBeRole(w uint64) bool {
	const role, escape = 'r' | 'o'<<8 | 'l'<<16 | 'e'<<24, '\\' | 'u'<<8 | '0'<<16 | '0'<<24
	for shift := 0; shift < 32; shift += 8 {
		if uint32(w>>shift) == escape {
			return true
		}
		if byte(w>>shift)|0x20 != byte(uint32(role)>>shift) {
			return false
		}
	}
	return w>>32 == 0
}
