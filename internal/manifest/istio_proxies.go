package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/llmlimit/llmlimit/policy"
)

const waypointClass = "istio-waypoint"

type proxyKind int

const (
	sidecars proxyKind = iota
	gateways
	waypoints
)

// proxies are those that run the filter: by labels, by references, or all in the namespace.
type proxies struct {
	kind   proxyKind
	labels object
	refs   []object
	// ports narrows the filter to some of a sidecar's outbound ports.
	ports []int
}

func (p proxies) attachment() object {
	if len(p.labels) > 0 {
		return nest("selector.matchLabels", p.labels)
	}
	return object{"targetRefs": p.refs}
}

// patching is the spec of an EnvoyFilter for these proxies.
func (p proxies) patching(patches []object) object {
	spec := object{"targetRefs": p.refs, "configPatches": patches}
	if len(p.labels) > 0 {
		spec["workloadSelector"] = object{"labels": p.labels}
	}
	return spec
}

// first returns the first reference to an object of a kind, or nil.
func (p proxies) first(kind string) object {
	for _, ref := range p.refs {
		if ref["kind"] == kind {
			return ref
		}
	}
	return nil
}

// gatewayRefs returns the references that name a proxy itself, and not what it serves.
func (p proxies) gatewayRefs() []object {
	return slices.DeleteFunc(slices.Clone(p.refs), func(ref object) bool { return ref["group"] != gatewayAPI })
}

// waypoint returns the first that is named as itself, and not by what it serves.
func (p proxies) waypoint() object {
	if p.kind != waypoints {
		return nil
	}
	return p.first("Gateway")
}

func (o *Istio) proxies() (p proxies, err error) {
	chosen := []bool{len(o.Selector) > 0, len(o.Gateways) > 0, len(o.Waypoints) > 0, o.EgressGateway != ""}
	switch {
	case len(slices.DeleteFunc(chosen, func(given bool) bool { return !given })) > 1:
		return p, errors.New("give only one of --selector, --gateway, --waypoint and --egress-gateway: a call that crossed two of them would be counted twice")
	case o.EgressGateway != "":
		p.kind, p.refs = gateways, []object{reference(gatewayAPI, "Gateway", o.EgressGateway)}
	case len(o.Waypoints) > 0:
		p.kind = waypoints
		p.refs, err = waypointReferences(o.Waypoints)
	case strings.Contains(strings.Join(o.Gateways, ","), "="):
		p.kind = gateways
		p.labels, err = parseLabels("--gateway", o.Gateways)
	case len(o.Gateways) > 0:
		p.kind = gateways
		p.refs, err = references("--gateway", "Gateway", o.Gateways)
	default:
		p.labels, err = parseLabels("--selector", o.Selector)
	}
	const mostReferences = 16
	if len(p.refs) > mostReferences {
		err = fmt.Errorf("a plugin can have at most %d targets in Istio", mostReferences)
	}
	if err == nil {
		p.ports, err = o.sidecarPorts(p)
	}
	return p, err
}

var waypointGroups = map[string]string{"Gateway": gatewayAPI, "GatewayClass": gatewayAPI, "Service": "", "ServiceEntry": istioNetworking}

func waypointReferences(targets []string) (refs []object, err error) {
	for _, target := range splitAll(targets) {
		written, name, found := strings.Cut(target, "/")
		if !found {
			written, name = "Gateway", target
		}
		kinds := slices.Sorted(maps.Keys(waypointGroups))
		kind, known := policy.FindName(written, kinds)
		if !known {
			return nil, fmt.Errorf("--waypoint has the unknown kind %q%s", written, policy.Suggest(written, kinds))
		}
		if kind == "GatewayClass" && name != waypointClass {
			return nil, fmt.Errorf("--waypoint: Istio attaches a plugin to no GatewayClass but %s", waypointClass)
		}
		err = errors.Join(err, dnsName.check("--waypoint", name))
		refs = append(refs, reference(waypointGroups[kind], kind, name))
	}
	return refs, err
}
