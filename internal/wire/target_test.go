package wire

import (
	"encoding/base64"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var testPaths = func() (paths Paths) {
	for _, rule := range []PathRule{
		{Pattern: "/chat/completions", ModelAfter: "/deployments/", Target: Target{Endpoint: EndpointChat}},
		{Pattern: "/*:generateContent", ModelAfter: "models/", Target: Target{Endpoint: EndpointGenerateContent}},
		{Pattern: "/model/*/invoke", ModelAfter: "/model/", Target: Target{Endpoint: EndpointInvoke}},
		{Pattern: "/files/*/*", Methods: MethodsAny, Target: Target{Endpoint: EndpointFiles}},
	} {
		if err := paths.Add(rule); err != nil {
			panic(err)
		}
	}
	return paths
}()

func TestPathsAgreeWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(most int, segments ...string) (path string) {
		for range 1 + random.IntN(most) {
			path += "/" + segments[random.IntN(len(segments))]
		}
		return path
	}
	matches := 0
	for range 2000 {
		pattern := join(3, "a", "Ab", "*", "*:b", "*b")
		var paths Paths
		if err := paths.Add(PathRule{Pattern: pattern, Target: Target{Endpoint: EndpointChat}}); (err != nil) != (strings.Trim(pattern, "/*") == "") {
			t.Fatalf("%s: %v", pattern, err)
		} else if err != nil {
			continue
		}
		expression := regexp.MustCompile("(?i)" + strings.ReplaceAll(pattern, "*", "[^/]*") + "$")
		for range 10 {
			path := join(5, "a", "aB", "b", "x:b", ":b", "ba")
			got := paths.Target("POST", path).Endpoint != ""
			if got != expression.MatchString(path) {
				t.Fatalf("%s on %s: got %v", pattern, path, got)
			}
			if got {
				matches++
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d paths matched", matches)
	}
}

func TestPatternsThatCouldNeverFitAreRefused(t *testing.T) {
	for _, pattern := range []string{"", "/", "a", "/a/", "/a?b", "/a//b", "/a/../b", "/a*", "/a/*/*/*/*/*"} {
		if new(Paths).Add(PathRule{Pattern: pattern}) == nil {
			t.Errorf("%q was accepted", pattern)
		}
	}
}

func TestEndpoints(t *testing.T) {
	if !EndpointCountTokens.Free() || EndpointChat.Free() || Endpoint("").Free() {
		t.Error("only endpoints that are known to spend nothing are free")
	}
	for endpoint, want := range map[Endpoint]Envelope{"": "openai", "messages": "anthropic", "embed_content": "google", "invoke": "aws", "dashscope": "dashscope"} {
		if got := endpoint.Envelope(); got != want {
			t.Errorf("%q: got %q, want %q", endpoint, got, want)
		}
	}
}

func TestEverySpellingOfACredentialIsOneKey(t *testing.T) {
	const signed = "AWS4-HMAC-SHA256 Credential=k-1/20270101/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature=00"
	for _, h := range []Headers{
		{{"authorization", "Bearer k-1"}},
		{{"authorization", " bEARER \t k-1 "}},
		{{"authorization", "k-1"}},
		{{"authorization", "Bearer k-1,Bearer made-up"}},
		{{"authorization", "Bearer "}, {"x-api-key", "k-1"}},
		{{"x-api-key", ""}, {"x-api-key", "Bearer k-1"}},
		{{"api-key", "k-1"}, {":path", "/?key=other"}},
		{{"x-goog-api-key", "k-1"}},
		{{":path", "/m:generateContent?alt=sse&monkey=a&key=&%6Bey=k%2D1#x"}},
		{{"authorization", signed}},
		{{":path", "/?X-Amz-Credential=k-1%2F20270101%2Fus-east-1&X-Amz-Signature=00"}},
	} {
		if got := Credential(h, nil); got != "k-1" {
			t.Errorf("%q: got %q", h, got)
		}
		if want := strings.Contains(h[0][1], "Signature"); Signed(h) != want {
			t.Errorf("%q: Signed is not %v", h, want)
		}
	}
	both := Headers{{"authorization", "Bearer a"}, {"x-api-key", "b"}}
	if first, preferred, none := Credential(both, nil), Credential(both, []string{"x-api-key"}), Credential(nil, nil); first != "a" || preferred != "b" || none != "" {
		t.Errorf("got %q, %q and %q", first, preferred, none)
	}
}

func TestIsSecretHeader(t *testing.T) {
	for _, name := range append(strings.Fields("Proxy-Authorization cookie set-cookie x-amz-security-token x-client-secret apikey x-auth x-envoy-original-path"), credentialHeaders...) {
		if !IsSecretHeader(name) {
			t.Errorf("%s is not hidden", name)
		}
	}
	for name := range strings.FieldsSeq("user-agent x-team x-ratelimit-remaining-tokens x-amzn-bedrock-input-token-count x-monkey :authority") {
		if IsSecretHeader(name) {
			t.Errorf("%s is hidden", name)
		}
	}
}

func TestClaims(t *testing.T) {
	const claims = `{"sub":"team?>"}`
	deep := `{"a":` + strings.Repeat("[", 9999) + strings.Repeat("]", 9999) + "}"
	token := func(payload string) string { return "h." + base64.URLEncoding.EncodeToString([]byte(payload)) + ".s" }
	for token, want := range map[string]string{
		token(claims): claims, strings.ReplaceAll(token(claims), "=", ""): claims,
		token("[1]"): "", token(`{"a":`): "", token(deep): "", "sk-1": "", "a.!.c": "", token(claims) + ".d": "",
	} {
		if got := Claims(token); got != want {
			t.Errorf("%.40s: got %.40q, want %q", token, got, want)
		}
	}
}

func FuzzTarget(f *testing.F) {
	f.Add("/openai/deployments/d/./chat%2fcompletions?key=%6b")
	f.Add("/model/arn:a/b/invoke")
	f.Fuzz(func(t *testing.T, path string) {
		Credential(Headers{{":path", path}, {"x-api-key", path}}, nil)
		if got := testPaths.Target("POST", path); len(got.Model) > maxModel {
			t.Errorf("got %+v", got)
		}
		if got := testPaths.Target("POST", path+"/chat/completions"); got.Endpoint != EndpointChat && !strings.ContainsAny(path, "?#") {
			t.Errorf("a prefix hid the endpoint: %+v", got)
		}
	})
}
