package wire

import "github.com/llmlimit/llmlimit/internal/wire/vocabulary"

// What a Chinese, Japanese or Korean character weighs, by how it joins the one before.
const (
	weightAlone     = unit
	weightRare      = unit * 2 // too rare to be a token, so it is split into bytes
	weightSecond    = 0
	weightLater     = unit / 5 // the pair is in some token, but perhaps not this one
	weightLoneSpace = unit / 5
)

// weighCJK returns the weight of the Chinese, Japanese and Korean characters
// that end in window, after its lead.
func weighCJK(window []byte) (sum int64) {
	table := vocabulary.O200k()
	before, joined := rune(0), false
	for i := 0; i < len(window); {
		c, length := wideChar(window[i:])
		i += length
		if !vocabulary.Covers(c) {
			before, joined = c, false
			continue
		}
		var weight int64
		switch {
		case joined && table.Has(vocabulary.Continues, before, c):
			weight = weightLater
		case !joined && table.Has(vocabulary.Starts, before, c):
			weight, joined = weightSecond, true
			if before == ' ' {
				weight = weightAlone
			}
		default:
			weight, joined = weightRare, false
			if table.Has(vocabulary.Whole, 0, c) {
				weight = weightAlone
			}
			if before == ' ' {
				weight += weightLoneSpace
			}
		}
		before = c
		if i > leadLength {
			sum += weight
		}
	}
	return sum
}

// wideChar decodes a three-byte character or a \u escape, and otherwise returns p's first byte.
func wideChar(p []byte) (c rune, length int) {
	switch {
	case p[0]>>4 == 0xe && len(p) >= 3:
		return rune(p[0]&0xf)<<12 | rune(p[1]&0x3f)<<6 | rune(p[2]&0x3f), 3
	case p[0] == '\\' && len(p) >= 6 && p[1] == 'u':
		return rune(hexDigit(p[2]))<<12 | rune(hexDigit(p[3]))<<8 | rune(hexDigit(p[4]))<<4 | rune(hexDigit(p[5])), 6
	}
	return rune(p[0]), 1
}

func hexDigit(c byte) byte { return (c&0xf + 9*(c>>6)) & 0xf }
