package policy

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/internal/jsonview"

	"github.com/llmlimit/llmlimit/internal/document"
)

var update = flag.Bool("update", false, "rewrite llmlimit.schema.json")

type spec = map[string]any

// sketch is an outline that gathers a schema for each field.
type sketch struct {
	t *testing.T
	// forms has, for each field and each form that its readers accept, what makes the schema.
	forms       map[string]map[string]func() spec
	definitions spec
}

// visit runs a reader twice, as some look at a value's type before they read it.
func (s *sketch) visit(parent node, field string, read func(node)) {
	for _, value := range []string{`"x"`, `{}`} {
		parent.Value, parent.Field = jsonview.Parse(value), field
		read(parent)
	}
}

func (s *sketch) add(n node, form string, build func() spec) {
	if s.forms[n.Field] == nil {
		s.forms[n.Field] = map[string]func() spec{}
	}
	s.forms[n.Field][form] = build
}

func (s *sketch) Object(n node, known fields) {
	names := slices.Sorted(maps.Keys(known))
	for _, name := range names {
		s.visit(n, n.Field+"."+name, known[name])
	}
	s.add(n, "object", func() spec {
		properties := spec{}
		for _, name := range names {
			member := s.schema(n.Field + "." + name)
			member["description"] = s.describe(n.Field + "." + name)
			properties[name] = member
		}
		return spec{"type": "object", "properties": properties, "additionalProperties": false}
	})
}

func (s *sketch) Entries(n node, read func(string, node)) {
	s.visit(n, n.Field+".*", func(value node) { read("x", value) })
	s.add(n, "object", func() spec { return spec{"type": "object", "additionalProperties": s.schema(n.Field + ".*")} })
}

func (s *sketch) List(n node, read func(node)) {
	s.visit(n, n.Field+"[]", read)
	s.add(n, "array", func() spec { return spec{"type": "array", "items": s.schema(n.Field + "[]")} })
	s.add(n, "item", func() spec {
		if item := s.schema(n.Field + "[]"); item["type"] != "object" { // a lone mapping is read too, but is rarely meant
			return item
		}
		return nil
	})
}

func (s *sketch) Accepts(n node, sh document.ScalarKind) {
	s.add(n, sh.Kind, func() spec {
		switch sh.Kind {
		case "integer", "number": // a string is a figure such as 200k
			return spec{"type": []string{sh.Kind, "string"}, "minimum": sh.Least, "maximum": sh.Most, "pattern": `^[^A-Za-z-]*[0-9]`}
		case "boolean":
			return spec{"enum": []any{true, false, "true", "false", "yes", "no", "on", "off"}}
		case "duration":
			return spec{"type": []string{"string", "integer"}, "minimum": 0, "maximum": 0, "pattern": `^0$|[A-Za-z]$`, "examples": []string{"10s"}}
		case "selector":
			named := []string{"header", "claim"}
			plain := slices.DeleteFunc(slices.Clone(selectorKinds), func(kind string) bool { return slices.Contains(named, kind) })
			return spec{"type": "string", "examples": plain, "pattern": "^(" + strings.Join(plain, "|") + "|(" + strings.Join(named, "|") + "):.+)$"}
		}
		if sh.Choices != nil {
			return spec{"enum": sh.Choices}
		}
		return spec{"type": []string{"string", "integer", "boolean"}}
	})
}

// schema writes each variation of a price once, since they nest.
func (s *sketch) schema(field string) spec {
	for _, name := range dimensionNames {
		if strings.HasPrefix(field, "config.prices.") && strings.HasSuffix(field, "."+name+".*") {
			s.definitions[name] = s.schemaInPlace(field)
			return spec{"$ref": "#/definitions/" + name}
		}
	}
	return s.schemaInPlace(field)
}

func (s *sketch) schemaInPlace(field string) spec {
	var forms []spec
	for _, form := range slices.Sorted(maps.Keys(s.forms[field])) {
		if built := s.forms[field][form](); built != nil {
			forms = append(forms, built)
		}
	}
	result := spec{"anyOf": forms}
	switch len(forms) {
	case 0:
		s.t.Errorf("the reader of %s does not say what it accepts", field)
	case 1:
		result = forms[0]
	}
	maps.Copy(result, byEnding(amendments, field))
	return result
}

func (s *sketch) describe(field string) string {
	text := byEnding(descriptions, field)
	if text == "" {
		s.t.Errorf("%s needs a line in descriptions", field)
	}
	return text
}

// byEnding returns the entry with the longest key that ends the field.
func byEnding[T any](table map[string]T, field string) (entry T) {
	for i := range field {
		if entry, ok := table[field[i:]]; ok {
			return entry
		}
	}
	return entry
}

// amendments are what a reader decides from several values, which an outline cannot show.
var amendments = map[string]spec{
	".limits":         {"type": []string{"array", "null"}},
	".limits[]":       {"required": []string{"name"}},
	".pools":          {"type": []string{"array", "null"}},
	".pools[]":        {"required": []string{"name", "upstreams"}},
	".upstreams[]":    {"required": []string{"name", "url"}},
	".meters[]":       {"required": []string{"unit", "limit"}},
	".meters[].limit": {"type": []string{"number", "string"}},
	".retry":          {"required": []string{"attempts"}},
	".fleet":          {"required": []string{"cluster"}},
	".limits[].burst": generalBursts, ".*.burst": generalBursts, ".*[].burst": generalBursts,
}

var generalBursts = spec{"patternProperties": spec{"/": spec{"type": []string{"integer", "string"}, "minimum": 1}}}

func TestSchemaIsFresh(t *testing.T) {
	s := &sketch{t: t, forms: map[string]map[string]func() spec{}, definitions: spec{}}
	s.visit(document.Outlined(s), "config", func(n node) { defaultConfig().read(n) })
	root := s.schema("config")
	root["definitions"] = s.definitions
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "llmlimit configuration"
	want, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	const file = "../llmlimit.schema.json"
	want = append(want, '\n')
	if *update {
		err = os.WriteFile(file, want, 0o644)
	}
	if got, _ := os.ReadFile(file); err != nil || string(got) != string(want) {
		t.Errorf("%s is stale (%v): run `go test ./policy -run TestSchema -update`", file, err)
	}
}
