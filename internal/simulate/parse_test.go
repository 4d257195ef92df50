package simulate

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/provider"
)

func parse(t testing.TB, text string) *Workload {
	t.Helper()
	w, err := Parse("w.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return w
}

func TestEveryKeyIsRead(t *testing.T) {
	got := parse(t, `
callers:
  - {name: a, sdk: curl, version: 8.1.2, retries: 0, timeout: 5s, key: [k1, k2], model: m, headers: {X-Team: a}, bypass: true,
     start: 1s, for: 1m, loops: 3, think: [1s, 2s], input: [10, 2k], output: 5, max_tokens: 9, stream: true, malformed: 10%}
  - {per_minute: 7, for: 1h, stream: 25%, give_up: 8s, body: {speed: fast}, fallback: true}
title: All
workers: 3
install: pair
provider:
  limits: {rpm: 1, rpd: 2, tpm: 3, concurrency: 9, burst: 4s}
  window: sliding
  soft: true
  charge_refusals: true
  faults: [{share: 25%, wait: 20s, shows_spent: true}, {class: quota, when: fast}]
  limit_headers: none
  stale: 2s
  hide_wait: true
  refusal_delay: 3s
  events: [{at: 1s, limits: {rpm: 5}}, {quota: spent}, {at: 2s, quota: topped-up}, {at: 3s, overload: 6s}]
  hide_limits: true
  dialect: azure
  spent: 0.5
  cached: 80%
  unseen: 25%
  latency: [1s, 1m]
  network: 5ms
  ramp: {rpm: 6, doubling: 7s}
  shared_limits: yes
  refuse_in_stream: true
`)
	const s = time.Second
	want := &Workload{
		Title: "All", Workers: 3, Install: host.Pair,
		Provider: Provider{
			Config: provider.Config{
				Dialect: provider.Azure, Limits: provider.Limits{RPM: 1, RPD: 2, TPM: 3, Concurrency: 9, Burst: 4 * s}, Spent: 0.5, Unseen: 0.25,
				Accounts: map[string]string{"*": "organisation"}, Ramp: provider.Ramp{RPM: 6, Doubling: 7 * s}, HideLimits: true, RefuseInStream: true,
				Window: provider.SlidingWindow, Soft: true, ChargeRefusals: true, Headers: provider.NoHeaders, Stale: 2 * s, HideWait: true, RefusalDelay: 3 * s,
				Faults: []provider.Fault{{Class: provider.Throttle, Share: 0.25, Wait: 20 * s, Spent: true}, {Class: provider.Quota, Share: 1, When: "fast"}},
			},
			Cached: 0.8, Latency: Range[time.Duration]{s, 60 * s}, Network: Exactly(5 * time.Millisecond),
			Events: []Event{{At: s, Limits: &provider.Limits{RPM: 5}}, {SpendQuota: true}, {At: 2 * s, TopUp: true}, {At: 3 * s, Overload: 6 * s}},
		},
		Callers: []Group{{
			Name: "a", SDK: "curl", Version: "8.1.2", Retries: new(0), Timeout: 5 * s, Keys: []string{"k1", "k2"}, Model: "m",
			Headers: host.Headers{{"x-team", "a"}}, Bypass: true, Start: s, For: 60 * s, Loops: 3, Think: Range[time.Duration]{s, 2 * s},
			Input: Range[int64]{10, 2000}, Output: Exactly[int64](5), MaxTokens: 9, Stream: 1, Malformed: 0.1,
		}, {
			Name: "openai-python", SDK: "openai-python", PerMinute: 7, For: time.Hour, Stream: 0.25,
			GiveUp: 8 * s, Body: map[string]string{"speed": "fast"}, Fallback: true,
		}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "provider:\n  limits: {rpm: 60}\ncallers:\n  - per_minute: 1000\n    for: 90s\n"
	const asJSON = "{\n\t\"provider\": {\"limits\": {\"rpm\": \"60\"}},\n\t\"callers\": [{\"per_minute\": 1000.0, \"for\": \"1m30s\"}]\n}\n"
	want := parse(t, plain)
	for _, text := range []string{
		"\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), asJSON, "\ufeff" + strings.ReplaceAll(asJSON, "\n", "\r\n"),
		"Provider: {Limits: {RPM: '60'}}\nCallers: {perMinute: 1k, FOR: 1.5 min}",
	} {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestErrorsNameTheField(t *testing.T) {
	const callers = "\ncallers: {burst: 1}"
	for text, want := range map[string]string{
		"":                               "w.yaml: expected a mapping, found no value",
		"# nothing":                      "w.yaml: expected a mapping, found no value",
		"callers: []":                    "a workload needs callers",
		"[1]":                            "expected a mapping",
		"callers:\n\t- burst: 1":         "w.yaml:2: not valid YAML",
		"limits: [{name: a, rpm: 1}]":    "--config",
		"callers:\n- burst: 1\n  fr: 1s": `w.yaml:3: callers[0]: unknown key "fr"`,

		"callers: [{burst: -1}]":                                     "callers[0].burst:",
		"callers: [{burst: 1.5}]":                                    "not a whole number",
		"callers: [{burst: 1, for: 10}]":                             "needs a unit",
		"callers: [{burst: 1, loops: 1, for: 1s}]":                   "exactly one of",
		"callers: [{for: 1s}]":                                       "exactly one of",
		"callers: [{per_minute: 5}]":                                 "need a time",
		"callers: [{burst: 1, think: 1s}]":                           "only to loops",
		"callers: [{burst: 1}, {burst: 2}]":                          `callers[1]: two groups are called "openai-python"`,
		"callers: [{burst: 1, sdk: boto}]":                           `did you mean "boto3"`,
		"callers: [{burst: 1, version: latest}]":                     "callers[0].version: it is not a version",
		"callers: [{burst: 1, version: 3.10}]":                       "put it in quotes",
		"callers: [{burst: 1, input: [9, 1]}]":                       "callers[0].input: expected one value, or a range",
		"callers: [{burst: 1, input: [1, 2, 3]}]":                    "or a range",
		"callers: [{burst: 1, stream: maybe}]":                       "callers[0].stream:",
		"callers: [{burst: 1, stream: 50}]":                          "from 0 to 1",
		`callers: [{burst: 1, headers: {a: "b\r\nc: d"}}]`:           "callers[0].headers.a: expected one line",
		`callers: [{burst: 1, headers: {":path": /}}]`:               "not a valid name",
		"callers: [{burst: 1, headers: {Authorization: x}}]":         "with key",
		"callers: [{burst: 1, headers: {content-length: 1}}]":        "sets this header itself",
		"callers: [{per_minute: 100k, for: 1h}]":                     "at most 1000000 calls",
		"callers: [{burst: 1000, input: 1M}]":                        "input tokens in all",
		"workers: 0" + callers:                                       "workers: must be from 1",
		"install: double" + callers:                                  "install: unknown value",
		"provider: {dialect: opnai}" + callers:                       `did you mean "openai"`,
		"provider: {spent: 98}" + callers:                            "provider.spent: must be from 0 to 1",
		"provider: {limits: {rpm: 0}}" + callers:                     "provider.limits.rpm: must be from 1",
		"provider: {limits: {itpm: 1}}" + callers:                    "provider.limits.itpm: the openai dialect has no such limit",
		"provider: {limits: {burst: 1s}}" + callers:                  "burst needs rpm",
		"provider: {hide_limits: true}" + callers:                    "only the azure dialect",
		"provider: {faults: {class: quota, wait: 1s}}" + callers:     "only to a throttle",
		"provider: {ramp: {rpm: 1}}" + callers:                       "provider.ramp: needs both",
		"provider: {events: [{at: 1s}]}" + callers:                   "provider.events[0]: an event needs exactly one",
		"provider: {limits: {tpm: 1}, dialect: anthropic}" + callers: "use itpm and otpm",
	} {
		if _, err := Parse("w.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
	if _, err := Load("-", strings.NewReader(strings.Repeat("#", maxFileBytes+1))); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") {
		t.Errorf("a large file gives %v", err)
	}
}

func TestTheDocsAreComplete(t *testing.T) {
	text, err := os.ReadFile("../../docs/simulate.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(text)
	blocks := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllStringSubmatch(page, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no YAML")
	}
	for _, block := range blocks {
		parse(t, block[1])
	}
	// The parser lists what it knows when it meets a word that is near none.
	for _, shape := range []string{
		"%s: 1", "provider: {%s: 1}", "provider: {limits: {%s: 1}}", "provider: {events: {%s: 1}}", "provider: {ramp: {%s: 1}}",
		"callers: {%s: 1}", "upstreams: {%s: 1}", "callers: {sdk: %s}", "provider: {dialect: %s}", "install: %s",
	} {
		_, err := Parse("", fmt.Appendf(nil, shape, "zzzzzzzz"))
		_, choices, ok := strings.Cut(fmt.Sprint(err), "the choices are ")
		if !ok {
			t.Fatalf("%s: %v", shape, err)
		}
		for word := range strings.SplitSeq(choices, ", ") {
			if !strings.Contains(page, "`"+word+"`") {
				t.Errorf("the page does not describe %s", word)
			}
		}
	}
}

// FuzzParse also runs the small workloads that it finds.
func FuzzParse(f *testing.F) {
	f.Add("provider: {dialect: groq, limits: {rpm: 1}, events: {at: 1s, overload: 2s}}\ncallers: {burst: 3, input: [1, 9], stream: 50%}")
	f.Fuzz(func(t *testing.T, text string) {
		w, err := Parse("", []byte(text))
		if err != nil || len(w.Callers) > 1 || w.Callers[0].Burst == 0 || w.Callers[0].Burst > 20 {
			return
		}
		run, err := WithoutFilter(t.Context(), w, 1)
		if err != nil || run.Summary().Calls != w.Callers[0].Burst || run.Ideal() > run.Summary().Finish {
			t.Errorf("%q: %v, %+v", text, err, run)
		}
	})
}
