package manifest

import (
	"fmt"
	"strings"

	"github.com/llmlimit/llmlimit/policy"
)

// comment heads the manifest, so that the addresses stay with a saved copy.
func (o *Istio) comment(on proxies, providers []provider) string {
	paragraphs := []string{`llmlimit for Istio, from "llmlimit manifest istio".`, `The filter sees only what the proxy can read. Applications must call a provider over
plain HTTP, and the proxy must originate TLS: --tls HOST adds the objects for that.`}
	var addresses []string
	for _, p := range providers {
		addresses = append(addresses, "  "+o.howToCall(on, p))
	}
	if o.hasPools() {
		addresses = append(addresses, "  "+o.howToCallPools(on))
	}
	if addresses != nil {
		paragraphs = append(paragraphs, "To reach a provider:\n"+strings.Join(addresses, "\n"))
	}
	paragraphs = append(paragraphs, `For labels on the metrics, apply "llmlimit manifest istio-values" or annotate the pods:
  `+statTagsKey+": "+statTags)
	if on.kind == sidecars {
		paragraphs = append(paragraphs, "To reserve the memory that the filter takes, annotate the pods:\n"+sidecarResources)
	}
	return strings.Join(paragraphs, "\n\n")
}

func (o *Istio) howToCall(on proxies, p provider) string {
	address := o.address(on, p)
	if address == "" {
		return fmt.Sprintf("route calls for %s to port %d of the host %s, which adds TLS", p.host, plainPort, p.tlsHost())
	}
	return fmt.Sprintf("call %s at http://%s", p.host, address)
}

func (o *Istio) advise(m *Manifest, on proxies, providers []provider) {
	for _, p := range providers {
		m.note("%s", o.howToCall(on, p))
		if address := o.address(on, p); address != "" && p.signsHost() {
			m.note("an AWS signature covers the host, so an SDK that signs its calls needs the endpoint http://%s, with http://%s as its HTTP proxy", p.host, address)
		}
	}
	o.notePools(m, on)
	if len(providers) == 0 && !o.hasPools() {
		m.note("the filter cannot see a call that the application sends over HTTPS. Unless the proxy already originates TLS, add --tls HOST")
	}
	if on.kind == sidecars && len(on.ports) == 0 {
		m.note("a sidecar loads the filter for every port in the mesh, which slows its start. --port names those that carry LLM calls")
	}
	if on.kind == sidecars && len(on.labels) == 0 && o.inRootNamespace() {
		m.note("in Istio's root namespace this applies to every sidecar and gateway, so a call that crosses both is counted twice")
	}
	if on.first("GatewayClass") != nil && !o.inRootNamespace() {
		m.note("Istio attaches a plugin to a GatewayClass only from its root namespace, which is usually --namespace %s", o.RootNamespace)
	}
	if cluster := o.Config.Fleet.Cluster; cluster != "" && !strings.Contains(cluster, "|") {
		m.note("fleet.cluster is %q, but Istio names a service's cluster as in %s", cluster, exampleIstioCluster)
	}
	if kind := o.Config.Tenant.Kind; on.kind == sidecars && (kind == policy.SelectPrincipal || kind == policy.SelectNamespace) {
		m.note("tenant: %s needs the caller's certificate, which a sidecar never sees on an outbound call, so all calls share a bucket", o.Config.Tenant)
	}
	if o.AccessLog {
		m.note("--access-log logs nothing until istiod has the values from `llmlimit manifest istio-values`")
	}
	o.noteMemory(m, on)
	o.noteReplicas(m)
	o.noteRetries(m)
}
