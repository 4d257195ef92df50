package eval

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strings"
)

var encodingBuiltins = []builtin{
	{"json.marshal", "x", 0, func(m *machine, a []Value) Value { return String(string(m.marshal(a[0]))) }},
	{"json.marshal_with_options", "xo", 0, marshalWithOptions},
	{"json.unmarshal", "s", 0, func(m *machine, a []Value) Value { return m.orFail(m.unmarshal(a[0].text()), "not valid JSON") }},
	{"json.is_valid", "x", 0, func(m *machine, a []Value) Value {
		return Bool(a[0].kind == KindString && m.parseJSON(a[0].text()).Defined())
	}},
	{"base64.encode", "s", 0, func(_ *machine, a []Value) Value { return encode64(base64.StdEncoding, a[0]) }},
	{"base64.decode", "s", 0, func(m *machine, a []Value) Value {
		return m.orFail(decoded(base64.StdEncoding.DecodeString(a[0].text())), "not valid base64")
	}},
	{"base64.is_valid", "x", 0, func(_ *machine, a []Value) Value {
		return Bool(a[0].kind == KindString && decoded(base64.StdEncoding.DecodeString(a[0].text())).Defined())
	}},
	{"base64url.encode", "s", 0, func(_ *machine, a []Value) Value { return encode64(base64.URLEncoding, a[0]) }},
	{"base64url.encode_no_pad", "s", 0, func(_ *machine, a []Value) Value { return encode64(base64.RawURLEncoding, a[0]) }},
	{"base64url.decode", "s", 0, func(m *machine, a []Value) Value { return m.orFail(decodeURL64(a[0].text()), "not valid base64url") }},
	{"hex.encode", "s", 0, func(_ *machine, a []Value) Value { return hexString([]byte(a[0].text())) }},
	{"hex.decode", "s", 0, func(m *machine, a []Value) Value {
		return m.orFail(decoded(hex.DecodeString(a[0].text())), "not valid hex")
	}},
	{"urlquery.encode", "s", 0, func(_ *machine, a []Value) Value { return String(url.QueryEscape(a[0].text())) }},
	{"urlquery.decode", "s", 0, func(m *machine, a []Value) Value {
		return m.orFail(decoded(url.QueryUnescape(a[0].text())), "invalid escape")
	}},
	{"urlquery.encode_object", "o", 0, encodeQuery},
	{"urlquery.decode_object", "s", 0, decodeQuery},
	{"uri.parse", "s", 0, parseURI},
	{"uri.is_valid", "x", 0, func(_ *machine, a []Value) Value {
		text, _ := a[0].Text()
		_, err := url.Parse(text)
		return Bool(text != "" && err == nil)
	}},
}

func (m *machine) orFail(v Value, reason string) Value {
	if !v.Defined() {
		return m.fail(reason)
	}
	return v
}

// decoded drops a decoder's error, whose text may quote the input.
func decoded[T string | []byte](text T, err error) Value {
	if err != nil {
		return Value{}
	}
	return String(string(text))
}

func hexString(b []byte) Value { return String(hex.EncodeToString(b)) }

func encode64(encoding *base64.Encoding, s Value) Value {
	return String(encoding.EncodeToString([]byte(s.text())))
}

func decodeURL64(s string) Value {
	if !strings.HasSuffix(s, "=") {
		s += "==="[:-len(s)&3]
	}
	return decoded(base64.URLEncoding.DecodeString(s))
}

// parseJSON is undefined if text is invalid.
func (m *machine) parseJSON(text string) Value {
	m.spend(len(text) / 2)
	if (strings.Count(text, ",")+1)*valueBytes > m.bytes {
		outOfMemory()
	}
	v, _ := ParseJSON(text)
	return v
}

// unmarshal is parseJSON with OPA's limit on exponents.
func (m *machine) unmarshal(text string) Value {
	if v := m.parseJSON(text); allInRange(v) {
		return v
	}
	return Value{}
}

func allInRange(v Value) bool {
	ok := v.inRange()
	eachChild(v, func(_, child Value) { ok = ok && allInRange(child) })
	return ok
}

// marshal pays first for keys that are collections: each level of them doubles the
// backslashes in the text.
func (m *machine) marshal(v Value) []byte {
	const maxDoublings = 30
	if v.kind >= KindArray && v.collection().depth > 1 {
		m.spend(v.weigh() / bytesPerStep * (1<<min(keyNesting(v), maxDoublings) - 1))
	}
	return ToJSON(v)
}

func keyNesting(v Value) (deepest int) {
	eachChild(v, func(key, child Value) {
		deepest = max(deepest, keyNesting(child))
		if v.kind == KindObject && key.kind >= KindArray {
			deepest = max(deepest, 1+keyNesting(key))
		}
	})
	return deepest
}

func marshalWithOptions(m *machine, a []Value) Value {
	prefix, indent, pretty := "", "\t", a[1].Len() > 0
	for key, option := range a[1].Members() {
		ok := false
		switch name, _ := key.Text(); name {
		case "prefix":
			prefix, ok = option.Text()
		case "indent":
			indent, ok = option.Text()
		case "pretty":
			pretty, ok = option.Bool()
		}
		if !ok {
			return m.wrongType(1)
		}
	}
	compact := m.marshal(a[0])
	if !pretty {
		return String(string(compact))
	}
	return String(m.indentJSON(compact, prefix, indent))
}

func (m *machine) indentJSON(compact []byte, prefix, indent string) string {
	text, depth := []byte(prefix), 0
	newline := func(deeper int) {
		depth += deeper
		m.allocate(len(prefix) + depth*len(indent))
		text = append(append(append(text, '\n'), prefix...), strings.Repeat(indent, depth)...)
	}
	for i := 0; i < len(compact); i++ {
		c := compact[i]
		// In ASCII each closing bracket is two after its opening one.
		if (c == '}' || c == ']') && compact[i-1] != c-2 {
			newline(-1)
		}
		text = append(text, c)
		switch {
		case c == '"':
			start := i + 1
			for i++; compact[i] != '"'; i++ {
				if compact[i] == '\\' {
					i++
				}
			}
			text = append(text, compact[start:i+1]...)
		case c == ':':
			text = append(text, ' ')
		case c == ',':
			newline(0)
		case (c == '{' || c == '[') && compact[i+1] != c+2:
			newline(+1)
		}
	}
	return string(text)
}

func encodeQuery(m *machine, a []Value) Value {
	var pairs []string
	m.spend(len(m.marshal(a[0])) / bytesPerStep)
	members := withStringKeys(a[0].members())
	for i, key := range members.keys {
		values := members.values[i : i+1]
		if kind := values[0].kind; kind == KindArray || kind == KindSet {
			values = values[0].Items()
		}
		if !allOfKind(values, KindString) {
			return m.wrongType(0)
		}
		m.allocate(len(values) * key.weigh()) // the key is repeated
		for _, v := range values {
			pairs = append(pairs, url.QueryEscape(key.text())+"="+url.QueryEscape(v.text()))
		}
	}
	return String(strings.Join(pairs, "&"))
}

func decodeQuery(m *machine, a []Value) Value {
	query, err := url.ParseQuery(a[0].text())
	if err != nil {
		return m.fail("not a valid query")
	}
	object := newObject(len(query))
	for key, values := range query {
		object.put(String(key), arrayOf(values, String))
	}
	return object.as(KindObject)
}

func parseURI(m *machine, a []Value) Value {
	u, err := url.Parse(a[0].text())
	if err != nil {
		return m.fail("not a valid URI")
	}
	if u.RawPath == "" {
		u.RawPath = u.Path
	}
	object := &collection{}
	for _, part := range [...][2]string{
		{"scheme", u.Scheme}, {"hostname", u.Hostname()}, {"port", u.Port()}, {"path", u.Path},
		{"raw_path", u.RawPath}, {"raw_query", u.RawQuery}, {"fragment", u.Fragment},
	} {
		if part[1] != "" {
			object.put(String(part[0]), String(part[1]))
		}
	}
	return object.as(KindObject)
}
