// Package manifest writes the YAML that puts the filter into Istio, Envoy Gateway or
// Envoy. Equal inputs give equal bytes, and nothing here uses the network.
//
// Every value goes through the YAML encoder, and comments hold only fixed text and
// checked names. The module must not import this package.
package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// object is a mapping. The encoder sorts its keys.
type object = map[string]any

// Manifest is a stream of YAML documents, and what its user should know.
type Manifest struct {
	YAML []byte
	// Watched is the content of the file that Envoy.Watch names.
	Watched []byte
	// Notes are warnings, for standard error.
	Notes []string
}

func (m *Manifest) note(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

// write sets the YAML: a comment, and then the documents.
func (m *Manifest) write(comment string, documents ...object) error {
	var out bytes.Buffer
	for line := range strings.Lines(strings.TrimSpace(comment) + "\n") {
		out.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	err := encode(&out, documents...)
	m.YAML = out.Bytes()
	return err
}

func encode(out *bytes.Buffer, documents ...object) error {
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return fmt.Errorf("writing the manifest: %w", err)
		}
	}
	return encoder.Close()
}

const (
	// kubectl apply copies an object into an annotation, and those may total 256 KiB.
	maxClientSideApply = 256 << 10
	// etcd takes 1.5 MiB by default, of which the API server needs some for its own fields.
	maxObject = 1536<<10 - 32<<10
)

// writeResources is write for Kubernetes objects, whose sizes it checks.
func (m *Manifest) writeResources(comment string, resources []object) error {
	const annotationOverhead = 256 // its key, and the namespace that kubectl adds
	for _, r := range resources {
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		switch size := len(text); {
		case size > maxObject:
			return fmt.Errorf("the %s would take %d KiB, and Kubernetes stores at most %d KiB in one object: shorten the overrides, or the policy's data",
				r["kind"], size>>10, maxObject>>10)
		case size+annotationOverhead > maxClientSideApply:
			m.note("the %s takes %d KiB, too much for a plain kubectl apply: add --server-side", r["kind"], size>>10)
		}
	}
	return m.write(comment, resources...)
}

// given returns o without its empty strings, lists and mappings, which stand for options not given.
func given(o object) object {
	for key, value := range o {
		empty := false
		switch v := value.(type) {
		case string:
			empty = v == ""
		case object:
			empty = len(v) == 0
		case []object:
			empty = len(v) == 0
		}
		if empty {
			delete(o, key)
		}
	}
	return o
}

// nest returns {path[0]: {path[1]: ... value}}, for a path with dots.
func nest(path string, value any) object {
	key, rest, deeper := strings.Cut(path, ".")
	if deeper {
		value = nest(rest, value)
	}
	return object{key: value}
}
