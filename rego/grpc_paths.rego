# The gRPC methods that are calls. A row is as in endpoint_paths.rego, and its `grpc` says what the fields
# of the request and of the answer mean. In "text=1.1.1,17", 1.1.1 is field 1 of field 1 of field 1.
#
#   request  model, max_tokens, choices, xai_tier
#            text       Counts towards the estimate of the prompt.
#            media      An image or a file, which counts a flat figure.
#            history    The provider adds something stored to the prompt.
#            result_id  Names the earlier work whose result is fetched.
#   answer   prompt, tool_prompt, cached, output, reasoning, total
#                       The reported usage.
#            text, thoughts, image, embedding
#                       What was generated, for when no usage is reported.
#            model      The one that answered.
#            cost_ticks The stated cost, in ten-billionths of a dollar.
#            receipt_id Names work that goes on after the answer.
#   both     json       The body of an HTTP API.
#
# The numbers are from the descriptors in xai-sdk 1.21.0, google-cloud-aiplatform 2.13.0 and google-ai-generativelanguage 0.12.1.
package llmlimit.tables

grpc_paths := array.concat(xai_methods, array.concat(vertex_methods, gemini_methods))

xai_chat := "model=2 max_tokens=7 choices=8 xai_tier=31 history=22 text=1.1.1,1.5,1.4.10,17,10.2 media=1.1.2,1.1.3,1.6"

xai_sample := "model=3 max_tokens=7 choices=8 text=1"

# Its SamplingUsage, at a place.
xai_usage(at) := replace("output=@.1 prompt=@.2 total=@.3 reasoning=@.6 cached=@.7 cost_ticks=@.11 ", "@", at)

xai_methods := [
	method("chat", ["/xai_api.Chat/GetCompletion"], xai_chat, [xai_usage("9"), "text=2.3.1,2.3.3.10 thoughts=2.3.4"]),
	streamed(method("chat", ["/xai_api.Chat/GetCompletionChunk"], xai_chat, [xai_usage("6"), "text=2.1.1,2.1.3.10 thoughts=2.1.4"])),
	method("chat", ["/xai_api.Chat/StartDeferredCompletion"], xai_chat, ["receipt_id=1"]),
	method("stored", ["/xai_api.Chat/GetDeferredCompletion"], "result_id=1", [xai_usage("1.9")]),
	method("chat", ["/xai_api.Chat/CompactContext"], "model=1 text=2.1.1 media=2.1.2,2.1.3,2.6", [xai_usage("4")]),
	method("completions", ["/xai_api.Sample/SampleText"], xai_sample, [xai_usage("9"), "text=2.3"]),
	streamed(method("completions", ["/xai_api.Sample/SampleTextStreaming"], xai_sample, [xai_usage("9"), "text=2.3"])),
	# Its usage counts vectors, not tokens.
	method("embeddings", ["/xai_api.Embedder/Embed"], "model=2 text=1.1 media=1.2", ["embedding=2"]),
	method("images", ["/xai_api.Image/GenerateImage"], "model=2 choices=3 text=1 media=5,17", [xai_usage("3"), "image=1"]),
	job(method("jobs", ["/xai_api.Video/GenerateVideo", "/xai_api.Video/ExtendVideo"], "model=3 text=1", ["receipt_id=1"])),
	method("stored", ["/xai_api.Video/GetDeferredVideo"], "result_id=1", [xai_usage("2.3")]),
	job(method("batches", ["/xai_api.BatchMgmt/AddBatchRequests"], "", [])),
]

vertex(names) := [concat("", ["/google.cloud.aiplatform.", version, ".PredictionService/", name]) | some name in names; some version in ["v1", "v1beta1"]]

vertex_request := "model=5 max_tokens=4.5 choices=4.4 history=9 text=2.2.1,2.2.5,2.2.6,8.2.1,6 media=2.2.2,2.2.3"

vertex_answer := ["prompt=4.1 output=4.2 total=4.3 cached=4.5 tool_prompt=4.13 reasoning=4.14 model=11 text=2.2.2.1,2.2.2.5"]

vertex_methods := [
	method("generate_content", vertex(["GenerateContent"]), vertex_request, vertex_answer),
	streamed(method("generate_content", vertex(["StreamGenerateContent"]), vertex_request, vertex_answer)),
	method("embed_content", vertex(["EmbedContent"]), "model=1 text=2.2.1 media=2.2.2,2.2.3", ["embedding=1 prompt=2.1 total=2.3"]),
	any_model(method("predict", vertex(["Predict"]), "model=1 text=2", ["embedding=1"])),
	any_model(method("predict", vertex(["RawPredict"]), "model=1 json=2.2", ["json=2"])),
	any_model(streamed(method("predict", vertex(["StreamRawPredict"]), "model=1 json=2.2", ["json=2"]))),
]

gemini(name) := [concat("", ["/google.ai.generativelanguage.", version, ".GenerativeService/", name]) | some version in ["v1", "v1beta", "v1alpha"]]

gemini_request := "model=1 max_tokens=4.4 choices=4.1 history=9 text=2.1.2,2.1.4,2.1.5,8.1.2,5 media=2.1.3,2.1.6"

gemini_usage(at) := replace("prompt=@.1 output=@.2 total=@.3 cached=@.4 tool_prompt=@.8 reasoning=@.10 ", "@", at)

gemini_answer := [gemini_usage("3"), "model=4 text=1.1.1.2,1.1.1.4"]

gemini_methods := [
	method("generate_content", gemini("GenerateContent"), gemini_request, gemini_answer),
	streamed(method("generate_content", gemini("StreamGenerateContent"), gemini_request, gemini_answer)),
	method("embed_content", gemini("EmbedContent"), "model=1 text=2.1.2 media=2.1.3,2.1.6", ["embedding=1"]),
	method("embed_content", gemini("BatchEmbedContents"), "model=1 text=2.2.1.2 media=2.2.1.3,2.2.1.6", ["embedding=1"]),
	object.union(streamed(method("generate_content", gemini("BidiGenerateContent"), "", [gemini_usage("10"), "text=3.1.1.2"])), {"duplex": true}),
]

method(endpoint, names, request, answer) := {"endpoint": endpoint, "paths": names, "grpc": {"request": request, "answer": concat("", answer)}}

streamed(row) := object.union(row, {"stream": true})

job(row) := object.union(row, {"starts_job": true})

any_model(row) := object.union(row, {"needs_shape": true})
