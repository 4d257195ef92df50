package policy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/internal/wire"
)

func asking(e *Engine, body wire.Request, headers ...string) *Call {
	c := begin(e, headers...)
	c.Describe(&body)
	return c
}

func TestTheInputHasTheBodysOptions(t *testing.T) {
	e, _ := newEngine(t, "", "")
	for want, body := range map[string]wire.Request{
		`4097 1300 "flex" false`:  {MaxTokens: 4097, InputTokens: 1201, ServiceTier: "Flex"},
		`absent 0 absent false`:   {},
		`100000000 7 absent true`: {MaxTokens: 5, Unbounded: true, InputTokens: 7, OptionsDoubtful: true},
	} {
		request := asking(e, body).Explain(StageAdmit, nil).Input.Get("request")
		member := func(name string) string {
			if !request.Get(name).Defined() {
				return "absent"
			}
			return string(eval.ToJSON(request.Get(name)))
		}
		equal(t, "options", member("max_tokens")+" "+member("input_tokens")+" "+member("service_tier")+" "+member("body_doubtful"), want)
	}
}

func TestInputTokensAreRoundedUpToTwoDigits(t *testing.T) {
	for n, want := range map[int64]int64{
		0: 0, 99: 99, 100: 100, 101: 110, 991: 1000, 1000: 1000, 1001: 1100, 32_000: 32_000, 32_001: 33_000, 128_000: 130_000, wire.MaxCount: wire.MaxCount,
	} {
		equal(t, fmt.Sprint(n), roundUpToTwoDigits(n), want)
	}
}

func TestVariedPromptsStillHitTheCache(t *testing.T) {
	const calls = 20_000
	for rules, most := range map[string]uint64{
		``:                                      0,
		`deny if input.request.model == "dear"`: 0,
		`deny if input.request.max_tokens > 4096`:                3,
		`priority := -1 if input.request.service_tier == "flex"`: 1,
		`deny if input.request.input_tokens > 50000`:             4 * 90,
	} {
		e, _ := newEngine(t, `{"limits":[{"name":"a","tpm":1,"count":"provider"}]}`, rules)
		asking(e, wire.Request{Model: "m", InputTokens: 20}).Admit()
		random, warm := rand.New(rand.NewPCG(1, 2)), e.Evaluations()
		for range calls {
			asking(e, wire.Request{
				Model:       "m",
				InputTokens: int64(20 * math.Pow(10, 4*random.Float64())), // up to 200,000
				MaxTokens:   []int64{0, 256, 4096, 32_000}[random.IntN(4)],
				ServiceTier: []string{"", "flex"}[random.IntN(2)],
			}).Admit()
		}
		misses := e.Evaluations() - warm
		t.Logf("%d evaluations in %d calls for %q", misses, calls, rules)
		if misses > most {
			t.Errorf("%s: %d evaluations, want at most %d", rules, misses, most)
		}
	}
}

func TestACachedDecisionOnOptionsAllocatesNothing(t *testing.T) {
	e, _ := newEngine(t, "", `deny if { input.request.input_tokens + input.request.max_tokens > 9; input.request.service_tier == "a" }`)
	c, body := begin(e), &wire.Request{Model: "m", MaxTokens: 10, InputTokens: 1234, ServiceTier: "flex"}
	equal(t, "allocations", testing.AllocsPerRun(10, func() { c.Describe(body); c.Admit() }), 0.0)
}

func TestADoubtfulBodyCannotPassARuleOnItsOptions(t *testing.T) {
	for rules, want := range map[string]string{
		`deny if input.request.max_tokens > 4096`:                                     UnreadableOptions,
		`deny if input.request.service_tier == "priority"`:                            UnreadableOptions,
		`limits contains {"name": "b", "rpm": 1} if input.request.input_tokens > 900`: UnreadableOptions,
		`deny if { not input.request.model_doubtful; input.request.max_tokens > 9 }`:  UnreadableOptions,
		`deny if { not input.request.body_doubtful; input.request.max_tokens > 9 }`:   "",
		`deny if { input.request.headers["x-batch"]; input.request.max_tokens > 9 }`:  "",
		`priority := 1 if input.request.max_tokens > 9`:                               "",
	} {
		e, host := newEngine(t, "", rules)
		doubtful := wire.Request{Doubtful: true, OptionsDoubtful: true}
		for range 2 {
			// The path names the model, so only the options are in doubt.
			azure := []string{":path", "/openai/deployments/d/chat/completions"}
			equal(t, rules+" on a plain body", asking(e, wire.Request{}, azure...).Admit().Deny, "")
			equal(t, rules, asking(e, doubtful, azure...).Admit().Deny, want)
			equal(t, rules+" on a stream that is not read", asking(e, wire.Request{}, ":path", "/model/m/invoke-with-bidirectional-stream").Admit().Deny, want)
			equal(t, rules+" on an upload", asking(e, doubtful, ":path", "/v1/some/upload").Admit().Deny, "")
		}
		equal(t, "errors", host.errors, nil)
	}
	e, _ := newEngine(t, `{"pools":[{"name":"p","upstreams":[{"name":"a","url":"https://a.example"}]}]}`, `upstreams := {"a"} if input.request.max_tokens > 9`)
	equal(t, "upstreams", asking(e, wire.Request{Model: "m", OptionsDoubtful: true}).Admit().Upstreams, []string{})
}
