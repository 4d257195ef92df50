package fleet

import (
	"slices"
	"time"
)

const (
	// rpcTimeout is far longer than calls wait, since only the answer tells whether an order was carried out.
	rpcTimeout = 12 * time.Second
	// maxFlight is when an RPC counts as lost even if the host has not said so.
	maxFlight = rpcTimeout + time.Second
	// maxRPCs bounds one worker's RPCs in flight. An RPC takes no more orders once it has maxCounters.
	maxRPCs, maxCounters = 32, 256
)

// rpc is one request to the service. Probes and the roster's requests have no orders.
type rpc struct {
	token    uint32
	sentAt   time.Duration
	overdue  bool // it has outlasted fleet.timeout, or it has no orders and a later RPC has been answered
	counters int
	orders   []sentOrder
	check    sentCheck
	// done, if set, is given the readings after the clock's, or nil if the RPC failed.
	done func([]reading, time.Duration)
}

// buffers is memory that every RPC reuses.
type buffers struct {
	request  request
	readings []reading
}

// newRequest starts a request with a counter that is never added to, and shows the service's clock.
func (b *buffers) newRequest() *request {
	b.request.reset()
	b.request.add(year, []byte("clock"), 0)
	return &b.request
}

func (f *Fleet) canSend() bool { return f.health.state != healthDown && len(f.rpcs) < maxRPCs }

// sendOrders sends one RPC for as many ready leases as fit.
func (f *Fleet) sendOrders(now time.Duration) {
	m, r := f.clock.at(now), f.buffers.newRequest()
	var orders []sentOrder
	for visits := 0; visits < maxVisits && r.counters < maxCounters; visits++ {
		w := f.schedule.pop()
		if w == nil {
			break
		}
		var o sentOrder
		l := f.leases.update(w.id, m, func(l *lease) bool {
			if !l.exists() || l.inFlight(m) {
				o.maxDelay = never
				return false
			}
			o = l.kind().startOrder(m)
			return true
		})
		switch {
		case !l.exists(): // it has expired, or was evicted
			delete(f.schedule.watches, w.id)
		case !o.needed():
			f.watch(w.id, l, m, nil)
		default:
			o.watch = w
			o.write(r, l)
			orders = append(orders, o)
		}
	}
	if len(orders) > 0 {
		f.send(&rpc{orders: orders}, r, now)
	}
}

func (f *Fleet) send(c *rpc, r *request, now time.Duration) {
	c.check = f.storeCheck.addTo(r, f.clock.at(now), f.health.state != healthUp)
	token, ok := f.link.Call(r.finish(), rpcTimeout)
	if !ok {
		f.fail(c, problemNoCluster, "", now)
		return
	}
	c.token, c.sentAt, c.counters = token, now, r.counters
	f.rpcs = append(f.rpcs, c)
}

// Answered takes the body of an answer from the service, which is empty if the
// RPC failed. detail is then whatever the proxy or the service said of the failure.
func (f *Fleet) Answered(token uint32, frame []byte, detail string, now time.Duration) {
	i := slices.IndexFunc(f.rpcs, func(c *rpc) bool { return c.token == token })
	if i < 0 {
		return
	}
	c := f.rpcs[i]
	f.rpcs = slices.Delete(f.rpcs, i, i+1)
	readings, problem := parseAnswer(f.buffers.readings[:0], frame, c.counters)
	f.buffers.readings = readings
	if problem == "" {
		f.storeCheck.record(c.check, readings)
	}
	switch {
	case problem != "":
		f.fail(c, problem, detail, now)
	case !f.storeCheck.trusted():
		f.fail(c, problemLosesCounts, detail, now)
	default:
		f.succeed(c, readings, now)
	}
	f.link.Wake(f.nextTick(now), now)
}

// parseAnswer appends an answer's readings to buffer, or says what is wrong with it.
func parseAnswer(buffer []reading, frame []byte, counters int) (_ []reading, problem string) {
	readings, ok := parseReadings(buffer, frame)
	switch {
	case len(frame) == 0:
		problem = problemFailed
	case !ok || len(readings) != counters:
		problem = problemGarbled
	case slices.ContainsFunc(readings, func(r reading) bool { return !r.known }):
		problem = problemNoFile
	case readings[0].count != 0:
		problem = problemTooOld
	}
	return readings, problem
}

func (f *Fleet) succeed(c *rpc, readings []reading, now time.Duration) {
	if now-c.sentAt < f.config.Timeout {
		f.link.Note(Answered)
		f.health.set(healthUp, "", now)
		f.abandonHanging(c.sentAt, now)
	} else {
		f.link.Note(AnsweredLate)
		f.health.blame(c, healthSlow, problemSlow, now)
	}
	f.clock.follow(readings[0].resetIn, c.sentAt, now)
	readings = readings[1:]
	if c.done != nil {
		c.done(readings, now)
	}
	for i := range c.orders {
		o := &c.orders[i]
		var r result
		r, readings = o.read(readings)
		if r.unlisted {
			f.roster.add(o.listing)
		}
		f.endOrder(o, now, func(l *lease, m moment) { l.applyResult(m, o, r) })
	}
}

func (f *Fleet) fail(c *rpc, problem, detail string, now time.Duration) {
	if detail != "" {
		problem += ": " + detail
	}
	f.link.Note(Failed)
	f.health.blame(c, healthDown, problem, now)
	f.abandon(c, now)
	if c.done != nil {
		c.done(nil, now)
	}
}

// abandonHanging abandons the overdue RPCs that were sent before one that was answered in time. The service can leave
// an RPC hanging while it serves others, as when Redis restarts, and its leases should not wait out rpcTimeout.
func (f *Fleet) abandonHanging(sentBefore, now time.Duration) {
	for _, c := range f.rpcs {
		if c.sentAt < sentBefore && (c.overdue || len(c.orders) == 0) {
			c.overdue = true
			f.abandon(c, now)
		}
	}
}

// abandon lets an RPC's leases go on as if their orders had not been carried out.
func (f *Fleet) abandon(c *rpc, now time.Duration) {
	for i := range c.orders {
		if o := &c.orders[i]; !o.abandoned {
			// A new snapshot will show whether a correction is still needed.
			f.endOrder(o, now, func(l *lease, _ moment) { l.wantsSnapshot = l.snapshot.taken })
			o.abandoned = true
		}
	}
}

// endOrder applies an order's outcome to its lease, and wakes the calls that are held for it.
func (f *Fleet) endOrder(o *sentOrder, now time.Duration, apply func(*lease, moment)) {
	m, w := f.clock.at(now), o.watch
	l := f.leases.update(w.id, m, func(l *lease) bool {
		if !l.exists() {
			return false
		}
		l.ordering = l.ordering && o.abandoned // an abandoned order may have a successor in flight
		apply(l, m)
		if usual := f.usualShares[l.share.family]; usual > 0 {
			l.share.usual = usual
		}
		return true
	})
	f.link.Leased(w.id, now)
	if l.exists() {
		f.usualShares.learn(l)
		f.showBudget(w.reporter, l, m)
		f.watch(w.id, l, m, w.reporter)
	} else if !w.scheduled() {
		delete(f.schedule.watches, w.id)
	}
}
