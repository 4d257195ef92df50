package manual

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const documentedAddress = "127.0.0.1:10000"

var (
	comment   = regexp.MustCompile(` +# .*$`)
	builtPath = regexp.MustCompile(`(^|[ (])(\./)?build/llmlimit `)
	serves    = regexp.MustCompile(`^(?:make run\b.*|llmlimit serve\b(.*?)&?)$`)
	// servePlaces are the flags that would bind a fixed port or call a real provider.
	servePlaces = regexp.MustCompile(`--(upstream|listen|metrics)[ =]\S+`)
	// builds are the commands that need the checkout and minutes. CI runs them itself.
	builds = regexp.MustCompile(`^(?:\w+=(?:'[^']*'|\S*) +)*(make|go) (.*)$`)
	// dials finds the address that a command would call.
	dials     = regexp.MustCompile(`\bcurl .*?(?:https?://|localhost:)([^/\s'"]+)|^llmlimit serve .*--ratelimit[ =](\S+)`)
	listening = regexp.MustCompile(`listening on http://(\S+),`)
)

// run is do for a command of the page.
func (s *shell) run(command string) (string, error) {
	command = builtPath.ReplaceAllString(comment.ReplaceAllString(command, ""), "${1}llmlimit ")
	if s.Rewrite != nil {
		command = s.Rewrite(command)
	}
	if s.served != "" {
		command = strings.NewReplacer(documentedAddress, s.served, "localhost:10000", s.served).Replace(command)
	}
	for _, match := range dials.FindAllStringSubmatch(command, -1) {
		if match[1]+match[2] != s.served {
			return "", errors.New("it calls a server that the test did not start")
		}
	}
	if match := serves.FindStringSubmatch(command); match != nil {
		return s.serve(servePlaces.ReplaceAllString(match[1], ""))
	}
	if builds.MatchString(command) {
		return "", s.check(command)
	}
	return s.do(command)
}

// serve starts a proxy on a free port, or in place of the last, in front of the simulated provider.
func (s *shell) serve(flags string) (string, error) {
	const start = `[ -z "$served" ] || { kill "$served"; wait "$served"; }; : >%[2]s; llmlimit serve --workers 1 --listen %[3]s %[1]s >>%[2]s 2>&1 & served=$!`
	file := filepath.Join(s.dir, ".serve.log")
	_, err := s.do(fmt.Sprintf(start, flags, quote(file), cmp.Or(s.served, "0")))
	for ; err == nil; _, err = s.do(`kill -0 "$served"`) {
		log, _ := os.ReadFile(file)
		if match := listening.FindSubmatch(log); match != nil {
			s.served = string(match[1])
			return string(log), nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	log, _ := os.ReadFile(file)
	return string(log), errors.New("it did not start")
}

// check makes sure of a script's syntax, and of the targets, packages and tests that it names.
func (s *shell) check(script string) error {
	if out, err := exec.Command("bash", "-n", "-c", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	for _, command := range commands(script) {
		command, _, _ = strings.Cut(comment.ReplaceAllString(command, ""), " | ")
		match := builds.FindStringSubmatch(command)
		if match == nil {
			continue
		}
		if match[1] == "go" {
			if err := s.checkGo(strings.Fields(match[2])); err != nil {
				return fmt.Errorf("%s: %w", command, err)
			}
		} else if out, err := s.do("make() { command make -n -C " + quote(s.root) + ` "$@"; }; make ` + match[2]); err != nil {
			return fmt.Errorf("%s: %s", command, out)
		}
	}
	return nil
}

func (s *shell) checkGo(args []string) error {
	dir, packages, names := s.root, []string{}, []string{}
	for i, arg := range args {
		switch previous := args[max(i-1, 0)]; {
		case previous == "-C":
			dir = filepath.Join(dir, arg)
		case previous == "-run" || previous == "-bench" || previous == "-fuzz":
			if name, _, _ := strings.Cut(strings.Trim(arg, `'"`), "/"); name != "^$" && name != "NONE" {
				names = append(names, name)
			}
		case arg == "." || strings.HasPrefix(arg, "./"):
			packages = append(packages, arg)
		}
	}
	var tests []string
	for _, name := range packages {
		name, recursive := strings.CutSuffix(name, "/...")
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return err
		}
		tests = append(tests, filepath.Join(dir, name, "*_test.go"))
		if recursive {
			tests = append(tests, filepath.Join(dir, name, "*", "*_test.go"), filepath.Join(dir, name, "*", "*", "*_test.go"))
		}
	}
	for _, name := range names {
		pattern, err := regexp.Compile(name)
		found := false
		for _, files := range tests {
			found = found || err == nil && declares(files, pattern)
		}
		if !found {
			return fmt.Errorf("no test in those packages matches %s", name)
		}
	}
	return nil
}
