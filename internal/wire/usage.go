package wire

// Usage is what a call used. Whatever the provider's shape, the parts are
// disjoint, and each is between 0 and 100 million: Input excludes cache reads
// and writes, and Output excludes Reasoning.
type Usage struct {
	Input, CacheRead, CacheWrite, Output, Reasoning int64
	Images, AudioSeconds, Pages                     int64
	// HasInput means that the input was reported.
	HasInput bool
	// HasOutput means that the final output was reported. Otherwise Output is
	// an estimate from what passed, or the last running figure.
	HasOutput bool
}

// Prompt returns all the tokens that the model has read.
func (u *Usage) Prompt() int64 { return u.Input + u.CacheRead + u.CacheWrite }

// The figures that answers report. Providers disagree on which contain which,
// so those that usually differ in that are kept apart.
const (
	tagPrompt      tag = iota + 1 // usually includes the cache
	tagInput                      // includes the cache only if that is given as a detail
	tagToolInput                  // on top of the prompt
	tagReadWithin                 // cache reads, as a detail of the input
	tagWriteWithin                // cache writes, likewise
	tagReadBeside                 // cache reads, on top of the input
	tagWriteBeside                // cache writes, likewise
	tagOutput
	tagReasoning // usually a part of the output
	tagThoughts  // usually on top of it
	tagTotal
	tagImages
	tagSeconds
	tagPages
	numFigures
)

// figures holds the figures that an answer has reported.
type figures struct {
	counts [numFigures]int32
	seen   uint16 // a bit for each tag
}

// set ignores a negative figure. A 0 does not replace an earlier figure either,
// since later events repeat some counts and leave others at 0.
func (f *figures) set(t tag, n int64) {
	if n >= 0 {
		f.seen |= 1 << t
	}
	if n > 0 {
		f.counts[t] = int32(min(n, maxCount))
	}
}

func (f *figures) has(t tag) bool  { return f.seen>>t&1 == 1 }
func (f *figures) get(t tag) int64 { return int64(f.counts[t]) }

func (f *figures) cacheBeside() int64 { return f.get(tagReadBeside) + f.get(tagWriteBeside) }

func (f *figures) merge(later *figures) {
	// A prompt that turns out to be wholly cached has a true 0.
	if later.has(tagInput) && later.cacheBeside() > f.cacheBeside() {
		f.counts[tagInput] = 0
	}
	for t := range numFigures {
		if later.has(t) {
			f.set(t, later.get(t))
		}
	}
}

// usage makes the figures disjoint. It tells a provider's departures from the
// figures themselves, so that it needs no list of providers. estimate is that
// of the text that was generated.
func (f *figures) usage(estimate int64) Usage {
	u := Usage{Images: f.get(tagImages), AudioSeconds: f.get(tagSeconds), Pages: f.get(tagPages)}
	output, total := f.get(tagOutput), f.get(tagTotal)
	reasoning := max(f.get(tagReasoning), f.get(tagThoughts))
	input := f.readInput(&u)
	if input == 0 && total > 0 {
		// With only a total, the estimate decides how it is split.
		if !f.has(tagOutput) {
			output = min(estimate, total)
		}
		input = max(total-output-f.get(tagThoughts), 0)
		u.Input = input
	}
	u.HasInput = input > 0

	generated := output
	switch {
	case total > 0 && total-input >= output:
		// What the total has beyond the input and the output is reasoning.
		generated = total - input
		reasoning = min(reasoning, generated)
		if f.has(tagOutput) {
			reasoning = max(reasoning, generated-output)
		}
	case f.has(tagThoughts) || reasoning > output:
		generated += reasoning
	}
	u.Output, u.Reasoning = generated-reasoning, reasoning
	// Some servers write zeros where they have not counted.
	u.HasOutput = generated > 0 || estimate == 0 && (u.HasInput || u.Pages+u.AudioSeconds+u.Images > 0)
	return u
}

// readInput sets the input's parts, and returns how much of the total they make.
func (f *figures) readInput(u *Usage) int64 {
	u.CacheRead = max(f.get(tagReadWithin), f.get(tagReadBeside))
	u.CacheWrite = max(f.get(tagWriteWithin), f.get(tagWriteBeside))
	stated, cache := f.get(tagPrompt), u.CacheRead+u.CacheWrite
	if stated == 0 {
		stated = f.get(tagInput)
	}
	stated = min(stated+f.get(tagToolInput), maxCount)
	spare := f.get(tagTotal) - stated - f.get(tagOutput)

	beside := cache > stated
	if f.cacheBeside() > 0 {
		// Gateways copy Anthropic's names into the Chat shape, with either meaning.
		beside = beside || f.get(tagPrompt) == 0 || spare == cache
	}
	if !beside {
		u.Input = stated - cache
		return stated
	}
	u.Input = stated
	if stated > 0 && spare < cache {
		return stated
	}
	return stated + cache
}
