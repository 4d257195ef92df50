package policy

import (
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/eval"
)

// observation is what one read of the input found. Unlike an eval.Value it is
// comparable, and making one never allocates. The zero value is an absent input.
type observation struct {
	text   string
	number int64
	form   form
}

type form uint8

const (
	formAbsent form = iota
	formBool
	formInt
	formText
	formJSON
)

func observeBool(b bool) observation {
	if b {
		return observation{form: formBool, number: 1}
	}
	return observation{form: formBool}
}

// observeFlag is true or absent.
func observeFlag(b bool) observation {
	if !b {
		return observation{}
	}
	return observeBool(true)
}

// observeCount takes a negative figure for an unknown one.
func observeCount(n int64) observation {
	if n < 0 {
		return observation{}
	}
	return observation{form: formInt, number: n}
}

// observeDuration gives milliseconds, rounded up, and takes a negative duration for an unknown one.
func observeDuration(d time.Duration) observation {
	if d <= 0 {
		return observeCount(int64(d))
	}
	return observeCount(int64((d-1)/time.Millisecond) + 1)
}

// observeWait is observeDuration for a duration where 0 too means unknown.
func observeWait(d time.Duration) observation {
	if d == 0 {
		return observation{}
	}
	return observeDuration(d)
}

// observeText takes empty text for an unknown one.
func observeText(text string) observation {
	if text == "" {
		return observation{}
	}
	return observation{form: formText, text: text}
}

func observeValue(v eval.Value) observation {
	if text, ok := v.Text(); ok {
		return observation{form: formText, text: text}
	}
	return observation{form: formJSON, text: string(eval.ToJSON(v))}
}

func (o observation) value() eval.Value {
	switch o.form {
	case formBool:
		return eval.Bool(o.number != 0)
	case formInt:
		return eval.Int(o.number)
	case formText:
		return eval.String(o.text)
	case formJSON:
		v, _ := eval.ParseJSON(o.text) // what does not parse is absent
		return v
	default:
		return eval.Value{}
	}
}

// clone lets go of the header block that the text may be a slice of.
func (o observation) clone() observation {
	o.text = strings.Clone(o.text)
	return o
}
