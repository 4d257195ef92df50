package policy

import (
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// headerLines reads one "name value" from each line.
func headerLines(text string) (h wire.Headers) {
	for line := range strings.SplitSeq(text, "\n") {
		name, value, _ := strings.Cut(line, " ")
		h = append(h, [2]string{strings.ToLower(name), value})
	}
	return h
}

// FuzzHeaders takes any request and response headers through every parser that reads them.
// The built-in policy must reach its decisions, and the key must stay out of its input.
func FuzzHeaders(f *testing.F) {
	const secret = "Zq7Xv2Lk9Wm4"
	f.Add(":authority api.openai.com\n:path /v1/chat/completions\nuser-agent OpenAI/Python 2.8.1\nx-stainless-retry-count 1\nx-stainless-timeout 60\naccept-encoding br, gzip;q=0.5",
		"x-ratelimit-limit-tokens 30000\nx-ratelimit-remaining-tokens 5\nx-ratelimit-reset-tokens 2m59.56s\nretry-after 3")
	f.Add(":authority bedrock-runtime.us-east-1.amazonaws.com:443\n:path /model/arn:a%2Fb/invoke\nauthorization AWS4-HMAC-SHA256 Credential=AKID/2027/x\namz-sdk-request attempt=2; max=3\nuser-agent Boto3/1.40.0 Botocore/1.40.0",
		"x-amzn-errortype ThrottlingException:http://x\nx-amz-retry-after 1500\ndate Sat, 02 Jan 2027 04:00:00 GMT\nretry-after Sat, 02 Jan 2027 04:00:09 GMT")
	f.Add(":authority api.anthropic.com\n:path /v1/messages?key=%6b\nauthorization "+bearerJWT(`{"org":{"id":7}}`)+"\ncontent-type multipart/form-data; boundary=\"a\"\ncontent-encoding gzip",
		"anthropic-ratelimit-requests-limit 50\nanthropic-ratelimit-requests-remaining 0\nanthropic-ratelimit-requests-reset 2027-01-15T08:00:09Z\nretry-after-ms 1e3")
	e, host := newEngine(f, `{"tenant":"claim:org.id","limits":[{"name":"l","match":{"path":"/v1/*","headers":{"x-a":"b*"}},"rpm":1}]}`, "")
	f.Fuzz(func(t *testing.T, request, response string) {
		var c Call
		h, answer := append(headerLines(request), [2]string{":method", "POST"}, [2]string{"x-api-key", secret}), headerLines(response)
		new(wire.RequestSkimmer).Reset(h)
		new(wire.AnswerReader).Reset(answer)
		wire.NarrowAcceptEncoding(h.Get("accept-encoding"))
		provider := e.Begin(&c, h)
		if provider == nil {
			return
		}
		applying(&c)
		r := &Response{Status: 429, Headers: answer, Limits: wire.ParseLimits(answer, provider.LimitHeaders, host.Now)}
		r.Limits.Spell(answer, func(name, value string) {
			if strings.ContainsAny(name+value, "\r\n\x00") || strings.HasPrefix(value, "-") {
				t.Errorf("it would send %q: %q", name, value)
			}
		}, func(string) {})
		client, verdict := c.Client(), c.Judge(r)
		if client.Attempt < 0 || client.Timeout < 0 || verdict.Wait < 0 || verdict.Backoff < 0 {
			t.Errorf("out of range: %+v, %+v", client, verdict)
		}
		if errors := host.errors; errors != nil {
			host.errors = nil
			t.Error(errors)
		}
		if len(request)%16 == 0 && !strings.Contains(request+response, secret) { // explaining is slow
			if input := string(eval.ToJSON(c.Explain(StageJudge, r).Input)); strings.Contains(input, secret) {
				t.Errorf("the policy can read the key: %s", input)
			}
		}
	})
}
