package policy

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const digestDigits = 16

const digestAdvice = "print a key's digest with `llmlimit key`, and use that"

// patterns is a list of globs, in which "*" matches any text and case is ignored.
type patterns struct {
	literals map[string]bool
	globs    [][]string // each split at its stars
}

func (p *patterns) add(glob string) {
	if parts := strings.Split(glob, "*"); len(parts) > 1 {
		p.globs = append(p.globs, parts)
		return
	}
	if p.literals == nil {
		p.literals = map[string]bool{}
	}
	p.literals[glob] = true
}

// match takes text in lower case.
func (p *patterns) match(text string) bool {
	if p.literals[text] {
		return true
	}
	for _, parts := range p.globs {
		if matchGlob(parts, text) {
			return true
		}
	}
	return false
}

// excludes reports whether p is a list of plain names, and name is not among them.
func (p *patterns) excludes(name string) bool {
	return p != nil && p.globs == nil && !p.literals[name]
}

func (p *patterns) addLiteralsTo(names map[string]string) {
	if p != nil {
		for name := range p.literals {
			names[name] = name
		}
	}
}

func matchGlob(parts []string, text string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if !ok {
			return false
		}
		_, text, ok = strings.Cut(text, part)
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}

// eachGlob reads one glob or a list of them.
func eachGlob(n node, clean func(string) (string, error), use func(glob string, at node)) {
	if n.Value.IsArray() && !n.Value.Get("0").Exists() {
		n.Fail("an empty list matches nothing")
	}
	n.List(func(item node) { use(item.Text(clean), item) })
}

// readMatch keeps the patterns that Go checks. Rego finds the others in the canonical document.
func (l *Limit) readMatch(n node, c *Config) {
	forRego := func(glob string, at node) {
		l.regoPatterns++
		l.notePattern(glob, at, whyNeverFits)
	}
	n.Object(fields{
		"tenant":   l.readTenants,
		"key":      func(n node) { l.keys = l.readPatterns(n, keyPattern, whyNeverFits) },
		"path":     func(n node) { l.paths = l.readPatterns(n, pathPattern, whyNeverFitsPath) },
		"upstream": func(n node) { l.readUpstreams(n, c) },
		"provider": l.readProviders,
		"model":    l.readModels,
		"route":    func(n node) { eachGlob(n, anyPattern, forRego) },
		"host":     func(n node) { eachGlob(n, hostPattern, forRego) },
		"headers": func(n node) {
			n.Entries(headerName, func(_ string, value node) { l.readHeaderPatterns(value) })
		},
	})
}

func (l *Limit) readPatterns(n node, clean func(string) (string, error), whyNever func(string) string) *patterns {
	p := &patterns{}
	eachGlob(n, clean, func(glob string, at node) {
		p.add(glob)
		l.notePattern(glob, at, whyNever)
	})
	return p
}

// readHeaderPatterns allows for a value that really starts with "!", in a list that has others too.
func (l *Limit) readHeaderPatterns(n node) {
	var last string
	allExclude := true
	eachGlob(n, anyPattern, func(glob string, _ node) {
		l.regoPatterns++
		last, allExclude = glob, allExclude && whyNeverFits(glob) != ""
	})
	if allExclude {
		l.notePattern(last, n, whyNeverFits)
	}
}

func (l *Limit) readTenants(n node) {
	l.tenants = &patterns{}
	eachGlob(n, tenantName, func(name string, at node) {
		l.tenants.add(l.noteTenant(name, at))
		l.notePattern(name, at, whyNeverFits)
	})
}

func (l *Limit) readUpstreams(n node, c *Config) {
	names := c.UpstreamNames()
	l.upstreams = &patterns{}
	eachGlob(n, anyPattern, func(glob string, at node) {
		var pattern patterns
		pattern.add(glob)
		if !slices.ContainsFunc(names, pattern.match) {
			at.Fail("no pool has an upstream %s%s", document.Quote(glob), document.Suggest(glob, names))
		}
		l.upstreams.add(glob)
	})
}

func (l *Limit) readModels(n node) {
	eachGlob(n, modelPattern, func(glob string, at node) {
		l.regoPatterns++
		l.namesLongModels = l.namesLongModels || strings.HasPrefix(glob, modelsFolder)
		l.notePattern(glob, at, whyNeverFitsModel)
	})
}

func (l *Limit) readProviders(n node) {
	eachGlob(n, anyPattern, func(name string, at node) {
		l.providers = append(l.providers, mentionAt(at, name))
		l.notePattern(name, at, whyNeverFits)
	})
	l.regoPatterns += len(l.providers)
}

// noteTenant remembers that the limit names a tenant otherwise than by a digest.
// It returns the name without any literalPrefix.
func (l *Limit) noteTenant(name string, at node) string {
	if l.namedTenant.name == "" && !document.IsDigest(name) && name != "*" {
		l.namedTenant = mentionAt(at, name)
	}
	return strings.TrimPrefix(name, literalPrefix)
}

// matchable refuses what pasting or a template has left in text, since a limit that names it would never apply.
func matchable(text string) (string, error) {
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", errors.New("has an invisible character")
	case strings.Trim(text, "\u2018\u2019\u201c\u201d\u201e") != text:
		return "", errors.New("has typographic quotes: use plain ones")
	case strings.Contains(text, "${") || strings.Contains(text, "{{"):
		return "", errors.New("is a template that was not filled in")
	}
	return strings.ToLower(text), nil
}

func anyPattern(text string) (string, error) {
	if strings.HasPrefix(text, "^") || strings.HasPrefix(text, ".*") || strings.HasSuffix(text, "$") {
		return "", errors.New(`looks like a regular expression, but a pattern's only special character is "*"`)
	}
	return matchable(text)
}

func modelPattern(text string) (string, error) {
	if strings.ContainsAny(text, ",|?") {
		return "", errors.New(`fits no model: write several as a list, and use "*" for any text`)
	}
	return anyPattern(text)
}

func hostPattern(text string) (string, error) {
	bracketed := strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
	if !bracketed && !document.IsWord(text, "-_.*") {
		return "", errors.New("must be a host name or a pattern for one, with no scheme, port or path")
	}
	return strings.ToLower(strings.TrimSuffix(text, ".")), nil
}

func pathPattern(text string) (string, error) {
	if !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*") || strings.ContainsAny(text, "?#") {
		return "", errors.New(`must start with "/" or "*", and have no query`)
	}
	if text[0] == '*' { // it stands for the leading slash too
		return anyPattern(strings.TrimPrefix(wire.CleanPath("/"+text), "/"))
	}
	return anyPattern(wire.CleanPath(text))
}

func keyPattern(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	return parseDigest(text)
}

// parseDigest also takes the whole SHA-256, as sha256sum prints it.
func parseDigest(text string) (string, error) {
	digits, ok := strings.CutPrefix(strings.ToLower(text), document.DigestPrefix)
	if !ok || len(digits) != digestDigits && len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
		return "", document.SecretError("expected a digest such as sha256:0123456789abcdef; " + digestAdvice)
	}
	return document.DigestPrefix + digits[:digestDigits], nil
}

// literalPrefix marks a tenant's name that would otherwise be taken for an API key.
const literalPrefix = "tenant:"

// tenantName reads a tenant's name or a key's digest. The result keeps any literalPrefix.
func tenantName(text string) (string, error) {
	switch name := strings.ToLower(text); {
	case document.IsDigest(name):
		return parseDigest(name)
	case !strings.HasPrefix(name, literalPrefix) && document.LooksLikeCredential(text):
		return "", document.SecretError(`a name here looks like an API key. If it is a tenant, put "tenant:" before it; otherwise ` + digestAdvice)
	case strings.Contains(name, ", ") && !strings.Contains(name, "="): // a certificate's subject has both
		return "", errors.New("is taken as one name: write several as a list")
	default:
		return matchable(name)
	}
}
