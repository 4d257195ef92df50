package manifest

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// This file leads calls to pools in Envoy Gateway, and from there to the accounts.
//
// The filter runs on one HTTPRoute, which serves both the callers' host and all the private names.
// So it runs only where a private name that has no route of its own is refused.

func (o *EnvoyGateway) poolsName() string { return o.name() + "-pools" }

func (o *EnvoyGateway) checkPools() error {
	switch {
	case len(o.Routes) > 0:
		return errors.New("--route cannot be used with pools: the filter runs on a route that the manifest writes, so that no other can get a vendor's key")
	case len(o.Gateways) == 0 || o.Host == "":
		return errors.New("pools need --gateway, and --host for the name that applications call, such as llm.example.com")
	}
	return nil
}

// poolObjects are in the order in which to apply them.
func (o *EnvoyGateway) poolObjects() (resources []object, err error) {
	accounts, err := o.accounts()
	if err != nil || len(accounts) == 0 {
		return nil, err
	}
	for _, a := range accounts {
		backend, err := o.backend(a)
		if err != nil {
			return nil, err
		}
		resources = append(resources, backend, o.accountRoute(a), o.trafficPolicy(a))
	}
	return append(resources, o.noPoolFilter(), o.route(o.poolsName(), []string{o.Host, "*." + o.privateDomain()}, object{
		"filters": []object{{"type": "ExtensionRef", "extensionRef": reference(envoyGatewayGroup, "HTTPRouteFilter", o.poolsName())}},
	})), nil
}

func (o *EnvoyGateway) route(name string, hosts []string, rule object) object {
	gateways, _ := references("--gateway", "Gateway", o.Gateways) // attachment has checked them
	return o.resource(gatewayAPI+"/v1", "HTTPRoute", name, object{"parentRefs": gateways, "hostnames": hosts, "rules": []object{rule}})
}

func (o *EnvoyGateway) accountName(a account) string { return o.name() + "-" + a.id }

// backend has its own TLS settings. Those of a BackendTLSPolicy could go missing.
func (o *EnvoyGateway) backend(a account) (object, error) {
	if dnsName.check("", a.host) != nil || !strings.Contains(a.host, ".") || net.ParseIP(a.host) != nil {
		return nil, fmt.Errorf("the url of the upstream %s needs a full host name in Envoy Gateway, such as api.openai.com or vllm.models.svc.cluster.local", a.name)
	}
	spec := object{"endpoints": []object{{"fqdn": object{"hostname": a.host, "port": a.port}}}}
	if a.tls {
		spec["tls"] = object{"wellKnownCACertificates": "System", "sni": a.host}
	}
	return o.resource(envoyGatewayAPI, "Backend", o.accountName(a), spec), nil
}

func (o *EnvoyGateway) accountRoute(a account) object {
	return o.route(o.accountName(a), []string{o.via(a.id)}, object{
		"matches":  []object{{"headers": []object{{"name": upstreamHeader, "value": a.name}}}},
		"timeouts": object{"request": "0s"},
		"filters": []object{
			{"type": "URLRewrite", "urlRewrite": object{"hostname": a.host}},
			{"type": "RequestHeaderModifier", "requestHeaderModifier": object{"remove": append([]string{upstreamHeader}, meshHeaders...)}},
		},
		"backendRefs": []object{reference(envoyGatewayGroup, "Backend", o.accountName(a))},
	})
}

func (o *EnvoyGateway) trafficPolicy(a account) object {
	return o.resource(envoyGatewayAPI, "BackendTrafficPolicy", o.accountName(a), object{
		"targetRefs":     []object{reference(gatewayAPI, "HTTPRoute", o.accountName(a))},
		"timeout":        nest("tcp.connectTimeout", connectTimeout),
		"circuitBreaker": object{"maxConnections": plenty, "maxPendingRequests": plenty, "maxParallelRequests": plenty},
	})
}

func (o *EnvoyGateway) noPoolFilter() object {
	return o.resource(envoyGatewayAPI, "HTTPRouteFilter", o.poolsName(), object{"directResponse": object{
		"statusCode": http.StatusNotFound, "contentType": "application/json", "body": object{"type": "Inline", "inline": errorBody(noPoolMessage)},
	}})
}

func (o *EnvoyGateway) notePools(m *Manifest) {
	if !o.hasPools() {
		return
	}
	m.note("call the pools at %s. Envoy Gateway needs extensionApis.enableBackend, and a listener with no hostname that admits this namespace's routes: "+
		"the catch-all route of one that shuts them out could get a vendor's key", o.Host)
	o.noteSecret(m, "The EnvoyProxy "+o.name()+" gives them to the proxy, once the Gateway's spec.infrastructure.parametersRef names it")
}
