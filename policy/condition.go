package policy

import (
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

// This file reads a match, which limits and pools write alike.

// condition is one key of a match, or one of its headers.
type condition struct {
	// key is as in the match, and field is the whole path to it.
	key, field string
	patterns   *patterns
	fits       func(*patterns, *Call) bool
}

func (k *condition) holds(c *Call) bool { return k.fits(k.patterns, c) }

// writtenPattern is one item of a condition.
type writtenPattern struct {
	// text is in canonical form, and glob is that without its mark.
	text, glob string
	excludes   bool
	at         node
}

// A pattern that starts with exclusionMark excludes. literalMark stands for a real "!" there, in a header's value.
const exclusionMark, literalMark = "!", `\!`

// isMarked reports a pattern that Rego leaves to Go, with the others of its key. rego/matching.rego has the same test.
func isMarked(text string) bool {
	return strings.HasPrefix(text, exclusionMark) || strings.HasPrefix(text, literalMark)
}

// matchFields returns the readers of a match's keys. Each gives its condition to use.
func matchFields(use func(condition, []writtenPattern)) fields {
	on := func(key string, clean func(string) (string, error), fits func(*patterns, *Call) bool) func(node) {
		return func(n node) {
			written := readPatterns(n, key, clean)
			use(condition{key, n.Field, patternsOf(written), fits}, written)
		}
	}
	return fields{
		"model":    on("model", modelPattern, fitsModel),
		"tenant":   on("tenant", tenantName, func(p *patterns, c *Call) bool { return p.match(c.matchedTenant()) }),
		"key":      on("key", keyPattern, func(p *patterns, c *Call) bool { return p.match(c.Key()) }),
		"path":     on("path", pathPattern, func(p *patterns, c *Call) bool { return p.match(c.matchedPath()) }),
		"host":     on("host", hostPattern, func(p *patterns, c *Call) bool { return p.match(c.Host()) }),
		"route":    on("route", anyPattern, func(p *patterns, c *Call) bool { return p.match(strings.ToLower(c.route())) }),
		"provider": on("provider", anyPattern, func(p *patterns, c *Call) bool { return p.match(strings.ToLower(c.ProviderName())) }),
		"upstream": on("upstream", anyPattern, func(p *patterns, c *Call) bool { return p.matchOptional(c.UpstreamName(), c.Upstream != nil) }),
		"endpoint": on("endpoint", endpointPattern, func(p *patterns, c *Call) bool {
			return p.matchOptional(string(c.Target.Endpoint), c.Target.Endpoint != "")
		}),
		"headers": func(n node) {
			n.Entries(headerName, func(name string, value node) {
				on("headers", anyPattern, func(p *patterns, c *Call) bool {
					seen := c.requestHeader(name)
					return p.matchOptional(strings.ToLower(seen.text), seen.form != formAbsent)
				})(value)
			})
		},
	}
}

// fitsModel takes a doubtful model for one that fits, so that it is no way round a limit.
func fitsModel(p *patterns, c *Call) bool {
	switch {
	case c.Doubtful:
		return true
	case c.writtenModel != "" && p.includes(c.writtenModel) && !p.includes(c.Model):
		// The caller chooses what comes before the name, so that can bring a limit but never lift one.
		return !p.excludes(c.Model) && !p.excludes(modelsFolder+c.Model)
	case p.namesLongModels && c.isGoogles(c.Model):
		return p.matchEither(c.Model, modelsFolder+c.Model)
	}
	return p.match(c.Model)
}

// listPatterns reads one pattern or a list of them.
func listPatterns(n node, clean func(string) (string, error)) (written []writtenPattern) {
	n.List(func(item node) {
		w := writtenPattern{at: item}
		w.text = item.Text(func(text string) (string, error) {
			glob, excludes := strings.CutPrefix(text, exclusionMark)
			glob, err := clean(strings.TrimSpace(glob))
			if excludes {
				return exclusionMark + glob, err
			}
			return glob, err
		})
		w.glob, w.excludes = strings.CutPrefix(w.text, exclusionMark)
		written = append(written, w)
	})
	return written
}

// readPatterns reads the patterns under one of a match's keys.
func readPatterns(n node, key string, clean func(string) (string, error)) []writtenPattern {
	if n.Value.IsArray() && !n.Value.Get("0").Exists() {
		n.Fail("an empty list matches nothing")
	}
	written := listPatterns(n, clean)
	switch key {
	case "tenant":
		for i := range written {
			written[i].glob = strings.TrimPrefix(written[i].glob, literalPrefix)
		}
	case "headers":
		keepLiteralMarks(written)
	case "endpoint":
		requireKnown(written, endpointNames(), "there is no endpoint")
	}
	return written
}

// keepLiteralMarks finds the header values that really start with "!". Release 0.1 had no exclusions, and took
// ["!high", "urgent"] for two values. Such a list keeps its meaning, as an exclusion would take nothing from it.
func keepLiteralMarks(written []writtenPattern) {
	var wanted []string
	for i := range written {
		w := &written[i]
		if strings.HasPrefix(w.glob, literalMark) {
			w.glob = w.glob[1:]
		}
		if !w.excludes {
			wanted = append(wanted, w.glob)
		}
	}
	for i := range written {
		w := &written[i]
		if w.excludes && wanted != nil && !slices.ContainsFunc(wanted, func(glob string) bool { return overlap(glob, w.glob) }) {
			w.glob, w.excludes = w.text, false
		}
	}
}

func patternsOf(written []writtenPattern) *patterns {
	p := &patterns{onlyExcludes: true}
	for _, w := range written {
		p.namesLongModels = p.namesLongModels || strings.HasPrefix(w.glob, modelsFolder)
		if w.excludes {
			p.exclude(w.glob)
		} else {
			p.add(w.glob)
			p.onlyExcludes = false
		}
	}
	return p
}

func endpointPattern(text string) (string, error) {
	if name, known := document.FindName(text, endpointNames()); known && !strings.Contains(text, "*") {
		return name, nil
	}
	return anyPattern(text)
}

func endpointNames() []string {
	names := make([]string, len(wire.Endpoints))
	for i, endpoint := range wire.Endpoints {
		names[i] = string(endpoint)
	}
	return names
}

// requireKnown fails each pattern that fits none of names.
func requireKnown(written []writtenPattern, names []string, problem string) {
	for _, w := range written {
		if !fitsAny(w.glob, names...) {
			w.at.Fail("%s %s%s", problem, document.Quote(w.glob), document.Suggest(w.glob, names))
		}
	}
}
