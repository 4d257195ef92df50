package manifest

import (
	"fmt"
	"net"
	"strings"
)

// This file makes a pool's account a destination in the mesh: a provider behind TLS, or a Service.

// asProvider has a private host of its own, which no --tls and no other account shares.
func (o *Istio) asProvider(a account) provider {
	return provider{host: a.host, port: int(a.port), account: a.id + "." + o.name() + "." + o.Namespace}
}

// serviceHost returns the full name of the Service that a host names, or "".
func (o *Istio) serviceHost(host string) string {
	switch {
	case dnsName.check("", host) != nil, host == "localhost":
		return ""
	case !strings.Contains(host, "."):
		return host + "." + o.Namespace + ".svc." + o.ClusterDomain
	case strings.HasSuffix(host, ".svc"):
		return host + "." + o.ClusterDomain
	case strings.HasSuffix(host, ".svc."+o.ClusterDomain):
		return host
	}
	return ""
}

// accountObjects originate TLS. A Service needs none: Istio gives it the mesh's own.
func (o *Istio) accountObjects(on proxies, a account) ([]object, error) {
	switch {
	case !a.tls && o.serviceHost(a.host) == "":
		return nil, fmt.Errorf("the upstream %s has an http url, which in Istio must name a Service, as in http://vllm.models.svc:8000/v1", a.name)
	case !a.tls:
		return nil, nil
	case dnsName.check("", a.host) != nil || !strings.Contains(a.host, ".") || net.ParseIP(a.host) != nil:
		return nil, fmt.Errorf("the upstream %s has an https url, which in Istio must have a full host name, such as api.openai.com", a.name)
	}
	p := o.asProvider(a)
	return append(o.tlsOrigination(p), o.headerRemoval(on, p)), nil
}

func (o *Istio) meshCluster(a account) string {
	if a.tls {
		return tlsCluster(o.asProvider(a))
	}
	return fmt.Sprintf("outbound|%d||%s", a.port, o.serviceHost(a.host))
}

func (o *Istio) meshDestination(a account) object {
	if !a.tls {
		return object{"host": o.serviceHost(a.host), "port": object{"number": a.port}}
	}
	destination := tlsDestination(o.asProvider(a))
	destination["port"] = object{"number": plainPort}
	return destination
}
