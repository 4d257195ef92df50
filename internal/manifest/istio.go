package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/internal/module"
)

const (
	istioNetworking = "networking.istio.io"
	envoyFilterAPI  = istioNetworking + "/v1alpha3"
	statTagsKey     = "sidecar.istio.io/extraStatTags"
	// These are the contexts of an EnvoyFilter's patches.
	gatewayContext  = "GATEWAY"
	sidecarOutbound = "SIDECAR_OUTBOUND"
	// Istio puts higher priorities earlier in the chain, and unset ones last.
	readerPriority = 10
)

// These are how Istio and Kubernetes are usually installed.
const (
	DefaultRootNamespace = "istio-system"
	DefaultClusterDomain = "cluster.local"
)

// Istio describes an install in Istio. With no proxies named, it is for a namespace's sidecars.
type Istio struct {
	Kubernetes
	// Selector picks sidecars by their pods' labels, as KEY=VALUE.
	Selector []string
	// Gateways are Gateway API names, or the KEY=VALUE labels of a gateway's pods.
	Gateways []string
	// Waypoints are Gateway names, or KIND/NAME for what a waypoint serves.
	Waypoints []string
	// EgressGateway names a gateway to create, through which calls to TLSHosts are routed.
	EgressGateway string
	// TLSHosts are the providers to which the proxy originates TLS.
	TLSHosts []string
	// Ports are the ports, besides that of TLSHosts, on which sidecars make LLM calls.
	Ports []string
	// RootNamespace is the one whose objects Istio applies to the whole mesh.
	RootNamespace string
	// ClusterDomain ends the full names of Services.
	ClusterDomain string
	// TrafficExtension writes that kind in place of WasmPlugin.
	TrafficExtension bool
	// AccessLog turns on the log that IstioValues defines.
	AccessLog bool
}

// Manifest returns the objects to apply.
func (o Istio) Manifest() (*Manifest, error) {
	o.Install, o.scope = cmp.Or(o.Install, Pair), o.Namespace
	o.RootNamespace, o.ClusterDomain = cmp.Or(o.RootNamespace, DefaultRootNamespace), cmp.Or(o.ClusterDomain, DefaultClusterDomain)
	on, err := o.proxies()
	err = errors.Join(err, o.check(), dnsLabel.check("--root-namespace", o.RootNamespace), dnsName.check("--cluster-domain", o.ClusterDomain))
	if err != nil {
		return nil, err
	}
	providers, err := parseProviders(o.TLSHosts)
	if err = errors.Join(err, o.checkPools(on), o.checkFit(on)); err != nil {
		return nil, err
	}
	chain, err := o.instances()
	if err != nil {
		return nil, err
	}
	o.addHostAliases(chain[len(chain)-1].config, on, providers)
	resources, err := o.resources(on, providers, chain)
	if err != nil {
		return nil, err
	}
	m := &Manifest{}
	o.advise(m, on, providers)
	return m, m.writeResources(o.comment(on, providers), resources)
}

var statTags = strings.Join(module.Labels, ",")

// inRootNamespace reports whether the objects apply to the proxies of every namespace.
func (o *Istio) inRootNamespace() bool { return o.Namespace == o.RootNamespace }

// addHostAliases tells the filter which provider each Service stands for, since a route
// rewrites the host only after the filter has run. A gateway gets calls already rewritten.
func (o *Istio) addHostAliases(config object, on proxies, providers []provider) {
	if on.kind == gateways || len(providers) == 0 {
		return
	}
	aliases := object{}
	for _, p := range providers {
		aliases[p.serviceName()] = p.host
	}
	configured, _ := config["host_aliases"].(object)
	maps.Copy(aliases, configured)
	config["host_aliases"] = aliases
}

// resources are in the order in which to apply them: what a call needs comes before what leads the call there.
func (o *Istio) resources(on proxies, providers []provider, chain []instance) (resources []object, err error) {
	switch {
	case o.EgressGateway != "":
		resources, err = o.egressGateway()
	case on.kind == waypoints && o.Config.Fleet.Enabled():
		resources, err = o.waypointFleet(on)
	}
	routes, routesErr := o.providerObjects(on, providers)
	pools, poolsErr := o.poolObjects(on, providers, chain[len(chain)-1].config)
	if err = errors.Join(err, routesErr, poolsErr); err != nil {
		return nil, err
	}
	resources = slices.Concat(resources, routes, pools)
	for i, in := range chain {
		if o.Install == Flag {
			resources = append(resources, o.envoyFilter(on, in))
		} else {
			resources = append(resources, o.extension(on, in, readerPriority+len(chain)-1-i))
		}
	}
	if o.AccessLog {
		resources = append(resources, o.telemetry(on))
	}
	if o.EgressGateway == "" && on.first("Gateway") != nil {
		resources = append(resources, o.gatewayMemory())
	}
	return resources, nil
}

// checkFit refuses what Istio would accept and then not do as its user expects.
func (o *Istio) checkFit(on proxies) error {
	switch local := o.localLimits(); {
	case on.kind == sidecars && local != "":
		return fmt.Errorf("each sidecar would count these limits alone, so they would be multiplied by the number of pods: %s.\n"+
			"Put the filter on a gateway (--egress-gateway or --gateway), add fleet to share them, or give each scope: proxy", local)
	case on.kind == waypoints && len(o.TLSHosts) > 0 && on.waypoint() == nil:
		return errors.New("--tls needs --waypoint NAME, a waypoint to send the provider's calls through: with none they would leave without TLS")
	case o.Install != Flag:
		return nil
	case o.TrafficExtension:
		return errors.New("--traffic-extension cannot set the flag, which needs an EnvoyFilter: use --install pair")
	case on.kind == waypoints:
		return errors.New("--install flag needs an EnvoyFilter, which Istio does not support on waypoints: use --install pair")
	case o.PullSecret != "":
		return errors.New("--install flag needs an EnvoyFilter, for which Istio looks up no --pull-secret: use --install pair")
	}
	return nil
}

// extension is a WasmPlugin or a TrafficExtension. With no phase it runs after
// authentication and authorisation, so a call that those refuse is not charged.
func (o *Istio) extension(on proxies, in instance, priority int) object {
	strategy := "FAIL_OPEN"
	if o.FailClosed {
		strategy = "FAIL_CLOSE"
	}
	wasm := given(object{
		"url": o.Image, "sha256": o.SHA256, "imagePullSecret": o.PullSecret, "failStrategy": strategy,
		"pluginName": o.rootID(), "pluginConfig": in.config,
	})
	var env []object
	for _, name := range o.keyVariables() { // for a holder too: see wasmConfig
		env = append(env, object{"name": name, "valueFrom": "HOST"})
	}
	if env != nil {
		wasm["vmConfig"] = object{"env": env}
	}
	spec := on.attachment()
	spec["priority"] = priority
	// Istio takes a waypoint's listeners for servers, and a gateway has only outbound ones.
	if len(on.refs) == 0 {
		var ports []object
		for _, port := range on.ports {
			ports = append(ports, object{"number": port})
		}
		spec["match"] = []object{given(object{"mode": "CLIENT", "ports": ports})}
	}
	const version = "extensions.istio.io/v1alpha1"
	if o.TrafficExtension {
		spec["wasm"] = wasm
		return o.resource(version, "TrafficExtension", in.name, spec)
	}
	maps.Copy(spec, wasm)
	return o.resource(version, "WasmPlugin", in.name, spec)
}

// envoyFilter names the filter through ECDS, since only there does Istio's agent fetch a module.
func (o *Istio) envoyFilter(on proxies, in instance) object {
	code := object{"remote": given(object{"http_uri": object{"uri": o.Image, "cluster": "_", "timeout": "30s"}, "sha256": o.SHA256})}
	if path, local := strings.CutPrefix(o.Image, "file://"); local {
		code = nest("local.filename", path)
	}
	// A proxy gets the filters of its own namespace and of the root one, whose names must differ.
	name := strings.TrimPrefix(o.Namespace+"."+in.name, ".")
	// If the fetch fails, the agent sends an RBAC filter in the module's place.
	const rbac = extensions + "filters.http.rbac.v3.RBAC"
	discovery := object{
		"config_source": object{"ads": object{}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"},
		"type_urls":     []string{extensions + wasmFilter, rbac},
	}
	if !o.FailClosed {
		discovery["default_config"] = object{"@type": rbac} // with no rules, it allows all
	}
	patches := []object{{
		"applyTo": "EXTENSION_CONFIG",
		"patch":   object{"operation": "ADD", "value": object{"name": name, "typed_config": o.wasmConfig(instance{name, in.config}, o.rootID(), code)}},
	}}
	for _, match := range routerMatches(on) {
		patches = append(patches, object{
			"applyTo": "HTTP_FILTER", "match": match,
			"patch": object{"operation": "INSERT_BEFORE", "value": object{"name": name, "config_discovery": discovery}},
		})
	}
	return o.resource(envoyFilterAPI, "EnvoyFilter", in.name, on.patching(patches))
}

// routerMatches find the router in each listener that gets the filter. A match can name only one port.
func routerMatches(on proxies) (matches []object) {
	context := gatewayContext
	if on.kind == sidecars {
		context = sidecarOutbound
	}
	chain := nest("filter", object{"name": connectionManager, "subFilter": object{"name": router}})
	if len(on.ports) == 0 {
		return []object{{"context": context, "listener": object{"filterChain": chain}}}
	}
	for _, port := range on.ports {
		matches = append(matches, object{"context": context, "listener": object{"portNumber": port, "filterChain": chain}})
	}
	return matches
}

func (o *Istio) telemetry(on proxies) object {
	logging := object{"providers": []object{{"name": logProvider}}}
	if on.kind == sidecars {
		logging["match"] = object{"mode": "CLIENT"}
	}
	spec := on.attachment()
	spec["accessLogging"] = []object{logging}
	return o.resource("telemetry.istio.io/v1", "Telemetry", o.name(), spec)
}
