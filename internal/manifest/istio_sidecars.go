package manifest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// sidecarRoutes sends a namespace's calls straight to the provider, unless the mesh has
// an egress gateway for it. So they give way to the routes in egress.go.
func (o *Istio) sidecarRoutes(on proxies, p provider) []object {
	rule := routeToProvider(p, given(object{"sourceLabels": on.labels}))
	rule["name"] = directRouteName(p)
	return []object{
		o.service(p),
		o.networking("VirtualService", o.objectName(p), object{"hosts": []string{p.serviceName()}, "exportTo": o.filterScope(), "http": []object{rule}}),
		o.importWithPublicHost(p),
		o.resource(envoyFilterAPI, "EnvoyFilter", o.objectName(p), object{"configPatches": sidecarPatches(p, tlsCluster(p))}),
	}
}

// importWithPublicHost is for a Sidecar resource that lists the provider's own name and not ours.
// Istio adds the destinations of the VirtualServices for a listed host. This one matches no pod,
// so it makes no route and displaces none.
func (o *Istio) importWithPublicHost(p provider) object {
	return o.networking("VirtualService", o.objectName(p)+"-tls", object{
		"hosts": []string{p.host}, "exportTo": o.filterScope(),
		"http": []object{routeTo(p, tlsDestination(p), object{"sourceLabels": object{"llmlimit.internal/no-such-pod": "true"}})},
	})
}

// directRouteName lets an egress gateway find a sidecar's route to the provider, in any namespace.
func directRouteName(p provider) string { return "llmlimit-direct-" + p.host }

// sidecarPatches lead the provider's own name to a cluster, in place of any route but an egress
// gateway's. A VirtualService cannot say that: the oldest wins, whether it is the user's, which
// may lead to a port without TLS, or ours, which would carry calls round a later gateway's limits.
func sidecarPatches(p provider, cluster string) []object {
	patch := func(operation, routeName string, value object) object {
		return routePatch(sidecarOutbound, publicVirtualHost(p), routeName, operation, value)
	}
	matchPercent := func(percent int) object { return nest("match.runtime_fraction.default_value.numerator", percent) }
	return []object{
		patch("MERGE", everyRoute, matchPercent(0)),
		patch("MERGE", gatewayRouteName, matchPercent(100)),
		patch("ADD", everyRoute, object{
			"name": "default", "match": object{"prefix": "/"}, "request_headers_to_remove": meshHeaders,
			// The name, the timeout and the retries are those of the route that Istio would make.
			"route": object{
				"cluster":      cluster,
				"timeout":      "0s",
				"retry_policy": object{"retry_on": "connect-failure,refused-stream", "num_retries": 2},
			},
		}),
		refusePassthrough(p),
	}
}

// refusePassthrough stops a call that Istio would send on in clear text, as it does
// when a Sidecar resource hides the host. Such a resource hides no EnvoyFilter.
func refusePassthrough(p provider) object {
	patch := routePatch(sidecarOutbound, "allow_any", everyRoute, "INSERT_FIRST", object{
		"match": object{"prefix": "/", "headers": []object{{"name": ":authority", "string_match": object{"safe_regex": authorityIs(spellings(p))}}}},
		"direct_response": object{
			"status": http.StatusServiceUnavailable,
			"body":   object{"inline_string": "llmlimit has no route to " + p.host + " in this pod: does a Sidecar resource hide it?\n"},
		},
	})
	patch["match"].(object)["routeConfiguration"].(object)["portNumber"] = plainPort
	return patch
}

// sidecarPorts returns the ports whose calls the filter sees, or none for all of them.
// A sidecar loads the filter for each listener that matches, and can have one for every Service.
func (o *Istio) sidecarPorts(on proxies) (ports []int, err error) {
	if on.kind != sidecars {
		if len(o.Ports) > 0 {
			err = errors.New("--port is for sidecars: a gateway or a waypoint runs the filter on all its ports")
		}
		return nil, err
	}
	if len(o.TLSHosts) > 0 || o.hasPools() {
		ports = append(ports, plainPort)
	}
	for _, text := range splitAll(o.Ports) {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("--port %.70q must be a number from 1 to 65535", text)
		}
		ports = append(ports, int(port))
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}
