package yamledit

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	comment = regexp.MustCompile(`(?:^|\s)(#[^\r\n]*)`)
	spaces  = regexp.MustCompile(`^[ \t]*`)
)

// Remove takes out the item or the key at an index of a collection's Content. Comments stay.
func (f *File) Remove(n *yaml.Node, index int) error {
	last := index
	if n.Kind == yaml.MappingNode {
		last++
	}
	start, end := f.start(n.Content[index]), f.end(n.Content[last])
	if n.Kind == yaml.SequenceNode && !isFlow(n) {
		start = f.dash(n, index)
	}
	if start == unknown || end == unknown {
		return ErrLayout
	}
	switch {
	case isFlow(n) && f.comma(end) != unknown:
		return f.apply(f.cut(start, f.comma(end)))
	case isFlow(n) && index > 0:
		comma := f.comma(f.end(n.Content[index-1]))
		return f.apply(change{comma - 1, comma, ""}, f.cut(start, end))
	}
	return f.apply(f.cut(start, end))
}

// cut removes a range but for its comments, with the spaces or the line that it would leave behind.
func (f *File) cut(start, end int) change {
	var comments []string
	for _, match := range comment.FindAllStringSubmatch(f.text[start:end], -1) {
		comments = append(comments, match[1])
	}
	next := f.skip(spaces, end)
	endsLine := next == f.lineAt(end).end
	switch {
	case len(comments) > 0 && !f.isJSON:
		if !endsLine {
			comments = append(comments, "")
		}
		return change{start, next, strings.Join(comments, f.breakTo(start))}
	case f.startsLine(start) && endsLine && next == len(f.text):
		return change{f.lineAt(f.lineAt(start).start - 1).end, next, ""}
	case f.startsLine(start) && endsLine:
		return change{f.lineAt(start).start, f.lineAt(end).next, ""}
	case f.startsLine(start) || strings.HasSuffix(f.text[start:end], ","):
		return change{start, next, ""}
	}
	return change{len(strings.TrimRight(f.text[:start], " \t")), end, ""}
}

// Unwrap puts a list's only item in its place, which undoes Prepend. It leaves a list that has more to it.
func (f *File) Unwrap(list *yaml.Node) error {
	start, item := f.start(list), list.Content[0]
	switch {
	case len(list.Content) > 1 || start != f.content(list):
		return nil
	case !isFlow(list):
		return f.apply(change{start, start + 1, " "})
	case f.start(item) == start+1 && f.end(list) == f.end(item)+1:
		return f.apply(change{start, start + 1, ""}, change{f.end(item), f.end(list), ""})
	}
	return nil
}
