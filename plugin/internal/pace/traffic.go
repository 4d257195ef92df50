package pace

import "time"

const (
	// The times over which calls are counted, for the present and for the recent past.
	shortMemory, longMemory = time.Second, 5 * time.Second
	// A burst comes at burstLoad times the usual rate. Steady traffic that has just begun can pass for a small one.
	burstLoad, smallBurst, largeBurst = 2, 6, 12
	// busyRate, in calls a second, means that a call or two have been accepted in the last few seconds.
	busyRate = 0.3
)

// traffic is decaying counts of a capacity's calls, as of at.
type traffic struct {
	// present and recent count first tries, and accepted the recent tries that were not refused.
	present, recent, accepted float32
	at                        time.Duration
}

func faded(count float32, memory, elapsed time.Duration) float32 {
	return count * float32(memory) / float32(memory+max(elapsed, 0))
}

// send counts a try. Retries make no burst: those of steady traffic would pass for one as refusals begin.
func (t *traffic) send(retry bool, now time.Duration) {
	elapsed := now - t.at
	*t = traffic{faded(t.present, shortMemory, elapsed), faded(t.recent, longMemory, elapsed), faded(t.accepted, longMemory, elapsed) + 1, now}
	if !retry {
		t.present++
		t.recent++
	}
}

func (t *traffic) refuse() { t.accepted = max(t.accepted-1, 0) }

// acceptedRate is in calls a second. It is too high while refusals are still on their way.
func (t *traffic) acceptedRate(now time.Duration) float64 {
	return float64(faded(t.accepted, longMemory, now-t.at)) / longMemory.Seconds()
}

// bursting reports whether the latest call was part of a burst of so many or more.
func (t *traffic) bursting(calls float32) bool {
	return t.present >= calls && t.present/float32(shortMemory) >= burstLoad*t.recent/float32(longMemory)
}
