# The paths of each endpoint. To add one, put a row in a new file of this package:
#
#   paths contains {"path": "/api/answer", "endpoint": "chat"}
#
#   path         The end of a path, in whole segments and any case, so a gateway's prefix does not
#                matter. A * at the start of a segment stands for any text within it.
#   endpoint     A name from endpoints.rego.
#   methods      "post", which is the default, "other", "any", or "upgrade" for a WebSocket's handshake.
#   model_after  The text that the model follows, where the path can name one.
#   needs_model  The row is only for a path that does name one.
#   stream       The path asks for a streamed answer.
#   starts_job   Paid work goes on after the answer, so a spent budget stops the call.
#   duplex       The request's body goes on while it is answered, so the call is admitted by its headers.
#   needs_shape  The path serves other kinds of model too, so on any host the body must have the endpoint's shape.
#   protocol     What a WebSocket's messages speak: "responses", "realtime" or "gemini_live". Without it, only the handshake is a call.
#   grpc         The fields of a gRPC method, as in grpc_paths.rego.
#
# Of the rows that fit, the one that ends in the fewest * applies, then the longest. An added row wins a tie.
package llmlimit.tables

# Only a policy's own files add to this.
paths contains row if some row in set()

builtin_paths := [object.union(object.remove(group, ["paths"]), {"path": path}) |
	some groups in [call_paths, native_paths, job_paths, free_paths, grpc_paths]
	some group in groups
	some path in group.paths
]

azure_deployment := "/deployments/"

# Also the end of "tunedModels/".
google_model := "models/"

bedrock_model := "/model/"

call_paths := [
	{"endpoint": "chat", "model_after": azure_deployment, "paths": ["/chat/completions", "/chat/completions/batch"]},
	{"endpoint": "completions", "model_after": azure_deployment, "paths": ["/completions"]},
	{"endpoint": "responses", "model_after": azure_deployment, "paths": ["/responses", "/responses/compact"]},
	{"endpoint": "embeddings", "model_after": azure_deployment, "paths": ["/embeddings"]},
	{"endpoint": "images", "model_after": azure_deployment, "paths": ["/images/generations", "/images/edits", "/images/variations"]},
	{"endpoint": "speech", "model_after": azure_deployment, "paths": ["/audio/speech"]},
	{"endpoint": "transcriptions", "model_after": azure_deployment, "paths": ["/audio/transcriptions", "/audio/translations"]},
	{"endpoint": "messages", "paths": ["/messages"]},
	{"endpoint": "decisions", "paths": ["/decisions"]},
	{"endpoint": "ocr", "paths": ["/ocr"]},
	{"endpoint": "rerank", "paths": ["/rerank", "/reranks"]},
	# Google
	{"endpoint": "interactions", "paths": ["/interactions"]},
	{"endpoint": "caches", "paths": ["/cachedContents"]},
	{"endpoint": "generate_content", "model_after": google_model, "paths": ["/*:generateContent"]},
	{"endpoint": "generate_content", "model_after": google_model, "stream": true, "paths": ["/*:streamGenerateContent"]},
	{"endpoint": "embed_content", "model_after": google_model, "paths": ["/*:embedContent", "/*:batchEmbedContents"]},
	{"endpoint": "predict", "model_after": google_model, "paths": ["/*:predict", "/*:rawPredict"]},
	{"endpoint": "predict", "model_after": google_model, "stream": true, "paths": ["/*:streamRawPredict"]},
	{"endpoint": "predict", "needs_shape": true, "paths": ["/endpoints/*:predict", "/endpoints/*:rawPredict"]},
	# Bedrock's names are everyday words, so alone they prove nothing.
	{"endpoint": "converse", "model_after": bedrock_model, "needs_model": true, "paths": ["/converse"]},
	{"endpoint": "converse", "model_after": bedrock_model, "needs_model": true, "stream": true, "paths": ["/converse-stream"]},
	{"endpoint": "invoke", "model_after": bedrock_model, "needs_model": true, "paths": ["/invoke"]},
	{"endpoint": "invoke", "model_after": bedrock_model, "needs_model": true, "stream": true, "paths": ["/invoke-with-response-stream"]},
	{"endpoint": "invoke", "model_after": bedrock_model, "needs_model": true, "stream": true, "duplex": true, "paths": ["/invoke-with-bidirectional-stream"]},
	{"endpoint": "agent", "paths": ["/retrieveAndGenerate", "/retrieveAndGenerateStream", "/agentAliases/*/sessions/*/text"]},
	# Alibaba
	{"endpoint": "dashscope", "paths": ["/api/v1/services/*", "/api/v1/services/*/*", "/api/v1/services/*/*/*", "/api/v1/services/*/*/*/*"]},
	{"endpoint": "agent", "paths": ["/api/v1/apps/*/completion"]},
	# MiniMax
	{"endpoint": "minimax", "paths": ["/text/chatcompletion", "/text/chatcompletion_v2", "/text/chatcompletion_pro"]},
	{"endpoint": "speech", "paths": ["/v1/t2a_v2"]},
	{"endpoint": "images", "paths": ["/v1/image_generation"]},
	# Mistral
	{"endpoint": "conversations", "paths": ["/v1/conversations", "/v1/conversations/*", "/v1/conversations/*/restart"]},
	# OpenRouter
	{"endpoint": "images", "needs_shape": true, "paths": ["/api/v1/images"]},
]

native_paths := [
	# Ollama
	{"endpoint": "native_chat", "paths": ["/api/chat"]},
	# Cohere
	{"endpoint": "native_chat", "paths": ["/v1/chat", "/v2/chat"]},
	{"endpoint": "generate", "paths": ["/v1/summarize", "/v2/parse"]},
	# Ollama, Cohere, vLLM, SGLang, TGI and llama.cpp
	{"endpoint": "generate", "paths": ["/generate", "/completion", "/infill"]},
	{"endpoint": "generate", "stream": true, "paths": ["/generate_stream"]},
	{"endpoint": "embed", "paths": ["/embed", "/embedding", "/classify", "/pooling", "/score", "/encode"]},
	{"endpoint": "invocations", "paths": ["/invocations", "/vertex_generate"]},
	# SageMaker, and Databricks with its /serving-endpoints/. The endpoint's name stands for the model.
	{"endpoint": "invocations", "model_after": "endpoints/", "needs_shape": true, "paths": ["/*endpoints/*/invocations"]},
	{"endpoint": "invocations", "model_after": "endpoints/", "needs_shape": true, "stream": true, "paths": ["/endpoints/*/invocations-response-stream"]},
]

socket := {"endpoint": "sessions", "methods": "upgrade", "duplex": true}

job_paths := [object.union(group, {"starts_job": true}) |
	some group in [
		{"endpoint": "batches", "paths": ["/batches", "/batches/*/requests", "/batch/jobs", "/fine_tuning/jobs", "/fine_tuning/jobs/*/resume", "/graders/run"]},
		{"endpoint": "batches", "model_after": google_model, "paths": ["/*:batchGenerateContent", "/*:asyncBatchEmbedContent"]},
		{"endpoint": "batches", "paths": ["/batchPredictionJobs", "/tuningJobs", "/model-invocation-job", "/model-customization-jobs", "/v1/fine-tunes", "/v1/embed-jobs"]},
		{"endpoint": "predict", "model_after": google_model, "paths": ["/*:predictLongRunning"]},
		{"endpoint": "images", "needs_shape": true, "paths": ["/images/jobs"]},
		{"endpoint": "jobs", "paths": ["/videos", "/videos/generations", "/videos/edits", "/videos/extensions", "/videos/*/remix", "/video/generations/jobs", "/v1/video_generation", "/async-invoke"]},
		{"endpoint": "jobs", "paths": ["/threads/runs", "/threads/*/runs", "/threads/*/runs/*/submit_tool_outputs", "/evals/*/runs"]},
		{"endpoint": "jobs", "paths": ["/v1/sessions", "/v1/sessions/*/events", "/v1/live/sessions", "/v1/live/sessions/*/accept", "/v1/live/sessions/*/fork"]},
		{"endpoint": "jobs", "paths": ["/agents/automations", "/agents/automations/*/resume", "/agents/automations/*/invocations", "/realtime/sessions", "/realtime/calls", "/realtime/calls/*/accept"]},
		{"endpoint": "jobs", "paths": ["/v1alpha/auth_tokens", "/v1beta/auth_tokens"]}, # Gemini's secrets for its Live API
		{"endpoint": "sessions", "paths": ["/v1/agents/sessions", "/v1/agents/sessions/*/events", "/chatkit/sessions"]},
		{"endpoint": "sessions", "paths": ["/realtime/client_secrets", "/realtime/translations/client_secrets", "/realtime/transcription_sessions"]},
		object.union(socket, {"protocol": "responses", "paths": ["/v1/responses", "/openai/responses", "/codex/responses"]}),
		object.union(socket, {"protocol": "realtime", "paths": ["/v1/realtime", "/openai/realtime"]}),
		object.union(socket, {"protocol": "gemini_live", "paths": ["/*BidiGenerateContent", "/*BidiGenerateContentConstrained"]}),
		object.union(socket, {"paths": ["/v1/live/sessions", "/interactions/live", "/realtime/translations"]}),
	]
]

free_paths := [
	{"endpoint": "count_tokens", "paths": ["/messages/count_tokens", "/responses/input_tokens", "/tokenizers/estimate-token-count", "/tokenize-text", "/count-tokens:rawPredict"]},
	{"endpoint": "count_tokens", "model_after": google_model, "paths": ["/*:countTokens", "/*:computeTokens"]},
	{"endpoint": "count_tokens", "model_after": bedrock_model, "needs_model": true, "paths": ["/count-tokens"]},
	{"endpoint": "moderations", "paths": ["/moderations"]},
	{"endpoint": "files", "methods": "any", "paths": collection_paths(["files", "uploads", "vector_stores", "fileSearchStores"])},
	{"endpoint": "batches", "methods": "any", "paths": collection_paths(["batches", "batch", "fine_tuning"])},
	{"endpoint": "models", "methods": "other", "paths": collection_paths(["models"])},
	{"endpoint": "stored", "methods": "other", "paths": ["/responses/*", "/responses/*/*", "/interactions/*", "/interactions/*/*", "/completions/*", "/completions/*/*"]},
	{"endpoint": "stored", "paths": ["/responses/*/cancel", "/interactions/*/cancel", "/interactions/*:cancel", "/completions/*/cancel"]},
	{"endpoint": "resources", "methods": "other", "paths": ["/chat/deferred-completion/*", "/threads/*/runs/*"]},
	{"endpoint": "resources", "methods": "other", "paths": ["/v1/conversations/*", "/videos/*", "/videos/*/content", "/cachedContents/*", "/models/*/operations/*", "/threads/*", "/threads/*/messages", "/assistants/*"]},
	{"endpoint": "resources", "methods": "any", "paths": ["/v1/conversations/*/items", "/v1/conversations/*/items/*", "/v1/containers", "/v1/containers/*"]},
	# These name a model or hold a prompt, and run nothing.
	{"endpoint": "resources", "paths": ["/v1/agents", "/v1/agents/*", "/assistants", "/assistants/*", "/threads/*/messages"]},
	{"endpoint": "resources", "paths": ["/tokenize", "/detokenize", "/api/show", "/api/pull", "/api/push", "/api/create"]},
]

# As in /files, /files/ID and /files/ID/content.
collection_paths(names) := [concat("", ["/", name, item]) | some name in names; some item in ["", "/*", "/*/*"]]
