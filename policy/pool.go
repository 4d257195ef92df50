package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/internal/wire"
)

const maxPools, maxUpstreams = 1000, 64

// Pool is upstreams of one API, any of which can serve the calls that fit.
type Pool struct {
	Name      string
	Upstreams []*Upstream
	// API is "" if no upstream's URL shows it.
	API wire.API
	// HoldsKeys means that an upstream has a vendor's key, so that only known callers may use the pool.
	HoldsKeys bool

	// conditions are its match, but for models, which is nil if any model fits.
	conditions []condition
	models     *patterns
}

func (c *Config) readPools(n node) {
	n.List(func(item node) {
		c.Pools = append(c.Pools, c.readPool(item))
		if len(c.Pools) > maxPools {
			n.Fail("there are more than %d pools", maxPools)
		}
	})
	if len(c.Pools) > 0 && c.Shadow {
		n.Fail("a filter in shadow changes no call, so it cannot have pools: put shadow on the limits instead")
	}
}

func (c *Config) readPool(n node) *Pool {
	p := &Pool{}
	n.Object(fields{
		"name":  func(n node) { p.Name = n.Text(safeName) },
		"match": p.readMatch,
		"upstreams": func(n node) {
			n.List(func(item node) { c.addUpstream(item, p, readUpstream(item)) })
		},
	})
	switch {
	case p.Name == "":
		n.Fail("a pool needs a name")
	case slices.ContainsFunc(c.Pools, func(other *Pool) bool { return strings.EqualFold(other.Name, p.Name) }):
		n.Fail("another pool is already named %s", document.Quote(p.Name))
	case len(p.Upstreams) == 0:
		n.Fail("the pool %s needs upstreams", document.Quote(p.Name))
	case p.HoldsKeys && len(c.Keys) == 0 && !c.Tenant.isVerified():
		n.Fail("the pool %s holds vendor keys, so it must say who may use it: list the teams' own keys under `keys`, "+
			"or set `tenant` to namespace or principal for callers with an mTLS identity", document.Quote(p.Name))
	}
	return p
}

func (c *Config) addUpstream(n node, p *Pool, u *Upstream) {
	sameName := c.Upstream(u.Name)
	switch {
	case len(p.Upstreams) == maxUpstreams:
		n.Fail("a pool can have %d upstreams at most", maxUpstreams)
	case slices.ContainsFunc(p.Upstreams, func(other *Upstream) bool { return other.Tag == u.Tag }):
		n.Fail("another upstream of this pool is already named %s", document.Quote(u.Name))
	case sameName != nil && (sameName.Scheme != u.Scheme || sameName.Authority != u.Authority || sameName.KeyEnv != u.KeyEnv):
		n.Fail("another pool has an upstream named %s with another host or key: a name stands for one account", document.Quote(u.Name))
	case u.API != "" && p.API != "" && u.API != p.API:
		u.urlAt.failAt(n, "speaks the API of "+string(u.API)+", but the pool's other upstreams speak that of "+string(p.API)+
			". Calls are not translated. If it does serve that API here, say so with `api: "+string(p.API)+"`")
	case u.API != "":
		p.API = u.API
	}
	p.Upstreams, p.HoldsKeys = append(p.Upstreams, u), p.HoldsKeys || u.KeyEnv != ""
}

// Upstream returns the first upstream of that name in any pool, or nil.
func (c *Config) Upstream(name string) *Upstream {
	for _, p := range c.Pools {
		if u := p.Tagged(tagOf(name)); u != nil {
			return u
		}
	}
	return nil
}

// Tagged returns the pool's upstream that has a tag, or nil.
func (p *Pool) Tagged(tag wire.Tag) *Upstream {
	for _, u := range p.Upstreams {
		if u.Tag == tag {
			return u
		}
	}
	return nil
}

func (p *Pool) readMatch(n node) {
	known := matchFields(func(k condition, written []writtenPattern) {
		if futile := firstFutile(&k, written); futile != nil {
			mention{field: futile.Field, offset: futile.Offset}.failAt(n, futile.Reason)
		}
		if k.key == "model" {
			p.models = k.patterns
		} else {
			p.conditions = append(p.conditions, k)
		}
	})
	delete(known, "upstream")
	n.Object(known)
}

// FitsHeaders reports whether the call fits the pool in all but its model.
func (p *Pool) FitsHeaders(c *Call) bool { return p.Misfit(c) == "" }

// MisfitAPI is what Misfit returns for a call in another API.
const MisfitAPI = "api"

// Misfit returns "" if FitsHeaders is true, and otherwise MisfitAPI or the field of the match that rules the call out.
func (p *Pool) Misfit(c *Call) string {
	for i := range p.conditions {
		if k := &p.conditions[i]; !k.holds(c) {
			return k.field
		}
	}
	if p.API != "" && p.API != wire.APIOf(c.Target.Endpoint, c.Headers) {
		return MisfitAPI
	}
	return ""
}

// FitsModel reports whether the pool is for a model. It takes the name as a request writes it.
func (p *Pool) FitsModel(model string) bool {
	if p.models == nil {
		return true
	}
	model = strings.ToLower(model)
	if p.models.namesLongModels && strings.HasPrefix(model, "gemini") {
		return p.models.matchEither(model, modelsFolder+model)
	}
	return p.models.matchEither(model, strings.TrimPrefix(model, modelsFolder))
}

// FitsAnyModel reports whether the pool's match leaves the model out.
func (p *Pool) FitsAnyModel() bool { return p.models == nil }

type routing struct {
	upstream *Upstream
	endpoint wire.Endpoint
}

// Via returns the call as it is once it goes to an upstream. Only its provider and upstream
// change: its host, path, model, key and tenant stay those that the caller gave.
func (c *Call) Via(u *Upstream) Call {
	// These are found now, as they depend on the provider that the caller named.
	_, _, _ = c.Key(), c.Tenant(), c.Client()
	routed, e, key := *c, c.engine, routing{u, c.Target.Endpoint}
	provider, known := e.upstreamProviders[key]
	if !known {
		provider = e.identify.decide(&Call{engine: e, Target: c.Target, Headers: wire.Headers{
			{":method", c.Headers.Get(":method")}, {":authority", u.Authority}, {":path", u.PathFor(c)},
		}})
		e.upstreamProviders[key] = provider
	}
	routed.Upstream, routed.provider, routed.namedProvider = u, cmp.Or(provider, &unknownProvider), c.provider
	return routed
}

// Provider returns the provider that the call is for.
func (c *Call) Provider() *Provider { return c.provider }

// UpstreamName is "" unless a pool has taken the call.
func (c *Call) UpstreamName() string {
	if c.Upstream == nil {
		return ""
	}
	return c.Upstream.Name
}

// AccountName is the upstream's name in a pool, and otherwise the digest of the caller's key.
func (c *Call) AccountName() string {
	if c.Upstream != nil {
		return c.Upstream.Name
	}
	return c.Key()
}

// unknownProvider stands in where a call that only a pool can serve shows no provider.
var unknownProvider = Provider{Name: "openai-compatible"}

// OnlyForPools reports whether the call has a team's key or an id that a pool has tagged. Either shows that it is an LLM call.
func (c *Call) OnlyForPools() bool {
	if len(c.engine.config.Pools) == 0 || c.Target.Endpoint == "" {
		return false
	}
	_, tags := wire.UntagPath(c.Headers.Get(":path"))
	return tags.Count > 0 || c.Team() != ""
}

// AdmissionVariesByUpstream is false if a call meets the same limits and access rules at every upstream.
func (e *Engine) AdmissionVariesByUpstream() bool {
	return e.config.Plan != nil || slices.ContainsFunc(e.config.Limits, func(l *Limit) bool {
		return l.upstreams != nil || len(l.providers) > 0 || l.Count == CountProvider ||
			slices.Contains(l.Per, Selector{Kind: SelectUpstream}) || slices.Contains(l.Per, Selector{Kind: SelectProvider})
	})
}
