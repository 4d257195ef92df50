package filter

import (
	"hash/crc32"
	"strconv"
	"time"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/plugin/internal/admission"
	"github.com/llmlimit/llmlimit/plugin/internal/advice"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/limit"
	"github.com/llmlimit/llmlimit/plugin/internal/pace"
	"github.com/llmlimit/llmlimit/plugin/internal/pool"
	"github.com/llmlimit/llmlimit/policy"
)

// pools is what a plugin needs to route calls.
type pools struct {
	router *pool.Router
	// keys is by the name of the environment variable.
	keys map[string]pool.Key
	// admissionVaries is false if a call meets the same limits at every upstream.
	admissionVaries bool
}

const (
	// upstreamHeader names the chosen upstream: to the proxy's routes in the request, and to the caller in the response.
	upstreamHeader = "x-llmlimit-upstream"
	// attemptHeader is set by a router in front of the filter that retries when it sees advice.FailoverHeader.
	attemptHeader = "x-envoy-attempt-count"
)

// routing is a call's part in a pool. It keeps its memory from one call to the next.
type routing struct {
	// fitting are the pools that may take the call, until that has been decided.
	fitting []*policy.Pool
	route   pool.Route
	// named is the call as its caller sent it, and trial is only memory to reuse.
	named, trial policy.Call
	// keyHeader is where the vendor's key has been put, or "".
	keyHeader string
	// makesState is as in wire.Survey.
	makesState bool
	editor     answerEditor
}

func (c *call) routed() bool { return c.facts.Upstream != nil }

// findPools reports whether a pool may take the call.
func (c *call) findPools() bool {
	r := &c.routing
	r.fitting = pool.Fitting(r.fitting, c.plugin.config.Pools, &c.facts)
	if c.facts.OnlyForPools() {
		c.status = confirmed
	}
	return len(r.fitting) > 0
}

// removeOurHeaders is for every request, LLM call or not. A team's key is of use to nobody further on.
func (c *call) removeOurHeaders() {
	if _, forged := c.request.Headers.Lookup(upstreamHeader); forged {
		c.request.RemoveHeader(upstreamHeader)
	}
	for _, h := range c.request.Headers {
		switch {
		case !c.facts.HoldsTeamKey(h):
		case h[0] == ":path":
			c.request.SetHeader(h[0], wire.WithoutCredentials(h[1]))
		default:
			c.request.RemoveHeader(h[0])
		}
	}
}

func (c *call) removeCredentials() {
	for _, h := range c.request.Headers {
		if pool.IsCallersOwn(h[0]) {
			c.request.RemoveHeader(h[0])
		}
	}
}

// MayEdit implements exchange.Decider.
func (c *call) MayEdit(model string) bool {
	for _, p := range c.routing.fitting {
		if c.facts.Target.Model != "" || p.FitsModel(model) {
			return true
		}
	}
	return false
}

// route gives the call an upstream if a pool takes it, or else returns why it is refused.
// It leaves that until later if the call's model may be yet to come.
func (c *call) route(p *exchange.Progress, now time.Duration) *admission.Refusal {
	r := &c.routing
	switch {
	case c.routed() && c.facts.Doubtful: // it was routed by the start of its body, and has gone on to name another model
		return admission.Denial(pool.Unreadable.Status, pool.Unreadable.Reason, pool.Unreadable.Message)
	case len(r.fitting) == 0, p.Known != exchange.WholeBody && c.facts.Target.Model == "" && p.Body.Model == "":
		return nil
	}
	r.named = c.facts
	demand := admission.Describe(&r.named, p.Body)
	taking, rejection := pool.Take(r.fitting, &pool.Request{Call: &r.named, Body: &demand.Request, Spends: demand.Spends, Survey: c.request.Survey})
	r.fitting = r.fitting[:0]
	switch {
	case taking.Pool == nil:
		if !p.HeadersSent && !wire.Signed(c.request.Headers) {
			c.askForRetries()
		}
		return nil
	case rejection != nil && rejection.Status == 401:
	case p.HeadersSent || !taking.Survey.Editable && p.Body.Bytes > exchange.MaxCollected && rejection != nil:
		rejection = missedRoute(p)
	case rejection == nil && r.named.Admit().Deny != "":
		return nil // admission refuses it
	}
	if rejection != nil {
		return admission.Denial(rejection.Status, rejection.Reason, rejection.Message)
	}
	c.demand = demand
	c.plugin.pools.router.Choose(&r.route, c.describeToRouter(&taking), now)
	c.facts = r.named.Via(r.route.Upstream)
	r.makesState = taking.Survey.MakesState
	c.redirect(&taking, p.Body.Bytes)
	return nil
}

// missedRoute is for a call whose body could not be held until its pool was known.
func missedRoute(p *exchange.Progress) *pool.Rejection {
	if max(p.Length, p.Body.Bytes) > exchange.MaxCollected {
		return &pool.Rejection{Status: 413, Reason: "too_large", Message: "A pool takes request bodies of up to 32 MiB, unless they need no change and name their model first."}
	}
	return &pool.Rejection{Status: 503, Reason: "not_held", Message: "The request could not be held until its model was known, which a pool needs. " +
		"Either its body took over a minute, or the proxy holds too many large ones, or the filter is not in its flag or pair install."}
}

// minCachedPrompt is a little under the smallest prompt that providers cache, in tokens.
const minCachedPrompt = 512

func (c *call) describeToRouter(t *pool.Taking) pool.Call {
	named, d, client := &c.routing.named, &c.demand, c.routing.named.Client()
	routerAttempt, _ := strconv.Atoi(c.request.Headers.Get(attemptHeader))
	call := pool.Call{
		Upstreams: t.Upstreams, Preferred: t.Preferred, Model: named.Model, Apart: c.plugin.admitter.Apart(named, d), Gates: c,
		Signature: (crc32.ChecksumIEEE([]byte(named.Key())) ^ t.Survey.Opening ^ uint32(d.Bytes)) | 1,
		IsRetry:   client.Attempt > 0 || routerAttempt > 1,
		CanRetry:  routerAttempt > 0 || client.Known() && client.Attempt < client.Retries,
	}
	for _, u := range t.Upstreams {
		if u.TakesCallersKey(named) {
			call.Named, call.Key = u, named.Key()
		}
	}
	if t.Survey.HasCacheKey || d.InputTokens >= minCachedPrompt {
		call.Affinity = t.Survey.Opening
	}
	return call
}

// Cost implements pool.Gates.
func (c *call) Cost(u *policy.Upstream) pace.Amounts {
	c.routing.trial = c.routing.named.Via(u)
	cost := limit.Reserve(&c.routing.trial.Admit().Counts[policy.CountProvider], &c.demand)
	return pace.Amounts(cost[:len(pace.Amounts{})])
}

// Wait implements pool.Gates.
func (c *call) Wait(u *policy.Upstream, withPacing bool, now time.Duration) time.Duration {
	if !withPacing && !c.plugin.pools.admissionVaries {
		return 0
	}
	c.routing.trial = c.routing.named.Via(u)
	return c.plugin.admitter.Preview(&c.routing.trial, c.demand, withPacing, now)
}

// redirect addresses the request to its upstream. The vendor's key follows in send, once the call has been admitted.
func (c *call) redirect(t *pool.Taking, size int64) {
	u, request := c.facts.Upstream, &c.request
	path := u.PathFor(&c.facts)
	if u.TakesCallersKey(&c.facts) {
		if wire.Signed(request.Headers) { // any change would break the signature
			return
		}
		if original := request.Headers.Get(":path"); !c.facts.HoldsTeamKey([2]string{":path", original}) {
			path = wire.WithCredentialsOf(original, path)
		}
	} else {
		c.removeCredentials()
	}
	request.SetHeader(":authority", u.Via)
	request.SetHeader(":path", path)
	request.SetHeader(upstreamHeader, u.Name)
	if u.KeyEnv != "" || c.tagsAnswer() {
		request.SetHeader("accept-encoding", "identity") // the answer is edited as it passes
	}
	if t.Survey.Editable {
		request.Edit(t.ModelInBody(u, &c.facts), size)
	}
}

// send is the last step before a routed request leaves.
func (c *call) send(now time.Duration) {
	r, u := &c.routing, c.facts.Upstream
	if u == nil || r.route.Sent() {
		return
	}
	r.route.Send(now)
	if u.KeyEnv != "" {
		name, value := u.CredentialHeader(&c.facts, c.plugin.pools.keys[u.KeyEnv].Text)
		r.keyHeader = name
		c.request.SetHeader(name, value)
	}
}

// withholdKey keeps a call that passes unchecked from using a vendor's key.
func (c *call) withholdKey() {
	if c.routing.keyHeader != "" {
		c.request.RemoveHeader(c.routing.keyHeader)
	}
}

// upstreamsFault reports an error that another upstream might not give.
func (c *call) upstreamsFault() bool {
	return c.routed() && (c.judgement.verdict.Class != policy.ClassNone || c.answer.Status >= 500 || c.answer.Status == 408 || c.vendorKeyRefused())
}

func (c *call) vendorKeyRefused() bool {
	return c.routing.keyHeader != "" && wire.RejectsKey(c.answer.Status, c.answer.Failure)
}

// failOver advises a retry if another upstream can take the call sooner than this one, and reports whether it has.
func (c *call) failOver(now time.Duration) bool {
	j := &c.judgement
	wait, found := c.routing.route.Elsewhere(now)
	if !found || wait > 0 && j.verdict.Retry && (j.verdict.Wait == 0 || wait >= j.verdict.Wait) {
		return false
	}
	caller := c.caller()
	caller.ProxyFailsOver = c.request.Headers.Get(attemptHeader) != ""
	j.advice = caller.Failover(wait)
	j.verdict.Status = advice.RetriedStatus(c.answer.Status, j.verdict.Class)
	return true
}
