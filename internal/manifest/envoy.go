package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	extensions        = "type.googleapis.com/envoy.extensions."
	wasmFilter        = "filters.http.wasm.v3.Wasm"
	connectionManager = "envoy.filters.network.http_connection_manager"
	router            = "envoy.filters.http.router"
	upstreamCluster   = "llm"

	// DefaultRateLimit is where the rate limit service listens for gRPC unless told otherwise.
	DefaultRateLimit = "127.0.0.1:8081"
)

// Envoy describes a plain Envoy in front of one provider, or of pools' upstreams.
type Envoy struct {
	Plugin
	// Module is the path of llmlimit.wasm, as Envoy sees it.
	Module string
	// Listen and Admin are IP:PORT.
	Listen, Admin string
	// Upstream is the URL for calls that no pool takes, and may be empty if there are pools.
	// Roots is the file of certificates to trust.
	Upstream, Roots string
	// RateLimit is the HOST:PORT of the service that the configuration's fleet names.
	RateLimit string
	// Watch is the path of a file for the plugin's configuration, which Envoy reads again when it changes.
	Watch string
	// Fragments leaves out all but what goes into a configuration of the user's own.
	Fragments bool
}

// Manifest returns a whole bootstrap, or its fragments.
func (o Envoy) Manifest() (*Manifest, error) {
	o.Install = cmp.Or(o.Install, Flag)
	if o.Module == "" {
		return nil, errors.New("--module must be the path of llmlimit.wasm")
	}
	chain, err := o.instances()
	accounts, accountsErr := o.accounts()
	if err = errors.Join(err, accountsErr); err != nil {
		return nil, err
	}
	var filters []object
	for _, in := range chain {
		filters = append(filters, object{"name": in.name, "typed_config": o.wasmConfig(in, "", nest("local.filename", o.Module))})
	}
	m := &Manifest{}
	if o.Watch != "" {
		last := len(filters) - 1 // a holder has nothing to change
		if filters[last], err = o.watch(m, filters[last], accounts); err != nil {
			return nil, err
		}
	}
	if names := o.keyVariables(); names != nil {
		m.note("Envoy needs these in its environment: %s", strings.Join(names, ", "))
	}
	if o.Fragments {
		o.noteRetries(m)
		return m, o.writeFragments(m, filters, accounts)
	}
	if o.Config.Fleet.Enabled() && o.RateLimit == "" {
		o.RateLimit = DefaultRateLimit
		m.note("the rate limit service is taken to be at %s; --ratelimit gives another address", DefaultRateLimit)
	}
	bootstrap, err := o.bootstrap(filters, accounts)
	if err != nil {
		return nil, err
	}
	return m, m.write(`llmlimit in Envoy, from "llmlimit manifest envoy". Run it with: envoy -c FILE`, o.addNode(bootstrap))
}

func (o *Envoy) writeFragments(m *Manifest, filters []object, accounts []account) error {
	comment := `
llmlimit for Envoy. http_filters go before the router, access_log beside them in the
HTTP connection manager, and the rest at the top of the bootstrap.`
	parts := object{"http_filters": filters, "access_log": accessLog(), "stats_config": statsConfig()}
	if len(accounts) > 0 {
		comment += "\nFor the pools, add virtual_hosts to that manager's routes, and clusters to static_resources."
		parts["http_filters"] = append(filters, routeGuard())
		parts["virtual_hosts"], parts["clusters"] = []object{o.accountsHost(accounts)}, o.accountClusters(accounts)
	}
	return m.write(comment, o.addNode(parts))
}

// protocolOptions is the value of a cluster's typed_extension_protocol_options.
func protocolOptions(members object) object {
	const message = "upstreams.http.v3.HttpProtocolOptions"
	return object{"envoy.extensions." + message: typed(message, members)}
}

func typed(message string, members object) object {
	members["@type"] = extensions + message
	return members
}

func (p Plugin) wasmConfig(in instance, rootID string, code object) object {
	vm := object{"vm_id": "llmlimit", "runtime": "envoy.wasm.runtime.v8", "code": code}
	// A holder reads no key. But a pair can share a VM, whose environment is that of the first to load.
	if names := p.keyVariables(); names != nil {
		vm["environment_variables"] = object{"host_env_keys": names}
	}
	config := object{
		"name":           in.name,
		"root_id":        rootID,
		"failure_policy": p.failurePolicy(),
		"vm_config":      vm,
		"configuration":  object{"@type": "type.googleapis.com/google.protobuf.StringValue", "value": compactJSON(in.config)},
	}
	if p.Install == Flag {
		config["allow_on_headers_stop_iteration"] = true
	}
	return typed(wasmFilter, object{"config": given(config)})
}

func accessLog() []object {
	return []object{{
		"name":         "envoy.access_loggers.stdout",
		"typed_config": typed("access_loggers.stream.v3.StdoutAccessLog", nest("log_format.json_format", logFormat())),
	}}
}

func (o *Envoy) bootstrap(filters []object, accounts []account) (object, error) {
	listen, listenErr := localAddress("--listen", o.Listen)
	admin, adminErr := localAddress("--admin", o.Admin)
	fleet, fleetErr := o.fleetClusters(o.RateLimit, upstreamCluster, innerListener)
	rest, err := o.unpooled()
	if err = errors.Join(err, listenErr, adminErr, fleetErr); err != nil {
		return nil, err
	}
	if reflect.DeepEqual(listen, admin) && !strings.HasSuffix(":"+o.Listen, ":0") {
		return nil, errors.New("--listen and --admin are the same address")
	}
	hosts := []object{{"name": "llm", "domains": []string{"*"}, "routes": []object{rest.route}}}
	if o.hasPools() {
		hosts[0]["request_headers_to_remove"] = []string{attemptHeader}
		hosts = append(hosts, o.accountsHost(accounts))
	}
	manager := o.manager("llm", slices.Concat(rest.filters, filters, []object{routerFilter(o.hasPools())}), hosts...)
	manager["access_log"] = accessLog()
	bootstrap := object{"admin": object{"address": admin}, "stats_config": statsConfig()}
	listeners := []object{{"name": "llm", "address": listen, "filter_chains": filterChains(manager)}}
	clusters := slices.Concat(rest.clusters, o.accountClusters(accounts), fleet)
	if o.hasPools() {
		var inner object
		listeners, inner = o.withFailover(listen, manager, accounts)
		clusters, bootstrap["bootstrap_extensions"], err = append(clusters, inner), internalListeners(), o.checkTenant()
	}
	bootstrap["static_resources"] = object{"listeners": listeners, "clusters": clusters}
	return bootstrap, err
}

// passage is what some calls need of a bootstrap.
type passage struct {
	route             object
	filters, clusters []object
}

// unpooled is for the calls that no pool takes.
func (o *Envoy) unpooled() (passage, error) {
	if o.Upstream == "" && o.hasPools() {
		return passage{route: refusingRoute("llm", http.StatusNotFound, noPoolMessage)}, nil
	}
	upstream, err := parseUpstream(o.Upstream)
	return passage{
		filters: []object{upstream.rewriter()}, clusters: []object{upstream.cluster(upstreamCluster, o.Roots)},
		route: object{"name": "llm", "match": object{"prefix": "/"}, "route": object{
			"cluster": upstreamCluster,
			"timeout": "0s", // the default would cut a stream short
			// With no retry_on, Envoy retries only the calls that the filter asks it to.
			"retry_policy": object{
				"retry_back_off":              object{"base_interval": "1s", "max_interval": "8s"},
				"rate_limited_retry_back_off": object{"reset_headers": []object{{"name": "retry-after", "format": "SECONDS"}}, "max_interval": "60s"},
			},
		}},
	}, err
}

func (o *Envoy) manager(name string, filters []object, virtualHosts ...object) object {
	return typed("filters.network.http_connection_manager.v3.HttpConnectionManager", object{
		"stat_prefix": name, "http_filters": filters, "route_config": object{"virtual_hosts": virtualHosts},
		"stream_idle_timeout": o.idleTimeout(),
		"upgrade_configs":     []object{{"upgrade_type": "websocket"}}, // or Envoy answers 403
	})
}

func filterChains(manager object) []object {
	return []object{{"filters": []object{{"name": connectionManager, "typed_config": manager}}}}
}

// routerFilter, if quiet, tells no provider the host that a call had before.
func routerFilter(quiet bool) object {
	config := object{}
	if quiet {
		config["suppress_envoy_headers"] = true
	}
	return object{"name": router, "typed_config": typed("filters.http.router.v3.Router", config)}
}

// idleTimeout covers the longest hold, and then a model that thinks in silence.
func (o *Envoy) idleTimeout() string {
	const thinking = 900
	hold := o.Config.Pacing.MaxHold
	for _, l := range o.Config.Limits {
		hold = max(hold, l.MaxWait)
	}
	return strconv.Itoa(thinking+int(hold.Seconds())) + "s"
}

func socketAddress(host string, port uint16) object {
	return object{"socket_address": object{"address": host, "port_value": port}}
}

// localAddress takes a bare port to mean loopback.
func localAddress(option, text string) (object, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	address, err := netip.ParseAddrPort(strings.Replace(text, "localhost:", "127.0.0.1:", 1))
	if err != nil {
		return nil, fmt.Errorf("%s must be an IP address and a port, such as 127.0.0.1:10000", option)
	}
	return socketAddress(address.Addr().String(), address.Port()), nil
}

// endpoint is a server that Envoy calls.
type endpoint struct {
	host string
	port uint16
}

var hostName = regexp.MustCompile(`^\w[-\w.]*$`)

func parseEndpoint(host, port string) (endpoint, bool) {
	number, err := strconv.ParseUint(port, 10, 16)
	return endpoint{strings.ToLower(host), uint16(number)}, err == nil && number > 0 && (hostName.MatchString(host) || net.ParseIP(host) != nil)
}

func (e endpoint) cluster(name string) object {
	return object{
		"name": name, "type": "LOGICAL_DNS", "dns_lookup_family": "V4_PREFERRED", "connect_timeout": "10s",
		"circuit_breakers": circuitBreakers(), "load_assignment": loadAssignment(name, socketAddress(e.host, e.port)),
	}
}

// Each call in progress takes a connection, and the defaults allow 1,024 and 3 retries.
const plenty = 10_000

func circuitBreakers() object {
	return object{"thresholds": []object{{
		"max_connections": plenty, "max_pending_requests": plenty, "max_requests": plenty, "max_retries": plenty / 10,
	}}}
}

func loadAssignment(cluster string, address object) object {
	return object{"cluster_name": cluster, "endpoints": []object{{"lb_endpoints": []object{nest("endpoint.address", address)}}}}
}

// upstream is the provider.
type upstream struct {
	endpoint
	authority, path string
	tls             bool
}

// parseUpstream never quotes the URL, which may hold a credential.
func parseUpstream(text string) (upstream, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err == nil && (u.User != nil || u.RawQuery != "" || u.Fragment != "") {
		return upstream{}, errors.New("--upstream must not hold a user, a password or a query: clients send their own")
	}
	if err == nil {
		port, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
		if server, valid := parseEndpoint(u.Hostname(), cmp.Or(u.Port(), port)); valid && known {
			return upstream{server, u.Host, strings.TrimRight(u.EscapedPath(), "/"), u.Scheme == "https"}, nil
		}
	}
	return upstream{}, errors.New("--upstream must be a URL with http:// or https:// and a host, such as https://api.openai.com")
}

// rewriter addresses a request to the provider. A route would do so only after the
// filter, which knows a provider by its host. Both strings are ASCII with no quote or backslash.
func (u upstream) rewriter() object {
	script := fmt.Sprintf("function envoy_on_request(handle)\n  local headers = handle:headers()\n  headers:replace(\":authority\", %q)\n", u.authority)
	if u.path != "" {
		script += fmt.Sprintf("  headers:replace(\":path\", %q .. (headers:get(\":path\") or \"\"))\n", u.path)
	}
	return luaFilter("provider_host", script+"end\n")
}

func luaFilter(name, script string) object {
	return object{"name": name, "typed_config": typed("filters.http.lua.v3.Lua", nest("default_source_code.inline_string", script))}
}

func (u upstream) cluster(name, roots string) object {
	cluster := u.endpoint.cluster(name)
	if !u.tls {
		return cluster
	}
	kind, sni := "DNS", u.host
	if net.ParseIP(u.host) != nil {
		kind, sni = "IP_ADDRESS", ""
	}
	cluster["transport_socket"] = object{
		"name": "envoy.transport_sockets.tls",
		"typed_config": typed("transport_sockets.tls.v3.UpstreamTlsContext", given(object{
			"sni": sni,
			"common_tls_context": nest("validation_context", object{
				"trusted_ca":                    object{"filename": roots},
				"match_typed_subject_alt_names": []object{{"san_type": kind, "matcher": object{"exact": u.host}}},
			}),
		})),
	}
	return cluster
}
