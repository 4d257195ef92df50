package manifest

import "github.com/llmlimit/llmlimit/internal/module"

// logFields are the filter state that each LLM call leaves, under wasm.llmlimit_NAME.
var logFields = []string{
	"tenant", "class", "reason", "wait_ms", "held_ms", "upstream", "provider", "model", "cost_micros",
	"tokens", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens",
}

func statsConfig() object {
	var tags []object
	for _, label := range module.Labels {
		tags = append(tags, object{"tag_name": label, "regex": `^wasmcustom\.llmlimit_.*?(` + label + `=\.=(.*?);\.;)`})
	}
	return object{"stats_tags": tags}
}

// logFormat leaves out the path's query, where Google's clients may put their key.
func logFormat() object {
	format := object{
		"time": "%START_TIME%", "host": "%REQ(:AUTHORITY)%", "path": "%PATH(NQ)%", "status": "%RESPONSE_CODE%",
		"details": "%RESPONSE_CODE_DETAILS%", "duration_ms": "%DURATION%", "request_id": "%REQ(X-REQUEST-ID)%",
	}
	for _, field := range logFields {
		format[field] = "%FILTER_STATE(wasm.llmlimit_" + field + ":PLAIN)%"
	}
	return format
}

// logProvider is the access log's name in Istio's mesh configuration.
const logProvider = "llmlimit"

// IstioValues returns the part of Istio's own settings that labels and access logs need.
func IstioValues() (*Manifest, error) {
	m := &Manifest{}
	return m, m.write(`
Helm values for istiod. For istioctl, put them under an IstioOperator's spec.
If you already set either list, add to it. Proxies get the labels when they restart.`,
		object{"meshConfig": object{
			"defaultConfig": object{"extraStatTags": module.Labels},
			"extensionProviders": []object{{
				"name":               logProvider,
				"envoyFileAccessLog": object{"path": "/dev/stdout", "logFormat": object{"labels": logFormat()}},
			}},
		}})
}
