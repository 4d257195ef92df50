package telemetry

import "github.com/llmlimit/llmlimit/plugin/internal/abi"

// Version is the release that llmlimit_info reports. The module's builder sets it.
var Version = "dev"

// Info is a plugin's series of llmlimit_info. The host cannot drop a series, so it is 1
// while a plugin runs that version, policy and install, and 0 afterwards.
type Info struct {
	Metrics *Metrics
	series  *metric
	calls   uint8
}

// Announce moves the plugin to the series for what it now knows of itself.
func (i *Info) Announce(plugin, policy, install string) {
	m := i.Metrics
	series := m.lookUp(abi.Gauge, "info", "plugin", plugin, "version", Version, "policy", policy, "install", install)
	m.announcers[series]++
	m.record(series, 1)
	i.Withdraw()
	i.series = series
}

// Withdraw leaves the series at 1 if another plugin in this VM has it too.
func (i *Info) Withdraw() {
	if i.series == nil {
		return
	}
	i.Metrics.announcers[i.series]--
	if i.Metrics.announcers[i.series] == 0 {
		i.Metrics.record(i.series, 0)
	}
	i.series = nil
}

// Reaffirm is called for each call. Now and then it undoes the withdrawal of a plugin in
// another VM that had the same series, as when one of two equal listeners is removed.
func (i *Info) Reaffirm() {
	const interval = 64
	i.calls++
	if i.calls%interval == 0 && i.series != nil {
		i.Metrics.record(i.series, 1)
	}
}
