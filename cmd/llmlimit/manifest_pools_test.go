package main

import (
	"fmt"
	"strings"
	"testing"
)

const keyedPool = `{keys: {"sha256:f2d4b279b82ad928": search}, pools: [{name: chat, upstreams: [
  {name: a, url: "https://api.openai.com/v1", key_env: A_KEY},
  {name: b, url: "https://api.openai.com:8443/v1", key_env: B_KEY}]}]}`

const poolsInEnvoyGateway = "envoy-gateway --gateway=eg --host=llm.example.com"

func poolAt(url string) string {
	return "pools: [{name: p, upstreams: [{name: a, url: '" + url + "'}]}]"
}

func TestManifestsRefusePoolsThatCannotWork(t *testing.T) {
	const egress = "istio " + onEgress
	for _, tc := range []struct{ config, args, want string }{
		{keyedPool, "envoy --shadow", "put shadow on the limits"},
		{keyedPool, "envoy --install=single", "the pool chat needs the model"},
		{poolAt("https://a.openai.azure.com/openai/v1"), "envoy --install=single", "needs the model"},
		{poolAt("https://a.openai.azure.com"), "envoy --install=single", ""},
		{poolAt("https://generativelanguage.googleapis.com"), "envoy --install=single", ""},
		{"tenant: principal\n" + poolAt("https://a.io"), "envoy", "needs the caller's certificate"},
		{"tenant: principal\n" + poolAt("https://a.io"), "envoy --fragments --roots=roots.pem", ""},
		{poolAt("https://a.io', via: 'b.io"), "envoy", "take via out"},
		{poolAt("https://a.io:0"), "envoy", "needs a host name"},
		{keyedPool, "istio " + onSidecars, "A_KEY, B_KEY in its environment"},
		{keyedPool, "istio --waypoint=w", "need --namespace"},
		{keyedPool, "istio -nllm --waypoint=Service/s", "need --waypoint NAME"},
		{keyedPool, "istio " + onGateway, "need --host"},
		{keyedPool, egress + " --host=a.io", "--host is for a gateway of your own"},
		{keyedPool, egress + " --secret=a:b", "--secret"},
		{strings.Replace(keyedPool, "A_KEY", "ISTIO_META_A", 1), egress, "ISTIO_META"},
		{strings.Replace(keyedPool, "chat,", "chat, match: {route: r},", 1), egress, "take route out"},
		{poolAt("http://models.example.com"), egress, "must name a Service"},
		{poolAt("https://10.0.0.1"), egress, "full host name"},
		{"{}", egress + " --secret=s", "--secret has no use"},
		{"{}", poolsInEnvoyGateway, "--host has no use"},
		{keyedPool, "envoy-gateway --gateway=eg", "need --gateway, and --host"},
		{keyedPool, poolsInEnvoyGateway + " --route=r", "--route cannot"},
		{poolAt("http://vllm"), poolsInEnvoyGateway, "full host name"},
	} {
		args := strings.Fields("manifest " + tc.args + " --config=-")
		if args[1] != "envoy" {
			args = append(args, someImage)
		}
		_, _, err := runCommand(t, tc.config, args...)
		if (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s with %s gives %v, want %q", tc.args, tc.config, err, tc.want)
		}
	}
}

func TestKeysComeFromASecretToBothOfAPair(t *testing.T) {
	t.Setenv("A_KEY", "hunter2")
	const env = "[{name: A_KEY, valueFrom: {secretKeyRef: {name: s, key: A_KEY}}}, {name: B_KEY, valueFrom: {secretKeyRef: {name: s, key: B_KEY}}}]"
	istio, gateway := printObjects(t, keyedPool, "istio --secret=s "+onEgress), printObjects(t, keyedPool, poolsInEnvoyGateway+" --secret=s")
	for _, name := range []string{"WasmPlugin/llmlimit-holder", "WasmPlugin/llmlimit"} {
		istio.has(name, map[string]string{"spec.vmConfig.env": "[{name: A_KEY, valueFrom: HOST}, {name: B_KEY, valueFrom: HOST}]"})
	}
	patch := decodeYAML(t, istio.get("ConfigMap/llmlimit-memory", "data.deployment").(string))
	if got := at(patch, "spec.template.spec.containers.0.env"); fmt.Sprint(got) != fmt.Sprint(decodeYAML(t, env)) {
		t.Errorf("the gateway's environment is %v", got)
	}
	gateway.has("EnvoyExtensionPolicy/llmlimit", map[string]string{"spec.wasm.0.env.hostKeys": "[A_KEY, B_KEY]", "spec.wasm.1.env.hostKeys": "[A_KEY, B_KEY]"})
	gateway.has("EnvoyProxy/llmlimit", map[string]string{"spec.provider.kubernetes.envoyDeployment.container.env": env})
	if strings.Contains(fmt.Sprint(istio, gateway), "hunter2") {
		t.Error("a manifest holds a key")
	}
}

// Istio delivers the plugin and the routes apart. Without the routes, a catch-all would get the key.
func TestInIstioAPoolTakesCallsOnlyWhereItsRoutesAre(t *testing.T) {
	const pool = "spec.pluginConfig.pools.0."
	const host = "spec.configPatches.0.patch.value."
	for _, tc := range []struct{ args, object, entry, second string }{
		{onEgress, "EnvoyFilter", "spec.configPatches.1.patch.value.routes.0.name", host + "routes.1.match.headers.0.string_match.exact"},
		{onGateway + " --host=a.io", "EnvoyFilter", "spec.configPatches.1.patch.value.name", host + "routes.1.match.headers.0.string_match.exact"},
		{onWaypoint, "VirtualService", "spec.http.3.name", "spec.http.2.match.0.authority.exact"},
	} {
		o := printObjects(t, keyedPool, "istio "+tc.args)
		route, via := o.get("WasmPlugin/llmlimit", pool+"match.route").(string), o.get("WasmPlugin/llmlimit", pool+"upstreams.1.via").(string)
		o.has(tc.object+"/llmlimit-pools", map[string]string{tc.entry: route, tc.second: via})
		id, domain, _ := strings.Cut(via, ".")
		o.has("ServiceEntry/"+id+".llmlimit.llm-tls", map[string]string{"spec.endpoints.0.address": openAI, "spec.ports.0.targetPort": "8443"})
		o.has("DestinationRule/"+id+".llmlimit.llm-tls", map[string]string{
			"spec.subsets.0.trafficPolicy.tls.subjectAltNames": "[" + openAI + "]", "spec.trafficPolicy.connectionPool.tcp.connectTimeout": "1s",
		})
		if tc.object == "EnvoyFilter" {
			o.has("EnvoyFilter/llmlimit-pools", map[string]string{
				host + "domains": "['*." + domain + "']", host + "routes.2.direct_response.status": "503",
				host + "routes.1.route.cluster": "outbound|80|tls|" + id + ".llmlimit.llm.llmlimit.internal",
			})
		}
	}
	printObjects(t, poolAt("http://vllm.models.svc:8000/v1"), "istio "+onSidecars).has("EnvoyFilter/llmlimit-pools", map[string]string{
		host + "routes.0.route.cluster": "outbound|8000||vllm.models.svc.cluster.local",
	})
}

func TestInEnvoyGatewayTheFilterRunsOnlyOnTheRouteThatClaimsThePrivateNames(t *testing.T) {
	o := printObjects(t, keyedPool, poolsInEnvoyGateway)
	via := o.get("EnvoyExtensionPolicy/llmlimit", "spec.wasm.1.config.pools.0.upstreams.1.via").(string)
	id, domain, _ := strings.Cut(via, ".")
	o.has("EnvoyExtensionPolicy/llmlimit", map[string]string{"spec.targetRefs": "[{group: gateway.networking.k8s.io, kind: HTTPRoute, name: llmlimit-pools}]"})
	o.has("HTTPRoute/llmlimit-pools", map[string]string{"spec.hostnames": "[llm.example.com, '*." + domain + "']", "spec.rules.0.backendRefs": "null"})
	o.has("HTTPRoute/llmlimit-"+id, map[string]string{"spec.hostnames": "[" + via + "]", "spec.rules.0.backendRefs.0.name": "llmlimit-" + id})
	o.has("BackendTrafficPolicy/llmlimit-"+id, map[string]string{"spec.targetRefs.0.name": "llmlimit-" + id, "spec.timeout.tcp.connectTimeout": "1s"})
	o.has("Backend/llmlimit-"+id, map[string]string{
		"spec.endpoints": "[{fqdn: {hostname: api.openai.com, port: 8443}}]", "spec.tls": "{wellKnownCACertificates: System, sni: api.openai.com}",
	})
}
