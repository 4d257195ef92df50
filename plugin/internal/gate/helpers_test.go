package gate

import (
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/plugin/internal/state/statetest"
	"github.com/llmlimit/llmlimit/policy"
)

// start is the clock's first reading, which on a real host is never 0.
const start = 1000 * time.Hour

// obstacle refills by a unit a second, and starts empty.
type obstacle struct {
	id      state.ID
	rate    bucket.Rate
	bucket  bucket.Bucket
	maxHold time.Duration
	// price multiplies every cost.
	price int64
	guess bool
	class policy.Class
	// advisory lets any call take, and overtake is as in Outlook.
	advisory bool
	overtake time.Duration
	// lost makes every Take fail, as if another worker were always quicker.
	lost bool
}

func newObstacle(id uint64, maxHold time.Duration) *obstacle {
	o := &obstacle{id: state.ID{id, id}, rate: bucket.Rate{Amount: 60, Window: time.Minute, Burst: 60}, maxHold: maxHold, price: 1, class: policy.ClassThrottle}
	o.bucket.Take(o.rate, start, o.rate.Burst)
	return o
}

// way is a Gate through an obstacle.
type way struct {
	*obstacle
	units int64
	taken bool
}

func (w *way) cost() int64 { return w.units * w.price }

func (w *way) Look(now time.Duration) Outlook {
	return Outlook{
		QueueID: w.id, Wait: w.bucket.Wait(w.rate, now, w.cost()), RefillTime: w.rate.RefillTime(w.cost()),
		MaxHold: w.maxHold, Class: w.class, Guess: w.guess, Advisory: w.advisory, Overtake: w.overtake,
	}
}

func (w *way) Take(now time.Duration) bool {
	w.taken = !w.lost && (w.advisory || w.Look(now).Wait <= 0)
	if w.taken {
		w.bucket.Take(w.rate, now, w.cost())
	}
	return w.taken
}

func (w *way) Undo(now time.Duration) {
	w.taken = false
	w.bucket.Refund(w.rate, now, now, w.cost())
}

func (*way) Explain(Outlook) (reason, message string) { return "", "" }

// caller records what becomes of its ticket.
type caller struct {
	ticket    Ticket
	standing  Standing
	decision  Decision
	decidedAt time.Duration
	decisions int
}

func (c *caller) Standing() Standing { return c.standing }

func (c *caller) decide(d Decision, now time.Duration) {
	c.decision = d
	if d.Outcome != Hold {
		c.decidedAt = now - start
		c.decisions++
	}
}

// proxy is some workers' queues on one clock.
type proxy struct {
	now     time.Duration
	workers []*Queue
}

var roomy = Bounds{Calls: 1000, Bytes: 1 << 20}

func newProxy(workers int, bounds Bounds) *proxy {
	p, store := &proxy{now: start}, &statetest.Store{}
	for range workers {
		p.workers = append(p.workers, NewQueue(state.Open(store, "test", func(state.Event) {}), bounds))
	}
	return p
}

// call sends a call through the obstacles. Its patience is endless unless stated.
func (p *proxy) call(worker int, s Standing, units int64, obstacles ...*obstacle) *caller {
	if s.Patience == 0 {
		s.Patience = bucket.Forever
	}
	p.now++ // so that no two arrive together
	c := &caller{standing: s}
	c.ticket = Ticket{Caller: c, Arrived: p.now}
	for _, o := range obstacles {
		c.ticket.Gates = append(c.ticket.Gates, &way{obstacle: o, units: units})
	}
	c.decide(p.workers[worker].Admit(&c.ticket, p.now), p.now)
	return c
}

// advance ticks each queue when it asks, and no sooner than a host's timer could.
func (p *proxy) advance(d time.Duration) {
	for end := p.now + d; p.now < end; {
		next := end
		for _, q := range p.workers {
			next = min(next, max(q.Next(), p.now+time.Millisecond))
		}
		p.now = next
		for _, q := range p.workers {
			q.Tick(p.now, 32, func(t *Ticket, d Decision) { t.Caller.(*caller).decide(d, p.now) })
		}
	}
}
