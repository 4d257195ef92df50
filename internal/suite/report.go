package suite

import (
	"encoding/xml"
	"fmt"
	"strings"
)

// Text gives each failure and the totals. With all, it names the other tests too.
func (r *Report) Text(all bool) string {
	var out strings.Builder
	labels := map[Status]string{Passed: "ok  ", Failed: "FAIL", Skipped: "SKIP"}
	for _, t := range r.Tests {
		if all || t.Status != Passed {
			fmt.Fprintf(&out, "%s %v: %s\n%s", labels[t.Status], t.Position, t.Name, t.details())
		}
	}
	fmt.Fprintf(&out, "%d passed, %d failed", r.Passed, r.Failed)
	if r.Skipped > 0 {
		fmt.Fprintf(&out, ", %d skipped", r.Skipped)
	}
	return out.String() + "\n"
}

func (t *Result) details() string {
	var out strings.Builder
	field := func(name, text string) {
		for line := range strings.Lines(text) {
			fmt.Fprintf(&out, "    %-9s %s\n", name, strings.TrimSuffix(line, "\n"))
			name = ""
		}
	}
	for i, m := range t.Mismatches {
		fmt.Fprintf(&out, "  %v: %s", m.Position, m.Subject)
		if m.Context != "" {
			fmt.Fprintf(&out, " (%s)", m.Context)
		}
		out.WriteString("\n")
		field("expected:", m.Expected)
		field("actual:", m.Actual)
		if i == 0 || m.Note != t.Mismatches[i-1].Note {
			field("note:", m.Note)
		}
	}
	field("printed:", t.Output)
	return out.String()
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Time   string        `xml:"time,attr"`
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Line    int           `xml:"line,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
	Skipped *struct{}     `xml:"skipped"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit is the report as XML, with a suite for each file.
func (r *Report) JUnit() ([]byte, error) {
	report := junitReport{junitCounts: junitCounts{len(r.Tests), r.Failed, r.Skipped}, Time: fmt.Sprintf("%.3f", r.Seconds)}
	for i, t := range r.Tests {
		if i == 0 || t.File != r.Tests[i-1].File {
			report.Suites = append(report.Suites, &junitSuite{Name: t.File})
		}
		suite := report.Suites[len(report.Suites)-1]
		c := junitCase{Name: t.Name, Class: t.File, File: t.File, Line: t.Line, Time: fmt.Sprintf("%.3f", t.Seconds)}
		suite.Tests++
		switch t.Status {
		case Failed:
			m := t.Mismatches[0]
			c.Failure = &junitFailure{fmt.Sprintf("%s: expected %s, actual %s", m.Subject, m.Expected, m.Actual), t.details()}
			suite.Failures++
		case Skipped:
			c.Skipped = &struct{}{}
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	return []byte(xml.Header + string(text) + "\n"), err
}
