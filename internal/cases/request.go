package cases

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/provider"
	"github.com/llmlimit/llmlimit/internal/sdk"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// request describes a call. A case's request is the default for its steps'.
type request struct {
	url, method string
	headers     host.Headers
	// key is sent as a bearer token.
	key              string
	hasKey           bool
	route, principal string
	sdk              sdk.SDK
	attempt, retries int
	timeout          time.Duration
	// turns is for a WebSocket. known is what the policy says of its path, or of a gRPC method's.
	turns int
	known wire.Target

	// Without a body, one is made from the fields after it.
	body                   string
	hasBody                bool
	model, serviceTier     string
	inputTokens, maxTokens int
	stream                 bool
}

const defaultTokens, defaultModel = 10, "test-model"

var (
	defaultRequest = request{url: "https://api.openai.com/v1/chat/completions", inputTokens: defaultTokens}

	bodyKeys    = []string{"model", "input_tokens", "max_tokens", "service_tier", "stream"}
	requestKeys = slices.Concat(bodyKeys, []string{
		"url", "method", "headers", "key", "claims", "route", "principal", "sdk", "attempt", "retries", "timeout", "body", "turns",
	})
)

// with returns r changed by the keys that n gives.
func (r request) with(n node) request {
	f := n.Members(requestKeys...)
	if address := f["url"]; address.Given() {
		r.url = strings.TrimSpace(address.Verbatim())
		if err := checkURL(r.url); err != nil {
			address.Fail("%v", err)
		}
	}
	setText(&r.method, f["method"])
	r.headers = readHeaders(f["headers"], r.headers)
	setText(&r.key, f["key"])
	if claims := f["claims"]; claims.Given() {
		if !claims.Value.IsObject() {
			claims.Expected("a mapping")
		}
		r.key = unsignedToken([]byte(bodyOf(claims)))
		if f["key"].Given() {
			claims.Fail("the token takes the key's place, so give the key under headers")
		}
	}
	r.hasKey = r.hasKey || f["key"].Given() || f["claims"].Given()
	setText(&r.route, f["route"])
	setText(&r.principal, f["principal"])
	if name := f["sdk"]; name.Given() {
		r.sdk = document.Scalar(name, "the name of an SDK", sdk.Find)
	}
	setCount(&r.attempt, f["attempt"], 0, maxRetries)
	setCount(&r.retries, f["retries"], 0, maxRetries)
	setCount(&r.turns, f["turns"], 1, maxCalls)
	setDuration(&r.timeout, f["timeout"], maxDelay)
	r.readBody(f)
	return r
}

func (r *request) readBody(f map[string]node) {
	if body := f["body"]; body.Given() {
		r.body, r.hasBody = bodyOf(body), true
	}
	for _, key := range bodyKeys {
		if f[key].Given() && r.hasBody {
			f[key].Fail("describes a body to make, but the request has a body")
		}
	}
	setText(&r.model, f["model"])
	setText(&r.serviceTier, f["service_tier"])
	setCount(&r.inputTokens, f["input_tokens"], 0, maxTokens)
	setCount(&r.maxTokens, f["max_tokens"], 1, maxTokens)
	setSwitch(&r.stream, f["stream"])
}

// checkURL never repeats the URL, whose query may hold a key.
func checkURL(address string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "ws", "wss", "grpc"}, u.Scheme) {
		return errors.New("expected a whole URL, such as " + defaultRequest.url)
	}
	return nil
}

// check refuses what would have no effect.
func (r *request) check(n node) {
	switch {
	case n.Failed():
	case r.model != "" && !r.hasBody && r.target().Model != "":
		n.Fail("the URL names the model, so the request's model would have no effect")
	case r.turns > 0 && !r.isSocket():
		n.Fail("turns is for a WebSocket, whose URL starts with wss://")
	case r.hasBody && r.isGRPC():
		n.Fail("a gRPC request is made from model, input_tokens and max_tokens, and takes no body")
	case r.serviceTier != "" && r.isGRPC():
		n.Fail("a gRPC request is made from model, input_tokens and max_tokens, and takes no service_tier")
	case r.attempt > 0 && !r.sdk.CountsTries():
		n.Fail("attempt needs an sdk that counts its tries, such as openai-python")
	}
}

func (r *request) target() wire.Target {
	u, _ := url.Parse(r.url) // checkURL has passed it
	return policy.BuiltinTarget("POST", u.RequestURI())
}

func (r *request) streams() bool {
	if r.hasBody {
		var skimmer wire.RequestSkimmer
		skimmer.Reset(wire.Headers(r.headers))
		skimmer.Write([]byte(r.body))
		return skimmer.Finish().Stream || r.target().Stream
	}
	return r.stream || r.target().Stream
}

// readHeaders adds to inherited, of which it replaces those that it names.
func readHeaders(n node, inherited host.Headers) host.Headers {
	headers := slices.Clone(inherited)
	n.Entries(headerName, func(name string, values node) {
		headers = slices.DeleteFunc(headers, func(h [2]string) bool { return h[0] == name })
		for _, value := range items(values) {
			if !httpguts.ValidHeaderFieldValue(value.Verbatim()) {
				value.Fail("a header cannot hold a line break or another control character")
			}
			if !isWord(value, "absent") {
				headers = append(headers, [2]string{name, strings.TrimSpace(value.Verbatim())})
			}
		}
	})
	return headers
}

func headerName(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) {
		return "", errors.New("is not a header's name; is a space missing after a colon?")
	}
	return strings.ToLower(text), nil
}

// unsignedToken will do because the filter does not verify tokens.
func unsignedToken(claims []byte) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode(claims) + "." + encode([]byte("unsigned"))
}

// size is at least that of the body.
func (r *request) size() int {
	const bytesPerToken = 5
	return len(r.body) + bytesPerToken*r.inputTokens
}

func (r *request) makeBody() string {
	switch {
	case r.isSocket() && !r.hasBody:
		return r.turn()
	case r.isGRPC():
		return r.grpcBody()
	case r.hasBody || strings.EqualFold(r.method, "GET"):
		return r.body
	}
	body := map[string]any{"messages": []any{map[string]string{"role": "user", "content": provider.Prompt(r.inputTokens)}}}
	if r.target().Model == "" {
		body["model"] = cmp.Or(r.model, defaultModel)
	}
	if r.maxTokens > 0 {
		body["max_tokens"] = r.maxTokens
	}
	if r.serviceTier != "" {
		body["service_tier"] = r.serviceTier
	}
	if r.stream {
		body["stream"] = true
	}
	return jsonText(body)
}

// build returns the request for a try, counted from 0. The case's own headers win over those made for it.
func (r *request) build(body string, try int) host.Request {
	made, method := r.sdk.Headers(sdk.Try{Number: r.attempt + try}), strings.ToUpper(r.method)
	switch {
	case r.isSocket():
		method = "GET"
	case r.isGRPC():
		made = append(made, [2]string{"content-type", "application/grpc"})
	case body != "":
		made = append(made, [2]string{"content-type", "application/json"})
	}
	if key := r.credential(); key != "" {
		made = append(made, [2]string{"authorization", "Bearer " + key})
	}
	made = slices.DeleteFunc(made, func(h [2]string) bool { return r.headers.Values(h[0]) != nil })
	properties := host.Properties{}
	if r.route != "" {
		properties["xds.route_name"] = r.route
	}
	if r.principal != "" {
		properties["connection.uri_san_peer_certificate"] = r.principal
	}
	return host.Request{
		Method: method, URL: r.url, Headers: append(made, r.headers...),
		Body: body, Timeout: r.timeout, Properties: properties, HTTP2: r.isGRPC(), Chunked: r.isGRPC(),
	}
}

func (r *request) credential() string {
	if r.hasKey || wire.Credential(append(wire.Headers{{":path", r.url}}, r.headers...), nil) != "" {
		return r.key
	}
	return "test-key"
}
