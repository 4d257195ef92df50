package limit

import (
	"math"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/policy"
)

// Cost is what a call takes of each unit.
type Cost [policy.NumUnits]int64

// Demand is what is known of a call before its answer.
type Demand struct {
	wire.Request
	Endpoint wire.Endpoint
	// Spends is false for calls that use no tokens, such as a list of models.
	Spends bool
	// Generates means that the call's answer is made of tokens.
	Generates bool
	// StartsJob means that paid work will go on after the answer, so that a spent budget must stop the call.
	StartsJob bool
	// OpensSocket means that the call must find some room for tokens and money, and takes none.
	OpensSocket bool
	Covered     Covered
}

// Covered is what a call need not take, because another call has.
type Covered struct{ Request, Slot bool }

// hidesPrompt reports a request that does not show all that the model will read.
func (d *Demand) hidesPrompt() bool { return d.Continues || d.ForAgent }

func (d *Demand) allSeen(seen *wire.Usage, unseen Unseen) bool {
	return unseen.Output == 0 && (seen.HasInput || !d.hidesPrompt())
}

// MaxOutput returns the most that the call may generate, or the usual figure if it sets no limit.
func (d *Demand) MaxOutput(a *policy.Accounting) int64 {
	return whole(float64(orElse(d.MaxTokens, a.DefaultMaxTokens)) * float64(max(d.Choices, 1)))
}

// Reserve returns what to hold for a call on arrival. Every unit that the call
// uses is at least 1, so that a bucket in debt stops it; the others are 0.
func Reserve(a *policy.Accounting, d *Demand) Cost {
	var c Cost
	if !d.Covered.Request {
		c[policy.UnitRequests] = 1
	}
	if !d.Covered.Slot {
		c[policy.UnitConcurrency] = 1
	}
	if d.OpensSocket {
		c[policy.UnitTokens], c[policy.UnitInputTokens], c[policy.UnitOutputTokens] = 1, 1, 1
	}
	if !d.Spends {
		return c
	}
	input, output := max(d.InputTokens, 1), int64(0)
	if d.Generates {
		output = 1
		if a.Arrival != policy.ArrivalInput {
			output = d.MaxOutput(a)
		}
		c[policy.UnitOutputTokens] = max(output, 1)
	}
	c[policy.UnitInputTokens] = input
	if a.InputHoldsOutput {
		c[policy.UnitInputTokens] += output
	}
	switch a.Arrival {
	case policy.ArrivalSum:
		c[policy.UnitTokens] = input + output
	case policy.ArrivalLarger:
		c[policy.UnitTokens] = max(input, output)
	case policy.ArrivalInput:
		c[policy.UnitTokens] = input
	}
	c[policy.UnitImages], c[policy.UnitAudioSeconds], c[policy.UnitPages] = piecesOf(d, &wire.Usage{})
	return c
}

// piecesOf returns what a usage reports, or else what the request implies.
func piecesOf(d *Demand, u *wire.Usage) (images, audioSeconds, pages int64) {
	audioSeconds, pages = d.AudioSeconds, d.Pages
	switch d.Endpoint {
	case wire.EndpointImages:
		images = max(d.Choices, 1)
	case wire.EndpointTranscriptions, wire.EndpointSpeech:
		audioSeconds = max(audioSeconds, 1)
	case wire.EndpointOCR:
		pages = max(pages, 1)
	}
	return orElse(u.Images, images), orElse(u.AudioSeconds, audioSeconds), orElse(u.Pages, pages)
}

// Tokens are a call's, in the order of TokenKinds.
type Tokens [len(TokenKinds)]int64

// TokenKinds do not overlap.
var TokenKinds = [...]string{"input", "cache_read", "cache_write", "output", "reasoning"}

// TokensOf takes the request's estimate where no input was reported.
func TokensOf(d *Demand, u *wire.Usage) Tokens {
	input := u.Input
	if !u.HasInput {
		input = d.InputTokens
	}
	return Tokens{input, u.CacheRead, u.CacheWrite, u.Output, u.Reasoning}
}

// spentUnits returns what a call that the provider worked on costs in the end. What the
// answer did not report is estimated, so a cut-off stream is never free.
func spentUnits(a *policy.Accounting, d *Demand, u *wire.Usage) Cost {
	c := Reserve(a, d)
	c[policy.UnitConcurrency] = 0
	c[policy.UnitImages], c[policy.UnitAudioSeconds], c[policy.UnitPages] = piecesOf(d, u)
	// A stored answer that is fetched again repeats its usage, and costs nothing.
	if !d.Spends {
		return Cost{policy.UnitRequests: c[policy.UnitRequests]}
	}
	input := max(d.InputTokens, 1)
	if u.HasInput {
		input = whole(float64(u.Input)*a.Input + float64(u.CacheRead)*a.CacheRead + float64(u.CacheWrite)*a.CacheWrite)
	}
	output := whole(float64(u.Output)*a.Output + float64(u.Reasoning)*a.Reasoning)
	c[policy.UnitInputTokens], c[policy.UnitOutputTokens] = input, output
	if !a.Final {
		c[policy.UnitTokens] = input + output
	}
	return c
}

func whole(amount float64) int64 { return int64(min(max(math.Ceil(amount), 0), bucket.MaxUnits)) }

func orElse(stated, fallback int64) int64 {
	if stated > 0 {
		return stated
	}
	return fallback
}
