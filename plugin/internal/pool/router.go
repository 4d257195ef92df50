// Package pool chooses the upstream for a call that a pool takes.
//
// For example, a pool has a provisioned deployment in tier 1 and two pay-as-you-go accounts in tier 2. Calls go to
// the first while its limit headers show room. The rest go to the other two, by weight. If one of those then
// runs out of money, its callers are told to retry at once, and it gets only a single call now and then, until one succeeds.
//
// Moving a call delays nobody, so one refusal or a header is evidence enough. But what this package believes only
// orders the upstreams: if none has room the call still goes to one, where pacing decides whether it waits.
//
// It never touches a stream or the host, and must not import filter or abi.
package pool

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/llmlimit/llmlimit/plugin/internal/bucket"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/state"
	"github.com/llmlimit/llmlimit/policy"
)

// memory is how long an idle upstream is remembered.
const memory = 5 * time.Minute

// Router is one worker's access to what is known of all upstreams.
type Router struct {
	space *state.Space
	table *state.Table
	// record is only memory to reuse.
	record record
}

// NewRouter returns a router.
func NewRouter(space *state.Space) *Router {
	r := &Router{space: space, table: space.Table("upstreams", 1024, 8192)}
	r.table.Expendable = true
	return r
}

// record is what is known of one upstream for one model. It is stored as it is.
type record struct {
	health   health
	headroom headroom
}

// Call describes a call to the router.
type Call struct {
	// Upstreams are those that it may use, in the configuration's order.
	Upstreams []*policy.Upstream
	// Preferred, if not nil, goes first while it has room.
	Preferred *policy.Upstream
	// Affinity is the same for calls that share a prompt cache, and 0 for a call that has no use for one.
	Affinity uint32
	// Model is the caller's name for it, and Apart names whatever else providers limit apart.
	Model string
	Apart state.ID
	// Signature is the same for a request and its retries.
	Signature uint32
	// IsRetry is false where the client does not say. CanRetry means that a refusal would not fail the call.
	IsRetry, CanRetry bool
	Gates             Gates
}

// Gates tells the router what a call would meet at an upstream.
type Gates interface {
	// Cost is what the upstream's provider would charge on arrival.
	Cost(u *policy.Upstream) pace.Amounts
	// Wait is how long the operator's limits would hold the call, and pacing too if asked. It is bucket.Forever if they would never let it pass.
	Wait(u *policy.Upstream, withPacing bool, now time.Duration) time.Duration
}

// Route is one call's way through a pool. It keeps its memory from one call to the next.
type Route struct {
	// Upstream is the choice.
	Upstream *policy.Upstream
	// HasAlternative means that another upstream had room too, so that pacing has no reason to hold the call.
	HasAlternative bool

	router     *Router
	call       Call
	candidates []candidate
	id         state.ID
	sending    sending
}

// candidate is how one upstream stands for a call.
type candidate struct {
	*policy.Upstream
	id state.ID
	// wait is the time until it has room.
	wait time.Duration
	// rank puts the preferred upstream first, then the tiers, and last those that have only just recovered.
	rank int
	// draw orders upstreams of one rank. The lowest of such draws wins in proportion to its weight.
	draw float64
	// refusedThis means that the call seems to be the retry of one that failed here.
	refusedThis, refusedLately bool
}

// Choose picks a call's upstream: the first in order that has room, or else the one that will have it soonest.
func (r *Router) Choose(route *Route, call Call, now time.Duration) {
	route.router, route.call, route.candidates, route.sending = r, call, route.candidates[:0], sending{}
	for _, u := range call.Upstreams {
		route.candidates = append(route.candidates, route.assess(u, now))
	}
	candidates := route.candidates
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.draw, b.draw)) })
	best := route.firstWithRoom(now)
	if best == nil {
		best = route.soonest(now)
	}
	route.Upstream, route.id = best.Upstream, best.id
	for i := range candidates {
		if candidates[i].refusedThis {
			r.change(candidates[i].id, now, func(known *record) { known.health.forget(call.Signature) })
		}
	}
}

// avoidance is the wait that a retry adds to the upstream that has just failed it.
const avoidance = 2 * time.Second

func (route *Route) assess(u *policy.Upstream, now time.Duration) candidate {
	r, call := route.router, &route.call
	c := candidate{Upstream: u, rank: u.Tier, id: r.space.Hash(call.Apart).Text(u.Name).Text(cmp.Or(u.Model, call.Model)).ID()}
	state.Load(r.table, c.id, now, &r.record)
	health, headroom := &r.record.health, &r.record.headroom
	c.wait, c.refusedLately = health.wait(call.CanRetry, now), health.refusedLately(now)
	left := 1.0
	if headroom.known(now) {
		var untilRoom time.Duration
		untilRoom, left = headroom.wait(call.Gates.Cost(u), now)
		c.wait = max(c.wait, untilRoom)
	}
	c.refusedThis = c.refusedLately && health.refused(call.Signature)
	if c.refusedThis || call.IsRetry && c.refusedLately && len(call.Upstreams) > 1 {
		c.rank += lastRank
	}
	if c.refusedThis {
		c.wait += avoidance
	}
	switch share := health.share(now); {
	case share < 1 && rand.Float64() >= share:
		c.rank += lastRank
	case u == call.Preferred:
		c.rank -= u.Tier
	}
	if call.Affinity != 0 { // the order must not change with the headroom
		c.draw = -math.Log(uniform(call.Affinity, u)) / u.Weight
	} else {
		c.draw = rand.ExpFloat64() / (u.Weight * min(1, 0.05+2*left))
	}
	return c
}

// lastRank is above any tier.
const lastRank = 1 << 16

// uniform returns a number between 0 and 1 that every replica works out alike.
func uniform(affinity uint32, u *policy.Upstream) float64 {
	return (float64(rand.NewPCG(uint64(affinity), uint64(u.Tag)).Uint64()>>11) + 0.5) / (1 << 53)
}

// firstWithRoom returns nil if no upstream has room. The last one that has must satisfy pacing too.
func (route *Route) firstWithRoom(now time.Duration) *candidate {
	for i := range route.candidates {
		c := &route.candidates[i]
		route.HasAlternative = slices.ContainsFunc(route.candidates[i+1:], func(other candidate) bool { return other.wait <= 0 })
		if c.wait <= 0 && (len(route.candidates) == 1 || route.call.Gates.Wait(c.Upstream, c.refusedLately && !route.HasAlternative, now) <= 0) {
			return c
		}
	}
	return nil
}

func (route *Route) soonest(now time.Duration) *candidate {
	best, bestWait := &route.candidates[0], bucket.Forever
	for i := range route.candidates {
		c := &route.candidates[i]
		if wait := max(c.wait, route.call.Gates.Wait(c.Upstream, c.refusedLately, now)); wait < bestWait {
			best, bestWait = c, wait
		}
	}
	return best
}

// Elsewhere returns how soon another upstream could take the call. found is false if all the others have failed.
func (route *Route) Elsewhere(now time.Duration) (wait time.Duration, found bool) {
	wait = brokenWait
	for i := range route.candidates {
		if c := &route.candidates[i]; c.Upstream != route.Upstream && !c.refusedThis && wait > 0 {
			fresh := route.assess(c.Upstream, now)
			wait = min(wait, max(fresh.wait, route.call.Gates.Wait(c.Upstream, false, now), 0))
		}
	}
	return wait, wait < brokenWait
}

// change edits a record atomically. edit may run several times.
func (r *Router) change(id state.ID, now time.Duration, edit func(*record)) {
	state.Change(r.table, id, now, &r.record, func() time.Duration {
		edit(&r.record)
		return now + memory
	})
}
