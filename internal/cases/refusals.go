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

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/sdk"
)

// This file reads the JSON-lines format, in which each line is one answer of a provider's and its label.

// patientSDK obeys a wait of any length, so what it is told is the policy's verdict alone.
var patientSDK, _ = sdk.Find("anthropic-python")

func isRefusalLines(name string, text []byte) bool {
	if extension := strings.ToLower(filepath.Ext(name)); extension == ".jsonl" || extension == ".ndjson" {
		return true
	}
	first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	var line struct{ Want json.RawMessage }
	return json.Unmarshal(first, &line) == nil && line.Want != nil
}

func parseLines(name string, text []byte) (documents []*document.Document, err error) {
	for i, line := range strings.Split(textfile.Normalize(text), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		d, err := textfile.ParseJSON(Position{File: name, Line: i + 1}, line)
		if err != nil {
			return nil, fmt.Errorf("%w; each line must be one JSON object", err)
		}
		documents = append(documents, d)
	}
	return documents, nil
}

// withoutNulls drops the members that are null, which in this format means unknown.
func withoutNulls(f map[string]node) map[string]node {
	maps.DeleteFunc(f, func(_ string, n node) bool { return n.IsNull() })
	return f
}

func readRefusal(n node) []*Case {
	f := withoutNulls(n.Members("id", "host", "path", "status", "headers", "body", "want", "provider", "why", "source", "evidence"))
	for _, key := range []string{"host", "path", "status", "want"} {
		if !f[key].Given() {
			n.Fail("%s is missing", key)
		}
	}
	r := defaultRequest
	r.url, r.sdk = "https://"+f["host"].Verbatim()+f["path"].Verbatim(), patientSDK
	if checkURL(r.url) != nil || !strings.HasPrefix(f["path"].Verbatim(), "/") {
		n.Fail("host and path do not make a URL")
	}
	// A recorded length is seldom that of the body as it is kept.
	a := answer{hasBody: true, headers: slices.DeleteFunc(readHeaders(f["headers"], nil), isFraming)}
	setCount(&a.status, f["status"], 200, 599)
	if f["body"].Given() {
		a.body = bodyOf(f["body"])
	}
	c := oneCall(cmp.Or(f["id"].Verbatim(), "line "+strconv.Itoa(n.Position().Line)), n.Position(), r, a)
	if !n.Failed() {
		c.expectLabel(f["want"], a.status)
	}
	return []*Case{c}
}

func isFraming(h [2]string) bool { return h[0] == "content-length" || h[0] == "transfer-encoding" }

func oneCall(name string, at Position, r request, a answer) *Case {
	s := &step{Position: at, request: &r, upstream: []answer{a}, calls: 1}
	return &Case{Name: name, Position: at, settings: settings{installs: []host.Install{host.Flag}}, steps: []*step{s}}
}

func (c *Case) expectLabel(want node, status int) {
	f, s := withoutNulls(want.Members("class", "retry", "wait_ms")), c.steps[0]
	if !f["class"].Given() {
		want.Fail("class is missing")
		return
	}
	class := choice(f["class"], classes...)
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
	setSwitch(&retries, retry)
	if retry.Given() && !retries && class == "none" {
		expect("x-should-retry", lacks("true"))
	} else if retry.Given() {
		expect("x-should-retry", equals(strconv.FormatBool(retries)))
	}
	if wait.Given() {
		// A provider may state a wait twice, once in whole seconds.
		const second = 1000
		var ms int
		setCount(&ms, wait, 1, maxWait.Milliseconds())
		least, most := cmp.Or(ms/second*second, ms), ms+second
		expect("x-llmlimit-wait-ms", counts.between(fmt.Sprintf("%d (%d..%d)", ms, least, most), int64(least), int64(most)))
	}
	return checks
}
