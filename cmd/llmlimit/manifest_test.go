package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/llmlimit/llmlimit/internal/module"
	"github.com/llmlimit/llmlimit/internal/setup"
)

const someImage = "--image=registry.example.com/llmlimit:v1"

// printManifest gives the command a configuration on standard input, and decodes what it prints.
func printManifest(t *testing.T, config string, args ...string) (documents []any, notes string) {
	t.Helper()
	args = append([]string{"manifest"}, append(args, "--config=-")...)
	out, notes, err := runCommand(t, config, args...)
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	if again, _, _ := runCommand(t, config, args...); again != out {
		t.Errorf("%v gives two outputs", args)
	}
	for decoder := yaml.NewDecoder(strings.NewReader(out)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, notes
		} else if err != nil {
			t.Fatalf("%v: %v in\n%s", args, err, out)
		}
		documents = append(documents, document)
	}
}

func decodeYAML(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// at follows a path such as "0.spec.priority", and returns nil if it leads nowhere.
func at(value any, path string) any {
	for step := range strings.SplitSeq(path, ".") {
		var index int
		if _, err := fmt.Sscan(step, &index); err != nil {
			members, _ := value.(map[string]any)
			value = members[step]
		} else if list, _ := value.([]any); index < len(list) {
			value = list[index]
		} else {
			return nil
		}
	}
	return value
}

func TestManifestsHave(t *testing.T) {
	const limited = "limits: [{name: a, rpm: 1}]"
	const wasm = "0.spec.configPatches.0.patch.value.typed_config.config."
	for _, tc := range []struct {
		config, args, note string
		want               map[string]any
	}{
		{"{}", "istio", "over HTTPS", map[string]any{
			"0.kind": "WasmPlugin", "0.metadata.name": "llmlimit-holder", "0.spec.priority": 11, "0.spec.pluginConfig.role": "holder",
			"1.metadata.name": "llmlimit", "1.spec.priority": 10, "1.spec.pluginConfig.role": "reader", "2": nil,
			"0.spec.failStrategy": "FAIL_OPEN", "1.spec.failStrategy": "FAIL_OPEN", "0.spec.match.0.mode": "CLIENT", "1.spec.match.0.mode": "CLIENT",
			"1.spec.url": "oci://registry.example.com/llmlimit:v1", "1.metadata.namespace": nil,
		}},
		{"limits: [{name: a, rpm: 1, scope: proxy}]", "istio --install=Single --shadow --fail-closed --name=blue -l app=on,tier=1", "", map[string]any{
			"0.metadata.name": "blue", "0.spec.pluginConfig.name": "blue", "0.spec.pluginConfig.shadow": true, "0.spec.pluginConfig.role": nil,
			"0.spec.failStrategy": "FAIL_CLOSE", "0.spec.pluginName": nil, "0.spec.selector.matchLabels.app": "on", "0.spec.selector.matchLabels.tier": "1", "1": nil,
		}},
		{"fleet: {cluster: ratelimit}\n" + limited, "istio", "outbound|8081||", map[string]any{"1.spec.pluginConfig.limits.0.rpm": 1}},
		{limited, "istio --gateway=egress --traffic-extension", "counts these limits alone: a.", map[string]any{
			"1.kind": "TrafficExtension", "1.spec.targetRefs.0.name": "egress", "1.spec.wasm.pluginConfig.role": "reader",
		}},
		{"{}", "istio --waypoint=serviceentry/openai", "", map[string]any{"1.spec.targetRefs.0.kind": "ServiceEntry", "1.spec.match": nil}},
		{"{}", "istio --install=flag", "", map[string]any{
			"0.kind": "EnvoyFilter", "0.spec.configPatches.1.match.context": "SIDECAR_OUTBOUND",
			wasm + "allow_on_headers_stop_iteration": true, wasm + "failure_policy": "FAIL_OPEN",
		}},
		{"{}", "istio --waypoint=GatewayClass/istio-waypoint -nllm", "root namespace", nil},
		{"{}", "envoy-gateway", "", map[string]any{
			"0.spec.targetSelectors.0.kind": "Gateway", "0.spec.wasm.0.config.role": "holder", "0.spec.wasm.1.failOpen": true,
			"0.spec.wasm.1.rootID": "llmlimit-fail-open", "1.kind": "EnvoyProxy", "1.spec.shutdown.drainTimeout": "10m",
		}},
	} {
		documents, notes := printManifest(t, tc.config, append(strings.Fields(tc.args), someImage)...)
		if !strings.Contains(notes, tc.note) {
			t.Errorf("%s notes %q, want %q", tc.args, notes, tc.note)
		}
		for path, want := range tc.want {
			if got := at(documents, path); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: %s is %#v, want %#v", tc.args, path, got, want)
			}
		}
	}
}

// Istio holds the configuration in a Struct, whose numbers are doubles and whose keys have no order.
func TestTheConfigurationSurvivesAStruct(t *testing.T) {
	odd := []string{"<<", "=", "~", "null", "no", "y", "1e3", "0x10", "010", "1:30", "2026-01-01", "a: b", "- a", "#a", "&a", "!a", "|", "'", `"`, `\n`, "$(id)", "`id`", "---", "%a", "é"}
	overrides := map[string]any{}
	for _, text := range odd {
		overrides[text] = map[string]any{"tpd": 999_999_999_999}
	}
	config, _ := json.Marshal(map[string]any{"tenant": "header:x-team", "retry": map[string]any{"attempts": 1, "budget": 0.1}, "limits": []any{
		map[string]any{"name": "z", "tpd": 1e12, "rpm": 1e6, "overrides": overrides, "match": map[string]any{"headers": map[string]any{"x-a": odd}}},
		map[string]any{"name": "a", "per": []any{}, "rps": 0, "max_wait": "1.5s", "shares": map[string]any{"*": 0.5, "true": 3}},
	}})
	rego := "--policy=" + dirWith(t, "mine.rego", "package llmlimit.custom\n\nretry := false\n")
	want, _, err := runCommand(t, string(config), "config", "-", rego)
	if err != nil {
		t.Fatal(err)
	}
	documents, _ := printManifest(t, string(config), "istio", someImage, "--gateway=g", "--install=single", rego)
	held, err := structpb.NewValue(at(documents, "0.spec.pluginConfig"))
	if err != nil {
		t.Fatal(err)
	}
	text, _ := protojson.Marshal(held)
	if got, err := setup.Parse("", text, nil); err != nil || string(got.JSON) != want {
		t.Errorf("the proxy would get %.2000s: %v", text, err)
	}
}

func TestManifestsAreCheckedForSize(t *testing.T) {
	tenants := func(n int) string {
		var config strings.Builder
		config.WriteString("tenant: header:x-team\nlimits:\n- name: a\n  rpm: 1\n  overrides:\n")
		for i := range n {
			fmt.Fprintf(&config, "    the-team-with-the-number-%06d-in-the-directory-of-teams: {rpm: 100}\n", i)
		}
		return config.String()
	}
	args := []string{"manifest", "istio", someImage, "--gateway=g", "--config=-"}
	for n, want := range map[int]string{3000: "", 4000: "--server-side", 23_000: "at most 1504 KiB"} {
		_, notes, err := runCommand(t, tenants(n), args...)
		if got := fmt.Sprint(notes, err); !strings.Contains(got, want) || want == "" && strings.Contains(got, "KiB") {
			t.Errorf("%d overrides give %q, want %q", n, got, want)
		}
	}
}

func TestManifestRefusesByName(t *testing.T) {
	refuses := func(config, want string, args ...string) {
		t.Helper()
		out, _, err := runCommand(t, config, append([]string{"manifest"}, args...)...)
		if err == nil || out != "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q printed %d bytes and returned %v; want %q", args, len(out), err, want)
		}
	}
	for _, text := range []string{"", "a\nkind: Secret", "a: b", "$(id)", "`id`", "a;b", "{a}", "a #b", `a"`, "é", strings.Repeat("a", 300)} {
		for _, flag := range []string{"name", "namespace", "pull-secret", "sha256", "gateway", "waypoint", "tls", "port", "image", "install"} {
			refuses("", "--"+flag, "istio", someImage, "--"+flag+"="+text)
		}
		refuses("", "--selector", "istio", someImage, "--selector=app="+text)
		refuses("", "--selector", "istio", someImage, "--selector="+text)
		refuses("", "--egress-gateway", "istio", someImage, "-nllm", "--tls=a.example.com", "--egress-gateway="+text)
		refuses("", "--route", "envoy-gateway", someImage, "--route="+text)
		refuses("fleet: {cluster: a}", "--ratelimit", "envoy-gateway", someImage, "--config=-", "--ratelimit="+text)
		for _, flag := range []string{"name", "upstream", "listen", "admin", "ratelimit", "watch"} {
			refuses("", "--"+flag, "envoy", "--"+flag+"="+text)
		}
	}
	for args, want := range map[string]string{
		"":                              "say which manifest: istio",
		"itsio " + someImage:            `did you mean "istio"`,
		"istio":                         "--image is required",
		"istio --image=./llmlimit.wasm": "--image must be a reference",
		"istio --image=llmlimit.tar":    "--image must be a reference",
		"istio --image=https://u:hunter2@example.com/a.wasm": "must not hold a user",
		"envoy --upstream=https://example.com?key=hunter2":   "must not hold",
		"istio --gateway=a -l a=b " + someImage:              "counted twice",
		"istio --install=flag --waypoint=w " + someImage:     "does not support on waypoints",
		"istio --waypoint=Service/s --tls=a.io " + someImage: "without TLS",
		"istio --waypoint=GatewayClass/istio " + someImage:   "but istio-waypoint",
		"istio --port=0 " + someImage:                        "from 1 to 65535",
		"istio --port=65536 " + someImage:                    "from 1 to 65535",
		"istio --port=80 --gateway=g " + someImage:           "--port is for sidecars",
		"istio --root-namespace=a.b " + someImage:            "--root-namespace",
		"istio --cluster-domain=a|b " + someImage:            "--cluster-domain",
		"istio --tls=a.io,a.io:8443 " + someImage:            "gives a.io twice",
		"envoy-gateway --ratelimit=a:1 " + someImage:         "no use unless the configuration has fleet",
		"envoy --listen=9901":                                "the same address",
		"envoy --fragments --upstream=https://example.com":   "--upstream has no use",
		"istio --egress-gateway=e " + someImage:              "needs --namespace",
		"envoy-gateway --install=flag " + someImage:          "the choices are pair, single",
	} {
		refuses("", want, strings.Fields(args)...)
	}
	refuses("limits: [{name: a, rpm: 1}]", "multiplied by the number of pods: a.", "istio", someImage, "--config=-")
	pinned := "--image=example.com/a@sha256:" + strings.Repeat("a", 64)
	refuses("", "--sha256 differs", "istio", pinned, "--sha256="+strings.Repeat("b", 64))
	printManifest(t, "{}", "istio", pinned, "--sha256=sha256:"+strings.Repeat("A", 64))
	printManifest(t, "{}", "envoy", "--listen=0", "--admin=0")
	refuses("fleet: {cluster: a}", "--ratelimit must give its service", "envoy-gateway", someImage, "--config=-")
	refuses("fleet: {cluster: xds_cluster}", "another cluster's name", "envoy-gateway", someImage, "--config=-", "--ratelimit=a:1")
	refuses("fleet: {cluster: llm}", "another cluster's name", "envoy", "--config=-")
	refuses("fleet: {cluster: a}", "outbound|8081||", "istio", someImage, "--config=-", "--waypoint=w")
	refuses(istioFleet, "fleet needs --waypoint NAME", "istio", someImage, "--config=-", "--waypoint=Service/s")
	refuses("role: reader", "take role out", "envoy", "--config=-")
	refuses("name: Team_A", "the configuration's name", "istio", someImage, "--config=-")
}

func TestLimitsInRegoAreNoted(t *testing.T) {
	rego := dirWith(t, "mine.rego", "package llmlimit.custom\n\nlimits := [{\"name\": \"a\", \"rpm\": 1}]\n")
	if _, notes := printManifest(t, "{}", "istio", someImage, "--policy", rego); !strings.Contains(notes, "the Rego policy adds") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestEnvoyYAMLExtractsEveryLabel(t *testing.T) {
	committed := decodeYAML(t, readRepoFile(t, "envoy.yaml"))
	printed, _ := printManifest(t, "{}", "envoy")
	if got, want := at(committed, "stats_config"), at(printed, "0.stats_config"); !reflect.DeepEqual(got, want) {
		t.Errorf("envoy.yaml has\n%v\nand the manifest\n%v", got, want)
	}
	// Istio's pattern for a label would also match at the end of a longer one.
	for _, label := range module.Labels {
		if slices.ContainsFunc(module.Labels, func(other string) bool { return other != label && strings.HasSuffix(other, label) }) {
			t.Errorf("%s ends another label", label)
		}
	}
}

func TestImageIsReproducibleAndPushed(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("DOCKER_CONFIG", dirWith(t, "config.json", "{}"))
	digest, _, err := runCommand(t, "", "image")
	written, _ := os.ReadFile("llmlimit-image.tar")
	if again, _, _ := runCommand(t, "", "image", "-o", "-"); err != nil || !bytes.Equal(written, []byte(again)) {
		t.Fatalf("two images have %d and %d bytes: %v", len(written), len(again), err)
	}
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "locked") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	address := server.Listener.Addr().String()
	pushed, _, err := runCommand(t, "", "image", "--push", address+"/llmlimit")
	if want := address + "/llmlimit:" + strings.Replace(module.Version(), "+", "_", 1) + "@" + digest; pushed != want || err != nil {
		t.Errorf("the push gave %q and %v, want %q", pushed, err, want)
	}
	if documents, _ := printManifest(t, "{}", "istio", "--image", pushed); at(documents, "1.spec.url") != "oci://"+strings.TrimSpace(pushed) {
		t.Errorf("the manifest names %v", at(documents, "1.spec.url"))
	}
	for target, want := range map[string]string{address + "/locked": "log in", address + "/Upper": "lower case", "": "empty value"} {
		if _, _, err := runCommand(t, "", "image", "--push", target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pushing to %q gave %v, want %q", target, err, want)
		}
	}
}
