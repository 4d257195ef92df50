package wire

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unsafe"
)

// The searches here look at eight bytes at a time, as one 64-bit word. In Go's
// wasm output every call and every turn of a loop costs as much as dozens of
// arithmetic operations, so they are unrolled, and their helpers all inline.
//
// A mask has the top bit set in each byte that matched.
const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// word returns the eight bytes at p[i].
func word(p []byte, i int) uint64 { return binary.LittleEndian.Uint64(p[i : i+8]) }

// equal marks the bytes of w that are c. The lowest mark is exact; those above
// it can be false. The caller must clear the bits outside highs.
func equal(w uint64, c byte) uint64 {
	x := w ^ ones*uint64(c)
	return (x - ones) &^ x
}

// unequal marks exactly the bytes of w that are not c. The caller must clear the bits outside highs.
func unequal(w uint64, c byte) uint64 {
	x := w ^ ones*uint64(c)
	return ((x | highs) - ones) | x
}

// below marks the bytes of w under c, on the same terms as equal.
func below(w uint64, c byte) uint64 { return (w - ones*uint64(c)) &^ w }

// first returns the offset of a mask's lowest mark, or 8 if it has none.
func first(mask uint64) int { return bits.TrailingZeros64(mask) >> 3 }

// keep returns the first n bytes of w.
func keep(w uint64, n int) uint64 { return w & (1<<(8*uint(n)) - 1) }

// find is strings.Index, which goes a byte at a time in wasm.
func find(text, needle string) int {
	if len(needle) < 3 {
		return strings.Index(text, needle)
	}
	p, i := unsafe.Slice(unsafe.StringData(text), len(text)), 0
	a, b, c := needle[0], needle[1], needle[2]
	for ; i+18 <= len(p); i += 16 {
		w := p[i : i+18]
		low := equal(word(w, 0), a) & equal(word(w, 1), b) & equal(word(w, 2), c)
		high := equal(word(w, 8), a) & equal(word(w, 9), b) & equal(word(w, 10), c)
		if (low|high)&highs == 0 {
			continue
		}
		if at := strings.Index(text[i:min(i+15+len(needle), len(text))], needle); at >= 0 {
			return i + at
		}
	}
	if at := strings.Index(text[i:], needle); at >= 0 {
		return i + at
	}
	return -1
}

// head returns up to the first eight bytes of text as a word.
func head(text []byte) uint64 {
	if len(text) >= 8 {
		return word(text, 0)
	}
	var w uint64
	for i, c := range text {
		w |= uint64(c) << (8 * i)
	}
	return w
}

// unescaped marks the bytes of a word that do not follow exactly one backslash,
// given the words that start one and two bytes before it.
func unescaped(w1, w2 uint64) uint64 { return (unequal(w1, '\\') | equal(w2, '\\')) & highs }

// stringEnd returns the index of the quote that ends a JSON string, or len(p).
// p[from] is inside the string, and is not escaped.
func stringEnd(p []byte, from int) int {
	// The wide search looks back two bytes, which must not reach an escaped backslash before p[from].
	wide := 2
	if from > 0 && p[from-1] == '\\' {
		wide = from + 2
	}
	for i := from; i < len(p); i++ {
		for ; i >= wide && i+32 <= len(p); i += 32 {
			b := p[i-2 : i+32]
			m0, m1, m2, m3 := equal(word(b, 2), '"'), equal(word(b, 10), '"'), equal(word(b, 18), '"'), equal(word(b, 26), '"')
			if (m0|m1|m2|m3)&highs == 0 {
				continue
			}
			// Code is full of escaped quotes, so they are passed without a branch each.
			m0, m1 = m0&unescaped(word(b, 1), word(b, 0)), m1&unescaped(word(b, 9), word(b, 8))
			m2, m3 = m2&unescaped(word(b, 17), word(b, 16)), m3&unescaped(word(b, 25), word(b, 24))
			if m0|m1|m2|m3 != 0 {
				// A word counts only if those before it have no mark, and so give 8.
				n0, n1, n2 := first(m0), first(m1), first(m2)
				i += n0 + n0>>3*(n1+n1>>3*(n2+n2>>3*first(m3)))
				if p[i] == '"' && p[i-1] != '\\' {
					return i
				}
				break
			}
		}
		for i+8 <= len(p) && i >= wide && p[i] != '"' {
			i += first(equal(word(p, i), '"') & highs)
		}
		if i < len(p) && p[i] == '"' && !escapes(p, from, i) {
			return i
		}
	}
	return len(p)
}

// escapes reports whether p[from:end] ends in an odd number of backslashes.
func escapes(p []byte, from, end int) bool {
	i := end
	for i > from && p[i-1] == '\\' {
		i--
	}
	return (end-i)&1 == 1
}

// lineEnd returns the index of the first CR or LF from p[i], or len(p).
func lineEnd(p []byte, i int) int {
	for ; i < len(p); i++ {
		for ; i+32 < len(p); i += 32 {
			b := p[i : i+32]
			if (below(word(b, 0), '\r'+1)|below(word(b, 8), '\r'+1)|below(word(b, 16), '\r'+1)|below(word(b, 24), '\r'+1))&highs != 0 {
				break
			}
		}
		for n := 8; n == 8 && i+8 < len(p); i += n {
			n = first(below(word(p, i), '\r'+1) & highs)
		}
		if p[i] == '\n' || p[i] == '\r' {
			break
		}
	}
	return i
}

// numbersEnd passes over digits, signs, commas and white space: the bulk of an
// embedding. It stops at or before the first quote, bracket or letter from p[i].
func numbersEnd(p []byte, i int) int {
	for ; i+32 <= len(p); i += 32 {
		b := p[i : i+32]
		w0, w1, w2, w3 := word(b, 0), word(b, 8), word(b, 16), word(b, 24)
		// Brackets and letters have bit 6 set.
		if ((w0|w1|w2|w3)<<1|equal(w0, '"')|equal(w1, '"')|equal(w2, '"')|equal(w3, '"'))&highs != 0 {
			break
		}
	}
	for n := 8; n == 8 && i+8 <= len(p); i += n {
		w := word(p, i)
		n = first((w<<1 | equal(w, '"')) & highs)
	}
	return i
}
