// Package manual runs the snippets of the Markdown pages, by the rules at Page.Run.
// Only tests may import it.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Block is a fenced snippet.
type Block struct {
	// Marker and Argument come from a line such as <!-- file: limits.yaml --> just before the fence.
	Marker, Argument string
	Language, Text   string
	Line             int
}

// Page is a Markdown file of the repository.
type Page struct {
	root, name string
	Blocks     []Block
	// RunBy names the test that runs the whole page, if it has <!-- page run by: TestName -->.
	RunBy string
}

var (
	fenced   = regexp.MustCompile("(?ms)(?:^ *<!-- ([a-z ]+?)(?:: (\\S+))? -->\n)?^( *)```([^\n]*)\n(.*?)^ *```$")
	pageTest = regexp.MustCompile(`<!-- page run by: (\w+) -->`)
)

// Pages reads README.md and the pages under docs/ and examples/.
func Pages(t testing.TB, root string) map[string]*Page {
	t.Helper()
	root, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	pages := map[string]*Page{}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/guides/*.md", "examples/README.md", "examples/*/README.md"} {
		files, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, file := range files {
			p := &Page{root: root, name: strings.TrimPrefix(file, root+"/")}
			p.parse(p.read(t, p.name))
			pages[p.name] = p
		}
	}
	if len(pages) == 0 {
		t.Fatalf("%s has no pages", root)
	}
	return pages
}

func (p *Page) read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(p.root, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (p *Page) parse(text string) {
	if match := pageTest.FindStringSubmatch(text); match != nil {
		p.RunBy = match[1]
	}
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		part := func(n int) string { return text[max(at[2*n], 0):max(at[2*n+1], 0)] }
		p.Blocks = append(p.Blocks, Block{
			Marker: part(1), Argument: part(2), Language: part(4), Line: strings.Count(text[:at[8]], "\n") + 1,
			Text: strings.ReplaceAll("\n"+part(5), "\n"+part(3), "\n")[1:], // a list item's block is indented
		})
	}
}

// Run takes the blocks in order, in one shell in a new folder, and fails the test for any
// that is wrong or that nothing checks. A marker comes first:
//
//	file: NAME     it is saved in the folder
//	from: PATH     it must be in that file of the repository
//	run by: Test   that test runs it, and must exist
//	measurement    it takes minutes, so only its syntax, targets and packages are checked
//
// Otherwise its language decides:
//
//	sh       each command must succeed
//	console  each command after "$ " must print what follows, where "..." is any text
//	yaml     it must be a valid configuration
//	rego     it must compile
//	promql   e2e/mesh runs it in Prometheus
//	text     it is a diagram or a formula
func (p *Page) Run(t *testing.T, o Options) {
	s := newShell(t, p, o)
	for _, b := range p.Blocks {
		if err := p.run(t, s, b); err != nil {
			t.Errorf("%s:%d: %v", p.name, b.Line, err)
		}
	}
}

func (p *Page) run(t *testing.T, s *shell, b Block) error {
	switch b.Marker {
	case "file":
		return save(filepath.Join(s.dir, b.Argument), b.Text)
	case "from":
		if !strings.Contains(p.read(t, b.Argument), b.Text) {
			return fmt.Errorf("the snippet is no longer in %s", b.Argument)
		}
		return nil
	case "run by":
		return p.HasTest(b.Argument)
	case "measurement":
		return s.check(b.Text)
	}
	switch b.Language {
	case "sh":
		return s.script(b.Text)
	case "console":
		return s.transcript(b.Text)
	case "yaml", "rego":
		dir := t.TempDir()
		if err := save(filepath.Join(dir, "snippet."+b.Language), b.Text); err != nil {
			return err
		}
		if b.Language == "yaml" {
			return s.script("llmlimit config " + quote(filepath.Join(dir, "snippet.yaml")))
		}
		return s.script("llmlimit config --policy " + quote(dir))
	case "promql", "text", "mermaid":
		return nil
	}
	return fmt.Errorf("nothing runs this snippet; see manual.Page.Run:\n%s", b.Text)
}

// HasTest fails unless the repository has a test of that name.
func (p *Page) HasTest(name string) error {
	for _, depth := range []string{"*", "*/*", "*/*/*"} {
		if declares(filepath.Join(p.root, depth, "*_test.go"), regexp.MustCompile("^"+regexp.QuoteMeta(name)+"$")) {
			return nil
		}
	}
	return fmt.Errorf("there is no test named %s", name)
}

var testFunction = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz|Example)\w*)\(`)

// declares reports whether one of the files has a test, benchmark or fuzz target with such a name.
func declares(files string, name *regexp.Regexp) bool {
	matches, _ := filepath.Glob(files)
	for _, file := range matches {
		text, _ := os.ReadFile(file)
		for _, function := range testFunction.FindAllSubmatch(text, -1) {
			if name.Match(function[1]) {
				return true
			}
		}
	}
	return false
}

func save(file, text string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(text), 0o600)
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
