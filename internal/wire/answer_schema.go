package wire

// The places in an answer that are not figures.
const (
	tagDocument     = numFigures + iota // a whole answer, an event's data, or an element of Gemini's array
	tagUsage                            // an object of figures
	tagRunningUsage                     // one that may be sent before the output is complete
	tagItemUsage                        // one of several that add up, as SGLang gives for each prompt of a batch
	tagItemEnd
	tagFinishReason
	tagStatus
	// The names of the work, the best last.
	tagRequestID
	tagID
	tagTaskID
	tagType
	tagError
	tagCode
	tagMessage
	tagStatusCode
	tagStatusMessage
	tagImage
	tagToolResult // an image, if it is base64
	tagMediaType
	tagMedia
	tagEmbedding
	tagInstanceTokens // Vertex gives each embedded text's count apart
	// The figures for each pass of a model, in the order of iterationFigures.
	tagIterationInput
	tagIterationRead
	tagIterationWrite
	tagIterationOutput
	tagChunk      // the base64 in a frame of Bedrock's Invoke
	tagAnswerJSON // an HTTP API's answer inside a gRPC message
	numPlainAnswerTags
)

var iterationFigures = [...]tag{tagInput, tagReadBeside, tagWriteBeside, tagOutput}

var usageMembers = joined(billedUsageMembers, members{
	"prompt_tokens prompt_token_count":                                   value(tagPrompt),
	"input_tokens input_token_count total_input_tokens":                  value(tagInput),
	"tool_use_prompt_token_count total_tool_use_tokens connector_tokens": value(tagToolInput),
	"cached_content_token_count prompt_cache_hit_tokens":                 value(tagReadWithin),
	"cached_tokens num_cached_tokens total_cached_tokens":                value(tagReadWithin),
	"cache_read_input_tokens cache_read_input_token_count":               value(tagReadBeside),
	"cache_creation_input_tokens cache_write_input_tokens":               value(tagWriteBeside),
	"cache_write_input_token_count":                                      value(tagWriteBeside),
	"completion_tokens output_tokens candidates_token_count":             value(tagOutput),
	"output_token_count total_output_tokens response_token_count":        value(tagOutput),
	"reasoning_tokens":                          value(tagReasoning),
	"thoughts_token_count total_thought_tokens": value(tagThoughts),
	"total_tokens total_token_count":            value(tagTotal),
	"image_count generated_images":              value(tagImages),
	"seconds prompt_audio_seconds":              value(tagSeconds),
	"pages_processed":                           value(tagPages),
	"iterations models": (&node{tag: tagPass, rest: ignored}).with(members{
		"model":                       value(tagPassModel),
		"type":                        value(tagPassType),
		"cache_creation":              object(members{"ephemeral_1h_input_tokens": value(tagPassCacheWrite1h)}),
		"input_tokens":                value(tagIterationInput),
		"cache_read_input_tokens":     value(tagIterationRead),
		"cache_creation_input_tokens": value(tagIterationWrite),
		"output_tokens":               value(tagIterationOutput),
	}),
	"billed_units": object(members{"input_tokens": value(tagInput), "output_tokens": value(tagOutput)}),
	"completion_tokens_details output_tokens_details output_token_details": details(tagOutputDetails, members{"reasoning_tokens thinking_tokens": value(tagReasoning)}),
	"prompt_tokens_details input_tokens_details input_token_details": details(tagInputDetails, billedInputMembers, members{
		"cached_tokens": value(tagReadWithin),
		"cache_write_tokens cache_creation_tokens cache_creation_input_tokens": value(tagWriteWithin),
	}),
})

var (
	usageNode        = (&node{tag: tagUsage, rest: ignored}).with(usageMembers)
	runningUsageNode = &node{tag: tagRunningUsage, rest: ignored, members: usageNode.members}
	errorNode        = &node{use: useRaw, tag: tagError, rest: ignored}
	finishReason     = members{"finish_reason stop_reason completion_reason done_reason": value(tagFinishReason)}
	outputItems      = (&node{tag: tagOutputItem, rest: ignored}).with(outputItemMembers)
	embeddingNode    = &node{use: usePieces, tag: tagEmbedding, rest: numbers} // numbers, or base64
)

// partNode is generated content in any provider's shape: a string, or parts
// that hold more of the same. It has no figures and no error, at any depth.
var partNode, partMembers = func() (*node, members) {
	part := &node{use: useText, rest: ignored}
	openReasoning := part.proving(showsReasoning)
	inlineData := object(members{"mime_type": value(tagMediaType), "data": value(tagMedia)})
	known := members{
		"text content parts refusal transcript summary code message":            part,
		"thinking reasoning_text":                                               part,
		"reasoning reasoning_content":                                           openReasoning,
		"tool_calls tool_use function function_call executable_code name audio": part,
		"arguments partial_json input args":                                     anyText,
		"inline_data":                                                           inlineData,
		"image images":                                                          value(tagImage),
		"result":                                                                value(tagToolResult),
	}
	openReasoning.with(known)
	return part.with(known), known
}()

// answerMembers are the top-level members of every answer and event.
var answerMembers = func() members {
	text := func(known ...members) *node { return (&node{use: useText, rest: ignored}).with(known...) }
	generated := members{"delta message messages text content output_text": partNode}
	choice := object(finishReason, generated, members{
		"usage": usageNode, // Kimi
		"error": errorNode, // OpenRouter
	})
	candidate := object(finishReason, generated, groundingMembers)
	delta := text(partMembers, finishReason, members{"usage": usageNode})
	item := (&node{rest: numbers}).with(members{"b64_json url bytes_base64_encoded gcs_uri": value(tagImage), "embedding": embeddingNode})
	output := (&node{use: useText, tag: tagOutputItem, rest: ignored}).with(partMembers, finishReason, outputItemMembers, members{
		"choices": choice, "results": item, "task_id": value(tagTaskID), "task_status": value(tagStatus),
	})
	return joined(billedAnswerMembers, members{
		"usage usage_info meta amazon-bedrock-invocationmetrics": usageNode,
		"usage_metadata": runningUsageNode,
		"x_groq":         object(members{"usage": usageNode, "error": errorNode}),
		"event":          object(members{"usage_event": runningUsageNode}), // Bedrock's duplex streams
		"meta_info":      (&node{tag: tagItemUsage, rest: ignored}).with(usageMembers, members{"finish_reason": value(tagItemEnd)}),
		"details":        object(finishReason, members{"generated_tokens": value(tagOutput), "input_length": value(tagPrompt)}), // TGI
		// A string in Ollama's answers, and the whole of Gemini's in Code Assist's.
		"response interaction": text(billedAnswerMembers, members{
			"usage meta": usageNode, "usage_metadata": runningUsageNode, "error": errorNode, "id": value(tagID), "candidates": candidate,
			"output": outputItems,
		}),
		// An object in Anthropic's message_start, and a string in an error with no wrapper.
		"message": (&node{use: useRaw, tag: tagMessage, rest: ignored}).with(partMembers, members{"usage": runningUsageNode, "model": value(tagBillModel)}),

		"prompt_token_count prompt_eval_count input_text_token_count tokens_evaluated":     value(tagPrompt),
		"generation_token_count eval_count total_output_text_token_count tokens_predicted": value(tagOutput),
		"duration": value(tagSeconds),

		"choices":                                 choice.proving(showsChoices),
		"candidates outputs generations":          candidate.proving(showsChoices),
		"content content_block start token steps": partNode,
		"completion generation":                   partNode,
		"generated_text":                          partNode.proving(showsGeneration),
		"delta":                                   delta,
		"content_block_delta":                     object(members{"delta": delta}),
		"output":                                  output,
		"results":                                 object(members{"output_text": partNode, "token_count": value(tagOutput)}),
		"pages":                                   object(members{"markdown": partNode}),
		"data":                                    item,
		"images":                                  value(tagImage),
		"embedding embeddings":                    embeddingNode,
		"output_text":                             partNode,
		"predictions": text(members{
			"bytes_base64_encoded gcs_uri": value(tagImage),
			"embeddings":                   object(members{"values": embeddingNode, "statistics": object(members{"token_count": value(tagInstanceTokens)})}),
		}),

		"type event_type object": value(tagType),
		"error":                  errorNode,
		"code":                   value(tagCode),
		"base_resp":              object(members{"status_code": value(tagStatusCode), "status_msg": value(tagStatusMessage)}),
	})
}()

var (
	// A top-level "text" is a transcript in a whole answer, but in an event it repeats the deltas.
	documentSchema = (&node{tag: tagDocument, rest: numbers}).with(answerMembers, finishReason, members{
		"text": partNode, "status": value(tagStatus),
		"request_id invocation_arn": value(tagRequestID), "id": value(tagID), "task_id": value(tagTaskID),
	})
	eventSchema = (&node{tag: tagDocument, rest: numbers}).with(answerMembers, finishReason)
	chunkSchema = object(members{"bytes": {use: usePieces, tag: tagChunk, rest: ignored}})
)
