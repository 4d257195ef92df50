package main

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These tests pin what made the manifests hold under istiod 1.31, which the tests cannot run.

const (
	openAI        = "api.openai.com"
	openAIService = "llmlimit-api-openai-com"
	openAIObject  = "llmlimit-api.openai.com"
	openAITLSHost = "api.openai.com.llmlimit.internal"
	istioFleet    = "fleet: {cluster: 'outbound|8081||ratelimit.llm.svc.cluster.local'}"

	onSidecars = "-napp"
	onEgress   = "-nllm --egress-gateway=out"
	onWaypoint = "-nllm --waypoint=w"
	onGateway  = "-nllm --gateway=g"
)

// objects is a printed manifest, whose objects are found as KIND/NAME.
type objects struct {
	t         *testing.T
	documents []any
	notes     string
}

func printObjects(t *testing.T, config, args string) objects {
	t.Helper()
	documents, notes := printManifest(t, config, append(strings.Fields(args), someImage)...)
	return objects{t, documents, notes}
}

func withOpenAI(t *testing.T, args string) objects {
	t.Helper()
	return printObjects(t, "{}", "istio --tls="+openAI+" "+args)
}

func (o objects) names() (names []string) {
	for _, document := range o.documents {
		names = append(names, fmt.Sprint(at(document, "kind"), "/", at(document, "metadata.name")))
	}
	return names
}

func (o objects) position(name string) int {
	o.t.Helper()
	i := slices.Index(o.names(), name)
	if i < 0 {
		o.t.Fatalf("%s is not among %v", name, o.names())
	}
	return i
}

func (o objects) get(name, path string) any {
	o.t.Helper()
	return at(o.documents[o.position(name)], path)
}

// has compares parts of an object, each with a value that is written in YAML.
func (o objects) has(name string, want map[string]string) {
	o.t.Helper()
	for path, text := range want {
		if got := o.get(name, path); !reflect.DeepEqual(got, decodeYAML(o.t, text)) {
			o.t.Errorf("%s: %s is %v, want %s", name, path, got, text)
		}
	}
}

func (o objects) label(name, key string) any {
	o.t.Helper()
	return o.get(name, "metadata.labels").(map[string]any)[key]
}

func (o objects) inOrder(names ...string) {
	o.t.Helper()
	if !slices.IsSortedFunc(names, func(a, b string) int { return o.position(a) - o.position(b) }) {
		o.t.Errorf("the order is %v, want %v", o.names(), names)
	}
}

// An older ServiceEntry or DestinationRule for a host hides ours, so TLS must not depend on the provider's host.
func TestTLSIsOriginatedOnAHostOfOurOwn(t *testing.T) {
	const tls = "{mode: SIMPLE, sni: api.openai.com, subjectAltNames: [api.openai.com]}"
	const entry, rule = "ServiceEntry/" + openAIObject + "-tls", "DestinationRule/" + openAIObject + "-tls"
	for args, exportTo := range map[string]string{onSidecars: "[.]", onEgress: "[.]", onWaypoint: "[.]", onGateway: "[.]", "-nistio-system": "['*']"} {
		o := printObjects(t, "{}", "istio --tls=https://API.openai.com:8443/v1 "+args)
		o.has(entry, map[string]string{
			"spec.hosts": "[" + openAITLSHost + "]", "spec.endpoints": "[{address: api.openai.com}]", "spec.exportTo": exportTo,
			"spec.ports": "[{name: http, number: 80, protocol: HTTP, targetPort: 8443}]",
		})
		o.has(rule, map[string]string{
			"spec.host": openAITLSHost, "spec.exportTo": exportTo, "spec.trafficPolicy.tls": tls,
			"spec.subsets": "[{name: tls, trafficPolicy: {tls: " + tls + "}}]",
		})
		if o.label(entry, "networking.istio.io/enable-autoallocate-ip") != "false" {
			t.Errorf("%s: a pod in ambient mode could call the entry with no TLS", args)
		}
	}
	// The subset's cluster goes when the rule goes, so the call fails.
	const subset = "[{destination: {host: " + openAITLSHost + ", subset: tls, port: {number: 80}}}]"
	withOpenAI(t, onSidecars).has("VirtualService/"+openAIObject, map[string]string{"spec.http.0.route": subset, "spec.http.1": ""})
	withOpenAI(t, onWaypoint).has("VirtualService/"+openAIObject, map[string]string{"spec.http.1.route": subset, "spec.http.2": ""})
	o := withOpenAI(t, onEgress)
	o.has("EnvoyFilter/"+openAIObject, map[string]string{
		"spec.targetRefs.0.name": "out", "spec.configPatches.0.match": "{context: GATEWAY, routeConfiguration: {vhost: {name: 'api.openai.com:80'}}}",
		"spec.configPatches.0.patch.value.route.cluster": "outbound|80|tls|" + openAITLSHost,
	})
	// kubectl creates and deletes in order, and neither may leave the entry and a route without the rule.
	o.has("HTTPRoute/"+openAIObject, map[string]string{"spec.rules.0.backendRefs.0.name": openAITLSHost, "spec.parentRefs.0.name": "out"})
	o.inOrder(entry, rule, "HTTPRoute/"+openAIObject)
}

func TestTheAddressExistsOnlyInTheCluster(t *testing.T) {
	for args, address := range map[string]string{
		"": openAIService, onSidecars: openAIService, "-nistio-system": openAIService + ".istio-system.svc",
		onEgress: openAIService + ".llm.svc", onWaypoint: openAIService + ".llm.svc",
	} {
		o := withOpenAI(t, args)
		// With a selector or an external name, something would answer a call that missed the proxy.
		o.has("Service/"+openAIService, map[string]string{"spec": "{type: ClusterIP, ports: [{name: http, port: 80, appProtocol: http}]}"})
		o.has("VirtualService/"+openAIObject, map[string]string{"spec.hosts.0": openAIService})
		if !strings.Contains(o.notes, "at http://"+address+"\n") || strings.Contains(o.notes, "http://"+openAI) {
			t.Errorf("%s: the notes are %q, want the address %s", args, o.notes, address)
		}
	}
	if o := withOpenAI(t, onGateway); !strings.Contains(o.notes, openAITLSHost) {
		t.Errorf("a gateway's routes are given no backend: %q", o.notes)
	}
	if o := printObjects(t, "{}", "istio --tls=bedrock-runtime.us-east-1.amazonaws.com"); !strings.Contains(o.notes, "as its HTTP proxy") {
		t.Errorf("a signed call is given no address: %q", o.notes)
	}
}

func TestEveryHostGetsAServiceOfItsOwn(t *testing.T) {
	long := strings.Repeat("a", 60)
	o := printObjects(t, "{}", fmt.Sprintf("istio --tls=01.ai,a-b.c.io,a.b-c.io,a.b.c.io,%s.example.com,%s.example.org", long, long))
	valid := regexp.MustCompile(`^Service/[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	services := slices.DeleteFunc(o.names(), func(name string) bool { return !valid.MatchString(name) })
	if len(slices.Compact(slices.Sorted(slices.Values(services)))) != 6 {
		t.Errorf("the objects are %v", o.names())
	}
}

// A route rewrites the host after the filter has run, and a waypoint takes any host at a Service's address.
func TestOnlyHostsThatTheFilterKnowsReachTheProvider(t *testing.T) {
	for args, rule := range map[string]string{onSidecars: "spec.http.0.", onWaypoint: "spec.http.1."} {
		o := printObjects(t, "host_aliases: {mine: a.example}", "istio --tls="+openAI+" "+args)
		o.has("WasmPlugin/llmlimit", map[string]string{"spec.pluginConfig.host_aliases": "{mine: a.example, " + openAIService + ": api.openai.com}"})
		o.has("VirtualService/"+openAIObject, map[string]string{rule + "rewrite.authority": openAI})
		routed := regexp.MustCompile("^(?:" + o.get("VirtualService/"+openAIObject, rule+"match.0.authority.regex").(string) + ")$")
		for host, want := range map[string]bool{
			openAIService: true, "LLMLIMIT-api-openai-com.llm.svc:80": true, openAIService + ".llm.svc.cluster.local.": true, openAI: true,
			"10.96.0.7": false, openAIService + "2": false, "apiXopenai.com": false, "a." + openAIService: false,
		} {
			if routed.MatchString(host) != want {
				t.Errorf("%s: routing %s is %v", args, host, !want)
			}
		}
	}
	withOpenAI(t, onEgress).has("VirtualService/"+openAIObject, map[string]string{"spec.http.0.rewrite.authority": openAI})
}

func TestProxiesWithoutTheFilterHaveNoRouteForTheAddress(t *testing.T) {
	const route = "VirtualService/" + openAIObject
	withOpenAI(t, "-napp -lapp=chat").has(route, map[string]string{"spec.exportTo": "[.]", "spec.http.0.match.0.sourceLabels": "{app: chat}"})
	o := withOpenAI(t, "-nllm --waypoint=Service/s,w")
	o.has(route, map[string]string{
		"spec.exportTo": "[.]", "spec.hosts.1": openAI,
		"spec.http.0.match.0.sourceLabels": "{security.istio.io/tlsMode: istio}", "spec.http.0.directResponse.status": "503",
	})
	for _, name := range []string{"Service/" + openAIService, "ServiceEntry/" + openAIObject} {
		if got := o.label(name, "istio.io/use-waypoint"); got != "w" {
			t.Errorf("%s uses the waypoint %v", name, got)
		}
	}
}

// Of two VirtualServices for a host the older wins, and the sidecars' manifest comes first.
func TestAGatewayTakesOverFromAManifestForSidecars(t *testing.T) {
	sidecars := withOpenAI(t, onSidecars+" --shadow --name=trial")
	sidecars.has("VirtualService/trial-"+openAI, map[string]string{"spec.hosts": "[" + openAIService + "]"})
	sidecars.has("EnvoyFilter/trial-"+openAI, map[string]string{
		// Every route for the host is switched off, the gateway's is switched on again, and ours comes last.
		"spec.configPatches.0.match.routeConfiguration.vhost": "{name: 'api.openai.com:80'}",
		"spec.configPatches.0.patch":                          "{operation: MERGE, value: {match: {runtime_fraction: {default_value: {numerator: 0}}}}}",
		"spec.configPatches.1.match.routeConfiguration.vhost": "{name: 'api.openai.com:80', route: {name: llmlimit-gateway}}",
		"spec.configPatches.1.patch":                          "{operation: MERGE, value: {match: {runtime_fraction: {default_value: {numerator: 100}}}}}",
		"spec.configPatches.2.match.routeConfiguration.vhost": "{name: 'api.openai.com:80'}",
		"spec.configPatches.2.patch.operation":                "ADD",
		"spec.configPatches.2.patch.value.route.cluster":      "outbound|80|tls|" + openAITLSHost,
		"spec.configPatches.2.patch.value.route.timeout":      "0s",
	})
	const takeover = openAIObject + "-to-gateway"
	gateway := withOpenAI(t, onEgress)
	gateway.has("VirtualService/"+openAIObject, map[string]string{
		"spec.hosts.1": openAI, "spec.exportTo": "", "spec.http.0.name": "llmlimit-gateway",
		"spec.http.0.match": "[{port: 80}]", "spec.http.0.route.0.destination.host": "out-istio",
	})
	gateway.has("ServiceEntry/"+takeover, map[string]string{
		"spec.hosts": fmt.Sprintf("[%s, %[1]s.istio-system.svc, %[1]s.llm.svc]", openAIService), "spec.resolution": "STATIC", "spec.endpoints": "",
	})
	gateway.has("HTTPRoute/"+takeover, map[string]string{
		"spec.parentRefs.0.name": takeover, "spec.rules.0.backendRefs": "[{name: out-istio, port: 80}]", "spec.rules.0.filters.0.urlRewrite.hostname": openAI,
	})
}

// A VirtualService loses to an older one, and cannot know the namespaces of manifests for sidecars.
func TestNoRouteInAnyNamespaceGoesRoundTheGateway(t *testing.T) {
	const override = "EnvoyFilter/llm." + openAIObject + "-to-gateway"
	direct := withOpenAI(t, onSidecars+" --name=trial").get("VirtualService/trial-"+openAI, "spec.http.0.name")
	for args, want := range map[string]struct{ namespace, cluster string }{
		"": {"istio-system", "outbound|80||out-istio.llm.svc.cluster.local"},
		"--root-namespace=mesh --cluster-domain=k8s.example": {"mesh", "outbound|80||out-istio.llm.svc.k8s.example"},
	} {
		o := withOpenAI(t, onEgress+" "+args)
		o.has(override, map[string]string{
			"metadata.namespace": want.namespace, "spec.priority": "-1", "spec.targetRefs": "", "spec.workloadSelector": "",
			"spec.configPatches.0.match":                                "{context: SIDECAR_OUTBOUND, routeConfiguration: {vhost: {name: 'api.openai.com:80'}}}",
			"spec.configPatches.0.patch.value.match.runtime_fraction":   "{default_value: {numerator: 0}}",
			"spec.configPatches.1.match.routeConfiguration.vhost.route": "{name: llmlimit-gateway}",
			"spec.configPatches.2.patch.value.route.cluster":            want.cluster,
			"spec.configPatches.4.match.routeConfiguration.vhost":       fmt.Sprintf("{route: {name: %s}}", direct),
			"spec.configPatches.4.patch.value.route.cluster":            want.cluster,
		})
		o.inOrder("Gateway/out", "HTTPRoute/"+openAIObject, override)
	}
}

func TestASidecarRefusesACallWhoseRouteIsHidden(t *testing.T) {
	for args, filter := range map[string]string{onSidecars: openAIObject, onEgress: "llm." + openAIObject + "-to-gateway"} {
		o := withOpenAI(t, args)
		o.has("EnvoyFilter/"+filter, map[string]string{
			"spec.configPatches.3.match.routeConfiguration": "{portNumber: 80, vhost: {name: allow_any}}",
			"spec.configPatches.3.patch.operation":          "INSERT_FIRST", "spec.configPatches.3.patch.value.direct_response.status": "503",
		})
		pattern := o.get("EnvoyFilter/"+filter, "spec.configPatches.3.patch.value.match.headers.0.string_match.safe_regex.regex")
		refused := regexp.MustCompile(fmt.Sprintf("^(?:%s)$", pattern))
		for host, want := range map[string]bool{openAI + ":80": true, openAIService + ".llm.svc": true, "example.com": false, "x." + openAI: false} {
			if refused.MatchString(host) != want {
				t.Errorf("%s: refusing %s is %v", args, host, !want)
			}
		}
	}
}

func TestTheHopToTheGatewayHasMutualTLS(t *testing.T) {
	o := withOpenAI(t, onEgress)
	o.has("DestinationRule/out", map[string]string{"spec.host": "out-istio", "spec.trafficPolicy.portLevelSettings.0.tls.mode": "ISTIO_MUTUAL"})
	o.has("Gateway/out", map[string]string{"spec.listeners.0.protocol": "HTTPS", "spec.infrastructure.labels": "{security.istio.io/tlsMode: istio}"})
}

// An object of 0.1.0 that a manifest no longer had would stay in the cluster, and one that
// no longer gave TLS on port 80 would leave calls in clear text until the new routes arrived.
func TestAnUpgradeKeepsEveryEarlierObject(t *testing.T) {
	for _, args := range []string{onSidecars, onEgress, onWaypoint, onGateway} {
		o := withOpenAI(t, args)
		o.has("ServiceEntry/"+openAIObject, map[string]string{
			"spec.hosts": "[api.openai.com]", "spec.exportTo": "",
			"spec.ports": "[{name: http, number: 80, protocol: HTTP, targetPort: 443}, {name: https, number: 443, protocol: HTTPS}]",
		})
		o.has("DestinationRule/"+openAIObject, map[string]string{
			"spec.host": openAI, "spec.exportTo": "",
			"spec.trafficPolicy": "{portLevelSettings: [{port: {number: 80}, tls: {mode: SIMPLE, sni: api.openai.com, subjectAltNames: [api.openai.com]}}]}",
		})
	}
	// In 0.1.0 the last of these did what the VirtualService does.
	withOpenAI(t, onEgress).inOrder("Gateway/out", "DestinationRule/out", "HTTPRoute/"+openAIObject, "VirtualService/"+openAIObject, "HTTPRoute/"+openAIObject+"-to-gateway")
	printObjects(t, "{}", "istio --tls=a.io:80").has("ServiceEntry/llmlimit-a.io", map[string]string{"spec.ports.0.targetPort": "80", "spec.ports.1": ""})
}

// With 0.1.0 it was enough for a Sidecar resource to list ./api.openai.com.
func TestListingTheProviderImportsItsTLSHost(t *testing.T) {
	const importer = "VirtualService/" + openAIObject + "-tls"
	o := withOpenAI(t, onSidecars)
	o.has(importer, map[string]string{
		"spec.hosts": "[api.openai.com]", "spec.http.0.route.0.destination.host": openAITLSHost, "spec.http.1": "",
		"spec.http.0.match": "[{port: 80, sourceLabels: {llmlimit.internal/no-such-pod: 'true'}}]",
	})
	o.inOrder(importer, "EnvoyFilter/"+openAIObject)
}

func TestTheProviderIsToldNothingOfTheCaller(t *testing.T) {
	for _, route := range []struct{ args, name, path string }{
		{onSidecars, "VirtualService/", "spec.http.0.headers.request.remove"},
		{onSidecars, "EnvoyFilter/", "spec.configPatches.2.patch.value.request_headers_to_remove"},
		{onWaypoint, "VirtualService/", "spec.http.1.headers.request.remove"},
		{onEgress, "HTTPRoute/", "spec.rules.0.filters.0.requestHeaderModifier.remove"},
	} {
		removed, _ := withOpenAI(t, route.args).get(route.name+openAIObject, route.path).([]any)
		for _, header := range []any{"x-envoy-peer-metadata", "x-envoy-peer-metadata-id", "x-forwarded-client-cert", "x-forwarded-for", "x-envoy-external-address", "x-envoy-decorator-operation", "x-envoy-expected-rq-timeout-ms"} {
			if !slices.Contains(removed, header) {
				t.Errorf("%s: the %s keeps %s", route.args, route.name, header)
			}
		}
	}
}

// Envoy adds x-envoy-original-host after a route's removals, and a gateway's routes may be the user's.
func TestTheProvidersClusterRemovesWhatRoutesCannot(t *testing.T) {
	const filter = "EnvoyFilter/" + openAIObject + "-tls"
	for args, target := range map[string]string{onSidecars: "", onEgress: "out", onWaypoint + ",Service/s": "w", onGateway: "g"} {
		o := withOpenAI(t, args)
		o.has(filter, map[string]string{
			"spec.targetRefs.0.name": target, "spec.targetRefs.1": "", "spec.configPatches.0.match": "{cluster: {service: " + openAITLSHost + "}}",
		})
		options := o.get(filter, "spec.configPatches.0.patch.value.typed_extension_protocol_options").(map[string]any)
		filters := at(options["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"], "http_filters")
		removals := fmt.Sprint(at(filters, "0.typed_config.mutations.request_mutations"))
		if !strings.Contains(removals, "remove:x-envoy-original-host") || !strings.Contains(removals, "remove:x-forwarded-for") || at(filters, "1.name") != "envoy.filters.http.upstream_codec" {
			t.Errorf("%s: the cluster's filters are %v", args, filters)
		}
		o.has("DestinationRule/"+openAIObject+"-tls", map[string]string{"spec.trafficPolicy.connectionPool.http.h2UpgradePolicy": "DO_NOT_UPGRADE"})
	}
}

func TestSidecarsLoadTheFilterOnlyForPortsWithLLMCalls(t *testing.T) {
	for args, match := range map[string]string{
		"--tls=a.io":                          "[{mode: CLIENT, ports: [{number: 80}]}]",
		"--tls=a.io --port=8000,80 --port=81": "[{mode: CLIENT, ports: [{number: 80}, {number: 81}, {number: 8000}]}]",
		"--port=8000":                         "[{mode: CLIENT, ports: [{number: 8000}]}]",
		"":                                    "[{mode: CLIENT}]",
		"--tls=a.io --gateway=app=gateway":    "[{mode: CLIENT}]", // its listener's port is the user's choice
	} {
		for _, name := range []string{"WasmPlugin/llmlimit-holder", "WasmPlugin/llmlimit"} {
			printObjects(t, "{}", "istio "+args).has(name, map[string]string{"spec.match": match})
		}
	}
	printObjects(t, "{}", "istio --tls=a.io --port=8000 --install=flag").has("EnvoyFilter/llmlimit", map[string]string{
		"spec.configPatches.1.match.listener.portNumber": "80", "spec.configPatches.2.match.listener.portNumber": "8000", "spec.configPatches.3": "",
	})
}

func TestProxiesRequestTheMemoryThatTheFilterTakes(t *testing.T) {
	for _, args := range []string{onEgress, onWaypoint, onGateway} {
		patch := decodeYAML(t, withOpenAI(t, args).get("ConfigMap/llmlimit-memory", "data.deployment").(string))
		if got := at(patch, "spec.template.spec.containers"); !reflect.DeepEqual(got, decodeYAML(t, "[{name: istio-proxy, resources: {requests: {memory: 384Mi}}}]")) {
			t.Errorf("%s: the patch is %v", args, got)
		}
	}
	withOpenAI(t, onEgress).has("Gateway/out", map[string]string{"spec.infrastructure.parametersRef": "{group: '', kind: ConfigMap, name: llmlimit-memory}"})
	// Istio drops the limits and the CPU request of a pod that has only the first.
	out, _, _ := runCommand(t, "", "manifest", "istio", someImage)
	for _, annotation := range []string{"proxyMemory: 384Mi", "proxyMemoryLimit: ", "proxyCPU: ", "proxyCPULimit: "} {
		if !strings.Contains(out, "sidecar.istio.io/"+annotation) {
			t.Errorf("the manifest's comment lacks %s", annotation)
		}
	}
}

func TestEveryProxyGetsTheFleetsCluster(t *testing.T) {
	waypoint := printObjects(t, "tenant: namespace\n"+istioFleet, "istio -nllm --waypoint=w,Service/s")
	waypoint.has("EnvoyFilter/llmlimit-fleet", map[string]string{
		"metadata.annotations": "{envoyfilter.istio.io/referenced-services: ratelimit.llm.svc.cluster.local}",
		"spec":                 "{targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: w}]}",
	})
	if strings.Contains(waypoint.notes, "certificate") {
		t.Errorf("a waypoint knows its callers, but the notes are %q", waypoint.notes)
	}
	for args, want := range map[string]string{
		"envoy-gateway":                   "{address: ratelimit.llm.svc.cluster.local, port_value: 8081}",
		"envoy-gateway --ratelimit=rl:81": "{address: rl, port_value: 81}",
	} {
		bootstrap := decodeYAML(t, printObjects(t, istioFleet, args).get("EnvoyProxy/llmlimit", "spec.bootstrap.value").(string))
		cluster := at(bootstrap, "static_resources.clusters.0")
		address := at(cluster, "load_assignment.endpoints.0.lb_endpoints.0.endpoint.address.socket_address")
		if at(cluster, "name") != "outbound|8081||ratelimit.llm.svc.cluster.local" || !reflect.DeepEqual(address, decodeYAML(t, want)) || !strings.Contains(fmt.Sprint(cluster), "http2_protocol_options") {
			t.Errorf("%s: the cluster is %v", args, cluster)
		}
	}
}
