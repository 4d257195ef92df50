package manifest

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/llmlimit/llmlimit/policy"
)

const (
	// innerListener has the filter. It has no socket, so only the front listener can reach it.
	innerListener = "llmlimit-inner"
	// retryBuffer is the largest request that the front listener can send again.
	retryBuffer   = 16 << 20
	attemptHeader = "x-envoy-attempt-count"
)

func accountCluster(a account) string { return "llmlimit-" + a.id }

func (o *Envoy) accountClusters(accounts []account) (clusters []object) {
	for _, a := range accounts {
		cluster := a.cluster(accountCluster(a), o.Roots)
		cluster["connect_timeout"] = connectTimeout
		clusters = append(clusters, cluster)
	}
	return clusters
}

func (o *Envoy) accountsHost(accounts []account) object {
	return o.privateHost(accounts, accountCluster, []string{attemptHeader})
}

func (o *Envoy) checkTenant() error {
	if kind := o.Config.Tenant.Kind; kind != policy.SelectPrincipal && kind != policy.SelectNamespace {
		return nil
	}
	return errors.New("tenant: " + o.Config.Tenant.String() + " needs the caller's certificate, and with pools the filter is behind a listener " +
		"that retries, where it sees none. List the teams under keys, or put --fragments into a listener of your own that has mutual TLS")
}

// withFailover puts a listener in front of the filter's. A router cannot change the
// host or the key between its attempts, so each attempt must pass through the filter.
func (o *Envoy) withFailover(address, manager object, accounts []account) (listeners []object, cluster object) {
	front := o.manager("front", []object{routerFilter(true)}, object{
		"name": "front", "domains": []string{"*"}, "include_request_attempt_count": true,
		// The filter would leave a caller's own on a call that is not for an LLM, or once it has failed.
		"request_headers_to_remove":  []string{upstreamHeader},
		"response_headers_to_remove": []string{failoverHeader},
		"routes": []object{{"name": "front", "match": object{"prefix": "/"}, "route": object{
			"cluster": innerListener, "timeout": "0s", "retry_policy": failoverPolicy(accounts),
		}}},
	})
	return []object{
			{"name": "llm", "address": address, "per_connection_buffer_limit_bytes": retryBuffer, "filter_chains": filterChains(front)},
			{"name": innerListener, "internal_listener": object{}, "filter_chains": filterChains(manager)},
		}, object{
			"name": innerListener, "circuit_breakers": circuitBreakers(),
			"load_assignment": loadAssignment(innerListener, nest("envoy_internal_address.server_listener_name", innerListener)),
		}
}

func internalListeners() []object {
	return []object{{"name": "envoy.bootstrap.internal_listener", "typed_config": typed("bootstrap.internal_listener.v3.InternalListener", object{})}}
}

// routeGuard follows the filter in a configuration of the user's own, whose catch-all
// route would get a vendor's key if our virtual host were left out.
func routeGuard() object {
	script := fmt.Sprintf(`function envoy_on_request(handle)
  if not (handle:headers():get(":authority") or ""):find("%%.llmlimit%%.invalid$") then return end
  local known, route = pcall(function() return handle:streamInfo():routeName() end)
  if not known or route ~= %q then
    handle:respond({[":status"] = "503", ["content-type"] = "application/json"}, %q)
  end
end
`, accountRoute, errorBody(noRouteMessage))
	return luaFilter("llmlimit_route_guard", script)
}

// watchedSuffix ends the name of a watched filter. Envoy refuses a file with another
// name than it expects, so it never runs pools for which it lacks a route or a key.
func (o *Envoy) watchedSuffix(accounts []account) string {
	if len(accounts) == 0 {
		return ""
	}
	digest := sha256.New()
	for _, a := range accounts {
		digest.Write([]byte(o.via(a.id)))
	}
	return fmt.Sprintf("-pools-%x", digest.Sum(nil)[:6])
}
