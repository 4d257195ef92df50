package gate

import (
	"math/rand/v2"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// minSpacing keeps appointments apart where a gate knows no rate, or a very high one.
const minSpacing = 5 * time.Millisecond

// Booking asks for a refused caller's own retry time.
type Booking struct {
	// Outlook is that of the gate that bound; Wait is the earliest useful return.
	Outlook Outlook
	// Retry marks a caller who has been refused before. Retries have a book of
	// their own, so they are not sent to the back behind newcomers.
	Retry bool
	// Horizon is the longest wait that is of use to the caller.
	Horizon time.Duration
	// Early invites the caller back ahead of its turn, to be held for the rest.
	// The queue then corrects a rate that was only an estimate.
	Early bool
}

// book is the end of a line's appointments.
type book struct {
	free     time.Duration // the first time that nobody has been given
	lastBack time.Duration // when the last caller was told to be back
}

// Book returns a wait that no other caller of the line has been given, and is at
// least Outlook.Wait. It debits nothing, since many callers never come back.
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
	var end book
	state.Change(q.books, id, now, &end, func() time.Duration {
		backlog := max(0, end.free-now-o.Wait)
		wait = o.Wait + backlog
		if b.Early {
			wait -= min(backlog*4/5, o.MaxHold/2)
		}
		if wait > b.Horizon {
			// The book is full, perhaps of callers who will not return: take a chance in it.
			wait = b.Horizon - rand.N((b.Horizon-o.Wait)/2+1)
			return 0
		}
		end = book{free: now + o.Wait + backlog + max(o.RefillTime, minSpacing), lastBack: max(end.lastBack, now+wait)}
		return end.lastBack // once all are back, the book starts afresh
	})
	return wait
}
