package pace

import "time"

const (
	// So many calls go at once, before any is spaced.
	unspacedCalls = 3
	// Each call narrows the gap by one step, so a burst of any size is through in spacingSteps first gaps.
	firstGap, spacingSteps = 70 * time.Millisecond, 24
	// A pause this long ends a burst.
	burstPause = time.Second
)

// spacing spreads the start of a burst from an SDK that never retries, so that the first
// refusals are back before the rest has left. Each refusal is a failed call to such an SDK.
type spacing struct {
	gap, next time.Duration
	// unneeded means that the latest answer showed no want of room, so no call need be spaced.
	unneeded bool
}

func (s *spacing) send(now time.Duration) {
	if now > s.next+burstPause {
		s.gap = firstGap
	}
	s.next = max(s.next, now-(unspacedCalls-1)*s.gap) + s.gap
	s.gap -= s.gap / spacingSteps
}
