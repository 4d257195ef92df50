package gate

import (
	"math/rand/v2"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// minSpacing keeps appointments apart where a gate knows no rate, or a very high one.
const minSpacing = 5 * time.Millisecond

// Booking asks for an appointment: a time of its own at which a refused caller is to retry.
type Booking struct {
	// Outlook is that of the gate that refused. Its Wait is the earliest useful return.
	Outlook Outlook
	// Retry marks a caller who has been refused before. Retries are booked
	// apart, so that they are not sent to the back behind first tries.
	Retry bool
	// Horizon is the longest wait that is of use to the caller.
	Horizon time.Duration
	// Early asks the caller back ahead of its turn, to be held for the rest.
	// The queue then corrects a rate that was only an estimate.
	Early bool
}

// booked says how far a wait queue's appointments reach.
type booked struct {
	free     time.Duration // the first time that nobody has been given
	lastBack time.Duration // when the last caller was told to be back
}

// Book returns a wait that no other caller of the same wait queue has been given, and is
// at least Outlook.Wait. It charges nothing, since many callers never come back.
func (q *Queue) Book(b *Booking, now time.Duration) time.Duration {
	o := &b.Outlook
	if o.Wait >= b.Horizon {
		return o.Wait
	}
	id := o.QueueID
	if b.Retry {
		id = q.space.Hash(id).Text("retries").ID()
	}
	var wait time.Duration
	var end booked
	state.Change(q.bookings, id, now, &end, func() time.Duration {
		backlog := max(0, end.free-now-o.Wait)
		wait = o.Wait + backlog
		if b.Early {
			wait -= min(backlog*4/5, o.MaxHold/2)
		}
		if wait > b.Horizon {
			// Every useful time is taken, perhaps by callers who will not return. So pick one at random.
			wait = b.Horizon - rand.N((b.Horizon-o.Wait)/2+1)
			return 0
		}
		end = booked{free: now + o.Wait + backlog + max(o.RefillTime, minSpacing), lastBack: max(end.lastBack, now+wait)}
		return end.lastBack // once all callers are back, booking starts afresh
	})
	return wait
}
