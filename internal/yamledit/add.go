package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Append adds a member at the end of a mapping.
func (f *File) Append(mapping *yaml.Node, member Member) error {
	text := f.format(member)
	if len(mapping.Content) == 0 {
		return f.apply(insert(f.content(mapping)+1, text))
	}
	key, end := f.start(mapping.Content[len(mapping.Content)-2]), f.end(mapping.Content[len(mapping.Content)-1])
	lineEnd := f.lineAt(end).end
	if !isFlow(mapping) {
		return f.apply(insert(lineEnd, f.breakTo(key)+f.formatBlock(member, f.breakTo(key))))
	}
	comma := f.comma(end)
	switch {
	case !f.startsLine(key) || f.closer(end) <= lineEnd || comma > lineEnd:
		return f.apply(insert(end, ", "+text))
	case comma == unknown:
		return f.apply(insert(end, ","), insert(lineEnd, f.breakTo(key)+text))
	}
	return f.apply(insert(lineEnd, f.breakTo(key)+text+","))
}

// formatBlock gives a mapping's only member a line of its own, so that others can join it.
func (f *File) formatBlock(member Member, lineBreak string) string {
	inner, _ := member.Value.(Map)
	if len(inner) != 1 {
		return f.format(member)
	}
	return f.format(member.Key) + ":" + lineBreak + "  " + f.format(inner[0])
}

// Prepend adds an item at the start of a list that has some. Any other node becomes a list's second item.
func (f *File) Prepend(n *yaml.Node, item any) error {
	text := f.format(item)
	switch {
	case n.Kind == yaml.SequenceNode && isFlow(n):
		first, space := f.start(n.Content[0]), " "
		if f.startsLine(first) {
			space = f.breakTo(first)
		}
		return f.apply(insert(first, text+","+space))
	case n.Kind == yaml.SequenceNode:
		dash := f.dash(n, 0)
		return f.apply(insert(dash, "- "+text+f.breakTo(dash)))
	case n.Kind != yaml.MappingNode || isFlow(n):
		return f.apply(insert(f.start(n), "["+text+", "), insert(f.end(n), "]"))
	}
	// The dashes go into the mapping's indentation, so that its other lines stay as they are.
	first := f.content(n)
	if !strings.HasSuffix(f.before(first), "  ") {
		return ErrLayout
	}
	return f.apply(change{first - 2, first, "- " + text + f.breakTo(first-2) + "- "})
}
