package rego_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// refusal is a line of testdata/refusals.jsonl. Its labels are model-labelled.
type refusal struct {
	ID, Provider, Host, Path, Body, Why string
	Status                              int
	Headers                             map[string]string
	Want                                struct {
		Class  policy.Class
		Retry  bool
		WaitMs int64 `json:"wait_ms"`
	}
}

func readRefusals(tb testing.TB, file string) []refusal {
	var refusals []refusal
	for line := range bytes.Lines(must(os.ReadFile(file))(tb)) {
		var r refusal
		if err := json.Unmarshal(line, &r); err != nil {
			tb.Fatalf("%s: %v", file, err)
		}
		refusals = append(refusals, r)
	}
	return refusals
}

type environment struct{ testing.TB }

func (environment) Property(...string) string { return "" }
func (environment) Now() time.Time            { return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC) }
func (e environment) PolicyError(err error)   { e.Error(err) }

func builtinEngine(tb testing.TB) *policy.Engine {
	return must(policy.NewEngine(must(policy.ParseConfig(nil))(tb), environment{tb}))(tb)
}

func post(host, path string) wire.Headers {
	return wire.Headers{{":method", "POST"}, {":authority", host}, {":path", path}}
}

// judge returns the provider that the policy sees, and its verdict.
func judge(tb testing.TB, engine *policy.Engine, r refusal) (string, policy.Verdict) {
	var call policy.Call
	provider := engine.Begin(&call, post(r.Host, r.Path))
	if provider == nil {
		tb.Fatalf("%s: not seen as an LLM call", r.ID)
	}
	response := policy.Response{Status: r.Status}
	for name, value := range r.Headers {
		response.Headers = append(response.Headers, [2]string{name, value})
	}
	response.Limits = wire.ParseLimits(response.Headers, provider.LimitHeaders, environment{}.Now)
	if r.Status == 200 {
		var answer wire.AnswerReader
		answer.Reset(response.Headers)
		answer.Write([]byte(r.Body))
		answer.Finish()
		response.Failure = answer.Failure()
	} else {
		response.Failure = wire.ParseFailure(response.Headers, []byte(r.Body))
	}
	return provider.Name, call.Judge(&response)
}

// checkRefusals returns the providers and the reasons that a file's cases reach.
func checkRefusals(t *testing.T, file string) map[string]bool {
	engine := builtinEngine(t)
	reached := map[string]bool{}
	for _, r := range readRefusals(t, file) {
		provider, got := judge(t, engine, r)
		reached[provider], reached[got.Reason] = true, true
		// A quota is labelled with no wait, even where it states one.
		waitFits := got.Class == policy.ClassQuota || got.Wait.Milliseconds() == r.Want.WaitMs
		if provider != r.Provider || got.Class != r.Want.Class || got.Retry != r.Want.Retry || !waitFits {
			t.Errorf("%s: got %s %+v, want %s %+v. %s", r.ID, provider, got, r.Provider, r.Want, r.Why)
		}
	}
	return reached
}

func TestRefusals(t *testing.T) {
	reached := checkRefusals(t, "testdata/refusals.jsonl")
	names := query[[]string](t, `(object.keys(data.llmlimit.tables.reasons) - {"none"}) | data.llmlimit.stage.providers`)
	for _, name := range names {
		if !reached[name] {
			t.Errorf("no case reaches %s", name)
		}
	}
	if file := os.Getenv("LLMLIMIT_CASES"); file != "" {
		checkRefusals(t, file)
	}
}

func saying(status int, message string) refusal {
	body, _ := json.Marshal(map[string]string{"message": message}) // strings always marshal
	return refusal{Host: "localhost", Path: "/v1/chat/completions", Status: status, Body: string(body)}
}

func TestNoEchoedPhraseIsARefusal(t *testing.T) {
	engine := builtinEngine(t)
	for _, phrase := range query[[]string](t, `data.llmlimit.judge_test.all_phrases`) {
		for _, frame := range []string{
			"Invalid value: '%s'",
			"The model %s does not exist",
			"Your input `%s` is too long",
			`litellm.BadRequestError: {"error":{"message":"unknown field","input":{"message":"%s"}}}`,
		} {
			message := fmt.Sprintf(frame, "exceeded "+phrase)
			if _, got := judge(t, engine, saying(400, message)); got.Class != policy.ClassNone {
				t.Errorf("%s: got %+v", message, got)
			}
		}
	}
}

// A policy that passes its budget fails the test through environment.PolicyError.
func TestALongEchoFitsTheBudget(t *testing.T) {
	phrases := query[[]string](t, `{p | some row in data.llmlimit.tables.phrases; some kind in ["sure", "loose", "spent"]; some p in row[kind]}`)
	engine := builtinEngine(t)
	for _, filler := range []string{" ", ", ", "，耗尽"} {
		for start := 0; start < len(phrases); start += 100 {
			echo := strings.Repeat(strings.Join(phrases[start:], filler), 20)
			if _, got := judge(t, engine, saying(400, "Your input: "+echo[:min(len(echo), 20_000)])); got.Class != policy.ClassNone {
				t.Errorf("an echo was judged %+v", got)
			}
			judge(t, engine, saying(429, echo[:min(len(echo), 20_000)]))
		}
	}
}

// BenchmarkNewWording is the dearest judgement: a message whose words are not remembered.
func BenchmarkNewWording(b *testing.B) {
	engine := builtinEngine(b)
	for i := 0; b.Loop(); i++ {
		id := strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, strconv.Itoa(i))
		judge(b, engine, saying(429, "Rate limit reached on tokens per min (TPM). Add credits to raise it. Request "+id))
	}
}
