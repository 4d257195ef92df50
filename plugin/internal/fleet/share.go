package fleet

import (
	"math"
	"time"
)

// share is this replica's part in a meter's recent use, by which it carries on
// while it cannot lease.
type share struct {
	// own and others are what was leased during elapsed. All three decay.
	own, others, elapsed float64
	// alone is the level if every replica has done as this one has since the last view.
	alone int64
	// usual is the replica's habit for the limit that family names, or 0 if it has none.
	usual  float64
	family uint64
}

const (
	shareMemory = 30 * time.Second
	minFraction = 0.01
)

// observe adds what was leased between two views.
func (s *share) observe(own, others int64, elapsed time.Duration) {
	kept := math.Exp(-float64(elapsed) / float64(shareMemory))
	s.own = s.own*kept + float64(own)
	s.others = s.others*kept + float64(others)
	s.elapsed = s.elapsed*kept + float64(elapsed)
}

// habits holds, by family, the share that this replica usually has of a limit's keys:
// a third behind a balancer with two others, or all as the sidecar of the keys' only user.
// It stands in for a key's own share until that is known.
type habits map[uint64]float64

const maxHabits, habitMemory = 1024, 16

func (h habits) learn(l *lease) {
	usual, known := h[l.family]
	if !l.shareIsKnown() || !known && len(h) >= maxHabits {
		return
	}
	own := max(l.own, l.meanCost)
	sample := own / (own + max(l.others, 0))
	if !known {
		usual = sample
	}
	h[l.family] = usual + (sample-usual)/habitMemory
}

// shareIsKnown reports whether enough calls have been seen that others' would be among them.
func (l *lease) shareIsKnown() bool { return l.meanCost > 0 && l.own+l.others >= chance*l.meanCost }

// fraction is the part of the meter that this replica may use while it cannot lease.
func (l *lease) fraction() float64 {
	switch {
	case l.others > 0: // worked out below
	case l.usual == 0 || l.shareIsKnown():
		return 1
	default:
		return max(l.usual, minFraction)
	}
	own := max(l.own, 0)
	fraction := own / (own + l.others)
	if !l.isBudget() && l.elapsed > 0 {
		// The less the limit was used, the more of the rest each replica may count on.
		unused := max(1-(own+l.others)/l.elapsed, 0)
		fraction = max(fraction, own/l.elapsed+unused*unused)
	}
	return max(fraction, minFraction)
}

// scaled is what the fleet is taken to use while this replica uses amount.
func (l *lease) scaled(amount int64) int64 {
	return int64(min(max(float64(amount)/l.fraction(), -float64(maxAmount)), float64(maxAmount)))
}

// aloneLevel is the level that the replica assumes while it cannot lease.
func (l *lease) aloneLevel(m moment) int64 { return max(l.alone, l.level, l.unusedLevel(m)) }

// forgetRefilled drops the part of a rate's debt that refill has paid. Reported
// in full after a long outage, the debt would stop the key for as long again.
func (l *lease) forgetRefilled(m moment) {
	if l.stock < 0 && !l.isBudget() {
		l.stock = max(l.stock, -int64(float64(l.aloneLevel(m)-m.wall)*l.fraction()))
	}
}
