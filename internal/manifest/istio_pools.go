package manifest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// This file leads calls to pools in Istio, and from there to the accounts.
//
// Istio delivers a plugin and its routes apart, and either can be missing. So on a gateway or a waypoint
// a pool takes only calls whose route has the name that entryRoute gives. That name comes from the same
// object as the routes to the accounts.

// poolService stands for the pools where a provider would have an address: llmlimit-pools.
var poolService = provider{host: "pools"}

func (o *Istio) entryRoute() string { return "pools." + o.privateDomain() }

// entryHost is how sidecars address the pools at an egress gateway.
func (o *Istio) entryHost() string { return o.name() + ".pools.llmlimit.internal" }

func (o *Istio) checkPools(on proxies) error {
	ownGateway := on.kind == gateways && o.EgressGateway == ""
	switch keys := o.keyVariables(); {
	case !o.hasPools():
		return nil
	case on.kind == sidecars && len(keys) > 0:
		return fmt.Errorf("a sidecar would need %s in its environment, where the owner of each pod could read it.\n"+
			"Put pools that hold vendor keys on a gateway (--egress-gateway or --gateway) or a waypoint", strings.Join(keys, ", "))
	case slices.ContainsFunc(keys, func(name string) bool { return strings.HasPrefix(name, "ISTIO_META") }):
		return errors.New("key_env cannot start with ISTIO_META: Istio copies such variables into the proxy's metadata")
	case o.Namespace == "":
		return errors.New("pools need --namespace, which is part of their address")
	case on.kind == waypoints && (on.waypoint() == nil || len(on.refs) > 1):
		return errors.New("pools need --waypoint NAME, one waypoint to send their calls through")
	case ownGateway && o.Host == "":
		return errors.New("pools on a gateway of your own need --host, the host name of the routes whose calls they may take")
	case !ownGateway && o.Host != "":
		return errors.New("--host is for a gateway of your own: here the pools are at the Service " + poolService.serviceName())
	}
	return nil
}

// poolObjects also ties the pools in config to the routes.
func (o *Istio) poolObjects(on proxies, providers []provider, config object) (resources []object, err error) {
	accounts, err := o.accounts()
	if err != nil || len(accounts) == 0 {
		return nil, err
	}
	for _, a := range accounts {
		objects, err := o.accountObjects(on, a)
		if err != nil {
			return nil, err
		}
		resources = append(resources, objects...)
	}
	switch on.kind {
	case sidecars: // which hold no vendor's key
		return append(resources, o.sidecarPools(on, accounts)...), nil
	case waypoints:
		resources = append(resources, o.waypointPools(on, accounts)...)
	case gateways:
		resources = append(resources, o.gatewayPools(on, providers, accounts))
	}
	if o.EgressGateway != "" {
		resources = append(resources, o.egressPools(accounts)...)
	}
	return resources, requireRoute(config, o.entryRoute())
}

// requireRoute keeps pools to the calls that came by a route of that name.
func requireRoute(config object, name string) error {
	for _, pool := range members(config, "pools") {
		match, _ := pool["match"].(object)
		if match["route"] != nil {
			return errors.New("take route out of the pools' match: the manifest sets it, so that a pool takes no call where its routes are missing")
		}
		if match == nil {
			match = object{}
		}
		match["route"], pool["match"] = name, match
	}
	return nil
}

func (o *Istio) poolsName() string { return o.name() + "-pools" }

func addVirtualHost(context string, host object) object {
	return object{"applyTo": "VIRTUAL_HOST", "match": object{"context": context}, "patch": object{"operation": "ADD", "value": host}}
}

func (o *Istio) poolFilter(on proxies, patches ...object) object {
	return o.resource(envoyFilterAPI, "EnvoyFilter", o.poolsName(), on.patching(patches))
}

// gatewayPools is one object, so that a table of routes has the entry only if it has the private names too.
func (o *Istio) gatewayPools(on proxies, providers []provider, accounts []account) object {
	patches := []object{addVirtualHost(gatewayContext, o.privateHost(accounts, o.meshCluster, meshHeaders))}
	rename := func(virtualHost string) object {
		return routePatch(gatewayContext, virtualHost, everyRoute, "MERGE", object{"name": o.entryRoute()})
	}
	if o.EgressGateway == "" {
		patch := rename(everyVirtualHost)
		patch["match"].(object)["routeConfiguration"] = nest("vhost.domainName", o.Host)
		return o.poolFilter(on, append(patches, patch)...)
	}
	for _, p := range providers {
		patches = append(patches, rename(publicVirtualHost(p)))
	}
	return o.poolFilter(on, append(patches, addVirtualHost(gatewayContext, object{
		"name": o.entryHost(), "domains": []string{o.entryHost()},
		"routes": []object{refusingRoute(o.entryRoute(), http.StatusNotFound, noPoolMessage)},
	}))...)
}

// egressPools leads sidecars to the gateway, and has them send a call again when the filter there says so.
func (o *Istio) egressPools(accounts []account) []object {
	rule := routeTo(provider{host: o.entryHost()}, object{"host": o.gatewayService()}, object{})
	rule["name"] = o.entryRoute() + toGateway
	policy := failoverPolicy(accounts)
	policy["retry_on"] = "retriable-headers,connect-failure,refused-stream"
	retries := o.resource(envoyFilterAPI, "EnvoyFilter", o.Namespace+"."+o.poolsName()+toGateway, object{"configPatches": []object{
		routePatch(sidecarOutbound, everyVirtualHost, o.entryRoute()+toGateway, "MERGE",
			object{"route": object{"retry_policy": policy}, "response_headers_to_remove": []string{failoverHeader}}),
	}})
	retries["metadata"].(object)["namespace"] = o.RootNamespace
	return []object{retries, o.service(poolService), o.networking("VirtualService", o.poolsName(), object{
		"hosts": []string{poolService.serviceName()}, "http": []object{rule},
	})}
}

func refusingRule(name string, status int, message string) object {
	return object{
		"name": name, "directResponse": object{"status": status, "body": object{"string": errorBody(message)}},
		"headers": nest("response.set.content-type", "application/json"),
	}
}

func (o *Istio) sidecarPools(on proxies, accounts []account) []object {
	return []object{
		o.poolFilter(on, addVirtualHost(sidecarOutbound, o.privateHost(accounts, o.meshCluster, meshHeaders))),
		o.service(poolService),
		o.networking("VirtualService", o.poolsName(), object{
			"hosts": []string{poolService.serviceName()}, "exportTo": o.filterScope(),
			"http": []object{refusingRule(o.entryRoute(), http.StatusNotFound, noPoolMessage)},
		}),
	}
}

// waypointPools needs no virtual host: a waypoint keeps a call within the rules of its Service, whatever its authority.
func (o *Istio) waypointPools(on proxies, accounts []account) []object {
	rules := []object{refuseSidecars(poolService)}
	for _, a := range accounts {
		rules = append(rules, object{
			"name":    accountRoute,
			"match":   []object{{"authority": object{"exact": o.via(a.id)}, "headers": object{upstreamHeader: object{"exact": a.name}}}},
			"rewrite": object{"authority": a.authority},
			"headers": nest("request.remove", append([]string{upstreamHeader}, meshHeaders...)),
			"retries": object{"attempts": 0}, // another account is the better retry
			"route":   []object{{"destination": o.meshDestination(a)}},
		})
	}
	rules = append(rules, refusingRule(o.entryRoute(), http.StatusNotFound, noPoolMessage))
	service := o.service(poolService)
	addLabel(service, useWaypoint, on.waypoint()["name"])
	return []object{service, o.networking("VirtualService", o.poolsName(), object{
		"hosts": []string{poolService.serviceName()}, "exportTo": []string{"."}, "http": rules,
	})}
}

func (o *Istio) howToCallPools(on proxies) string {
	if address := o.address(on, poolService); address != "" {
		return "call the pools at http://" + address
	}
	return "the pools take calls from your routes for " + o.Host
}

func (o *Istio) notePools(m *Manifest, on proxies) {
	if !o.hasPools() {
		return
	}
	m.note("%s", o.howToCallPools(on))
	how := "Give them to the container istio-proxy as environment variables"
	if on.first("Gateway") != nil {
		how = "The ConfigMap " + o.memoryName() + " gives them to the proxy"
	}
	o.noteSecret(m, how)
}
