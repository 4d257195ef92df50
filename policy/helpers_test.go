package policy

import (
	"encoding/base64"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy/compile"
)

const testKey = "sk-test-Secret/0123456789"

type testHost struct {
	properties map[string]string // by the last part of the path
	now        time.Time
	errors     []error
}

func (h *testHost) Property(path ...string) string { return h.properties[path[len(path)-1]] }
func (h *testHost) Now() time.Time                 { return h.now }
func (h *testHost) PolicyError(err error)          { h.errors = append(h.errors, err) }

// customFiles puts the first line of rules on line 2 of custom.rego.
func customFiles(rules string) fstest.MapFS {
	return fstest.MapFS{"custom.rego": {Data: []byte("package llmlimit.custom\n" + rules)}}
}

func newEngine(t testing.TB, config, rules string) (*Engine, *testHost) {
	t.Helper()
	c := mustParse(t, config)
	if rules != "" {
		out, err := compile.Policy(customFiles(rules))
		if err != nil {
			t.Fatal(err)
		}
		c.Plan = out.Plan
	}
	host := &testHost{properties: map[string]string{}, now: time.Unix(1_800_000_000, 0)}
	e, err := NewEngine(c, host)
	if err != nil {
		t.Fatal(err)
	}
	return e, host
}

func headers(pairs ...string) wire.Headers {
	var h wire.Headers
	for i := 0; i < len(pairs); i += 2 {
		h = append(h, [2]string{pairs[i], pairs[i+1]})
	}
	return h
}

// chat returns the headers of a call by OpenAI's Python SDK, with the given ones in place of its own.
func chat(pairs ...string) wire.Headers {
	changes := headers(pairs...)
	var h wire.Headers
	for _, header := range headers(
		":authority", "api.openai.com", ":path", "/v1/chat/completions", ":method", "POST", ":scheme", "https",
		"accept", "application/json", "accept-encoding", "gzip, deflate", "content-type", "application/json", "content-length", "120",
		"user-agent", "OpenAI/Python 2.8.1", "x-stainless-lang", "python", "x-stainless-package-version", "2.8.1",
		"x-stainless-os", "Linux", "x-stainless-arch", "x64", "x-stainless-runtime", "CPython", "authorization", "Bearer "+testKey,
		"x-stainless-retry-count", "0", "x-stainless-read-timeout", "600",
	) {
		if _, changed := changes.Lookup(header[0]); !changed {
			h = append(h, header)
		}
	}
	return append(h, changes...)
}

func begin(e *Engine, pairs ...string) *Call {
	c := new(Call)
	e.Begin(c, chat(pairs...))
	return c
}

func refusal(status int, body string, pairs ...string) *Response {
	h := headers(pairs...)
	return &Response{Status: status, Headers: h, Limits: wire.NoLimits(), Failure: wire.ParseFailure(h, []byte(body))}
}

const (
	quotaBody    = `{"error":{"message":"You exceeded your current quota.","type":"insufficient_quota","code":"insufficient_quota"}}`
	throttleBody = `{"error":{"message":"Rate limit reached on tokens per min (TPM): Limit 30000, Used 29937, Requested 385. ` +
		`Please try again in 644ms.","type":"tokens","code":"rate_limit_exceeded"}}`
)

func bearerJWT(payload string) string {
	return "Bearer e30." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".c2ln"
}

// applying lists the limits that the filter would apply.
func applying(c *Call) string {
	var names []string
	for _, l := range c.Admit().Limits {
		if l.Applies(c) {
			names = append(names, l.Name)
		}
	}
	return strings.Join(names, " ")
}
