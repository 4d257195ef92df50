package override

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// times shortens the cases: @14 is 14:00 on the day of noon.
var times = strings.NewReplacer("@11", `"2030-01-01T11:00:00Z"`, "@13", `"2030-01-01T13:00:00Z"`, "@14", `"2030-01-01T14:00:00Z"`, "@15", `"2030-01-01T15:00:00Z"`)

const head = "tenant: header:x-team\n"

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "limits.yaml")
	err := os.WriteFile(path, []byte(text), 0o640)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// run changes the limit "a" at noon, until 14:00. It takes a tenant and its figures, and returns the file's new text.
func run(path, args string) (string, *Result, error) {
	words := strings.Fields(args)
	result, err := Apply(Request{ConfigFile: path, Limit: "a", Tenant: words[0], Figures: words[1:], Now: noon, Until: noon.Add(2 * time.Hour)})
	text, _ := os.ReadFile(path)
	return string(text), result, err
}

// Each case is the file afterwards, with what was added between « and ».
func TestAddingAndRemovingTouchNothingElse(t *testing.T) {
	for name, marked := range map[string]string{
		"no overrides":         head + "limits:\n- name: a # é\n  tpm: 1 # low\n«  overrides:\n    search: {tpm: 800k, until: @14}\n»\n# next\n- {name: b, rpm: 1}\n",
		"no final newline":     head + "limits:\n  name: a\n  tpm: 1«\n  overrides:\n    search: {tpm: 800k, until: @14}»",
		"a flow limit":         head + "limits: [{match: {tenant: ['é''}', search]}, name: a, tpm: \"1\"«, overrides: {search: {tpm: 800k, until: @14}}» }] # c\n",
		"another tenant":       "---\n" + head + "Limits:\n  - name: a\n    OVERRIDES:\n      ads:\n        tpm: 2 # why\n«      search: {tpm: 800k, until: @14}\n»    tpm: 1\n",
		"flow on many lines":   head + "limits:\n- {name: a, tpm: 1, overrides: {\n    ads: {tpm: 2}, # why\n«    search: {tpm: 800k, until: @14},\n»  }}\n",
		"a lasting flow entry": head + "limits:\n- name: a\n  tpm: 1\n  overrides:\n    Search: «[{tpm: 800k, until: @14}, »&g {tpm: 2}«]» # why\n    ads: *g\n",
		"a lasting alias":      head + "limits:\n- name: a\n  tpm: 1\n  overrides:\n    ads: &g {tpm: 2}\n    search: «[{tpm: 800k, until: @14}, »*g«]»\n",
		"a limit that merges":  head + "limits:\n- &b {name: b, tpm: 1}\n- <<: *b\n  name: a\n«  overrides:\n    search: {tpm: 800k, until: @14}\n»",
		"JSON": "{\n\t\"tenant\": \"header:x-team\",\n\t\"limits\": [{\n\t\t\"name\": \"a\",\n\t\t\"tpm\": 1«,\n" +
			"\t\t\"overrides\": {\"search\": {\"tpm\": 800000, \"until\": @14}}»\n\t}]\n}\n",
	} {
		for _, saved := range []string{marked, "\ufeff" + strings.ReplaceAll(marked, "\n", "\r\n")} {
			var before, after string
			for i, part := range strings.FieldsFunc(times.Replace(saved), func(r rune) bool { return r == '«' || r == '»' }) {
				after += part
				if i%2 == 0 {
					before += part
				}
			}
			path := fileWith(t, before)
			for _, step := range [][2]string{{"search tpm=800k", after}, {"search tpm=800,000", after}, {"SEARCH", before}, {"search", before}} {
				got, _, err := run(path, step[0])
				if got != step[1] || err != nil {
					t.Errorf("%s: %q gives %v and\n%q; want\n%q", name, step[0], err, got, step[1])
					break
				}
			}
		}
	}
}

func TestEarlierOverrides(t *testing.T) {
	const limit = head + "prices: {m: {request: 1}}\nlimits:\n- name: a\n  rpm: 1\n  tpm: 1\n  budget: {day: 1}\n" +
		"  meters: [{unit: images, limit: 1, window: 1h}]\n  overrides:\n    "
	for _, tc := range []struct{ name, before, args, after string }{
		{"an expired one goes", "s: {rpm: 5, until: @11} # why", "s tpm=9", "s: {tpm: 9, until: @14} # why"},
		{"its comments stay", "s:\n      rpm: 5 # why\n      # who\n      until: @11\n", "s tpm=9", "s:\n      {tpm: 9, until: @14}\n    # why\n    # who\n"},
		{"a lasting one stays", "s:\n      rpm: 5\n      tpm: 5\n", "s tpm=9", "s:\n    - {tpm: 9, until: @14}\n    - rpm: 5\n      tpm: 5\n"},
		{"a shorter one is replaced", "s: {tpm: 5, until: @13}", "s tpm=9", "s: {tpm: 9, until: @14}"},
		{"its other meters end on time", "s: {rpm: 5, burst: {rpm: 2}, until: @13}", "s tpm=9", "s: [{rpm: 5, tpm: 9, burst: {rpm: 2}, until: @13}, {tpm: 9, until: @14}]"},
		{"a longer one resumes", "s:\n      - {rpm: 5, tpm: 5, until: @15}\n", "s tpm=9", "s:\n      - {rpm: 5, tpm: 9, until: @14}\n      - {rpm: 5, tpm: 5, until: @15}\n"},
		{"other kinds of meter", "s: {rpm: 5}", "s budget/day=$2.5 images/1h=0",
			"s: [{meters: [{unit: images, limit: 0, window: 1h}], budget: {day: 2.5}, until: @14}, {rpm: 5}]"},
		{"removal keeps the lasting one", "s: [{rpm: 2, until: @11}, {rpm: 3}, {rpm: 4, until: @15}]", "s", "s: {rpm: 3}"},
		{"a number stays text", "s: {rpm: 5}", "010 tpm=9", "s: {rpm: 5}\n    \"010\": {tpm: 9, until: @14}"},
		{"so does a word of YAML's", "s: {rpm: 5}", "no tpm=9", "s: {rpm: 5}\n    \"no\": {tpm: 9, until: @14}"},
		{"and punctuation", "s: {rpm: 5}", "#a:{b} tpm=9", "s: {rpm: 5}\n    \"#a:{b}\": {tpm: 9, until: @14}"},
	} {
		got, _, err := run(fileWith(t, limit+times.Replace(tc.before)), tc.args)
		if got != limit+times.Replace(tc.after) || err != nil {
			t.Errorf("%s: %v and\n%q; want\n%q", tc.name, err, strings.TrimPrefix(got, limit), times.Replace(tc.after))
		}
	}
}

func TestTheResultSaysWhatHolds(t *testing.T) {
	_, result, err := run(fileWith(t, head+times.Replace("limits: {name: a, rpm: 1, tpm: 2k, overrides: {s: {rpm: 5, until: @13}}}")), "S tpm=1M")
	const want = "a: s has rpm=5 tpm=1M until 2030-01-01T13:00:00Z, then rpm=1 tpm=1M until 2030-01-01T14:00:00Z, then rpm=1 tpm=2k"
	if err != nil || result.String() != want {
		t.Errorf("got %v, %v", result, err)
	}
}

func TestARefusalLeavesTheFileAlone(t *testing.T) {
	const plain = "{name: a, tpm: 1}"
	for _, tc := range []struct{ limits, args, want string }{
		{"{name: b, tpm: 1}", "s tpm=9", `unknown limit "a"`},
		{plain, "s rpm=9", `has no meter "rpm"`},
		{plain, "s tpm", "is not METER=FIGURE"},
		{plain, "s tpm=lots", `tpm: "lots" is not a number`},
		{plain, "s tpm=1 TPM=2", "given twice"},
		{plain, "s* tpm=9", "is a pattern"},
		{plain, "sk-proj-private0123456789abcdefghijklmnop tpm=9", "looks like an API key"},
		{"{name: a, tpm: 1, per: []}", "s tpm=9", "tenants share this limit's buckets"},
		{"{name: a, tpn: 1}", "s tpm=9", "limits.yaml:2:"},
		{"[{name: b, tpm: 1, overrides: &o {t: {tpm: 2}}}, {name: a, tpm: 1, overrides: *o}]", "s tpm=9", "comes from an alias"},
		{"[{name: a, tpm: 1, overrides: &o {t: {tpm: 2}}}, {name: b, tpm: 1, overrides: *o}]", "s tpm=9", "shares that part"},
		{"[&l {name: a, tpm: 1}, {<<: *l, name: b}]", "s tpm=9", "shares that part"},
		{"[&l {name: b, tpm: 1, overrides: {t: {tpm: 2}}}, {<<: *l, name: a}]", "s tpm=9", "shares that part"},
		{"{name: a, tpm: 1, overrides: {s: &e {tpm: 2, until: @11}, t: *e}}", "s", "cannot be edited safely"},
		{"\n  tpm: 1\n  name: >-\n    a\n", "s tpm=9", "unusual layout"},
	} {
		text := head + "limits: " + times.Replace(tc.limits)
		got, _, err := run(fileWith(t, text), tc.args)
		if got != text || err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%s with %s gives %v and %q; want %q", tc.limits, tc.args, err, got, tc.want)
		}
	}
}

func TestALinkAndAModeAreKept(t *testing.T) {
	path, link := fileWith(t, head+"limits: {name: a, tpm: 1}"), filepath.Join(t.TempDir(), "link")
	err := os.Symlink(path, link)
	if err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat(path)
	_, _, err = run(link, "s tpm=9")
	after, _ := os.Stat(path)
	if err != nil || after.Size() == before.Size() || after.Mode() != before.Mode() {
		t.Errorf("%v; the file has %d bytes and the mode %v", err, after.Size(), after.Mode())
	}
}

func TestEditsAtTheSameTimeAllLand(t *testing.T) {
	const editors = 8
	path := fileWith(t, head+"limits: {name: a, tpm: 1}")
	var group sync.WaitGroup
	for i := range editors {
		group.Go(func() { _, _, _ = run(path, fmt.Sprintf("t%d tpm=9", i)) })
	}
	group.Wait()
	text, _ := os.ReadFile(path)
	if strings.Count(string(text), "until") != editors {
		t.Errorf("the file is %s", text)
	}
}

const oneLimit = head + "limits: [{name: a, tpm: 1}]\n"

func TestTheFileKeepsItsOwnerAndGroup(t *testing.T) {
	path := fileWith(t, oneLimit)
	err := os.Chown(path, 1234, 5678)
	if err != nil {
		t.Skip("only root can give a file away")
	}
	_, _, err = run(path, "search tpm=2")
	if err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(path)
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid != 1234 || owner.Gid != 5678 || info.Mode() != 0o640 {
		t.Errorf("the file is %d:%d %v", owner.Uid, owner.Gid, info.Mode())
	}
}

func TestTheUsersOtherFilesStay(t *testing.T) {
	path := fileWith(t, oneLimit)
	_ = os.WriteFile(path+".tmp", []byte("a draft"), 0o600)
	_, _, err := run(path, "search tpm=2")
	draft, _ := os.ReadFile(path + ".tmp")
	files, _ := os.ReadDir(filepath.Dir(path))
	if err != nil || string(draft) != "a draft" || len(files) != 2 {
		t.Errorf("got %v, the draft %q and the files %v", err, draft, files)
	}
}

func TestWhatTheStatusShowsInPlaceOfATenantIsRefused(t *testing.T) {
	for tenant, cause := range map[string]string{"(none)": "callers with no tenant", "(None)": "callers with no tenant", "(all)": "all callers share"} {
		path := fileWith(t, oneLimit)
		text, _, err := run(path, tenant+" tpm=2")
		if text != oneLimit || !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s gives %v and %q", tenant, err, text)
		}
		_, result, err := run(path, "tenant:"+tenant+" tpm=2")
		if err != nil || result.Tenant != strings.ToLower(tenant) {
			t.Errorf("tenant:%s gives %v and %v", tenant, err, result)
		}
	}
}
