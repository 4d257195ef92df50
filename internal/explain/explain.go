// Package explain says why an exchange got its verdict. The status, class and headers
// are the real module's, and a traced run of the same policy supplies the rules.
//
// It must not import plugin/internal/filter. It prints no body of the upstream's and no
// header that the filter leaves alone, since either can hold a credential.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/llmlimit/llmlimit/internal/cases"
	"github.com/llmlimit/llmlimit/policy/compile"
)

// Explanation is that of one call.
type Explanation struct {
	// Case is the case's name, if it has one, and Call the call's number in its step.
	Case string `json:"case,omitempty"`
	cases.Position
	Call    int    `json:"call"`
	Request string `json:"request"`
	// Outcome says who answered, and how.
	Outcome   string `json:"outcome"`
	Decisions []Line `json:"decisions"`
	// Headers are those that the filter set or removed, and the provider's limit headers and hints.
	Headers []Line   `json:"headers"`
	Notes   []string `json:"notes,omitempty"`
}

// Line is a value, and the rule behind it.
type Line struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Rule is a file and a line, or else a word on where the value came from.
	Rule string `json:"rule,omitempty"`
}

// Jobs runs each job, and explains each step's first call and any whose outcome differs from the one before.
func Jobs(ctx context.Context, jobs []*cases.Job, onProgress func(string)) (all []*Explanation, err error) {
	var builtin *compile.Output
	for _, job := range jobs {
		outcome, err := job.Run(ctx, onProgress)
		if err == nil && job.Loaded.Policy == nil && builtin == nil {
			builtin, err = compile.Policy(nil)
		}
		if err != nil {
			return nil, err
		}
		sources := newSources(job, cmp.Or(job.Loaded.Policy, builtin).Modules)
		for i, x := range outcome.Exchanges {
			if x.Number > 1 && gist(x) == gist(outcome.Exchanges[i-1]) {
				continue
			}
			t, err := newTrace(job.Loaded.Config, x)
			if err != nil {
				return nil, err
			}
			all = append(all, (&explainer{t, sources, &Explanation{}}).explain())
		}
	}
	return all, nil
}

func gist(x *cases.Exchange) string {
	return fmt.Sprint(x.Call.Status, x.Answer == nil, x.Upstream, x.Held() > 0, x.Class(), x.Call.FilterState("llmlimit_reason"))
}

type explainer struct {
	*trace
	*sources
	*Explanation
}

func (e *explainer) explain() *Explanation {
	x := e.exchange
	u, _ := url.Parse(x.Request.URL) // the case has been checked
	e.Case, e.Position, e.Call = e.job.Name, x.Step, x.Number
	e.Request, e.Outcome = e.safe(method(x)+" "+u.Host+u.EscapedPath()), e.safe(x.Summary())
	if e.explainProvider() {
		e.explainCaller()
		e.explainPools()
		e.explainAdmission()
		e.explainVerdict()
	}
	e.explainHeaders()
	if loaded := e.job.Loaded; loaded.Config.Plan != nil && loaded.Policy == nil {
		e.note("The policy is already compiled, so rows of its tables may be missing or misplaced: give its source to --policy.")
	}
	for _, stage := range e.stages {
		if stage.Err != nil {
			e.note("Policy error: %v", stage.Err)
		}
	}
	return e.Explanation
}

// safe removes credentials, and whatever a terminal would act on.
func (e *explainer) safe(text string) string {
	var credentialHeaders []string
	if e.provider != nil {
		credentialHeaders = e.named.Provider().Credentials
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, e.exchange.Redact(text, credentialHeaders...))
}

func (e *explainer) decide(name, value, rule string) {
	e.Decisions = append(e.Decisions, Line{name, e.safe(value), rule})
}

func (e *explainer) note(format string, args ...any) {
	e.Notes = append(e.Notes, e.safe(fmt.Sprintf(format, args...)))
}

func (x *Explanation) String() string {
	var out strings.Builder
	if x.Case != "" {
		fmt.Fprintf(&out, "%v: %s, call %d\n", x.Position, x.Case, x.Call)
	}
	fmt.Fprintf(&out, "%s: %s\n", x.Request, x.Outcome)
	for _, note := range x.Notes {
		fmt.Fprintf(&out, "Note: %s\n", note)
	}
	// What lost has long lines, which would widen the others.
	var decided, lost []Line
	for _, line := range x.Decisions {
		if line.Name == lineOverruled || line.Name == lineAlso {
			lost = append(lost, line)
		} else {
			decided = append(decided, line)
		}
	}
	for _, lines := range [][]Line{decided, lost, x.Headers} {
		var table strings.Builder
		columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
		for _, line := range lines {
			_, _ = fmt.Fprintf(columns, "  %s\t%s\t%s\n", line.Name, line.Value, line.Rule)
		}
		_ = columns.Flush()
		if lines != nil { // a Builder cannot fail
			out.WriteString("\n")
		}
		for row := range strings.Lines(table.String()) {
			out.WriteString(strings.TrimRight(row, " \n") + "\n")
		}
	}
	return out.String()
}
