package pool

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// sending is how things stood when a call was sent.
type sending struct {
	// number counts the upstream's calls from 1, and is 0 until the call is sent.
	number uint64
	at     time.Duration
	// totals are the costs of all calls so far, this one included.
	totals [wire.NumMeters]float64
}

// Send records that the call is leaving for its upstream.
func (route *Route) Send(now time.Duration) {
	cost := route.call.Gates.Cost(route.Upstream)
	route.router.change(route.id, now, func(known *record) {
		route.sending = sending{known.health.send(now), now, known.headroom.send(cost)}
	})
}

// Sent reports whether Send has been called.
func (route *Route) Sent() bool { return route.sending.number != 0 }

// Answered takes in the headers of the upstream's own response. served is true for any that shows it at work, such as a 400.
func (route *Route) Answered(served bool, limits *wire.Limits, now time.Duration) {
	route.observe(now, func(known *record) {
		known.health.answered(&route.sending, served, now)
		known.headroom.read(&route.sending, limits)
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
	cost := route.call.Gates.Cost(route.Upstream)
	route.observe(now, func(known *record) {
		h, s, v := &known.health, &route.sending, f.Verdict
		h.remember(route.call.Signature, now)
		switch {
		case f.BadKey || v != nil && v.Class == policy.ClassQuota && !v.OneRequest:
			h.breakDown(s, now)
		case v == nil || v.Class == policy.ClassNone:
			h.erred(s, now)
		case v.OneRequest || v.Class == policy.ClassOversize: // it says nothing of other calls
		default:
			h.throttled(s, v.Wait, known.headroom.refused(cost, now), now)
		}
	})
}

func (route *Route) observe(now time.Duration, edit func(*record)) {
	if route.Sent() {
		route.router.change(route.id, now, edit)
	}
}
