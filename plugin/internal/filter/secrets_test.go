package filter_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

const (
	secretKey    = "sk-Marked7Credential9Zq"
	secretPrompt = "Marked3Prompt5Xv"
)

// expectNoSecret looks for a part of either secret, in any case, as hex and as base64.
func expectNoSecret(t *testing.T, where, text string) {
	t.Helper()
	for _, part := range []string{"Marked7Crede", "Marked3Promp"} {
		for _, form := range []string{part, hex.EncodeToString([]byte(part)), base64.StdEncoding.EncodeToString([]byte(part))} {
			if strings.Contains(strings.ToLower(text), strings.ToLower(form)) {
				t.Errorf("%s holds a secret: %.300q", where, text)
			}
		}
	}
}

// markedRequests has the key in each place where a provider takes one.
func markedRequests() []host.Request {
	body := strings.ReplaceAll(prompt("m", 3, ""), "word", secretPrompt)
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"someone"}`)) + "." + secretKey
	const gemini, bedrock = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent", "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse"
	return []host.Request{
		post(chatURL, secretKey, body),
		post(chatURL, jwt, body),
		post(chatURL, secretKey, gzipped(body), "content-encoding", "gzip"),
		post(chatURL, secretKey, secretPrompt+" is not JSON"),
		post(chatURL, secretKey, strings.ReplaceAll(prompt("m", 5000, ""), "word", secretPrompt)),
		post("https://user:"+secretKey+"@api.openai.com/v1/chat/completions", "", body),
		{URL: messagesURL, Body: body, Headers: pairs("x-api-key", secretKey, "cookie", "session="+secretKey)},
		{URL: "https://x.openai.azure.com/openai/deployments/d/chat/completions", Body: body, Headers: pairs("api-key", secretKey)},
		{URL: gemini + "?key=" + secretKey, Body: body, Headers: pairs("referer", "https://app.example/?key="+secretKey)},
		{URL: gemini, Body: body, Headers: pairs("x-goog-api-key", secretKey)},
		{URL: bedrock, Body: body, Headers: pairs("authorization", "AWS4-HMAC-SHA256 Credential="+secretKey+"/20270101/us-east-1/bedrock/aws4_request", "x-amz-security-token", secretKey)},
	}
}

// echoingAnswers repeat both secrets, as providers' errors and models do.
func echoingAnswers() []host.Response {
	const echo = secretKey + " " + secretPrompt
	said := func(status int, message, code string) host.Response {
		return failure(status, fmt.Sprintf(`{"error":{"message":%q,"code":%q,"type":%[2]q}}`, message, code))
	}
	return []host.Response{
		failure(200, `{"model":"`+echo+`","choices":[{"message":{"content":"`+echo+`"}}],"usage":{"prompt_tokens":5,"completion_tokens":5}}`),
		said(401, "Incorrect API key provided: "+echo, "invalid_api_key"),
		said(400, "Invalid value: "+echo, secretPrompt),
		said(429, "Rate limit reached for "+echo+". Please try again in 20ms.", secretPrompt),
		said(429, "You exceeded your current quota: "+echo, "insufficient_quota"),
		said(200, "Overloaded by "+echo, "overloaded_error"),
		failure(503, echo),
		{Abort: true},
	}
}

// This policy fails on what it reads, so that the filter has errors to log.
const clumsyPolicy = `package llmlimit.custom
class := input.response.error.message if input.response.status == 429
wait_ms := input.response.body if input.response.status == 400
priority := json.marshal(input) if input.request.host == "api.anthropic.com"
`

func TestSecretsReachNoLogMetricHeaderOrSharedValue(t *testing.T) {
	const limits = `"limits":[{"name":"l","per":["key","model"],"rpm":60,"burst":{"rpm":1},"tpm":1000000,"concurrency":5,"max_wait":"1500ms"},
		{"name":"common","per":[],"shares":{"*":1},"rpm":100000}]`
	for name, config := range map[string]string{
		"limits":        `{` + limits + `}`,
		"status":        `{"status":{"keys":"sha256:0123456789abcdef"},"prices":{"*":{"input":1,"output":1}},` + limits + `}`,
		"rewriting":     `{"errors":"openai","stream_errors":"status","tenant":"claim:sub","retry":{"attempts":1},` + limits + `}`,
		"shadow":        `{"shadow":true,` + limits + `}`,
		"clumsy policy": `{"policy":"` + planOf(t, clumsyPolicy) + `",` + limits + `}`,
	} {
		for _, install := range []host.Install{host.Flag, host.Pair, host.Single} {
			t.Run(name+"/"+install.String(), func(t *testing.T) {
				logged := 0
				h, err := host.New(t.Context(), host.Config{Plugin: config, Install: install, BufferLimit: smallBuffer, OnLog: func(line host.Log) {
					logged++
					expectNoSecret(t, "the log", line.Text)
				}})
				if err != nil {
					t.Fatal(err)
				}
				defer h.Close()
				for _, r := range markedRequests() {
					for _, answer := range echoingAnswers() {
						calls, _ := together(h, 3, r, always(answer)) // one passes, one waits and one is refused
						expectNoSecretIn(t, h, calls)
						h.Advance(time.Minute)
					}
				}
				expectNoSecret(t, "a metric", fmt.Sprint(h.Metrics()))
				if h.Metric("llmlimit_refusals_total", "source=upstream") == 0 || name == "clumsy policy" && logged == 0 {
					t.Errorf("the calls missed their paths: %d lines logged, and %v", logged, h.Metrics())
				}
			})
		}
	}
}

func expectNoSecretIn(t *testing.T, h *host.Host, calls []*host.Call) {
	t.Helper()
	for _, c := range calls {
		expectNoSecret(t, "a response's header", fmt.Sprint(c.Headers, c.Details()))
		for _, field := range []string{"tenant", "class", "reason", "model"} {
			expectNoSecret(t, "the access log", c.FilterState("llmlimit_"+field))
		}
		if c.Headers.Get("x-llmlimit-source") == "local" {
			expectNoSecret(t, "a local refusal", c.Body)
		}
	}
	for key, value := range h.SharedData() {
		expectNoSecret(t, "shared data", key+value)
	}
}

func TestASecretSentAsTheModelBecomesNoLabel(t *testing.T) {
	h := start(t, limits(`{"name":"l","per":["model"],"rpd":1}`))
	calls, _ := together(h, 2, post(chatURL, "k", prompt(secretKey, 1, "")), always(failure(404, `{"error":{"message":"No such model."}}`)))
	expectNoSecretIn(t, h, calls)
	expectNoSecret(t, "a metric", fmt.Sprint(h.Metrics()))
}

func TestACredentialInTheWrongPlaceIsShownAsItsDigest(t *testing.T) {
	key := secretKey + strings.Repeat("Ab3", 48) // as long as OpenAI's
	digest := policy.Digest(key)
	receipt := failure(200, `{"id":"resp_1","object":"response","status":"queued","background":true}`)
	for name, c := range map[string]struct {
		request host.Request
		answer  host.Response
		// field is the access log's, if it has one.
		per, field string
	}{
		"tenant":          {post(chatURL, "k", prompt("gpt", 1, ""), "x-team", key), usage(1, 1), "tenant", "tenant"},
		"model":           {post(chatURL, "k", prompt(key, 1, "")), usage(1, 1), "tenant", "model"},
		"path's model":    {post("https://x.openai.azure.com/openai/deployments/"+key+"/chat/completions", "k", prompt("", 1, "")), usage(1, 1), "tenant", "model"},
		"receipt's model": {post("https://api.openai.com/v1/responses", "k", `{"model":"`+key+`","input":"a","background":true}`), receipt, "tenant", "model"},
		"tier":            {post(chatURL, "k", prompt("gpt", 1, `"service_tier":"`+key+`",`)), usage(1, 1), "tenant", ""},
		"header's bucket": {post(chatURL, "k", prompt("gpt", 1, ""), "x-user", key), usage(1, 1), "header:x-user", ""},
		"model's bucket":  {post(chatURL, "k", prompt(key, 1, "")), usage(1, 1), "model", "model"},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, host.Config{Workers: 1, Plugin: `{` + statusSection + `,"tenant":"header:x-team","prices":{"*":{"input":1,"output":1}},
				"limits":[{"name":"l","per":"` + c.per + `","rpd":1,"budget":{"day":9},"scope":"proxy"}]}`})
			served, refused := h.Do(c.request, always(c.answer)), h.Do(c.request, nil)
			expect(t, served, 200)
			expect(t, refused, 429)
			expectNoSecretIn(t, h, []*host.Call{served, refused})
			expectNoSecret(t, "a metric", fmt.Sprint(h.Metrics()))
			report := string(new(askStatus(t, h)).JSON())
			expectNoSecret(t, "the status", report)
			same(t, "the digest is in "+report, strings.Contains(report, digest), true)
			if c.field != "" {
				same(t, "the access log", served.FilterState("llmlimit_"+c.field), digest)
				same(t, "spend", h.Metric("llmlimit_spend_micros_total", c.field+"="+digest) > 0, true)
			}
		})
	}
}

// planOf compiles a custom policy for the configuration's policy key.
func planOf(t *testing.T, source string) string {
	t.Helper()
	out, err := compile.Policy(fstest.MapFS{"custom.rego": {Data: []byte(source)}})
	if err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(out.Plan)
}
