package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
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

// Envoy describes a plain Envoy in front of one provider.
type Envoy struct {
	Plugin
	// Module is the path of llmlimit.wasm, as Envoy sees it.
	Module string
	// Listen and Admin are IP:PORT.
	Listen, Admin string
	// Upstream is the provider's URL, and Roots the file of certificates to trust for it.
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
	if err != nil {
		return nil, err
	}
	var filters []object
	for _, in := range chain {
		filters = append(filters, object{"name": in.name, "typed_config": o.wasmConfig(in, "", nest("local.filename", o.Module))})
	}
	m := &Manifest{}
	if o.Watch != "" {
		last := len(filters) - 1 // a holder has nothing to change
		if filters[last], err = o.watch(m, filters[last]); err != nil {
			return nil, err
		}
	}
	if o.Fragments {
		o.noteRetries(m)
		return m, m.write(`
llmlimit for Envoy. http_filters go before the router, access_log beside them in the
HTTP connection manager, and the rest at the top of the bootstrap.`,
			o.addNode(object{"http_filters": filters, "access_log": accessLog(), "stats_config": statsConfig()}))
	}
	if o.Config.Fleet.Enabled() && o.RateLimit == "" {
		o.RateLimit = DefaultRateLimit
		m.note("the rate limit service is taken to be at %s; --ratelimit gives another address", DefaultRateLimit)
	}
	bootstrap, err := o.bootstrap(filters)
	if err != nil {
		return nil, err
	}
	return m, m.write(`llmlimit in Envoy, from "llmlimit manifest envoy". Run it with: envoy -c FILE`, o.addNode(bootstrap))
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
	config := object{
		"name":           in.name,
		"root_id":        rootID,
		"failure_policy": p.failurePolicy(),
		"vm_config":      object{"vm_id": "llmlimit", "runtime": "envoy.wasm.runtime.v8", "code": code},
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

func (o *Envoy) bootstrap(filters []object) (object, error) {
	listen, listenErr := localAddress("--listen", o.Listen)
	admin, adminErr := localAddress("--admin", o.Admin)
	fleet, fleetErr := o.fleetClusters(o.RateLimit, upstreamCluster)
	upstream, err := parseUpstream(o.Upstream)
	if err = errors.Join(err, listenErr, adminErr, fleetErr); err != nil {
		return nil, err
	}
	if reflect.DeepEqual(listen, admin) && !strings.HasSuffix(":"+o.Listen, ":0") {
		return nil, errors.New("--listen and --admin are the same address")
	}
	filters = append(append([]object{upstream.rewriter()}, filters...),
		object{"name": router, "typed_config": typed("filters.http.router.v3.Router", object{})})
	manager := typed("filters.network.http_connection_manager.v3.HttpConnectionManager", object{
		"stat_prefix": "llm", "http_filters": filters, "access_log": accessLog(),
		"stream_idle_timeout": o.idleTimeout(),
		"upgrade_configs":     []object{{"upgrade_type": "websocket"}}, // or Envoy answers 403
		"route_config": object{"virtual_hosts": []object{{"name": "llm", "domains": []string{"*"}, "routes": []object{{
			"name": "llm", "match": object{"prefix": "/"}, "route": object{
				"cluster": upstreamCluster,
				"timeout": "0s", // the default would cut a stream short
				// With no retry_on, Envoy retries only the calls that the filter asks it to.
				"retry_policy": object{
					"retry_back_off":              object{"base_interval": "1s", "max_interval": "8s"},
					"rate_limited_retry_back_off": object{"reset_headers": []object{{"name": "retry-after", "format": "SECONDS"}}, "max_interval": "60s"},
				},
			},
		}}}}},
	})
	return object{
		"admin":        object{"address": admin},
		"stats_config": statsConfig(),
		"static_resources": object{
			"listeners": []object{{
				"name": "llm", "address": listen,
				"filter_chains": []object{{"filters": []object{{"name": connectionManager, "typed_config": manager}}}},
			}},
			"clusters": append([]object{upstream.cluster(o.Roots)}, fleet...),
		},
	}, nil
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
	// Each call in progress takes a connection, and the defaults allow 1,024 and 3 retries.
	const plenty = 10_000
	return object{
		"name": name, "type": "LOGICAL_DNS", "dns_lookup_family": "V4_PREFERRED", "connect_timeout": "10s",
		"circuit_breakers": object{"thresholds": []object{{
			"max_connections": plenty, "max_pending_requests": plenty, "max_requests": plenty, "max_retries": plenty / 10,
		}}},
		"load_assignment": object{"cluster_name": name, "endpoints": []object{{
			"lb_endpoints": []object{nest("endpoint.address", socketAddress(e.host, e.port))},
		}}},
	}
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
	return object{"name": "provider_host", "typed_config": typed("filters.http.lua.v3.Lua", nest("default_source_code.inline_string", script+"end\n"))}
}

func (u upstream) cluster(roots string) object {
	cluster := u.endpoint.cluster(upstreamCluster)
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
