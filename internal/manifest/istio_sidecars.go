package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// sidecarRoutes sends a namespace's calls straight to the provider, unless the mesh has
// an egress gateway for it. So they give way to the routes in egress.go.
func (o *Istio) sidecarRoutes(on proxies, p provider) []object {
	return []object{
		o.service(p),
		o.networking("VirtualService", o.objectName(p), object{
			"hosts": []string{p.serviceName()}, "exportTo": o.filterScope(),
			"http": []object{routeToProvider(p, given(object{"sourceLabels": on.labels}))},
		}),
		o.publicHostPatch(p),
	}
}

// publicHostPatch gives the provider's own name our route, in place of any other but an egress
// gateway's. A VirtualService cannot say that: the oldest wins, whether it is the user's, which
// may lead to a port without TLS, or ours, which would carry calls round a later gateway's limits.
func (o *Istio) publicHostPatch(p provider) object {
	patch := func(operation, routeName string, value object) object {
		return routePatch(sidecarOutbound, p, routeName, object{"operation": operation, "value": value})
	}
	matchPercent := func(percent int) object { return nest("match.runtime_fraction.default_value.numerator", percent) }
	return o.resource(envoyFilterAPI, "EnvoyFilter", o.objectName(p), object{"configPatches": []object{
		patch("MERGE", everyRoute, matchPercent(0)),
		patch("MERGE", gatewayRouteName, matchPercent(100)),
		patch("ADD", everyRoute, object{
			"name": "default", "match": object{"prefix": "/"}, "request_headers_to_remove": meshHeaders,
			// The name, the timeout and the retries are those of the route that Istio would make.
			"route": object{
				"cluster":      tlsCluster(p),
				"timeout":      "0s",
				"retry_policy": object{"retry_on": "connect-failure,refused-stream", "num_retries": 2},
			},
		}),
	}})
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
	if len(o.TLSHosts) > 0 {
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
