package wire

import "slices"

// Pass is the sum of one model's runs within a call.
type Pass struct {
	Model string
	Usage Usage
	// CacheWrite1h is a part of the Usage. LongestPrompt is that of the largest run.
	CacheWrite1h, LongestPrompt int64
	// Advised and FellBack mean that the provider says it ran the model as an advisor, or in place of the one asked for.
	Advised, FellBack bool
}

const maxPasses = 16

// passReader gathers the list of runs that a usage can have.
type passReader struct {
	named []Pass
	// longestUnnamed is the largest prompt of a run that names no model. cacheWrite1h is the sum for all runs.
	longestUnnamed, cacheWrite1h int64

	// These are of the run in progress.
	run     Pass
	figures [len(iterationFigures)]int64
}

func (r *passReader) enter(bracket byte) {
	if bracket == '[' {
		*r = passReader{}
	}
	r.run, r.figures = Pass{}, [len(r.figures)]int64{}
}

func (r *passReader) value(t tag, text []byte) {
	switch t {
	case tagPassModel:
		r.run.Model = nameIn(text, "")
	case tagPassType:
		r.run.Advised, r.run.FellBack = string(text) == "advisor_message", string(text) == "fallback_message"
	case tagPassCacheWrite1h:
		r.run.CacheWrite1h = max(parseCount(text), 0)
	}
}

func (r *passReader) leave() {
	input, read, written, output := r.figures[0], r.figures[1], r.figures[2], r.figures[3]
	r.cacheWrite1h += r.run.CacheWrite1h
	sum := r.sumFor(r.run.Model)
	if sum == nil {
		r.longestUnnamed = max(r.longestUnnamed, input+read+written)
		return
	}
	u := &sum.Usage
	u.Input, u.Output = min(u.Input+input, maxCount), min(u.Output+output, maxCount)
	u.CacheRead, u.CacheWrite = min(u.CacheRead+read, maxCount), min(u.CacheWrite+written, maxCount)
	sum.CacheWrite1h += r.run.CacheWrite1h
	sum.LongestPrompt = max(sum.LongestPrompt, input+read+written)
	sum.Advised, sum.FellBack = sum.Advised || r.run.Advised, sum.FellBack || r.run.FellBack
}

// sumFor returns nil for no name, and for a model too many.
func (r *passReader) sumFor(model string) *Pass {
	known := slices.IndexFunc(r.named, func(p Pass) bool { return p.Model == model })
	switch {
	case known >= 0:
		return &r.named[known]
	case model == "" || len(r.named) == maxPasses:
		return nil
	}
	r.named = append(r.named, Pass{Model: model, Usage: Usage{HasInput: true, HasOutput: true}})
	return &r.named[len(r.named)-1]
}
