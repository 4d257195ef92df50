package textfile

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
)

func readFile(name string, text []byte, read func(document.Node)) error {
	d, err := Parse(name, text)
	if err != nil {
		return err
	}
	return d.Read(read)
}

func TestAKeyThatIsReadLaterCannotBeRepeated(t *testing.T) {
	err := readFile("f.yaml", []byte("a: 1\nA: 2"), func(n document.Node) { n.Members("a") })
	if fmt.Sprint(err) != `f.yaml:2: "a" is given twice` {
		t.Errorf("got %v", err)
	}
}

func TestAPartKeepsItsLines(t *testing.T) {
	for _, text := range []string{"a: 1\nb:\n  c: x\n", "\ufeff {\"a\": 1,\r\"b\": {\r\n\"c\": \"x\"}}"} {
		var part *document.Document
		if err := readFile("f", []byte(text), func(n document.Node) { part = n.Members("a", "b")["b"].Part() }); err != nil {
			t.Fatal(err)
		}
		err := part.Read(func(n document.Node) { n.Members("c")["c"].Count(0, 1) })
		if fmt.Sprint(err) != `f:3: c: "x" is not a number` {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestRead(t *testing.T) {
	var got []any
	read := func(n document.Node) {
		n.Object(document.Fields{
			"calls": func(n document.Node) { n.List(func(n document.Node) { got = append(got, n.Count(0, 1e6)) }) },
			"over":  func(n document.Node) { got = append(got, n.Duration(0, time.Hour)) },
			"names": func(n document.Node) {
				n.Entries(document.AnyText, func(key string, n document.Node) { got = append(got, key, n.Text(document.AnyText), n.Value.IsArray()) })
			},
		})
	}
	if err := readFile("w.yaml", []byte("Calls: [2k, 3]\nover: 1m\nnames: {A: B}"), read); err != nil || fmt.Sprint(got) != "[2000 3 1m0s A B false]" {
		t.Errorf("got %v, %v", got, err)
	}
	for text, want := range map[string]string{"calls: 1\nover: 5": `w.yaml:2: over: "5" needs a unit`, "": "w.yaml: expected a mapping"} {
		if err := readFile("w.yaml", []byte(text), read); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("a: &a {b: [1, 010, ~, yes, 1e3]}\nc: {<<: *a, d: \"e\"}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if doc, err := Parse("", text); err == nil && doc.JSON != "" && !json.Valid([]byte(doc.JSON)) {
			t.Errorf("%q gives %s", text, doc.JSON)
		}
	})
}
