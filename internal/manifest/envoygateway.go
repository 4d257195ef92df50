package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// EnvoyGateway describes an install in Envoy Gateway.
type EnvoyGateway struct {
	Kubernetes
	// Gateways and Routes name the Gateways or HTTPRoutes to attach to. With
	// neither, the filter runs on every Gateway in the namespace.
	Gateways, Routes []string
	// RateLimit is the HOST:PORT of the service that the configuration's fleet names.
	RateLimit string
}

// Manifest returns the policy, and an EnvoyProxy with what labels, logs and a fleet need.
func (o EnvoyGateway) Manifest() (*Manifest, error) {
	o.Install, o.scope = cmp.Or(o.Install, Pair), o.Namespace
	spec, err := o.attachment()
	if err = errors.Join(err, o.check()); err != nil {
		return nil, err
	}
	switch {
	case o.Install == Flag:
		return nil, errors.New("an EnvoyExtensionPolicy cannot set the flag: use --install pair")
	case strings.HasPrefix(o.Image, "file:"):
		return nil, errors.New("--image cannot be a file for Envoy Gateway: give an image or an HTTP URL")
	}
	chain, err := o.instances()
	if err != nil {
		return nil, err
	}
	var wasm []object
	for _, in := range chain {
		entry := given(object{"name": in.name, "rootID": o.rootID(), "code": o.code(), "config": in.config, "failOpen": !o.FailClosed})
		if names := o.keyVariables(); names != nil { // for a holder too: see wasmConfig
			entry["env"] = object{"hostKeys": names}
		}
		wasm = append(wasm, entry)
	}
	spec["wasm"] = wasm
	proxy, err := o.envoyProxy()
	pools, poolsErr := o.poolObjects()
	if err = errors.Join(err, poolsErr); err != nil {
		return nil, err
	}
	m := &Manifest{}
	if o.Config.Fleet.Enabled() {
		m.note("the fleet's cluster is in the EnvoyProxy %s, which applies once the Gateway's spec.infrastructure.parametersRef names it", o.name())
	}
	o.notePools(m)
	o.noteReplicas(m)
	o.noteRetries(m)
	return m, m.writeResources(`
llmlimit for Envoy Gateway, from "llmlimit manifest envoy-gateway".

The EnvoyProxy gives the metrics their labels, sets the access log, holds any fleet's cluster,
and lets long streams outlast an update. It applies once the Gateway's
spec.infrastructure.parametersRef names it; if you have one, merge the two.`,
		append(pools, o.resource(envoyGatewayAPI, "EnvoyExtensionPolicy", o.name(), spec), proxy))
}

const (
	envoyGatewayGroup = "gateway.envoyproxy.io"
	envoyGatewayAPI   = envoyGatewayGroup + "/v1alpha1"
)

func (o *EnvoyGateway) attachment() (object, error) {
	gateways, gatewaysErr := references("--gateway", "Gateway", o.Gateways)
	routes, routesErr := references("--route", "HTTPRoute", o.Routes)
	if o.hasPools() {
		return object{"targetRefs": []object{reference(gatewayAPI, "HTTPRoute", o.poolsName())}}, errors.Join(gatewaysErr, o.checkPools())
	}
	if len(gateways)+len(routes) == 0 {
		return object{"targetSelectors": []object{{"group": gatewayAPI, "kind": "Gateway", "matchLabels": object{}}}}, nil
	}
	return object{"targetRefs": append(gateways, routes...)}, errors.Join(gatewaysErr, routesErr)
}

func (o *EnvoyGateway) code() object {
	source := given(object{"url": o.Image, "sha256": o.SHA256})
	if !o.inRegistry() {
		return object{"type": "HTTP", "http": source}
	}
	if o.PullSecret != "" {
		source["pullSecretRef"] = object{"name": o.PullSecret}
	}
	return object{"type": "Image", "image": source}
}

// rateLimitAddress lets a configuration that was written for Istio do without the flag.
func (o *EnvoyGateway) rateLimitAddress() string {
	service, named := istioClusterService(o.Config.Fleet.Cluster)
	if o.RateLimit != "" || !named {
		return o.RateLimit
	}
	return fmt.Sprintf("%s:%d", service.host, service.port)
}

func (o *EnvoyGateway) envoyProxy() (object, error) {
	clusters, err := o.fleetClusters(o.rateLimitAddress(), "xds_cluster", "wasm_cluster", "prometheus_stats", "ratelimit_cluster")
	if err != nil {
		return nil, err
	}
	var bootstrap bytes.Buffer
	err = encode(&bootstrap, given(object{"stats_config": statsConfig(), "static_resources": given(object{"clusters": clusters})}))
	var deployment object
	if env := o.keyEnvironment(); env != nil {
		deployment = object{"type": "Kubernetes", "kubernetes": nest("envoyDeployment.container.env", env)}
	}
	return o.resource(envoyGatewayAPI, "EnvoyProxy", o.name(), object{
		"provider":  deployment,
		"bootstrap": object{"type": "Merge", "value": bootstrap.String()},
		// The filter is part of the listener, so an update drains the connections, by default
		// for 60 s. This is as long as OpenAI's and Anthropic's SDKs wait for an answer.
		"shutdown": object{"drainTimeout": "10m"},
		"telemetry": nest("accessLog.settings", []object{{
			"format": object{"type": "JSON", "json": logFormat()},
			"sinks":  []object{{"type": "File", "file": object{"path": "/dev/stdout"}}},
		}}),
	}), err
}
