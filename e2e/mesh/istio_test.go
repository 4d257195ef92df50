package mesh

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/llmlimit/llmlimit/e2e/rig"
	"github.com/llmlimit/llmlimit/internal/manual"
	"github.com/llmlimit/llmlimit/internal/module"
	"github.com/llmlimit/llmlimit/internal/provider"
)

const someImage = "--image=registry.example.com/llmlimit:v1"

func TestTheAPIServerAcceptsEveryManifest(t *testing.T) {
	digest := "--sha256=" + strings.Repeat("0", 64)
	variants := []string{
		"istio --image=llmlimit:v1 --pull-secret=secret --fail-closed --shadow " + digest,
		"istio --image=https://example.com/llmlimit.wasm " + digest,
		"istio --image=file:///opt/llmlimit.wasm --install=flag",
		"istio --waypoint=Service/a,ServiceEntry/b,GatewayClass/istio-waypoint",
		"istio --tls=01.ai," + strings.Repeat("a", 60) + ".example.com --port=8000 --install=flag",
		"envoy-gateway",
		"envoy-gateway --gateway=a --route=b --pull-secret=secret --install=single " + digest,
		"envoy-gateway --image=https://example.com/llmlimit.wasm " + digest,
	}
	for _, proxies := range []string{"", "--selector=app=on,a.io/b=1", "--gateway=egress", "--gateway=istio=egressgateway", "--egress-gateway=egress", "--waypoint=waypoint"} {
		for _, install := range []string{"--install=pair", "--install=single", "--install=flag", "--traffic-extension"} {
			if !strings.Contains(proxies+install, "waypoint--install=flag") {
				variants = append(variants, "istio --tls=api.openai.com,llm.example.com:8443 --access-log "+proxies+" "+install)
			}
		}
	}
	namespace := newNamespace(t, "variants")
	var all []string
	for i, variant := range variants {
		target, flags, _ := strings.Cut(variant, " ")
		args := []string{target, someImage, "--namespace", namespace, fmt.Sprint("--name=variant-", i)}
		all = append(all, manifest(t, "limits: [{name: a, tpm: 2M, scope: proxy}]", append(args, strings.Fields(flags)...)...))
	}
	stream := strings.Join(all, "---\n")
	stored := apply(t, "", stream)
	if want := strings.Count(stream, "\nkind: "); len(stored) != want {
		t.Errorf("%d of %d objects were stored", len(stored), want)
	}
	t.Logf("%d manifests, %d objects", len(all), len(stored))
}

func TestTheAPIServerRefusesABrokenManifest(t *testing.T) {
	namespace := newNamespace(t, "broken")
	good := manifest(t, "{}", "istio", someImage, "--gateway=egress")
	for want, edit := range map[string][2]string{
		"Unsupported value": {"FAIL_OPEN", "FAIL_AJAR"},
		"unknown field":     {"pluginConfig", "pluginConfiguration"},
		"url must have":     {"oci://", "ftp://"},
		"only one of":       {"  priority:", "  selector: {matchLabels: {a: b}}\n  priority:"},
	} {
		_, err := output(kubectl("apply", "-n", namespace, "--validate=strict", "-f-"), strings.ReplaceAll(good, edit[0], edit[1]))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q the answer is %v, want %q", edit[1], err, want)
		}
	}
}

func TestTheSizeLimitsAreKubernetes(t *testing.T) {
	namespace := newNamespace(t, "large")
	// The length of one pattern sets the object's size to the byte.
	sized := func(n int) (out, notes string, err error) {
		cmd := llmlimit("manifest", "istio", someImage, "--gateway=egress", "--install=single", "--config=-")
		var diagnostics strings.Builder
		cmd.Stdin, cmd.Stderr = strings.NewReader("limits: [{name: a, rpm: 1, match: {route: "+strings.Repeat("a-", n/2)+"}}]"), &diagnostics
		text, err := cmd.Output()
		return string(text), diagnostics.String(), err
	}
	for _, tc := range []struct {
		size       int
		serverSide bool
	}{{255 << 10, false}, {256 << 10, true}, {1503 << 10, true}} {
		out, notes, err := sized(tc.size)
		if err != nil || strings.Contains(notes, "--server-side") != tc.serverSide {
			t.Fatalf("%d bytes give %v: %s", tc.size, err, notes)
		}
		if _, err := output(kubectl("apply", "-n", namespace, "-f-"), out); (err != nil) != tc.serverSide {
			t.Errorf("a plain apply of %d bytes gives %.200v", tc.size, err)
		}
		run(t, kubectl("apply", "-n", namespace, "--server-side", "--force-conflicts", "-f-"), out)
		run(t, kubectl("delete", "-n", namespace, "wasmplugin", "llmlimit"), "")
	}
	if _, notes, err := sized(1504 << 10); err == nil {
		t.Errorf("an object past the limit is not refused: %s", notes)
	}
}

// kubectl reads YAML 1.1, in which more plain words have a meaning.
func TestOddTextStaysText(t *testing.T) {
	odd := []string{"<<", "=", "~", "no", "y", "0o7", "1_000", "1:30", "2026-01-01", "a: b", "#a", "&a", "$(id)", "`id`", "---", "é"}
	overrides := rig.Object{}
	for _, text := range odd {
		overrides[text] = rig.Object{"tpd": 999_999_999_999}
	}
	config := rig.JSON(rig.Object{"tenant": "header:x-team", "limits": []rig.Object{{
		"name": "a", "tpd": 1e12, "overrides": overrides, "match": rig.Object{"headers": rig.Object{"x-a": odd}},
	}}})
	stored := apply(t, newNamespace(t, "odd"), manifest(t, config, "istio", someImage, "--gateway=on", "--install=single"))
	if got, want := run(t, llmlimit("config", "-"), stored[0].Get("spec.pluginConfig").Raw), run(t, llmlimit("config", "-"), config); got != want {
		t.Errorf("the cluster has\n%s\nwant\n%s", got, want)
	}
}

func TestStoredObjectsRunInEnvoy(t *testing.T) {
	const config = `{tenant: "header:x-team", limits: [{name: daily, match: {model: rationed, host: api.openai.com}, rpd: 1, scope: proxy}]}`
	policy := filepath.Dir(write(t, filepath.Join(t.TempDir(), "mine.rego"), "package llmlimit.custom\n\ndeny := \"Not that one.\" if input.request.model == \"banned\"\n"))
	image, namespace := push(t, rig.Path("build", "llmlimit"), "llmlimit"), newNamespace(t, "running")
	installs := map[string]string{"pair": "--install=pair", "traffic": "--traffic-extension", "flag": "--install=flag", "single": "--install=single"}
	for name, flag := range installs {
		apply(t, namespace, manifest(t, config, "istio", "--image", image, "--policy", policy, "--name", name, "--tls=api.openai.com", flag))
	}
	apply(t, namespace, manifest(t, "{}", "istio", "--image", image, "--name=trial", "--shadow"))
	stored := gjson.Get(run(t, kubectl("get", "-n", namespace, "wasmplugins,trafficextensions,envoyfilters", "-ojson"), ""), "items").Array()

	for _, binary := range rig.Envoys() {
		t.Run(binary.Name, func(t *testing.T) {
			p, chains := newProxy(t), map[string][]extension{}
			objectsOf := func(name string) []gjson.Result {
				return slices.DeleteFunc(slices.Clone(stored), func(o gjson.Result) bool {
					return o.Get(`metadata.labels.app\.kubernetes\.io/instance`).Str != name
				})
			}
			for name := range installs {
				chains[name] = p.chain(objectsOf(name))
			}
			// Two pairs on one proxy have equal priorities, so both holders come before both readers.
			chains["trial-first"] = p.chain(append(objectsOf("trial"), objectsOf("pair")...))
			chains["trial-last"] = p.chain(append(objectsOf("pair"), objectsOf("trial")...))
			// A proxy that starts with a configuration that is refused has no older one to keep.
			refused := []string{"flag", "single"}
			for _, name := range refused {
				e := unreadable(t, chains[name][0])
				e.name += "-refused"
				e.config["config"].(rig.Object)["name"] = e.name
				chains[name+"-refused"] = []extension{e}
			}
			p.start(binary, provider.New(provider.Config{}), chains)
			for _, name := range refused {
				if got := clientOf(t, p.Envoy, name+"-refused").Do(chat("a", "gpt-4o")).Status; got != 200 {
					t.Errorf("%s: with a refused configuration a call gets %d", name, got)
				}
			}
			for _, name := range []string{"trial-first", "trial-last"} {
				if got := verdict(clientOf(t, p.Envoy, name).Do(chat(name, provider.Quota.Model()))); got != spentQuota {
					t.Errorf("%s: beside a pair in shadow, a spent quota gets %q", name, got)
				}
			}
			const team = "my-cache.v2.x" // Istio's own patterns must not cut it
			for name := range installs {
				client := clientOf(t, p.Envoy, name)
				expectOfTry := func(try int, model, want string) {
					t.Helper()
					request := chat(team, model)
					request.Header["x-stainless-retry-count"] = fmt.Sprint(try)
					if got := verdict(client.Do(request)); !strings.HasPrefix(got, want) {
						t.Errorf("%s: %s gets %q, want %q", name, model, got, want)
					}
				}
				expect := func(model, want string) { t.Helper(); expectOfTry(0, model, want) }
				// All share one proxy's data, so this shows that names keep state apart.
				// The first call uses the address that the manifest gives out, and must spend the host's limit.
				first := chat(team, "rationed")
				first.Host = "llmlimit-api-openai-com." + namespace + ".svc"
				if got := client.Do(first).Status; got != 200 {
					t.Errorf("%s: a call to %s gets %d", name, first.Host, got)
				}
				expect("rationed", "429 quota local")
				expect("banned", "403")
				if name == "single" {
					expect(provider.Quota.Model(), "429")
					expectOfTry(1, provider.Quota.Model(), "429 quota local false")
				} else {
					expect(provider.Quota.Model(), spentQuota)
				}
			}
			for _, want := range []string{
				`llmlimit_used_total{limit="daily",meter="requests",tenant="my-cache%2Ev2.x"} 4`,
				`llmlimit_calls_total{model="rationed",outcome="ok",provider="openai"} 4`,
				`llmlimit_info{install="unknown",plugin="running.single_istio-translated-wasmplugin-refused",policy="refused",version="` + module.Version() + `"} 1`,
			} {
				if !rig.Await(func() bool { return slices.Contains(samples(p.Envoy), want) }) {
					t.Fatalf("the metrics lack %s:\n%s", want, strings.Join(samples(p.Envoy), "\n"))
				}
			}
		})
	}
}

// samples returns the filter's lines of Envoy's Prometheus page, with their labels in order.
func samples(envoy *rig.Envoy) (lines []string) {
	page, _ := envoy.Admin("/stats/prometheus?filter=llmlimit_")
	for line := range strings.Lines(page) {
		family, rest, _ := strings.Cut(strings.TrimSpace(line), "{")
		if labels, value, found := strings.Cut(rest, "}"); found {
			lines = append(lines, family+"{"+strings.Join(slices.Sorted(strings.SplitSeq(labels, ",")), ",")+"}"+value)
		}
	}
	return lines
}

func TestInstallManual(t *testing.T) {
	must(t, startCluster())
	manual.Pages(t, rig.Path())["docs/install.md"].Run(t, manual.Options{
		Program: rig.Path("build", "llmlimit"),
		Path:    []string{filepath.Dir(rig.Newest().Path), rig.Path(".tools", "kube", "bin")},
		Env:     []string{"KUBECONFIG=" + kubeconfig(), "KUBECACHEDIR=" + filepath.Join(scratch, "kubectl")},
		Rewrite: strings.NewReplacer("registry.example.com", registryAddress()).Replace,
	})
}
