package manual

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The pages themselves show that right snippets pass.
func TestWrongSnippetsFail(t *testing.T) {
	root := Pages(t, "../..")["docs/serve.md"].root
	for page, want := range map[string]string{
		"~sh\ntrue\nfalse | cat\n~":                          "exit status 1",
		"- item\n\n  ~sh\n  false\n  ~":                      "exit status 1",
		"~console\n$ echo a\nb\n~":                           "but the page has",
		"~console\n$ false\n...\n~":                          "exit status 1",
		"~sh\nmake nothing\n~":                               "No rule",
		"~sh\ngo test ./nowhere\n~":                          "no such file",
		"~sh\ngo test -run Nothing ./host\n~":                "no test",
		"~sh\nllmlimit serve\n~":                             "did not start",
		"~yaml\na: b\n~":                                     "exit status 1",
		"~\nanything\n~":                                     "nothing runs",
		"<!-- run by: TestNothing -->\n~sh\ntrue\n~":         "no test named",
		"<!-- from: LICENSE -->\n~go\nnot a licence\n~":      "no longer in",
		"<!-- measurement -->\n~sh\nif\n~":                   "syntax error",
		"~sh\ncurl() { :; }; curl http://127.0.0.1:10000\n~": "did not start",
	} {
		p := &Page{root: root}
		p.parse(strings.ReplaceAll(page, "~", "```"))
		if len(p.Blocks) != 1 {
			t.Fatalf("%q has %d blocks", page, len(p.Blocks))
		}
		s := newShell(t, p, Options{Program: "/usr/bin/false"})
		if err := p.run(t, s, p.Blocks[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", page, err, want)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, name := range append(slices.Collect(maps.Keys(Pages(t, "../.."))), "CHANGELOG.md") {
		for _, err := range BrokenLinks(filepath.Join("../..", name)) {
			t.Error(err)
		}
	}
	page := filepath.Join(t.TempDir(), "a.md")
	if err := save(page, "# It's here\n[1](#its-here) [2](a.md#gone) [3](b.md) [4](https://example.com)"); err != nil {
		t.Fatal(err)
	}
	if broken := BrokenLinks(page); len(broken) != 2 {
		t.Errorf("got %v, want links 2 and 3", broken)
	}
}
