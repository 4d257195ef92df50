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

// mask overwrites in out each place at which text quotes the key, or a good part of its start. text ends with out's bytes.
func (s *Secret) mask(out, text []byte) (found bool) {
	// So many bytes are more than the prefix that all of a provider's keys share.
	const telling = 24
	earlier := len(text) - len(out)
	for _, key := range s.spellings {
		start := key[:min(len(key), telling)]
		for at := 0; ; {
			next := bytes.Index(text[at:], start)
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
	if len(text) < min(len(s.spellings[0]), 24) {
		return text, false
	}
	masked := []byte(text)
	found := s.mask(masked, []byte(text))
	return string(masked), found
}

// Masker replaces a Secret by as many stars in a body as that passes. It holds nothing back, so
// if a piece ends within the key's first 24 bytes, those have gone before the key can be told.
type Masker struct {
	Secret *Secret
	// recent is the body's latest bytes, as they came.
	recent []byte
}

// Mask edits the next piece in place, and reports whether that changed it.
func (m *Masker) Mask(p []byte) bool {
	m.recent = append(m.recent[:copy(m.recent, m.recent[max(len(m.recent)-m.Secret.longest, 0):])], p...)
	return m.Secret.mask(p, m.recent)
}
