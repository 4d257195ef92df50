package manual

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Options say where a page's commands run.
type Options struct {
	// Program is the llmlimit to run.
	Program string
	// Env adds to the test's environment, and Path to its PATH.
	Env, Path []string
	// Rewrite, if set, points a command at servers that the test has started.
	Rewrite func(command string) string
}

// shell is one bash, so that a variable or a cd lasts for the page.
type shell struct {
	Options
	root, dir string
	input     io.Writer
	output    *bufio.Reader
	// served is where the last llmlimit serve listens.
	served string
}

const pageTimeout = 10 * time.Minute

func newShell(t *testing.T, p *Page, o Options) *shell {
	s := &shell{Options: o, root: p.root, dir: t.TempDir()}
	bin := t.TempDir()
	err := errors.Join(os.Symlink(o.Program, filepath.Join(bin, "llmlimit")), s.furnish(p))

	ctx, cancel := context.WithTimeout(context.Background(), pageTimeout)
	bash := exec.CommandContext(ctx, "bash", "-o", "pipefail")
	bash.Dir = s.dir
	bash.Env = slices.Concat(os.Environ(), o.Env, []string{"PATH=" + strings.Join(slices.Concat([]string{bin}, o.Path, []string{os.Getenv("PATH")}), ":")})
	// The group is the shell and whatever it has left in the background.
	bash.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	bash.Cancel = func() error { return syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) }
	input, inputErr := bash.StdinPipe()
	output, outputErr := bash.StdoutPipe()
	if err = errors.Join(err, inputErr, outputErr, bash.Start()); err != nil {
		cancel()
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = bash.Wait() // it was killed
	})
	s.input, s.output = input, bufio.NewReader(output)
	return s
}

// furnish copies in only the folders that the page's commands name, since a bare
// "llmlimit test" would run the cases in them.
func (s *shell) furnish(p *Page) (err error) {
	for _, name := range []string{"examples", "docs", "rego"} {
		named := regexp.MustCompile(`(?m)^(\$ )?\S*(llmlimit|promtool|cp|cd) .*\b` + name + `\b`)
		if slices.ContainsFunc(p.Blocks, func(b Block) bool { return named.MatchString(b.Text) }) {
			err = errors.Join(err, os.CopyFS(filepath.Join(s.dir, name), os.DirFS(filepath.Join(p.root, name))))
		}
	}
	return err
}

// do returns what a command printed on either stream, and fails if it did.
func (s *shell) do(command string) (string, error) {
	const end = "\x01status "
	if _, err := fmt.Fprintf(s.input, "eval %s </dev/null 2>&1; echo %s$?\n", quote(command), quote(end)); err != nil {
		return "", err
	}
	var out strings.Builder
	for {
		line, err := s.output.ReadString('\n')
		text, status, ended := strings.Cut(line, end)
		out.WriteString(text)
		switch {
		case err != nil:
			return out.String(), errors.New("the shell has ended")
		case status == "0\n":
			return out.String(), nil
		case ended:
			return out.String(), errors.New("exit status " + strings.TrimSpace(status))
		}
	}
}

// commands splits a script at the line ends that no backslash escapes.
func commands(script string) (list []string) {
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", " ")) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			list = append(list, line)
		}
	}
	return list
}

func (s *shell) script(text string) error {
	for _, command := range commands(text) {
		if out, err := s.run(command); err != nil {
			return fmt.Errorf("%s: %w\n%.3000s", command, err, out)
		}
	}
	return nil
}

var (
	prompt = regexp.MustCompile(`(?m)^\$ `)
	// What may differ from a page: built-in line numbers, column widths, word of a first run, and HTTP's line ends.
	builtinLine = regexp.MustCompile(`(builtin:\w+\.rego):\d+`)
	padding     = regexp.MustCompile(` +`)
	firstRun    = regexp.MustCompile(`(?m)^.*which is then cached\n| *\r`)
)

func steady(text string) string {
	return strings.TrimSpace(padding.ReplaceAllString(builtinLine.ReplaceAllString(firstRun.ReplaceAllString(text, ""), "$1"), " "))
}

func (s *shell) transcript(text string) (err error) {
	parts := prompt.Split(strings.ReplaceAll(text, "\\\n", " "), -1)
	if parts[0] != "" {
		return errors.New(`a transcript must start with "$ "`)
	}
	for _, part := range parts[1:] {
		command, want, _ := strings.Cut(part, "\n")
		got, failure := s.run(command)
		// A line of "..." may also stand for no line at all.
		pattern := strings.NewReplacer("\n\\.\\.\\.\n", "\n(?:.*\n)?", `\.\.\.`, ".*").Replace(regexp.QuoteMeta(steady(want)))
		// A command may fail only where the page shows why.
		if !regexp.MustCompile("(?s)^"+pattern+"$").MatchString(steady(got)) || failure != nil && strings.Trim(want, ".\n") == "" {
			err = errors.Join(err, fmt.Errorf("%s printed:\n%.3000s\nbut the page has:\n%s", command, got, want), failure)
		}
	}
	return err
}
