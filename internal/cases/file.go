package cases

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/setup"
	"github.com/llmlimit/llmlimit/policy"
)

var (
	settingKeys = []string{"config", "policy", "install", "workers", "start", "request", "upstream"}
	callKeys    = []string{"repeat", "concurrent", "every", "background", "expect"}
	fileKeys    = slices.Concat([]string{"cases", "anchors"}, settingKeys)
	caseKeys    = slices.Concat([]string{"name", "steps"}, settingKeys, callKeys)
	stepKeys    = slices.Concat([]string{"wait", "request", "upstream"}, callKeys)
)

// IsFile reports whether a file's name is that of a file of cases.
func IsFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(name)))
}

// DisplayName is how messages name a file.
func DisplayName(name string) string {
	if name == "-" {
		return "standard input"
	}
	return name
}

// ReadText returns a file, or stdin for "-", without the byte order mark that it may have.
func ReadText(name string, stdin io.Reader) ([]byte, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		stdin = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", DisplayName(name), maxFileBytes>>20)
	}
	return text, err
}

// Parse reads the cases in a file's text. An error starts with the file and the line.
func Parse(name string, text []byte) ([]*Case, error) {
	s := &source{name: name}
	var cases []*Case
	if isRefusalLines(name, text) {
		cases = s.readRefusals(text)
	} else {
		cases = s.readYAML(text)
	}
	if len(cases) == 0 {
		s.failAt(0, "the file holds no cases")
	}
	lines := map[string]int{}
	for _, c := range cases {
		if line, taken := lines[c.Name]; taken {
			s.failAt(c.Line, "the case on line %d has the same name", line)
		}
		lines[c.Name] = c.Line
	}
	if s.err != nil {
		return nil, s.err
	}
	return cases, nil
}

func (s *source) readYAML(text []byte) (cases []*Case) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); s.err == nil; {
		var root yaml.Node
		switch err := decoder.Decode(&root); {
		case errors.Is(err, io.EOF):
			return cases
		case err != nil:
			line, reason := setup.SyntaxFault(text, err)
			s.failAt(line, "%s", reason)
		case len(root.Content) > 0 && root.Content[0].Tag != "!!null":
			cases = append(cases, readDocument(node{source: s}.child("", root.Content[0], root.Content[0].Line))...)
		}
	}
	return nil
}

// readDocument takes a list of cases, one case, or settings with a list under "cases".
func readDocument(n node) (cases []*Case) {
	shared := settings{installs: []host.Install{host.Flag}, request: defaultRequest}
	has := func(keys ...string) bool {
		return n.is(yaml.MappingNode) && slices.ContainsFunc(n.members(), func(m node) bool {
			_, ok := policy.FindName(m.key, keys)
			return ok
		})
	}
	switch {
	case has("limits", "tenant", "pacing", "shadow"):
		n.fail("this is a configuration, not a file of cases: give it to --config")
	case has("cases", "anchors", "case", "tests"): // the last two, to be corrected
		f := n.fields(fileKeys...)
		shared.read(f)
		n = f["cases"]
	}
	for _, item := range n.items() {
		item.key = ""
		cases = append(cases, readCase(item, shared))
	}
	return cases
}

var installNames = map[string]host.Install{"flag": host.Flag, "pair": host.Pair, "single": host.Single, "pair_in_one_vm": host.PairInOneVM}

func (s *settings) read(f map[string]node) {
	if config := f["config"]; config.is(yaml.MappingNode) {
		s.config, s.configFile = config, ""
	} else if config.given() {
		s.config, s.configFile = node{}, config.path()
	}
	if dir := f["policy"]; dir.given() {
		s.policyDir = dir.path()
	}
	if f["install"].given() {
		s.installs = nil
		for _, item := range f["install"].someItems() {
			s.installs = append(s.installs, installNames[item.choice("flag", "pair", "single", "pair_in_one_vm")])
		}
	}
	f["workers"].setCount(&s.workers, 1, maxWorkers)
	if start := f["start"]; start.given() {
		var err error
		if s.start, err = time.Parse(time.RFC3339, start.text()); err != nil || s.start.Year() < 1971 || s.start.Year() > 2200 {
			start.fail("expected a time from 1971 to 2200 with its zone, such as 2026-03-01T02:00:00Z")
		}
	}
	s.request = s.request.with(f["request"])
	if f["upstream"].given() {
		s.upstream = readAnswers(f["upstream"])
	}
}

// path reads a path, which is relative to the file.
func (n node) path() string {
	path := filepath.FromSlash(n.text())
	if path == "" {
		n.fail("the path is empty")
	}
	if filepath.IsAbs(path) {
		return path
	}
	path = filepath.Join(filepath.Dir(n.name), path)
	if path == "-" {
		return "./-" // not standard input
	}
	return path
}

func readCase(n node, shared settings) *Case {
	c := &Case{Name: "line " + strconv.Itoa(n.line), Position: n.position(), settings: shared}
	f := n.fields(caseKeys...)
	f["name"].setText(&c.Name)
	c.Name = strings.Join(strings.Fields(c.Name), " ")
	c.read(f)
	if !f["steps"].given() {
		c.steps = []*step{readCalls(n, f, c.request, c.upstream)}
	}
	for _, item := range f["steps"].items() {
		for _, key := range callKeys {
			if f[key].given() {
				f[key].fail("belongs in a step, since the case has steps")
			}
		}
		c.steps = append(c.steps, c.readStep(item))
	}
	c.checkSize(n)
	switch {
	case !slices.ContainsFunc(c.steps, (*step).expectsSomething):
		n.fail("the case expects nothing, so it could not fail: add expect")
	case !slices.ContainsFunc(c.steps, func(s *step) bool { return s.calls > 0 }):
		n.fail("the case makes no call: add a step with a request")
	}
	return c
}

func (c *Case) checkSize(n node) {
	calls, traffic := 0, 0
	for _, s := range c.steps {
		if s.calls == 0 {
			continue
		}
		largest := 0
		for _, a := range s.upstream {
			largest = max(largest, a.size())
		}
		tries := s.calls * (1 + s.request.retries)
		calls, traffic = calls+tries, traffic+tries*(s.request.size()+largest)
	}
	if calls > maxCalls || traffic > maxTraffic {
		n.fail("a case can make at most %d calls, with %d MiB of bodies in all", maxCalls, maxTraffic>>20)
	}
}

func (c *Case) readStep(n node) *step {
	n.key = ""
	f := n.fields(stepKeys...)
	if wait := f["wait"]; wait.given() {
		s := &step{Position: n.position()}
		wait.setDuration(&s.wait, maxWait)
		if len(f) > 1 {
			wait.fail("must be a step of its own")
		}
		return s
	}
	upstream := c.upstream
	if f["upstream"].given() {
		upstream = readAnswers(f["upstream"])
	}
	s := readCalls(n, f, c.request.with(f["request"]), upstream)
	if len(f) == 1 && len(s.afterwards) > 0 && len(s.groups) == 1 && len(s.groups[0].checks) == 0 {
		return &step{Position: s.Position, afterwards: s.afterwards} // it only looks
	}
	return s
}

func readCalls(n node, f map[string]node, r request, upstream []answer) *step {
	s := &step{Position: n.position(), request: &r, upstream: upstream, calls: 1}
	r.check(n)
	f["repeat"].setCount(&s.calls, 1, maxCalls)
	f["concurrent"].setCount(&s.calls, 1, maxCalls)
	f["every"].setDuration(&s.every, maxWait)
	f["background"].setSwitch(&s.background)
	s.overlapping = f["concurrent"].given() || f["every"].given()
	switch {
	case f["concurrent"].given() && (f["repeat"].given() || f["every"].given()):
		f["concurrent"].fail("is how many calls start at once, and cannot go with repeat or every")
	case f["every"].given() && !f["repeat"].given():
		f["every"].fail("needs repeat, to say how many calls")
	case s.overlapping && r.retries > 0 && s.calls > maxRetrying:
		n.fail("at most %d calls with retries can overlap", maxRetrying)
	case s.every > maxWait/time.Duration(s.calls):
		f["every"].fail("the step can take at most %v", policy.Duration(maxWait))
	}
	s.readExpect(f["expect"])
	return s
}
