package cases

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/module"
)

// check is a condition on something that can be seen in a T.
type check[T any] struct {
	Position
	subject string
	observe func(T) observed
	matcher
}

type (
	callCheck = check[*Exchange]
	hostCheck = check[*host.Host]
)

func checksOn[T any](at Position, subject string, observe func(T) observed, matchers ...matcher) (checks []check[T]) {
	for _, m := range matchers {
		checks = append(checks, check[T]{at, subject, observe, m})
	}
	return checks
}

// fact is something about a call that a case can expect.
type fact struct {
	name    string
	read    func(node) []matcher
	observe func(*Exchange) observed
}

const (
	subjectEnding = "ending"
	subjectLog    = "log"
	metricPrefix  = "llmlimit_"
	errorsMetric  = "llmlimit_errors_total"
)

var (
	classes = []string{"none", "throttle", "acceleration", "quota", "overload", "oversize", "denied"}
	endings = []string{"complete", "timeout", "reset"}

	facts = []fact{
		{"status", readCount, func(x *Exchange) observed { return observed{strconv.Itoa(x.Call.Status), x.Call.Status != 0} }},
		{"class", readChoice(classes), observeClass},
		{"reason", readText, observeState("llmlimit_reason")},
		{"tenant", readText, observeState("llmlimit_tenant")},
		{"upstream", readText, func(x *Exchange) observed { return presentUnlessEmpty(x.Upstream) }},
		{"body", readText, func(x *Exchange) observed { return presentUnlessEmpty(x.Call.Body) }},
		{"held", readDuration, func(x *Exchange) observed { return present(x.Held().String()) }},
		{"took", readDuration, func(x *Exchange) observed { return present(x.took.String()) }},
		{"upstream_calls", readCount, func(x *Exchange) observed { return present(strconv.Itoa(x.UpstreamCalls)) }},
		{"tries", readCount, func(x *Exchange) observed { return present(strconv.Itoa(x.tries)) }},
		{"turns", readCount, observeTurns},
		{"closed", readText, observeClosing},
		{subjectEnding, readChoice(endings), observeEnding},
	}
)

func readCount(n node) []matcher { return readFigure(n, counts) }

func readDuration(n node) []matcher { return readFigure(n, durations) }

func readChoice(choices []string) func(node) []matcher {
	return func(n node) []matcher { return []matcher{equals(choice(n, choices...))} }
}

func observeClass(x *Exchange) observed { return present(x.Class()) }

func observeState(key string) func(*Exchange) observed {
	return func(x *Exchange) observed { return presentUnlessEmpty(x.Call.FilterState(key)) }
}

func observeHeader(name string) func(*Exchange) observed {
	return func(x *Exchange) observed { return observeValues(x.Call.Headers, name) }
}

func observeValues(headers host.Headers, name string) observed {
	values := headers.Values(name)
	return observed{strings.Join(values, ","), len(values) > 0}
}

func observeEnding(x *Exchange) observed {
	switch err := x.Call.Err; {
	case !x.Call.Done:
		return present("none after two hours")
	case err == nil:
		return present("complete")
	case errors.Is(err, host.ErrAborted):
		return present("timeout")
	case errors.Is(err, host.ErrReset):
		return present("reset")
	default:
		return present(err.Error())
	}
}

func observeMetric(name string, labels ...string) func(*host.Host) observed {
	return func(h *host.Host) observed { return present(strconv.FormatInt(h.Metric(name, labels...), 10)) }
}

func observeLog(h *host.Host) observed {
	var lines []string
	for _, line := range h.Logs() {
		if line.Level >= host.Warn {
			lines = append(lines, line.Text)
		}
	}
	return presentUnlessEmpty(strings.Join(lines, "\n"))
}

// readExpect takes a mapping for every call, or a list that goes through the calls in order.
func (s *step) readExpect(n node) {
	keys := []string{"headers", "sent", "metrics", subjectLog, "count"}
	for _, f := range facts {
		keys = append(keys, f.name)
	}
	total := 0
	for _, item := range someItems(n) {
		f := item.Members(keys...)
		g := group{count: 1, checks: readCallChecks(f)}
		if !n.Value.IsArray() {
			g.count = s.calls
		}
		setCount(&g.count, f["count"], 1, maxCalls)
		afterwards := readHostChecks(f)
		if len(g.checks)+len(afterwards) == 0 {
			item.Fail("expects nothing")
		}
		s.groups, s.afterwards, total = append(s.groups, g), append(s.afterwards, afterwards...), total+g.count
	}
	if n.Given() && total != s.calls {
		n.Fail("the counts add up to %d, but the step makes %d calls", total, s.calls)
	}
}

func readCallChecks(f map[string]node) (checks []callCheck) {
	for _, fact := range facts {
		if n := f[fact.name]; n.Given() {
			checks = append(checks, checksOn(n.Position(), fact.name, fact.observe, fact.read(n)...)...)
		}
	}
	f["headers"].Entries(headerName, func(name string, n node) {
		checks = append(checks, checksOn(n.Position(), "header "+name, observeHeader(name), readText(n)...)...)
	})
	return append(checks, readSentChecks(f["sent"])...)
}

var metricForm = regexp.MustCompile(`^(` + metricPrefix + `\w+)(?:\{(\w+=[^,{}]+(?:,\w+=[^,{}]+)*)\})?$`)

func readHostChecks(f map[string]node) (checks []hostCheck) {
	f["metrics"].Entries(document.AnyText, func(key string, n node) {
		series := strings.NewReplacer(" ", "", `"`, "").Replace(key)
		parts := metricForm.FindStringSubmatch(series)
		if parts == nil {
			n.Fail("expected a metric such as llmlimit_refusals_total{class=quota}")
			return
		}
		labels := strings.FieldsFunc(parts[2], func(r rune) bool { return r == ',' })
		checkSeries(n, parts[1], labels)
		checks = append(checks, checksOn(n.Position(), series, observeMetric(parts[1], labels...), readCount(n)...)...)
	})
	if n := f[subjectLog]; n.Given() {
		checks = append(checks, checksOn(n.Position(), subjectLog, observeLog, readText(n)...)...)
	}
	return checks
}

// checkSeries refuses a series that cannot exist, since it would always read 0.
func checkSeries(n node, metric string, labels []string) {
	name := strings.TrimPrefix(metric, metricPrefix)
	known, ok := module.Metrics[name]
	if !ok {
		n.Fail("there is no such metric%s", document.Suggest(name, slices.Sorted(maps.Keys(module.Metrics))))
	}
	for _, pair := range labels {
		switch label, value, _ := strings.Cut(pair, "="); {
		case known == nil:
			n.Fail("this metric has no labels")
		case !slices.Contains(known, label):
			n.Fail("this metric has no label %s%s", document.Quote(label), document.Suggest(label, known))
		case label == "class" && !slices.Contains(classes, value):
			n.Fail("there is no class %s%s", document.Quote(value), document.Suggest(value, classes))
		}
	}
}

// expectsErrors reports whether the case has its own word on the filter's errors.
func (c *Case) expectsErrors() bool {
	return slices.ContainsFunc(c.steps, func(s *step) bool {
		return slices.ContainsFunc(s.afterwards, func(c hostCheck) bool { return strings.HasPrefix(c.subject, errorsMetric) })
	})
}

// withEnding adds that the call ends well, unless the group says how it ends.
func (g group) withEnding(at Position) []callCheck {
	if slices.ContainsFunc(g.checks, func(c callCheck) bool { return c.subject == subjectEnding }) {
		return g.checks
	}
	return slices.Concat(checksOn(at, subjectEnding, observeEnding, equals("complete")), g.checks)
}

// Class is the module's final verdict, which for an error inside a 200 is in no header.
func (x *Exchange) Class() string { return cmp.Or(x.Call.FilterState("llmlimit_class"), "none") }
