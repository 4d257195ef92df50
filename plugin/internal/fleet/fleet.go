package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Link is what a fleet needs of the plugin around it. Its methods must not call back into the fleet.
type Link interface {
	// Call sends a framed request to the service. Its answer, or the lack of one
	// after timeout, goes to Fleet.Answered with the token.
	Call(frame []byte, timeout time.Duration) (token uint32, ok bool)
	// Wake asks for Fleet.Tick to be called no later than at.
	Wake(at, now time.Duration)
	// Leased says that the calls in a queue may now be decided.
	Leased(queue state.ID, now time.Duration)
	// Note counts an event.
	Note(Event)
	// Health says why the service counts as down. An empty problem means that it has come up.
	Health(problem string)
}

// Event is something that an operator should be able to count.
type Event uint8

// The events. The first three are the ways in which an RPC ends.
const (
	Answered Event = iota
	AnsweredLate
	Failed
	// Unleased is a call that a limit admitted on this replica's share.
	Unleased
	NumEvents
)

// maxVisits bounds the leases that one stage of a tick works on, since streams wait meanwhile.
const maxVisits = 16

// Fleet is one worker's part in the fleet.
type Fleet struct {
	config      *policy.Fleet
	link        Link
	space       *state.Space
	capacity    int
	clock       clock
	leases      leaseTable
	schedule    schedule
	rpcs        []*rpc // in flight, oldest first
	buffers     buffers
	health      health
	storeCheck  storeCheck
	handover    handover
	gauges      Gauges
	usualShares usualShares
	roster      roster
}

// New joins a fleet, with room for capacity live leases. It probes the service at the first Tick.
func New(space *state.Space, config *policy.Fleet, capacity int, link Link, now time.Duration, wall time.Time) *Fleet {
	f := &Fleet{
		config: config, link: link, space: space, capacity: capacity,
		clock:       clock{offset: wall.UnixNano() - int64(now)},
		leases:      leaseTable{table: space.Table("leases", leaseRows, capacity)},
		schedule:    schedule{watches: map[state.ID]*watch{}, readyBy: never},
		health:      health{link: link, probeAt: now},
		handover:    handover{table: space.Table("estate", 1, 1), row: leaseRows},
		usualShares: usualShares{},
	}
	f.handover.poll(now, true)
	link.Wake(now, now)
	return f
}

// NoteUnleased counts one call, however many of its meters admitted it by the replica's share.
func (f *Fleet) NoteUnleased() { f.link.Note(Unleased) }

// Patience is the longest that a call should be held for a lease.
func (f *Fleet) Patience() time.Duration { return 2 * f.config.Timeout }

// Tick does a bounded part of what is due, and returns when it is next needed.
func (f *Fleet) Tick(now time.Duration) time.Duration {
	f.monitorService(now)
	f.gauges.Expire(f.clock.at(now).wall)
	f.adoptLeases(now)
	f.workOnRoster(now)
	f.schedule.advance(now)
	if f.schedule.readyBy <= now && f.canSend() {
		f.sendOrders(now)
	}
	return f.nextTick(now)
}

func (f *Fleet) nextTick(now time.Duration) time.Duration {
	m := f.clock.at(now)
	next := min(f.nextMonitoring(), now+min(f.gauges.Until(m.wall), day.length))
	if f.handover.scanning() {
		next = now
	}
	if f.canSend() {
		next = min(next, f.schedule.next(), f.roster.next(m))
	}
	return next
}

// watch makes sure that this worker comes back to a lease when it is due. reporter may be nil.
func (f *Fleet) watch(id state.ID, l *lease, m moment, reporter Reporter) {
	earliest, deadline := l.due(m)
	w := f.schedule.watches[id]
	switch {
	case w == nil && (earliest == never || len(f.schedule.watches) >= f.capacity):
		return
	case w == nil:
		w = &watch{id: id}
		f.schedule.watches[id] = w
		if len(f.schedule.watches) == 1 {
			f.handover.update(m.mono, func(flags *handoverFlags) { flags.inUse = true })
		}
	case earliest == never && !w.scheduled():
		delete(f.schedule.watches, id)
		return
	}
	if reporter != nil {
		w.reporter = reporter
	}
	f.schedule.set(w, earliest, deadline)
	if f.canSend() {
		f.link.Wake(deadline, m.mono)
	}
}
