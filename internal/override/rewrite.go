package override

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/yamledit"
)

var errShared = errors.New(`that part comes from an alias or from "<<"`)

// editor makes one change at a time, and finds its place in the file again after each.
type editor struct {
	file   *yamledit.File
	target *target
	// overrides and entries are nil where the file has none. Each has the index of its key in the node above.
	limit, overrides, entries *yaml.Node
	overridesAt, entriesAt    int
}

// rewrite carries out a plan. It adds first, so that the tenant keeps its place in the file.
func rewrite(text []byte, t *target, p plan) ([]byte, error) {
	file, err := yamledit.Parse(text)
	if err != nil {
		return nil, err
	}
	e := &editor{file: file, target: t}
	steps := []func() error{func() error { return e.checkWritten(len(t.entries)) }}
	for _, entry := range slices.Backward(p.add) {
		steps = append(steps, func() error { return e.add(entry) })
	}
	for _, index := range slices.Backward(p.drop) {
		steps = append(steps, func() error { return e.drop(len(p.add) + index) })
	}
	for _, step := range append(steps, e.tidy) {
		err = e.locate()
		if err == nil {
			err = step()
		}
		if err != nil {
			return nil, err
		}
	}
	return file.Bytes(), nil
}

func (e *editor) locate() error {
	e.limit, _ = find(e.file.Root, named("limits"))
	if e.limit != nil && e.limit.Kind == yaml.SequenceNode {
		e.limit = e.limit.Content[e.target.index]
	}
	if e.limit == nil || e.limit.Kind != yaml.MappingNode {
		return errShared
	}
	e.overrides, e.overridesAt = find(e.limit, named("overrides"))
	if e.overrides != nil && e.overrides.Kind != yaml.MappingNode {
		return errShared
	}
	e.entries, e.entriesAt = find(e.overrides, e.target.isTenant)
	return nil
}

func named(name string) func(string) bool {
	return func(key string) bool {
		_, found := document.FindName(key, []string{name})
		return found
	}
}

// find returns a value that a mapping itself has, and the index of its key.
func find(mapping *yaml.Node, matches func(key string) bool) (*yaml.Node, int) {
	for i := 0; mapping != nil && i < len(mapping.Content); i += 2 {
		if matches(mapping.Content[i].Value) {
			return mapping.Content[i+1], i
		}
	}
	return nil, 0
}

// checkWritten makes sure that the entries which policy read stand where they will be edited.
// An alias for one entry does, since it can become an item of a list.
func (e *editor) checkWritten(entries int) error {
	if e.entries == nil && entries > 0 || e.entries != nil && e.entries.Alias != nil && e.entries.Alias.Kind == yaml.SequenceNode {
		return errShared
	}
	return nil
}

func (e *editor) add(entry yamledit.Map) error {
	switch {
	case e.overrides == nil:
		return e.file.Append(e.limit, member("overrides", yamledit.Map{member(e.target.key, entry)}))
	case e.entries == nil:
		return e.file.Append(e.overrides, member(e.target.key, entry))
	}
	return e.file.Prepend(e.entries, entry)
}

// drop also removes what would be left empty.
func (e *editor) drop(index int) error {
	switch {
	case e.entries == nil:
		return yamledit.ErrLayout
	case e.entries.Kind == yaml.SequenceNode && len(e.entries.Content) > 1:
		return e.file.Remove(e.entries, index)
	case len(e.overrides.Content) > 2:
		return e.file.Remove(e.overrides, e.entriesAt)
	}
	return e.file.Remove(e.limit, e.overridesAt)
}

func (e *editor) tidy() error {
	if e.entries == nil || e.entries.Kind != yaml.SequenceNode {
		return nil
	}
	return e.file.Unwrap(e.entries)
}
