package compile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/util"
)

// isData follows OPA's bundles: a/b/data.json or data.yaml is the document data.a.b.
// Other JSON and YAML files, such as cases and the configuration, are not data.
func isData(name string) bool {
	return slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, strings.ToLower(path.Base(name)))
}

func (out *Output) readData(dir fs.FS, name string) error {
	text, err := readText(dir, name)
	if err != nil {
		return err
	}
	parse := parseYAML
	if strings.EqualFold(path.Ext(name), ".json") {
		parse = parseJSON
	}
	document, err := parse(text)
	if err != nil || document == nil {
		return wrap(name, err)
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		document = map[string]any{path.Base(folder): document}
	}
	root, ok := document.(map[string]any)
	if !ok {
		return fmt.Errorf("%s: the top data file must hold an object", name)
	}
	if _, taken := root["config"]; taken {
		return fmt.Errorf("%s: data.config is the plugin's configuration: choose another name", name)
	}
	return wrap(name, mergeData(out.Data, root, "data"))
}

func wrap(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func parseJSON(text []byte) (document any, err error) {
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return nil, fmt.Errorf("line %d: %w", lineAt(text, syntax.Offset), syntax)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if key, found := repeatedKey(decoder); found {
		return nil, fmt.Errorf("line %d: the key %q is given twice", lineAt(text, decoder.InputOffset()), key)
	}
	err = util.UnmarshalJSON(text, &document)
	return document, err
}

// lineAt returns the line of the last of the first offset bytes.
func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:max(0, offset-1)], []byte("\n"))
}

// repeatedKey reads one value of valid JSON, and stops at a key that would silently replace another.
func repeatedKey(decoder *json.Decoder) (key string, found bool) {
	opener, _ := decoder.Token()
	if _, nests := opener.(json.Delim); !nests {
		return "", false
	}
	for seen := map[json.Token]bool{}; decoder.More(); {
		if opener == json.Delim('{') {
			name, _ := decoder.Token()
			if seen[name] {
				return fmt.Sprint(name), true
			}
			seen[name] = true
		}
		key, found = repeatedKey(decoder)
		if found {
			return key, true
		}
	}
	_, _ = decoder.Token() // the closer
	return "", false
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
