package manifest

import "net/http"

// This file has pools' routes in Envoy's own terms, for a plain Envoy and for Istio's EnvoyFilters.

const (
	// accountRoute names every route that may carry a vendor's key.
	accountRoute = "llmlimit-upstream"

	noPoolMessage  = "No pool takes this call. Check its model, its path and its key."
	noRouteMessage = "The proxy has no route to the upstream that llmlimit chose."
)

// errorBody has the shape in which SDKs look for a message.
func errorBody(message string) string { return compactJSON(nest("error.message", message)) + "\n" }

func refusingRoute(name string, status int, message string) object {
	return object{
		"name": name, "match": object{"prefix": "/"},
		"direct_response":         object{"status": status, "body": object{"inline_string": errorBody(message)}},
		"response_headers_to_add": []object{{"header": object{"key": "content-type", "value": "application/json"}, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"}},
	}
}

func headerIs(name, value string) object {
	return object{"name": name, "string_match": object{"exact": value}}
}

// privateHost takes every private name, also one that it does not know, so that no catch-all can.
func (p Plugin) privateHost(accounts []account, cluster func(account) string, remove []string) object {
	var routes []object
	for _, a := range accounts {
		routes = append(routes, object{
			"name":                      accountRoute,
			"match":                     object{"prefix": "/", "headers": []object{headerIs(":authority", p.via(a.id)), headerIs(upstreamHeader, a.name)}},
			"route":                     object{"cluster": cluster(a), "host_rewrite_literal": a.authority, "timeout": "0s"},
			"request_headers_to_remove": append([]string{upstreamHeader}, remove...),
		})
	}
	routes = append(routes, refusingRoute("llmlimit-unknown-upstream", http.StatusServiceUnavailable, noRouteMessage))
	return object{"name": p.privateDomain(), "domains": []string{"*." + p.privateDomain()}, "routes": routes}
}

// failoverPolicy is for a router in front of the filter. It retries only when the filter says so.
func failoverPolicy(accounts []account) object {
	const mostRetries = 10
	return object{
		"retry_on": "retriable-headers", "retriable_headers": []object{headerIs(failoverHeader, "true")},
		"num_retries":    min(len(accounts), mostRetries),
		"retry_back_off": object{"base_interval": "0.001s", "max_interval": "0.010s"},
	}
}
