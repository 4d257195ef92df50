package pool

import (
	"time"

	"github.com/llmlimit/llmlimit/internal/status"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
)

// ID names what is known of the chosen upstream, for Describe.
func (r *Route) ID() state.ID { return r.id }

// Describe adds to a status why calls avoid an upstream, if they do.
func (r *Router) Describe(id state.ID, to *status.Account, now time.Duration) {
	state.Load(r.table, id, now, &r.record)
	since := func(t time.Duration) string { return (now - t).Round(time.Second).String() }
	switch h := &r.record.health; {
	case h.broken(now):
		to.Belief, to.Evidence = status.Broken, "its calls have failed for "+since(h.outage.since)+", so it gets only probes"
	case h.silence.holds(now):
		to.Belief, to.Evidence = status.Silent, "it has answered no call for "+since(h.silence.since)+", so it gets only probes"
	case now < h.rest.until && to.Belief == status.Working:
		to.Belief, to.Evidence = status.Resting, "it has throttled calls for "+since(h.rest.since)+", so they go elsewhere"
	}
}
