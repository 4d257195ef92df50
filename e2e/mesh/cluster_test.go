package mesh

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

func kubeTool(name string, args ...string) *exec.Cmd {
	return exec.Command(rig.Path(".tools", "kube", "bin", name), args...)
}

func kubeconfig() string { return filepath.Join(scratch, "kubeconfig") }

func kubectl(args ...string) *exec.Cmd {
	return kubeTool("kubectl", append([]string{"--kubeconfig", kubeconfig(), "--cache-dir", filepath.Join(scratch, "kubectl")}, args...)...)
}

// startCluster runs etcd and an API server that has the CRDs, for all tests.
var startCluster = sync.OnceValue(func() error {
	var ports [3]int
	var err error
	for i := range ports {
		if ports[i], err = rig.FreePort(); err != nil {
			return err
		}
	}
	clients, peers := "http://"+rig.Loopback(ports[0]), "http://"+rig.Loopback(ports[1])
	err = errors.Join(writeCredentials(ports[2]), startShared(ports[0], kubeTool("etcd", "--data-dir", filepath.Join(scratch, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)))
	if err != nil {
		return err
	}
	key := filepath.Join(scratch, "accounts.pem")
	err = startShared(ports[2], kubeTool("kube-apiserver", "--etcd-servers", clients, "--cert-dir", scratch,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", strconv.Itoa(ports[2]), "--endpoint-reconciler-type=none",
		"--token-auth-file", filepath.Join(scratch, "tokens.csv"), "--service-cluster-ip-range=10.0.0.0/22", "--request-timeout=5m",
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file", key, "--service-account-signing-key-file", key))
	if err != nil {
		return err
	}
	if !rig.Await(func() bool { _, err = output(kubectl("get", "--raw=/readyz"), ""); return err == nil }) {
		return err
	}
	// Every mesh has Istio's root namespace, where an egress gateway's manifest puts an EnvoyFilter.
	if _, err = output(kubectl("create", "namespace", "istio-system"), ""); err != nil {
		return err
	}
	return installCRDs()
})

func startShared(port int, cmd *exec.Cmd) error {
	process, err := rig.Run(cmd, scratch)
	if err != nil {
		return err
	}
	atExit <- process.Stop
	return process.AwaitPort(port)
}

func writeCredentials(port int) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	token := rand.Text()
	for name, text := range map[string]string{
		"accounts.pem": string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
		"tokens.csv":   token + ",test,test,system:masters\n",
		"kubeconfig": fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: apiserver.crt}}],
users: [{name: test, user: {token: %s}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`, rig.Loopback(port), token),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(scratch, name), []byte(text), 0o600))
	}
	return err
}

// usedKinds spares the API server the compiling of rules for kinds that no manifest has.
const usedKinds = " WasmPlugin TrafficExtension EnvoyFilter ServiceEntry DestinationRule VirtualService Telemetry Gateway HTTPRoute EnvoyExtensionPolicy EnvoyProxy Backend BackendTrafficPolicy HTTPRouteFilter "

func installCRDs() error {
	istio, err := output(exec.Command("go", "list", "-m", "-f={{.Dir}}", "istio.io/api"), "")
	if err != nil {
		return err
	}
	files, _ := filepath.Glob(rig.Path(".tools", "gateway-crds", "*.yaml"))
	var crds strings.Builder
	for _, file := range append(files, filepath.Join(strings.TrimSpace(istio), "kubernetes", "customresourcedefinitions.gen.yaml")) {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			crd, err := yaml.YAMLToJSON([]byte(document))
			if err != nil {
				return err
			}
			if strings.Contains(usedKinds, " "+gjson.GetBytes(crd, "spec.names.kind").Str+" ") {
				crds.Write(crd)
			}
		}
	}
	if _, err := output(kubectl("create", "--validate=false", "-f-"), crds.String()); err != nil {
		return err
	}
	// Established comes a moment before a kind can be discovered.
	rig.Await(func() bool {
		_, err = output(kubectl("get", strings.Join(strings.Fields(usedKinds), ",")), "")
		return err == nil
	})
	return err
}

// newNamespace makes one, and the cluster too if need be.
func newNamespace(t testing.TB, name string) string {
	t.Helper()
	must(t, startCluster())
	run(t, kubectl("create", "namespace", name), "")
	return name
}

// apply returns the objects as the API server has stored them. An unknown field is an error.
// With no namespace, each object names its own.
func apply(t testing.TB, namespace, manifest string) []gjson.Result {
	t.Helper()
	stored := gjson.Parse(run(t, kubectl("apply", "--namespace="+namespace, "--validate=strict", "-ojson", "-f-"), manifest))
	if stored.Get("kind").Str == "List" {
		return stored.Get("items").Array()
	}
	return []gjson.Result{stored}
}
