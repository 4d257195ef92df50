package compile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/eval/bytecode"
)

// pool holds each constant of a plan once. Its methods return indexes.
type pool struct {
	constants []bytecode.Constant
	indexes   map[string]int
}

func newPool() *pool {
	p := &pool{indexes: map[string]int{}}
	p.scalar(bytecode.Undefined, "")
	return p
}

func (p *pool) add(c bytecode.Constant) int {
	key := fmt.Sprint(c.Kind, c.Items, c.Text)
	index, ok := p.indexes[key]
	if !ok {
		index = len(p.constants)
		p.constants, p.indexes[key] = append(p.constants, c), index
	}
	return index
}

func (p *pool) scalar(kind bytecode.Kind, text string) int {
	return p.add(bytecode.Constant{Kind: kind, Text: text})
}

func (p *pool) collection(kind bytecode.Kind, items []int) int {
	return p.add(bytecode.Constant{Kind: kind, Items: items})
}

// document adds what encoding/json decodes with UseNumber.
func (p *pool) document(document any) int {
	var items []int
	switch v := document.(type) {
	case bool:
		return p.scalar(bytecode.Bool, strconv.FormatBool(v))
	case json.Number:
		return p.scalar(bytecode.Number, string(v))
	case string:
		return p.scalar(bytecode.String, v)
	case []any:
		for _, item := range v {
			items = append(items, p.document(item))
		}
		return p.collection(bytecode.Array, items)
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			items = append(items, p.document(key), p.document(v[key]))
		}
		return p.collection(bytecode.Object, items)
	}
	return p.scalar(bytecode.Null, "")
}

// text returns the string that an operand is, if it is a constant one.
func (p *pool) text(operand int) (string, bool) {
	if bytecode.IsLocal(operand) {
		return "", false
	}
	c := p.constants[bytecode.Index(operand)]
	return c.Text, c.Kind == bytecode.String
}

// jsonNumber respells what Rego allows and JSON does not: .5, 5. and 5.e3.
func jsonNumber(text string) string {
	whole, fraction, ok := strings.Cut(text, ".")
	if !ok {
		return text
	}
	if whole == "" || whole == "-" {
		whole += "0"
	}
	if fraction == "" || fraction[0] > '9' {
		return whole + fraction
	}
	return whole + "." + fraction
}
