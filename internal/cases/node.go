package cases

import (
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/internal/document"
)

type node = document.Node

// The setters leave the default in place if the key is absent.

func setText(to *string, n node) {
	if n.Given() {
		*to = n.Verbatim()
	}
}

func setCount(to *int, n node, least, most int64) {
	if n.Given() {
		*to = int(n.Count(least, most))
	}
}

func setDuration(to *time.Duration, n node, most time.Duration) {
	if n.Given() {
		*to = n.Duration(0, most)
	}
}

func setSwitch(to *bool, n node) {
	if n.Given() {
		*to = n.Bool()
	}
}

// items reads a list, or one item without brackets. A key with no value is left for the item's reader to refuse.
func items(n node) (all []node) {
	if n.Given() && n.IsNull() {
		return []node{n}
	}
	n.List(func(item node) { all = append(all, item) })
	return all
}

// someItems is items for a list that must not be empty.
func someItems(n node) []node {
	all := items(n)
	if n.Given() && len(all) == 0 {
		n.Fail("the list is empty")
	}
	return all
}

func choice(n node, names ...string) string { return names[n.Choice(names...)] }

// bodyOf reads text as it stands, or else a document as JSON.
func bodyOf(n node) string {
	if !n.Value.IsObject() && !n.Value.IsArray() {
		return n.Verbatim()
	}
	n.Any(func(node) any { return nil }) // to refuse a key that is given twice
	return gjson.Get(n.Value.Raw, "@ugly").Raw
}

func jsonText(v any) string {
	text, _ := json.Marshal(v) // it is given only plain values
	return string(text)
}
