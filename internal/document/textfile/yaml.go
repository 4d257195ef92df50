package textfile

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/internal/document"
)

const (
	// maxNesting stops an alias that contains itself.
	maxNesting = 512
	// maxExpansion bounds, in bytes, what aliases can make of a file. Each node visited counts as nodeBytes more.
	maxExpansion, nodeBytes = 128 << 20, 16
)

// converter writes YAML as JSON. It leaves scalars as they were written, so that
// their readers alone decide what they mean: YAML would take 010 for 8.
type converter struct {
	file  string
	json  []byte
	marks []document.Mark
	// spent counts towards maxExpansion, over all of the file's documents.
	spent int
}

func parseYAML(name, text string) (all []*document.Document, err error) {
	c := converter{file: name}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var root yaml.Node
		err := decoder.Decode(&root)
		switch {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			line, reason := syntaxFault(text, err)
			return nil, document.Position{File: name, Line: line}.Errorf("not valid YAML or JSON: %s", reason)
		case len(root.Content) == 0 || root.Content[0].Tag == "!!null":
			continue
		}
		c.json, c.marks = nil, []document.Mark{{Offset: -1, Line: root.Line}} // the line of its "---"
		if err := c.write(root.Content[0], 0); err != nil {
			return nil, err
		}
		all = append(all, &document.Document{File: name, JSON: string(c.json), Marks: c.marks})
	}
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// culprits are what pasting leaves in a file. The library reports them elsewhere, and as something else.
var culprits = []struct {
	pattern *regexp.Regexp
	reason  string
}{
	{regexp.MustCompile("(?m)^```"), "this is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^[ \t]*/[/*]`), `a comment starts with "#"`},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "this line has a no-break space: use a plain one"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*[:,\[-] *\*(?:[\w-]*[*.]|:|$)`), starAdvice},
}

const starAdvice = `text that starts with "*" needs quotes, unless it names an anchor defined above it`

// syntaxFault says where and why the YAML library refused a text. The line is 0 if it is unknown.
func syntaxFault(text string, err error) (line int, reason string) {
	for _, c := range culprits {
		if at := c.pattern.FindStringIndex(text); at != nil {
			return 1 + strings.Count(text[:at[0]], "\n"), c.reason
		}
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1])
	reason = parts[2]
	switch {
	case strings.Contains(reason, "unknown anchor"), strings.Contains(reason, "alphabetic or numeric"):
		// The library's message would repeat the text, which may be a secret.
		reason = starAdvice
	case strings.Contains(reason, "cannot start any token"):
		reason += " (indent with spaces, not tabs, and put unusual text in quotes)"
	case strings.Contains(reason, "UTF-8"), strings.Contains(reason, "control characters"):
		reason += " (save the file as UTF-8)"
	}
	return line, reason
}

func (c *converter) fail(n *yaml.Node, reason string) error {
	return document.Position{File: c.file, Line: n.Line}.Errorf("%s", reason)
}

func (c *converter) visit(n *yaml.Node, depth int) error {
	c.spent += nodeBytes*(1+len(n.Content)) + len(n.Value)
	if depth > maxNesting || c.spent > maxExpansion {
		return c.fail(n, "the file nests too deeply, or its aliases expand too far")
	}
	return nil
}

func (c *converter) write(written *yaml.Node, depth int) error {
	n := resolve(written)
	if err := c.visit(n, depth); err != nil {
		return err
	}
	c.marks = append(c.marks, document.Mark{Offset: len(c.json), Line: written.Line, Unquoted: n.Kind == yaml.ScalarNode && n.Style == 0})
	switch {
	case n.Tag != "" && !strings.HasPrefix(n.Tag, "!!"):
		return c.fail(n, `text that starts with "!" needs quotes, since a YAML tag has no meaning here`)
	case n.Kind == yaml.SequenceNode:
		return c.writeAll(n.Content, "[,,]", depth)
	case n.Kind == yaml.MappingNode:
		pairs, err := c.merged(n, depth)
		if err != nil {
			return err
		}
		return c.writeAll(pairs, "{:,}", depth)
	}
	c.json = append(c.json, scalarJSON(n)...)
	return nil
}

// writeAll takes four characters: the opener, what follows the first and the second of each pair, and the closer.
func (c *converter) writeAll(nodes []*yaml.Node, punctuation string, depth int) error {
	c.json = append(c.json, punctuation[0])
	for i, n := range nodes {
		if i > 0 {
			c.json = append(c.json, punctuation[2-i%2])
		}
		if err := c.write(n, depth+1); err != nil {
			return err
		}
	}
	c.json = append(c.json, punctuation[3])
	return nil
}

var thousands = regexp.MustCompile(`^\d{3}$`)

// merged returns a mapping's keys, as strings, and its values, with those that "<<" brings in.
func (c *converter) merged(n *yaml.Node, depth int) ([]*yaml.Node, error) {
	var pairs, bases []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		switch key, value := resolve(n.Content[i]), n.Content[i+1]; {
		case key.Kind != yaml.ScalarNode:
			return nil, c.fail(key, "a key must be text; is this a template that was not filled in?")
		case n.Style == yaml.FlowStyle && i > 0 && key.Style == 0 && thousands.MatchString(key.Value) && value.Tag == "!!null":
			return nil, c.fail(key, "inside braces a comma splits a number, so write it without commas")
		case key.Tag != "!!merge":
			pairs = append(pairs, &yaml.Node{Kind: yaml.ScalarNode, Value: key.Value, Line: key.Line}, value)
		case value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		default:
			bases = append(bases, value)
		}
	}
	return c.inherit(pairs, bases, depth)
}

func (c *converter) inherit(pairs, bases []*yaml.Node, depth int) ([]*yaml.Node, error) {
	given := map[string]bool{}
	for i := 0; i < len(pairs) && bases != nil; i += 2 {
		given[pairs[i].Value] = true
	}
	for _, base := range bases {
		if err := c.visit(resolve(base), depth); err != nil {
			return nil, err
		}
		if resolve(base).Kind != yaml.MappingNode {
			return nil, c.fail(base, `"<<" takes a mapping or a list of mappings`)
		}
		inherited, err := c.merged(resolve(base), depth+1)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(inherited); i += 2 {
			if !given[inherited[i].Value] {
				given[inherited[i].Value] = true
				pairs = append(pairs, inherited[i:i+2]...)
			}
		}
	}
	return pairs, nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func scalarJSON(n *yaml.Node) []byte {
	switch literal := []byte(n.Value); {
	case n.Tag == "!!null":
		return []byte("null")
	case n.Tag == "!!bool":
		return strconv.AppendBool(nil, strings.EqualFold(n.Value, "true"))
	case (n.Tag == "!!int" || n.Tag == "!!float") && json.Valid(literal):
		return literal
	}
	quoted, _ := json.Marshal(n.Value) // a string always encodes
	return quoted
}
