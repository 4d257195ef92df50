package cases

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const pooled = `
config:
  keys: {"sha256:f2d4b279b82ad928": search}
  pools:
    - name: chat
      match: {model: m}
      upstreams:
        - {name: a, url: "https://a.example/v1", key_env: A_KEY}
        - {name: b, url: "https://b.example/api/v1", key_env: B_KEY, model: other, tier: 2}
request: {key: sk-example, model: m}
cases:
`

func TestCasesKnowPools(t *testing.T) {
	t.Setenv("A_KEY", "the-real-key")
	wantPass(t, pooled+`
- name: each upstream has its own answers
  install: [flag, pair]
  upstream: {headers: {x-from: any}}
  upstreams: {A: [{headers: {x-from: a}}, {refuse: quota}]}
  repeat: 3
  expect:
    - {upstream: a, headers: {x-from: a}, sent: {headers: {authorization: Bearer dummy-value-of-A_KEY}}}
    - {upstream: a, class: quota}
    - {upstream: b, headers: {x-from: any}, sent: {host: b.example, path: /api/v1/chat/completions, body: {contains: other}}}
- name: a step replaces them
  upstreams: {a: {status: 400}}
  steps:
    - {upstreams: {a: {status: 201}}, expect: {status: 201}}
    - expect: {status: 400}
- name: no pool takes it
  request: {model: x, headers: {x-llmlimit-upstream: a}}
  expect: {upstream: absent, sent: {host: api.openai.com}}
`, Project{})
}

func TestRegoRestrictsAndLimitsUpstreams(t *testing.T) {
	dir := t.TempDir()
	const rules = `package llmlimit.custom
upstreams := input.request.headers["x-wrong"]
limits contains {"name": "dear", "match": {"upstream": "a"}, "rpd": 1}
deny if { input.upstream == "a"; input.request.headers["x-not-a"] }`
	if err := os.WriteFile(filepath.Join(dir, "a.rego"), []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	wantPass(t, pooled+`
- {repeat: 3, expect: [{upstream: a}, {count: 2, upstream: b}]}
- {request: {headers: {x-not-a: 1}}, expect: {upstream: b}}
- {request: {headers: {x-wrong: a}}, expect: {status: 403, reason: no_upstream}}
- {request: {headers: {x-wrong: a}, model: x}, expect: {status: 200, metrics: {llmlimit_errors_total: 1..}}}
`, Project{PolicyDir: dir})
}

func TestNothingSentMeetsNoExpectation(t *testing.T) {
	job := jobsIn(t, "c.yaml", pooled+`- {request: {key: guess}, expect: {sent: {headers: {cookie: absent}, body: {lacks: x}}}}`, Project{})[0]
	if got := mismatchesOf(t, job); len(got) != 2 {
		t.Errorf("got %v, want two mismatches", got)
	}
}

func TestMistakesAboutPools(t *testing.T) {
	for text, want := range map[string]string{
		`- {upstreams: {c: {status: 500}}, expect: {status: 200}}`: `c.yaml:12: upstreams: no pool has an upstream "c"`,
		`- {expect: {status: 200, sent: {}}}`:                      "expects nothing",
		`- {expect: {sent: {url: a}}}`:                             "unknown key",
	} {
		if _, err := NewLoader(nil).Jobs("c.yaml", []byte(pooled+text), Project{}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
