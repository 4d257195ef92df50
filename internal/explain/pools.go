package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// findPool returns the pool that took the call, or nil. With a model that is the first that fits.
// With none the filter goes by what the call names, so its answer is the evidence.
func (t *trace) findPool(pools []*policy.Pool) *policy.Pool {
	for _, p := range pools {
		if t.misfit(p) != "" {
			continue
		}
		if t.named.Model != "" || chosenIn(p, t.chosen()) != nil || t.chosen() == "" && t.refusedByPool() {
			return p
		}
	}
	return nil
}

// chosen is the name of the upstream that the module chose, or "".
func (t *trace) chosen() string {
	return cmp.Or(t.exchange.Upstream, t.exchange.Call.Headers.Get("x-llmlimit-upstream"), t.exchange.Call.FilterState("llmlimit_upstream"))
}

func (t *trace) refusedByPool() bool {
	reasons := []string{"unknown_caller", "no_upstream", "state_conflict", "state_unknown", "signed", "cannot_edit", "not_held"}
	return t.exchange.Answer == nil && slices.Contains(reasons, t.exchange.Call.Headers.Get("x-llmlimit-reason"))
}

func chosenIn(p *policy.Pool, name string) *policy.Upstream {
	for _, u := range p.Upstreams {
		if u.Name == name {
			return u
		}
	}
	return nil
}

// misfit says why a pool cannot take the call, or is "".
func (t *trace) misfit(p *policy.Pool) string {
	c := &t.named
	switch field := p.Misfit(c); {
	case c.Target.Endpoint == "" && !c.OnlyForPools():
		return "the path is not a known endpoint"
	case field == policy.MisfitAPI:
		return fmt.Sprintf("it speaks the API of %s, and the call that of %s", p.API, wire.APIOf(c.Target.Endpoint, c.Headers))
	case field != "":
		_, key, _ := strings.Cut(field, ".")
		return "the call does not fit " + key
	case c.Model != "" && !p.FitsModel(c.Model):
		return "the call does not fit match.model"
	}
	return ""
}

func (e *explainer) explainPools() {
	pools := e.job.Loaded.Config.Pools
	for _, p := range pools {
		if p == e.pool {
			e.decide("pool", p.Name+" takes the call", e.pools[p.Name])
			e.explainUpstreams()
			return
		}
		e.decide("pool", "not "+p.Name+": "+cmp.Or(e.misfit(p), "the call names no model, and nothing that this pool made"), e.pools[p.Name])
	}
	if len(pools) > 0 {
		e.decide("pool", "none, so the call goes to the host that it names", "")
	}
}

func (e *explainer) explainUpstreams() {
	if e.pool.HoldsKeys && !e.named.IsKnown() {
		e.decide("caller", "unknown: it has no team key and no mTLS identity", cmp.Or(e.settings["keys"], e.settings["tenant"]))
		return
	}
	allowed := e.named.Admit().Upstreams
	if allowed != nil {
		e.decide("upstreams", cmp.Or(strings.Join(allowed, ", "), "none"), e.rule(policy.StageAdmit, "upstreams"))
	}
	for _, u := range e.pool.Upstreams {
		role := "allowed"
		if u.Name == e.chosen() {
			role = "chosen"
		} else if allowed != nil && !slices.Contains(allowed, u.Name) {
			role = "not allowed"
		}
		e.decide("upstream", fmt.Sprintf("%s (%s, tier %d): %s", u.Name, role, u.Tier, e.describeRequestTo(u)), e.upstreams[e.pool.Name+"/"+u.Name])
	}
}

// describeRequestTo leaves out the query, and names only the variable that holds a key.
func (e *explainer) describeRequestTo(u *policy.Upstream) string {
	routed := e.named.Via(u)
	path, _, _ := strings.Cut(u.PathFor(&routed), "?")
	parts := []string{u.Authority + path}
	if u.Via != u.Authority {
		parts = append(parts, "via "+u.Via)
	}
	if routed.Model != "" {
		parts = append(parts, "model "+cmp.Or(u.Model, routed.Model))
	}
	credential := "no credential"
	if u.KeyEnv != "" {
		name, value := u.CredentialHeader(&routed, "$"+u.KeyEnv)
		credential = name + ": " + value
	} else if u.IsNamedBy(&routed) && routed.Team() == "" {
		credential = "the caller's own key"
	}
	return strings.Join(append(parts, credential), ", ")
}
