# What each endpoint says about a call to an unknown host. The filter names the
# endpoint from the method and path, by endpoint_paths.rego.
#
#   evidence   "path":   only LLM servers have this path.
#              "model":  other services have it too, so the body must have the API's shape,
#                        the path name a model, or the call come from an LLM client.
#              "body":   the same, and also on a host that serves other things, or
#                        under the `provider` setting. These paths are everyday words.
#              "client": the call must come from an LLM client.
#   path_marks Other services name a model in this path too, so it must also hold
#              one of these, unless the call comes from an LLM client.
#   provider   The provider whose own API has this path.
#   generates  The answer can hold output tokens.
package llmlimit.tables

endpoints := {
	"chat": {"evidence": "path", "generates": true},
	"generate_content": {"evidence": "path", "provider": "gemini", "generates": true},
	"embed_content": {"evidence": "path", "provider": "gemini"},
	"converse": {"evidence": "path", "provider": "bedrock", "generates": true},
	"minimax": {"evidence": "path", "provider": "minimax", "generates": true},
	"completions": {"evidence": "model", "generates": true},
	"responses": {"evidence": "model", "generates": true},
	"messages": {"evidence": "model", "generates": true},
	"embeddings": {"evidence": "model"},
	"images": {"evidence": "model"},
	"speech": {"evidence": "model"},
	"transcriptions": {"evidence": "model"},
	"ocr": {"evidence": "model"},
	"rerank": {"evidence": "model"},
	"interactions": {"evidence": "model", "provider": "gemini", "generates": true},
	"predict": {
		"evidence": "model", "provider": "vertex", "generates": true,
		# TensorFlow Serving and KServe have /v1/models/NAME:predict.
		"path_marks": ["/publishers/", "/v1beta/models/", ":rawpredict", ":streamrawpredict", ":predictlongrunning"],
	},
	"invoke": {"evidence": "model", "provider": "bedrock", "generates": true},
	"dashscope": {"evidence": "model", "provider": "alibaba", "generates": true},
	"native_chat": {"evidence": "body", "generates": true},
	"generate": {"evidence": "body", "generates": true},
	"embed": {"evidence": "body"},
	"invocations": {"evidence": "body", "generates": true},
	"decisions": {"evidence": "body", "generates": true},
	"conversations": {"evidence": "body", "generates": true},
	"jobs": {"evidence": "body", "generates": true},
	"sessions": {"evidence": "path", "generates": true},
	"agent": {"evidence": "path", "generates": true},
	"caches": {"evidence": "path", "provider": "gemini"},
	"count_tokens": {"evidence": "model"},
	"batches": {"evidence": "model"},
	"stored": {"evidence": "model"},
	"resources": {"evidence": "body"},
	"moderations": {"evidence": "client"},
	"models": {"evidence": "client"},
	"files": {"evidence": "client"},
}
