package fleet

import (
	"slices"
	"time"
)

const (
	// An answer is still of use long after callers have stopped waiting for it:
	// without it, nobody knows whether the order was carried out.
	callTimeout = 12 * time.Second
	// maxFlight is when a call counts as lost even if the host has not said so.
	maxFlight = callTimeout + time.Second

	// maxCalls bounds one worker's calls in flight. A call takes no more leases once it has maxCounters.
	maxCalls, maxCounters = 32, 256
	// maxVisits bounds the leases that one step of a tick works on, as streams wait meanwhile.
	maxVisits = 16
)

// service is one worker's dealings with the rate limit service.
type service struct {
	health  health
	calls   []*call // oldest first
	probeAt time.Duration
	// problems are those that the link has been told of in this outage.
	problems []string
	store    storeCheck

	request  request
	readings []reading
	// spare is the memory of an answered call's entries, for the next.
	spare []entry
}

// call is one request to the service. A probe has no entries, nor has a call for the roster.
type call struct {
	token  uint32
	sentAt time.Duration
	// overdue means that it has outlasted fleet.timeout, or is a probe that a later call has overtaken.
	overdue  bool
	counters int
	entries  []entry
	check    checkOrder
	// done, if set, is given the readings after the clock's, or nil if the call failed.
	done func([]reading, time.Duration)
}

func (s *service) takesOrders() bool { return s.health != healthDown && len(s.calls) < maxCalls }

// begin starts a call. Its first counter is never added to, and shows the service's clock.
func (f *Fleet) begin(now time.Duration) *call {
	f.service.request.reset()
	f.service.request.add(year, []byte("clock"), 0)
	return &call{sentAt: now}
}

// send makes one call for as many ready leases as fit.
func (f *Fleet) send(now time.Duration) {
	m, c, r := f.moment(now), f.begin(now), &f.service.request
	for visits := 0; visits < maxVisits && r.counters < maxCounters; visits++ {
		w := f.schedule.pop()
		if w == nil {
			break
		}
		e, patience := entry{watch: w}, never
		f.update(w.id, m, func(l *lease) bool {
			patience = never
			if l.window == 0 || l.inFlight(m) {
				return false
			}
			l.forgetRefilled(m)
			e.order, patience = l.plan(m)
			if patience != never {
				l.place(m, &e.order)
			}
			return true
		})
		switch l := &f.lease; {
		case l.window == 0: // it has expired, or made way for another
			delete(f.schedule.watches, w.id)
		case patience == never:
			f.attend(w.id, m, nil)
		default:
			e.address, e.budget, e.tick = l.addressAt(m), l.isBudget(), l.tick()
			e.bridge = l.bridgeAt(e.address)
			e.write(r, l)
			if c.entries == nil {
				c.entries, f.service.spare = f.service.spare, nil
			}
			c.entries = append(c.entries, e)
		}
	}
	if len(c.entries) > 0 {
		f.dispatch(c, now)
	}
}

func (f *Fleet) dispatch(c *call, now time.Duration) {
	s := &f.service
	c.check = s.store.addTo(&s.request, f.moment(now), s.health != healthUp)
	var ok bool
	c.token, ok = f.link.Call(s.request.finish(), callTimeout)
	if !ok {
		f.fail(c, problemNoCluster, now)
		return
	}
	c.counters, s.calls = s.request.counters, append(s.calls, c)
}

// Answered takes the body of an answer from the service, which is empty if the
// call failed. detail is then whatever the proxy or the service said of that.
func (f *Fleet) Answered(token uint32, frame []byte, detail string, now time.Duration) {
	s := &f.service
	i := slices.IndexFunc(s.calls, func(c *call) bool { return c.token == token })
	if i < 0 {
		return
	}
	c := s.calls[i]
	s.calls = append(s.calls[:i], s.calls[i+1:]...)
	if problem := s.parse(frame, c); problem == "" {
		f.succeed(c, now)
	} else if detail != "" {
		f.fail(c, problem+": "+detail, now)
	} else {
		f.fail(c, problem, now)
	}
	clear(c.entries)
	if cap(c.entries) > cap(s.spare) {
		s.spare = c.entries[:0]
	}
	f.link.Wake(f.next(now), now)
}

// parse fills s.readings, or says what is wrong with the answer.
func (s *service) parse(frame []byte, c *call) (problem string) {
	if len(frame) == 0 {
		return problemFailed
	}
	var ok bool
	s.readings, ok = parseReadings(s.readings[:0], frame)
	if !ok || len(s.readings) != c.counters {
		return problemGarbled
	}
	for _, r := range s.readings {
		if !r.known {
			return problemNoFile
		}
	}
	if s.readings[0].count != 0 {
		return problemTooOld
	}
	if !s.store.trusts(c.check, s.readings) {
		return problemLosesCounts
	}
	return ""
}

func (f *Fleet) succeed(c *call, now time.Duration) {
	if now-c.sentAt < f.config.Timeout {
		f.link.Note(Answered)
		f.setHealth(healthUp, "", now)
		f.overtake(c, now)
	} else {
		f.link.Note(AnsweredLate)
		if !f.service.outlived(c) {
			f.setHealth(healthSlow, problemSlow, now)
		}
	}
	readings := f.service.readings
	f.followClock(readings[0].resetIn, c.sentAt, now)
	readings = readings[1:]
	if c.done != nil {
		c.done(readings, now)
	}
	for i := range c.entries {
		e := &c.entries[i]
		var r result
		var full bool
		r, full, readings = e.read(readings)
		if r.unlisted {
			f.roster.want(e.listing)
		}
		f.conclude(e, now, func(l *lease, m moment) {
			switch {
			case e.released:
				l.curious = true
				if !full && (e.address == l.address || !l.seen) {
					l.receiveLate(m, &e.order)
				}
			case full:
				// Move to fresh counters. The next view shows them too low, and so has them raised.
				l.address, l.totals, l.curious = address{e.windowIndex, e.generation + 1}, totals{}, true
			default:
				l.receive(m, &e.order, e.address, r)
			}
		})
	}
}

func (f *Fleet) fail(c *call, problem string, now time.Duration) {
	f.link.Note(Failed)
	if !f.service.outlived(c) {
		f.setHealth(healthDown, problem, now)
	}
	f.abandon(c, now)
	if c.done != nil {
		c.done(nil, now)
	}
}

func (f *Fleet) abandon(c *call, now time.Duration) {
	for i := range c.entries {
		f.release(&c.entries[i], now)
	}
}

// conclude applies the end of a call to one entry's lease, and wakes whoever waits for that.
func (f *Fleet) conclude(e *entry, now time.Duration, edit func(*lease, moment)) {
	m, w := f.moment(now), e.watch
	f.update(w.id, m, func(l *lease) bool {
		// A released lease may be asking again, in a later call.
		l.asking = l.asking && e.released
		if l.window != 0 {
			edit(l, m)
			if usual := f.habits[l.family]; usual > 0 {
				l.usual = usual
			}
		}
		return l.window != 0
	})
	f.link.Leased(w.id, now)
	if f.lease.window == 0 {
		if !w.scheduled() {
			delete(f.schedule.watches, w.id)
		}
		return
	}
	f.habits.learn(&f.lease)
	f.tell(w.report, m)
	f.attend(w.id, m, w.report)
}

// followClock moves this worker's idea of the time no further than it must to agree
// with the service, whose clock showed a whole second between sentAt and now. So a
// replica with a wrong clock takes no more than its part, and starts days with the rest.
func (f *Fleet) followClock(resetIn, sentAt, now time.Duration) {
	length, wall := int64(year.length), f.moment(now).wall
	shown := (wall+int64(resetIn)+length/2)/length*length - int64(resetIn)
	agreed := min(max(wall, shown), shown+int64(time.Second+now-sentAt))
	f.offset += agreed - wall
	if agreed < wall-int64(time.Minute) {
		f.periods = [2]int64{}
	}
}
