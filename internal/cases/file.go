package cases

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
)

var (
	settingKeys = []string{"config", "policy", "install", "workers", "start", "request", "upstream", "upstreams"}
	callKeys    = []string{"repeat", "concurrent", "every", "background", "expect"}
	fileKeys    = slices.Concat([]string{"cases", "anchors"}, settingKeys)
	caseKeys    = slices.Concat([]string{"name", "steps"}, settingKeys, callKeys)
	stepKeys    = slices.Concat([]string{"wait", "request", "upstream", "upstreams"}, callKeys)
)

// IsFile reports whether a file's name is that of a file of cases.
func IsFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(name)))
}

// ReadText returns a file, or stdin for "-", without the byte order mark that it may have.
func ReadText(name string, stdin io.Reader) ([]byte, error) {
	text, err := textfile.Read(name, stdin, maxFileBytes)
	return textfile.Decode(text), err
}

// Parse reads the cases in a file's text. An error starts with the file and the line.
func Parse(name string, text []byte) ([]*Case, error) {
	parse, read := textfile.ParseAll, readDocument
	if isRefusalLines(name, text) {
		parse, read = parseLines, readRefusal
	}
	documents, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	var cases []*Case
	for _, d := range documents {
		if err := d.Read(func(n node) { cases = append(cases, read(n)...) }); err != nil {
			return nil, err
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s: the file holds no cases", name)
	}
	lines := map[string]int{}
	for _, c := range cases {
		if line, taken := lines[c.Name]; taken {
			return nil, c.Errorf("the case on line %d has the same name", line)
		}
		lines[c.Name] = c.Line
	}
	return cases, nil
}

// readDocument takes a list of cases, one case, or settings with a list under "cases".
func readDocument(n node) (cases []*Case) {
	shared := settings{installs: []host.Install{host.Flag}, request: defaultRequest}
	has := func(keys ...string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(gjson.Parse(n.Value.Raw).Map())), func(key string) bool {
			_, ok := document.FindName(key, keys)
			return ok
		})
	}
	switch {
	case has("limits", "tenant", "pacing", "shadow", "pools", "keys"):
		n.Fail("this is a configuration, not a file of cases: give it to --config")
	case has("cases", "anchors", "case", "tests"): // the last two, to be corrected
		f := n.Members(fileKeys...)
		shared.read(f)
		n = f["cases"]
	}
	n.List(func(item node) { cases = append(cases, readCase(item, shared)) })
	return cases
}

var installNames = map[string]host.Install{"flag": host.Flag, "pair": host.Pair, "single": host.Single, "pair_in_one_vm": host.PairInOneVM}

func (s *settings) read(f map[string]node) {
	if config := f["config"]; config.Value.IsObject() {
		s.config, s.configFile = config.Part(), ""
	} else if config.Given() {
		s.config, s.configFile = nil, readPath(config)
	}
	if dir := f["policy"]; dir.Given() {
		s.policyDir = readPath(dir)
	}
	if f["install"].Given() {
		s.installs = nil
		for _, item := range someItems(f["install"]) {
			s.installs = append(s.installs, installNames[choice(item, "flag", "pair", "single", "pair_in_one_vm")])
		}
	}
	setCount(&s.workers, f["workers"], 1, maxWorkers)
	if start := f["start"]; start.Given() {
		var err error
		if s.start, err = time.Parse(time.RFC3339, start.Verbatim()); err != nil || s.start.Year() < 1971 || s.start.Year() > 2200 {
			start.Fail("expected a time from 1971 to 2200 with its zone, such as 2026-03-01T02:00:00Z")
		}
	}
	s.request = s.request.with(f["request"])
	if f["upstream"].Given() {
		s.upstream = readAnswers(f["upstream"])
	}
	s.upstreams = readOwnAnswers(f["upstreams"], s.upstreams)
}

// readPath reads a path, which is relative to the file.
func readPath(n node) string {
	path := filepath.FromSlash(n.Verbatim())
	if path == "" {
		n.Fail("the path is empty")
	}
	if filepath.IsAbs(path) {
		return path
	}
	path = filepath.Join(filepath.Dir(n.Position().File), path)
	if path == "-" {
		return "./-" // not standard input
	}
	return path
}

func readCase(n node, shared settings) *Case {
	n.Field = "" // a case is found by its line, not by its number
	c := &Case{Name: "line " + strconv.Itoa(n.Position().Line), Position: n.Position(), settings: shared}
	f := n.Members(caseKeys...)
	setText(&c.Name, f["name"])
	c.Name = strings.Join(strings.Fields(c.Name), " ")
	c.read(f)
	if !f["steps"].Given() {
		c.steps = []*step{readCalls(n, f, c.request, c.upstream)}
		c.steps[0].upstreams = c.upstreams
	}
	f["steps"].List(func(item node) {
		for _, key := range callKeys {
			if f[key].Given() {
				f[key].Fail("belongs in a step, since the case has steps")
			}
		}
		c.steps = append(c.steps, c.readStep(item))
	})
	c.checkSize(n)
	switch {
	case !slices.ContainsFunc(c.steps, (*step).expectsSomething):
		n.Fail("the case expects nothing, so it could not fail: add expect")
	case !slices.ContainsFunc(c.steps, func(s *step) bool { return s.calls > 0 }):
		n.Fail("the case makes no call: add a step with a request")
	}
	return c
}

func (c *Case) checkSize(n node) {
	calls, traffic := 0, 0
	for _, s := range c.steps {
		if s.calls == 0 {
			continue
		}
		largest, answers := 0, slices.Clone(s.upstream)
		for _, own := range s.upstreams {
			answers = append(answers, own.answers...)
		}
		for _, a := range answers {
			largest = max(largest, a.size())
		}
		tries := s.calls * (1 + s.request.retries) * max(s.request.turns, 1)
		calls, traffic = calls+tries, traffic+tries*(s.request.size()+largest)
	}
	if calls > maxCalls || traffic > maxTraffic {
		n.Fail("a case can make at most %d calls, with %d MiB of bodies in all", maxCalls, maxTraffic>>20)
	}
}

func (c *Case) readStep(n node) *step {
	f := n.Members(stepKeys...)
	if wait := f["wait"]; wait.Given() {
		s := &step{Position: n.Position()}
		setDuration(&s.wait, wait, maxWait)
		if len(f) > 1 {
			wait.Fail("must be a step of its own")
		}
		return s
	}
	upstream := c.upstream
	if f["upstream"].Given() {
		upstream = readAnswers(f["upstream"])
	}
	s := readCalls(n, f, c.request.with(f["request"]), upstream)
	s.upstreams = readOwnAnswers(f["upstreams"], c.upstreams)
	if len(f) == 1 && len(s.afterwards) > 0 && len(s.groups) == 1 && len(s.groups[0].checks) == 0 {
		return &step{Position: s.Position, afterwards: s.afterwards} // it only looks
	}
	return s
}

func readCalls(n node, f map[string]node, r request, upstream []answer) *step {
	s := &step{Position: n.Position(), request: &r, upstream: upstream, calls: 1}
	r.check(n)
	setCount(&s.calls, f["repeat"], 1, maxCalls)
	setCount(&s.calls, f["concurrent"], 1, maxCalls)
	setDuration(&s.every, f["every"], maxWait)
	setSwitch(&s.background, f["background"])
	s.overlapping = f["concurrent"].Given() || f["every"].Given()
	switch {
	case f["concurrent"].Given() && (f["repeat"].Given() || f["every"].Given()):
		f["concurrent"].Fail("is how many calls start at once, and cannot go with repeat or every")
	case f["every"].Given() && !f["repeat"].Given():
		f["every"].Fail("needs repeat, to say how many calls")
	case s.overlapping && r.retries > 0 && s.calls > maxRetrying:
		n.Fail("at most %d calls with retries can overlap", maxRetrying)
	case s.calls > 0 && s.every > maxWait/time.Duration(s.calls):
		f["every"].Fail("the step can take at most %v", document.Duration(maxWait))
	}
	s.readExpect(f["expect"])
	return s
}
