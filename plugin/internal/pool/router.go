// Package pool chooses the upstream for a call that a pool takes.
//
// For example, a pool has a provisioned deployment in tier 1 and two pay-as-you-go accounts in tier 2. Calls go to
// the first while its limit headers show room. The rest go to the other two, by weight. If one of those then
// runs out of money, its callers are told to retry at once, and it gets only a single call now and then, until one succeeds.
//
// Moving a call delays nobody, so a limit header is evidence enough. But it costs money, so one refusal that no
// header explains moves only its own call. What this package believes only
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
	// Named, if not nil, gets the caller's own API key, of which Key is the digest.
	Named *policy.Upstream
	Key   string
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
	// shown, throttled and lasting describe the call's failure, and down says that it left the upstream broken.
	shown                    figures
	throttled, lasting, down bool
}

// candidate is how one upstream stands for a call.
type candidate struct {
	*policy.Upstream
	id     state.ID
	health standing
	// wait is the time until it has room, by its health and its headroom.
	wait time.Duration
	// turn is the length of its latest rest, which is roughly how long it takes to make room for one call.
	turn time.Duration
	// rank puts the preferred upstream first, then the tiers, and last those that the call has reason to avoid.
	rank int
	// draw orders upstreams of one rank. The lowest of such draws wins in proportion to its weight.
	draw float64
	// refusedThis means that the call seems to be the retry of one that failed here.
	refusedThis bool
	// troubled means that it has failed a call within longestWait, so that pacing may be holding its calls.
	troubled bool
	// lasting is as in outage. proven means that it has served a call.
	lasting, proven bool
}

// Choose picks a call's upstream: the first in order that has room, or else the one that will have it soonest.
func (r *Router) Choose(route *Route, call Call, now time.Duration) {
	*route = Route{router: r, call: call, candidates: route.candidates[:0]}
	for _, u := range call.Upstreams {
		route.candidates = append(route.candidates, route.assess(u, now))
	}
	candidates := route.candidates
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.draw, b.draw)) })
	best := &candidates[0]
	if len(candidates) > 1 {
		best = route.firstWithRoom(now)
	}
	if best == nil {
		best = route.soonest(now)
	}
	route.Upstream, route.id = best.Upstream, best.id
	for i := range candidates {
		if candidates[i].refusedThis {
			r.change(candidates[i].id, now, func(known *record) { known.health.failures.forget(call.Signature) })
		}
	}
}

func (route *Route) assess(u *policy.Upstream, now time.Duration) candidate {
	r, call := route.router, &route.call
	hash := r.space.Hash(call.Apart).Text(u.Name).Text(cmp.Or(u.Model, call.Model))
	if u == call.Named {
		hash.Text(call.Key)
	}
	c := candidate{Upstream: u, rank: u.Tier, id: hash.ID()}
	state.Load(r.table, c.id, now, &r.record)
	health, headroom := &r.record.health, &r.record.headroom
	isSpare := slices.ContainsFunc(call.Upstreams, func(other *policy.Upstream) bool { return other.Tier < u.Tier })
	c.health, c.lasting = health.standing(call.CanRetry, isSpare, now), health.outage.lasting
	c.troubled = health.failures.at != 0 && now-health.failures.at < longestWait
	c.turn, c.proven = health.rest.length, health.served > 0
	left := 1.0
	if headroom.number != 0 {
		c.wait, left = headroom.wait(call.Gates.Cost(u), now)
	}
	c.wait = max(c.wait, c.health.wait)
	c.refusedThis = health.failures.lately(now) && slices.Contains(health.failures.signatures[:], call.Signature)
	switch share := health.share(now); {
	case c.refusedThis:
		c.rank += 2 * lastRank
	case call.IsRetry && health.failures.lately(now), share < 1 && rand.Float64() >= share:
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

// firstWithRoom returns nil if no upstream has room or is due a probe.
func (route *Route) firstWithRoom(now time.Duration) *candidate {
	for i := range route.candidates {
		c := &route.candidates[i]
		if c.wait > 0 && !route.mayProbe(c, now) {
			continue
		}
		alternative := slices.ContainsFunc(route.candidates[i+1:], func(other candidate) bool { return other.wait <= 0 })
		if route.call.Gates.Wait(c.Upstream, c.troubled, now) <= 0 {
			route.HasAlternative = alternative
			return c
		}
	}
	return nil
}

// mayProbe keeps a probe from costing a call that a working upstream might have served. So a retry
// makes none while any works, and a first try none while a cheaper one does, even if that seems full.
func (route *Route) mayProbe(c *candidate, now time.Duration) bool {
	isRetry := route.call.IsRetry || slices.ContainsFunc(route.candidates, func(other candidate) bool { return other.refusedThis })
	return c.health.probeDue && !slices.ContainsFunc(route.candidates, func(other candidate) bool {
		mayBeChance := other.health.down && other.health.wait <= usualRest && other.health.wait < c.health.wait
		works := isRetry && (!other.health.down || mayBeChance) || other.Tier < c.Tier && (other.health.wait <= 0 || mayBeChance)
		return works && route.call.Gates.Wait(other.Upstream, false, now) <= 0
	})
}

// rivals is how many other calls are taken to want the same room, so that a small upstream does not draw them all by having room for one soon.
const rivals = 2

// expectedWait goes by refusals and pacing, since headers can be far off.
func (route *Route) expectedWait(c *candidate, now time.Duration) time.Duration {
	wait := max(c.health.wait, min(c.wait, usualRest), route.call.Gates.Wait(c.Upstream, c.troubled, now))
	if wait > 0 && wait < longestWait {
		wait = min(wait+rivals*c.turn, longestWait)
	}
	return wait
}

// soonest is for a call that no upstream has room for. A first try stays in the cheapest tier
// that works, as it would with no pool: predictions are too weak to stake its only try on.
func (route *Route) soonest(now time.Duration) *candidate {
	best, bestWait := &route.candidates[0], bucket.Forever
	for i := range route.candidates {
		c := &route.candidates[i]
		if !route.call.IsRetry && slices.ContainsFunc(route.candidates, func(other candidate) bool {
			return other.Tier < c.Tier && !other.health.down && route.call.Gates.Wait(other.Upstream, false, now) <= 0
		}) {
			continue
		}
		wait := route.expectedWait(c, now)
		switch {
		case c.health.down && wait == longestWait: // any that is only full goes before it
			wait *= 2
		case !c.troubled && !c.health.down: // until it refuses a call, its headers may be stale or its limit soft
			wait = route.call.Gates.Wait(c.Upstream, false, now)
		}
		if wait < bestWait {
			best, bestWait = c, wait
		}
	}
	return best
}

// Elsewhere returns how soon another upstream could take the call. found is false if all the others have failed.
func (route *Route) Elsewhere(now time.Duration) (wait time.Duration, found bool) {
	wait = bucket.Forever
	for i := range route.candidates {
		u := route.candidates[i].Upstream
		if u == route.Upstream || wait <= 0 {
			continue
		}
		c := route.assess(u, now)
		skipped := u.Tier < route.Upstream.Tier && c.health.wait <= 0 && !route.call.IsRetry
		switch {
		case skipped, !c.health.down && route.down: // a prediction must not keep the call from its best chance
			wait = min(wait, route.call.Gates.Wait(u, false, now))
		case !c.health.down && !c.proven && route.call.IsRetry && route.throttled: // a burst must not use up its tries before anything is known
			wait = min(wait, max(usualRest, route.expectedWait(&c, now)))
		case !c.health.down:
			wait = min(wait, route.expectedWait(&c, now))
		case route.lasting && !c.lasting: // a retry there is the call's only chance
			wait = min(wait, max(usualRest, route.call.Gates.Wait(u, false, now)))
		}
	}
	return min(wait, longestWait), wait <= longestWait
}

// change edits a record atomically. edit may run several times.
func (r *Router) change(id state.ID, now time.Duration, edit func(*record)) {
	state.Change(r.table, id, now, &r.record, func() time.Duration {
		edit(&r.record)
		return now + memory
	})
}
