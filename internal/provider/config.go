// Package provider simulates an LLM provider: its accounting, limit headers,
// refusals and answers. The core takes time as an argument, so that it runs on
// a virtual clock as well as behind its http.Handler.
//
// It is the yardstick for the filter, so it must not import plugin, policy or rego.
package provider

import "time"

// Dialect names the provider whose accounting, headers and refusals are imitated.
// The shape of a successful answer follows the request's path instead.
type Dialect string

// The dialects.
const (
	OpenAI    Dialect = "openai"
	Azure     Dialect = "azure"
	Anthropic Dialect = "anthropic"
	Gemini    Dialect = "gemini"
	Bedrock   Dialect = "bedrock"
	Groq      Dialect = "groq"
	Mistral   Dialect = "mistral"
)

// Class is the true cause of a refusal, which the response may not reveal.
type Class string

// The classes. A call to the model "simulate-CLASS" is always refused with that class.
const (
	Throttle     Class = "throttle"
	Acceleration Class = "acceleration"
	Quota        Class = "quota"
	Overload     Class = "overload"
	Oversize     Class = "oversize"
)

// Model returns the model name that always draws this refusal.
func (c Class) Model() string { return "simulate-" + string(c) }

// Config describes a provider. The zero value has no limits and answers at once.
type Config struct {
	// Dialect, if empty, is guessed from each request's path. Mistral is never guessed.
	Dialect Dialect
	Limits  Limits
	Window  Window
	// Soft limits show in the headers, and refuse nothing.
	Soft bool
	// ChargeRefusals counts a throttled attempt against the limits on requests.
	ChargeRefusals bool
	// Faults refuse calls whatever the limits.
	Faults []Fault
	// Headers says what the limit headers show, and Stale how old their figures are.
	Headers Headers
	Stale   time.Duration
	// HideWait leaves the wait out of a refusal's headers and message.
	HideWait bool
	// RefusalDelay is how long a refusal takes.
	RefusalDelay time.Duration
	// Spent is the share of each per-minute bucket that is already used when
	// its account first calls: 0 is full and 1 is empty.
	Spent float64
	// Accounts maps API keys to the account whose limits they share. The entry
	// "*" covers all other keys; without it each has an account of its own.
	Accounts map[string]string
	// Unseen is the share of every limit that a second consumer uses steadily,
	// bypassing the proxy.
	Unseen float64
	// Ramp, if set, refuses traffic that grows too quickly.
	Ramp Ramp
	// Shape is the answer given where a Request names none.
	Shape Shape
	// Burndown is what one output token costs on Bedrock. The default is 1.
	Burndown float64
	// HideLimits makes Azure report -1 for every limit and remainder.
	HideLimits bool
	// RefuseInStream sends the refusal of a streamed call as an event inside a 200.
	RefuseInStream bool
	// Gzip compresses answers and refusals for clients that accept it.
	Gzip bool
	// NoRecords leaves Records empty, to save memory. Each Response still has its own.
	NoRecords bool
}

// Window is how used capacity comes back.
type Window int

// The windows.
const (
	Refilling     Window = iota // continuously
	FixedWindow                 // all at once, on the clock
	SlidingWindow               // each call's, one window after it
)

// Headers is what a provider's limit headers show.
type Headers int

// The kinds of headers.
const (
	TrueHeaders Headers = iota
	NoHeaders
	// BurstHeaders give the figures of Limits.Burst under the names of the minute's.
	BurstHeaders
)

// Fault refuses a share of the attempts at random, as one bad backend among several would.
type Fault struct {
	Class Class
	Share float64
	// Wait is the wait that a throttle states, or 0.
	Wait time.Duration
	// When, if not empty, confines the fault to requests whose body contains it.
	When string
	// Spent makes a throttle's headers say that no requests remain.
	Spent bool
}

// Limits apply to each account and model. Zero means no limit.
type Limits struct {
	RPM, RPD int64
	// Concurrency is the most answers that are generated at once.
	Concurrency int64
	// TPM counts as the dialect does. Anthropic has ITPM and OTPM instead.
	TPM, ITPM, OTPM int64
	// Burst, if set, is the span over which RPM is enforced: 120 RPM over one
	// second admits 2 at once. Azure's default is 10 seconds.
	Burst time.Duration
}

// Ramp is an acceleration limit: an account starts at RPM, in bursts of up to
// five seconds' worth, and the figure doubles with each Doubling of steady use.
type Ramp struct {
	RPM      int64
	Doubling time.Duration
}

// Shape describes a successful answer.
type Shape struct {
	// OutputTokens defaults to 16, and is capped by the request's max_tokens.
	OutputTokens int64
	// ExtraPrompt is added to the tokens counted in the body, so that a simulation can send a short one.
	ExtraPrompt int64
	// Cached is the share of the prompt that is read from the cache.
	Cached float64
	// Latency is the time to the first token, and Generation from there to the last.
	Latency, Generation time.Duration
	// Events is how many events carry a streamed answer's text. The default is 4.
	Events int
}

// Demo returns a provider that throttles the fourth quick call.
func Demo() Config {
	return Config{
		Limits: Limits{RPM: 3, TPM: 30000, ITPM: 30000, OTPM: 8000},
		Shape:  Shape{Latency: 100 * time.Millisecond, Generation: 400 * time.Millisecond},
	}
}
