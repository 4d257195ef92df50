package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/llmlimit/llmlimit/policy"
)

// maxNesting stops an alias that contains itself.
const maxNesting = 64

// document is a file's content as JSON, with the way back to the file's lines.
type document struct {
	json  []byte
	marks []mark // by rising offset
	// visits bounds the work of expanding aliases that add no output.
	visits int
}

type mark struct{ offset, line int }

// lineError is a fault in the file's syntax.
type lineError struct {
	line   int // 0 if unknown
	reason string
}

func (e *lineError) Error() string { return e.reason }

// line returns the file's line for an offset in the JSON, or 0.
func (d *document) line(offset int) int {
	i := sort.Search(len(d.marks), func(i int) bool { return d.marks[i].offset > offset })
	if i == 0 {
		return 0
	}
	return d.marks[i-1].line
}

// toJSON reads YAML or JSON. It leaves scalars as they were written, so that
// policy.ParseConfig alone decides what they mean: YAML would take 010 for 8.
func toJSON(text []byte) (*document, error) {
	if plain := bytes.TrimPrefix(text, []byte("\ufeff")); json.Valid(plain) {
		return fromJSON(plain), nil
	}
	d := &document{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		err := decoder.Decode(&root)
		switch {
		case errors.Is(err, io.EOF):
			return d, nil
		case err != nil:
			line, reason := SyntaxFault(text, err)
			return nil, &lineError{line, reason}
		case len(root.Content) == 0 || root.Content[0].Tag == "!!null":
			continue
		case d.json != nil:
			return nil, &lineError{root.Line, "a second YAML document starts here, but the file must hold only one"}
		}
		if err := d.write(root.Content[0], 0); err != nil {
			return nil, err
		}
	}
}

func fromJSON(text []byte) *document {
	d, offset := &document{json: text}, 0
	for line := range bytes.Lines(text) {
		d.marks = append(d.marks, mark{offset, len(d.marks) + 1})
		offset += len(line)
	}
	return d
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
	{regexp.MustCompile(`(?m)^[^#"'\n]*[:,\[-] *\*(?:[\w-]*[*.]|:|\r?$)`), starAdvice},
}

const starAdvice = `text that starts with "*" needs quotes, unless it names an anchor defined above it`

// SyntaxFault says where and why the YAML library refused a text. The line is 0 if it is unknown.
func SyntaxFault(text []byte, err error) (line int, reason string) {
	for _, c := range culprits {
		if at := c.pattern.FindIndex(text); at != nil {
			return 1 + bytes.Count(text[:at[0]], []byte("\n")), "not valid YAML or JSON: " + c.reason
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
	return line, "not valid YAML or JSON: " + reason
}

func (d *document) visit(n *yaml.Node, depth int) error {
	d.visits++
	if depth > maxNesting || max(d.visits, len(d.json)) > policy.MaxConfigSize {
		return &lineError{n.Line, "the file nests too deeply, or its aliases expand too far"}
	}
	return nil
}

func (d *document) write(n *yaml.Node, depth int) error {
	if err := d.visit(n, depth); err != nil {
		return err
	}
	d.marks = append(d.marks, mark{len(d.json), n.Line})
	if n.Tag != "" && !strings.HasPrefix(n.Tag, "!!") {
		return &lineError{n.Line, `text that starts with "!" is a YAML tag, which has no meaning here`}
	}
	switch n.Kind {
	case yaml.AliasNode:
		return d.write(n.Alias, depth+1)
	case yaml.SequenceNode:
		return d.writeAll(n.Content, "[,,]", depth)
	case yaml.MappingNode:
		pairs, err := d.merged(n, depth)
		if err != nil {
			return err
		}
		return d.writeAll(pairs, "{:,}", depth)
	default:
		d.json = append(d.json, scalarJSON(n)...)
		return nil
	}
}

// writeAll takes four marks: the opener, what follows the first and the second of each pair, and the closer.
func (d *document) writeAll(nodes []*yaml.Node, punctuation string, depth int) error {
	d.json = append(d.json, punctuation[0])
	for i, n := range nodes {
		if i > 0 {
			d.json = append(d.json, punctuation[2-i%2])
		}
		if err := d.write(n, depth+1); err != nil {
			return err
		}
	}
	d.json = append(d.json, punctuation[3])
	return nil
}

// merged returns a mapping's keys, as strings, and its values, with those that "<<" brings in.
func (d *document) merged(n *yaml.Node, depth int) ([]*yaml.Node, error) {
	var pairs, bases []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		switch key, value := resolve(n.Content[i]), n.Content[i+1]; {
		case key.Kind != yaml.ScalarNode:
			return nil, &lineError{key.Line, "a key must be text; is this a template that was not filled in?"}
		case key.Tag != "!!merge":
			pairs = append(pairs, &yaml.Node{Kind: yaml.ScalarNode, Value: key.Value, Line: key.Line}, value)
		case value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		default:
			bases = append(bases, value)
		}
	}
	return d.inherit(pairs, bases, depth)
}

func (d *document) inherit(pairs, bases []*yaml.Node, depth int) ([]*yaml.Node, error) {
	given := map[string]bool{}
	for i := 0; i < len(pairs) && bases != nil; i += 2 {
		given[pairs[i].Value] = true
	}
	for _, base := range bases {
		d.visits += len(resolve(base).Content)
		if err := d.visit(base, depth); err != nil {
			return nil, err
		}
		if resolve(base).Kind != yaml.MappingNode {
			return nil, &lineError{base.Line, `"<<" takes a mapping or a list of mappings`}
		}
		inherited, err := d.merged(resolve(base), depth+1)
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
	switch literal := []byte(strings.ToLower(n.Value)); n.Tag {
	case "!!null":
		return []byte("null")
	case "!!bool", "!!int", "!!float":
		if json.Valid(literal) {
			return literal
		}
	}
	quoted, _ := json.Marshal(n.Value) // a string always encodes
	return quoted
}
