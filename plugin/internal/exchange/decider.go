package exchange

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// Decider says whether a request may go on.
type Decider interface {
	// Decide is asked when the headers, part of the body or all of it are known. It is always asked in the
	// last case, and may be asked again while the request waits. After Wait it must call Request.Release
	// or Request.Refuse, and before it returns Refuse it must have called the latter.
	Decide(p Progress, now time.Duration) Verdict
	// MayWait reports whether a request with that model, or with any if that is "", could be told to wait.
	// Only then is it worth some delay to keep the request from the upstream.
	MayWait(model string, now time.Duration) bool
	// MayEdit reports whether a request in Collect mode, whose body has named that model, is still worth collecting.
	MayEdit(model string) bool
}

// Verdict is a Decider's answer.
type Verdict uint8

// The verdicts.
const (
	Pass Verdict = iota
	Wait
	Refuse
)

// Known is how much of a request has been read.
type Known uint8

// The parts.
const (
	HeadersOnly Known = iota
	// PartOfBody is the last chance to wait for a body that cannot be held whole.
	PartOfBody
	WholeBody
)

// Progress describes a request to its Decider.
type Progress struct {
	Known Known
	// Body is what has been read of it, and Length the content-length, or -1.
	Body   wire.Request
	Length int64
	// CanWait is false if holding the request now would not be safe.
	CanWait bool
	// HeadersSent means that the upstream has the headers, so that a wait occupies one of its connections.
	HeadersSent bool
}

// Mode is how a request is treated on its way to the Decider.
type Mode uint8

// The modes.
const (
	// Gather holds the request until it has been decided.
	Gather Mode = iota
	// Collect also keeps the whole body, so that the Decider can edit it and the headers. Where that
	// cannot be done, the Decider is asked with what is known before the headers leave.
	Collect
	// GatherBody is for what may be no LLM call. It lets the headers go, and holds the body only briefly.
	GatherBody
	// Watch holds nothing, and decides at the last bytes.
	Watch
	// IgnoreBody decides at the headers, as if there were no body.
	IgnoreBody
)
