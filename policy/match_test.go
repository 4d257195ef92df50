package policy

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// matchCases gives each match, and calls that do and do not fit it. A call is a model and then headers, split at spaces.
var matchCases = []struct {
	match      string
	fit, other []string
}{
	{`"model":"!*embed*"`, []string{"gpt-5", "", "embed/publishers/google/models/gemini-3"}, []string{"Text-Embedding-3"}},
	{`"model":["!gpt-4o-mini","GPT-*"]`, []string{"gpt-4o"}, []string{"gpt-4o-mini", "o3"}},
	{`"model":["!a"," ! B"]`, []string{"c"}, []string{"a", "b"}},
	{`"model":"!gemini-3"`, []string{"models/gemini-2"}, []string{"gemini-3", "models/gemini-3"}},
	{`"model":["models/gemini-*","!models/gemini-3"]`, []string{"gemini-2", "models/gemini-2"}, []string{"gemini-3", "models/gemini-3", "o3"}},
	{`"endpoint":"Chat"`, []string{"m"}, []string{"m :path /v1/embeddings", "m :path /v1/new"}},
	{`"endpoint":"!embed*"`, []string{"m", "m :path /v1/new"}, []string{"m :path /v1/embeddings"}},
	{`"endpoint":["chat","generateContent"],"model":"m"`, []string{"m"}, []string{"n", "m :path /v1/responses"}},
	{`"tenant":"!search"`, []string{"m", "m x-team ads"}, []string{"m x-team Search"}},
	{`"tenant":["a","b","!b*c"]`, []string{"m x-team b"}, []string{"m x-team c"}},
	{`"tenant":["tenant:!a"]`, []string{"m x-team !a"}, []string{"m x-team b"}},
	{`"key":"!` + Digest(testKey) + `"`, []string{"m authorization other"}, []string{"m"}},
	{`"path":["/v1/*","!/v1//embeddings/"]`, []string{"m"}, []string{"m :path /v1/embeddings"}},
	{`"host":"!*.openai.com."`, []string{"m :authority llm.internal"}, []string{"m"}},
	{`"provider":"!openai"`, []string{"m :authority api.x.ai"}, []string{"m"}},
	{`"route":"!internal"`, []string{"m"}, nil},
	{`"headers":{"x-env":"!prod","x-a":"1"}`, []string{"m x-a 1", "m x-a 1 x-env dev"}, []string{"m x-a 1 x-env PROD", "m x-env dev"}},
	{`"headers":{"x-env":["*","!prod"]}`, []string{"m x-env dev"}, []string{"m", "m x-env prod"}},
	{`"headers":{"x-env":"!*"}`, []string{"m"}, []string{"m x-env dev"}},
	{`"headers":{"x-a":["!high","urgent*"]}`, []string{"m x-a !high", "m x-a urgent"}, []string{"m", "m x-a high", "m x-a low"}},
	{`"headers":{"x-a":"\\!high"}`, []string{"m x-a !high"}, []string{"m", "m x-a low"}},
	{`"headers":{"x-a":"!\\!high"}`, []string{"m x-a high"}, []string{"m x-a !high"}},
}

func eachMatchCase(t *testing.T, engineFor func(match string) *Engine, fits func(*Engine, *Call) bool) {
	t.Helper()
	for _, m := range matchCases {
		e := engineFor("{" + m.match + "}")
		for want, calls := range map[bool][]string{true: m.fit, false: m.other} {
			for _, call := range calls {
				words := strings.Split(call, " ")
				c := asking(e, wire.Request{Model: words[0]}, words[1:]...)
				equal(t, m.match+" on "+call, fits(e, c), want)
				equal(t, m.match+" has no misfit with "+call, c.Misfits("{"+m.match+"}") == nil, want)
			}
		}
	}
}

func meetsLimit(_ *Engine, c *Call) bool { return strings.Contains(applying(c), "wanted") }

// amongMany has enough limits that they are narrowed by caller.
func amongMany(match string) string {
	config := `{"tenant":"header:x-team","limits":[`
	for i := range manyLimits {
		config += fmt.Sprintf(`{"name":"l%d","rpm":1},`, i)
	}
	return config + `{"name":"wanted","rpm":1,"match":` + match + `}]`
}

func TestMatchInTheConfiguration(t *testing.T) {
	eachMatchCase(t, func(match string) *Engine {
		e, _ := newEngine(t, amongMany(match)+"}", "")
		equal(t, match+" can fit", e.FutilePattern(), nil)
		return e
	}, meetsLimit)
}

func TestMatchUnderAPlanOfRelease01(t *testing.T) {
	var stored struct{ Policy string }
	text, _ := os.ReadFile("../cmd/llmlimit/testdata/stored/0.1/llmlimit.json")
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	eachMatchCase(t, func(match string) *Engine {
		e, _ := newEngine(t, amongMany(match)+`,"policy":"`+stored.Policy+`"}`, "")
		return e
	}, meetsLimit)
}

func TestMatchInALimitFromRego(t *testing.T) {
	// One policy serves every case, as compiling is slow.
	first, _ := newEngine(t, "", `limits contains {"name": "wanted", "rpm": 1, "match": json.unmarshal(input.principal)}`)
	eachMatchCase(t, func(match string) *Engine {
		c := mustParse(t, `{"tenant":"header:x-team"}`)
		c.Plan = first.config.Plan
		e, err := NewEngine(c, &testHost{properties: map[string]string{"uri_san_peer_certificate": match}})
		if err != nil {
			t.Fatal(err)
		}
		return e
	}, meetsLimit)
}

func TestMatchInAPool(t *testing.T) {
	eachMatchCase(t, func(match string) *Engine {
		e, _ := newEngine(t, `{"tenant":"header:x-team","pools":[{"name":"p","match":`+match+`,"upstreams":[{"name":"a","url":"https://a.example"}]}]}`, "")
		return e
	}, func(e *Engine, c *Call) bool {
		return e.config.Pools[0].FitsHeaders(c) && e.config.Pools[0].FitsModel(c.Model)
	})
}

func TestADoubtfulModelIsNeverExcluded(t *testing.T) {
	e, _ := newEngine(t, `{"limits":[{"name":"a","rpm":1,"match":{"model":"!free"}},{"name":"b","rpm":1,"match":{"model":["x*","!free"]}}]}`,
		`limits contains {"name": "c", "rpm": 1, "match": {"model": "!free"}}`)
	equal(t, "a plain model", applying(asking(e, wire.Request{Model: "free"})), "")
	equal(t, "a doubtful one", applying(asking(e, wire.Request{Model: "free", Doubtful: true})), "a b c")
}

func TestALimitCanExcludeAnUpstream(t *testing.T) {
	e, _ := newEngine(t, `{"pools":[{"name":"p","upstreams":[{"name":"a","url":"https://a.example"},{"name":"b","url":"https://b.example"}]}],
		"limits":[{"name":"not-a","rpm":1,"match":{"upstream":"!a"}},{"name":"direct","rpm":1,"match":{"upstream":"!*"}}]}`, "")
	c := begin(e)
	equal(t, "limits", []string{applying(c), applying(new(c.Via(e.config.Upstream("a")))), applying(new(c.Via(e.config.Upstream("b"))))},
		[]string{"not-a direct", "", "not-a"})
}

func TestExclusionsAreInTheDocumentAndTheHash(t *testing.T) {
	a, _ := newEngine(t, `{"limits":[{"name":"a","rpm":1,"match":{"model":"! A"}}]}`, "")
	b, _ := newEngine(t, `{"limits":[{"name":"a","rpm":1,"match":{"model":"!b"}}]}`, "")
	document, _ := json.Marshal(a.config.Document())
	equal(t, "the document", string(document), `{"limits":[{"match":{"model":["!a"]},"name":"a","rpm":1}]}`)
	equal(t, "the hashes differ", a.PolicyHash() != b.PolicyHash(), true)
}

func TestExclusionsAllocateNothing(t *testing.T) {
	e, _ := newEngine(t, `{"limits":[{"name":"a","rpm":1,"match":{"model":["gpt-*","!*mini"],"endpoint":"chat","headers":{"x-env":"!prod"}}}]}`, "")
	c := asking(e, wire.Request{Model: "gpt-5"})
	equal(t, "allocations", testing.AllocsPerRun(10, func() { c.Admit().Limits[0].Applies(c) }), 0.0)
}

func TestOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a", "b"}: false, {"a*", "ab"}: true, {"a*", "*b"}: true, {"a*", "b*"}: false, {"*a", "*b"}: false, {"ab*c*d", "a*x*cd"}: true,
	} {
		equal(t, pair[0]+" and "+pair[1], []bool{overlap(pair[0], pair[1]), overlap(pair[1], pair[0])}, []bool{want, want})
	}
}
