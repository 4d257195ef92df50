package gate

import "time"

// maxRaces bounds how often a call that loses its room to another worker looks again.
const maxRaces = 16

// advice says whether advisory gates may still make a call wait.
type advice bool

const heedAdvice, ignoreAdvice advice = true, false

// try passes a call if it can, and otherwise says whether it may wait.
func (q *Queue) try(t *Ticket, a advice, now time.Duration) Decision {
	for range maxRaces {
		d := q.decide(t, a, now)
		if w := q.waitQueueOf(&d); w != nil && d.Outcome == Refuse && t.queue == nil {
			w.noteRefused(&d.Outlook, now)
		}
		if d.Outcome != Pass || takeAll(t.Gates, now) {
			return d
		}
	}
	// Room keeps appearing and going to others, so in effect there is none.
	d := Decision{Outcome: Refuse, Gate: t.Gates[0], Outlook: t.Gates[0].Look(now)}
	d.Outlook.Wait = max(d.Outlook.RefillTime, time.Millisecond)
	return d
}

func (q *Queue) waitQueueOf(d *Decision) *waitQueue {
	if d.Gate == nil {
		return nil
	}
	return q.queues[d.Outlook.QueueID]
}

func takeAll(gates []Gate, now time.Duration) bool {
	for i, g := range gates {
		if !g.Take(now) {
			for _, taken := range gates[:i] {
				taken.Undo(now)
			}
			return false
		}
	}
	return true
}

// decide looks at every gate. The call is refused if any gate refuses it.
func (q *Queue) decide(t *Ticket, a advice, now time.Duration) (d Decision) {
	for _, g := range t.Gates {
		o := g.Look(now)
		if o.Hopeless() {
			return Decision{Outcome: Refuse, Gate: g, Outlook: o}
		}
		var overtakes bool
		if o.MaxHold > 0 {
			var ahead time.Duration
			ahead, overtakes = q.place(t, &o, now)
			o.Wait += ahead
		}
		if o.Wait <= 0 {
			continue
		}
		outcome := Hold
		if !q.mayHold(t, &o, now) {
			outcome = Refuse
		}
		if o.Advisory && (outcome == Refuse || a == ignoreAdvice) {
			continue
		}
		if d.Gate == nil || o.Wait > d.Outlook.Wait {
			d.Gate, d.Outlook, d.overtakes = g, o, overtakes
		}
		d.Outcome = max(d.Outcome, outcome)
	}
	return d
}

func (q *Queue) mayHold(t *Ticket, o *Outlook, now time.Duration) bool {
	left := t.holdUntil(o) - now
	if left <= 0 || o.Guess {
		return left > 0
	}
	w := q.queues[o.QueueID]
	return o.Wait <= left && (w == nil || t.queue != nil || w.leavesRoomForLarger(o, now))
}

// place returns the refill time needed by the calls that go before t at a gate,
// and whether t overtakes the calls that wait there.
func (q *Queue) place(t *Ticket, o *Outlook, now time.Duration) (ahead time.Duration, overtakes bool) {
	board := q.boards.read(o.QueueID, now)
	if o.Overtake > 0 && t.queue == nil {
		if ahead := q.ahead(t, o, &board, true, now); o.Wait+ahead <= o.Overtake {
			return ahead, true
		}
	}
	return q.ahead(t, o, &board, false, now), false
}

func (q *Queue) ahead(t *Ticket, o *Outlook, b *board, overtakes bool, now time.Duration) (ahead time.Duration) {
	if len(b.summaries) == 0 {
		return 0
	}
	if t.queue != nil && t.queue.id == o.QueueID {
		return b.headsBefore(t.rank, q.space.Worker)
	}
	r, _ := q.rank(t, o.QueueID, b.boardHeader, overtakes, now)
	if w := q.queues[o.QueueID]; w != nil {
		_, ahead = w.place(r)
	}
	return ahead + b.callsBefore(r, q.space.Worker)
}
