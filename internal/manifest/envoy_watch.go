package manifest

import (
	"errors"
	"path/filepath"
	"strings"
)

// WatchedMark starts a watched file, and tells it from a file that must not be overwritten.
const WatchedMark = "# llmlimit's filter, for Envoy to watch."

// watch moves a filter's configuration into m.Watched, and returns what names it in the chain.
// Envoy then swaps the filter alone, and its counts stay in the shared data of the same vm_id.
func (o *Envoy) watch(m *Manifest, filter object, accounts []account) (object, error) {
	// Envoy chooses its parser by the extension.
	if filepath.Ext(o.Watch) != ".yaml" {
		return nil, errors.New("--watch must name a file that ends in .yaml")
	}
	name := filter["name"].(string) + o.watchedSuffix(accounts)
	if len(accounts) > 0 {
		m.note("a running Envoy refuses %s if an upstream has come or gone, or has another host or key_env: restart it with the new output", o.Watch)
	}
	var file Manifest
	err := file.write(strings.TrimPrefix(WatchedMark, "# ")+"\nTo change it, run \"llmlimit manifest envoy\" again with the same --watch.",
		object{"resources": []object{{
			"@type": "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
			"name":  name, "typed_config": filter["typed_config"],
		}}})
	m.Watched = file.YAML
	return object{"name": name, "config_discovery": object{
		"type_urls": []string{extensions + wasmFilter},
		"config_source": object{"resource_api_version": "V3", "path_config_source": object{
			// Kubernetes updates a ConfigMap's volume by moving a link beside the file, not the file.
			"path": o.Watch, "watched_directory": object{"path": filepath.Dir(o.Watch)},
		}},
	}}, err
}

// addNode gives a bootstrap the identity without which Envoy watches nothing.
func (o *Envoy) addNode(bootstrap object) object {
	if o.Watch != "" {
		bootstrap["node"] = object{"id": "llmlimit", "cluster": "llmlimit"}
	}
	return bootstrap
}
