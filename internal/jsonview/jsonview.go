// Package jsonview reads JSON in place. Unlike a decoder it keeps each value's
// text and offset, the members' order and repeated keys.
//
// The module links it, so it must not import encoding/json, as gjson does.
package jsonview

import (
	"strconv"
	"strings"
	"unsafe"

	"github.com/buger/jsonparser"
)

// The types that have no method to tell them.
const (
	String = jsonparser.String
	Number = jsonparser.Number
)

// Value is a part of valid JSON, whose bytes it shares. The zero Value is an absent one.
type Value struct {
	Type jsonparser.ValueType
	// Raw is the value as written, and Str is a string's contents.
	Raw, Str string
	// Index is Raw's offset in the text that was parsed.
	Index int
}

// Parse returns the value of valid JSON.
func Parse(text string) Value {
	kind, start, end := next(text, 0)
	return Value{kind, text[start:end], contents(text[start:end]), start}
}

// next finds the first key or value from an offset on. At a closing bracket it finds nothing, and start is end.
func next(text string, from int) (kind jsonparser.ValueType, start, end int) {
	for from < len(text) && (text[from] <= ' ' || text[from] == ',' || text[from] == ':') {
		from++
	}
	if from == len(text) || text[from] == '}' || text[from] == ']' {
		return jsonparser.NotExist, from, from
	}
	_, kind, length, err := jsonparser.Get(readOnly(text[from:]))
	if err != nil {
		return jsonparser.NotExist, from, from
	}
	return kind, from, from + length
}

// contents returns the Str of the value that is written as raw.
func contents(raw string) string {
	if raw == "" || raw[0] != '"' {
		return ""
	}
	return Unescape(raw[1 : len(raw)-1])
}

// Unescape returns the string whose contents are written as text, or "" if an escape is bad.
func Unescape(text string) string {
	plain, _ := jsonparser.Unescape(readOnly(text), nil)
	return unsafe.String(unsafe.SliceData(plain), len(plain))
}

func readOnly(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// Exists reports whether the value is present, even as null.
func (v Value) Exists() bool { return v.Type != jsonparser.NotExist }

// IsNull reports whether the value is null or absent.
func (v Value) IsNull() bool { return v.Type == jsonparser.Null || !v.Exists() }

// IsBool reports whether the value is true or false.
func (v Value) IsBool() bool { return v.Type == jsonparser.Boolean }

// IsObject reports whether the value is an object.
func (v Value) IsObject() bool { return v.Type == jsonparser.Object }

// IsArray reports whether the value is an array.
func (v Value) IsArray() bool { return v.Type == jsonparser.Array }

// ForEach yields an object's keys and values, or an array's items with absent keys.
func (v Value) ForEach(yield func(key, value Value) bool) {
	if !v.IsObject() && !v.IsArray() {
		return
	}
	for kind, start, end := next(v.Raw, 1); start < end; kind, start, end = next(v.Raw, end) {
		var key Value
		if v.IsObject() {
			key = Value{kind, v.Raw[start:end], contents(v.Raw[start:end]), v.Index + start}
			kind, start, end = next(v.Raw, end)
		}
		if !yield(key, Value{kind, v.Raw[start:end], contents(v.Raw[start:end]), v.Index + start}) {
			return
		}
	}
}

// Get returns the first value at a path of keys and indexes, such as "errors.0.code".
func (v Value) Get(path string) Value {
	if !v.Exists() {
		return v
	}
	var found [1]Value
	v.GetEach([]string{path}, found[:])
	return found[0]
}

// GetEach is Get for several paths in one pass. found has a zero Value for each.
func (v Value) GetEach(paths []string, found []Value) {
	index, missing := 0, len(paths)
	v.ForEach(func(key, value Value) bool {
		name := key.Str
		if v.IsArray() {
			name = strconv.Itoa(index)
			index++
		}
		for i, path := range paths {
			switch rest, ok := strings.CutPrefix(path, name); {
			case !ok || found[i].Exists() || strings.Contains(name, "."):
				continue
			case rest == "":
				found[i] = value
			case rest[0] == '.':
				found[i] = value.Get(rest[1:])
			}
			if found[i].Exists() {
				missing--
			}
		}
		return missing > 0
	})
}

// Float reads a number, even in quotes. True is 1, and anything else is 0.
func (v Value) Float() float64 {
	text := v.Str
	switch {
	case v.Type == Number:
		text = v.Raw
	case v.Raw == "true":
		return 1
	case text == "":
		return 0
	}
	n, _ := strconv.ParseFloat(text, 64)
	return n
}

// String returns a string's contents, a number in plain decimals, "" for null, and anything else as written.
func (v Value) String() string {
	switch {
	case v.Type == String || v.IsNull():
		return v.Str
	case v.Type == Number && strings.ContainsAny(v.Raw, ".eE"):
		return strconv.FormatFloat(v.Float(), 'f', -1, 64)
	}
	return v.Raw
}
