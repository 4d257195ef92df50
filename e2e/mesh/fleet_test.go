package mesh

import (
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// e2e/fleet runs the service and Redis with the example's settings.
func TestTheAPIServerAcceptsTheFleetExample(t *testing.T) {
	namespace := newNamespace(t, "fleet-example")
	if objects := apply(t, namespace, read(t, rig.Path("examples", "fleet", "kubernetes.yaml"))); len(objects) != 6 {
		t.Errorf("%d objects were stored, want 6", len(objects))
	}
	config := read(t, rig.Path("examples", "fleet", "llmlimit.yaml"))
	apply(t, namespace, manifest(t, config, "istio", "--image", "registry.example.com/llmlimit:v1", "--tls", "api.openai.com"))
	apply(t, namespace, manifest(t, config, "istio", someImage, "--waypoint=waypoint"))
	apply(t, namespace, manifest(t, config, "envoy-gateway", someImage))
}
