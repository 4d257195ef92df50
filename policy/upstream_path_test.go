package policy

import (
	"cmp"
	"strings"
	"testing"
)

// Each expected path is the one that the provider's SDK builds on that base URL, or that its reference gives.
func TestPathAndCredentialForEachProvider(t *testing.T) {
	const (
		bearer, azureKey, googleKey = "authorization: Bearer K", "api-key: K", "x-goog-api-key: K"

		chatPath = "/v1/chat/completions"
		azure    = "https://a.openai.azure.com"
		dated    = "?api-version=2024-10-21"
		classic  = "/openai/deployments/dep/chat/completions" + dated
		gemini   = "https://generativelanguage.googleapis.com"
		vertex   = "https://us-central1-aiplatform.googleapis.com"
		project  = "/v1/projects/ours/locations/us-central1"
		theirs   = "/v1beta1/projects/theirs/locations/global"
		generate = "/models/g:generateContent"
		google   = "/publishers/google"
		bedrock  = "https://bedrock-runtime.us-east-1.amazonaws.com"
		arn      = "arn:aws:bedrock:us-east-1:1:inference-profile"
	)
	for _, c := range []struct{ url, model, called, want, credential string }{
		// openai-python: _client.py and lib/azure.py
		{"https://api.openai.com/v1/", "", chatPath + "?key=secret&a=1", chatPath + "?a=1", bearer},
		{"https://api.openai.com/v1", "", "/chat/completions", chatPath, bearer},
		{"https://api.openai.com/v1", "", "/team/v1/responses/resp_1-llmh0123abcd/cancel", "/v1/responses/resp_1/cancel", bearer},
		{"https://api.openai.com/v1", "", classic, chatPath, bearer},
		{"https://api.openai.com/v1", "", "/openai/deployments/v2/chat/completions", chatPath, bearer},
		{"https://api.openai.com/v1", "", "/openai/responses" + dated, "/v1/responses", bearer},
		{"https://api.openai.com/v1", "", "/openai/v1/responses?api-version=preview", "/v1/responses", bearer},
		{"https://api.openai.com/v1", "", "/v1beta/openai/embeddings", "/v1/embeddings", bearer},
		{"https://api.openai.com/v1", "", theirs + "/endpoints/openapi/chat/completions", chatPath, bearer},
		{azure + "/openai/v1", "prod", chatPath, "/openai" + chatPath, azureKey},
		{azure + "/openai/v1", "prod", classic, "/openai" + chatPath, azureKey},
		{azure + "/openai/v1", "", "/openai/v1/images/generations?api-version=preview", "/openai/v1/images/generations?api-version=preview", azureKey},
		{azure, "", chatPath, "/openai" + chatPath, azureKey},
		{azure, "", classic, classic, azureKey},
		{"https://a.openai.azure.us", "", chatPath, "/openai" + chatPath, azureKey},
		{"https://a.services.ai.azure.com/openai/v1", "", "/v1/files", "/openai/v1/files", azureKey},
		{"https://e.eastus.inference.ml.azure.com/v1", "", chatPath, chatPath, bearer},
		{azure + dated, "dep", chatPath, classic, azureKey},
		{azure + dated, "", chatPath, "/openai/deployments/m/chat/completions" + dated, azureKey},
		{azure + "/openai" + dated, "dep", "/openai/deployments/x/chat/completions?api-version=2023-05-15", classic, azureKey},
		{azure + dated, "dep", "/v1/responses", "/openai/responses" + dated, azureKey},
		{azure + "/openai/deployments/dep" + dated, "", chatPath, classic, azureKey},
		{azure + "/openai/deployments/dep" + dated, "", "/v1/files", "/openai/files" + dated, azureKey},
		// anthropic-sdk-python puts /v1 in each endpoint's path.
		{"https://api.anthropic.com", "", "/v1/messages?beta=true", "/v1/messages?beta=true", "x-api-key: K"},
		{"https://api.anthropic.com/v1", "", "/anthropic/v1/messages/count_tokens", "/v1/messages/count_tokens", "x-api-key: K"},
		{"https://a.services.ai.azure.com/anthropic", "", "/v1/messages", "/anthropic/v1/messages", "x-api-key: K"},
		{"https://gateway.ai.cloudflare.com/v1/a/g/anthropic", "", "/v1/messages", "/v1/a/g/anthropic/v1/messages", "x-api-key: K"},
		// google-genai: _api_client.py and files.py; Vertex's reference for express mode
		{gemini, "models/h", "/v1beta/models/g:streamGenerateContent?alt=sse&key=secret", "/v1beta/models/h:streamGenerateContent?alt=sse", googleKey},
		{gemini, "h", "/v1beta/models/g:batchGenerateContent", "/v1beta/models/h:batchGenerateContent", googleKey},
		{gemini, "", "/upload/v1beta/files?key=secret", "/upload/v1beta/files", googleKey},
		{gemini + "/v1beta", "", "/upload/v1beta/files", "/upload/v1beta/files", googleKey},
		{gemini, "", theirs + google + generate, "/v1beta" + generate, googleKey},
		{gemini + "/v1beta/openai/", "", chatPath, "/v1beta/openai/chat/completions", bearer},
		{vertex + project, "", theirs + google + generate, project + google + generate, googleKey},
		{vertex + project, "", "/v1beta" + generate, project + google + generate, googleKey},
		{vertex + project, "", theirs + "/cachedContents", project + "/cachedContents", googleKey},
		{vertex + project, "c@1", theirs + "/publishers/anthropic/models/x:rawPredict", project + "/publishers/anthropic/models/c@1:rawPredict", googleKey},
		{vertex + project, "c@1", theirs + "/publishers/anthropic/models/count-tokens:rawPredict", project + "/publishers/anthropic/models/count-tokens:rawPredict", googleKey},
		{vertex, "", theirs + google + generate, theirs + google + generate, googleKey},
		{"https://aiplatform.googleapis.com", "", "/v1beta" + generate, "/v1beta1" + google + generate, googleKey},
		{vertex + project + "/endpoints/openapi", "", chatPath, project + "/endpoints/openapi/chat/completions", bearer},
		// Bedrock's guide, "Use an Amazon Bedrock API key"; openai-python: lib/bedrock.py
		{bedrock, "us.claude-v1:0", "/model/claude-v1%3A0/converse-stream", "/model/us.claude-v1:0/converse-stream", bearer},
		{bedrock, arn + "/x", "/bedrock/model/a%2Fb/invoke", "/model/" + arn + "%2Fx/invoke", bearer},
		{"https://bedrock-mantle.us-east-1.api.aws/openai/v1", "", "/v1/responses", "/openai/v1/responses", bearer},
		// Servers that take OpenAI's or Anthropic's SDK
		{"https://api.groq.com/openai/v1", "", chatPath, "/openai" + chatPath, bearer},
		{"https://api.groq.com", "", "/openai" + chatPath, "/openai" + chatPath, bearer},
		{"https://openrouter.ai/api/v1", "", chatPath, "/api" + chatPath, bearer},
		{"https://openrouter.ai/api", "", "/v1/messages", "/api/v1/messages", bearer},
		{"https://api.deepseek.com", "", chatPath, "/chat/completions", bearer},
		{"https://api.deepseek.com/anthropic", "", "/v1/messages", "/anthropic/v1/messages", "x-api-key: K"},
		{"http://vllm:8000/v1", "", classic, chatPath, bearer},
		{"http://vllm:8000/v1", "", "/openai/v1/files", "/v1/files", bearer},
		{"http://localhost:11434", "", "/api/chat", "/api/chat", bearer},
	} {
		model := ""
		if c.model != "" {
			model = `,"model":"` + c.model + `"`
		}
		e, _ := newEngine(t, `{"tenant":"namespace","pools":[{"name":"p","upstreams":[{"name":"u","key_env":"K","url":"`+c.url+`"`+model+`}]}]}`, "")
		// What the caller named must not decide how the upstream is addressed.
		for _, host := range []string{"llm.internal", "caller.openai.azure.com"} {
			named, pool := new(Call), e.config.Pools[0]
			e.Begin(named, headers(":method", "POST", ":authority", host, ":path", c.called))
			named.Model = cmp.Or(named.Target.Model, "m")
			routed := named.Via(pool.Upstreams[0])
			name, value := routed.Upstream.CredentialHeader(&routed, "K")
			equal(t, c.url+" for "+host+c.called, []any{routed.Upstream.PathFor(&routed), name + ": " + value, pool.Misfit(named)}, []any{c.want, c.credential, ""})
		}
	}
}

func TestAModelCannotLeadToAnotherPath(t *testing.T) {
	e, _ := newEngine(t, `{"pools":[{"name":"p","upstreams":[{"name":"u","url":"https://a.openai.azure.com?api-version=2024-10-21"}]}]}`, "")
	for _, model := range []string{"..", "../files", "a?b", "a%2fb", ""} {
		c := begin(e)
		c.Model = model
		if path := e.config.Upstream("u").PathFor(c); strings.Contains(path, deployments) {
			t.Errorf("%q gives %s", model, path)
		}
	}
}
