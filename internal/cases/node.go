package cases

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/policy"
)

const (
	// yaml.v3 takes quadratic time to look for repeated keys.
	maxKeys    = 2000
	maxNesting = 64
	// maxExpansion bounds, in bytes, what aliases can make of a file.
	maxExpansion = 8 * maxFileBytes
)

// source is a file that is being read. After its first fault, reading gives zero values.
type source struct {
	name  string
	err   error
	spent int
}

// node is a value in a file. The zero node is that of an absent key.
type node struct {
	*source
	value *yaml.Node
	key   string
	line  int
}

func (s *source) failAt(line int, format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("%v: %s", Position{s.name, line}, fmt.Sprintf(format, args...))
	}
}

func (n node) child(key string, value *yaml.Node, line int) node {
	const nodeBytes = 16
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	n.spent += nodeBytes + len(value.Value)
	if n.spent > maxExpansion {
		n.failAt(line, "the file's aliases expand too far")
	}
	if value.Tag != "" && !strings.HasPrefix(value.Tag, "!!") {
		n.failAt(line, `text that starts with "!" needs quotes`)
	}
	return node{n.source, value, key, line}
}

func (n node) given() bool { return n.value != nil }

func (n node) is(kind yaml.Kind) bool { return n.given() && n.value.Kind == kind }

func (n node) position() Position { return Position{n.name, n.line} }

func (n node) fail(format string, args ...any) {
	if n.key != "" {
		format, args = "%s: "+format, append([]any{n.key}, args...)
	}
	n.failAt(n.line, format, args...)
}

func (n node) require(kind yaml.Kind, what string) bool {
	found := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a mapping"}
	if n.value.Tag == "!!null" {
		n.fail("expected %s, found no value", what)
	} else if n.value.Kind != kind {
		n.fail("expected %s, found %s", what, found[n.value.Kind])
	}
	return n.err == nil
}

// members returns a mapping's values in the file's order, with those that "<<" brings in.
func (n node) members() []node {
	if !n.given() || !n.require(yaml.MappingNode, "a mapping") {
		return nil
	}
	if len(n.value.Content) > 2*maxKeys {
		n.fail("a mapping can have at most %d keys", maxKeys)
		return nil
	}
	keyLines := map[string]int{}
	for i := 0; i < len(n.value.Content); i += 2 {
		key := n.value.Content[i]
		if _, repeated := keyLines[key.Value]; repeated {
			n.failAt(key.Line, "%s is given twice", quote(key.Value))
		} else if key.Kind != yaml.ScalarNode || key.Tag == "!!null" {
			n.failAt(key.Line, "a key must be text; is this a template that was not filled in?")
		}
		keyLines[key.Value] = key.Line
	}
	var values map[string]yaml.Node
	if err := n.value.Decode(&values); err != nil {
		n.fail("%s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	var members []node
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		members = append(members, n.child(key, &value, cmp.Or(keyLines[key], value.Line)))
	}
	slices.SortStableFunc(members, func(a, b node) int { return a.line - b.line })
	return members
}

// fields reads a mapping with the given keys, in any letter case.
func (n node) fields(known ...string) map[string]node {
	fields := map[string]node{}
	for _, member := range n.members() {
		name, ok := policy.FindName(member.key, known)
		if !ok {
			n.failAt(member.line, "unknown key %s%s", quote(member.key), policy.Suggest(member.key, known))
		} else if fields[name].given() {
			n.failAt(member.line, "%s is given twice", quote(name))
		}
		member.key = name
		fields[name] = member
	}
	return fields
}

// items reads a list, or one item without brackets.
func (n node) items() []node {
	if !n.given() || n.err != nil {
		return nil
	}
	if !n.is(yaml.SequenceNode) {
		return []node{n}
	}
	items := make([]node, len(n.value.Content))
	for i, item := range n.value.Content {
		items[i] = n.child(n.key, item, item.Line)
	}
	return items
}

// someItems is items for a list that must not be empty.
func (n node) someItems() []node {
	items := n.items()
	if n.given() && len(items) == 0 {
		n.fail("the list is empty")
	}
	return items
}

// text returns a scalar as it was written: YAML would take 010 for 8.
func (n node) text() string {
	if !n.given() || !n.require(yaml.ScalarNode, "a single value") {
		return ""
	}
	if n.value.Tag == "!!bool" {
		return strings.ToLower(n.value.Value)
	}
	return n.value.Value
}

// The readers below leave the default in place if the key is absent.

func (n node) setText(to *string) {
	if n.given() {
		*to = n.text()
	}
}

func (n node) setCount(to *int, least, most int) {
	if !n.given() {
		return
	}
	switch v, err := policy.ParseCount(strings.TrimSpace(n.text())); {
	case err != nil:
		n.fail("%s %v", quote(n.text()), err)
	case v < int64(least) || v > int64(most):
		n.fail("must be from %d to %d", least, most)
	default:
		*to = int(v)
	}
}

func (n node) setDuration(to *time.Duration, most time.Duration) {
	if !n.given() {
		return
	}
	switch d, err := policy.ParseDuration(strings.TrimSpace(n.text())); {
	case err != nil:
		n.fail("%s %v", quote(n.text()), err)
	case d > most:
		n.fail("must be at most %v", policy.Duration(most))
	default:
		*to = d
	}
}

func (n node) setSwitch(to *bool) {
	if n.given() {
		*to = slices.Contains([]string{"true", "yes", "on"}, n.choice("true", "false", "yes", "no", "on", "off"))
	}
}

func (n node) choice(choices ...string) string {
	name, ok := policy.FindName(n.text(), choices)
	if !ok {
		n.fail("unknown value %s%s", quote(n.text()), policy.Suggest(n.text(), choices))
	}
	return name
}

// body is text as it stands, or else a document as JSON.
func (n node) body() string {
	if n.is(yaml.ScalarNode) {
		return n.text()
	}
	return string(n.json(false))
}

// json writes the value. With keepLines each part is on its line of the file, so
// that another reader's errors point to the right place.
func (n node) json(keepLines bool) []byte {
	w := jsonWriter{line: 1, keepLines: keepLines}
	w.write(n, 0)
	return w.out
}

type jsonWriter struct {
	out       []byte
	line      int
	keepLines bool
}

func (w *jsonWriter) write(n node, depth int) {
	w.moveTo(n.line)
	switch {
	case n.err != nil:
	case depth > maxNesting:
		n.fail("nests too deeply")
	case n.is(yaml.MappingNode):
		w.writeAll(n.members(), "{}", depth)
	case n.is(yaml.SequenceNode):
		w.writeAll(n.items(), "[]", depth)
	case n.value.Tag == "!!null":
		w.out = append(w.out, "null"...)
	case n.value.Tag != "!!str" && json.Valid([]byte(n.text())):
		w.out = append(w.out, n.text()...)
	default:
		w.out = append(w.out, jsonText(n.text())...)
	}
}

func (w *jsonWriter) writeAll(parts []node, brackets string, depth int) {
	w.out = append(w.out, brackets[0])
	for i, part := range parts {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.moveTo(part.line)
		if brackets == "{}" {
			w.out = append(w.out, jsonText(part.key)+":"...)
		}
		w.write(part, depth+1)
	}
	w.out = append(w.out, brackets[1])
}

func (w *jsonWriter) moveTo(line int) {
	for ; w.keepLines && w.line < line; w.line++ {
		w.out = append(w.out, '\n')
	}
}

func jsonText(v any) string {
	text, _ := json.Marshal(v) // it is given only plain values
	return string(text)
}

// quote shows a word of the user's. A long one is cut, as it may be a pasted secret.
func quote(text string) string {
	const longest, shown = 24, 8
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:shown], "") + "..."
	}
	return fmt.Sprintf("%q", text)
}
