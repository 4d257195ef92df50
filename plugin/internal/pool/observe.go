package pool

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/policy"
)

// sending is how things stood when a call was sent.
type sending struct {
	// number counts the upstream's calls from 1, and is 0 until the call is sent.
	number uint64
	at     time.Duration
	cost   pace.Amounts
	// levels are the meters' once its cost was taken, less all corrections so far.
	levels [wire.NumMeters]float64
}

// Send records that the call is leaving for its upstream.
func (route *Route) Send(now time.Duration) {
	cost := route.call.Gates.Cost(route.Upstream)
	route.router.change(route.id, now, func(known *record) {
		route.sending = sending{known.health.send(now), now, cost, known.headroom.send(cost, now)}
	})
}

// Sent reports whether Send has been called.
func (route *Route) Sent() bool { return route.sending.number != 0 }

// Answered takes in the headers of the upstream's own response. served is true for any that shows it at work, such as a 400.
func (route *Route) Answered(served bool, limits *wire.Limits, now time.Duration) {
	route.observe(now, func(known *record) {
		known.health.answered(&route.sending, served, now)
		if served {
			known.headroom.read(&route.sending, limits, true, now)
		} else {
			route.shown = known.headroom.readRefusal(&route.sending, limits, known.health.rest.length > 0, now)
		}
	})
}

// Failure is why an upstream did not serve a call.
type Failure struct {
	// Verdict is the policy's, or nil if no response came.
	Verdict *policy.Verdict
	// BadKey means that the upstream does not accept the vendor's key.
	BadKey bool
}

// Failed takes in a failure.
func (route *Route) Failed(f Failure, now time.Duration) {
	s, v := &route.sending, f.Verdict
	route.lasting = f.BadKey || v != nil && v.Class == policy.ClassQuota
	route.throttled = !route.lasting && v != nil && v.Class != policy.ClassNone && v.Class != policy.ClassOverload
	route.observe(now, func(known *record) {
		h := &known.health
		h.failures.remember(route.call.Signature, now)
		if v != nil && (v.OneRequest || v.Class == policy.ClassOversize) { // it says nothing of other calls
			return
		}
		row, accompanied := h.failures.add(s.number)
		if route.throttled {
			h.throttled(s, v.Wait, route.shown, row, accompanied, now)
		} else {
			h.failed(s, row, route.lasting, now)
		}
		route.down = h.broken(now) && h.outage.doubt > usualRest
	})
}

func (route *Route) observe(now time.Duration, edit func(*record)) {
	if route.Sent() {
		route.router.change(route.id, now, edit)
	}
}
