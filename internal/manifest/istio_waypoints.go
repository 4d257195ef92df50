package manifest

import (
	"errors"
	"fmt"
	"net/http"
)

// waypointRoutes takes both of a provider's names through a waypoint.
func (o *Istio) waypointRoutes(on proxies, p provider) []object {
	service := o.service(p)
	addLabel(service, useWaypoint, on.waypoint()["name"])
	return []object{service, o.networking("VirtualService", o.objectName(p), object{
		"hosts": []string{p.serviceName(), p.host}, "exportTo": []string{"."},
		"http": []object{refuseSidecars(p), routeToProvider(p, object{})},
	})}
}

// refuseSidecars is a first rule. A sidecar goes round a waypoint, and would follow the next one itself, uncounted.
func refuseSidecars(p provider) object {
	return object{
		"match": []object{{"sourceLabels": object{tlsModeLabel: "istio"}, "authority": authorityIs(serviceSpellings(p))}},
		"directResponse": object{
			"status": http.StatusServiceUnavailable,
			"body":   object{"string": "llmlimit runs on a waypoint, which a pod with a sidecar does not use\n"},
		},
	}
}

// waypointFleet makes Istio send a waypoint the rate limit service's cluster. A waypoint
// otherwise gets only the clusters that its routes lead to. The EnvoyFilter patches nothing.
func (o *Istio) waypointFleet(on proxies) ([]object, error) {
	service, valid := istioClusterService(o.Config.Fleet.Cluster)
	if !valid {
		return nil, fmt.Errorf("fleet.cluster is %q, and a waypoint has only clusters with names such as %s", o.Config.Fleet.Cluster, exampleIstioCluster)
	}
	targets := on.gatewayRefs()
	if len(targets) == 0 {
		return nil, errors.New("fleet needs --waypoint NAME: Istio gives the rate limit service's cluster only to a waypoint that is named itself")
	}
	filter := o.resource(envoyFilterAPI, "EnvoyFilter", o.name()+"-fleet", object{"targetRefs": targets})
	annotate(filter, "envoyfilter.istio.io/referenced-services", service.host)
	return []object{filter}, nil
}
