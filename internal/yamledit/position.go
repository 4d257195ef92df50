package yamledit

import (
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	// gap is what can stand between two tokens.
	gap        = regexp.MustCompile(`^(?:\s|#[^\r\n]*)*`)
	properties = regexp.MustCompile(`^(?:[&!][^\s,\[\]{}]*(?:\s|#[^\r\n]*)*)*`)
	quoted     = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
)

// unknown is the offset of what cannot be found. Every function here passes it on, and apply refuses it.
const unknown = -1

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

// start is before a node's anchor and tag. The library counts columns in characters.
func (f *File) start(n *yaml.Node) int {
	at := f.lineStarts[min(n.Line, len(f.lineStarts))-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(f.text[at:])
		at += size
	}
	return at
}

// content is after a node's anchor and tag.
func (f *File) content(n *yaml.Node) int { return f.skip(properties, f.start(n)) }

// end is after a node's last token, which the library does not record.
func (f *File) end(n *yaml.Node) int {
	switch {
	case n.Kind == yaml.AliasNode:
		return f.after("*"+n.Value, f.start(n))
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return f.skip(quoted, f.content(n))
	case n.Kind == yaml.ScalarNode:
		return f.after(n.Value, f.content(n))
	case len(n.Content) == 0:
		return f.closer(f.content(n) + 1)
	case isFlow(n):
		return f.closer(f.end(n.Content[len(n.Content)-1]))
	}
	return f.end(n.Content[len(n.Content)-1])
}

// closer returns the end of the bracket that follows a collection's last value.
func (f *File) closer(at int) int {
	at = f.skip(gap, max(at, f.comma(at)))
	return max(f.after("}", at), f.after("]", at))
}

// comma returns the end of the next token, if that is a comma.
func (f *File) comma(at int) int { return f.after(",", f.skip(gap, at)) }

// dash returns where an item of a block list starts.
func (f *File) dash(list *yaml.Node, index int) int {
	if index == 0 {
		return f.content(list)
	}
	return f.skip(gap, f.end(list.Content[index-1]))
}

func (f *File) after(token string, at int) int {
	if at == unknown || !strings.HasPrefix(f.text[at:], token) {
		return unknown
	}
	return at + len(token)
}

func (f *File) skip(pattern *regexp.Regexp, at int) int {
	if at == unknown {
		return unknown
	}
	return at + len(pattern.FindString(f.text[at:]))
}

// line is the one that holds an offset.
type line struct {
	// end is before the line's terminator, and next after it.
	start, end, next int
}

func (f *File) lineAt(at int) line {
	if at == unknown {
		return line{unknown, unknown, unknown}
	}
	following := sort.SearchInts(f.lineStarts, at+1)
	l := line{start: f.lineStarts[following-1], next: len(f.text)}
	if following < len(f.lineStarts) {
		l.next = f.lineStarts[following]
	}
	l.end = l.start + len(strings.TrimRight(f.text[l.start:l.next], "\r\n"))
	return l
}

// before returns the text between the start of a line and an offset in it.
func (f *File) before(at int) string { return f.text[f.lineAt(at).start:at] }

func (f *File) startsLine(at int) bool { return strings.TrimSpace(f.before(at)) == "" }

// breakTo starts a new line that is indented as far as an offset.
func (f *File) breakTo(at int) string {
	if f.startsLine(at) {
		return f.newline + f.before(at)
	}
	return f.newline + strings.Repeat(" ", utf8.RuneCountInString(f.before(at)))
}
