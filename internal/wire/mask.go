package wire

import (
	"bytes"
	"slices"
	"strings"
)

// Secret is a key that must not appear in a response, in the spellings that an error may quote it in.
type Secret struct {
	spellings [][]byte
	longest   int
}

// NewSecret returns the Secret of a key that is not empty.
func NewSecret(key string) *Secret {
	inURL := strings.NewReplacer("/", "%2F", "+", "%2B", "=", "%3D").Replace(key)
	s := &Secret{}
	inDotNet := strings.ReplaceAll(key, "+", `\u002B`)
	for _, spelling := range slices.Compact([]string{key, inDotNet, strings.ReplaceAll(key, "/", `\/`), inURL}) {
		s.spellings, s.longest = append(s.spellings, []byte(spelling)), max(s.longest, len(spelling))
	}
	return s
}

// Distinctive reports whether the key is too long to turn up in an answer by chance, as "EMPTY" might.
func (s *Secret) Distinctive() bool { return len(s.spellings[0]) >= 16 }

// telling is how many of a key's bytes identify it: more than the prefix that all of a provider's keys share.
const telling = 24

// mask overwrites in out each place at which text quotes the key, or a good part of its start. text ends with out's bytes.
func (s *Secret) mask(out, text []byte) (found bool) {
	earlier := len(text) - len(out)
	for _, key := range s.spellings {
		start := key[:min(len(key), telling)]
		for at := 0; ; {
			next := find(unsafeString(text[at:]), unsafeString(start))
			if next < 0 {
				break
			}
			at += next
			for i := at; i < min(at+len(key), len(text)) && text[i] == key[i-at]; i++ {
				if i >= earlier {
					out[i-earlier], found = '*', true
				}
			}
			at++ // the key itself may start inside a part of it
		}
	}
	return found
}

// MaskText returns text with the key replaced by stars, and whether it was there.
func (s *Secret) MaskText(text string) (string, bool) {
	if len(text) < min(len(s.spellings[0]), telling) {
		return text, false
	}
	masked := []byte(text)
	found := s.mask(masked, []byte(text))
	return string(masked), found
}

// undecided returns how many bytes at the end of text may be the start of the key. It leaves out
// fewer than four, which tell nothing and would end an ordinary piece too often.
func (s *Secret) undecided(text []byte) int {
	for n := min(len(text), telling-1); n >= 4; n-- {
		for _, key := range s.spellings {
			if n < len(key) && key[0] == text[len(text)-n] && bytes.HasSuffix(text, key[:n]) {
				return n
			}
		}
	}
	return 0
}

// Masker replaces a Secret by as many stars in a body as that passes.
type Masker struct {
	Secret *Secret
	// recent is the body's latest bytes, as they came. The last held of them have yet to go on.
	recent []byte
	held   int
}

// Append appends the next piece to out. Unless it is the last, an end that may be the key's start is kept for the next call.
func (m *Masker) Append(out, p []byte, last bool) []byte {
	kept := min(len(m.recent), m.Secret.longest+m.held)
	m.recent = append(m.recent[:copy(m.recent, m.recent[len(m.recent)-kept:])], p...)
	pending := m.held + len(p)
	out = append(out, m.recent[len(m.recent)-pending:]...)
	m.Secret.mask(out[len(out)-pending:], m.recent)
	m.held = 0
	if !last {
		m.held = min(m.Secret.undecided(m.recent), pending)
	}
	return out[:len(out)-m.held]
}
