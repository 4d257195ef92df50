package wire

// The weight of a text comes from a small machine that follows how o200k_base
// splits words, numbers, punctuation and white space, and charges each byte
// what such a byte costs on average. It reads a JSON escape as the character
// that it stands for. e2e/estimate checks it against the real tokenizer.

type textState uint8

const (
	stateSpace   textState = iota // after one space, which joins the next word
	stateIndent                   // after several
	stateTab                      // after one tab
	stateLine                     // after a line break
	stateMark                     // after one punctuation mark
	stateMarks                    // after several
	stateRule                     // after four or more, as in a ruled line
	stateUpper                    // after one capital
	stateUppers                   // after several
	stateInitial                  // after one capital that follows a space
	stateShout                    // after several: a word in capitals is cheaper than a constant's name
	stateScript                   // after a character that is not ASCII
	stateDigit1                   // numbers are split into threes
	stateDigit2
	stateDigit3
	stateEscape       // after a backslash
	stateEscapeMark   // after a backslash that follows punctuation
	stateEscapeLine   // that follows a line break
	stateEscapeTab    // that follows one tab
	stateEscapeIndent // that follows an indent
	stateHex1         // before each of the digits of \uXXXX
	stateHex2Low      // the first was 0
	stateHex2High     // the first was d
	stateHex2
	stateHex3
	stateHex4
	stateLetter1  // after a word's first letter; the states that follow count on
	stateLongWord = numTextStates - 1
	numTextStates = 32
)

// blockCosts is what a character costs, in tokens, by the first hexadecimal digit
// of its code. Those that are left out are for weighCJK.
var blockCosts = [16]float64{
	0x0: 0.42, // the scripts of India, and Thai
	0x1: 0.35, // Vietnamese, Georgian and others
	0x2: 0.90, // punctuation and symbols
	0xe: 2.00, // private use
}

const emojiCost = 1.5

// pageCosts is the same for U+0000 to U+07FF, by the second digit.
var pageCosts = [8]float64{
	0.80, 0.90, 0.90, // Latin with accents
	0.42,       // Greek
	0.28,       // Cyrillic
	0.44,       // Hebrew
	0.38, 0.50, // Arabic and its neighbours
}

// step returns the state after byte c, and what c costs in tokens.
func step(s textState, c byte) (textState, float64) {
	switch {
	case s >= stateEscape && s <= stateHex4:
		return stepEscape(s, c)
	case c == '\\' && s >= stateMark && s <= stateRule:
		return stateEscapeMark, 0
	case c == '\\' && s == stateLine:
		return stateEscapeLine, 0
	case c == '\\' && s == stateTab:
		return stateEscapeTab, 0
	case c == '\\' && s == stateIndent:
		return stateEscapeIndent, 0
	case c == '\\':
		return stateEscape, 0
	case c >= 0xf0:
		return stateScript, emojiCost
	case c >= 0xe0:
		return stateScript, blockCosts[c&0xf]
	case c >= 0xc0:
		return stateScript, pageCosts[c>>2&7]
	case c >= 0x80:
		return stateScript, 0
	case isLetter(c):
		return stepLetter(s, c)
	case isDigit(c):
		return stepDigit(s)
	case c == 0: // a separator, or the lead before any text
		return stateLine, 0
	case c <= ' ':
		return stepBlank(s, c)
	}
	return stepMark(s)
}

func stepEscape(s textState, c byte) (textState, float64) {
	digit := hexDigit(c)
	switch {
	case s == stateHex1 && digit == 0:
		return stateHex2Low, 0
	case s == stateHex1 && digit == 0xd:
		return stateHex2High, 0
	case s == stateHex1:
		return stateHex2, blockCosts[digit]
	case s == stateHex2High && digit >= 8:
		return stateHex3, emojiCost / 2
	case s == stateHex2High:
		return stateHex3, 0
	case s == stateHex2Low && digit < 8:
		return stateHex3, pageCosts[digit]
	case s == stateHex2Low:
		return stateHex3, blockCosts[0]
	case s == stateHex2, s == stateHex3:
		return s + 1, 0
	case s == stateHex4:
		return stateScript, 0
	case c == 'u':
		return stateHex1, 0
	}
	before := [...]textState{stateLetter1, stateMark, stateLine, stateTab, stateIndent}[s-stateEscape]
	switch c {
	case 'n', 'r':
		return stepBlank(before, '\n')
	case 't':
		return stepBlank(before, '\t')
	}
	return stepMark(before)
}

func stepLetter(s textState, c byte) (textState, float64) {
	upper := c < 'a'
	next := stateLetter1
	if upper {
		next = stateUpper
	}
	switch {
	case upper && (s == stateSpace || s == stateLine):
		return stateInitial, 1
	case upper && (s == stateInitial || s == stateShout):
		return stateShout, 0.08
	case upper && (s == stateUpper || s == stateUppers):
		return stateUppers, 0.17
	case upper && s >= stateLetter1:
		return next, 1.10
	case s == stateUpper || s == stateInitial:
		return stateLetter1 + 1, 0.06
	case s == stateUppers || s == stateShout:
		return stateLetter1 + 1, 0.80
	case s >= stateLongWord:
		return stateLongWord, 0.06
	case s >= stateLetter1:
		return s + 1, 0.02
	case s == stateMark:
		return next, 0.40 // one mark often joins the word after it
	case s == stateScript:
		return next, 0.60
	}
	return next, 1
}

func stepDigit(s textState) (textState, float64) {
	switch s {
	case stateDigit1, stateDigit2:
		return s + 1, 0
	case stateSpace, stateIndent:
		return stateDigit1, 2 // a space does not join a number
	}
	return stateDigit1, 1
}

func stepBlank(s textState, c byte) (textState, float64) {
	newline := c == '\n' || c == '\r'
	switch {
	case newline && s >= stateIndent && s <= stateRule:
		return stateLine, 0.05
	case newline:
		return stateLine, 1
	case s == stateIndent:
		return stateIndent, 0.02
	case s == stateSpace:
		return stateIndent, 0.90
	case s == stateTab:
		return stateIndent, 0.70
	case c == '\t':
		return stateTab, 0.35
	}
	return stateSpace, 0
}

func stepMark(s textState) (textState, float64) {
	switch s {
	case stateMark:
		return stateMarks, 0.15
	case stateMarks:
		return stateRule, 0.30
	case stateRule:
		return stateRule, 0.15
	}
	return stateMark, 1
}

// An entry of steps has the next state in its high byte, which is therefore also
// the offset of the next row, and the weight in its low one.
var steps = func() (table [numTextStates << 8]uint16) {
	for i := range table {
		next, cost := step(textState(i>>8), byte(i))
		table[i] = uint16(next)<<8 | uint16(cost*unit+0.5)
	}
	return table
}()

// weigh returns the weight of the sample in window, which starts with a lead.
func weigh(window []byte) int64 {
	const row = (numTextStates - 1) << 8
	var e, sum, lead, wide uint64
	i := 0
	for ; i+8 <= len(window); i += 8 {
		w := word(window, i)
		e0 := uint64(steps[e&row|w&0xff])
		e1 := uint64(steps[e0&row|w>>8&0xff])
		e2 := uint64(steps[e1&row|w>>16&0xff])
		e3 := uint64(steps[e2&row|w>>24&0xff])
		e4 := uint64(steps[e3&row|w>>32&0xff])
		e5 := uint64(steps[e4&row|w>>40&0xff])
		e6 := uint64(steps[e5&row|w>>48&0xff])
		e = uint64(steps[e6&row|w>>56])
		sum += e0&0xff + e1&0xff + e2&0xff + e3&0xff + e4&0xff + e5&0xff + e6&0xff + e&0xff
		wide |= w | equal(w, '\\')&equal(w>>8, 'u')
		if i < leadLength {
			lead = sum
		}
	}
	for _, c := range window[i:] {
		e = uint64(steps[e&row|uint64(c)])
		sum += e & 0xff
		wide = highs
	}
	// This misses an escape that straddles two words, and so one lone character in eight.
	if wide&highs != 0 {
		return int64(sum-lead) + weighCJK(window)
	}
	return int64(sum - lead)
}
