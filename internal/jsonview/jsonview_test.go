package jsonview

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestGet(t *testing.T) {
	root := Parse(` {"a":{"x":1}, "a":{"b":[null, "\u00e9", 1e3]}, "a.x":2, "\u0063":{"0":true}}`)
	for path, want := range map[string]string{
		"a": `{"x":1}`, "a.x": "1", "a.b.0": "", "a.b.1": "é", "a.b.2": "1000", "a.b.3": "", "c.0": "true", "a.x.y": "", "ab": "",
	} {
		if got := root.Get(path).String(); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestRefusingIsCheap(t *testing.T) {
	const levels = 64
	for name, text := range map[string]string{
		"deep":       strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20),
		"cut off":    `{"a":["b`,
		"misspelled": strings.Repeat("[", levels) + "tru" + strings.Repeat(" ", 1<<16) + strings.Repeat("]", levels),
	} {
		valid := false
		if allocations := testing.AllocsPerRun(1, func() { valid = Valid(text, levels) }); valid || allocations > 0 {
			t.Errorf("%s: valid is %v after %v allocations", name, valid, allocations)
		}
	}
}

func FuzzAgreesWithOtherReaders(f *testing.F) {
	for _, seed := range []string{` {"a" : [1, -2.50, {"\u0062":null}], "a":"\ud83d\ude00\ud800\\"}`, "\"\t\\n\"", `[1,]`, `01`, `1e3`, `nul`, `"\x"`, ``} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const levels = 64
		valid := Valid(text, levels)
		if valid != (json.Valid([]byte(text)) && Depth(text) <= levels) {
			t.Fatalf("valid is %v", valid)
		}
		if valid {
			compare(t, Parse(text), gjson.Parse(strings.TrimRight(text, " \t\r\n")))
		}
	})
}

func compare(t *testing.T, got Value, want gjson.Result) {
	if got.Raw != want.Raw || got.Index != want.Index || got.String() != want.String() {
		t.Fatalf("got %#v, want %#v", got, want)
	}
	if want.Type != gjson.JSON {
		return
	}
	var members [][2]Value
	for key, value := range got.ForEach {
		members = append(members, [2]Value{key, value})
	}
	for key, value := range want.ForEach {
		if len(members) == 0 {
			t.Fatalf("%s lacks %s", got.Raw, value.Raw)
		}
		if want.IsObject() {
			compare(t, members[0][0], key)
		}
		compare(t, members[0][1], value)
		members = members[1:]
	}
}
