package fleet

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// Link is what a fleet needs of the plugin around it.
type Link interface {
	// Call sends a framed request to the service. Its answer, or the lack of one
	// after timeout, goes to Fleet.Answered with the token.
	Call(frame []byte, timeout time.Duration) (token uint32, ok bool)
	// Wake asks for Fleet.Tick to be called no later than at.
	Wake(at, now time.Duration)
	// Leased tells that the calls in a line may now be decided.
	Leased(line state.ID, now time.Duration)
	// Note tells of something to count.
	Note(Event)
	// Health tells that the service has come up, or why it counts as down.
	Health(problem string)
}

// Event is something that an operator should be able to count.
type Event uint8

// The events. The first three are the ends of calls to the service.
const (
	Answered Event = iota
	AnsweredLate
	Failed
	// Unleased is a call that a limit admitted on this replica's share.
	Unleased
	NumEvents
)

// rows never changes, so that leases survive a change of capacity.
const rows = 32768

// Fleet is one worker's part in the fleet.
type Fleet struct {
	config   *policy.Fleet
	link     Link
	space    *state.Space
	leases   *state.Table
	capacity int
	schedule schedule
	service  service
	handover handover
	gauges   gauges
	habits   habits
	roster   roster

	// offset takes the monotonic clock to the service's.
	offset int64
	// periods holds the ends of the present day and month.
	periods [2]int64

	lease lease // the one being worked on; its window is 0 if the table had none
}

// New joins a fleet, with room for capacity live leases. It greets the service at the first Tick.
func New(space *state.Space, config *policy.Fleet, capacity int, link Link, now time.Duration, wall time.Time) *Fleet {
	f := &Fleet{
		config: config, link: link, space: space, capacity: capacity,
		leases:   space.Table("leases", rows, capacity),
		schedule: schedule{watches: map[state.ID]*watch{}, readyBy: never},
		service:  service{probeAt: now},
		handover: handover{table: space.Table("estate", 1, 1), row: rows},
		gauges:   gauges{ends: map[Reporter]int64{}},
		habits:   habits{},
		offset:   wall.UnixNano() - int64(now),
	}
	f.inherit(now, true)
	link.Wake(now, now)
	return f
}

// NoteUnleased counts one call, however many of its draws were unleased.
func (f *Fleet) NoteUnleased() { f.link.Note(Unleased) }

func (f *Fleet) moment(now time.Duration) moment { return moment{now, int64(now) + f.offset} }

// periodEnd is the function of that name, worked out once a period.
func (f *Fleet) periodEnd(window time.Duration, m moment) int64 {
	end := &f.periods[0]
	if window == policy.CalendarMonth {
		end = &f.periods[1]
	}
	if m.wall >= *end {
		*end = periodEnd(window, m.wall)
	}
	return *end
}

// Tick does a bounded part of what is due, and returns when it is next needed.
func (f *Fleet) Tick(now time.Duration) time.Duration {
	f.checkService(now)
	f.lapse(f.moment(now))
	f.sweep(now)
	f.tendRoster(now)
	f.schedule.advance(now)
	if f.schedule.readyBy <= now && f.service.takesOrders() {
		f.send(now)
	}
	return f.next(now)
}

func (f *Fleet) next(now time.Duration) time.Duration {
	next := min(f.nextCheck(), f.nextLapse())
	if f.handover.row < rows {
		next = now
	}
	if f.service.takesOrders() {
		next = min(next, f.schedule.next(), f.nextRosterWork(now))
	}
	return next
}

// update edits a lease atomically, unless edit returns false, and leaves it in f.lease.
func (f *Fleet) update(id state.ID, m moment, edit func(*lease) bool) {
	state.Change(f.leases, id, m.up, &f.lease, func() time.Duration {
		if !edit(&f.lease) {
			return 0
		}
		return f.lease.keepUntil(m)
	})
}

// attend makes sure that this worker comes back to the lease just worked on, if it needs that.
func (f *Fleet) attend(id state.ID, m moment, report Reporter) {
	at, by := f.lease.due(m)
	w := f.schedule.watches[id]
	switch {
	case w == nil && (at == never || len(f.schedule.watches) >= f.capacity):
		return
	case w == nil:
		w = &watch{id: id}
		f.schedule.watches[id] = w
		f.noteInUse(m.up)
	case at == never && !w.scheduled():
		delete(f.schedule.watches, id)
		return
	}
	if report != nil {
		w.report = report
	}
	f.schedule.set(w, at, by)
	if f.service.takesOrders() {
		f.link.Wake(by, m.up)
	}
}
