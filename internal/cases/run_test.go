package cases

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/sdk"
	"github.com/llmlimit/llmlimit/rego"
)

func jobsIn(t *testing.T, name, text string, p Project) []*Job {
	t.Helper()
	jobs, err := NewLoader(nil).Jobs(name, []byte(text), p, nil)
	if err != nil {
		t.Fatal(err)
	}
	return jobs
}

func mismatchesOf(t *testing.T, j *Job) []Mismatch {
	t.Helper()
	outcome, err := j.Run(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return outcome.Mismatches
}

func wantPass(t *testing.T, text string, p Project) {
	t.Helper()
	for _, j := range jobsIn(t, "c.yaml", text, p) {
		for _, m := range mismatchesOf(t, j) {
			t.Errorf("%s: %v: %s is %s, want %s. %s %s", j.Name, m.Position, m.Subject, m.Actual, m.Expected, m.Context, m.Note)
		}
	}
}

func formatCases(t testing.TB) string {
	text, err := os.ReadFile("testdata/format.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func policyOf(t *testing.T, rules string) Project {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "mine.rego"), []byte("package llmlimit.custom\n\n"+rules), 0o600); err != nil {
		t.Fatal(err)
	}
	return Project{PolicyDir: dir}
}

func TestFormat(t *testing.T) { wantPass(t, formatCases(t), Project{}) }

func TestSocketsAndGRPC(t *testing.T) {
	text, err := os.ReadFile("testdata/protocols.yaml")
	if err != nil {
		t.Fatal(err)
	}
	wantPass(t, string(text), Project{})
}

func TestEveryExpectationCanFail(t *testing.T) {
	const step = "request: {sdk: boto3}\nupstream: {refuse: throttle, headers: {retry-after: 2}}\nexpect:\n  "
	for expectation, actual := range map[string]string{
		"status: 200": "429", "status: 430..": "429", "class: quota": "throttle", "reason: absent": "rate-limit", "tenant: absent": "sha256:",
		"held: 1ms..": "0s", "took: 1s": "0s", "upstream_calls: 0": "1", "tries: 2": "1", "ending: reset": "complete", "log: present": "absent",
		"body: Rate": "Rate limit", "body: {contains: [Rate, quota]}": "Rate limit", "body: {lacks: Rate}": "Rate limit", "body: {matches: ^Rate}": "Rate limit",
		"headers: {retry-after: absent}": "2", "headers: {retry-after: 3..4}": "2", "headers: {retry-after: ..1}": "2", "headers: {x-no: present}": "absent",
		"headers: {x-no: ..5}": "absent", `headers: {x-no: ""}`: "absent", `headers: {x-no: "absent"}`: "absent", "headers: {x-no: {matches: .*}}": "absent",
		"headers: {content-type: 1..2}": "application/json", "metrics: {llmlimit_refusals_total: 0}": "1",
	} {
		got := mismatchesOf(t, jobsIn(t, "c.yaml", step+expectation, Project{})[0])
		if len(got) != 1 || got[0].Line != 4 || !strings.Contains(got[0].Actual, actual) {
			t.Errorf("%s: got %+v, want one mismatch with %s", expectation, got, actual)
		}
	}
}

func TestMismatchesSayWhichCall(t *testing.T) {
	const text = `
config: {limits: {name: l, rpm: 2}}
install: [flag, pair]
steps:
  - concurrent: 5
    background: true
    expect: {status: 200}
  - request: {key: other, timeout: 1s}
    upstream: {delay: 2s}`
	var got []string
	for _, m := range mismatchesOf(t, jobsIn(t, "c.yaml", text, Project{})[0]) {
		got = append(got, fmt.Sprint(m.Line, " ", m.Subject, " ", m.Actual, ": ", m.Context))
	}
	if len(got) != 4 || got[0] != "8 ending timeout: install flag" || got[1] != "7 status 429: install flag, call 3 of 5, and 2 more" {
		t.Errorf("got %q", got)
	}
}

func TestARetryCanComeHoursLater(t *testing.T) {
	const text = "{request: {retries: 1}, upstream: [{refuse: overload}, {}], expect: {status: 200, took: 9h}}"
	wantPass(t, text, policyOf(t, "wait_ms := 9 * 3600000"))
}

func TestRunsRepeatExactly(t *testing.T) {
	j := jobsIn(t, "c.yaml", "{upstream: {refuse: overload}, expect: {headers: {retry-after-ms: absent}}}", Project{})[0]
	if first, second := mismatchesOf(t, j), mismatchesOf(t, j); len(first) != 1 || !reflect.DeepEqual(first, second) {
		t.Errorf("a jittered wait gave %v, and then %v", first, second)
	}
}

func TestEverySDKIsRecognised(t *testing.T) {
	table, _ := rego.Files.ReadFile("sdks.rego")
	for _, row := range regexp.MustCompile(`"sdk": "([\w-]+)"`).FindAllSubmatch(table, -1) {
		if name := string(row[1]); name != "unknown" && !slices.Contains(sdk.Names(), name) {
			t.Errorf("a case cannot name %s", name)
		}
	}
	text := "steps:\n"
	seenAs := map[string]string{"mistralai": "mistral-python 1.2.3"}
	for _, name := range sdk.Names() {
		if name == "curl" { // the filter has no row for it
			continue
		}
		attempt := 0
		if s, _ := sdk.Find(name); s.CountsTries() {
			attempt = 1
		}
		text += fmt.Sprintf("- {request: {sdk: %s 1.2.3, attempt: %d}, expect: {body: {contains: '%s %[2]d'}}}\n", name, attempt, cmp.Or(seenAs[name], name+" 1.2.3"))
	}
	wantPass(t, text, policyOf(t, `deny := sprintf("%s %s %d", [input.client.sdk, input.client.version, input.client.attempt])`))
}

func TestRefuseMeansTheSameFromAnyProvider(t *testing.T) {
	table, _ := rego.Files.ReadFile("providers.rego")
	text := ""
	for _, row := range regexp.MustCompile(`"name": "([\w-]+)"`).FindAllSubmatch(table, -1) {
		text += fmt.Sprintf("- name: %s\n  config: {provider: %[1]s}\n  steps:\n", row[1])
		for _, class := range slices.Sorted(maps.Keys(refusals)) {
			text += fmt.Sprintf("  - {request: {key: %s, model: %[1]s}, upstream: {refuse: %[1]s}, expect: {class: %[1]s, upstream_calls: 1}}\n", class)
		}
	}
	wantPass(t, text, Project{})
}

func TestLabelsAreChecked(t *testing.T) {
	const body = `{"error":{"code":"rate_limit_exceeded","message":"Try again in 2.5s."}}`
	for status, form := range map[int]string{429: `"body":` + jsonText(body), 200: `"headers":{"content-type":"text/event-stream"},"body":` + jsonText("data: "+body+"\n\n")} {
		for want, wrong := range map[string]string{
			`"class":"throttle","retry":true,"wait_ms":2500`: "", `"class":"throttle","retry":null,"wait_ms":null`: "", `"class":"throttle","wait_ms":2999`: "",
			`"class":"quota"`: "class", `"class":"none"`: "class", `"class":"throttle","retry":false`: "header x-should-retry",
			`"class":"throttle","wait_ms":3000`: "header x-llmlimit-wait-ms", `"class":"throttle","wait_ms":1499`: "header x-llmlimit-wait-ms",
		} {
			line := fmt.Sprintf("\r\n{\"host\":\"api.openai.com\",\"path\":\"/v1/responses\",\"why\":\"\\ud83d\\ude00 \\/\",\"status\":%d,%s,\"want\":{%s}}\r\n", status, form, want)
			got := append(mismatchesOf(t, jobsIn(t, "-", line, Project{})[0]), Mismatch{Position: Position{Line: 2}})[0]
			if got.Subject != wrong || got.Line != 2 {
				t.Errorf("%d with %s: got %+v, want a mismatch in %q", status, want, got, wrong)
			}
		}
	}
}
