package manifest

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

const exampleIstioCluster = "outbound|8081||ratelimit.NAMESPACE.svc.cluster.local"

// istioClusterService reads the service's address from a name such as exampleIstioCluster.
func istioClusterService(cluster string) (service endpoint, valid bool) {
	parts := strings.Split(cluster, "|")
	if len(parts) != 4 || parts[0] != "outbound" {
		return endpoint{}, false
	}
	return parseEndpoint(parts[3], parts[1])
}

// fleetClusters returns the cluster that the configuration's fleet names, if it has one.
// taken are the names that the proxy uses for other clusters.
func (p Plugin) fleetClusters(address string, taken ...string) ([]object, error) {
	name := p.Config.Fleet.Cluster
	host, port, _ := net.SplitHostPort(address)
	service, valid := parseEndpoint(host, port)
	switch {
	case name == "" && address == "":
		return nil, nil
	case name == "":
		return nil, errors.New("--ratelimit has no use unless the configuration has fleet")
	case slices.Contains(taken, name):
		return nil, fmt.Errorf("fleet.cluster cannot be %q, which is another cluster's name here", name)
	case address == "":
		return nil, errors.New("the configuration has fleet, so --ratelimit must give its service, such as ratelimit.llm.svc.cluster.local:8081")
	case !valid:
		return nil, errors.New("--ratelimit must be the rate limit service's gRPC address, as HOST:PORT")
	}
	cluster := service.cluster(name)
	cluster["type"] = "STRICT_DNS"
	cluster["typed_extension_protocol_options"] = protocolOptions(nest("explicit_http_config.http2_protocol_options", object{}))
	return []object{cluster}, nil
}
