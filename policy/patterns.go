package policy

import (
	"slices"
	"strings"
)

// patterns is a list of globs, in which "*" matches any text and case is ignored.
type patterns struct {
	literals map[string]bool
	globs    [][]string // each split at its stars
	// except, unless it is nil, has the exclusions, which win.
	except *patterns
	// onlyExcludes means that nothing else was written, so a call that lacks the value fits too.
	onlyExcludes bool
	// namesLongModels means that a pattern has Google's prefix for a model.
	namesLongModels bool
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

func (p *patterns) exclude(glob string) {
	if p.except == nil {
		p.except = &patterns{}
	}
	p.except.add(glob)
}

// match takes text in lower case.
func (p *patterns) match(text string) bool { return p.includes(text) && !p.excludes(text) }

// matchOptional is for a value that a call may lack.
func (p *patterns) matchOptional(text string, present bool) bool {
	return present && p.match(text) || !present && p.onlyExcludes
}

// matchEither is for a value with two spellings. An exclusion of either one counts.
func (p *patterns) matchEither(a, b string) bool {
	return (p.includes(a) || p.includes(b)) && !p.excludes(a) && !p.excludes(b)
}

func (p *patterns) includes(text string) bool {
	if p.onlyExcludes || p.literals[text] {
		return true
	}
	for _, parts := range p.globs {
		if matchGlob(parts, text) {
			return true
		}
	}
	return false
}

func (p *patterns) excludes(text string) bool { return p.except != nil && p.except.includes(text) }

// omits reports whether p is a list of plain names, and name is not among them.
func (p *patterns) omits(name string) bool {
	return p != nil && p.globs == nil && !p.includes(name)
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

// fitsAny reports whether a glob fits one of names.
func fitsAny(glob string, names ...string) bool {
	var p patterns
	p.add(glob)
	return slices.ContainsFunc(names, p.match)
}

// overlap reports whether some text fits both globs.
func overlap(a, b string) bool {
	if !strings.Contains(a, "*") || !strings.Contains(b, "*") {
		return fitsAny(a, b) || fitsAny(b, a)
	}
	// Whatever lies between their outer stars can be put end to end.
	startA, startB := a[:strings.IndexByte(a, '*')], b[:strings.IndexByte(b, '*')]
	endA, endB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(startA, startB) || strings.HasPrefix(startB, startA)) &&
		(strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
}
