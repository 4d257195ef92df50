package mesh

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	extensions "istio.io/api/extensions/v1alpha1"

	"github.com/llmlimit/llmlimit/e2e/rig"
)

// This file stands in for istiod and its agent. It follows pilot/pkg/model/extensions.go,
// pkg/wasm/convert.go and tools/packaging/common/envoy_bootstrap.json in Istio 1.31, and
// was compared with what that version sends. It makes no routes: the tests of the manifest
// command pin those.

// extension is a filter as ECDS delivers it.
type extension struct {
	name     string
	priority int32
	config   rig.Object
	// discovery is how the listener names it, less the source.
	discovery rig.Object
}

const extensionType = "type.googleapis.com/envoy.extensions.filters.http."

// translated ends the name of the TrafficExtension that istiod makes of a WasmPlugin.
const translated = "~istio-translated-wasmplugin"

// allowAll is what the agent sends when it cannot fetch a module that fails open.
var allowAll = rig.Typed("filters.http.rbac.v3.RBAC", nil)

// proxy is an Envoy that is configured as Istio would.
type proxy struct {
	*rig.Envoy
	t   *testing.T
	dir string
	// modules are the files of the images fetched so far.
	modules map[string]string
}

func newProxy(t *testing.T) *proxy {
	return &proxy{t: t, dir: t.TempDir(), modules: map[string]string{}}
}

func (p *proxy) fetch(url string) rig.Object {
	if p.modules[url] == "" {
		p.modules[url] = write(p.t, filepath.Join(p.t.TempDir(), "plugin.wasm"), pull(p.t, url))
	}
	return rig.Object{"local": rig.Object{"filename": p.modules[url]}}
}

// listenerPort is that of the listener that the tests imitate, where applications call a provider.
const listenerPort = 80

// selectsListener reports whether a list of ports, which may be empty for all, has the listener's.
func selectsListener(ports gjson.Result) bool {
	isListeners := func(port gjson.Result) bool { return port.Int() == listenerPort }
	return len(ports.Array()) == 0 || slices.ContainsFunc(ports.Array(), isListeners)
}

// chain turns stored objects into filters for an outbound listener, the client's end first.
func (p *proxy) chain(objects []gjson.Result) (chain []extension) {
	for _, o := range objects {
		name := o.Get("metadata.namespace").Str + "." + o.Get("metadata.name").Str
		if !selectsListener(o.Get("spec.match.0.ports.#.number")) {
			continue
		}
		switch o.Get("kind").Str {
		case "WasmPlugin":
			var spec extensions.WasmPlugin
			must(p.t, protojson.Unmarshal([]byte(o.Get("spec").Raw), &spec))
			chain = append(chain, p.plugin(name+translated, spec.GetPriority().GetValue(), &extensions.WasmConfig{
				Url: spec.Url, PluginConfig: spec.PluginConfig, PluginName: spec.PluginName, VmConfig: spec.VmConfig, FailStrategy: spec.FailStrategy,
			}))
		case "TrafficExtension":
			var spec extensions.TrafficExtension
			must(p.t, protojson.Unmarshal([]byte(o.Get("spec").Raw), &spec))
			chain = append(chain, p.plugin(name, spec.GetPriority().GetValue(), spec.GetWasm()))
		case "EnvoyFilter":
			insertions := o.Get(`spec.configPatches.#(applyTo=="HTTP_FILTER")#`)
			if len(insertions.Array()) > 0 && selectsListener(insertions.Get("#.match.listener.portNumber")) {
				chain = append(chain, p.patch(o.Get("spec.configPatches")))
			}
		}
	}
	slices.SortStableFunc(chain, func(a, b extension) int { return cmp.Compare(b.priority, a.priority) })
	return chain
}

// plugin has no vm_id and no flag, and its configuration has been through a Struct.
func (p *proxy) plugin(name string, priority int32, wasm *extensions.WasmConfig) extension {
	configuration, err := protojson.Marshal(wasm.PluginConfig)
	must(p.t, err)
	hostKeys := []string{}
	for _, variable := range wasm.GetVmConfig().GetEnv() {
		if variable.ValueFrom == extensions.EnvValueSource_HOST {
			hostKeys = append(hostKeys, variable.Name)
		}
	}
	return extension{
		name: name, priority: priority,
		discovery: rig.Object{"type_urls": []string{extensionType + "wasm.v3.Wasm", extensionType + "rbac.v3.RBAC"}},
		config: rig.Typed("filters.http.wasm.v3.Wasm", rig.Object{"config": rig.Object{
			"name": name, "root_id": wasm.PluginName,
			"failure_policy": strings.Replace(wasm.FailStrategy.String(), "CLOSE", "CLOSED", 1),
			"configuration":  rig.Object{"@type": "type.googleapis.com/google.protobuf.StringValue", "value": string(configuration)},
			"vm_config":      rig.Object{"runtime": "envoy.wasm.runtime.v8", "code": p.fetch(wasm.Url), "environment_variables": rig.Object{"host_env_keys": hostKeys}},
		}}),
	}
}

func (p *proxy) patch(patches gjson.Result) extension {
	added, inserted := patches.Get(`#(applyTo=="EXTENSION_CONFIG").patch.value`), patches.Get(`#(applyTo=="HTTP_FILTER").patch.value`)
	e := extension{name: inserted.Get("name").Str}
	if added.Get("name").Str != e.name {
		p.t.Fatalf("the listener asks for %s, which no patch adds", e.name)
	}
	code := added.Get("typed_config.config.vm_config.code")
	fetched := strings.Replace(added.Get("typed_config").Raw, code.Raw, rig.JSON(p.fetch(code.Get("remote.http_uri.uri").Str)), 1)
	must(p.t, json.Unmarshal([]byte(fetched), &e.config))
	must(p.t, json.Unmarshal([]byte(inserted.Get("config_discovery").Raw), &e.discovery))
	return e
}

func (p *proxy) publish(e extension) string {
	return write(p.t, filepath.Join(p.dir, e.name+".json"), rig.JSON(rig.Object{"resources": []rig.Object{{
		"@type": "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig", "name": e.name, "typed_config": e.config,
	}}}))
}

// update changes one filter of a running proxy, and reports whether Envoy took the change.
func (p *proxy) update(e extension) bool {
	p.t.Helper()
	count := func(what string) int {
		n, _ := p.Stat(`^extension_config_discovery\.http_filter\.` + e.name + `\.` + what + `$`)
		return n
	}
	loaded, failed := count("config_reload"), count("config_fail")
	p.publish(e)
	if !rig.Await(func() bool { return count("config_reload") > loaded || count("config_fail") > failed }) {
		p.t.Fatalf("Envoy did not read %s", e.name)
	}
	return count("config_fail") == failed
}

// start gives each chain a listener, with Istio's default retries and the labels that its values ask for.
func (p *proxy) start(binary rig.Binary, upstream http.Handler, chains map[string][]extension) {
	port := startUpstream(p.t, upstream).Listener.Addr().(*net.TCPAddr).Port
	var listeners, clusters []rig.Object
	for name, chain := range chains {
		l := rig.Listener{Name: name, Upgrades: true, RetryOn: "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes"}
		for _, e := range chain {
			source := rig.Object{"resource_api_version": "V3", "path_config_source": rig.Object{"path": p.publish(e)}}
			l.Filters = append(l.Filters, rig.Object{"name": e.name, "config_discovery": rig.With(e.discovery, rig.Object{"config_source": source})})
		}
		listeners, clusters = append(listeners, l.Object()), append(clusters, rig.Cluster(name, port, false))
	}
	p.Envoy = startEnvoy(p.t, binary, rig.With(rig.Bootstrap(rig.Listener{}), rig.Object{
		"node":             rig.Object{"id": "mesh", "cluster": "mesh"},
		"static_resources": rig.Object{"listeners": listeners, "clusters": clusters},
		"stats_config":     istioStats(p.t),
	}))
}

func istioStats(t testing.TB) rig.Object {
	var tags []rig.Object
	tag := func(name, regex string) { tags = append(tags, rig.Object{"tag_name": name, "regex": regex}) }
	for _, name := range fromYAML(t, run(t, llmlimit("manifest", "istio-values"), "")).Get("meshConfig.defaultConfig.extraStatTags").Array() {
		tag(name.Str, `(`+name.Str+`=\.=(.*?);\.;)`)
	}
	tag("cache", `(cache\.(.+?)\.)`)
	tag("component", `(component\.(.+?)\.)`)
	tag("tag", `(tag\.(.+?);\.)`)
	tag("wasm_filter", `(wasm_filter\.(.+?)\.)`)
	tag("response_code", `_rq(_(\d{3}))$`)
	tag("response_code_class", `_rq(_(\dxx))$`)
	tag("authz_enforce_result", `rbac(\.(allowed|denied))`)
	tag("authz_dry_run_action", `(\.istio_dry_run_(allow|deny)_)`)
	tag("authz_dry_run_result", `(\.shadow_(allowed|denied))`)
	// Istio has the first prefix. The others are for the test.
	patterns := []rig.Object{{"prefix": "wasm"}, {"prefix": "extension_config_discovery"}}
	return rig.Object{"use_all_default_tags": false, "stats_tags": tags, "stats_matcher": rig.Object{"inclusion_list": rig.Object{"patterns": patterns}}}
}

// unreadable gives a filter a key that its module does not know, as a newer manifest might.
func unreadable(t testing.TB, e extension) extension {
	e.config = fromYAML(t, strings.Replace(rig.JSON(e.config), `\"tenant\"`, `\"unheard_of\"`, 1)).Value().(rig.Object)
	return e
}
