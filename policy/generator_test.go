package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// sample is a line of the built-in policy's corpus of refusals.
type sample struct {
	Host, Path, Body string
	Status           int
	Headers          map[string]string
}

// exchange is a generated request and its refusal.
type exchange struct {
	headers, claims map[string]string
	model, route    string
	stream          bool
	refusal         sample
	local           *Local
}

func sortedHeaders(m map[string]string) wire.Headers {
	var h wire.Headers
	for _, name := range slices.Sorted(maps.Keys(m)) {
		h = append(h, [2]string{strings.ToLower(name), m[name]})
	}
	return h
}

func (x exchange) request() wire.Headers {
	h := sortedHeaders(x.headers)
	if len(x.claims) > 0 {
		payload, _ := json.Marshal(x.claims)
		h = append(wire.Headers{{"authorization", bearerJWT(string(payload))}}, h...)
	}
	return h
}

func (x exchange) response(p *Provider, now time.Time) *Response {
	if x.local != nil {
		return &Response{Status: 429, Limits: wire.NoLimits(), Local: x.local}
	}
	h := sortedHeaders(x.refusal.Headers)
	return &Response{
		Status: x.refusal.Status, Headers: h, Failure: wire.ParseFailure(h, []byte(x.refusal.Body)), Replaceable: x.stream,
		Limits: wire.ParseLimits(h, p.LimitHeaders, func() time.Time { return now }),
	}
}

// generator changes an exchange a little at a time, since a stale answer
// shows only between calls that are nearly alike.
type generator struct {
	*rand.Rand
	samples []sample
	// words are the policy's own strings, which serve as names and values.
	words, headerNames []string
	last               exchange
}

func newGenerator(t *testing.T, policy *compile.Output, r *rand.Rand) *generator {
	corpus, err := os.ReadFile("../rego/testdata/refusals.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	g := &generator{Rand: r, words: []string{"", "nightly", "search"}, headerNames: []string{"x-team", "x-workload"}}
	for line := range bytes.Lines(corpus) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			t.Fatal(err)
		}
		g.samples = append(g.samples, s)
	}
	for _, name := range slices.Sorted(maps.Keys(policy.Modules)) {
		if !strings.HasPrefix(name, compile.BuiltinPrefix) {
			ast.WalkTerms(policy.Modules[name], g.learn)
		}
	}
	g.last = exchange{headers: map[string]string{":method": "POST"}, claims: map[string]string{}}
	g.changeRefusal(true)
	return g
}

func (g *generator) learn(term *ast.Term) bool {
	if word, ok := term.Value.(ast.String); ok && !slices.Contains(g.words, string(word)) {
		g.words = append(g.words, string(word))
		if strings.HasPrefix(string(word), "x-") {
			g.headerNames = append(g.headerNames, string(word))
		}
	}
	return false
}

func (g *generator) pick(values ...string) string { return values[g.IntN(len(values))] }

// change sets a member, or now and then removes it.
func (g *generator) change(m map[string]string, name string, values ...string) {
	m[name] = g.pick(values...)
	if g.IntN(4) == 0 {
		delete(m, name)
	}
}

func (g *generator) changeRefusal(withTarget bool) {
	x := &g.last
	x.refusal, x.local = g.samples[g.IntN(len(g.samples))], nil
	x.refusal.Headers = maps.Collect(maps.All(x.refusal.Headers))
	if withTarget {
		x.headers[":authority"], x.headers[":path"] = x.refusal.Host, cmp.Or(x.refusal.Path, "/v1/chat/completions")
	}
}

func (g *generator) next() exchange {
	x := &g.last
	switch g.IntN(20) {
	case 0, 1:
		g.changeRefusal(true)
	case 2:
		g.changeRefusal(false)
	case 3:
		x.headers[":authority"] = g.pick("localhost:10000", "llm.internal", "API.openai.com", g.pick(g.words...))
	case 4:
		x.headers[":path"] = g.pick("/v1/messages", "/v1/models", "/cart", "/v1beta/models/g:generateContent?key=k", "/model/claude/converse")
	case 5:
		g.change(x.headers, "user-agent", "OpenAI/Python 2.8.1", "Anthropic/JS 0.60.0", "Boto3/1.40.0 Botocore/1.40.0", "curl/8", "")
	case 6:
		g.change(x.headers, g.pick("x-stainless-retry-count", "x-stainless-timeout"), "0", "1", "7", "", "many", "99999999999999999999")
	case 7:
		g.change(x.headers, g.pick("authorization", "x-api-key", "api-key", "anthropic-version"), testKey, "", "AWS4-HMAC-SHA256 Credential=ID/x")
	case 8:
		x.model = g.pick("", "gpt-5", "claude-3-5-haiku", "us.anthropic.claude-sonnet-4", strings.ToLower(g.pick(g.words...)))
	case 9:
		x.stream, x.route = g.IntN(2) == 0, g.pick("", "llm")
	case 10:
		g.change(x.refusal.Headers, g.pick("retry-after", "retry-after-ms", "x-ratelimit-remaining-tokens", "x-should-retry"), "0", "3", "900", "false", "")
	case 11:
		x.local = &Local{Class(g.pick(classNames[1:]...)), "all rpm", time.Duration(g.IntN(3)) * 8 * time.Minute}
	case 12, 13:
		g.change(x.claims, g.pick(g.words...), g.words...)
	default:
		g.change(x.headers, g.pick(g.headerNames...), g.words...)
	}
	return *x
}
