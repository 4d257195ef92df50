package cases

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/host"
)

// Mismatch is an expectation that the module did not meet.
type Mismatch struct {
	Position
	// Subject is what was looked at, such as "status" or "header retry-after".
	Subject  string `json:"subject"`
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
	// Context says in which install and which call, where the case has several.
	Context string `json:"context,omitempty"`
	// Note sums up what happened to the call.
	Note string `json:"note,omitempty"`
}

// Outcome is what a case's run showed.
type Outcome struct {
	Mismatches []Mismatch
	// Exchanges are those of the first install.
	Exchanges []*Exchange
}

// Run plays the case on a new host for each of its installs, so that nothing carries
// over between cases. onProgress is as in host.Config. Jobs can run side by side.
func (j *Job) Run(ctx context.Context, onProgress func(string)) (*Outcome, error) {
	outcome := &Outcome{}
	config := host.Config{Plugin: string(j.Loaded.JSON), Env: dummyKeys(j.Loaded.Config), Workers: j.workers, Start: j.start, OnProgress: onProgress}
	for _, config.Install = range j.installs {
		var within string
		if len(j.installs) > 1 {
			within = "install " + config.Install.String()
		}
		if err := j.play(ctx, config, j.steps, within, outcome); err != nil {
			return nil, err
		}
	}
	if j.guarded == nil || len(outcome.Mismatches) > 0 {
		return outcome, nil
	}
	plugin, err := withStreamErrors(j.Loaded.JSON)
	if err != nil {
		return nil, err
	}
	config.Plugin = string(plugin)
	second := &Outcome{}
	if err := j.play(ctx, config, []*step{j.guarded}, "with stream_errors: status", second); err != nil {
		return nil, err
	}
	// An error that follows content can never change the headers.
	if second.Exchanges[0].Call.Status >= 300 {
		outcome.Mismatches = second.Mismatches
	}
	return outcome, nil
}

func (j *Job) play(ctx context.Context, config host.Config, steps []*step, within string, outcome *Outcome) error {
	h, err := host.New(ctx, config)
	if err != nil {
		return err
	}
	defer h.Close()
	t, found := &timeline{ctx: ctx, host: h, config: j.Loaded.Config}, findings{within: within}
	var background []*playing
	for _, s := range steps {
		switch {
		case s.calls == 0:
			t.wait(s.wait)
			found.checkHost(h, s.afterwards)
		case s.background:
			background = append(background, t.start(s))
			t.wait(0)
		default:
			found.checkStep(t, t.start(s))
		}
	}
	for _, p := range background {
		found.checkStep(t, p)
	}
	found.checkHealth(h, j.Case)

	var exchanges []*Exchange
	for _, p := range t.played {
		exchanges = append(exchanges, p.exchanges...)
	}
	if outcome.Exchanges == nil {
		outcome.Exchanges = exchanges
	}
	outcome.Mismatches = append(outcome.Mismatches, found.mismatches...)
	return ctx.Err()
}

// findings gathers the mismatches of one run.
type findings struct {
	within     string
	mismatches []Mismatch
}

func (f *findings) add(m Mismatch) {
	m.Context = strings.Join(slices.DeleteFunc([]string{f.within, m.Context}, func(s string) bool { return s == "" }), ", ")
	f.mismatches = append(f.mismatches, m)
}

func (f *findings) checkStep(t *timeline, p *playing) {
	t.finish(p)
	groups, rest := p.groups, p.exchanges
	if groups == nil {
		groups = []group{{count: p.calls}}
	}
	for _, g := range groups {
		n := min(g.count, len(rest)) // a call that hangs keeps the later ones from starting
		for _, c := range g.withEnding(p.Position) {
			f.checkCalls(c, rest[:n], p.calls)
		}
		rest = rest[n:]
	}
	f.checkHost(t.host, p.afterwards)
}

// checkCalls reports the first call that fails a check, and how many more do.
func (f *findings) checkCalls(c callCheck, exchanges []*Exchange, calls int) {
	failed := slices.DeleteFunc(slices.Clone(exchanges), func(x *Exchange) bool { return c.matches(c.observe(x)) })
	if len(failed) == 0 {
		return
	}
	x := failed[0]
	actual := c.observe(x)
	actual.text = x.Redact(actual.text)
	m := Mismatch{Position: c.Position, Subject: c.subject, Expected: c.description, Actual: actual.String(), Note: x.Summary()}
	if calls > 1 {
		m.Context = fmt.Sprintf("call %d of %d", x.Number, calls)
	}
	if len(failed) > 1 {
		m.Context += fmt.Sprintf(", and %d more", len(failed)-1)
	}
	f.add(m)
}

func (f *findings) checkHost(h *host.Host, checks []hostCheck) {
	for _, c := range checks {
		if actual := c.observe(h); !c.matches(actual) {
			f.add(Mismatch{Position: c.Position, Subject: c.subject, Expected: c.description, Actual: actual.String()})
		}
	}
}

// checkHealth fails a case whose expectations were met only by a fallback.
func (f *findings) checkHealth(h *host.Host, c *Case) {
	if err := h.Err(); err != nil {
		f.add(Mismatch{Position: c.Position, Subject: "the filter", Expected: "running", Actual: show(err.Error())})
	}
	if n := h.Metric(errorsMetric); n > 0 && !c.expectsErrors() && !c.expectsEveryFault(h) {
		f.add(Mismatch{Position: c.Position, Subject: errorsMetric, Expected: "0", Actual: strconv.FormatInt(n, 10), Note: observeLog(h).text})
	}
}

// Summary says in a line who answered the call, and how.
func (x *Exchange) Summary() string {
	who := "the upstream"
	if x.Answer == nil {
		who = "the filter"
	} else if x.Upstream != "" {
		who += " " + x.Upstream
	}
	if x.Call.Status == 0 {
		return "the client had no answer"
	}
	summary := fmt.Sprintf("%s answered %d", who, x.Call.Status)
	if code := x.Call.Headers.Get("grpc-status"); code != "" {
		summary = fmt.Sprintf("%s answered with the gRPC status %s", who, code)
	} else if c := x.conversation; c != nil && x.Call.Status < 200 {
		summary = fmt.Sprintf("%s answered turn %d", who, min(c.answered+1, max(c.request.turns, 1)))
	}
	if class := x.Class(); class != "none" {
		summary += fmt.Sprintf(" (%s, %s)", class, x.Call.FilterState("llmlimit_reason"))
	}
	if held := x.Held(); held > 0 {
		summary += fmt.Sprintf(" after a hold of %v", held)
	}
	return summary
}
