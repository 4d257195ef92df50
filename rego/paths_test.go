package rego_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

func TestBuiltinPaths(t *testing.T) {
	const vertex = "POST /v1beta1/projects/p/locations/l/publishers/anthropic/models/"
	for line, want := range map[string]wire.Target{
		"POST /v1/chat/completions":                                  {Endpoint: "chat"},
		"POST /chat/completions?x=/files":                            {Endpoint: "chat"},
		"post /Gateway/OpenAI/V1/Chat/Completions/":                  {Endpoint: "chat"},
		"POST //v1//chat/./x/../%63ompletions//":                     {Endpoint: "chat", Climbs: true},
		"POST /v1/embeddings/a%2Fb/%2E.?/x":                          {Endpoint: "embeddings", Climbs: true},
		"POST /v1/a..b/embeddings?/../x":                             {Endpoint: "embeddings"},
		"POST /v1/files/%2e%2e/chat%2Fcompletions;a=b?%":             {Endpoint: "chat", Climbs: true},
		`POST /%zz/v1\chat\completions#files`:                        {Endpoint: "chat"},
		"POST /models/chat/completions":                              {Endpoint: "chat"},
		"POST /openai/deployments/files/chat/completions?v=1":        {Endpoint: "chat", Model: "files"},
		"POST /deployments/x/openai/deployments/Prod/embeddings":     {Endpoint: "embeddings", Model: "Prod"},
		"POST /v1/fim/completions":                                   {Endpoint: "completions"},
		"POST /openai/v1/responses":                                  {Endpoint: "responses"},
		"POST /v1/responses/compact":                                 {Endpoint: "responses"},
		"POST /anthropic/v1/messages?beta=true":                      {Endpoint: "messages"},
		"POST /v1/models/gemini-2.5-pro:generateContent?key=k":       {Endpoint: "generate_content", Model: "gemini-2.5-pro"},
		"POST /v1beta/models/g%3AstreamGenerateContent?alt=sse":      {Endpoint: "generate_content", Model: "g", Stream: true},
		"POST /models/v1beta/tunedModels/mine:batchEmbedContents":    {Endpoint: "embed_content", Model: "mine"},
		"POST /v1/projects/p/locations/l/endpoints/123:predict":      {Endpoint: "predict", NeedsShape: true},
		vertex + "claude@2025:streamRawPredict":                      {Endpoint: "predict", Model: "claude@2025", Stream: true},
		vertex + "count-tokens:rawPredict":                           {Endpoint: "count_tokens"},
		"POST /v1beta/interactions":                                  {Endpoint: "interactions"},
		"POST /model/us.anthropic.claude-v1%3A0/converse-stream":     {Endpoint: "converse", Model: "us.anthropic.claude-v1:0", Stream: true},
		"POST /model/arn%3Aaws%3Abedrock%3A%3Amodel%2Fm/invoke":      {Endpoint: "invoke", Model: "arn:aws:bedrock::model/m"},
		"POST /model/gateway/model/m/invoke-with-response-stream":    {Endpoint: "invoke", Model: "m", Stream: true},
		"POST /api/v1/services/aigc/text-generation/generation":      {Endpoint: "dashscope"},
		"POST /v1/text/chatcompletion_v2?GroupId=1":                  {Endpoint: "minimax"},
		"POST /v1/images/edits":                                      {Endpoint: "images"},
		"POST /v1/audio/speech":                                      {Endpoint: "speech"},
		"POST /v1/audio/translations":                                {Endpoint: "transcriptions"},
		"POST /v1/ocr":                                               {Endpoint: "ocr"},
		"POST /v2/rerank":                                            {Endpoint: "rerank"},
		"POST /v1/messages/count_tokens":                             {Endpoint: "count_tokens"},
		"POST /v1/responses/input_tokens":                            {Endpoint: "count_tokens"},
		"POST /v1beta/models/g:countTokens":                          {Endpoint: "count_tokens", Model: "g"},
		"POST /v1/moderations":                                       {Endpoint: "moderations"},
		"POST /v1/batch/jobs":                                        {Endpoint: "batches", StartsJob: true},
		"POST /v1/fine_tuning/jobs":                                  {Endpoint: "batches", StartsJob: true},
		"POST /v1/messages/batches":                                  {Endpoint: "batches", StartsJob: true},
		"GET /v1/files/f/content":                                    {Endpoint: "files"},
		"GET /v1/models":                                             {Endpoint: "models"},
		"DELETE /v1/responses/resp_1":                                {Endpoint: "stored"},
		"POST /v1/responses/resp_1/cancel":                           {Endpoint: "stored"},
		"GET /v1/batches":                                            {Endpoint: "batches"},
		"POST /v1/batches/b/cancel":                                  {Endpoint: "batches"},
		"POST /v1beta/interactions/i:cancel":                         {Endpoint: "stored"},
		"POST /v1/chat/completions/batch":                            {Endpoint: "chat"},
		"POST /v1/threads/t/messages":                                {Endpoint: "resources"},
		"POST /v1/agents/completions":                                {Endpoint: "completions"},
		"POST /v1/agents/sessions":                                   {Endpoint: "sessions", StartsJob: true},
		"POST /serving-endpoints/Llama/invocations":                  {Endpoint: "invocations", Model: "Llama", NeedsShape: true},
		"POST /endpoints/e/invocations-response-stream":              {Endpoint: "invocations", Model: "e", NeedsShape: true, Stream: true},
		"GET /v1/responses":                                          {},
		"GET /v1/chat/completions":                                   {},
		"POST /v1/models/g:newVerb":                                  {},
		"POST /lambda/invoke":                                        {},
		"POST /autocompletions":                                      {},
		"OPTIONS *":                                                  {},
		"CONNECT ":                                                   {},
		"POST /models/" + strings.Repeat("m", 300) + ":embedContent": {Endpoint: "embed_content", Model: strings.Repeat("m", 256)},
	} {
		method, path, _ := strings.Cut(line, " ")
		if got := policy.BuiltinTarget(method, path); got != want {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
}

func TestGoAndRegoKnowTheSameEndpoints(t *testing.T) {
	want := slices.Sorted(slices.Values(wire.Endpoints))
	for _, names := range []string{`object.keys(data.llmlimit.tables.endpoints)`, `{row.endpoint | some row in data.llmlimit.tables.builtin_paths}`} {
		if got := query[[]wire.Endpoint](t, names); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", names, got, want)
		}
	}
}

func TestAnAddedPath(t *testing.T) {
	engine := must(engineWith(t, exampleUnder(t, "## Paths")+`paths contains {"path": "/generate", "endpoint": "resources"}`))(t)
	for path, want := range map[string]wire.Target{
		"/v3/bots/llama/answer?x=1": {Endpoint: "chat", Model: "llama"},
		"/generate":                 {Endpoint: "resources"},
		"/v1/responses":             {Endpoint: "responses"},
		"/answer":                   {},
	} {
		var call policy.Call
		if provider := engine.Begin(&call, post("llm.internal", path)); call.Target != want || (provider == nil) != (want.Endpoint == "") {
			t.Errorf("%s: got %+v and %+v", path, call.Target, provider)
		}
	}
}

func TestAWrongPathIsRefused(t *testing.T) {
	for row, want := range map[string]string{
		`{"path": "/a", "endpoint": "chatt"}`:                     `there is no endpoint "chatt"`,
		`{"path": "/a"}`:                                          "endpoint: is undefined",
		`{"path": "a", "endpoint": "chat"}`:                       `the path "a" must be whole segments`,
		`{"path": "/a", "endpoint": "chat", "method": "GET"}`:     "expected no members but",
		`{"path": "/a", "endpoint": "chat", "needs_model": true}`: "no use without model_after",
	} {
		if _, err := engineWith(t, "package llmlimit.tables\n\npaths contains "+row); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", row, err, want)
		}
	}
}

func TestOtherTrafficAllocatesNothing(t *testing.T) {
	engine, headers := builtinEngine(t), post("shop.example", "/api/v2/orders/7/items")
	var call policy.Call
	if n := testing.AllocsPerRun(10, func() { engine.Begin(&call, headers) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzBuiltinPaths(f *testing.F) {
	f.Add("/openai/deployments/d/./chat%2fcompletions?key=%6b")
	f.Add("/model/arn:a/b/invoke")
	f.Fuzz(func(t *testing.T, path string) {
		if got := policy.BuiltinTarget("POST", path); len(got.Model) > 256 {
			t.Errorf("got %+v", got)
		}
		if got := policy.BuiltinTarget("POST", path+"/chat/completions"); got.Endpoint != wire.EndpointChat && !strings.ContainsAny(path, "?#") {
			t.Errorf("a prefix hid the endpoint: %+v", got)
		}
	})
}
