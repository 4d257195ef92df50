package limit

import (
	"math/bits"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

const (
	// margin is what a forecast adds to the mean.
	margin = 0.25
	// cacheLife is how long providers keep a prompt that is not used again.
	cacheLife = 5 * time.Minute
	// The history of calls that cost more than they showed must outlast the debt that they
	// can cause. Otherwise, once the debt was paid, they would again reserve too little.
	historyLife, costlyHistoryLife = time.Hour, 49 * time.Hour
	// minCachedPrompt is the size, in tokens, below which providers cache no prompt.
	minCachedPrompt = 1024
)

// kindOf names the calls from which a call's cost is forecast.
func kindOf(space *state.Space, call *policy.Call, d *Demand) state.ID {
	// Output limits within a factor of four are alike.
	traits := int64(bits.Len64(uint64(d.MaxTokens))+1) / 2
	for _, trait := range [...]bool{d.InputTokens >= minCachedPrompt, d.hidesPrompt(), d.Background} {
		traits *= 2
		if trait {
			traits++
		}
	}
	return space.Hash(state.ID{}).Text(call.FoldedTenant()).Text(call.Key()).Text(call.Model).Text(string(d.Endpoint)).Number(traits).ID()
}

// sample is what one call showed, and what it then used.
type sample struct {
	// These are tokens of the prompt. uncached includes cache writes.
	estimated, uncached, cached float32
	// output is for each choice, and includes reasoning.
	output float32
	// pieces are seconds of audio or pages.
	pieces float32
}

func sampleOf(d *Demand, u *wire.Usage) sample {
	s := sample{
		estimated: float32(max(d.InputTokens, 1)), uncached: float32(u.Input + u.CacheWrite), cached: float32(u.CacheRead),
		output: float32(u.Output+u.Reasoning) / float32(max(d.Choices, 1)), pieces: float32(u.AudioSeconds + u.Pages),
	}
	if !u.HasInput {
		s.uncached = s.estimated
	}
	return s
}

// saving is how much less the prompt cost than it showed. It is negative where the
// provider adds to it, as it does for a stored conversation.
func (s *sample) saving() float64 { return float64(s.estimated - s.uncached) }

const historySize = 8

// history is the latest calls of one kind. It is stored as it is.
type history struct {
	// samples has the latest first.
	samples [historySize]sample
	count   int64
	// duration is a running mean of how long the calls took.
	duration, updatedAt time.Duration
}

// add returns the time until which the history must be kept.
func (h *history) add(s sample, took, now time.Duration) time.Duration {
	copy(h.samples[1:], h.samples[:])
	h.samples[0], h.count, h.updatedAt = s, min(h.count+1, historySize), now
	h.duration += (took - h.duration) / time.Duration(h.count)
	if s.uncached > 2*s.estimated || s.pieces > 0 || s.output > longOutput {
		return now + costlyHistoryLife
	}
	return now + historyLife
}

// longOutput is well past what is reserved for a call that has no max_tokens.
const longOutput = 1024

// Forecast is what a call will probably use, and the most that it may, by the history of its kind.
type Forecast struct {
	// Kind is zero if none of the call's limits learns.
	Kind state.ID
	// The rest is set only if known, which means that the kind has a history.
	known        bool
	likely, most wire.Usage
	duration     time.Duration
	// current means that the history is full, and has only just been added to.
	current bool
}

// Forecast reads the history of the call's kind.
func (r *Reservation) Forecast(now time.Duration) Forecast {
	l, d := r.ledger, &r.tariff.demand
	kind := kindOf(l.space, r.call, d)
	state.Load(l.histories, kind, now, &l.history)
	f := l.history.forecast(d, float64(r.costs.shown[policy.UnitOutputTokens])/float64(max(d.Choices, 1)), now)
	f.Kind = kind
	return f
}

// fillIn adds to a call's usage what was not seen, and reports whether any of that came from the forecast.
func (f *Forecast) fillIn(d *Demand, seen *wire.Usage, unseen Unseen) (u wire.Usage, fromForecast bool) {
	u, output := *seen, unseen.Output
	if f.known && (unseen.Ordinary || output > 0 && d.MaxTokens == 0 && f.likely.Output > output) {
		output, fromForecast = f.likely.Output, true
	}
	if f.known && !u.HasInput && d.hidesPrompt() {
		u.Input, u.CacheRead, u.HasInput, fromForecast = f.likely.Input, f.likely.CacheRead, true, true
	}
	u.Output = max(u.Output, output-u.Reasoning)
	return u, fromForecast
}

// Learn adds a settled call to the history from which its forecast came.
func (l *Ledger) Learn(f *Forecast, d *Demand, seen *wire.Usage, unseen Unseen, took, now time.Duration) {
	u, fromForecast := *seen, false
	if !d.allSeen(seen, unseen) {
		u, fromForecast = f.fillIn(d, seen, unseen)
	}
	// A forecast that learned from itself would grow by its margin each time.
	if f.Kind == (state.ID{}) || fromForecast || unseen.Deferred && !d.allSeen(seen, unseen) || !u.HasInput && u.Output+u.AudioSeconds+u.Pages == 0 {
		return
	}
	s := sampleOf(d, &u)
	near := func(used float32, likely int64) bool { return int64(used) <= likely && likely <= 2*int64(used)+1 }
	if f.current && near(s.uncached, f.likely.Input) && near(s.output, f.likely.Output) {
		return // a busy caller's ordinary calls are left out, to save the write
	}
	state.Change(l.histories, f.Kind, now, &l.history, func() time.Duration { return l.history.add(s, took, now) })
}

// forecast applies the history to a call. shownOutput is what the call would reserve for each choice without it.
func (h *history) forecast(d *Demand, shownOutput float64, now time.Duration) Forecast {
	if h.count <= 0 {
		return Forecast{}
	}
	samples, prompt := h.samples[:min(h.count, historySize)], float64(max(d.InputTokens, 1))
	var mostSaved float64
	for i := range samples {
		mostSaved = larger(mostSaved, samples[i].saving())
	}
	var uncached, total, output, pieces series
	for i := range samples {
		s := &samples[i]
		saving, cached := s.saving(), float64(s.cached)
		if saving > 0 {
			// The saving grows with the prompt, but one that is far larger than any before is mostly new.
			scale := smaller(prompt/float64(s.estimated), 2*mostSaved/saving)
			saving, cached = saving*scale, cached*scale
		}
		total.add(prompt - saving + cached)
		if now-h.updatedAt > cacheLife {
			saving -= cached
		}
		uncached.add(prompt - saving)
		output.add(float64(s.output))
		pieces.add(float64(s.pieces))
	}
	choices := float64(max(d.Choices, 1))
	f := Forecast{known: true, duration: h.duration, current: h.count >= historySize && now-h.updatedAt < time.Second}
	f.likely = usageOf(d, uncached.likely(prompt), total.likely(prompt), output.likely(shownOutput)*choices, pieces.likely(0))
	f.most = usageOf(d, larger(prompt, uncached.most), larger(prompt, total.most), larger(shownOutput, output.most)*choices, 0)
	return f
}

// usageOf takes pieces only for a call whose request does not show them.
func usageOf(d *Demand, uncached, wholePrompt, output, pieces float64) wire.Usage {
	u := wire.Usage{Input: whole(uncached), CacheRead: whole(wholePrompt - uncached), Output: whole(output), HasInput: true, HasOutput: true}
	switch {
	case d.AudioSeconds+d.Pages > 0:
	case d.Endpoint == wire.EndpointOCR:
		u.Pages = whole(pieces)
	case d.Endpoint == wire.EndpointTranscriptions:
		u.AudioSeconds = whole(pieces)
	}
	return u
}

// series sums up one figure of the samples, which are added latest first.
type series struct{ count, sum, most, latest float64 }

func (s *series) add(value float64) {
	if s.count == 0 {
		s.latest = value
	}
	s.count, s.sum, s.most = s.count+1, s.sum+value, larger(s.most, value)
}

// likely returns the figure to reserve for a call whose request shows another. The
// margin alone never takes it past what is shown.
func (s *series) likely(shown float64) float64 {
	mean := s.sum
	if s.count > 1 { // one miss of the cache, or one long answer, says little about the next call
		mean = (s.sum - s.most) / (s.count - 1)
	}
	if excess := larger(mean, s.latest) - shown; excess > 0 { // but a conversation that has grown stays so
		return shown + excess*(1+margin)
	}
	return smaller(mean*(1+margin), shown)
}

// larger and smaller are max and min for numbers that are never NaN. In wasm those are calls.
func larger(a, b float64) float64 {
	if a > b {
		return a
	}
	return b
}

func smaller(a, b float64) float64 { return -larger(-a, -b) }
