package eval

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"strings"
)

var cryptoBuiltins = []builtin{
	{"crypto.md5", "s", 0, func(m *machine, a []Value) Value { return hexString(m.digest(md5.New(), a[0].text())) }},
	{"crypto.sha1", "s", 0, func(m *machine, a []Value) Value { return hexString(m.digest(sha1.New(), a[0].text())) }},
	{"crypto.sha256", "s", 0, func(m *machine, a []Value) Value { return hexString(m.digest(sha256.New(), a[0].text())) }},
	{"crypto.hmac.md5", "ss", 0, func(m *machine, a []Value) Value { return hexString(m.mac(md5.New, a[0].text(), a[1])) }},
	{"crypto.hmac.sha1", "ss", 0, func(m *machine, a []Value) Value { return hexString(m.mac(sha1.New, a[0].text(), a[1])) }},
	{"crypto.hmac.sha256", "ss", 0, func(m *machine, a []Value) Value { return hexString(m.mac(sha256.New, a[0].text(), a[1])) }},
	{"crypto.hmac.sha512", "ss", 0, func(m *machine, a []Value) Value { return hexString(m.mac(sha512.New, a[0].text(), a[1])) }},
	{"crypto.hmac.equal", "ss", 0, func(_ *machine, a []Value) Value { return Bool(hmac.Equal([]byte(a[0].text()), []byte(a[1].text()))) }},
	{"io.jwt.decode", "s", 0, decodeJWT},
	{"io.jwt.verify_hs256", "ss", 0, func(m *machine, a []Value) Value { return m.verifyJWT(sha256.New, a) }},
	{"io.jwt.verify_hs384", "ss", 0, func(m *machine, a []Value) Value { return m.verifyJWT(sha512.New384, a) }},
	{"io.jwt.verify_hs512", "ss", 0, func(m *machine, a []Value) Value { return m.verifyJWT(sha512.New, a) }},
}

func (m *machine) digest(h hash.Hash, message string) []byte {
	m.spend((h.BlockSize() + len(message)) / 2)
	h.Write([]byte(message))
	return h.Sum(nil)
}

func (m *machine) mac(newHash func() hash.Hash, message string, key Value) []byte {
	return m.digest(hmac.New(newHash, []byte(key.text())), message)
}

// jwtSections returns a token's header, payload and signature as they are written.
func (m *machine) jwtSections(token string) ([]string, bool) {
	sections := strings.SplitN(token, ".", 4)
	if len(sections) != 3 {
		m.fail("a JWT must have three sections")
		return nil, false
	}
	return sections, true
}

func decodeJWT(m *machine, a []Value) Value {
	// A token that holds another is a third longer than it, so this ends quickly.
	for token := a[0].text(); ; {
		sections, ok := m.jwtSections(token)
		if !ok {
			return Value{}
		}
		header, payload := m.unmarshal(decodeURL64(sections[0]).text()), decodeURL64(sections[1])
		switch {
		case header.kind != KindObject:
			return m.fail("the header is not an encoded JSON object")
		case header.Get("enc").Defined():
			return m.fail("encrypted tokens are not supported")
		case Equal(header.Get("cty"), String("JWT")):
			token = strings.Trim(payload.text(), `"'`)
			continue
		}
		claims, signature := m.unmarshal(payload.text()), decodeURL64(sections[2])
		if claims.kind != KindObject || !signature.Defined() {
			return m.fail("the payload or signature is malformed")
		}
		return Array(header, claims, hexString([]byte(signature.text())))
	}
}

func (m *machine) verifyJWT(newHash func() hash.Hash, a []Value) Value {
	sections, ok := m.jwtSections(a[0].text())
	if !ok {
		return Value{}
	}
	signature := decodeURL64(sections[2])
	if !signature.Defined() {
		return m.fail("the signature is malformed")
	}
	return Bool(hmac.Equal([]byte(signature.text()), m.mac(newHash, sections[0]+"."+sections[1], a[1])))
}
