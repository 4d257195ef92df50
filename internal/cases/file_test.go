package cases

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestMistakesAreNamed(t *testing.T) {
	const ok = "\nexpect: {status: 200}"
	for text, want := range map[string]string{
		"":                                               "c.yaml: the file holds no cases",
		"cases: []":                                      "holds no cases",
		"- name: a":                                      "c.yaml:1: the case expects nothing",
		"steps: [{wait: 1s}, {request: {}}]":             "expects nothing",
		"name: a\nexpect: {}":                            ":2: expect: expects nothing",
		"expect: {headers: {}}":                          "expects nothing",
		"expect:":                                        "expected a mapping, found no value",
		"expect: {body: {}}":                             "expects nothing",
		"expect: {body: {contains: ''}}":                 "contains: is empty",
		"expect: {held: 0s..}":                           "could not fail",
		"steps: {expect: {log: absent}}":                 "makes no call",
		"expect:\n  staus: 200":                          `:2: expect: unknown key "staus"; did you mean "status"?`,
		"expect: {status: 200, Status: 201}":             `"status" is given twice`,
		"expect: {headers: {a: 1, A: 2}}":                `"a" is given twice`,
		"expect: {headers: {a: }}":                       "write absent",
		"expect: {headers: {a:1}}":                       "is a space missing",
		"expect: {headers: {a: 1,000}}":                  "a comma splits a number",
		"expect: {headers: {a: 5..1}}":                   "backwards",
		"expect: {headers: {a: 1...5}}":                  "two dots",
		"expect: {status: OK}":                           `status: "OK" is not a number`,
		"expect: {held: 5}":                              "needs a unit",
		"expect: {class: throtle}":                       `did you mean "throttle"?`,
		"expect: {body: {matches: '('}}":                 "matches: error parsing",
		"expect: {metrics: {calls: 1}}":                  "expected a metric",
		"expect: {metrics: {llmlimit_refusal_total: 0}}": `did you mean "refusals_total"?`,
		"expect: {metrics: {'llmlimit_refusals_total{tenant=a}': 0}}":    `has no label "tenant"`,
		"expect: {metrics: {'llmlimit_refusals_total{class=qouta}': 0}}": `did you mean "quota"?`,
		"expect: {metrics: {'llmlimit_queue_depth{limit=a}': 0}}":        "has no labels",
		"```yaml" + ok + "\n```":                                               ":1: not valid YAML or JSON: this is a Markdown fence",
		"expect:\u00a0x\nname: a":                                              ":1: not valid YAML or JSON: this line has a no-break space",
		"expect: {body: !x y}":                                                 "needs quotes",
		"repeat: 3\nexpect: [{status: 200}]":                                   "add up to 1, but the step makes 3",
		"repeat: 0" + ok:                                                       "must be from 1 to",
		"repeat: 2\nconcurrent: 2" + ok:                                        "cannot go with repeat",
		"every: 1s" + ok:                                                       "needs repeat",
		"steps: [{wait: 1s, repeat: 2}]":                                       "a step of its own",
		"steps: [{}]" + ok:                                                     ":2: expect: belongs in a step",
		"install: istio" + ok:                                                  "the choices are flag, pair",
		"start: 2026-01-01" + ok:                                               "with its zone",
		"request: {url: /v1/chat}" + ok:                                        "expected a whole URL",
		"request: {sdk: openai-pyhton}" + ok:                                   `did you mean "openai-python"?`,
		"request: {sdk: boto3/new}" + ok:                                       "is not a version",
		"request: {attempt: 1}" + ok:                                           "needs an sdk",
		"request: {body: a, model: b}" + ok:                                    "has a body",
		"request: {key: a, claims: {}}" + ok:                                   "takes the key's place",
		"upstream: {body: a, usage: {}}" + ok:                                  "cannot go with body",
		"upstream: {status: 429, usage: {}}" + ok:                              "only a success",
		"upstream: []" + ok:                                                    "the list is empty",
		"request: {headers: {a: \"b\\nc\"}}" + ok:                              "line break",
		"request: {url: 'https://a/model/b/converse', model: c}" + ok:          "the URL names the model",
		"repeat: 1k\nrequest: {input_tokens: 1M}" + ok:                         "MiB of bodies",
		"request: {body: &a [*a]}" + ok:                                        "nests too deeply",
		"expect:\n\tstatus: 200":                                               ":2: not valid YAML",
		"- {name: a, expect: &e {status: 200}}\n- {name: a, expect: *e}":       ":2: the case on line 1 has the same name",
		"config:\n  limits:\n    - name: a\n      rmp: 1" + ok:                 `c.yaml:4: limits[0]: unknown key "rmp"`,
		"config: gone.yaml" + ok:                                               "c.yaml:1: reading the configuration",
		`{"host":"a","path":"/","status":429,"want":{"klass":"a"}}`:            `did you mean "class"?`,
		`{"host":"a","path":"/","status":429,"want":{}}`:                       "class is missing",
		`{"host":"a","status":429,"want":{}}`:                                  "path is missing",
		`{"host":"a","path":"/","status":429,"want":{"class":"none"}}` + "\n{": ":2: not valid JSON",
	} {
		if _, err := NewLoader(nil).Jobs("c.yaml", []byte(text), Project{}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAliasesCannotExplode(t *testing.T) {
	text := "anchors:\n- &a0 " + strings.Repeat("x", 10_000) + "\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("- &a%d [*a%d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	if _, err := Parse("c.yaml", []byte(text+"cases: {request: {body: *a29}}")); err == nil || !strings.Contains(err.Error(), "expand too far") {
		t.Errorf("got %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = `- &first
  name: one
  config: {limits: {name: l, tpm: 200000}}
  repeat: 10
  upstream: {body: "é"}
  expect: {status: 200, body: é, headers: {x-ratelimit-limit-tokens: 200000}, metrics: {llmlimit_calls_total: 10}}
- {<<: *first, name: two}
`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, saved := range []string{
		"\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), utf16, "---\n" + plain + "---\n",
		strings.NewReplacer("tpm: 200000", "TPM: 200k", "200000", `"200,000"`, "repeat: 10", "Repeat: 010", "status: 200", `STATUS: "200"`).Replace(plain),
	} {
		text, err := ReadText("-", strings.NewReader(saved))
		if err != nil || len(jobsIn(t, "c.yaml", string(text), Project{})) != 2 {
			t.Fatalf("%q: %v", saved, err)
		}
		wantPass(t, string(text), Project{})
	}
}

func TestRefusalLinesEndAnyWay(t *testing.T) {
	const line = `{"host":"a","path":"/","status":429,"want":{"class":"throttle"}}`
	all, err := Parse("r.jsonl", []byte(line+"\r"+line+"\r\n\n"+line))
	if err != nil || len(all) != 3 || all[2].Line != 4 {
		t.Errorf("got %v, %v", all, err)
	}
}

// checkParse holds of any text: it gives cases that can fail, or an error that names the file.
func checkParse(t *testing.T, text []byte) {
	all, err := Parse("c.yaml", text)
	if (err == nil) == (len(all) == 0) || err != nil && !strings.HasPrefix(err.Error(), "c.yaml:") {
		t.Fatalf("%q gives %d cases and %v", text, len(all), err)
	}
	for _, c := range all {
		expects := false
		for _, s := range c.steps {
			expects = expects || s.expectsSomething()
			if s.calls > 0 && s.request.inputTokens < 1000 {
				s.request.build(s.request.makeBody(), 0)
			}
		}
		if !expects {
			t.Fatalf("%q gives a case that expects nothing", text)
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	random, words := rand.New(rand.NewPCG(1, 2)), bytes.SplitAfter([]byte(formatCases(t)), []byte(" "))
	for range 500 {
		damaged := append([][]byte(nil), words...)
		damaged[random.IntN(len(words))] = append([][]byte{nil, []byte("[] "), []byte("{} "), []byte("~ ")}, words[random.IntN(len(words))])[random.IntN(5)]
		checkParse(t, bytes.Join(damaged, nil))
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(formatCases(f)))
	f.Add([]byte("{request: {sdk: xai, claims: {a: 1}}, upstream: {events: [a]}, expect: {body: 1..2}}"))
	f.Add([]byte(`{"host":"a","path":"/","status":200,"headers":{"a":"b"},"body":"","want":{"class":"quota","retry":false,"wait_ms":1}}`))
	f.Fuzz(checkParse)
}
