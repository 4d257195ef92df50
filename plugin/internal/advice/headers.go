package advice

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// Who refused: the provider, or the filter.
const (
	SourceUpstream = "upstream"
	SourceLocal    = "local"
)

// ClassDenied stands in for the class of a call that the policy forbids. It is no limit, so no header names it.
const ClassDenied policy.Class = "denied"

// Editor changes a response's headers.
type Editor interface {
	Set(name, value string)
	Remove(name string)
}

// Draft is the headers of a reply that the filter makes.
type Draft wire.Headers

// Redraft starts the reply that replaces a provider's response. It keeps the provider's
// headers, but for those that describe the framing. content, if any, describes a new body.
func Redraft(provider, content wire.Headers) Draft {
	d := slices.Clone(Draft(provider))
	for _, name := range [...]string{":status", "content-length", "transfer-encoding"} {
		d.Remove(name)
	}
	if content != nil {
		d.Remove("content-encoding")
	}
	for _, h := range content {
		d.Set(h[0], h[1])
	}
	return d
}

// Set implements Editor.
func (d *Draft) Set(name, value string) {
	d.Remove(name)
	*d = append(*d, [2]string{name, value})
}

// Remove implements Editor.
func (d *Draft) Remove(name string) {
	*d = slices.DeleteFunc(*d, func(h [2]string) bool { return h[0] == name })
}

// Annotate writes a verdict and its advice.
func (c *Caller) Annotate(e Editor, v *policy.Verdict, a *Advice, source string) {
	if v.Class != policy.ClassNone {
		if v.Class != ClassDenied {
			e.Set("x-llmlimit-class", string(v.Class))
		}
		e.Set("x-llmlimit-source", source)
		e.Set("x-llmlimit-reason", v.Reason)
	}
	if a.Whole > 0 {
		e.Set("x-llmlimit-wait-ms", milliseconds(a.Whole))
	}
	if a.inProxy {
		e.Set(FailoverHeader, "true")
	}
	switch {
	case c.GRPC:
		c.annotateGRPC(e, v, a)
	case a.AsSent:
		if a.Retry && c.Hints && !c.Client.Known() {
			e.Set("x-should-retry", "true")
		}
	case !c.Hints && !a.Elsewhere:
		if source == SourceLocal && a.Whole > 0 {
			e.Set("retry-after", seconds(a.Whole))
		}
	case a.Retry:
		// Some clients retry only if retry-after is there, and others read only milliseconds.
		e.Set("x-should-retry", "true")
		e.Set("retry-after-ms", milliseconds(a.Tell))
		e.Set("retry-after", seconds(max(a.Tell, a.leastRetryAfter)))
		if a.Elsewhere && a.Tell <= time.Millisecond {
			e.Set("retry-after", "0")
		}
		e.Remove("x-ms-retry-after-ms")
		if c.Client.Envelope == wire.EnvelopeAWS || c.Endpoint.Envelope() == wire.EnvelopeAWS {
			e.Set("x-amz-retry-after", milliseconds(a.Tell))
		}
	default:
		e.Set("x-should-retry", "false")
		if a.Whole > 0 && !c.Client.Known() {
			return // it may need the wait, to know when to come back
		}
		// A wait header alone makes some clients retry.
		for _, name := range [...]string{"retry-after", "retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"} {
			e.Remove(name)
		}
	}
}

// AddWait ends the message of a refusal of the filter's with the wait, since an SDK's error shows only the message.
func (c *Caller) AddWait(message string, a *Advice) string {
	switch {
	case a.Retry:
		if word := c.Client.StopWord; word != "" && strings.Contains(strings.ToLower(message), word) {
			message = "Reached the limit that x-llmlimit-reason names."
		}
		return message + " Please try again in " + a.Tell.String() + "."
	case a.Whole > 0: // clients that read the message would retry on "try again in"
		return message + " The wait is " + roundUp(a.Whole, time.Second).String() + "."
	}
	return message
}

// Envelope returns the error format that the caller parses.
func (c *Caller) Envelope() wire.Envelope {
	if c.GRPC {
		return wire.EnvelopeGRPC
	}
	if c.Client.Envelope != "" {
		return c.Client.Envelope
	}
	return c.Endpoint.Envelope()
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func seconds(d time.Duration) string {
	return strconv.FormatInt(int64(roundUp(d, time.Second)/time.Second), 10)
}
