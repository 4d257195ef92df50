package cases

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/host"
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// patience is how long a step's calls may go on after the last has begun. A call can
// be held for an hour, and its answer delayed for another.
const patience = 2*maxDelay + time.Minute

// Exchange is one call of a step. If its client retried, it is the last try.
type Exchange struct {
	// Step is where the call is written, and Number its place among the step's calls, from 1.
	Step   Position
	Number int
	// Request is what the client sent, and Call what became of it.
	Request host.Request
	Call    *host.Call
	// Answer is what the upstream sent, or nil if it had no whole request.
	Answer *host.Response
	// Sent is the request that got that answer, and Upstream the name that a pool has for its receiver, or "".
	Sent     *host.Received
	Upstream string
	// SetupModel is the model that a socket's first message names, or "".
	SetupModel string
	// Time is the wall clock when the upstream answered, or else when the try began.
	Time time.Time
	// UpstreamCalls counts the whole requests that the upstream had, over all tries.
	UpstreamCalls int

	// conversation is nil unless the call is a WebSocket.
	conversation *conversation
	tries        int
	began, tryAt time.Duration
	took         time.Duration
	over         bool // no try follows this one
}

// Held is how long the proxy kept the request from the upstream, or from being refused.
func (x *Exchange) Held() time.Duration {
	if x.conversation != nil && x.Call.Status < 200 {
		return x.conversation.held
	}
	if i := slices.IndexFunc(x.Call.Upstream, func(r *host.Received) bool { return r.Complete }); i >= 0 {
		return x.Call.Upstream[i].CompleteAt
	}
	return x.Call.Took
}

// timeline is one run of a case, on a host of its own.
type timeline struct {
	ctx    context.Context
	host   *host.Host
	config *policy.Config
	// watched are the calls whose end starts something: a retry, or the step's next call.
	watched []watch
	played  []*playing
}

type watch struct {
	*playing
	*Exchange
}

// playing is a step whose calls are under way.
type playing struct {
	*step
	timeline *timeline
	body     string
	// scripts is by the upstream's name, with "" for all the others.
	scripts   map[string]*script
	exchanges []*Exchange
	// ended counts the calls, from the first, that are known to be over.
	ended int
	// resting counts the calls that are between tries.
	resting int
}

func (t *timeline) start(s *step) *playing {
	p := &playing{step: s, timeline: t, body: s.request.makeBody()}
	p.scripts = map[string]*script{"": newScript(s.upstream, s.request)}
	for _, own := range s.upstreams {
		p.scripts[own.upstream] = newScript(own.answers, s.request)
	}
	t.played = append(t.played, p)
	p.call()
	for i := 1; i < s.calls && s.overlapping; i++ {
		t.host.After(time.Duration(i)*s.every, p.call)
	}
	return p
}

func (p *playing) call() {
	x := &Exchange{Step: p.Position, Number: len(p.exchanges) + 1, began: p.timeline.host.Elapsed()}
	p.exchanges = append(p.exchanges, x)
	p.try(x)
}

func (p *playing) try(x *Exchange) {
	t := p.timeline
	x.Request, x.Answer, x.Time, x.tryAt = p.request.build(p.body, x.tries), nil, t.host.Now(), t.host.Elapsed()
	x.Sent, x.Upstream = nil, ""
	x.tries++
	if p.request.isSocket() {
		p.converse(x)
	} else {
		x.Call = t.host.Start(x.Request, func(r *host.Received) host.Response {
			x.Sent, x.Upstream = r, upstreamOf(r, t.config)
			x.Answer = cmp.Or(p.scripts[x.Upstream], p.scripts[""]).next()
			x.Time = t.host.Now().Add(x.Answer.Delay)
			x.UpstreamCalls++
			return *x.Answer
		})
	}
	if !p.overlapping || x.tries <= p.request.retries {
		t.watched = append(t.watched, watch{p, x})
	} else {
		x.over = true
	}
}

// follow starts what comes after a try that has ended.
func (p *playing) follow(x *Exchange) {
	if wait, ok := retryWait(x.Call); ok && x.tries <= p.request.retries {
		p.resting++
		p.timeline.host.After(wait, func() {
			p.resting--
			p.try(x)
		})
		return
	}
	x.over = true
	if !p.overlapping && len(p.exchanges) < p.calls {
		p.call()
	}
}

// retryWait plays a client that retries only when it is told to, and waits as long as it is told.
func retryWait(c *host.Call) (time.Duration, bool) {
	ms, _ := strconv.ParseInt(cmp.Or(c.Headers.Get("retry-after-ms"), c.Headers.Get("grpc-retry-pushback-ms")), 10, 32)
	return time.Duration(max(ms, 0)) * time.Millisecond, c.Headers.Get("x-should-retry") == "true" || c.Headers.Get("grpc-status") == wire.GRPCUnavailable && ms >= 0
}

func (p *playing) finished() bool {
	for ; p.ended < len(p.exchanges); p.ended++ {
		x := p.exchanges[p.ended]
		if !x.over || !x.Call.Done {
			return false
		}
		x.took = x.tryAt + x.Call.Took - x.began
	}
	return p.ended == p.calls
}

func (w watch) ended() bool { return w.Call.Done }

// runUntil lets time pass until done, or for limit at most.
func (t *timeline) runUntil(done func() bool, limit time.Duration) bool {
	for end := t.host.Elapsed() + limit; ; {
		stopped := t.host.RunUntil(func() bool {
			return done() || slices.ContainsFunc(t.watched, watch.ended) || t.ctx.Err() != nil
		}, end-t.host.Elapsed())
		watched := t.watched
		t.watched = nil
		for _, w := range watched {
			if w.ended() {
				w.follow(w.Exchange)
			} else {
				t.watched = append(t.watched, w)
			}
		}
		if done() || !stopped || t.ctx.Err() != nil {
			return done()
		}
	}
}

func (t *timeline) wait(d time.Duration) { t.runUntil(func() bool { return false }, d) }

// finish lets a step's calls end. It gives up once none has begun for a long time.
func (t *timeline) finish(p *playing) {
	for begun := -1; (begun < p.begun() || p.resting > 0) && t.ctx.Err() == nil; {
		begun = p.begun()
		if t.runUntil(p.finished, p.every+patience) {
			break
		}
	}
	t.wait(0) // the filter reports a call just after its client has the answer
}

func (p *playing) begun() (tries int) {
	for _, x := range p.exchanges {
		tries += x.tries
	}
	return tries
}
