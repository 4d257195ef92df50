package cases

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/host"
)

// This file reads the JSON-lines format, in which each line is one answer of a provider's and its label.

// patientSDK obeys a wait of any length, so what it is told is the policy's verdict alone.
var patientSDK = sdks["anthropic-python"]

func isRefusalLines(name string, text []byte) bool {
	if extension := strings.ToLower(filepath.Ext(name)); extension == ".jsonl" || extension == ".ndjson" {
		return true
	}
	first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	var line struct{ Want json.RawMessage }
	return json.Unmarshal(first, &line) == nil && line.Want != nil
}

func (s *source) readRefusals(text []byte) (cases []*Case) {
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		number++
		if strings.TrimSpace(line) == "" {
			continue
		}
		var value any
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			s.failAt(number, "not one JSON object on one line: %v", err)
		} else if strings.TrimSpace(line[decoder.InputOffset():]) != "" {
			s.failAt(number, "text follows the JSON object")
		}
		if s.err != nil {
			return nil
		}
		cases = append(cases, readRefusal(node{source: s}.child("", fromJSON(value, number), number)))
	}
	return cases
}

// fromJSON lets one reader serve both formats. YAML's parser would refuse some of JSON's escapes.
func fromJSON(value any, line int) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
	switch v := value.(type) {
	case map[string]any:
		n.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.Content = append(n.Content, fromJSON(key, line), fromJSON(v[key], line))
		}
	case []any:
		n.Kind = yaml.SequenceNode
		for _, item := range v {
			n.Content = append(n.Content, fromJSON(item, line))
		}
	case string:
		n.Tag, n.Style, n.Value = "!!str", yaml.DoubleQuotedStyle, v
	case nil:
		n.Tag = "!!null"
	default:
		n.Value = fmt.Sprint(v)
	}
	return n
}

// withoutNulls drops the members that are null, which in this format means unknown.
func withoutNulls(f map[string]node) map[string]node {
	maps.DeleteFunc(f, func(_ string, n node) bool { return n.value.Tag == "!!null" })
	return f
}

func readRefusal(n node) *Case {
	f := withoutNulls(n.fields("id", "host", "path", "status", "headers", "body", "want", "provider", "why", "source", "evidence"))
	for _, key := range []string{"host", "path", "status", "want"} {
		if !f[key].given() {
			n.fail("%s is missing", key)
		}
	}
	r := defaultRequest
	r.url, r.sdk = "https://"+f["host"].text()+f["path"].text(), patientSDK
	if checkURL(r.url) != nil || !strings.HasPrefix(f["path"].text(), "/") {
		n.fail("host and path do not make a URL")
	}
	// A recorded length is seldom that of the body as it is kept.
	a := answer{hasBody: true, headers: slices.DeleteFunc(readHeaders(f["headers"], nil), isFraming)}
	f["status"].setCount(&a.status, 200, 599)
	if f["body"].given() {
		a.body = f["body"].body()
	}
	c := oneCall(cmp.Or(f["id"].text(), "line "+strconv.Itoa(n.line)), n.position(), r, a)
	if n.err == nil {
		c.expectLabel(f["want"], a.status)
	}
	return c
}

func isFraming(h [2]string) bool { return h[0] == "content-length" || h[0] == "transfer-encoding" }

func oneCall(name string, at Position, r request, a answer) *Case {
	s := &step{Position: at, request: &r, upstream: []answer{a}, calls: 1}
	return &Case{Name: name, Position: at, settings: settings{installs: []host.Install{host.Flag}}, steps: []*step{s}}
}

func (c *Case) expectLabel(want node, status int) {
	f, s := withoutNulls(want.fields("class", "retry", "wait_ms")), c.steps[0]
	if !f["class"].given() {
		want.fail("class is missing")
		return
	}
	class := f["class"].choice(classes...)
	checks := checksOn(c.Position, "class", observeClass, equals(class))
	const refusals = metricPrefix + "refusals_total"
	if class == "none" {
		s.afterwards = checksOn(c.Position, refusals, observeMetric(refusals), equals("0"))
	} else {
		s.afterwards = checksOn(c.Position, refusals+"{class="+class+"}", observeMetric(refusals, "class="+class), equals("1"))
	}
	headers := c.labelHeaders(class, f["retry"], f["wait_ms"])
	if status >= 300 || class == "none" {
		checks = append(checks, headers...)
	} else {
		guarded := *s
		guarded.groups = []group{{1, headers}}
		c.guarded = &guarded
	}
	s.groups = []group{{1, checks}}
}

func (c *Case) labelHeaders(class string, retry, wait node) (checks []callCheck) {
	expect := func(name string, m matcher) {
		checks = append(checks, checksOn(c.Position, "header "+name, observeHeader(name), m)...)
	}
	if class == "none" {
		expect("x-llmlimit-class", absent)
	} else {
		expect("x-llmlimit-class", equals(class))
	}
	var retries bool
	retry.setSwitch(&retries)
	if retry.given() && !retries && class == "none" {
		expect("x-should-retry", lacks("true"))
	} else if retry.given() {
		expect("x-should-retry", equals(strconv.FormatBool(retries)))
	}
	if wait.given() {
		// A provider may state a wait twice, once in whole seconds.
		const second = 1000
		var ms int
		wait.setCount(&ms, 1, int(maxWait.Milliseconds()))
		least, most := cmp.Or(ms/second*second, ms), ms+second
		expect("x-llmlimit-wait-ms", counts.between(fmt.Sprintf("%d (%d..%d)", ms, least, most), int64(least), int64(most)))
	}
	return checks
}
