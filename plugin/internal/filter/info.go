package filter

import "github.com/llmlimit/llmlimit/plugin/internal/abi"

// Version is the release that llmlimit_info reports. The module's builder sets it.
var Version = "dev"

// info is a plugin's series of llmlimit_info. The host cannot drop a series, so it is 1
// while a plugin runs that version, policy and install, and 0 afterwards.
type info struct {
	series *metric
	calls  uint8
}

// announce moves the plugin to the series for what it now knows of its install.
func (p *plugin) announce() { p.announceAs(p.config.Name, p.engine.PolicyHash()) }

func (p *plugin) announceAs(name, policy string) {
	m := p.metrics
	series := m.lookUp(abi.Gauge, "info", "plugin", name, "version", Version, "policy", policy, "install", p.install.String())
	m.announcers[series]++
	m.record(series, 1)
	p.withdraw()
	p.info.series = series
}

// withdraw leaves the series at 1 if another plugin in this VM has it too.
func (p *plugin) withdraw() {
	m, series := p.metrics, p.info.series
	if series == nil {
		return
	}
	m.announcers[series]--
	if m.announcers[series] == 0 {
		m.record(series, 0)
	}
	p.info.series = nil
}

// reaffirm is called for each call. Now and then it undoes the withdrawal of a plugin in
// another VM that had the same series, as when one of two equal listeners is removed.
func (p *plugin) reaffirm() {
	const interval = 64
	p.info.calls++
	if p.info.calls%interval == 0 && p.install != installUnknown && p.info.series != nil {
		p.metrics.record(p.info.series, 1)
	}
}

// OnPluginDone runs once a replaced plugin's last stream has ended.
func (p *plugin) OnPluginDone() bool {
	attempt(p.leaveOffice)
	attempt(p.withdraw)
	if p.fleet != nil {
		attempt(func() { p.fleet.Leave(p.host.Uptime()) })
	}
	return true
}
