package manifest

import (
	"cmp"
	"fmt"
	"regexp"
)

// This file has the objects that every Istio manifest makes of a provider: the TLS
// origination, the address that applications call, and the provider's own name.

const (
	// plainPort is where applications call a provider, so that the proxy can read the call.
	plainPort = 80
	// tlsSubset has a cluster only while our DestinationRule is in force. A route to
	// it therefore fails, where a route to the bare host would go on without TLS.
	tlsSubset   = "tls"
	useWaypoint = "istio.io/use-waypoint"
)

// meshHeaders would tell a provider the caller's certificate, address, pod and labels, or the mesh's names.
var meshHeaders = []string{
	"x-forwarded-client-cert", "x-forwarded-for", "x-forwarded-host", "x-envoy-external-address", "x-envoy-internal",
	"x-envoy-peer-metadata", "x-envoy-peer-metadata-id", "x-envoy-original-host", "x-envoy-decorator-operation",
	"x-envoy-attempt-count", "x-envoy-expected-rq-timeout-ms", "x-envoy-original-path",
}

// providerObjects returns what carries calls to the providers.
func (o *Istio) providerObjects(on proxies, providers []provider) (resources []object, err error) {
	for _, p := range providers {
		if max(len(o.overrideName(p)), len(p.tlsHost())) > dnsName.longest {
			return nil, fmt.Errorf("--tls %.70q is too long to name an object after", p.host)
		}
		resources = append(resources, o.tlsOrigination(p)...)
		resources = append(resources, o.headerRemoval(on, p))
		switch {
		case o.EgressGateway != "":
			resources = append(resources, o.egressRoutes(on, p)...)
		case on.kind == sidecars:
			resources = append(resources, o.sidecarRoutes(on, p)...)
		case on.kind == waypoints:
			resources = append(resources, o.waypointRoutes(on, p)...)
		}
		resources = append(resources, o.publicHost(on, p)...)
	}
	return resources, nil
}

// address is where applications call a provider. It is empty on a gateway whose routes are the user's.
//
// It ends in .svc so that it resolves under any cluster domain, and before the node's own search domains.
func (o *Istio) address(on proxies, p provider) string {
	switch {
	case on.kind == gateways && o.EgressGateway == "":
		return ""
	case on.kind == sidecars && !o.inRootNamespace(), o.Namespace == "":
		return p.serviceName() // which an egress gateway can take over
	}
	return qualifiedName(p, o.Namespace)
}

func qualifiedName(p provider, namespace string) string {
	return p.serviceName() + "." + namespace + ".svc"
}

func (o *Istio) objectName(p provider) string { return cmp.Or(p.account, o.name()+"-"+p.host) }

func (o *Istio) networking(kind, name string, spec object) object {
	return o.resource(istioNetworking+"/v1", kind, name, spec)
}

// filterScope is the exportTo that reaches the proxies that run the filter, and hides
// an object from the rest, whose calls would not be counted.
func (o *Istio) filterScope() []string {
	if o.inRootNamespace() {
		return []string{"*"}
	}
	return []string{"."}
}

func httpPort(targetPort int) object {
	return object{"name": "http", "number": plainPort, "protocol": "HTTP", "targetPort": targetPort}
}

func originateTLS(p provider) object {
	return object{"mode": "SIMPLE", "sni": p.host, "subjectAltNames": []string{p.host}}
}

func tlsOnPlainPort(tls object) object {
	return object{"portLevelSettings": []object{{"port": object{"number": plainPort}, "tls": tls}}}
}

// tlsOrigination is the way out to a provider. An HTTPRoute cannot name a subset, so the
// bare host has TLS too. The entry comes first so that kubectl deletes it before its rule.
func (o *Istio) tlsOrigination(p provider) []object {
	name := o.objectName(p) + "-tls"
	entry := o.networking("ServiceEntry", name, object{
		"hosts": []string{p.tlsHost()}, "exportTo": o.filterScope(), "location": "MESH_EXTERNAL", "resolution": "DNS",
		"endpoints": []object{{"address": p.host}}, "ports": []object{httpPort(p.port)},
	})
	withoutAddress(entry)
	// headerRemoval sets HTTP/1.1, so TLS must not offer HTTP/2 in a mesh that upgrades to it.
	connections := nest("http.h2UpgradePolicy", "DO_NOT_UPGRADE")
	if p.account != "" {
		connections["tcp"] = object{"connectTimeout": connectTimeout}
	}
	policy := object{"tls": originateTLS(p), "connectionPool": connections}
	return []object{entry, o.networking("DestinationRule", name, object{
		"host": p.tlsHost(), "exportTo": o.filterScope(), "trafficPolicy": policy,
		"subsets": []object{{"name": tlsSubset, "trafficPolicy": object{"tls": originateTLS(p)}}},
	})}
}

// headerRemoval takes meshHeaders off in the provider's cluster. That also covers the
// routes of a user's own gateway, and the headers that Envoy adds after a route's removals.
func (o *Istio) headerRemoval(on proxies, p provider) object {
	var removals []object
	for _, header := range meshHeaders {
		removals = append(removals, object{"remove": header})
	}
	options := protocolOptions(object{
		"explicit_http_config": nest("http_protocol_options", object{}),
		"http_filters": []object{
			{"name": "envoy.filters.http.header_mutation", "typed_config": typed("filters.http.header_mutation.v3.HeaderMutation", nest("mutations.request_mutations", removals))},
			{"name": "envoy.filters.http.upstream_codec", "typed_config": typed("filters.http.upstream_codec.v3.UpstreamCodec", object{})},
		},
	})
	return o.resource(envoyFilterAPI, "EnvoyFilter", o.objectName(p)+"-tls", object{"targetRefs": on.gatewayRefs(), "configPatches": []object{{
		"applyTo": "CLUSTER", "match": nest("cluster.service", p.tlsHost()),
		"patch": object{"operation": "MERGE", "value": object{"typed_extension_protocol_options": options}},
	}}})
}

// withoutAddress keeps an entry out of Istio's DNS and waypoints, so that only routes lead to it.
// A pod in ambient mode could otherwise call it directly, and ztunnel adds no TLS.
func withoutAddress(entry object) {
	addLabel(entry, "networking.istio.io/enable-autoallocate-ip", "false")
	addLabel(entry, useWaypoint, "none")
}

// service has no endpoints. A call that no route of ours picks up is refused inside the cluster.
func (o *Istio) service(p provider) object {
	return o.resource("v1", "Service", p.serviceName(), object{
		"type": "ClusterIP", "ports": []object{{"name": "http", "port": plainPort, "appProtocol": "http"}},
	})
}

// publicHost serves applications that call the provider by its own name. Our routes take
// over from these objects, which give TLS to the proxies and routes that are not ours.
func (o *Istio) publicHost(on proxies, p provider) []object {
	ports := []object{httpPort(p.port)}
	// Where Istio answers DNS, the host gets an address at which only the entry's ports work.
	// Without this one, every application that still uses HTTPS would be cut off.
	if p.port != plainPort {
		ports = append(ports, object{"name": "https", "number": p.port, "protocol": "HTTPS"})
	}
	entry := o.networking("ServiceEntry", o.objectName(p), object{
		"hosts": []string{p.host}, "location": "MESH_EXTERNAL", "resolution": "DNS", "ports": ports,
	})
	if waypoint := on.waypoint(); waypoint != nil {
		addLabel(entry, useWaypoint, waypoint["name"])
	}
	return []object{o.networking("DestinationRule", o.objectName(p), object{"host": p.host, "trafficPolicy": tlsOnPlainPort(originateTLS(p))}), entry}
}

// routeTo is a VirtualService's rule that addresses a call to the provider, and sends it to a host in the mesh.
func routeTo(p provider, destination, match object) object {
	match["port"], destination["port"] = plainPort, object{"number": plainPort}
	return object{
		"match": []object{match}, "rewrite": object{"authority": p.host}, "route": []object{{"destination": destination}},
	}
}

// routeToProvider takes only the hosts that the filter knows for the provider's. Under
// another, such as the Service's IP address, a call would escape the limits that name it.
func routeToProvider(p provider, match object) object {
	match["authority"] = authorityIs(spellings(p))
	rule := routeTo(p, tlsDestination(p), match)
	rule["headers"] = nest("request.remove", meshHeaders)
	return rule
}

// spellings is a pattern for both of a provider's names.
func spellings(p provider) string {
	return serviceSpellings(p) + "|" + regexp.QuoteMeta(p.host) + `\.?`
}

func serviceSpellings(p provider) string { return p.serviceName() + `(\.[-a-z0-9.]*)?` }

func authorityIs(pattern string) object {
	return object{"regex": fmt.Sprintf("(?i)(%s)(:%d)?", pattern, plainPort)}
}

func tlsDestination(p provider) object { return object{"host": p.tlsHost(), "subset": tlsSubset} }

func tlsCluster(p provider) string {
	return fmt.Sprintf("outbound|%d|%s|%s", plainPort, tlsSubset, p.tlsHost())
}

// These are the names that make a routePatch match them all.
const (
	everyVirtualHost = ""
	everyRoute       = ""
)

// publicVirtualHost is where Istio puts the routes for a provider's own name.
func publicVirtualHost(p provider) string { return fmt.Sprintf("%s:%d", p.host, plainPort) }

// routePatch is an EnvoyFilter's change to some routes.
func routePatch(context, virtualHost, routeName, operation string, value object) object {
	host := given(object{"name": virtualHost, "route": given(object{"name": routeName})})
	return object{
		"applyTo": "HTTP_ROUTE", "match": object{"context": context, "routeConfiguration": object{"vhost": host}},
		"patch": object{"operation": operation, "value": value},
	}
}
