package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/eval"
)

// longestDuration bounds every duration in an answer, far below where a Duration overflows.
const longestDuration = 10 * 365 * day

// answerError is a stage's answer of the wrong type or range.
type answerError struct{ member, reason string }

func (e *answerError) Error() string { return e.member + ": " + e.reason }

// decoder reads one value of a stage's answer. An absent member reads as zero.
// Its errors name kinds and never values, which may have come from the input.
type decoder struct {
	value eval.Value
	name  string
	*decoding
}

// decoding is what the decoders of one answer share.
type decoding struct {
	engine   *Engine
	readBody bool
	bytes    int
	first    *answerError
}

func newDecoder(e *Engine, answer eval.Value, readBody bool) decoder {
	const largestDecision = 320
	return decoder{answer, "the answer", &decoding{engine: e, readBody: readBody, bytes: largestDecision}}
}

func (d decoder) fail(format string, args ...any) {
	if d.first == nil {
		d.first = &answerError{d.name, fmt.Sprintf(format, args...)}
	}
}

func (d decoder) err() error {
	if d.first == nil {
		return nil
	}
	return d.first
}

func (d decoder) expect(ok bool, what string) {
	if !ok && d.value.Defined() {
		d.fail("expected %s, found a value of type %s", what, d.value.Kind())
	}
}

func (d decoder) required() decoder {
	if !d.value.Defined() {
		d.fail("is undefined")
	}
	return d
}

func (d decoder) get(name string) decoder {
	d.expect(d.value.Kind() == eval.KindObject, "an object")
	return decoder{d.value.Get(name), name, d.decoding}
}

func (d decoder) items() []decoder {
	const itemSize = 16
	d.expect(d.value.Kind() == eval.KindArray || d.value.Kind() == eval.KindSet, "an array or a set")
	items := make([]decoder, len(d.value.Items()))
	for i, item := range d.value.Items() {
		items[i] = decoder{item, d.name, d.decoding}
	}
	d.bytes += itemSize * len(items)
	return items
}

// each reads a list of texts.
func (d decoder) each(read func(decoder) string) (texts []string) {
	for _, item := range d.items() {
		texts = append(texts, read(item))
	}
	return texts
}

func (d decoder) text() string {
	text, ok := d.value.Text()
	d.expect(ok, "a string")
	d.bytes += len(text)
	return strings.Clone(text)
}

// label reads text that goes into headers and metrics.
func (d decoder) label() string {
	text := d.text()
	if text != "" && !document.IsSafeName(text) {
		d.fail(`expected at most %d ASCII letters, digits, "-", "_" or "."`, document.MaxNameLength)
	}
	return text
}

func (d decoder) choice(names ...string) int {
	i := slices.Index(names, d.text())
	if i < 0 && d.value.Defined() {
		d.fail("expected one of %s", strings.Join(names, ", "))
	}
	return max(i, 0)
}

func (d decoder) boolean() bool {
	b, ok := d.value.Bool()
	d.expect(ok, "true or false")
	return b
}

func (d decoder) number(least, most float64) float64 {
	v, ok := d.value.Float()
	d.expect(ok, "a number")
	if ok && (v < least || v > most) {
		d.fail("expected a number from %.0f to %.0f", least, most)
		return 0
	}
	return v
}

func (d decoder) integer(least, most float64) int64 {
	v := d.number(least, most)
	if v != math.Trunc(v) {
		d.fail("expected a whole number")
	}
	return int64(v)
}

// figure reads a number that may come from a header. One too large is capped,
// as a caller must not be able to make the policy fail.
func (d decoder) figure(most float64) float64 {
	v, ok := d.value.Float()
	d.expect(ok, "a number")
	if v < 0 {
		d.fail("expected a number that is not negative")
	}
	return math.Ceil(min(v, most))
}

func (d decoder) milliseconds() time.Duration {
	return time.Duration(d.figure(float64(longestDuration/time.Millisecond))) * time.Millisecond
}
