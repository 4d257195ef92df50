package manifest

import (
	"errors"
	"fmt"
	"slices"
)

const (
	// toGateway ends the name of the objects that take over from a manifest for sidecars.
	toGateway = "-to-gateway"
	// gatewayRouteName tells a manifest for sidecars which route to leave in force.
	gatewayRouteName = "llmlimit-gateway"
	// tlsModeLabel marks the pods that take Istio's mutual TLS.
	tlsModeLabel = "security.istio.io/tlsMode"
)

// gatewayService is the name that Istio gives to a Gateway's Service.
func (o *Istio) gatewayService() string { return o.EgressGateway + "-istio" }

func (o *Istio) checkEgressGateway() error {
	if o.Namespace == "" || len(o.TLSHosts) == 0 && !o.hasPools() {
		return errors.New("--egress-gateway needs --namespace, and --tls for each provider to route through it")
	}
	// A Service's name is stricter than a Gateway's.
	err := dnsLabel.check("--egress-gateway", o.EgressGateway)
	if err == nil && (o.EgressGateway[0] <= '9' || len(o.gatewayService()) > dnsLabel.longest) {
		err = fmt.Errorf("--egress-gateway %q must start with a letter, and have at most 57 characters", o.EgressGateway)
	}
	return err
}

// egressGateway takes calls from sidecars over mutual TLS, so that the filter knows who calls.
func (o *Istio) egressGateway() ([]object, error) {
	if err := o.checkEgressGateway(); err != nil {
		return nil, err
	}
	gateway := o.resource(gatewayAPI+"/v1", "Gateway", o.EgressGateway, object{
		"gatewayClassName": "istio",
		"infrastructure": object{
			"annotations": object{statTagsKey: statTags},
			// This keeps mutual TLS where a caller's own wildcard DestinationRule hides ours.
			"labels":        object{tlsModeLabel: "istio"},
			"parametersRef": reference("", "ConfigMap", o.memoryName()),
		},
		"listeners": []object{{"name": "mesh", "port": plainPort, "protocol": "HTTPS", "tls": object{
			"mode": "Terminate", "options": object{"gateway.istio.io/tls-terminate-mode": "ISTIO_MUTUAL"},
		}}},
	})
	// The default is a public load balancer.
	annotate(gateway, "networking.istio.io/service-type", "ClusterIP")
	// Istio completes a short name with the rule's namespace and the cluster's own domain.
	return []object{o.gatewayMemory(), gateway, o.networking("DestinationRule", o.EgressGateway, object{
		"host": o.gatewayService(), "trafficPolicy": tlsOnPlainPort(object{"mode": "ISTIO_MUTUAL"}),
	})}, nil
}

// egressRoutes leads every sidecar to the gateway, and the gateway to the provider.
func (o *Istio) egressRoutes(on proxies, p provider) []object {
	name := o.objectName(p)
	fromGateway := o.httpRoute(name, reference(gatewayAPI, "Gateway", o.EgressGateway), reference(istioNetworking, "Hostname", p.tlsHost()),
		object{"type": "RequestHeaderModifier", "requestHeaderModifier": object{"remove": meshHeaders}})
	fromGateway["spec"].(object)["hostnames"] = []string{p.host}
	// An HTTPRoute cannot name the subset, without which a missing DestinationRule would mean no TLS.
	toSubset := o.resource(envoyFilterAPI, "EnvoyFilter", name, object{"targetRefs": on.refs, "configPatches": []object{
		routePatch(gatewayContext, publicVirtualHost(p), everyRoute, "MERGE", nest("route.cluster", tlsCluster(p))),
	}})
	rule := routeTo(p, object{"host": o.gatewayService()}, object{})
	rule["name"] = gatewayRouteName
	fromSidecars := o.networking("VirtualService", name, object{"hosts": []string{p.serviceName(), p.host}, "http": []object{rule}})
	return slices.Concat([]object{toSubset, fromGateway, o.service(p), fromSidecars}, o.sidecarTakeover(p), []object{o.meshWideOverride(p)})
}

// meshWideOverride leads to the gateway where the other objects lose: to a user's older or nearer
// VirtualService, and to a manifest for sidecars whose Service is called by a longer name. Only an
// EnvoyFilter in the root namespace reaches every sidecar. One that cannot see the gateway gives 503.
func (o *Istio) meshWideOverride(p provider) object {
	gateway := fmt.Sprintf("outbound|%d||%s.%s.svc.%s", plainPort, o.gatewayService(), o.Namespace, o.ClusterDomain)
	filter := o.resource(envoyFilterAPI, "EnvoyFilter", o.overrideName(p), object{
		"priority": -1, // its route comes before that of a manifest for sidecars
		"configPatches": append(sidecarPatches(p, gateway),
			routePatch(sidecarOutbound, everyVirtualHost, directRouteName(p), "MERGE", nest("route.cluster", gateway))),
	})
	filter["metadata"].(object)["namespace"] = o.RootNamespace
	return filter
}

// overrideName has the namespace, since the root one is shared.
func (o *Istio) overrideName(p provider) string {
	return o.Namespace + "." + o.objectName(p) + toGateway
}

// sidecarTakeover claims the addresses that manifests for sidecars give out, so that one left in
// place does not bypass the gateway. Those are abbreviations of a Service's name, and Istio prefers
// an entry whose whole host they are. Only an HTTPRoute can route a host that has no dot.
func (o *Istio) sidecarTakeover(p provider) []object {
	name := o.objectName(p) + toGateway
	// The last is our own address, for which a manifest for this namespace's sidecars has a route too.
	hosts := slices.Compact([]string{p.serviceName(), qualifiedName(p, o.RootNamespace), qualifiedName(p, o.Namespace)})
	entry := o.networking("ServiceEntry", name, object{"hosts": hosts, "resolution": "STATIC", "ports": []object{httpPort(plainPort)}})
	withoutAddress(entry)
	return []object{entry, o.httpRoute(name, reference(istioNetworking, "ServiceEntry", name), object{"name": o.gatewayService()},
		object{"type": "URLRewrite", "urlRewrite": object{"hostname": p.host}})}
}

func (o *Istio) httpRoute(name string, parent, backend, filter object) object {
	backend["port"] = plainPort
	return o.resource(gatewayAPI+"/v1", "HTTPRoute", name, object{
		"parentRefs": []object{parent},
		"rules":      []object{{"backendRefs": []object{backend}, "filters": []object{filter}}},
	})
}
