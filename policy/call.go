package policy

import (
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// Call is one request, as the policy sees it. Engine.Begin fills it.
//
// The strings that its methods return may be slices of Headers.
type Call struct {
	Headers wire.Headers
	Target  wire.Target
	// Model, in lower case, Doubtful and Stream are the filter's to set, once it knows them.
	Model            string
	Doubtful, Stream bool
	// Upstream is nil unless the call has come from Via.
	Upstream *Upstream
	// UnknownPathOwner is set for a POST that is not taken for an LLM call, to a host that also serves those.
	UnknownPathOwner *Provider

	// writtenModel is the body's spelling of Model, if that is longer.
	writtenModel string
	// sentModel is the body's, in its own case.
	sentModel string
	options   options
	// routedEarly means that Describe has followed Via. namedProvider is the provider from before that.
	routedEarly   bool
	namedProvider *Provider

	engine   *Engine
	provider *Provider
	client   *Client
	token    lazyClaims

	host, key, tenant, shownTenant, routeName, peer lazyText
	// These are in lower case, for matching.
	foldedTenant, foldedPath lazyText
}

// lazyText is a value that is worked out when it is first needed.
type lazyText struct {
	text  string
	known bool
}

func (l *lazyText) get(c *Call, find func(*Call) string) string {
	if !l.known {
		*l = lazyText{find(c), true}
	}
	return l.text
}

// unidentified returns the call as the identify stage saw it.
func (c *Call) unidentified() *Call {
	return &Call{engine: c.engine, Headers: c.Headers, Target: c.Target}
}

// ProviderName is "" until the call has been identified.
func (c *Call) ProviderName() string {
	if c.provider == nil {
		return ""
	}
	return c.provider.Name
}

// Host returns the request's host in lower case, with no port and no final dot.
// For an alias it returns the host that the alias stands for.
func (c *Call) Host() string { return c.host.get(c, findHost) }

func findHost(c *Call) string {
	host, ok := c.Headers.Lookup(":authority")
	if !ok {
		host = c.Headers.Get("host")
	}
	host = hostName(host)
	firstLabel, _, _ := strings.Cut(host, ".")
	if actual, isAlias := c.engine.config.HostAliases[firstLabel]; isAlias {
		return actual
	}
	return host
}

func hostName(authority string) string {
	host := authority[strings.LastIndexByte(authority, '@')+1:] // what precedes it may be a password
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && !strings.HasSuffix(host, "]") {
		host = host[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

func (c *Call) path() string { return wire.CleanPath(c.untaggedPath()) }

// untaggedPath is what every rule must see, since it is what a pool sends on.
func (c *Call) untaggedPath() string {
	path := c.Headers.Get(":path")
	if len(c.engine.config.Pools) > 0 {
		path, _ = wire.UntagPath(path)
	}
	return path
}

// The paths of Envoy's attributes. As variables they cost no allocation to pass.
var (
	routeProperty  = []string{"xds", "route_name"}
	peerProperties = [][]string{
		{"connection", "uri_san_peer_certificate"},
		{"connection", "dns_san_peer_certificate"},
		{"connection", "subject_peer_certificate"},
		// An Istio waypoint ends mutual TLS on another listener, which leaves the caller's identity here.
		{"filter_state", "io.istio.peer_principal"},
	}
)

func (c *Call) route() string {
	return c.routeName.get(c, func(c *Call) string { return c.engine.env.Property(routeProperty...) })
}

// principal takes the parts of a certificate in the order that Envoy's RBAC filter does.
func (c *Call) principal() string {
	return c.peer.get(c, func(c *Call) string {
		for _, path := range peerProperties {
			if name := c.engine.env.Property(path...); name != "" {
				return name
			}
		}
		return ""
	})
}

// namespace reads spiffe://DOMAIN/ns/NAMESPACE/sa/ACCOUNT.
func (c *Call) namespace() string {
	id, isSPIFFE := strings.CutPrefix(c.principal(), "spiffe://")
	_, path, _ := strings.Cut(id, "/")
	path, ok := strings.CutPrefix(path, "ns/")
	if !isSPIFFE || !ok {
		return ""
	}
	namespace, _, _ := strings.Cut(path, "/")
	return namespace
}

// sentTenant is the tenant that rules go by. It could be a credential, so only Tenant may be shown.
func (c *Call) sentTenant() string {
	if c.tenant.known {
		return c.tenant.text
	}
	// This is also the tenant stage's own input.tenant.
	c.tenant = lazyText{c.configuredTenant(), true}
	if e := c.engine; e.program != e.builtin {
		if chosen := e.tenant.decide(c); chosen.known {
			c.tenant = chosen
		}
	}
	return c.tenant.text
}

// Select returns the call's value for a selector, or "" if it has none. See ShownBucket for what may be shown.
func (c *Call) Select(s Selector) string {
	switch s.Kind {
	case SelectKey:
		return c.Key()
	case SelectTenant:
		return c.sentTenant()
	case SelectModel:
		return c.Model
	case SelectProvider:
		return c.ProviderName()
	case SelectHost:
		return c.Host()
	case SelectRoute:
		return c.route()
	case SelectPrincipal:
		return c.principal()
	case SelectNamespace:
		return c.namespace()
	case SelectUpstream:
		return c.UpstreamName()
	case SelectHeader:
		return c.selectHeader(s.Name)
	default:
		return c.selectClaim(s.Name)
	}
}

// selectHeader takes the last of a repeated header. That is the one a gateway
// appended, and a caller gains no new bucket by adding others before it.
func (c *Call) selectHeader(name string) string {
	for i := len(c.Headers) - 1; i >= 0; i-- {
		if c.Headers[i][0] == name {
			return strings.TrimSpace(c.visible(name, c.Headers[i][1]))
		}
	}
	return ""
}

// Client says how the calling SDK retries.
func (c *Call) Client() *Client {
	if c.client == nil {
		c.client = c.engine.client.decide(c)
		if c.Target.GRPC != nil {
			c.client = withDeadline(c.client, c.Headers)
		}
	}
	return c.client
}
