package policy

import "time"

// waitRounding lets refusals that differ only in their waits' milliseconds share a cached verdict. The built-in
// policy is shown 1,999 ms for any wait between 1 s and 2 s, and its verdict then gets the real wait back.
// That changes no verdict, as that policy only picks one of the waits, and compares them with whole seconds.
type waitRounding struct {
	on bool
	// seen has the waits that were rounded, in milliseconds. ambiguous means that two of them looked the same.
	seen      [8]int64
	count     int
	ambiguous bool
}

func roundWait(ms int64) int64 { return ms/1000*1000 + 999 }

// round takes a wait as the input has it.
func (r *waitRounding) round(wait observation) observation {
	ms := wait.number
	if !r.on || ms%1000 == 0 {
		return wait
	}
	wait.number = roundWait(ms)
	for _, earlier := range r.seen[:r.count] {
		if roundWait(earlier) == wait.number {
			r.ambiguous = r.ambiguous || earlier != ms
			return wait
		}
	}
	if r.count == len(r.seen) {
		r.ambiguous = true
		return wait
	}
	r.seen[r.count] = ms
	r.count++
	return wait
}

// undo returns the wait that a verdict's stands for, if that is clear.
func (r *waitRounding) undo(wait time.Duration) (exact time.Duration, isClear bool) {
	for _, ms := range r.seen[:r.count] {
		if roundWait(ms) == wait.Milliseconds() {
			wait = time.Duration(ms) * time.Millisecond
		}
	}
	return wait, !r.ambiguous
}
