package wire

// A tokenEstimator estimates how many tokens a text makes, from samples of it. The start
// is weighed whole. After that the gaps between samples grow with the text, and
// each gap is taken to be as dense as the sample before it.
//
// The samples depend only on offsets in the text, so the estimate is the same
// however the text was cut into pieces. The zero value is ready.
type tokenEstimator struct {
	bytes int64 // of text so far
	next  int64 // the offset of the sample that is being gathered, or else of the next one
	gap   int64 // the length of the gap before that sample
	// weight is that of all before the gap, and of whole tokens that were added.
	weight  int64
	density int64 // the weight of the sample before the gap
	window  [leadLength + sampleLength]byte
}

const (
	// unit is the weight of one token.
	unit = 64

	sampleLength = 64
	// leadLength bytes before a sample are read but not weighed, to find out
	// whether it starts inside a word or an escape.
	leadLength = 16
	wholeStart = 512 // bytes of text before the first gap
	maxGap     = 3072
)

func (t *tokenEstimator) addTokens(n int64) { t.weight += n * unit }

// separator goes before each string, so that it does not join the word before.
var separator = []byte{0}

// add counts text, which may hold JSON's escapes.
func (t *tokenEstimator) add(text []byte) {
	t.bytes += int64(len(text))
	if t.bytes > t.next-leadLength {
		t.sample(text)
	}
}

// skip counts n bytes if they all fall in a gap, and reports whether they did.
func (t *tokenEstimator) skip(n int) bool {
	if t.bytes+int64(n) > t.next-leadLength {
		return false
	}
	t.bytes += int64(n)
	return true
}

// sample gathers and weighs the parts of text, which ends at t.bytes, that are not in a gap.
func (t *tokenEstimator) sample(text []byte) {
	for start := t.bytes - int64(len(text)); t.bytes > t.next-leadLength; {
		window, end := t.window[:], t.next+sampleLength
		switch ahead := t.next - leadLength - start; {
		case ahead < 0:
			copy(window[-ahead:], text)
		case t.bytes < end:
			copy(window, text[ahead:])
		default:
			window = text[ahead : end-start]
		}
		if t.bytes < end {
			return
		}
		weight := weigh(window)
		t.weight += t.density*t.gap/sampleLength + weight
		t.density, t.gap = weight, gapAfter(end)
		t.next = end + t.gap
		if t.gap == 0 {
			*(*[leadLength]byte)(t.window[:]) = [leadLength]byte(window[sampleLength:])
		}
	}
}

// gapAfter returns the length of the gap that starts at offset. It is uneven,
// so that a text that repeats is not always sampled at the same place.
func gapAfter(offset int64) int64 {
	if offset < wholeStart {
		return 0
	}
	mean := min(offset/16, maxGap)
	return leadLength + mean/2 + int64(slot(uint64(offset), 0))*mean>>16
}

// tokens returns the estimate, which is at least 1 if there was any text.
func (t *tokenEstimator) tokens() int64 {
	weight := t.weight + t.density*(t.gap-max(t.next-t.bytes, 0))/sampleLength
	if t.bytes > t.next {
		weight += weigh(t.window[:leadLength+t.bytes-t.next])
	}
	return max((weight+unit/2)/unit, min(t.bytes, 1))
}

// mark returns a number that grows whenever anything is counted.
func (t *tokenEstimator) mark() int64 { return t.bytes + t.weight }
