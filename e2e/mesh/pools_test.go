package mesh

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const keyedPool = `{keys: {"sha256:%x": search}, pools: [{name: chat, upstreams: [
  {name: A_1, url: "https://api.openai.com/v1", key_env: MESH_VENDOR_KEY},
  {name: b, url: "http://vllm.models.svc.cluster.local:8000/v1", tier: 2}]}]}`

func TestTheAPIServerAcceptsPools(t *testing.T) {
	digest := sha256.Sum256([]byte(chat("search", "").Key))
	config, namespace := fmt.Sprintf(keyedPool, digest[:8]), newNamespace(t, "pools")
	all := []string{manifest(t, strings.Replace(config, ", key_env: MESH_VENDOR_KEY", "", 1), "istio", someImage, "-n", namespace)}
	for i, variant := range []string{
		"istio --egress-gateway=egress --tls=api.openai.com",
		"istio --gateway=egress --host=llm.example.com --install=flag",
		"istio --gateway=istio=egressgateway --host=llm.example.com --secret=keys",
		"istio --waypoint=waypoint --traffic-extension",
		"envoy-gateway --gateway=eg --host=llm.example.com",
	} {
		all = append(all, manifest(t, config, append(strings.Fields(variant), someImage, "-n", namespace, fmt.Sprint("--name=pools-", i))...))
	}
	stream := strings.Join(all, "---\n")
	if stored, want := len(apply(t, "", stream)), strings.Count(stream, "\nkind: "); stored != want {
		t.Errorf("%d of %d objects were stored", stored, want)
	}
}

// The proxy here has only a catch-all route, as if the manifest's EnvoyFilter had been deleted.
func TestAPluginWithoutItsRoutesUsesNoVendorKey(t *testing.T) {
	const vendorKey = "sk-vendor-in-the-mesh"
	t.Setenv("MESH_VENDOR_KEY", vendorKey)
	digest := sha256.Sum256([]byte(chat("search", "").Key))
	image := push(t, rig.Path("build", "llmlimit"), "llmlimit")
	stored := apply(t, "", manifest(t, fmt.Sprintf(keyedPool, digest[:8]), "istio", "--image", image, "-n", newNamespace(t, "routeless"), "--gateway=g", "--host=api.openai.com"))
	p, llm := newProxy(t), provider.New(provider.Config{})
	p.start(rig.Newest(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), vendorKey) {
			t.Error("the catch-all got the vendor's key")
		}
		llm.ServeHTTP(w, r)
	}), map[string][]extension{"llm": p.chain(stored)})
	if got := clientOf(t, p.Envoy, "llm").Do(chat("search", "gpt-4o")); got.Status == 0 || got.Header.Get("x-llmlimit-upstream") != "" {
		t.Errorf("the call got %d, %v", got.Status, got.Header)
	}
	// The series is there only if the reader has found its key, in a VM that the holder started.
	if page := strings.Join(samples(p.Envoy), "\n"); !strings.Contains(page, `llmlimit_failovers_total{upstream="b"} 0`) {
		t.Errorf("the pool has not loaded:\n%s", page)
	}
}
