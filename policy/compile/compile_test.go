package compile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/llmlimit/llmlimit/internal/eval"
	"github.com/llmlimit/llmlimit/rego"
)

const custom = "package llmlimit.custom\n"

func mustCompile(t testing.TB, dir fs.FS) *Output {
	t.Helper()
	out, err := Policy(dir)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func wantEntry(t *testing.T, out *Output, entry, input, want string) {
	t.Helper()
	got, err := load(t, out.Plan).Bind("config", eval.Object(nil)).Eval(entry, parse(t, input), eval.Options{})
	if err != nil || got.Value.String() != want {
		t.Errorf("%s = %v, %v; want %s", entry, got.Value, err, want)
	}
}

func TestGeneratedFilesAreFresh(t *testing.T) {
	capabilities, err := CapabilitiesJSON()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string][]byte{"../builtin.plan": mustCompile(t, nil).Plan, "../capabilities.json": capabilities} {
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale (%v): run `go generate ./policy`", name, err)
		}
	}
}

func TestCapabilitiesNameEveryBuiltinAndCompileThePolicy(t *testing.T) {
	file, err := CapabilitiesJSON()
	if err != nil {
		t.Fatal(err)
	}
	published, err := ast.LoadCapabilitiesJSON(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := len(published.Builtins), len(eval.Builtins())+len(compiledAway); got != want {
		t.Errorf("%d builtins are published, want %d: one is misspelt or repeated", got, want)
	}
	c := ast.NewCompiler().WithCapabilities(published)
	c.Compile(mustCompile(t, nil).Modules)
	if c.Failed() {
		t.Error(c.Errors)
	}
}

func TestOverrideWithData(t *testing.T) {
	out := mustCompile(t, directory(map[string]string{
		"a/priority.rego":   custom + "priority := data.tiers[tier] + data.a.b.bonus + data.lib.one\ntier := input.request.headers[\"x-tier\"]",
		"lib.rego":          "package lib\none := 1\nunused := 2",
		"a_test.rego":       custom + "test_it if priority with input.anything as http.send({})",
		"data.json":         `{"tiers": {"gold": 10}}`,
		"tiers/data.yaml":   "silver: 5",
		"a/b/data.yml":      "bonus: 100",
		"empty/data.yaml":   "# nothing yet",
		"cases.yaml":        "not: [data",
		"..data/copy.rego":  custom + "priority := 0",
		".#editor.rego":     "rubbish",
		"schema/input.json": "{}",
	}))
	wantEntry(t, out, "llmlimit/priority", `{"request": {"headers": {"x-tier": "gold"}}}`, "111")
	wantEntry(t, out, "llmlimit/priority", `{"request": {"headers": {"x-tier": "silver"}}}`, "106")
	wantEntry(t, out, "llmlimit/priority", `{}`, "0")
	if out.Modules["a_test.rego"] == nil || out.Modules[BuiltinPrefix+"stage.rego"] == nil || len(out.Data) != 2 || out.Replaced != nil {
		t.Errorf("got the data %v and replaced %v", out.Data, out.Replaced)
	}
	if bytes.Contains(out.Plan, []byte("test_it")) || bytes.Contains(out.Plan, []byte("unused")) {
		t.Error("the plan holds rules that nothing uses")
	}
}

func TestFilesReplaceBuiltInOnes(t *testing.T) {
	names, err := fs.Glob(rego.Files, "*.rego")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, name := range names {
		text, err := rego.Files.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files[name] = strings.Replace(string(text), "\npriority := 0", "\npriority := 7", 1)
	}
	whole := mustCompile(t, directory(files))
	if want := slices.DeleteFunc(names, isTest); !slices.Equal(whole.Replaced, want) {
		t.Errorf("replaced %v, want %v", whole.Replaced, want)
	}
	wantEntry(t, whole, "llmlimit/priority", "{}", "7")

	one := mustCompile(t, directory(map[string]string{"Builtin.REGO": files["builtin.rego"]}))
	if !slices.Equal(one.Replaced, []string{"builtin.rego"}) {
		t.Errorf("replaced %v", one.Replaced)
	}
	wantEntry(t, one, "llmlimit/priority", "{}", "7")
}

func TestThePlanDoesNotDependOnHowFilesWereSaved(t *testing.T) {
	files := map[string]string{
		"p.rego":      custom + "deny := concat(`\n`, [data.a.text, data.b.text]) if {\n\tinput.route in {\"x\", \"y\", \"z\"}\n}\n",
		"a/data.json": "{\n\"text\": \"a\", \"x\": 1, \"y\": 2\n}\n",
		"b/data.yaml": "text: |\n  b\n",
	}
	want := mustCompile(t, directory(files))
	wantEntry(t, want, "llmlimit/deny", `{"route": "x"}`, `"a\nb\n"`)
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		saved := map[string]string{}
		for name, text := range files {
			saved[name] = "\uFEFF" + strings.ReplaceAll(text, "\n", lineEnd)
		}
		if !bytes.Equal(mustCompile(t, directory(saved)).Plan, want.Plan) {
			t.Errorf("the plan differs with a BOM and %q", lineEnd)
		}
	}
}

func TestFaultsNameTheirFileAndLine(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"p.rego", custom + "\nretry := false if input.respone.status == 429", "p.rego:3: undefined ref: input.respone"},
		{"p.rego", custom + "retry := false if input.response.status == \"429\"", "p.rego:2: match error"},
		{"p.rego", custom + "\n\nretyr := false", "p.rego:4: retyr is neither an override nor used by one"},
		{"p.rego", custom + "retry := false\nhelper(x) := x", "p.rego:3: helper is neither"},
		{"p.rego", "package llmlimit.custom.more\nretry := false", "p.rego:2: retry is neither"},
		{"p.rego", "package llmlimit.costum\nretry := false", "p.rego:2: retry has no effect in package llmlimit.costum"},
		{"p.rego", custom + "retry := false if {\n\thttp.send({})\n}", "p.rego:3: the builtin http.send is not available"},
		{"p.rego", custom + "wait_ms := rand.intn(\"a\", 9)", "p.rego:2: the builtin rand.intn is not available"},
		{"p.rego", custom + "wait_ms := n if n := count(\"a\") with count as yaml.marshal", "p.rego:2: var yaml is unsafe"},
		{"p.rego", custom + "retry := false if data.llmlimit.clas == \"quota\"", "p.rego:2: no rule or data file defines data.llmlimit.clas"},
		{"p.rego", custom + "import data.tiers\npriority := tiers[input.tenant]", "p.rego:3: no rule or data file defines data.tiers"},
		{"p.rego", custom + "retry := data.llmlimit.retry", "p.rego:2: rule data.llmlimit.custom.retry is recursive"},
		{"p.rego", custom + "retry = false { true }", "p.rego:2: `if` keyword is required"},
		{"p.rego", custom + "tenant := input.request.headers[\"X-Team\"]", `p.rego:2: header names are in lower case: write "x-team"`},
		{"p.rego", custom + "retry := ", "p.rego:2: unexpected eof"},
		{"p.rego", " \n", "p.rego:1: the file is empty"},
		{"p.rego", "\xff\xfep\x00a\x00", "p.rego: the file is not UTF-8"},
		{"p.rego", strings.Repeat("#", maxFileBytes+1), "p.rego: the file is larger than 4 MiB"},
		{"p.rego", custom + "deny := " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "nested more than 200 deep"},
		{"data.json", "{\n\"a\": 1,\n}", "data.json:3: not valid JSON: invalid character"},
		{"data.json", "", "data.json:1: not valid JSON: unexpected end"},
		{"data.json", "[1]", "data.json: the top data file must hold an object"},
		{"data.json", `{"a": ` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}", "nested more than 200 deep"},
		{"data.yaml", "a: 1\n---\nb: 2", "data.yaml:2: a second YAML document"},
		{"data.yaml", "a: 1\na: 2", `data.yaml:2: "a" is given twice`},
		{"data.json", "{\"a\": [{\"b\": 1}, {\"b\": 1e999,\n\"b\": 2}]}", `data.json:2: a[1]: "b" is given twice`},
		{"data.yaml", "a: 1\ngold: {tpm: 200,500}", "data.yaml:2: inside braces a comma splits a number"},
		{"data.yaml", "tpm: [200,000]", "data.yaml:1: tpm[1]: YAML would misread 000"},
		{"data.yaml", "account: 012345670123", "data.yaml:1: account: YAML would misread 012345670123"},
		{"decisions.rego", custom + "priority := 1", "decisions.rego:1: a file of this name replaces a built-in one, which has package llmlimit: rename"},
		{"decisions.rego", "package llmlimit\npriority := 1", "no rule or data file defines data.llmlimit.class (it must be in your decisions.rego"},
		{"p.rego", "package llmlimit\nretry := false", "p.rego:2: retry would conflict with the built-in rule"},
		{"p.rego", custom + "limits := 5", "p.rego:2: the override limits must be an array or a set"},
		{"p.rego", custom + "retry(x) := x", "p.rego:2: the override retry must be a rule with no arguments"},
		{"p.rego", custom + "deny if not input.request.headers.authorization", `p.rego:2: a policy never sees the header "authorization"`},
		{"p.rego", custom + "import input.request.headers\ntenant := headers[\"x-agent-session\"]", `p.rego:3: a policy never sees the header "x-agent-session"`},
		{"p.rego", custom + `tenant := input.request.headers[":authority"]`, `p.rego:2: ":authority" is not among the headers`},
		{"p.rego", custom + `tenant := object.get(input.request.headers, "X-Team", "")`, `p.rego:2: header names are in lower case: write "x-team"`},
		{"p.rego", custom + `deny if "Qwen/Qwen3" == input.request.model`, `p.rego:2: input.request.model is in lower case: write "qwen/qwen3"`},
		{"p.rego", custom + `deny if not input.request.model in {"o3", "GPT-5"}`, `write "gpt-5"`},
		{"p.rego", custom + `deny := startswith(input.request.host, "API.")`, `input.request.host is in lower case`},
		{"p.rego", custom + "tenant := name\nname := input.request.model", "p.rego:3: input.request.model is always absent here, since tenant is decided before"},
		{"p.rego", custom + "deny if input.response.status == 429", "p.rego:2: input.response is always absent here, since deny"},
		{"p.rego", custom + `provider := "groq" if input.client.sdk == "groq"`, "p.rego:2: input.client is always absent here, since provider"},
		{"data.yaml", "a: [", "data.yaml:1: not valid YAML"},
		{"config/data.yaml", "a: 1", "config/data.yaml: data.config is the plugin's configuration"},
		{"llmlimit/data.json", `{"class": 1}`, "conflicting rule for data path llmlimit/class"},
	} {
		_, err := Policy(directory(map[string]string{c.file: c.text}))
		wantError(t, err, c.want)
	}
	_, err := Policy(directory(map[string]string{"data.json": `{"a": {"b": 1}}`, "a/data.yaml": "b: 2"}))
	wantError(t, err, "data.json: data.a.b is also set by another data file")
	_, err = Policy(os.DirFS(t.TempDir() + "/missing"))
	wantError(t, err, "reading the policy directory")
}

func TestHelpersOfOverridesAreUsed(t *testing.T) {
	out := mustCompile(t, directory(map[string]string{"p.rego": custom + `
priority := 1 if input.route == "a" else := double(base)
double(n) := 2 * n if n < 0 else := n * factor
base := 4
factor := 2
default deny := ""
deny := reasons.night if input.route == "b"
reasons.night := "closed"
limits contains {"name": "all", "rpm": n} if some n in amounts
amounts contains 5
`}))
	wantEntry(t, out, "llmlimit/priority", "{}", "8")
	wantEntry(t, out, "llmlimit/deny", `{"route": "b"}`, `"closed"`)
	wantEntry(t, out, "llmlimit/limits", "{}", `[{"name": "all", "rpm": 5}]`)
}

func TestReadsThatCanMatchAreAllowed(t *testing.T) {
	mustCompile(t, directory(map[string]string{"p.rego": custom + `
urgent if input.request.headers["x-urgent"]
urgent if input.response.status == 529
priority := 1 if urgent
retry := true if urgent
tenant := concat("/", [input.provider, input.client.sdk, input.tenant]) if input.request.credentials.authorization
deny if upper(input.request.model) == "O3"
deny if input.request.headers["x-team"] == "Search"
`}))
}

func TestLinkedFoldersAreRead(t *testing.T) {
	shared, dir := t.TempDir(), t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(shared, "p.rego"), []byte(custom+"priority := 3"), 0o600),
		os.Symlink(shared, filepath.Join(dir, "shared")),
		os.Symlink("gone", filepath.Join(dir, "notes.txt")),
	); err != nil {
		t.Fatal(err)
	}
	wantEntry(t, mustCompile(t, os.DirFS(dir)), "llmlimit/priority", "{}", "3")
	if err := os.Symlink(dir, filepath.Join(shared, "back")); err != nil {
		t.Fatal(err)
	}
	_, err := Policy(os.DirFS(dir))
	wantError(t, err, "shared/back links to a folder that holds it")
}

func TestALargeMappingReadsAsInOPA(t *testing.T) {
	text := "base: &base {rpm: 1, codes: [200,429], zip: '01234'}\ntenants: &all\n"
	values := []string{"*base", "{<<: *base, rpm: 2}", "'60'", "2026-01-01", "no", "1.50", "~", "", "|\n    a\n     b", "0x10 # note", "200,000"}
	for i := range 600 {
		text += fmt.Sprintf("  %s%d: %s\n", []string{"t", ""}[i%2], i, values[i%len(values)])
	}
	text += "again: *all\n"
	var want any
	out, err := readPolicy(directory(map[string]string{"data.yaml": text}))
	if err != nil {
		t.Fatal(err)
	}
	got := out.Data
	if err := util.Unmarshal([]byte(text), &want); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %.300v, %v", fmt.Sprint(got), err)
	}
}
