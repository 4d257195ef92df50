package rig

import (
	"encoding/json"
	"maps"
	"slices"
)

// Object is a piece of JSON configuration.
type Object = map[string]any

// JSON returns a value of plain data as JSON.
func JSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// With returns a copy of o with the members of more added.
func With(o, more Object) Object {
	merged := Object{}
	maps.Copy(merged, o)
	maps.Copy(merged, more)
	return merged
}

// Typed returns the configuration of an Envoy extension, such as "filters.http.lua.v3.Lua".
func Typed(message string, members Object) Object {
	return With(members, Object{"@type": "type.googleapis.com/envoy.extensions." + message})
}

// Filter returns an entry of http_filters.
func Filter(name, message string, members Object) Object {
	return Object{"name": name, "typed_config": Typed("filters.http."+name+".v3."+message, members)}
}

// Wasm returns a wasm filter. With flag, its paused headers still let the body through.
func Wasm(module, name, configuration string, flag bool) Object {
	return Filter("wasm", "Wasm", Object{"config": Object{
		"name":                            name,
		"allow_on_headers_stop_iteration": flag,
		"configuration":                   Object{"@type": "type.googleapis.com/google.protobuf.StringValue", "value": configuration},
		"vm_config": Object{
			"runtime": "envoy.wasm.runtime.v8", "code": Object{"local": Object{"filename": module}},
			"environment_variables": Object{"host_env_keys": vendorVariables()},
		},
	}})
}

// Install is a way to put the filter in a chain.
type Install string

// The installs.
const (
	Flag     Install = "flag"   // one instance, with allow_on_headers_stop_iteration
	Pair     Install = "pair"   // a holder and a reader, without it
	Single   Install = "single" // one instance, without it
	NoFilter Install = "no-filter"
)

// Filters returns the built filter, with the given configuration, in this install.
func (i Install) Filters(name string, config Object) []Object {
	instance := func(suffix string, extra Object) Object {
		return Wasm(Path("build", "llmlimit.wasm"), name+suffix, JSON(With(config, extra)), i == Flag)
	}
	switch i {
	case NoFilter:
		return nil
	case Pair:
		return []Object{instance("-holder", Object{"role": "holder"}), instance("-reader", Object{"role": "reader"})}
	}
	return []Object{instance("", nil)}
}

func address(port int) Object {
	return Object{"socket_address": Object{"address": "127.0.0.1", "port_value": port}}
}

// Cluster returns a cluster of one loopback server.
func Cluster(name string, port int, http2 bool) Object {
	protocol := "http_protocol_options"
	if http2 {
		protocol = "http2_protocol_options"
	}
	const plenty = 10000
	return Object{
		"name": name, "connect_timeout": "30s",
		"circuit_breakers": Object{"thresholds": []Object{{"max_connections": plenty, "max_pending_requests": plenty, "max_requests": plenty, "max_retries": plenty}}},
		"load_assignment":  Object{"cluster_name": name, "endpoints": []Object{{"lb_endpoints": []Object{{"endpoint": Object{"address": address(port)}}}}}},
		"typed_extension_protocol_options": Object{
			"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": Typed("upstreams.http.v3.HttpProtocolOptions", Object{"explicit_http_config": Object{protocol: Object{}}}),
		},
	}
}

// Listener sends HTTP/1.1 and cleartext HTTP/2 through Filters to the cluster of the same Name.
type Listener struct {
	Name    string
	Filters []Object
	// Route holds extra members for the route.
	Route Object
	// BufferLimit is in bytes; 0 leaves Envoy's default.
	BufferLimit int
	// RetryOn gives the route retries of its own, as Istio's routes have.
	RetryOn string
	// Upgrades lets WebSockets through.
	Upgrades bool
	// AccessLog is as in Setup.
	AccessLog Object
	// Pooled names the upstreams of pools. Each has a route, to the cluster Name-UPSTREAM.
	Pooled []string
}

func (l Listener) route(match Object, cluster string) Object {
	return With(Object{"match": With(match, Object{"prefix": "/"}), "route": Object{
		"cluster": cluster, "timeout": "0s",
		"retry_policy": Object{ // as in envoy.yaml
			"retry_on":                    l.RetryOn,
			"retry_back_off":              Object{"base_interval": "1s", "max_interval": "8s"},
			"rate_limited_retry_back_off": Object{"reset_headers": []Object{{"name": "retry-after", "format": "SECONDS"}}, "max_interval": "60s"},
		},
	}}, l.Route)
}

func (l Listener) routes() (routes []Object) {
	for _, name := range l.Pooled {
		chosen := Object{"headers": []Object{{"name": UpstreamHeader, "string_match": Object{"exact": name}}}}
		routes = append(routes, With(l.route(chosen, l.Name+"-"+name), Object{"request_headers_to_remove": []string{UpstreamHeader}}))
	}
	return append(routes, l.route(nil, l.Name))
}

// Object returns the listener's configuration. Envoy chooses the port.
func (l Listener) Object() Object {
	manager := Typed("filters.network.http_connection_manager.v3.HttpConnectionManager", Object{
		"stat_prefix":  l.Name,
		"route_config": Object{"virtual_hosts": []Object{{"name": "all", "domains": []string{"*"}, "routes": l.routes()}}},
		"http_filters": append(slices.Clone(l.Filters), Filter("router", "Router", nil)),
	})
	listener := Object{
		"name": l.Name, "address": address(0), "enable_reuse_port": false,
		"connection_balance_config": Object{"exact_balance": Object{}}, // so that every worker takes part
		"filter_chains":             []Object{{"filters": []Object{{"name": "http", "typed_config": manager}}}},
	}
	if l.Upgrades {
		manager["upgrade_configs"] = []Object{{"upgrade_type": "websocket"}}
	}
	if l.AccessLog != nil {
		manager["access_log"] = []Object{{"name": "file", "typed_config": Typed("access_loggers.file.v3.FileAccessLog", l.AccessLog)}}
	}
	if l.BufferLimit > 0 {
		const smallestWindow = 65535 // which is HTTP/2's buffer limit
		listener["per_connection_buffer_limit_bytes"] = l.BufferLimit
		manager["http2_protocol_options"] = Object{"initial_stream_window_size": max(l.BufferLimit, smallestWindow)}
	}
	return listener
}

// Bootstrap returns a whole Envoy configuration.
func Bootstrap(listener Listener, clusters ...Object) Object {
	return Object{
		"admin":            Object{"address": address(0)},
		"static_resources": Object{"listeners": []Object{listener.Object()}, "clusters": clusters},
	}
}
