package compile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/util"
	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/document/textfile"
	"github.com/llmlimit/llmlimit/internal/jsonview"
)

// isData follows OPA's bundles: a/b/data.json or data.yaml is the document data.a.b.
// Other JSON and YAML files, such as cases and the configuration, are not data.
func isData(name string) bool {
	return slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, strings.ToLower(path.Base(name)))
}

func (out *Output) readData(dir fs.FS, name string) error {
	doc, err := parseData(dir, name)
	if err != nil {
		return err
	}
	var value any
	if err := doc.Read(func(n document.Node) { value = n.Any(dataScalar) }); err != nil || value == nil {
		return err
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		value = map[string]any{path.Base(folder): value}
	}
	root, ok := value.(map[string]any)
	if !ok {
		return fmt.Errorf("%s: the top data file must hold an object", name)
	}
	if _, taken := root["config"]; taken {
		return fmt.Errorf("%s: data.config is the plugin's configuration: choose another name", name)
	}
	if err := mergeData(out.Data, root, "data"); err != nil {
		return doc.Locate(err)
	}
	return nil
}

func parseData(dir fs.FS, name string) (*document.Document, error) {
	text, err := readFile(dir, name)
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(path.Ext(name), ".json") { // OPA's own tools would refuse YAML in it
		return textfile.ParseJSON(document.Position{File: name, Line: 1}, textfile.Normalize(text))
	}
	return textfile.Parse(name, text)
}

var (
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]+$`)
	// mayBeNumber fits each of YAML's numbers, such as 1.50, 1_000, .5 and 0x1f.
	mayBeNumber = regexp.MustCompile(`^[-+]?(\d|\.\w)[\w.+-]*$`)
)

// dataScalar gives a value the type that OPA would, but refuses what that would misread.
func dataScalar(n document.Node) any {
	switch text := cmp.Or(n.Value.Str, n.Value.Raw); {
	case n.Unquoted() && leadingZero.MatchString(text):
		n.Fail("YAML would misread %s: drop the leading zero or the comma before it, or put text in quotes", text)
	case n.Unquoted() && mayBeNumber.MatchString(text):
		var asOPA map[string]any
		if err := util.Unmarshal([]byte("value: "+text), &asOPA); err != nil {
			n.Fail("%v", err)
		}
		return asOPA["value"]
	case n.Value.Type == jsonview.Number:
		return json.Number(text)
	}
	return gjson.Parse(n.Value.Raw).Value()
}

func mergeData(into, from map[string]any, at string) error {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		old, exists := into[key]
		if !exists {
			into[key] = from[key]
			continue
		}
		oldObject, wasObject := old.(map[string]any)
		newObject, isObject := from[key].(map[string]any)
		if !wasObject || !isObject {
			return fmt.Errorf("%s.%s is also set by another data file", at, key)
		}
		if err := mergeData(oldObject, newObject, at+"."+key); err != nil {
			return err
		}
	}
	return nil
}

// inData tells OPA whether a rule's path is taken by a data file.
func inData(data map[string]any) func(path []string) (bool, error) {
	return func(path []string) (bool, error) {
		var node any = data
		for _, key := range path {
			object, ok := node.(map[string]any)
			if !ok {
				return true, nil
			}
			node, ok = object[key]
			if !ok {
				return false, nil
			}
		}
		return true, nil
	}
}
