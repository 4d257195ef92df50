// Package vocabulary knows which Chinese, Japanese and Korean characters the
// o200k_base tokenizer joins. No flat rate fits these scripts: business Chinese
// makes half a token a character, and a story a whole one.
//
// It imports no other package of this module, and no tokenizer. The table is
// derived from OpenAI's o200k_base (MIT licence) by a test that also keeps it
// fresh; in e2e/, run: go test ./estimate -run Vocabulary -update
package vocabulary

import _ "embed" // for the table

// A Fact is something that can be true of a character, given the one before.
type Fact uint64

// The facts.
const (
	Whole     Fact = iota // the character alone is a token; the one before is given as 0
	Starts                // the two start a token
	Continues             // the two are further on in a token
)

// Size is the length of a Table in bytes.
const Size = 16 << 10

// A Table is a Bloom filter of facts, Size bytes long. About 2% of its answers are a false yes.
type Table []byte

//go:embed o200k.bin
var o200k []byte

// O200k returns the table of o200k_base, which must not be changed.
func O200k() Table { return o200k }

// Covers reports whether c is a character that a Table knows about: Han, Hangul, kana or their punctuation.
func Covers(c rune) bool { return c >= 0x3000 && c < 0xd800 || c >= 0xff00 && c <= 0xffef }

// positions returns the two bits that stand for a fact.
func positions(f Fact, before, c rune) (a, b uint64) {
	h := (uint64(f)<<32 | uint64(before)<<16 | uint64(c)) * 0x9e3779b97f4a7c15
	h = (h ^ h>>29) * 0xbf58476d1ce4e5b9
	return h >> 47, h >> 30 % (8 * Size)
}

// Add records a fact.
func (t Table) Add(f Fact, before, c rune) {
	a, b := positions(f, before, c)
	t[a/8] |= 1 << (a % 8)
	t[b/8] |= 1 << (b % 8)
}

// Has reports whether a fact was recorded.
func (t Table) Has(f Fact, before, c rune) bool {
	a, b := positions(f, before, c)
	return t[a/8]>>(a%8)&(t[b/8]>>(b%8))&1 == 1
}
