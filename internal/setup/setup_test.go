package setup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/llmlimit/llmlimit/policy"
	"github.com/llmlimit/llmlimit/policy/compile"
)

func compact(t *testing.T, text string) string {
	t.Helper()
	loaded, err := Parse("f.yaml", []byte(text), nil)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	var out bytes.Buffer
	if err := json.Compact(&out, loaded.JSON); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "limits:\n  - name: a\n    rpm: 10\n    tpm: 200000\n    max_wait: 90s\n"
	const want = `{"limits":[{"max_wait":"90s","name":"a","rpm":10,"tpm":200000}]}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		plain, want, utf16, "\ufeff" + plain, "\ufeff" + want + "\r\n", "---\n" + plain + "---\n# nothing\n",
		strings.ReplaceAll(plain, "\n", "\r\n"),
		strings.ReplaceAll(want, ",", ",\r\n\t"),
		strings.ReplaceAll(want, "}]", "},]"),
		"Limits:\n- NAME: a # first\n  RPM: 010\n  tpm: 200,000\n  maxWait: 1m30s",
		"limits: {name: a, rpm: '10', tpm: 200k, max-wait: 1.5 min}",
		"limits:\n- <<: [&base {rpm: 1, tpm: 2e5}, {tpm: 1, max_wait: 90s}]\n  name: a\n  rpm: 10",
	} {
		if got := compact(t, text); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
	for _, text := range []string{"", "# nothing yet\n", "---\n", "limits:\n# - name: a\n"} {
		if got := compact(t, text); got != "{}" {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestErrorsGiveTheLine(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	mergeBomb := "a0: &a0 {}\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		mergeBomb += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	for text, want := range map[string]string{
		"limits:\n  - name: a\n    rpm: 1\n    max_wiat: 1s\n":               `f.yaml:4: limits[0]: unknown key "max_wiat"; did you mean "max_wait"?`,
		"limits:\r\n- name: a\r\n  rpm: 1\r\n\r\n- name: b\r\n":              `f.yaml:5: limits[1]: the limit "b" has no meter`,
		"limits:\n- name: a\n  rpm: 1\n  per:\n  - key\n  - mode\n":          `f.yaml:6: limits[0].per[1]:`,
		"\ufeff{\n\"limits\": [{\n\"name\": \"a\",\n\"rpm\": -1}]}":          `f.yaml:4: limits[0].rpm:`,
		"shadow: true\nhints: true\nshadow: false\n":                         `f.yaml:3: "shadow" is given twice`,
		"name: a\nprovider: opnai\n":                                         `f.yaml:2: provider: the policy knows no provider`,
		"limits: [{name: a, tpm: 200,000}]":                                  `a comma splits a number`,
		"limits:\n\t- name: a\n":                                             `f.yaml:2: not valid YAML or JSON`,
		"limits:\n- name: a\n  rpm: 1\n  match:\n    model: *claude*\n":      `f.yaml:5: not valid YAML or JSON: text that starts with "*" needs quotes`,
		"name: a\nshadow:\u00a0true\nhints: true\n":                          `f.yaml:2: not valid YAML or JSON: this line has a no-break space`,
		"```yaml\nname: a\n```\n":                                            `f.yaml:1: not valid YAML or JSON: this is a Markdown fence`,
		"{\n// mine\n\"name\": \"a\"}":                                       `f.yaml:2: not valid YAML or JSON: a comment starts with "#"`,
		"name: a\n---\nname: b\n":                                            `f.yaml:2: a second YAML document`,
		"name: !Ref x\n":                                                     `f.yaml:1: text that starts with "!"`,
		"name: {{ .Values.name }}\n":                                         `a template`,
		"limits: &a [*a]":                                                    `nests too deeply`,
		"package llmlimit.custom\n\nretry := false if input.tenant == \"a\"": "llmlimit config --policy DIR",
		bomb:      `aliases expand too far`,
		mergeBomb: `aliases expand too far`,
	} {
		if _, err := Parse("f.yaml", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestDocumentedConfigurations(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllSubmatch(page, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no YAML")
	}
	for _, block := range blocks {
		if once := compact(t, string(block[1])); once == "{}" || compact(t, once) != once {
			t.Errorf("%s gives %s, which is empty or does not give itself", block[1], once)
		}
	}
	// The parser lists the keys that it knows when it meets one that is near none.
	for _, text := range []string{
		"zzzzzz: 1", "limits: {zzzzzz: 1}", "limits: {match: {zzzzzz: 1}}", "limits: {meters: {zzzzzz: 1}}",
		"pacing: {zzzzzz: 1}", "retry: {zzzzzz: 1}", "queue: {zzzzzz: 1}",
	} {
		_, err := Parse("", []byte(text), nil)
		_, keys, ok := strings.Cut(fmt.Sprint(err), "the choices are ")
		if !ok {
			t.Fatalf("%s: %v", text, err)
		}
		for key := range strings.SplitSeq(keys, ", ") {
			if !bytes.Contains(page, []byte("`"+key+"`")) && !bytes.Contains(page, []byte(" "+key+": ")) {
				t.Errorf("the page does not describe %s", key)
			}
		}
	}
	if !bytes.Contains(page, []byte(policy.Digest("sk-example"))) {
		t.Error("the page has the wrong digest for sk-example")
	}
}

func TestKeyDigest(t *testing.T) {
	const want = "sha256:ba7816bf8f01cfea" // FIPS 180's example
	for _, text := range []string{
		"abc", "abc\r\n", "\ufeffabc\n", "\xff\xfea\x00b\x00c\x00", `"abc"`, "Bearer abc", "Authorization: bearer  abc", "X-Api-Key: abc",
		"AWS4-HMAC-SHA256 Credential=abc/20260101/us-east-1/bedrock/aws4_request, Signature=00",
	} {
		if got, err := KeyDigest(strings.NewReader(text)); got != want || err != nil {
			t.Errorf("KeyDigest(%q) = %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "\n", "Bearer ", "abc\nabc", want, strings.Repeat("abc", maxCredential)} {
		if _, err := KeyDigest(strings.NewReader(text)); err == nil || strings.Contains(err.Error(), "abc") {
			t.Errorf("KeyDigest(%.20q): %v", text, err)
		}
	}
}

func TestALiteralThatWouldFallBackIsPointedOut(t *testing.T) {
	for rules, want := range map[string]string{
		`retry := "false"`: "p.rego:2: retry: expected true or false",
		"class := \"quota\" if input.route == \"a\"\nelse := \"Quota\"": "p.rego:3: class: expected one of",
		`limits contains {"name": "a", "rmp": 1}`:                       `did you mean "rpm"`,
		`limits := {"name": "a", "rpm": 1}`:                             "limits: expected a mapping",
		`limits := [{"name": "plain", "rpm": 1}]`:                       "another limit is already named",
		`deny contains {"msg": "no"}`:                                   "deny: expected a string",
		"priority := 0.5":                                               "priority: expected a whole number",
		`provider := "a b"`:                                             "provider: expected at most",
		`tenant := 1`:                                                   "tenant: expected a string",
		"status := 42":                                                  "status: expected a status",
		`limits contains {"name": "a", "RPM": "2k"}
		deny contains "no"
		default priority := -1
		provider := "none"
		tenant := input.route
		class := "quota"
		retry if input.route
		wait_ms := 1.5
		status := 503`: "",
	} {
		compiled, err := compile.Policy(fstest.MapFS{"p.rego": {Data: []byte("package llmlimit.custom\n" + rules)}})
		if err != nil {
			t.Fatal(err)
		}
		loaded, err := Parse("", []byte("limits: {name: plain, rpm: 1}"), compiled)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(loaded.Warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", rules, got, want)
		}
	}
}
