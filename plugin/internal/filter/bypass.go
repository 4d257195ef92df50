package filter

import (
	"github.com/llmlimit/llmlimit/plugin/internal/abi"
	"github.com/llmlimit/llmlimit/plugin/internal/exchange"
	"github.com/llmlimit/llmlimit/plugin/internal/telemetry"
	"github.com/llmlimit/llmlimit/policy"
)

// Refusing a wrong configuration makes Envoy keep the one that it has. But a proxy that
// has just started has none, and then fails all of its HTTP traffic, whatever its failure
// policy. So under this root id, which the manifests for Kubernetes set, a plugin with no
// predecessor lets every call pass instead. The id lies outside the configuration, and so
// can be read whatever is wrong with that.
const failOpenRoot = "llmlimit-fail-open"

// runningRecord tells later plugins, through shared data, that Envoy has a configuration to keep.
type runningRecord struct {
	// key is nil under any other root id.
	key   []byte
	token string
}

// load reports whether the plugin can take streams.
func (p *plugin) load(size int) bool {
	if string(p.host.Property("plugin_root_id")) == failOpenRoot {
		p.record.key = []byte("llmlimit/incumbent/" + string(p.host.Property("plugin_name")))
	}
	err := p.configure(p.host.Config(size))
	if err == nil {
		p.recordRunning()
		return true
	}
	p.host.Log(abi.LogError, "llmlimit: configuration: "+err.Error())
	if p.record.key == nil {
		return false
	}
	if running, _, _ := p.host.Get(p.record.key); len(running) > len(vacant) {
		return false
	}
	p.host.Log(abi.LogError, "llmlimit: there is no older configuration to keep, so all calls pass unchecked")
	p.config = &policy.Config{Role: policy.RoleHolder} // which does nothing until a reader asks
	p.worker = exchange.NewWorker(p.host, p, false)
	p.info.Announce(string(p.host.Property("plugin_name")), "refused", p.worker.Install())
	return true
}

// vacant stands for a deleted value, which shared data does not have.
const vacant = "-"

func (p *plugin) recordRunning() {
	if p.record.key == nil {
		return
	}
	p.record.token = telemetry.Version + " " + p.policyHash
	_, version, _ := p.host.Get(p.record.key)
	p.host.Swap(p.record.key, []byte(p.record.token), version) // only another worker of this plugin can win
}

// clearRunning does nothing once a successor has started.
func (p *plugin) clearRunning() {
	if p.record.token == "" {
		return
	}
	if running, version, _ := p.host.Get(p.record.key); string(running) == p.record.token {
		p.host.Swap(p.record.key, []byte(vacant), version)
	}
}
