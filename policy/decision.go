package policy

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// Decisions are shared between calls by the cache, so callers must not change them.

// Provider is the identify stage's answer for an LLM call.
type Provider struct {
	Name string
	// NeedsModel marks a guess from a path that other services use too, such as
	// /v1/messages. The call counts as an LLM call only if its path names a model,
	// or its body has the shape of that API.
	NeedsModel bool
	// Credentials lists the headers that can hold the key, in the order that the provider prefers.
	Credentials []string
	// OrganizationHeader is the response header that names the organisation whose keys share limits.
	OrganizationHeader string
	// LimitHeaders says how the provider spells its limits.
	LimitHeaders []wire.Spelling

	// unknownPath marks a POST to the provider's host that is not taken for an LLM call.
	unknownPath bool
}

// Client says how the calling SDK retries.
type Client struct {
	SDK, Version string
	// Attempt is 0 on a first try, and always where the client does not count.
	Attempt int
	// Retries is how many retries the client makes by default.
	Retries int
	// MaxWait is the longest wait that the client obeys, or 0 if it reads no hint.
	MaxWait time.Duration
	// Envelope is the error format that the SDK parses, or "" to go by the endpoint.
	Envelope wire.Envelope
	// Timeout is the limit that the client states for this try, or 0.
	Timeout time.Duration
	// StopWord, in lower case, ends the client's retries if an error's message has it.
	StopWord string
	// HidesRetries means that the client retries, and that its retries look like first tries.
	HidesRetries bool
	// ResendsTurns means that on a WebSocket it retries a refused turn, and uses HTTP if the handshake gets 426.
	ResendsTurns bool
	// RetriesUnavailable means that of gRPC's statuses it retries that one alone.
	RetriesUnavailable bool
}

const unknownSDK = "unknown"

// Known reports whether the client was recognised. If not, the other fields are guesses.
func (c *Client) Known() bool { return c.SDK != unknownSDK }

// Admission is the admit stage's answer.
type Admission struct {
	// Limits are those that match, but for the patterns that Limit.Applies checks.
	Limits []*Limit
	// Counts holds the accounting behind each value of a limit's count field.
	Counts [numCounts]Accounting
	// Priority orders held calls: higher goes first. The default is 0.
	Priority int
	// Deny, if not empty, refuses the call with this message.
	Deny string
	// Upstreams, unless it is nil, has the names of the only upstreams that a pool may choose, in lower case.
	Upstreams []string
	// ReadsBody reports that the answer depended on the body. ReadsOptions reports that it
	// depended on max_tokens, input_tokens or service_tier, which only the whole body settles.
	ReadsBody, ReadsOptions bool
}

// Count names a way to count tokens.
type Count uint8

// The values of a limit's count field.
const (
	CountUsage Count = iota
	CountTotal
	CountProvider
	numCounts
)

// Arrival is how a call's tokens are reckoned before its answer is known.
type Arrival uint8

// The ways to reckon on arrival.
const (
	ArrivalSum    Arrival = iota // the prompt plus max_tokens
	ArrivalLarger                // the larger of the two
	ArrivalInput                 // the prompt alone
)

// Accounting says what a call's tokens cost.
type Accounting struct {
	Arrival Arrival
	// ChargesMaxTokens means that the provider itself takes max_tokens on
	// arrival, so a max_tokens above a whole limit can never pass.
	ChargesMaxTokens bool
	// InputHoldsOutput means that max_tokens is also reserved against a limit on input tokens.
	InputHoldsOutput bool
	// Final means that the arrival figure is never corrected by the real usage.
	Final bool
	// DefaultMaxTokens stands in where the request has no max_tokens.
	DefaultMaxTokens int64
	// The weights of reported usage.
	Input, CacheRead, CacheWrite, Output, Reasoning float64
	// RequestBurst and TokenBurst, if not 0, are the durations over which the
	// provider enforces a per-minute limit: 120 rpm over 1s admits 2 at once.
	RequestBurst, TokenBurst time.Duration
}

// Class is what a refusal means.
type Class string

// The classes. ClassNone is any answer that is not about limits or capacity.
const (
	ClassNone         Class = "none"
	ClassThrottle     Class = "throttle"
	ClassAcceleration Class = "acceleration"
	ClassQuota        Class = "quota"
	ClassOverload     Class = "overload"
	ClassOversize     Class = "oversize"
)

// Response is a refusal, or an error that may be one, as the judge stage sees it.
type Response struct {
	Status  int
	Headers wire.Headers
	// Limits is what the provider's limit headers say.
	Limits wire.Limits
	// Failure is the error in the body, or nil if the body is unseen or unreadable.
	Failure *wire.Failure
	// Replaceable marks an error inside a 200 of which the client has seen nothing.
	Replaceable bool
	// Local is set when the filter itself refuses.
	Local *Local
}

// Local describes a refusal of the filter's own.
type Local struct {
	Class  Class
	Reason string
	Wait   time.Duration // 0 if unknown
}

// Verdict is the judge stage's answer.
type Verdict struct {
	Class Class
	// Reason says why, in a word or two from a fixed list.
	Reason string
	Retry  bool
	// Wait is the wait that the provider states, also on a quota, or 0.
	Wait time.Duration
	// WaitIsOverride means that a custom rule chose Wait, so it is sent as given.
	WaitIsOverride bool
	// Backoff is the wait, before jitter, to use when Wait is 0.
	Backoff time.Duration
	// Status, if not 0, replaces the response's status.
	Status int
	// OneRequest means that the refusal is about this request's size, and says
	// nothing of the account's other calls.
	OneRequest bool
	// CountsTokens means that the refusal names a limit on tokens rather than on requests.
	CountsTokens bool
	// PerMinute is that limit's figure, if the refusal gives one for a minute, or 0.
	PerMinute int64
}
