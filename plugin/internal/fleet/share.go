package fleet

import (
	"math"
	"time"
)

// share is this replica's part in a meter's recent use. The replica keeps to it while it cannot lease.
type share struct {
	// own and others are the amounts leased during elapsed nanoseconds. All three decay.
	own, others, elapsed float64
	// assumedLevel is the level if, since the snapshot, every replica has run up debt in proportion to this one.
	assumedLevel int64
	usual        float64 // from usualShares, or 0 if it has none
	family       uint64  // see Owner
}

// observe adds what was leased between two snapshots.
func (s *share) observe(own, others int64, elapsed time.Duration) {
	kept := math.Exp(-float64(elapsed) / float64(30*time.Second))
	s.own = s.own*kept + float64(own)
	s.others = s.others*kept + float64(others)
	s.elapsed = s.elapsed*kept + float64(elapsed)
}

// shareIsKnown reports whether enough calls have been seen that other replicas' would be among them.
func (l *lease) shareIsKnown() bool {
	return l.demand.meanCost > 0 && l.share.own+l.share.others >= fewCalls*l.demand.meanCost
}

// shareFraction is the part of the meter that this replica may use while it cannot lease.
func (l *lease) shareFraction() float64 {
	const least = 0.01
	switch s, own := &l.share, max(l.share.own, 0); {
	case s.others > 0:
		return max(l.kind().widenShare(own/(own+s.others)), least)
	case s.usual == 0 || l.shareIsKnown():
		return 1
	default:
		return max(s.usual, least)
	}
}

// fleetWide is what the whole fleet is assumed to use while this replica uses amount.
func (l *lease) fleetWide(amount int64) int64 {
	return int64(min(max(float64(amount)/l.shareFraction(), -float64(maxAmount)), float64(maxAmount)))
}

func (l *lease) assumedLevel(m moment) int64 {
	return max(l.share.assumedLevel, l.snapshot.level, l.baseLevel(m))
}

// usualShares holds, by Owner.Family, this replica's mean share of a limit's buckets: a third behind a balancer
// with two others, or all as the sidecar of their only user. It stands in until a bucket's own share is known.
type usualShares map[uint64]float64

func (u usualShares) learn(l *lease) {
	const maxFamilies, samples = 1024, 16
	usual, known := u[l.share.family]
	if !l.shareIsKnown() || !known && len(u) >= maxFamilies {
		return
	}
	own := max(l.share.own, l.demand.meanCost)
	sample := own / (own + max(l.share.others, 0))
	if !known {
		usual = sample
	}
	u[l.share.family] = usual + (sample-usual)/samples
}
